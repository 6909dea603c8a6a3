"""Runs alone or as one of several ranks. Alone, it imports Accelerate only once it has a loader."""

import os
from functools import partial
from itertools import islice
from unittest import mock

import torch
from torch.utils import data

from support.scripts.common import HandWritten, Stream, made, photos, places, report, seen

if "RANK" in os.environ:
    import accelerate.data_loader

import stoker

DEVICE = os.environ["DEVICE"]
stoker.DataLoader(range(1))

import accelerate  # noqa: E402
from accelerate import skip_first_batches  # noqa: E402

ours = partial(stoker.DataLoader, device=DEVICE)
random_photos = partial(photos, is_random=True)


def accelerator_with(**configuration):
    configuration = accelerate.DataLoaderConfiguration(**configuration)
    return accelerate.Accelerator(cpu=DEVICE == "cpu", dataloader_config=configuration)


def beside_torch(dataset=photos, workers=0, **configuration):
    def epochs(make):
        torch.manual_seed(1)
        accelerator, samples = accelerator_with(**configuration), dataset()
        shuffle = not isinstance(samples, Stream)
        loader = accelerator.prepare(make(samples, 4, shuffle, num_workers=workers))
        found = {"batches": [], "gathered": [], "places": set()}
        for images, labels in (batch for _ in range(2) for batch in loader):
            found["batches"].append(seen(images, labels))
            found["gathered"] += accelerator.gather_for_metrics(labels).tolist()
            found["places"].add(places(images, labels))
        rest = accelerator.skip_first_batches(loader, 1)
        found["rest"] = [seen(*batch) for batch in rest]
        return found, (loader, rest)

    got, loaders = epochs(ours)
    return got, epochs(data.DataLoader)[0], list(map(made, loaders))


def with_keywords(prepares, skips):
    def finish(images, labels):
        return {"images": images, "labels": labels}

    def wrapped(loader):
        torch.manual_seed(1)
        loader = accelerator_with().prepare(loader) if prepares else loader
        return skip_first_batches(loader, skips) if skips else loader

    expected = [seen(x.half(), y) for x, y in wrapped(data.DataLoader(photos(40), 2, True))]
    keywords = {"dtype": torch.float16, "batch_transform": finish, "copy": False, "prefetch": 1}
    loader = wrapped(ours(photos(40), 2, True, **keywords))
    found = {"expected": expected, "got": [], "last": [], "dtypes": set()}
    for batch in loader:
        found["got"].append(seen(**batch))
        found["last"].append(loader.last.indices)
        found["dtypes"].add(batch["images"].dtype)
    return found | {"made": made(loader), "is_ours": isinstance(loader, stoker.DataLoader)}


def last_when_dispatched():
    loader = accelerator_with(dispatch_batches=True).prepare(ours(photos(), 4))
    return [(labels.tolist(), loader.last and loader.last.indices) for _, labels in loader]


def resumed_runs(name, dataset=random_photos, workers=0, seeds_by_rank=False, **configuration):
    """An unbroken run's steps, and for each step those of a run from the state saved after it."""

    def begin():
        torch.manual_seed(1 + seeds_by_rank * int(os.environ.get("RANK", 0)))
        accelerator = accelerator_with(use_stateful_dataloader=True, **configuration)
        seed = None if seeds_by_rank else 1
        loader = accelerator.prepare(ours(dataset(16), 4, True, seed=seed, num_workers=workers))
        return accelerator, (seen(*batch) for _ in range(3) for batch in loader), 3 * len(loader)

    accelerator, steps, count = begin()
    whole, resumed = [], {}
    for batch in steps:
        whole.append(batch)
        accelerator.save_state(f"{name}-{len(whole)}")
        accelerator.wait_for_everyone()
    for step in range(1, count):
        accelerator, steps, _ = begin()
        accelerator.load_state(f"{name}-{step}")
        resumed[step] = list(islice(steps, count - step))
    return whole, resumed


def saved_again_by_rank_0_alone():
    """The rest of the epoch, unbroken and resumed."""

    def begin():
        accelerator = accelerator_with(use_stateful_dataloader=True)
        return accelerator, accelerator.prepare(ours(random_photos(), 2, True, seed=1))

    accelerator, loader = begin()
    batches = iter(loader)
    next(batches)
    accelerator.save_state("alone")
    accelerator.wait_for_everyone()
    next(batches)
    if accelerator.is_main_process:
        accelerator.save_state("alone")
    accelerator.wait_for_everyone()
    rest = [seen(*batch) for batch in batches]
    accelerator, loader = begin()
    accelerator.load_state("alone")
    return rest, [seen(*batch) for batch in loader]


def saved_over_an_open_file():
    """What one who had the file open then finds in it, and the files that are left."""
    accelerator = accelerator_with(use_stateful_dataloader=True)
    batches = iter(accelerator.prepare(ours(photos(), 4, True)))
    accelerator.save_state("twice")
    accelerator.wait_for_everyone()
    with open("twice/dl_state_dict.bin", "rb", buffering=0) as file:
        before = file.read()
        accelerator.wait_for_everyone()
        next(batches)
        accelerator.save_state("twice")
        accelerator.wait_for_everyone()
        file.seek(0)
        return file.read() == before, {name for name in os.listdir("twice") if "dl_" in name}


def with_an_older_correction():
    """Older releases look up torchdata's keys in any loader's state, and do not check for them."""
    shard, lookup = accelerate.data_loader.DataLoaderShard, KeyError("_sampler_iter_yielded")
    with mock.patch.object(shard, "adjust_state_dict_for_prefetch", side_effect=lookup):
        return [labels.tolist() for _, labels in accelerator_with().prepare(ours(photos(4), 2))]


def with_a_length_that_drains():
    class Batches:
        def __iter__(self):
            self.left = list(range(4))
            while self.left:
                yield [self.left.pop()]

        def __len__(self):
            return sum(1 for _ in self)

    loader = accelerator_with().prepare(ours(photos(), batch_sampler=Batches()))
    return [labels.item() for _, labels in loader]


def torchs_own():
    from accelerate.data_loader import DataLoader

    class Subclass(DataLoader):
        pass

    loader = DataLoader(photos(), 4)
    remade = accelerator_with().prepare(loader), skip_first_batches(loader, 1)
    return {
        "kinds": [each.__class__ for each in (loader, *remade)] + [Subclass.__base__],
        "checks": [isinstance(loader, DataLoader), issubclass(Subclass, DataLoader)],
    }


CONFIGURATIONS = {
    "default": {},
    "workers": {"workers": 1},
    "split": {"split_batches": True},
    "seedable": {"use_seedable_sampler": True},
    "dispatched": {"dispatch_batches": True},
    "hand-written": {"dataset": HandWritten},
    "iterable": {"dataset": Stream},
    "iterable-sharded": {"dataset": Stream, "dispatch_batches": False},
}
scenarios = {"torch's own": torchs_own, "last when dispatched": last_when_dispatched}
if "RANK" not in os.environ:
    scenarios["length drains"] = with_a_length_that_drains
else:
    scenarios["saved over an open file"] = saved_over_an_open_file
    scenarios["older correction"] = with_an_older_correction
    scenarios["saved by rank 0"] = saved_again_by_rank_0_alone
    scenarios["resumed", "seeds by rank"] = partial(resumed_runs, "by rank", seeds_by_rank=True)
for name, configuration in CONFIGURATIONS.items():
    scenarios["beside torch", name] = partial(beside_torch, **configuration)
    if "iterable" not in name:
        scenarios["resumed", name] = partial(resumed_runs, name, **configuration)
for prepares, skips in [(True, 0), (True, 2), (False, 2)]:
    scenarios["keywords", prepares, skips] = partial(with_keywords, prepares, skips)
report(scenarios)
