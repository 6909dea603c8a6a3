"""stoker.Loader."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self

from stoker import (
    _arguments,
    _frameworks,
    _programs,
    _ranks,
    _samplers,
    _source,
    _state,
    _translate,
)
from stoker._errors import InvalidArgument
from stoker._feed import Feed, job_status
from stoker._last import BatchInfo
from stoker._order import DaemonOrder, Order
from stoker._passes import Pass, Progress

if TYPE_CHECKING:
    import torch


class Loader:
    """Batches that are already on `device`: tuples with a tensor for each field of the source.

    Each pass is the next epoch. A batch depends only on the files, the transform, the seed and its
    place; never on the number of workers, the route or other jobs.

    Args:
        source: the path of an image folder, a manifest, tar shards or a NumPy file; or `Files`,
            `Arrays` or a `Buffer`.
        transform: torchvision v1 or v2 transforms. None gives uint8 images as decoded.
        seed: by default it is drawn from torch's generator, so `torch.manual_seed` rules it.
            Ranks that shard take rank 0's.
        sampler, batch_sampler: as in torch, any iterable of indices or of lists of them.
        device: by default the current GPU, or the CPU where there is none.
        dtype: float16 or bfloat16, for a transform that makes floats. With no images, the dtype
            of the first field.
        prefetch: how many finished batches wait on the device.
        route: where JPEG is decoded. "auto" uses the GPU only when the CPUs would fall behind.
        copy: False gives the daemon's own memory, valid until the next batch is asked for.
        on_error: what a bad file does: raise `SampleError`, shorten its batch, or be replaced.
        shard: how the processes of a distributed run divide each epoch. "pad" repeats a few samples
            and "drop" leaves a few out, for equal steps; "uneven" does neither. With False, every
            process reads all of it.
        rank, world_size: by default from torch.distributed, or torchrun's or Slurm's environment.
        batch_transform: called with each batch's fields; the loader gives what it returns.
        framework: whose arrays a batch holds.
        socket: by default $STOKER_SOCKET, the user's service, the system's, or a private daemon.
        mode: "L" gives images one channel.
        exif: turns each image upright before the transform.
        classes: replaces the class map, with a list of names or a dict of name to label.
        columns: which columns of a manifest, or members of shards or an .npz, become fields.
        root: the folder that a manifest's paths start from.
        layout: of the images in a NumPy file, where their shape leaves a doubt.

    Attributes:
        fields: the names of a batch's items. With views, an image's item is a list of tensors.
        classes: the classes' names; a label is a place in this list.
        last: the `BatchInfo` of the latest batch.
    """

    def __init__(
        self,
        source: object,
        transform: object = None,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        seed: int | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Iterable[Any]] | None = None,
        drop_last: bool = False,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | str | None = None,
        channels_last: bool = False,
        prefetch: int = 2,
        route: Literal["auto", "cpu", "gpu"] = "auto",
        copy: bool = True,
        on_error: Literal["raise", "skip", "replace"] = "raise",
        shard: Literal[False, "pad", "drop", "uneven"] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        batch_transform: Callable[..., Any] | None = None,
        framework: Literal["torch", "jax", "cupy", "numpy"] = "torch",
        socket: str | bytes | os.PathLike[str] | None = None,
        mode: Literal["RGB", "L"] = "RGB",
        exif: bool = False,
        classes: Sequence[str] | Mapping[str, int] | None = None,
        columns: Sequence[Any] | None = None,
        root: str | bytes | os.PathLike[str] | None = None,
        layout: Literal["NHWC", "NCHW", "NHW"] | None = None,
    ) -> None:
        arrays = _frameworks.load(framework)
        if batch_transform is not None and not callable(batch_transform):
            raise InvalidArgument(
                f"batch_transform must be a function, not {batch_transform!r:.80}"
            )
        batch_size = _arguments.whole_number("batch_size", batch_size, 1, 2**32 - 1)
        samplers = _samplers.find_samplers(sampler, batch_sampler, batch_size, shuffle, drop_last)
        share = _ranks.find_share(shard, rank, world_size, samplers)
        self.sampler, self.batch_sampler = sampler, batch_sampler
        self.batch_size = batch_size if batch_sampler is None else None
        self.drop_last = bool(drop_last)
        self.rank, self.world_size = share.rank, share.world_size
        self.batch_transform = batch_transform
        self.device = arrays.resolve_device(device)
        self.last: BatchInfo | None = None

        # With its place and its seed both given, a rank needs to hear from no other.
        consults = shard and (seed is None or rank is None)
        peers = _ranks.find_peers(share, str(self.device)) if consults else None
        self.seed = _ranks.choose_seed(seed, arrays.draw_seed, share, peers, shuffle)
        with peers.sharing_failure() if peers else nullcontext():
            steps = _translate.translate(transform)
            described = _source.describe(
                source,
                transformed=steps != "[]",
                classes=classes,
                columns=columns,
                root=root,
                layout=layout,
            )
            self._feed = Feed(
                arrays,
                self.device,
                copy,
                source=described.path,
                dataset=described.dataset_json(),
                memory=described.memory,
                resident=_arguments.RESIDENCES.index(described.resident),
                grey=bool(_arguments.choice("mode", mode, _arguments.MODES)),
                exif=bool(exif),
                transform=steps,
                pillow=_translate.pillow_version(),
                socket=b"" if socket is None else _arguments.path("socket", socket),
                stokerd=os.fsencode(_programs.find("stokerd")),
                seed=self.seed % 2**64,
                batch_size=self.batch_size or _samplers.likely_batch_size(batch_sampler),
                prefetch=_arguments.prefetch(prefetch),
                dtype=_arguments.dtype(dtype),
                route=_arguments.choice("route", route, _arguments.ROUTES),
                on_error=_arguments.choice("on_error", on_error, _arguments.ON_ERRORS),
                rank=share.rank,
                world_size=share.world_size,
                shard=_ranks.SHARDS.index(share.shard),
                listed=bool(samplers),
                shuffle=bool(shuffle),
                drop_last=self.drop_last,
                channels_last=bool(channels_last),
            )
        info = self._feed.info
        if peers:
            peers.check_dataset(info["samples"], info["hash"])

        order: Order = DaemonOrder(shuffle, share, batch_size, self.drop_last)
        if samplers:
            order = _samplers.SamplerOrder(samplers, self.world_size, self.batch_size, drop_last)
        self._source = source  # its memory must stay open, for the job may be opened again
        live = source if isinstance(source, _source.LiveSource) else None
        self._progress = Progress(self._feed, order, live)
        outputs = zip(info["fields"], info["views"], strict=True)
        self.fields = tuple(name for name, view in outputs if view <= 0)
        self.classes = info["classes"]
        if info["notice"]:
            warnings.warn(f"stoker: {info['notice'].decode()}", stacklevel=2)

    def __len__(self) -> int:
        return self._progress.order.count_batches(self._progress.snapshot().rows)

    def __iter__(self) -> Iterator[Any]:
        return Pass(self._progress, self._deliver)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a loader cannot be pickled or copied; make one in each process, and save state_dict()"
        )

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass this epoch, and tells the sampler. Later passes count on from there.

        After `load_state_dict`, the saved epoch still goes on from the saved place.
        """
        self._progress.set_epoch(_arguments.whole_number("epoch", epoch, 0, 2**63))

    def state_dict(self) -> dict[str, Any]:
        """The place after the latest batch, as a small dict that JSON can hold."""
        return self._progress.save(self.seed).to_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from a `state_dict`, with its seed. Without a sampler, the
        batch size and the number of ranks may differ from what they were."""
        saved = _state.from_dict(state)
        self._progress.restore(saved)
        self.seed = saved.seed

    @property
    def socket(self) -> str:
        """The daemon's address. A private daemon that is started again has a new one."""
        return os.fsdecode(self._feed.latest_info()["socket"])

    def stats(self) -> dict[str, Any]:
        """This job's entry in `stokerctl status --json`."""
        self._feed.job_and_slots()[0].ready()
        return job_status(self._feed.latest_info())

    def close(self) -> None:
        """Ends the job. Tensors from `copy=False` keep their memory until they are freed."""
        self._feed.close()

    def _deliver(self, batch: tuple[Any, ...], info: BatchInfo) -> Any:
        self.last = info
        return batch if self.batch_transform is None else self.batch_transform(*batch)
