"""stoker.DataLoader."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

import torch
from torch.utils.data import Dataset

from stoker import _arguments, _hooks, _ranks
from stoker._dropin import state as saved_state
from stoker._dropin.course import DataLoaderPass
from stoker._dropin.draws import Outset, draws_as_it_ends, outset_after, run_to_the_end
from stoker._dropin.resuming import can_resume, warn_of_another_ranks_seed, warn_of_restart
from stoker._dropin.settings import KEYWORDS, Settings
from stoker._dropin.shared import Shared
from stoker._engine.last import BatchInfo
from stoker._engine.passes import Place
from stoker._errors import InvalidArgument, also
from stoker._sources.source import Source

if TYPE_CHECKING:
    from torch.utils.data import DataLoader as TorchLoader
else:
    from stoker._dropin.settings import TorchLoader

_Sample = TypeVar("_Sample", covariant=True)


class DataLoader(TorchLoader[_Sample]):
    """torch's DataLoader, with batches that are already on `device`.

    Before each pass it reads the samples and transforms out of the datasets that it knows, and has
    the daemon make the batches. The order is torch's, from torch's samplers. The keywords from
    `device` on are those of `Loader`.

    Args:
        fallback: what becomes of a loader that cannot be translated. With "auto", torch's own
            workers run it, the daemon makes its images, and `stats()` says why. With "python", the
            workers make the images too, and it does not resume in mid-epoch. None raises
            `Unsupported`.
        translate: False runs the dataset's own code even where it is known, which gives torch's
            very batches under the same seeds.
        exact: also leaves to Python the steps in which the daemon only comes close to torch.
        seed: stands for `generator=torch.Generator().manual_seed(seed)`.

    Attributes:
        device: as it was given, and from the first batch on the one in use.
        last: the `BatchInfo` of the latest batch, or None if it came from the fallback.
    """

    device: Any
    _is_read_one_ahead = False

    def __init__(
        self,
        dataset: Dataset[_Sample],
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
        fallback: Literal["auto", "python"] | None = "auto",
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
        translate: bool = True,
        exact: bool = False,
    ) -> None:
        if seed is not None and generator is None:
            generator = torch.Generator().manual_seed(_arguments.seed(seed))
        if isinstance(dataset, str | bytes | os.PathLike | Source):
            raise InvalidArgument(
                f"stoker.DataLoader takes a torch dataset, not {type(dataset).__name__}; give that "
                "to stoker.Loader, or make a dataset of it, such as an ImageFolder"
            )
        try:
            # Lightning wraps this to note a loader's arguments, and would take these for all.
            inspect.unwrap(TorchLoader.__init__)(
                self,
                *(dataset, batch_size, shuffle, sampler, batch_sampler, num_workers, collate_fn),
                *(pin_memory, drop_last, timeout, worker_init_fn, multiprocessing_context),
                generator,
                prefetch_factor=prefetch_factor,
                persistent_workers=persistent_workers,
                pin_memory_device=pin_memory_device,
                **{} if in_order else {"in_order": False},  # from torch 2.6
            )
        except ValueError as error:
            raise also(InvalidArgument, error) from None

        # A subclass may have its own use for a name. Ours is then kept apart.
        self._apart = {name: None for name in KEYWORDS if hasattr(self, name)}
        self._mode = mode
        self._set_keywords(fallback=fallback, seed=seed, device=device, socket=socket, dtype=dtype)
        self._set_keywords(channels_last=channels_last, mode=mode, exif=exif, prefetch=prefetch)
        self._set_keywords(route=route, copy=copy, on_error=on_error)
        self._set_keywords(batch_transform=batch_transform, translate=translate, exact=exact)
        self._start_afresh()
        self._check_keywords(shard)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the settings, and opens its own job."""
        return vars(self) | {"_iterator": None, "_stoker": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _apart=dict(state.get("_apart", {})))
        self._start_afresh()

    @property
    def last(self) -> BatchInfo | None:
        progress = self._stoker.progress
        is_ahead = self._is_read_one_ahead and progress.reached
        return vars(self).get("last", progress.before_last if is_ahead else progress.last)

    @last.setter
    def last(self, value: Any) -> None:
        """For a script that has its own use for the name."""
        vars(self)["last"] = value

    def check_worker_number_rationality(self) -> None:
        """torch warns here of too many workers, and this loader may well start none."""

    def state_dict(self) -> dict[str, Any]:
        """The place after the latest batch, as a dict of a few kilobytes that JSON can hold."""
        shared, settings = self._stoker, self._settings()
        if shared.loaded:
            return shared.loaded.to_dict()
        epoch, place = shared.progress.epoch, shared.progress.reached
        seed, rank = shared.persistent_seed, _ranks.launched_share().rank
        with suppress(Exception):  # a sampler need not have a length
            # Accelerate asks at every step, and has already seen the end by the last one.
            if place and not self._is_read_one_ahead and place.batches == len(settings.loader):
                unfinished = place.outset.outset if draws_as_it_ends(settings) else None
                return saved_state.State(
                    epoch, seed, Outset.of(settings), None, unfinished, rank
                ).to_dict()
        if place and place.outset and (not shared.refusal or can_resume(settings)):
            return saved_state.State(place.epoch, seed, place.outset.outset, place).to_dict()
        begun = saved_state.BEGINS_AGAIN if place else None
        epoch = place.epoch if place else epoch
        return saved_state.State(epoch, seed, Outset.of(settings), begun, rank=rank).to_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from a `state_dict`."""
        saved = saved_state.from_dict(state)
        if saved.place == saved_state.BEGINS_AGAIN:
            warn_of_restart()
            saved = saved._replace(place=None)
        if not self._is_read_one_ahead:  # Accelerate divides one order among the ranks
            warn_of_another_ranks_seed(self._settings(), saved)
        self._load(saved)
        if saved.unfinished and draws_as_it_ends(settings := self._settings()):
            run_to_the_end(settings, saved.unfinished)

    def stats(self) -> dict[str, Any]:
        """This job's entry in `stokerctl status --json`, and under "fallback" the reason why
        torch's workers make the batches, or None. "deferred" is about their images."""
        return self._stoker.stats(self._settings())

    def close(self) -> None:
        """Ends the job, and any workers of the fallback."""
        self._stoker.close()

    def _get_iterator(self) -> Any:
        return DataLoaderPass(self, self._stoker, is_guest=False)

    def _settings(self) -> Settings:
        return Settings(self, is_guest=False)

    def _keywords(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in KEYWORDS} | self._apart
        if type(self) is not DataLoader and values["mode"] not in ("RGB", "L"):
            values["mode"] = self._mode  # the subclass has set its own since, such as "train"
        return values

    def _set_keywords(self, **values: Any) -> None:
        """As attributes: Lightning makes a loader again from them, and a script may change them."""
        for name, value in values.items():
            (self._apart if name in self._apart else vars(self))[name] = value

    def _start_afresh(self) -> None:
        _hooks.watch_frameworks()
        self._stoker = Shared()

    def _check_keywords(self, shard: object) -> None:
        if shard:
            raise InvalidArgument(
                f"like torch's, this loader does not shard; in place of shard={shard!r}, pass a "
                "DistributedSampler or use stoker.Loader"
            )
        settings = self._settings()
        _arguments.batch_transform(settings.keywords.batch_transform)
        _arguments.one_of("fallback", settings.keywords.fallback, ("auto", "python", None))
        settings.keywords.for_jobs()
        if settings.keywords.fallback is None:
            self._stoker.is_of_known_kinds(settings)

    def _load(self, saved: saved_state.State) -> None:
        shared = self._stoker
        saved.outset.restore(self._settings())
        shared.progress.restore(
            saved.epoch, saved.place if isinstance(saved.place, Place) else None
        )
        shared.loaded, shared.persistent_seed = saved, saved.persistent_seed

    @property
    def _lends_batches(self) -> bool:
        return not self._keywords()["copy"] and not self._stoker.refusal

    def _resume_after_saved_epoch(self, state: Mapping[str, Any]) -> None:
        """For Lightning, which may have cut that epoch short."""
        saved, settings = saved_state.from_dict(state), self._settings()
        warn_of_another_ranks_seed(settings, saved._replace(place=None))
        outset = saved.outset
        if isinstance(saved.place, Place):
            outset = outset_after(settings, saved.place)
        self._load(saved._replace(epoch=saved.epoch + bool(saved.place), outset=outset, place=None))

    def _made_again(self, dataset: Any, **arguments: Any) -> "DataLoader[Any]":
        """For Accelerate: a loader with these of torch's arguments, and this one's keywords."""
        return DataLoader(dataset, **arguments, **self._keywords())

    def _expect_reading_ahead(self) -> None:
        """For Accelerate, which takes the next batch before it hands one over."""
        self._is_read_one_ahead = True
        self._set_keywords(copy=True)
