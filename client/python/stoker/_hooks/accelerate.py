"""Accelerate makes a loader again from torch's arguments, and always with torch's class.

Both `prepare_data_loader` and `skip_first_batches` take the old loader as `dataloader`. Scripts
import those functions by name, perhaps before stoker, so they cannot be replaced. What they call
can be, and finds the old loader among their arguments.
"""

import sys
import warnings
from functools import wraps
from typing import Any

_REMAKERS = ("prepare_data_loader", "skip_first_batches")


def _is_ours(loader: Any) -> bool:
    return hasattr(loader, "_made_again")


def _loader_being_made_again(module: Any) -> Any:
    """None unless it is stoker's."""
    frame: Any = sys._getframe(1)
    while frame and not (frame.f_globals is vars(module) and frame.f_code.co_name in _REMAKERS):
        frame = frame.f_back
    loader = frame.f_locals.get("dataloader") if frame else None
    return loader if _is_ours(loader) else None


class _LoaderClass:
    """Accelerate's `DataLoader`. Scripts import it from there too, so it passes for torch's."""

    def __init__(self, module: Any) -> None:
        self._module, self._torchs = module, module.DataLoader

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        old = _loader_being_made_again(self._module)
        return (self._torchs if old is None else old._made_again)(*arguments, **keywords)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._torchs)

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, self._torchs)

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (self._torchs,)

    def __getitem__(self, sample: object) -> Any:
        return self._torchs[sample]

    def __or__(self, other: object) -> Any:
        return self._torchs | other


def _leave_state_alone() -> None:
    """In place of Accelerate's correction to torchdata's state, whose keys older releases need."""


def _adapt_ours(module: Any) -> None:
    adapter = module.DataLoaderAdapter
    initialise, load_state = adapter.__init__, adapter.load_state_dict

    @wraps(initialise)
    def adapt(
        self: Any, dataset: Any, use_stateful_dataloader: bool = False, *more: Any, **others: Any
    ) -> None:
        is_ours = _loader_being_made_again(module) is not None
        # Ours keeps its own state, so it also stands for torchdata's loader.
        initialise(self, dataset, use_stateful_dataloader and not is_ours, *more, **others)
        self.use_stateful_dataloader = use_stateful_dataloader
        if is_ours:
            self.adjust_state_dict_for_prefetch = _leave_state_alone
        if is_ours and not issubclass(type(self), module.SkipDataLoader):
            self.base_dataloader._expect_reading_ahead()

    @wraps(load_state)
    def load(self: Any, state_dict: Any) -> None:
        load_state(self, state_dict)
        if _is_ours(self):
            self.dl_state_dict = self.base_dataloader.state_dict()
            # Accelerate tells the sampler its own count of passes, which it does not save.
            if (epoch := self.dl_state_dict["sampler"]["epoch"]) is not None:
                self.iteration = epoch

    adapter.__init__, adapter.load_state_dict = adapt, load


def _dispatch_ours(module: Any) -> None:
    """With `dispatch_batches`, only rank 0 reads its loader, for all the ranks at once."""
    dispatcher = module.DataLoaderDispatcher
    fetch_batches, update_state = dispatcher._fetch_batches, dispatcher._update_state_dict

    def is_shared_out(loader: Any) -> bool:
        return _is_ours(loader) and loader.state.num_processes > 1

    def note_state(loader: Any) -> None:
        state = [loader.base_dataloader.state_dict()]
        if loader.use_stateful_dataloader:  # every rank saves its state, in the same file
            module.broadcast_object_list(state)
        loader.dl_state_dict = state[0]

    @wraps(fetch_batches)
    def fetch(self: Any, iterator: Any) -> Any:
        if is_shared_out(self):
            self.last = None  # no batch of the loader's is this rank's
            note_state(self)
        return fetch_batches(self, iterator)

    @wraps(update_state)
    def update(self: Any) -> None:
        if not is_shared_out(self):
            update_state(self)
        elif self.end_of_dataloader:
            note_state(self)

    dispatcher._fetch_batches, dispatcher._update_state_dict = fetch, update


def keep_loaders_ours(module: Any) -> None:
    if not hasattr(module, "DataLoaderAdapter"):
        warnings.warn(
            "stoker: this Accelerate turns a stoker.DataLoader into torch's, without its keywords; "
            "upgrade it to 1.0 or later",
            stacklevel=2,
        )
        return
    module.DataLoader = _LoaderClass(module)
    _adapt_ours(module)
    _dispatch_ours(module)
