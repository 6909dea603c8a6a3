"""Starts a DataLoader's sampler, and leaves torch's generators where torch's iterator would."""

import base64
import copy
import inspect
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
from torch.utils.data import BatchSampler, RandomSampler

from stoker._dropin.settings import Settings
from stoker._engine.orders import PacedOrder
from stoker._engine.passes import Place
from stoker._engine.samplers import Samplers
from stoker._errors import InvalidArgument


def samplers_of(settings: Settings) -> Samplers:
    return Samplers(settings.sampler, wrapped_as=("sampler", "batch_sampler"))


def generators_of(settings: Settings) -> list[torch.Generator]:
    owners = (settings.loader, *samplers_of(settings).each)
    owned = (getattr(owner, "generator", None) for owner in owners)
    return list({id(each): each for each in owned if isinstance(each, torch.Generator)}.values())


def _pack(state: torch.Tensor) -> str:
    return base64.b64encode(zlib.compress(state.numpy().tobytes())).decode()


def _unpack(text: str) -> torch.Tensor:
    return torch.frombuffer(bytearray(zlib.decompress(base64.b64decode(text))), dtype=torch.uint8)


@dataclass(frozen=True)
class Outset:
    """All that a sampler is known to depend on, as it was before a pass."""

    default_generator: torch.Tensor
    generators: list[torch.Tensor]
    epoch: int | None
    own_state: Any

    @classmethod
    def of(cls, settings: Settings) -> Self:
        samplers = samplers_of(settings)
        states = [generator.get_state() for generator in generators_of(settings)]
        own_state = None
        if not settings.is_guest:  # which is never saved
            with suppress(Exception):  # torch never calls it; resuming warns if the order differs
                own_state = samplers.state()
        return cls(torch.get_rng_state(), states, samplers.epoch(), own_state)

    @cached_property
    def _packed(self) -> list[str]:
        """Accelerate asks for the state at every step."""
        return list(map(_pack, [self.default_generator, *self.generators]))

    def to_dict(self) -> dict[str, Any]:
        own_state = copy.deepcopy(self.own_state)
        return {"generators": list(self._packed), "epoch": self.epoch, "state": own_state}

    @classmethod
    def from_dict(cls, saved: Any) -> Self:
        default, *own = map(_unpack, saved["generators"])
        return cls(default, own, saved["epoch"], copy.deepcopy(saved["state"]))

    def seeds_samplers_otherwise(self, settings: Settings, with_default: bool) -> bool:
        """Whether a sampler's generator has another seed than it had then. torch's samplers draw
        from the default generator if their own is None."""
        states = dict(zip(generators_of(settings), self.generators, strict=False))
        used = [each.generator for each in samplers_of(settings).each if hasattr(each, "generator")]
        if with_default:
            states[torch.default_generator] = self.default_generator
            used = [torch.default_generator if each is None else each for each in used]
        return any(
            torch.Generator(each.device).set_state(state).initial_seed() != each.initial_seed()
            for each, state in states.items()
            if any(each is one for one in used)
        )

    def restore(self, settings: Settings) -> None:
        """All but torch's default generator, which is the trainer's."""
        generators = generators_of(settings)
        if len(generators) != len(self.generators):
            raise InvalidArgument(
                "the state is from a loader with other generators; give this one the same seed, "
                "generator and sampler arguments"
            )
        for generator, state in zip(generators, self.generators, strict=True):
            generator.set_state(state)
        samplers_of(settings).restore(self.epoch, self.own_state)


class Draw:
    """One pass of a loader's sampler. Making it does what `iter` on torch's loader does.

    torch starts the sampler, draws the seed for its workers, and once it has any, starts the
    sampler again and reads ahead. Workers that persist keep their `seed`, and skip the first two.
    """

    def __init__(self, settings: Settings, seed: int | None, just_restored: bool) -> None:
        loader, self._settings, self._just_restored = settings.loader, settings, just_restored
        self._lead = loader.num_workers * (loader.prefetch_factor or 0)
        self._has_started = False
        self.outset, self.order = self._begin()
        self.seed = draw_seed(loader) if seed is None else seed
        if loader.num_workers and seed is None:
            self.outset, self.order = self._begin()
        if loader.num_workers:
            self.start()

    def start(self) -> None:
        """Comes just before the first batch, or with workers at once, when it also reads ahead."""
        if self._has_started:
            return
        if self.order.count == 0 and runs_late(self._settings.sampler):
            self.outset = Outset.of(self._settings)
        self._has_started = True
        if self._just_restored and not self.order.read() and self.outset.own_state is not None:
            # That state stood for the end of the pass before.
            self.order.read_from(iter(self._settings.sampler))
        self.order.call_up_to(self._lead)

    def _begin(self) -> tuple[Outset, PacedOrder]:
        settings = self._settings
        outset = Outset.of(settings)
        return outset, PacedOrder(
            iter(settings.sampler), self._lead, settings.loader._auto_collation
        )


def runs_late(sampler: Any) -> bool:
    return inspect.isgeneratorfunction(getattr(type(sampler), "__iter__", None))


def draw_seed(loader: Any) -> int:
    """torch draws one for each pass, with or without workers, and it rules their transforms."""
    return int(torch.empty((), dtype=torch.int64).random_(generator=loader.generator))


def draw_again(settings: Settings, outset: Outset, seed: int) -> Draw:
    """The pass that began at `outset`, with none of it read but what `start` reads."""
    outset.restore(settings)
    # Without workers, the seed is drawn after the one start of a sampler that does not wait.
    seed_follows = not settings.loader.num_workers and not runs_late(settings.sampler)
    with torch.random.fork_rng([]):
        torch.set_rng_state(outset.default_generator)
        draw = Draw(settings, None if seed_follows else seed, just_restored=True)
        draw.start()
    return draw


def outset_after(settings: Settings, saved: Place) -> Outset:
    """That of the next pass, if the saved one goes no further."""
    order = draw_again(settings, saved.outset.outset, saved.outset.key).order
    place = Place(saved.epoch, None)
    while place.batches < saved.batches and order.has(place.batches):
        order.top_up(place.batches)
        place = order.after(place)
    return Outset.of(settings)


def draws_as_it_ends(settings: Settings) -> bool:
    """RandomSampler does, and after a full last batch only once the loop asks for more."""
    inner = getattr(settings.sampler, "sampler", None)
    is_random = type(settings.sampler) is BatchSampler and type(inner) is RandomSampler
    return is_random and getattr(inner, "generator", None) is not None


def run_to_the_end(settings: Settings, outset: Outset) -> None:
    outset.restore(settings)
    deque(settings.sampler, maxlen=0)
