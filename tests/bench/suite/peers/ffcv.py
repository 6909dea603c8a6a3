"""FFCV, from a file of its own format. Converting to it is timed apart and not counted."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.datasets import ImageFolder

from .. import datasets, timing
from ..recipe import finish_on_device
from ..settings import BATCH, CROP, Figures, Settings, cpu_count
from .optional import require, steady_rate

FORMATS: dict[str, dict[str, Any]] = {
    # As many pixels to decode as the other loaders have.
    "jpeg": {"write_mode": "jpg"},
    # What its authors train on ImageNet from: shrunk, and half of the images stored decoded.
    "half_raw": {"write_mode": "proportion", "compress_probability": 0.5, "max_resolution": 500},
}
# It allocates and pins its buffers anew for each epoch, which short epochs would exaggerate.
EPOCH_SAMPLES = 1_281_167


def convert(photos: ImageFolder, path: Path, options: dict[str, Any]) -> float:
    fields, writing = require("ffcv.fields"), require("ffcv.writer")
    columns = {
        "image": fields.RGBImageField(jpeg_quality=90, **options),
        "label": fields.IntField(),
    }
    start = time.perf_counter()
    writing.DatasetWriter(str(path), columns, num_workers=cpu_count()).from_indexed_dataset(photos)
    return time.perf_counter() - start


def rate_from(settings: Settings, path: Path, samples: int) -> float:
    loading, transforms = require("ffcv.loader"), require("ffcv.transforms")
    decoders = require("ffcv.fields.decoders")
    device = torch.device("cuda:0" if settings.device == "cuda" else "cpu")
    image = [
        decoders.RandomResizedCropRGBImageDecoder((CROP, CROP)),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.ToDevice(device, non_blocking=True),
        transforms.ToTorchImage(),
    ]
    label = [
        decoders.IntDecoder(),
        transforms.ToTensor(),
        transforms.Squeeze(),
        transforms.ToDevice(device, non_blocking=True),
    ]
    loader = loading.Loader(
        str(path),
        batch_size=BATCH,
        num_workers=cpu_count(),
        order=loading.OrderOption.RANDOM,
        indices=np.arange(max(samples, EPOCH_SAMPLES), dtype=np.uint64) % samples,
        os_cache=True,
        drop_last=True,
        pipelines={"image": image, "label": label},
    )
    batches = finish_on_device(timing.epochs(loader), settings.device)
    # Compiles the pipeline and faults in most of the mapped file.
    timing.rate(batches, settings.device, at_least=2 * samples // BATCH)
    return steady_rate(settings, batches)


def measure(settings: Settings) -> Figures:
    photos = ImageFolder(str(settings.folder("photos")))
    with datasets.fleeting_folder(settings) as folder:
        paths = {name: folder / f"{name}.beton" for name in FORMATS}
        # The writer forks, so it goes before any loader has started threads or CUDA.
        conversions = {name: convert(photos, path, FORMATS[name]) for name, path in paths.items()}
        sizes = {name: path.stat().st_size for name, path in paths.items()}
        rates = {name: rate_from(settings, path, len(photos)) for name, path in paths.items()}
    best = max(rates, key=rates.__getitem__)
    return {
        "rate": rates[best],
        "format": best,
        "conversion_s": conversions[best],
        "rates": rates,
        "converted_bytes": sizes,
    }
