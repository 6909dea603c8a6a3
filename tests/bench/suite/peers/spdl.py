"""SPDL's threaded FFmpeg pipeline. Its nvJPEG decoder cannot crop, so it cannot do the recipe."""

import itertools
import math
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torchvision.datasets import ImageFolder

from .. import timing
from ..recipe import finish_on_device
from ..settings import BATCH, CROP, Figures, Settings, UnavailableError, cpu_count
from .optional import require, steady_rate

Sample = tuple[Any, int]

# Images a task. With one each, the event loop that schedules them would compete for the GIL.
CHUNK = 16
COLLATORS = 2


def random_filter(width: int, height: int) -> str:
    """RandomResizedCrop and a flip as an FFmpeg filter; torch's draws would hold the GIL longer."""
    for _ in range(10):
        area = width * height * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < w <= width and 0 < h <= height:
            break
    else:
        w, h = min(width, round(height * 4 / 3)), min(height, round(width * 4 / 3))
    crop = f"crop={w}:{h}:{random.randint(0, width - w)}:{random.randint(0, height - h)}"
    flip = "hflip," if random.random() < 0.5 else ""
    return f"{crop},scale={CROP}:{CROP}:flags=bilinear,{flip}format=pix_fmts=rgb24"


def shuffled_chunks(samples: list[Sample]) -> Iterator[list[Sample]]:
    while True:
        epoch = random.sample(samples, len(samples))
        yield from (epoch[start : start + CHUNK] for start in range(0, len(epoch), CHUNK))


def measure(settings: Settings) -> Figures:
    io, pipelines = require("spdl.io"), require("spdl.pipeline")
    try:
        require("spdl.io.utils").get_ffmpeg_versions()
    except RuntimeError as error:
        raise UnavailableError(f"SPDL found no FFmpeg libraries: {error}") from error

    def decode(path: str) -> Any:
        packets = io.demux_image(path)
        codec = packets.codec
        return io.decode_packets(packets, filter_desc=random_filter(codec.width, codec.height))

    def decode_chunk(chunk: list[Sample]) -> list[Sample]:
        return [(decode(path), label) for path, label in chunk]

    def collate(chunks: list[list[Sample]]) -> timing.Batch:
        frames, labels = zip(*itertools.chain.from_iterable(chunks), strict=True)
        return io.to_torch(io.convert_frames(list(frames))), torch.tensor(labels)

    builder = (
        pipelines.PipelineBuilder()
        .add_source(shuffled_chunks(ImageFolder(str(settings.folder("photos"))).samples))
        .pipe(decode_chunk, concurrency=cpu_count())
        .aggregate(BATCH // CHUNK)
        .pipe(collate, concurrency=COLLATORS)
    )
    if settings.device == "cuda":
        # Pinning a batch would otherwise wake an OpenMP thread on every decoder's core.
        torch.set_num_threads(1)
        # The transfer keeps a stream and a cache of batches for each thread that it runs on.
        builder = builder.pipe(io.transfer_tensor_h2d, executor=ThreadPoolExecutor(1))
    # Failed items are skipped by default, which with an endless source would be a hang.
    pipeline = builder.add_sink(2).build(num_threads=cpu_count() + COLLATORS, max_failures=0)
    with pipeline.auto_stop():
        batches = ((images.permute(0, 3, 1, 2), labels) for images, labels in pipeline)
        return {"rate": steady_rate(settings, finish_on_device(batches, settings.device))}
