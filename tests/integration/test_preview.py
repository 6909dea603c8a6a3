"""stokerctl preview and stokerctl bench."""

import json
import os
import re

import numpy as np
import pytest
from PIL import Image
from support.images import encode, jpeg, picture, write_folder
from support.installed import run
from torchvision import transforms

GAP = 4
CROP = [{"name": "CenterCrop", "size": [20, 30]}]
NORMALIZE = {"name": "Normalize", "mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4]}


@pytest.fixture
def stokerctl(daemon, tmp_path):
    return lambda *arguments: daemon.stokerctl(*arguments, cwd=tmp_path)


@pytest.fixture
def sheet(stokerctl, tmp_path):
    def draw(*arguments):
        done = stokerctl("preview", "--force", *arguments)
        assert (done.returncode, done.stderr) == (0, "")
        with Image.open(tmp_path / "preview.png") as image:
            return np.asarray(image)[GAP:-GAP, GAP:-GAP]

    return draw


@pytest.fixture
def photo(tmp_path):
    (tmp_path / "a.png").write_bytes(encode(picture(40, 32), "PNG"))
    (tmp_path / "one.txt").write_text("a.png 0\n")
    return picture(40, 32)


@pytest.mark.parametrize(
    "ending",
    [
        [],
        [{"name": "ToTensor"}, NORMALIZE, {"name": "Normalize", "mean": 1, "std": [2]}],
        [{"name": "PILToTensor"}, {"name": "ToDtype"}, NORMALIZE],
        [{"name": "PILToTensor"}, {"name": "ToDtype", "scale": True}],
    ],
)
def test_preview_shows_the_pixels_before_they_became_floats(sheet, photo, ending):
    shown = sheet("one.txt", "--transform", json.dumps(CROP + ending))
    assert np.array_equal(shown, transforms.CenterCrop((20, 30))(photo))


def test_preview_in_grey_with_a_transform_that_notepad_saved(sheet, photo, tmp_path):
    (tmp_path / "steps.json").write_text(json.dumps(CROP, indent=1), "utf-8-sig", newline="\r\n")
    expected = transforms.CenterCrop((20, 30))(photo).convert("L").convert("RGB")
    assert np.array_equal(sheet("one.txt", "--grey", "--transform", "@steps.json"), expected)
    assert sheet("one.txt", "--grey").shape == (224, 224, 3)


def test_preview_puts_views_and_masks_side_by_side(sheet, photo, tmp_path):
    classes = np.zeros((32, 40), np.uint8)
    classes[:, 10:], classes[:, 30:] = 1, 2
    Image.fromarray(classes).save(tmp_path / "m.png")
    (tmp_path / "pairs.csv").write_text("image,mask\na.png,m.png\n")
    views = {"views": [[], [{"name": "RandomHorizontalFlip", "p": 1}]]}
    image, mirrored, mask, mirrored_mask = np.hsplit(
        sheet("pairs.csv", "--transform", json.dumps(views)), 4
    )
    colours = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]])[classes]
    assert np.array_equal([image, mirrored[:, ::-1]], [photo, photo])
    assert np.array_equal([mask, mirrored_mask[:, ::-1]], [colours, colours])


def test_preview_follows_its_seed_and_spares_a_file(stokerctl, sheet, folder, tmp_path):
    first = sheet(folder, "--count", "4")
    assert first.shape == (2 * 224 + GAP, 2 * 224 + GAP, 3)
    assert not np.array_equal(sheet(folder, "--count", "4", "--seed", "1"), first)
    assert np.array_equal(sheet(folder, "--count", "4"), first)
    before = (tmp_path / "preview.png").read_bytes()
    refused = stokerctl("preview", folder)
    assert (refused.returncode, (tmp_path / "preview.png").read_bytes()) == (1, before)
    assert "--force" in refused.stderr


def test_bench_measures_epochs_and_names_the_limit(daemon, folder, device):
    flags = ["--seconds", "0.2", "--batch-size", "10", "--device", str(device)]
    done = daemon.stokerctl("bench", folder, *flags)
    assert (done.returncode, done.stderr) == (0, "")
    rates = re.findall(r"^(\S+ ?\S*) +[1-9][\d,]* samples/s", done.stdout, re.MULTILINE)
    routes = [] if device == "cpu" else ['route="cpu"', 'route="gpu"']
    assert [name.strip() for name in rates] == ["first epoch", "later epochs", *routes]
    assert "the trainer waits" in done.stdout.splitlines()[-1]


def test_bench_repeats_the_start_of_a_long_epoch(stokerctl, photo, tmp_path):
    (tmp_path / "many.txt").write_text("a.png 0\n" * 100_000)
    done = stokerctl("bench", "many.txt", "--seconds", "0.1", "--batch-size", "8")
    assert done.returncode == 0
    assert "later epochs repeat those" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["preview", "one.txt", "--transform", "[{"], 2, "is not JSON"),
        (["preview", "one.txt", "--transform", "one.txt"], 2, "put @ before"),
        (["preview", "one.txt", "--transform", "@absent"], 2, "'absent'"),
        (["preview", "one.txt", "--transform", "@a.png"], 2, "must be JSON in UTF-8"),
        (["preview", "one.txt", "--transform", '[{"name": "Blur"}]'], 1, "unknown transform"),
        (["preview", "one.txt", "--output", "absent/a.png"], 1, "cannot write 'absent/a.png'"),
        (["preview", "one.txt", "--count", "0"], 2, "--count must be"),
        (["preview", "x.npy", "--transform", "[]"], 1, "no images to draw"),
        (["preview", "bad"], 1, "no sample could be loaded"),
        (["bench", "bad", "--batch-size", "1"], 1, "no sample could be loaded"),
        (["bench", "x.npy"], 1, "--transform '[]'"),
        (["bench", "one.txt", "--device", "tpu"], 1, "'tpu'"),
    ],
)
def test_mistake(stokerctl, photo, tmp_path, arguments, code, message):
    np.save(tmp_path / "x.npy", np.zeros((4, 5)))
    write_folder(tmp_path / "bad", [jpeg(photo)[:700]], n_classes=1)
    refused = stokerctl(*arguments)
    assert refused.returncode == code
    assert message in refused.stderr
    assert not (tmp_path / "preview.png").exists()


def test_grey_arrays_under_the_default_transform_get_the_remedy(stokerctl, sheet, tmp_path):
    np.save(tmp_path / "digits.npy", np.full((1, 28, 28, 1), 90, np.uint8))
    refused = stokerctl("preview", "digits.npy")
    assert refused.returncode == 1
    assert "pass --grey" in refused.stderr
    assert (sheet("--grey", "digits.npy") == 90).all()


@pytest.mark.skipif(os.path.exists("/run/stoker/stoker.sock"), reason="a system service is here")
@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["check", "."], "bad files none"),
        (["warm", "."], "in your own cache"),
        (["preview", "."], "wrote preview.png"),
        (["bench", "--device=cpu", "--seconds=0.1", "--batch-size=2", "."], "later epochs"),
        (["doctor"], "each trainer starts a private daemon"),
    ],
)
def test_with_no_daemon_a_command_starts_its_own(command, words, tmp_path):
    photos = write_folder(tmp_path / "photos", [jpeg(picture(64, 48))] * 4, n_classes=2)
    places = dict.fromkeys(["XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"], str(tmp_path))
    done = run("stokerctl", *command, cwd=photos, env=os.environ | places | {"STOKER_SOCKET": ""})
    assert (done.returncode, done.stderr) == (0, "")
    assert words in " ".join(done.stdout.split())
