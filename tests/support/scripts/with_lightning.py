"""Tests call these for one process. As a program it has Lightning's own launcher start two."""

import logging
import os
import warnings
from functools import partial
from pathlib import Path

import lightning
import stoker
import torch
from lightning.pytorch.callbacks import BasePredictionWriter, ModelCheckpoint
from torch.utils import data

from support.scripts.common import HandWritten, left_to_torch, made, photos, places, report, seen

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.seen = {"train": [], "validate": [], "test": [], "predict": []}
        self.places = set()

    def on_before_batch_transfer(self, batch, _):
        self.places.add(places(*batch))
        return batch

    def training_step(self, batch):
        self.seen["train"].append((self.current_epoch, seen(*batch)))
        return self.weight.square()

    def validation_step(self, batch):
        self.seen["validate"].append(seen(*batch))

    def test_step(self, batch):
        self.seen["test"].append(seen(*batch))

    def predict_step(self, batch):
        self.seen["predict"].append(seen(*batch))
        return batch[1].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


class Writer(BasePredictionWriter):
    def __init__(self):
        super().__init__("batch_and_epoch")
        self.written = []

    def write_on_batch_end(self, trainer, module, prediction, batch_indices, *_):
        self.written.append((prediction, list(batch_indices)))

    def write_on_epoch_end(self, trainer, module, predictions, batch_indices):
        self.written.append((predictions, batch_indices[0]))


class Data(lightning.LightningDataModule):
    def __init__(self, make, keeps):
        super().__init__()
        self.make, self.kept = make, make() if keeps else None

    def train_dataloader(self):
        return self.kept or self.make()


def trainer_on(device, ranks=1, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"max_epochs": 3, "enable_checkpointing": False, **quiet, **options}
    return lightning.Trainer(accelerator=device, devices=ranks, **options)


def every_stage(make, device, ranks=1, dataset=photos, **options):
    torch.manual_seed(1)
    model, writer = Recorder(), Writer()
    trainer = trainer_on(device, ranks, callbacks=writer, max_epochs=2)
    train, other = make(dataset(), 4, True, **options), make(dataset(12), 3, **options)
    trainer.fit(model, train, other)
    loaders = [trainer.train_dataloader]  # with Lightning's samplers, so perhaps not those given
    trainer.validate(model, other, verbose=False)
    trainer.test(model, other, verbose=False)
    predictions = trainer.predict(model, other)
    found = model.seen | {"predictions": predictions, "written": writer.written}
    return found, model.places, [*loaders, trainer.predict_dataloaders]


def beside_torch(make, device, ranks=1, **options):
    with left_to_torch():
        expected = every_stage(data.DataLoader, device, ranks, **options)[0]
    got, where, loaders = every_stage(make, device, ranks, **options)
    return {"got": got, "expected": expected, "places": where, "made": list(map(made, loaders))}


def resumed_runs(make, scratch, saving, device="cpu", ranks=1, validates=False, **options):
    """An unbroken run's steps, and for each of its checkpoints those of a run from there."""

    def fit(callbacks, checkpoint=None):
        model, saves = Recorder(), {"enable_checkpointing": bool(callbacks)}
        trainer = trainer_on(device, ranks, callbacks=callbacks, **saves, **options)
        validation = stoker.DataLoader(photos(4), 2, device=device) if validates else None
        trainer.fit(model, make(), validation, ckpt_path=checkpoint)
        trainer.strategy.barrier()
        return model.seen["train"]

    whole = fit([ModelCheckpoint(scratch, "{step}", save_top_k=-1, **saving)])
    saved = {int(path.stem.removeprefix("step=")): path for path in Path(scratch).glob("*.ckpt")}
    return whole, {step: fit([], saved[step]) for step in sorted(saved) if step < len(whole)}


def drop_in(dataset=None, batch_size=4, **options):
    dataset = photos(12, is_random=True) if dataset is None else dataset
    return stoker.DataLoader(dataset, batch_size, True, seed=1, **options)


def plain_loader(**options):
    source = photos(12, is_random=True)
    paths, labels = zip(*source.samples, strict=True)
    options = {"batch_size": 4, "shuffle": True, "seed": 1} | options
    return stoker.Loader(stoker.Files(image=paths, label=labels), source.transform, **options)


def warnings_with_a_seed_for_each_rank(scratch, saving):
    def make():
        return stoker.DataLoader(photos(12), 4, True, seed=int(os.environ.get("LOCAL_RANK", 0)))

    with warnings.catch_warnings(record=True, action="always") as caught:
        resumed_runs(make, scratch, saving, ranks=2, use_distributed_sampler=False)
    return [str(each.message) for each in caught if "another seed" in str(each.message)]


def in_two_processes():
    warnings.simplefilter("ignore")
    loaders = {
        "drop-in": partial(drop_in, batch_size=2),
        "fallback": lambda: drop_in(HandWritten(12), 2, num_workers=1),
        "Loader": partial(plain_loader, batch_size=2, shard="pad"),
    }
    scenarios = {
        "drop-in": partial(beside_torch, stoker.DataLoader, "cpu", 2),
        "installed": partial(beside_torch, data.DataLoader, "cpu", 2),
    }
    for when, saving in {"epochs": {}, "steps": {"every_n_train_steps": 4}}.items():
        scenarios["own seeds", when] = partial(warnings_with_a_seed_for_each_rank, when, saving)
        for name, make in loaders.items():
            scenarios[name, when] = partial(resumed_runs, make, f"{name}-{when}", saving, ranks=2)
    report(scenarios)


if __name__ == "__main__":
    in_two_processes()
