"""What Lightning does to a loader: it makes it again, calls iter() early and saves its state."""

import os
from functools import partial
from importlib import import_module
from unittest import mock

import pytest
import stoker
import torch
from support.findings import SCRIPTS, findings
from support.reference import training
from support.scripts.common import HandWritten, photos
from torch.utils import data
from torchvision import datasets

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def lightning():
    with torch.random.fork_rng([]):
        yield import_module("lightning")  # not while tests are collected, as it takes seconds


@pytest.fixture
def runs(lightning, daemon, folder):
    with mock.patch.dict(os.environ, STOKER_SOCKET=daemon.socket, PHOTOS=str(folder)):
        yield import_module("support.scripts.with_lightning")


@pytest.fixture(scope="module")
def two_ranks(daemon, folder):
    ranks = findings(daemon, folder, "cpu", "-m", "stoker", SCRIPTS / "with_lightning.py")
    assert len(ranks) == 2
    return ranks


def _assert_resumes(whole, resumed):
    assert resumed
    epochs = {epoch: str([batch for at, batch in whole if at == epoch]) for epoch, _ in whole}
    assert len(set(epochs.values())) == 3
    assert resumed == {step: whole[step:] for step in resumed}


def test_a_loader_made_again_keeps_its_keywords(lightning, daemon):
    from lightning.fabric.utilities.data import _replace_dunder_methods
    from lightning.pytorch.utilities.data import _update_dataloader

    numbers = data.TensorDataset(torch.arange(8))
    options = {"batch_size": 2, "shuffle": True, "device": "cpu", "socket": daemon.socket}
    outside_a_hook = stoker.DataLoader(numbers, batch_transform=torch.neg, **options)
    with _replace_dunder_methods(data.DataLoader, "dataset"):
        in_a_hook = stoker.DataLoader(numbers, batch_transform=torch.neg, **options)
    for loader in (outside_a_hook, in_a_hook):
        sampler = data.DistributedSampler(numbers, 2, 1, shuffle=False)
        with _update_dataloader(loader, sampler) as again:
            assert [batch.tolist() for batch in again] == [[-1, -3], [-5, -7]]


@pytest.mark.parametrize("steps", [3, 5])
def test_a_checkpoint_resumes_with_the_same_batches(lightning, daemon, folder, tmp_path, steps):
    class Recorder(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(()))
            self.seen = []

        def training_step(self, batch):
            self.seen.append(batch[0])
            return self.weight.square()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def fit(checkpoint=None):
        saver = lightning.pytorch.callbacks.ModelCheckpoint(
            tmp_path, "{step}", every_n_train_steps=steps, save_top_k=-1
        )
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(accelerator="cpu", max_epochs=2, callbacks=saver, **quiet)
        model, images = Recorder(), datasets.ImageFolder(folder, training(16))
        with stoker.DataLoader(images, 10, True, seed=1, device="cpu", socket=daemon.socket) as it:
            trainer.fit(model, it, ckpt_path=checkpoint)
        return torch.stack(model.seen)

    whole = fit()
    assert len(whole) == 10
    assert torch.equal(fit(tmp_path / f"step={steps}.ckpt"), whole[steps:])


@pytest.mark.parametrize(
    ("dataset", "workers", "way"),
    [(photos, 0, "decoded"), (photos, 2, "decoded"), (HandWritten, 0, "carried")],
)
def test_every_stage_of_lightning_has_torchs_batches(runs, device, dataset, workers, way):
    make = partial(stoker.DataLoader, device=device)
    found = runs.beside_torch(make, device, dataset=dataset, num_workers=workers)
    assert found["got"] == found["expected"]
    assert found["got"]["predictions"] == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, 10, 11]]
    assert [labels == indices for labels, indices in found["got"]["written"]] == [True] * 5
    assert found["places"] == {(device, device)}
    assert found["made"] == [way, way]


def test_a_loader_with_lightnings_batch_sampler(runs):
    from lightning.pytorch.overrides.distributed import _IndexBatchSamplerWrapper

    batches = data.BatchSampler(range(12), 3, False)
    sampler = _IndexBatchSamplerWrapper(batches)
    with runs.plain_loader(batch_size=1, shuffle=False, batch_sampler=sampler) as loader:
        for _ in range(2):
            assert runs.trainer_on("cpu").predict(runs.Recorder(), loader) == list(batches)
            assert [labels.tolist() for _, labels in loader] == list(batches)
            assert sampler.seen_batch_indices == list(batches)


LOADERS = {
    "drop-in": lambda runs: runs.drop_in(),
    "workers": lambda runs: runs.drop_in(num_workers=1),
    "persistent": lambda runs: runs.drop_in(num_workers=1, persistent_workers=True),
    "fallback": lambda runs: runs.drop_in(HandWritten(12)),
    "fallback-python": lambda runs: runs.drop_in(HandWritten(12), fallback="python"),
    "fallback-persistent": lambda runs: runs.drop_in(
        HandWritten(12), num_workers=1, persistent_workers=True
    ),
    "Loader": lambda runs: runs.plain_loader(),
}
CUT_SHORT = {"limit_train_batches": 2}


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("options", [{}, CUT_SHORT | {"validates": True}], ids=["whole", "cut"])
def test_lightning_resumes_at_an_epochs_end(runs, tmp_path, loader, options):
    _assert_resumes(*runs.resumed_runs(partial(LOADERS[loader], runs), tmp_path, {}, **options))


@pytest.mark.parametrize("loader", sorted(LOADERS.keys() - {"fallback-python"}))
@pytest.mark.parametrize("options", [{}, CUT_SHORT], ids=["whole", "cut"])
def test_lightning_resumes_at_any_step(runs, tmp_path, loader, options):
    saving = {"every_n_train_steps": 1 if options else 2}
    _assert_resumes(*runs.resumed_runs(partial(LOADERS[loader], runs), tmp_path, saving, **options))


@pytest.mark.parametrize("loader", ["drop-in", "persistent", "Loader"])
@pytest.mark.parametrize("options", [{}, CUT_SHORT], ids=["whole", "cut"])
def test_lightning_resumes_after_any_validation(runs, tmp_path, loader, options):
    options = {"validates": True, "val_check_interval": 1, **options}
    _assert_resumes(*runs.resumed_runs(partial(LOADERS[loader], runs), tmp_path, {}, **options))


@pytest.mark.parametrize("loader", ["drop-in", "Loader"])
def test_lightning_resumes_a_run_that_counts_steps(runs, tmp_path, loader):
    make = partial(LOADERS[loader], runs)
    # With no validation, Lightning itself takes one step too many in the saved epoch.
    options = {"max_epochs": -1, "max_steps": 6, "validates": True, **CUT_SHORT}
    _assert_resumes(*runs.resumed_runs(make, tmp_path, {}, **options))


@pytest.mark.parametrize("keeps", [False, True])
def test_lightning_resumes_a_run_that_asks_for_its_loader_again(runs, tmp_path, keeps):
    make = partial(runs.Data, runs.plain_loader, keeps)
    whole, resumed = runs.resumed_runs(make, tmp_path, {}, reload_dataloaders_every_n_epochs=1)
    assert (whole[0][1] != whole[3][1]) == keeps
    assert resumed == {3: whole[3:], 6: whole[6:]}


def test_lightning_does_not_read_ahead_in_lent_batches(runs):
    for make in (partial(stoker.DataLoader, photos()), runs.plain_loader):
        unsized = {"batch_size": 1, "shuffle": False, "batch_sampler": iter([[0, 1], [2, 3]])}
        with (
            make(copy=False, **unsized) as loader,
            pytest.raises(stoker.InvalidArgument, match="copy=False"),
        ):
            runs.trainer_on("cpu").fit(runs.Recorder(), loader)


def test_lightning_resumes_on_the_device(runs, tmp_path, device):
    make = partial(runs.drop_in, device=device)
    _assert_resumes(*runs.resumed_runs(make, tmp_path, {}, device, validates=True))


@pytest.mark.parametrize("kind", ["drop-in", "installed"])
def test_every_stage_in_two_processes(two_ranks, kind):
    for found in (rank[kind] for rank in two_ranks):
        assert found["got"] == found["expected"]
        assert found["made"] == ["decoded", "decoded"]
    predicted = [rank[kind]["got"]["predictions"] for rank in two_ranks]
    assert predicted == [[[0, 2, 4], [6, 8, 10]], [[1, 3, 5], [7, 9, 11]]]


@pytest.mark.parametrize("loader", ["drop-in", "fallback", "Loader"])
@pytest.mark.parametrize("when", ["epochs", "steps"])
def test_resuming_in_two_processes(two_ranks, loader, when):
    for rank in two_ranks:
        _assert_resumes(*rank[loader, when])


@pytest.mark.parametrize("when", ["epochs", "steps"])
def test_a_rank_with_its_own_seed_is_warned_of_rank_0s_state(two_ranks, when):
    first, second = (rank["own seeds", when] for rank in two_ranks)
    assert first == []
    assert ["rank 1 has loaded the state of rank 0" in text for text in second] == [True, True]
