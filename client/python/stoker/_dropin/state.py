"""The saved form of a DataLoader's place in its data.

Version 1 differs only within a pass: its `dataset` is that of a source that lists every row, used
or not, and its `checksum` is of those rows, not of the sampler's indices.
"""

import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from stoker._dropin.draws import Outset
from stoker._engine.passes import Place
from stoker._errors import InvalidArgument, Unsupported

VERSION = 2
BEGINS_AGAIN = "python"  # in place of a pass that cannot go on


class Begun(NamedTuple):
    """All that is needed to list a pass again."""

    outset: Outset
    key: int
    dataset: str  # empty if torch's workers began it
    rank: int
    world_size: int
    version: int = VERSION


class State(NamedTuple):
    epoch: int
    persistent_seed: int | None
    outset: Outset
    place: Place | str | None  # its outset is a Begun
    unfinished: Outset | None = None  # of a pass that has given its last batch, and not yet ended
    rank: int = 0  # that saved it

    def to_dict(self) -> dict[str, Any]:
        place: Any = self.place
        version = VERSION
        if isinstance(place, Place):
            begun, version = place.outset, place.outset.version
            place = {
                **{"key": begun.key, "batches": place.batches, "checksum": place.checksum or 0},
                **{"dataset": begun.dataset, "rank": begun.rank, "world_size": begun.world_size},
            }
        return {
            **{"version": version, "epoch": self.epoch, "persistent_seed": self.persistent_seed},
            **{"sampler": self.outset.to_dict(), "pass": place},
            **({"unfinished": self.unfinished.to_dict()} if self.unfinished else {}),
            **({"rank": self.rank} if self.rank and not isinstance(self.place, Place) else {}),
        }


def _read(saved: Mapping[str, Any]) -> State:
    if (version := saved["version"]) > VERSION:
        raise Unsupported("the loader's state is from a newer stoker; upgrade stoker")
    outset, epoch, place = Outset.from_dict(saved["sampler"]), int(saved["epoch"]), saved["pass"]
    rank = int(saved.get("rank", 0))  # a pass has its own
    if place not in (None, BEGINS_AGAIN):
        key, batches, checksum, rank, world_size = (
            int(place[name]) for name in ("key", "batches", "checksum", "rank", "world_size")
        )
        begun = Begun(outset, key, str(place["dataset"]), rank, world_size, version)
        place = Place(epoch, begun, batches, batches, checksum)
    seed = saved["persistent_seed"]
    unfinished = Outset.from_dict(saved["unfinished"]) if "unfinished" in saved else None
    return State(epoch, None if seed is None else int(seed), outset, place, unfinished, rank)


def from_dict(saved: Mapping[str, Any]) -> State:
    try:
        return _read(saved)
    except (KeyError, IndexError, TypeError, ValueError, zlib.error) as error:
        raise InvalidArgument(
            f"the loader's state is malformed ({error!r}); pass what "
            "stoker.DataLoader.state_dict() returned"
        ) from None
