"""Image files made for the tests, and the public ones beside the checkout if they are there."""

import io
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFile

ImageFile.MAXBLOCK = 1 << 24  # or Pillow cannot save noisy pictures with optimize=True

SHARED = Path(os.environ.get("STOKER_TEST_DATA") or Path(__file__).parents[3] / "shared/data")
SAMPLINGS = {"444": "1x1", "422": "2x1", "420": "2x2", "440": "1x2"}


def shared_folder(name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"{SHARED / name} is not here; $STOKER_TEST_DATA names another place")
    return SHARED / name


def picture(width, height, seed=0):
    """Smooth colours, hard edges and noise, so that every stage of a decoder shows in it."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 256, (4, 5, 3), dtype=np.uint8))
    pixels = np.asarray(coarse.resize((width, height), Image.BICUBIC)).astype(np.int16)
    pixels += random.integers(-20, 21, pixels.shape, dtype=np.int16)
    pixels[height // 3 :: 7] = 255 - pixels[height // 3 :: 7]
    pixels[:, width // 2 :: 5, 0] = 255
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def drawing(width, height, seed=0):
    """Overlapping ellipses and polygons in flat colours."""
    random = np.random.default_rng(seed)
    image = Image.new("RGB", (width, height))
    pen = ImageDraw.Draw(image)
    for _ in range(15):
        corners = random.integers(0, (width, height)) + random.integers(-150, 150, (5, 2))
        first, second = map(tuple, random.integers(0, 256, (2, 3)).tolist())
        pen.ellipse([*corners.min(0), *corners.max(0)], fill=first)
        pen.polygon(corners.ravel().tolist(), fill=second)
    return image


def encode(image, kind="JPEG", **options):
    data = io.BytesIO()
    image.save(data, kind, **options)
    return data.getvalue()


def jpeg(image, sampling="420", quality=90, restart=0, optimize=False):
    """`sampling` is "grey" or a key of SAMPLINGS. `restart` is in MCUs."""
    if sampling == "440":  # Pillow cannot write it
        command = ["cjpeg", "-sample", SAMPLINGS[sampling], "-quality", str(quality), "-baseline"]
        command += ["-restart", f"{restart}B"] + ["-optimize"] * optimize
        ppm = encode(image, "PPM")
        return subprocess.run(command, input=ppm, capture_output=True, check=True).stdout
    options = {"quality": quality, "restart_marker_blocks": restart, "optimize": optimize}
    if sampling == "grey":
        return encode(image.convert("L"), **options)
    return encode(image, subsampling=":".join(sampling), **options)


def write_folder(root, files, n_classes=3):
    """Deals `files` (bytes) into class folders. Content, not the name, picks a decoder."""
    for number, data in enumerate(files):
        path = root / f"class{number % n_classes}" / f"{number:05}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return root


def small_photos(root, count=50):
    """Files of differing size and sampling, each unlike the others."""
    samplings = ["444", "420", "422", "grey"]
    files = (
        jpeg(picture(60 + i * 7 % 50, 50 + i * 11 % 60, seed=i), samplings[i % len(samplings)])
        for i in range(count)
    )
    return write_folder(root, files)
