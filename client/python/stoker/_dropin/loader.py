"""stoker.DataLoader."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Literal, Self, TypeVar

import numpy as np
import torch
from torch.utils import data

from stoker import _arguments, _frameworks
from stoker._dropin import datasets
from stoker._dropin.batches import Reading
from stoker._dropin.jobs import Jobs, sizes_may_vary
from stoker._dropin.labels import Labels
from stoker._dropin.passes import DaemonPass, Progress, PythonPass
from stoker._errors import InvalidArgument, Unsupported
from stoker._fallback import PythonBatches
from stoker._last import BatchInfo
from stoker._steps import name_of
from stoker._translate import translate

_Sample = TypeVar("_Sample", covariant=True)

# Options that only the daemon's workers can honour, and their defaults.
_DAEMON_ONLY = {
    "dtype": None,
    "channels_last": False,
    "on_error": "raise",
    "mode": "RGB",
    "exif": False,
}
_FOR_LOADER = (*_DAEMON_ONLY, "device", "prefetch", "route", "copy", "socket")
_FOR_TORCH = (
    *("dataset", "num_workers", "collate_fn", "timeout", "worker_init_fn", "generator"),
    *("multiprocessing_context", "prefetch_factor", "persistent_workers", "in_order"),
)


class DataLoader(data.DataLoader[_Sample]):
    """torch's DataLoader, with batches that the daemon makes and that are already on `device`.

    It reads the samples and transforms out of the datasets that it knows, before each pass. The
    order is torch's, from torch's samplers. Anything that it cannot do as torch does raises
    `Unsupported`. The keywords from `device` on are those of `Loader`.

    Args:
        fallback: "python" runs what would be unsupported in torch's own workers.
        seed: stands for `generator=torch.Generator().manual_seed(seed)`.

    Attributes:
        device: as it was given, and from the first batch on the one in use.
        last: the `BatchInfo` of the latest batch, or None if it came from the fallback.
    """

    def __init__(
        self,
        dataset: data.Dataset[_Sample],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        fallback: Literal["python"] | None = None,
        seed: int | None = None,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | str | None = None,
        channels_last: bool = False,
        prefetch: int = 2,
        route: Literal["auto", "cpu", "gpu"] = "auto",
        copy: bool = True,
        on_error: Literal["raise", "skip", "replace"] = "raise",
        shard: Literal[False] | None = None,
        batch_transform: Callable[..., Any] | None = None,
        socket: str | bytes | os.PathLike[str] | None = None,
        mode: Literal["RGB", "L"] = "RGB",
        exif: bool = False,
    ) -> None:
        if seed is not None and generator is None:
            generator = torch.Generator().manual_seed(_arguments.seed(seed))
        try:
            # Lightning wraps this to note a loader's arguments, and would take these for all.
            inspect.unwrap(data.DataLoader.__init__)(
                self,
                *(dataset, batch_size, shuffle, sampler, batch_sampler, num_workers, collate_fn),
                *(pin_memory, drop_last, timeout, worker_init_fn, multiprocessing_context),
                generator,
                prefetch_factor=prefetch_factor,
                persistent_workers=persistent_workers,
                pin_memory_device=pin_memory_device,
                in_order=in_order,
            )
        except ValueError as error:
            raise InvalidArgument(str(error)) from None

        # Lightning makes a loader again from the attributes that are named as its arguments.
        self.fallback, self.seed, self.device, self.socket = fallback, seed, device, socket
        self.dtype, self.channels_last, self.mode, self.exif = dtype, channels_last, mode, exif
        self.prefetch, self.route, self.copy, self.on_error = prefetch, route, copy, on_error
        self.batch_transform = batch_transform
        self._check_keywords(shard)
        self._start_afresh()
        if fallback is None:
            with self._suggesting_fallback():
                self._check_supported()

    def __iter__(self) -> Any:
        self._check_open()
        if self.fallback is None:
            return DaemonPass(self, None)
        reading = self._read_if_supported()
        return DaemonPass(self, reading) if reading else PythonPass(self, iter(self._in_python()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the settings, and opens its own job."""
        own = ("last", "_jobs", "_python", "_progress", "_closed")
        return {name: value for name, value in vars(self).items() if name not in own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_afresh()

    def check_worker_number_rationality(self) -> None:
        """torch warns here of too many workers, and this loader starts none."""

    def state_dict(self) -> dict[str, Any]:
        """The place after the latest batch, as a dict of a few kilobytes that JSON can hold."""
        return self._progress.save(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from a `state_dict`."""
        self._progress.load(self, state)

    def stats(self) -> dict[str, Any]:
        """This job's entry in `stokerctl status --json`."""
        self._check_open()
        if not self._jobs.current and not self._python:
            reading = self._read_if_supported() if self.fallback else self._read()
            if reading and not reading.jobs:
                raise InvalidArgument("the dataset is empty, so the loader has no job")
        return (self._jobs.current[0].loader if self._jobs.current else self._in_python()).stats()

    def close(self) -> None:
        """Ends the job, and any workers of the fallback."""
        self._jobs.close()
        self._close_python()
        self._closed = True

    def _start_afresh(self) -> None:
        self.last: BatchInfo | None = None
        self._jobs = Jobs()
        self._python: tuple[object, PythonBatches] | None = None
        self._progress = Progress()
        self._closed = False

    def _check_open(self) -> None:
        if self._closed:
            raise InvalidArgument("the loader is closed; make a new one")

    def _check_keywords(self, shard: object) -> None:
        if shard:
            raise InvalidArgument(
                f"like torch's, this loader does not shard; in place of shard={shard!r}, pass a "
                "DistributedSampler or use stoker.Loader"
            )
        if self.batch_transform is not None and not callable(self.batch_transform):
            raise InvalidArgument(f"batch_transform is no function: {self.batch_transform!r:.80}")
        _arguments.choice("fallback", self.fallback, (None, "python"))
        _arguments.choice("route", self.route, _arguments.ROUTES)
        _arguments.choice("on_error", self.on_error, _arguments.ON_ERRORS)
        _arguments.choice("mode", self.mode, _arguments.MODES)
        _arguments.prefetch(self.prefetch)
        _arguments.dtype(self.dtype)

    def _check_supported(self) -> None:
        transforms = datasets.transforms(self.dataset)
        if self.batch_sampler is None:
            raise Unsupported(
                "batch_size=None gives samples that are not batches; pass a sampler of batches as "
                "batch_sampler="
            )
        if self.collate_fn is not data.default_collate:
            name = name_of(self.collate_fn)
            raise Unsupported(
                f"stoker cannot run the collate_fn {name}; move work on whole batches, such as "
                "MixUp, to batch_transform="
            )
        for transform in transforms:
            translate(transform)

    @contextmanager
    def _suggesting_fallback(self) -> Iterator[None]:
        try:
            yield
        except Unsupported as error:
            hint = 'With fallback="python", torch\'s own workers run it instead'
            raise Unsupported(f"{error}. {hint}") from None

    def _settle_device(self) -> Any:
        self.device = _frameworks.load("torch").resolve_device(self.device)
        return self.device

    def _read(self) -> Reading:
        """The dataset as it is now, with jobs open on it."""
        self._check_open()
        with self._suggesting_fallback():
            self._check_supported()
            contents = datasets.Contents(self.dataset)
            if not contents.rows.size:
                return Reading(contents.rows, [], np.empty(0, np.int64), None)
            if self.fallback and self.batch_size == 1 and sizes_may_vary(contents):
                raise Unsupported("the images may differ in size")
            device = self._settle_device()
            options = {name: getattr(self, name) for name in _FOR_LOADER} | {"seed": self.seed or 0}
            job_of_row = self._jobs.serve(contents, self.batch_sampler, options)
            labels = Labels(contents, device) if contents.has_images else None
        self._close_python()
        if self.num_workers and self.worker_init_fn:
            warnings.warn(
                "stoker: there are no workers, so worker_init_fn never runs", stacklevel=2
            )
        return Reading(contents.rows, self._jobs.current, job_of_row, labels)

    def _read_if_supported(self) -> Reading | None:
        with suppress(Unsupported):
            return self._read()
        self._jobs.close()
        return None

    def _in_python(self) -> PythonBatches:
        for name, default in _DAEMON_ONLY.items():
            if getattr(self, name) != default:
                raise Unsupported(
                    f'this loader needs fallback="python", where {name}= has no effect; leave it '
                    "out, and do that work in the dataset or in batch_transform="
                )
        arguments = {name: getattr(self, name) for name in _FOR_TORCH}
        if self.batch_sampler is None:
            arguments |= {"batch_size": None, "sampler": self.sampler}
        else:
            arguments |= {"batch_sampler": self.batch_sampler}
        device = self._settle_device()
        wanted = [*map(id, arguments.values()), device]
        if not self._python or self._python[0] != wanted:
            self._close_python()
            socket = None if self.socket is None else _arguments.path("socket", self.socket)
            plain = data.DataLoader(**arguments)
            batches = PythonBatches(plain, device=device, prefetch=self.prefetch, socket=socket)
            self._python = wanted, batches
        return self._python[1]

    def _close_python(self) -> None:
        if self._python:
            self._python[1].close()
        self._python = None
