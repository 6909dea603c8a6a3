"""The Loaders that serve a dataset: one for each of its transforms."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from stoker._dropin.datasets import Contents, Rows
from stoker._errors import InvalidArgument
from stoker._loader import Loader
from stoker._source import Source
from stoker._steps import Step
from stoker._translate import translate

_TO_TENSOR = {"ToTensor", "PILToTensor"}
_CROPS = {"RandomResizedCrop", "CenterCrop", "RandomCrop"}


class _Rows:
    """A Loader's batch sampler: the batches of whichever pass is about to begin."""

    def __init__(self, batch_sampler: Any) -> None:
        self.batch_size = getattr(batch_sampler, "batch_size", None)
        self.batches: Iterator[Rows] = iter(())
        self._batch_sampler = batch_sampler

    def __len__(self) -> int:
        """Loader asks only to learn whether there is an end."""
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Rows]:
        return self.batches


class Job:
    def __init__(self, source: Source, transform: object, sampler: Any, **options: Any) -> None:
        self._rows = _Rows(sampler)
        self.loader = Loader(source, transform, batch_sampler=self._rows, **options)

    def fetch(self, batches: Iterator[Rows], key: int, behind: int) -> Iterator[Any]:
        """A pass whose draws depend on `key`, less its first batches. Call `next` on it at once."""
        self._rows.batches = batches
        self.loader.set_epoch(key)
        if behind:
            self.loader.load_state_dict(self.loader.state_dict() | {"position": behind})
        return iter(self.loader)


class Jobs:
    """Keeps its jobs open for as long as the samples, transforms and options stay the same."""

    def __init__(self) -> None:
        self.current: list[Job] = []
        self._serving: object = None

    def serve(self, contents: Contents, batch_sampler: Any, options: dict[str, Any]) -> Rows:
        """Returns, for each row, its job's place in `current`."""
        recipes = [translate(part.transform) for part in contents.parts]
        transforms = dict(zip(recipes, (part.transform for part in contents.parts), strict=True))
        if contents.has_images and not all(map(_makes_tensors, transforms)):
            raise InvalidArgument(
                "the dataset gives Pillow images, which torch's DataLoader cannot collate either; "
                "give it a transform that has ToTensor, PILToTensor or ToImage"
            )
        wanted = contents.fingerprint(), list(transforms), options
        if wanted != self._serving:
            self.current, self._serving = [], None  # a pass that is under way keeps its own
            source = contents.source()
            self.current = [
                Job(source, transform, batch_sampler, **options | {"seed": options["seed"] ^ place})
                for place, transform in enumerate(transforms.values())
            ]
            self._serving = wanted
        places = list(map(list(transforms).index, recipes))
        return np.repeat(places, list(map(len, contents.parts)))

    def close(self) -> None:
        for job in self.current:
            job.loader.close()
        self.current, self._serving = [], None


def _views(recipe: str) -> list[list[Step]]:
    parsed = json.loads(recipe)
    return parsed["views"] if isinstance(parsed, dict) else [parsed]


def _makes_tensors(recipe: str) -> bool:
    return all(any(step["name"] in _TO_TENSOR for step in steps) for steps in _views(recipe))


def _sets_both_sides(step: Step) -> bool:
    return step["name"] in _CROPS or (step["name"] == "Resize" and np.size(step["size"]) == 2)


def sizes_may_vary(contents: Contents) -> bool:
    """torch allows that in batches of one, and a job does not."""
    recipes = [translate(part.transform) for part in contents.parts if part.paths is not None]
    return not all(any(map(_sets_both_sides, steps)) for it in recipes for steps in _views(it))
