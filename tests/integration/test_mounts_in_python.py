"""The files that a DataLoader reads in Python, on a FUSE mount with short reads and errors."""

import errno
import time
from pathlib import Path

import pytest
import torch
import torchvision.transforms as T
from PIL import ImageFile
from support import site_fs
from support.deferred import Photos
from support.images import encode, jpeg, picture, write_folder
from torchvision.datasets import ImageFolder
from torchvision.io import decode_image, read_file

COUNT = 6
ODD_ONE = "00004.jpg"


@pytest.fixture
def mount(site_fs_program, tmp_path):
    behind = write_folder(tmp_path / "behind", [jpeg(picture(96, 80, i)) for i in range(COUNT)])
    with site_fs.Mount(site_fs_program, behind, tmp_path / "mount") as mounted:
        yield mounted


def opened_by_pillow(root):
    return Photos(sorted(root.glob("*/*")), T.PILToTensor())


class OpenedByTorchvision(Photos):
    def __init__(self, root):
        self.paths = sorted(root.glob("*/*"))

    def __getitem__(self, index):
        return decode_image(read_file(self.paths[index])), index


def images_of(batches):
    return torch.cat([images for images, _ in batches])


def all_images(dataset):
    return images_of(torch.utils.data.DataLoader(dataset))


@pytest.mark.parametrize("takes_cut_files", [False, True])
def test_a_short_read_cuts_no_deferred_image(twins, mount, monkeypatch, takes_cut_files):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", takes_cut_files)
    for number, kind in enumerate(["BMP", "TIFF", "PNG"]):
        (mount.behind / f"class{number}/{number:05}.jpg").write_bytes(encode(picture(96, 80), kind))
    mount.state.short_reads = True
    loader = twins.loader(opened_by_pillow(mount.path), 3)
    assert torch.equal(images_of(loader), all_images(opened_by_pillow(mount.behind)))
    deferred = loader.stats()["deferred"]
    assert (deferred["images"], deferred["replayed"], deferred["share"]) == (COUNT, 0, 1)


@pytest.mark.parametrize(
    ("make", "call"), [(opened_by_pillow, "read"), (OpenedByTorchvision, "stat")]
)
def test_a_datasets_own_code_skips_no_good_file(twins, mount, monkeypatch, make, call):
    loader = twins.loader(make(mount.path), 3, on_error="skip")
    mount.fail(call, errno.EIO, times=6, suffix=ODD_ONE)
    assert torch.equal(images_of(loader), all_images(make(mount.behind)))
    assert mount.state.n_failures == 0

    mount.fail(call, errno.ESTALE, suffix=ODD_ONE)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    with pytest.raises((OSError, RuntimeError), match=r"(?s)Stale file handle.*check the mount"):
        list(loader)


@pytest.mark.parametrize("times", [1, 2, 5])
def test_nor_if_torchvision_hides_why_a_file_does_not_open(twins, mount, times):
    loader = twins.loader(OpenedByTorchvision(mount.path), 3, on_error="skip")
    mount.fail("open", errno.EIO, times=times, suffix=ODD_ONE)
    assert torch.equal(images_of(loader), all_images(OpenedByTorchvision(mount.behind)))
    assert mount.state.n_failures == 0

    mount.fail("open", errno.EACCES, suffix=ODD_ONE)
    (mount.behind / "class0/00000.jpg").write_bytes(b"")
    assert len(images_of(loader)) == COUNT - 2


def test_nor_is_one_skipped_that_the_daemon_leaves_to_python(twins, mount, monkeypatch):
    """The daemon reads the local files, so only Python meets the errors."""

    def open_on_the_mount(path, mode):
        return open(mount.path / Path(path).relative_to(mount.behind), mode)

    (mount.behind / "class1" / ODD_ONE).write_bytes(encode(picture(96, 80), "PCX"))
    dataset = ImageFolder(mount.behind, T.PILToTensor())
    expected, loader = all_images(dataset), twins.loader(dataset, 3, on_error="skip")
    monkeypatch.setattr("torchvision.datasets.folder.open", open_on_the_mount, raising=False)
    mount.fail("read", errno.EIO, times=6)
    assert torch.equal(images_of(loader), expected)
    assert loader.stats()["samples_in_python"] == 1 and mount.state.n_failures == 0

    mount.fail("read", errno.ESTALE)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    with pytest.raises(OSError, match=r"(?s)Stale file handle.*check the mount"):
        list(loader)
