"""stoker.DataLoader against torch's: arguments, order, random numbers and resuming."""

import copy
import inspect
import json
import shutil
import warnings
from itertools import count, islice

import pytest
import stoker
import torch
from support.reference import evaluation, replay, training
from support.twins import assert_same
from torch import nn
from torch.utils import data
from torchvision import datasets
from torchvision.transforms import v2

NUMBERS = data.TensorDataset(torch.arange(40))
WORKERS = [{}, {"num_workers": 1}, {"num_workers": 1, "persistent_workers": True}]
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def augmented(folder):
    return datasets.ImageFolder(folder, training(16))


def test_the_signature_begins_with_torchs():
    def defaults(kind):
        return [
            (it.name, it.kind, it.default) for it in inspect.signature(kind).parameters.values()
        ]

    theirs = defaults(data.DataLoader)
    assert defaults(stoker.DataLoader)[: len(theirs)] == theirs


def test_it_is_torchs_loader_and_opens_nothing_until_it_is_used(tmp_path):
    options = {"batch_size": 6, "num_workers": 64, "pin_memory": True, "drop_last": True}
    loader = stoker.DataLoader(NUMBERS, socket=tmp_path / "absent", device="cpu", **options)
    assert isinstance(loader, data.DataLoader)
    assert {name: getattr(loader, name) for name in options} == options
    assert (len(loader), len(loader.sampler), loader.dataset) == (6, 40, NUMBERS)
    assert loader.collate_fn is data.default_collate
    assert loader.last is None
    batches = iter(loader)
    assert len(batches) == 6
    with pytest.raises(stoker.DaemonError):
        next(batches)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shuffle": True, "sampler": [0]}, "mutually exclusive"),
        ({"batch_size": 0}, "positive integer"),
        ({"num_workers": -1}, "non-negative"),
        ({"fallback": True}, "fallback must be"),
        ({"on_error": "ignore"}, "on_error must be"),
        ({"shard": "pad"}, "DistributedSampler"),
    ],
)
def test_wrong_arguments(options, message):
    with pytest.raises(stoker.InvalidArgument, match=message):
        stoker.DataLoader(NUMBERS, **options)


def test_a_worker_init_fn_is_not_passed_over_in_silence(twins):
    with pytest.warns(UserWarning, match="worker_init_fn"):
        list(twins.loader(NUMBERS, 40, num_workers=1, worker_init_fn=print))


@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize("workers", WORKERS)
def test_the_order_and_all_later_draws_are_torchs(twins, device, workers, own_generator):
    def script(kind):
        generator = torch.Generator().manual_seed(5) if own_generator else None
        loader = kind(NUMBERS, 6, shuffle=True, generator=generator, **workers)
        iter(loader)
        seen = [next(iter(loader))]
        for _ in range(2):
            batches = iter(loader)
            torch.rand(1)
            seen += [[batch, torch.rand(1).to(batch[0].device)] for batch in batches]
        return seen

    twins.compare(script)


class Endless(data.Sampler):
    def __iter__(self):
        return (number * 7 % 40 for number in count())


@pytest.mark.parametrize(
    "options",
    [
        {"sampler": data.WeightedRandomSampler(range(40), 70), "batch_size": 8},
        {"sampler": data.SubsetRandomSampler(range(5, 30)), "batch_size": 8, "drop_last": True},
        {"sampler": data.RandomSampler(NUMBERS, True, 100), "batch_size": 8},
        {"sampler": data.DistributedSampler(NUMBERS, 3, 1), "batch_size": 8},
        {"sampler": Endless(), "batch_size": 8},
        {"batch_sampler": [[3], [-1, 2, 2, 9], torch.tensor([5, 6])]},
    ],
)
def test_samplers(twins, options):
    def script(kind):
        loader = kind(NUMBERS, **options)
        return [list(islice(loader, 20)) for _ in range(2)]

    twins.compare(script)


class Eager:
    """Draws when iter() is called, which torch does once or twice for a pass."""

    def __iter__(self):
        return iter(torch.randperm(40).split(9))


@pytest.mark.parametrize("workers", WORKERS)
def test_a_batch_sampler_that_draws_at_once(twins, workers):
    def script(kind):
        loader = kind(NUMBERS, batch_sampler=Eager(), **workers)
        return [*loader, *loader]

    twins.compare(script)


def test_it_never_shards_by_itself(twins, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    twins.compare_epoch(NUMBERS)


def test_augmentation_follows_torchs_seed(twins, augmented):
    def crops(loader, seed=None):
        if seed is not None:
            torch.manual_seed(seed)
        return [params["crop"] for _ in loader for params in loader.last.params]

    loader = twins.loader(augmented, 25)
    first, second = crops(loader, 1), crops(loader)
    assert first != second != crops(loader, 2) != first
    assert crops(loader, 1) == first
    assert crops(twins.loader(augmented, 25)) == second  # a loader made again does not start over
    assert crops(twins.loader(augmented, 25, seed=4), 1) == crops(
        twins.loader(augmented, 25, seed=4), 2
    )


def test_last_describes_the_batch(twins, augmented, folder):
    plain, indices = datasets.ImageFolder(folder), range(49, 0, -3)
    loader = twins.loader(data.Subset(augmented, indices), 6, shuffle=True)
    iter(loader)
    for epoch in range(2):
        for number, (images, _) in enumerate(loader):
            last = loader.last
            assert (last.epoch, last.number, all(last.valid)) == (epoch, number, True)
            for image, index, params in zip(images.cpu(), last.indices, last.params, strict=True):
                assert torch.equal(image, replay(training(16), plain[indices[index]][0], params))


def test_two_passes_at_once(twins):
    def script(kind):
        loader = kind(NUMBERS, 6, shuffle=True)
        return list(zip(loader, loader, strict=True))

    twins.compare(script)


@pytest.mark.parametrize("on_error", ["raise", "skip", "replace"])
def test_a_bad_file(twins, folder, tmp_path, on_error):
    photos = datasets.ImageFolder(shutil.copytree(folder, tmp_path / "copy"), evaluation(16))
    with open(photos.samples[20][0], "wb") as file:
        file.write(b"no image")
    subset = data.Subset(photos, [10, 20, 30, 40])
    loader = twins.loader(subset, 2, on_error=on_error)
    batches = iter(loader)
    if on_error == "raise":
        with pytest.raises(stoker.SampleError):
            next(batches)
    sizes = []
    for batch in batches:
        assert_same(
            batch, data.default_collate([subset[it] for it in loader.last.indices]), loader.device
        )
        sizes.append(len(batch[1]))
    assert sizes == {"raise": [2], "skip": [1, 2], "replace": [2, 2]}[on_error]


def test_the_loaders_keywords(twins, augmented):
    augmented.transform = stoker.Views([training(16, floats=True), training(8, floats=True)])
    augmented.target_transform = float
    options = {"dtype": torch.bfloat16, "channels_last": True}
    with twins.loader(augmented, 5, batch_transform=lambda x, y: (y, x), **options) as loader:
        labels, (large, small) = next(iter(loader))
        assert (large.shape, small.shape) == ((5, 3, 16, 16), (5, 3, 8, 8))
        assert (large.dtype, labels.dtype) == (torch.bfloat16, torch.float64)
        assert large.is_contiguous(memory_format=torch.channels_last)
        assert large.to(loader.device, non_blocking=True) is large
        assert loader.stats()["samples"] >= 5
        with copy.copy(loader) as twin:
            assert len(list(twin)) == 10
    with pytest.raises(stoker.InvalidArgument, match="closed"):
        list(loader)


@pytest.mark.parametrize("stop", [0, 3, 7])
@pytest.mark.parametrize("options", [*WORKERS, {"seed": 3}])
def test_resuming_gives_the_same_batches(twins, augmented, device, options, stop):
    loader = twins.loader(augmented, 8, shuffle=True, **options)
    list(loader)
    batches = iter(loader) if stop else loader
    list(islice(batches, stop) if stop else ())
    state, generator = json.dumps(loader.state_dict()), torch.get_rng_state()
    expected = [*batches, *loader] if stop < 7 else list(loader)
    assert len(state) < 20_000

    resumed = twins.loader(augmented, 8, shuffle=True, **options)
    resumed.load_state_dict(json.loads(state))
    assert resumed.state_dict() == json.loads(state)
    torch.set_rng_state(generator)
    if stop == 3:
        iter(resumed)
    got = [*resumed, *resumed] if stop < 7 else list(resumed)
    assert_same(got, [[tensor.cpu() for tensor in batch] for batch in expected], device)
    assert resumed.last.epoch == loader.last.epoch


@pytest.mark.parametrize("batch_size", [8, 7])
def test_resuming_from_an_epochs_last_step(twins, batch_size):
    loader, resumed = (twins.loader(NUMBERS, batch_size, True, seed=3) for _ in range(2))
    resumed.load_state_dict([loader.state_dict() for _ in loader][-1])
    assert_same(list(resumed), list(loader))


def test_the_fallback_goes_on_in_the_saved_order(twins):
    loader, resumed = (twins.loader(range(40), 6, True, num_workers=1, seed=3) for _ in range(2))
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    assert_same([*resumed, *resumed], [*batches, *loader])


class Rotating:
    """Each pass starts one later than the last."""

    start = 0

    def __iter__(self):
        self.start += 1
        yield from range(self.start, self.start + 12)

    def state_dict(self):
        return {"start": self.start}

    def load_state_dict(self, state):
        self.start = state["start"]


def test_resuming_a_sampler_with_its_own_state(twins):
    loader, resumed = (twins.loader(NUMBERS, 4, sampler=Rotating()) for _ in range(2))
    list(loader)
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    assert [batch[0].item() for (batch,) in [*resumed, *resumed]] == [6, 10, 3, 7, 11]


def test_the_fallback_begins_a_saved_epoch_again(twins):
    loader = twins.loader(list(range(8)), 2, fallback="python")
    next(iter(loader))
    with pytest.warns(UserWarning, match="begins again"):
        loader.load_state_dict(loader.state_dict())
    assert len(list(loader)) == 4
    loader.channels_last = True
    with pytest.raises(stoker.Unsupported, match="channels_last"):
        iter(loader)


def own_generator(seed):
    return torch.Generator().manual_seed(seed)


def weighted(generator=None):
    return data.WeightedRandomSampler(range(1, 41), 40, generator=generator)


# A rank's arguments, and after how many of its 10 batches another's state would give it the same.
SEEDED_BY_RANK = {
    "shuffle": (lambda rank: {"shuffle": True}, [3]),
    "seed": (lambda rank: {"shuffle": True, "seed": rank}, [3, 10]),
    "weighted": (lambda rank: {"sampler": weighted()}, [3]),
    "generator": (lambda rank: {"sampler": weighted(own_generator(rank))}, [3, 10]),
    "one seed": (lambda rank: {"shuffle": True, "seed": 5}, []),
    "divided": (
        lambda rank: {"sampler": data.DistributedSampler(NUMBERS, 2, rank), "seed": rank},
        [],
    ),
}


@pytest.mark.parametrize("steps", [3, 10])
@pytest.mark.parametrize("name", SEEDED_BY_RANK)
def test_a_state_that_would_make_two_ranks_alike_warns(twins, monkeypatch, name, steps):
    arguments, harmful = SEEDED_BY_RANK[name]

    def as_rank(rank, seed):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "2")
        torch.manual_seed(seed)
        return twins.loader(NUMBERS, 2 if name == "divided" else 4, **arguments(seed))

    for saver, rank, seed in [(0, 1, 1), (1, 0, 0), (1, 1, 0)]:
        first = as_rank(saver, saver)
        list(islice(first, steps))
        state = json.loads(json.dumps(first.state_dict()))
        with warnings.catch_warnings(record=True, action="always") as caught:
            as_rank(rank, seed).load_state_dict(state)
        said = [str(warning.message) for warning in caught]
        assert len(said) == (saver != rank and steps in harmful)
        assert all(f"rank {rank} has loaded the state of rank {saver}" in text for text in said)


def test_every_rank_resumes_from_rank_0s_state(twins, augmented, folder, monkeypatch):
    mixed = augmented + datasets.ImageFolder(folder, evaluation(16))

    def as_rank(rank, world_size, epoch):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", str(world_size))
        loader = twins.loader(mixed, 2, sampler=data.DistributedSampler(mixed, world_size, rank))
        loader.sampler.set_epoch(epoch)
        return loader

    first = as_rank(0, 2, epoch=3)
    torch.manual_seed(0)
    list(islice(first, 9))
    torch.manual_seed(0)
    expected = [[tensor.cpu() for tensor in batch] for batch in as_rank(1, 2, epoch=3)]
    resumed = as_rank(1, 2, epoch=0)
    resumed.load_state_dict(first.state_dict())
    assert_same(list(resumed), expected[9:], resumed.device)

    resumed.load_state_dict(first.state_dict())
    resumed.sampler.set_epoch(4)  # epoch 3 was cut short on purpose
    assert len(list(resumed)) == 25

    resumed = as_rank(1, 4, epoch=3)
    resumed.load_state_dict(first.state_dict())
    with pytest.raises(stoker.InvalidArgument, match="world_size 2"):
        list(resumed)


def test_resuming_with_other_data_is_refused(twins, augmented):
    loader = twins.loader(data.Subset(augmented, range(20)), 4)
    next(iter(loader))
    fewer = copy.copy(augmented)
    fewer.samples = augmented.samples[1:]
    for dataset in (data.Subset(augmented, range(1, 21)), data.Subset(fewer, range(20))):
        other = twins.loader(dataset, 4)
        other.load_state_dict(loader.state_dict())
        with pytest.raises(stoker.SourceError, match="dataset has changed"):
            list(other)
    other = twins.loader(loader.dataset, 4, sampler=range(19, -1, -1))
    other.load_state_dict(loader.state_dict())
    with pytest.warns(UserWarning, match="may repeat or miss"):
        list(other)
    with pytest.raises(stoker.InvalidArgument, match="state_dict"):
        loader.load_state_dict({"epoch": 1})


def test_mixup_in_place_of_a_collate_fn(twins, device, folder):
    photos, mixup = (
        datasets.ImageFolder(folder, evaluation(16, floats=True)),
        v2.MixUp(num_classes=3),
    )
    torch.manual_seed(0)
    got = list(twins.loader(photos, 25, True, batch_transform=mixup))
    torch.manual_seed(0)
    theirs = data.DataLoader(
        photos, 25, True, collate_fn=lambda it: mixup(*data.default_collate(it))
    )
    torch.testing.assert_close(got, list(theirs), check_device=device == "cpu")


def test_training_gives_the_same_losses(twins, folder, device):
    photos = datasets.ImageFolder(folder, evaluation(16, floats=True))

    def losses(kind):
        torch.manual_seed(0)
        model = nn.Sequential(
            nn.Flatten(), nn.Linear(3 * 16 * 16, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 3)
        ).to(device)
        optimizer = torch.optim.SGD(model.parameters(), 0.02)
        loader = kind(photos, batch_size=10, shuffle=True)
        for _ in range(6):
            for images, labels in loader:
                loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                yield loss.item()

    ours = list(losses(twins.loader))
    assert ours == list(losses(data.DataLoader))
    assert sum(ours[-5:]) < sum(ours[:5]) * 0.9
