"""Sound inputs for the fuzzers to start from, and the files that some of them refer to."""

import io
import json
import random
import struct
import tarfile
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
from stoker._deferral.record import PILLOW, Picture, Source
from support import chains, image_kinds, records, wire
from support.images import encode, jpeg, picture

CONFIG = """
workers = 1
max_workers = 1
max_batch_size = 1M
max_pixels = 65536
pinned_memory = 64M
"""
MANIFESTS = [
    "path,label,weight\na/0.jpg,cat,1.0\na/1.jpg,dog,0.5\n",
    '\ufeffA title\r\n;path;x;y\r\n0;"a/0.jpg";0,5;1\r\n\r\n1;a\\1.jpg;1e3;True\r\n',
    "a/0.jpg 1 0 1\na/1.jpg 0 0 1\n",
    "image\tmask\tclass\n0.jpg\t0.jpg\tcat|dog\n0.jpg\t0.jpg\t|\n",
    'sep=,\nfile,target\n0.jpg,"é, ""b""\nc"\n0.jpg,NA\n',
]
STEPS = [
    {"name": "RandomResizedCrop", "size": 8, "scale": [0.2, 1], "ratio": [0.5, 2]},
    {"name": "Resize", "size": 9, "max_size": 20, "interpolation": "bicubic"},
    {"name": "CenterCrop", "size": [7, 60]},
    {"name": "RandomCrop", "size": 6, "padding": [1, 2], "pad_if_needed": True},
    {"name": "Pad", "padding": [1, 2, 3, 4], "padding_mode": "reflect"},
    {"name": "RandomVerticalFlip", "p": 0.9},
    {"name": "RandomRotation", "degrees": [-30, 30], "center": [1, 2], "fill": 3},
    {"name": "RandomAffine", "degrees": 9, "translate": [0.1, 0.2], "scale": [1, 2], "shear": 5},
    {"name": "RandomRotation", "degrees": [90, 90], "expand": True},
    {"name": "RandomPerspective", "distortion_scale": 1, "p": 1},
    {"name": "PillowTranspose", "method": 2},
    {"name": "PillowPoint", "table": [7] * 256},
    {"name": "ColorJitter", "brightness": 0.4, "contrast": 1, "saturation": 2, "hue": 0.1},
    {"name": "RandomSolarize", "threshold": 100},
    {"name": "RandomPosterize", "bits": 3},
    {"name": "RandomAdjustSharpness", "sharpness_factor": 2},
    {"name": "GaussianBlur", "kernel_size": 5, "sigma": [0.1, 2]},
    {"name": "RandAugment", "num_ops": 3, "magnitude": 9, "num_magnitude_bins": 31},
    {"name": "RandomApply", "p": 0.8, "transforms": [{"name": "RandomEqualize"}]},
    {"name": "RandomChoice", "transforms": [[{"name": "RandomInvert"}], [{"name": "RGB"}]]},
    {"name": "AutoAugment", "policy": [[["Rotate", 0.6, 9], ["Equalize", 0.8, None]]]},
    {"name": "Grayscale", "num_output_channels": 3},
    *({"name": name} for name in ("TrivialAugmentWide", "RandomGrayscale", "PillowBlur")),
]
ENDING = [
    {"name": "ToTensor"},
    {"name": "Normalize", "mean": [0.4, 0.5, 0.6], "std": [0.2, 0.2, 0.3]},
    {"name": "RandomErasing", "p": 1, "value": "random"},
]


def saved(save: Callable[..., None], *arrays: np.ndarray) -> bytes:
    file = io.BytesIO()
    save(file, *arrays)
    return file.getvalue()


def arrays() -> Iterator[bytes]:
    for dtype, shape in product(["u1", ">f4", "<i8", "?", "U2", "i2,f2"], [(3,), (2, 4, 4, 3)]):
        yield saved(np.save, np.zeros(shape, dtype))
    yield saved(np.save, np.zeros((3, 5), order="F"))


def shard(kind: int) -> bytes:
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=kind) as tar:
        for name, data in product(["a/0", "é"], [(".jpg", b"JPEG"), (".cls", b"1\n")]):
            member = tarfile.TarInfo(name + data[0])
            member.size = len(data[1])
            tar.addfile(member, io.BytesIO(data[1]))
        size = file.tell()
    return file.getvalue()[: size + 2 * tarfile.BLOCKSIZE]


def archives() -> Iterator[bytes]:
    yield from arrays()
    yield from map(shard, [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
    for save in (np.savez, np.savez_compressed):
        yield saved(save, np.zeros((2, 4, 4), "u1"), np.arange(2))


def jpegs() -> Iterator[bytes]:
    for sampling, quality, restart in product(["444", "422", "420", "grey"], [5, 100], [0, 2]):
        yield jpeg(picture(35, 18), sampling, quality, restart, optimize=True)
    yield encode(picture(9, 20), exif=image_kinds.exif(6))
    for mode, sampling, restart in product(["RGB", "L"], ["4:4:4", "4:2:0"], [0, 2]):
        options = {"subsampling": sampling, "restart_marker_blocks": restart}
        yield encode(picture(35, 18).convert(mode), progressive=True, **options)


def blocks_of_exif() -> Iterator[bytes]:
    yield image_kinds.exif(6).tobytes()
    yield b"II*\0" + struct.pack("<IHHHII", 8, 1, 0x112, 3, 1, 3)
    yield b'<x tiff:Orientation="8"/><tiff:Orientation>3</tiff:Orientation>'


def chains_of_steps() -> Iterator[bytes]:
    rng, start = random.Random(0), Picture(Source(b"", PILLOW), b"", (1, 1), "RGB", 0, 0)
    for draws, length in product([chains.FOR_IMAGES, chains.FOR_TENSORS], [1, 2, 3, 4] * 15):
        yield chains.any_chain(rng, start, draws, length).steps


def descriptions() -> Iterator[bytes]:
    images = {"name": "image", "kind": "images", "offset": 0, "size": 16}
    array = {"name": "x", "kind": "array", "dtype": "uint8", "shape": [4, 4, 3], "stride": 64}
    stored = {"kind": "array", "dtype": "int16", "as": "float32", "file": "x.npz", "offset": 8}
    fields = [images, images | {"kind": "masks", "as": "uint8"}, array | {"layout": "NHWC"}]
    for options, *files in [
        ({"rows": 2, "fields": fields, "classes": ["a"]},),
        ({"rows": 2, "live": True, "fields": [array, stored | {"big_endian": True}]},),
        ({"classes": {"a": 1}},),
        ({"columns": ["path", ["weight", 2]], "classes": ["cat", "dog"]}, "x.csv"),
        ({"columns": ["arr_1", "arr_0"], "layout": "NHW"}, "x.npz"),
        ({"columns": ["jpg", "cls"], "classes": ["a", "b"]}, "x.tar", "x.tar"),
    ]:
        yield "".join(f"{part}\0" for part in [json.dumps(options), *files]).encode()


def stores() -> Iterator[bytes]:
    record = struct.pack("<7Q", 0, 0, 1, 0, 0, 0, 0) + b"payload!"
    yield struct.pack("<5Q", len(record), len(record), 0, 1 << 24, 0) + record
    yield struct.pack("<2Q", 624, 0)  # an empty segment's size, and its count of records


def tiles() -> Iterator[bytes]:
    packed = 0x8000
    for planes in [1, 3]:
        yield struct.pack("<4i4H", 2, 40, 33, planes, planes, 60, packed | 400, packed | 3000)
    yield struct.pack("<4I", 16, packed | 400, 416, 50) + random.Random(0).randbytes(500)
    yield picture(40, 40).tobytes()
    yield bytes(2000) + b"\xff" * 2000


def conversations() -> Iterator[bytes]:
    def packets(*pairs: tuple[int, bytes]) -> bytes:
        return b"".join(bytes([attachment, len(body)]) + body for attachment, body in pairs)

    release, stop = (0, wire.request(wire.RELEASE, {1: 0, 2: 9})), (0, wire.request(wire.STOP))
    seek = wire.request(wire.SEEK, {1: 1, 2: 3, 3: 0, 4: 2, 5: 1, 6: 1})
    common = {"batch_size": 2, "prefetch": 1, "shuffle": 1, "on_error": 2, "dtype": 0}
    for options in [
        {"route": 2, "exif": 1, "grey": 1, "channels_last": 1},
        {"rank": 1, "world_size": 2, "shard": 1, "drop_last": 0, "resident": 1},
        {"survey": 2},
        {"transform": json.dumps({"views": [STEPS[:1], []]}), "pillow": "12.2.0"},
    ]:
        yield packets((1, wire.open_request(**common | options)), release, (0, seek), stop)
    yield packets((1, wire.open_request(listed=1, **common)), (2, seek)) + bytes([0, 1, 2])
    longer = wire.request(wire.SEEK, {1: 1, 2: 3, 4: 2, 5: 1, 6: 1, 7: 1})
    exact = wire.open_request(listed=1, exact=1, max_pixels=1000, **common)
    yield packets((1, exact), (2, longer)) + bytes([0, 1, 2])
    reach = (0, wire.request(wire.REACH, {1: 1}))
    yield packets((1, wire.open_request(tells_epochs=1, **common)), release, reach, release)
    submit = (0, wire.request(wire.SUBMIT, {1: 1, 2: 100}))
    yield packets((0, wire.open_request(buffers=2, buffer_size=100)), submit, release, submit)
    tell = (0, wire.request(wire.TELL, {1: 9, 2: 5, 3: "a.py:1: f", 4: 2}))
    arena = wire.open_request(transform="", buffers=2, buffer_size=100, arena_size=100)
    yield packets((0, arena), tell, submit)
    yield packets((0, wire.request(wire.STATUS)), (0, wire.request(wire.CANCEL, {1: 1})))


def buffers_of_records() -> Iterator[bytes]:
    for file in [jpeg(picture(20, 16)), encode(picture(9, 7), "PNG")]:
        batch = records.Batch()
        batch.add(file, records.crop(1, -1, 8, 6), records.flip, element_size=2)
        batch.add(file, records.resize(5, 9), records.contrast, layout=records.CHANNELS_LAST)
        batch.add(jpeg(picture(8, 8), "grey"), element_size=8, layout=records.ONE_CHANNEL)
        batch.add_block(b"label")
        batch.add_block(bytes(24), 4, 4, (3, 2), (8, 4), (96, 16))
        yield bytes(batch.packed())


def files_of(*formats: str) -> Callable[[], Iterable[bytes]]:
    return lambda: image_kinds.kinds(*formats).values()


# For each fuzzer, its target and its seeds.
FUZZERS: dict[str, tuple[str, Callable[[], Iterable[bytes]]]] = {
    "jpeg": ("image", jpegs),
    "bmp": ("image", files_of("BMP")),
    "pnm": ("image", files_of("PNM")),
    "exif": ("exif", blocks_of_exif),
    "npy_header": ("npy_header", arrays),
    "archive": ("archive", archives),
    "manifest": (
        "manifest",
        lambda: (text.encode(code) for text, code in product(MANIFESTS, ["utf-8", "utf-16"])),
    ),
    "description": ("description", descriptions),
    "steps": ("steps", chains_of_steps),
    "store": ("store", stores),
    "tiles": ("tiles", tiles),
    "records": ("records", buffers_of_records),
    "requests": ("requests", conversations),
    "recipe": ("recipe", lambda: (json.dumps([step, *ENDING]).encode() for step in STEPS)),
}


def furnish(folder: Path) -> None:
    """What the targets expect in their working directory."""
    photo = jpeg(picture(20, 16))
    files = {"a/0.jpg": photo, "a/1.jpg": photo, "a/2.jpg": photo[:-40], "0.jpg": photo}
    files |= {"x.csv": MANIFESTS[0].encode(), "x.tar": shard(tarfile.GNU_FORMAT)}
    files["x.npz"] = saved(np.savez, np.zeros((2, 4, 4), "u1"), np.arange(2))
    (folder / "dataset/a").mkdir(parents=True)
    for name, data in files.items():
        (folder / "dataset" / name).write_bytes(data)
    (folder / "stoker.conf").write_text(CONFIG)
