"""Accelerate has all ranks save their loader's state to one file at once, and load it from there.

Our states differ between ranks whose seeds do, so each rank keeps its own beside that file. The
shared one still serves scripts that save on one rank alone, or resume with more ranks.
"""

import os
from functools import wraps
from typing import Any


def _is_ours(state: object) -> bool:
    return isinstance(state, dict) and "persistent_seed" in state


def _own_path(module: Any, shared: Any) -> str | None:
    ranks = module.PartialState()
    return f"{shared}.rank{ranks.process_index}" if ranks.num_processes > 1 else None


def _step_of(state: dict[str, Any]) -> tuple[object, ...]:
    place = state["pass"]
    within = (place["batches"], place["world_size"]) if isinstance(place, dict) else (place,)
    return state["epoch"], *within


def _preferring_own(module: Any, load: Any) -> Any:
    @wraps(load)
    def load_own(path: Any, *more: Any, **others: Any) -> Any:
        shared = load(path, *more, **others)
        if _is_ours(shared) and (own_path := _own_path(module, path)) and os.path.exists(own_path):
            own = load(own_path, *more, **others)
            if _step_of(own) == _step_of(shared):  # else an earlier save left it
                return own
        return shared

    return load_own


class _TorchForRanks:
    """`torch`, as Accelerate's checkpointing sees it."""

    def __init__(self, module: Any) -> None:
        self._module, self._torch = module, module.torch
        self.load = _preferring_own(module, module.torch.load)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._torch, name)

    def save(self, value: Any, path: Any, *more: Any, **others: Any) -> None:
        own = _is_ours(value) and _own_path(self._module, path)
        if own:  # each replaces the shared file whole, or their bytes would mix
            self._torch.save(value, own, *more, **others)
            os.replace(own, path)
        self._torch.save(value, own or path, *more, **others)


def keep_each_ranks_state(module: Any) -> None:
    module.torch = _TorchForRanks(module)
    if hasattr(module, "load"):  # Accelerate 1.0 calls torch's
        module.load = _preferring_own(module, module.load)
