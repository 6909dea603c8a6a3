"""An image whose file the device cannot take gets a twin, which has the same pixels."""

import json
import os
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import stoker
import torch
from support.batches import one_pass
from support.daemon import Daemon, on_a_small_disk, wait_until
from support.feeder import Feeder
from support.image_kinds import exif, kinds, opened
from support.images import drawing, encode, jpeg, picture, shared_folder, small_photos, write_folder
from support.pretend_disk import with_a_quota, with_whole_seconds
from support.records import Batch, crop, resize
from support.reference import replay, training
from support.users import ALICE, BOB, SharedDaemon, needs_root, public_folder, run_as
from torchvision.transforms import PILToTensor

pytestmark = pytest.mark.filterwarnings("ignore:Palette images with Transparency")

RECIPE = training(24)
FORMS = [("JPEG", {"progressive": True}), ("PNG", {}), ("WEBP", {})]
COUNT = 24


def slow_files(count=COUNT, seed=0):
    pictures = (picture(90 + number, 70, seed + number) for number in range(count))
    return [encode(it, FORMS[i % 3][0], **FORMS[i % 3][1]) for i, it in enumerate(pictures)]


@pytest.fixture
def slow(tmp_path):
    return write_folder(tmp_path / "slow", slow_files())


@pytest.fixture(scope="module")
def without_twins():
    with Daemon(1, "twin_size = 0\ncache_memory = 0") as running:
        yield running


def epoch(daemon, source, count=COUNT, transform=RECIPE, **options):
    """A new job's samples and counters. With a sampler, the daemon reads no further."""
    options = {"batch_size": 8, "route": "gpu", "sampler": range(count), **options}
    with daemon.loader(source, transform, **options) as loader:
        return one_pass(loader), loader.stats()


def segments(daemon):
    wait_until(lambda: not daemon.status()["jobs"])
    inside = Path(f"/proc/{daemon.process.pid}/root{daemon.cache_dir}")
    return list(inside.glob("twins/*"))


def twins_size(daemon):
    return sum(path.stat().st_size for path in segments(daemon))


def tally(stats):
    return stats["twins"]["made"], stats["twins"]["hits"]


def test_every_kind_has_pillows_pixels_by_its_twin(daemon, tmp_path, device):
    files = list(kinds().values())
    root, count = write_folder(tmp_path, files, n_classes=1), len(files)
    counters = []
    for route in ("gpu", "gpu", "cpu"):
        options = {"batch_size": 16, "sampler": range(count), "route": route, "device": device}
        with daemon.loader(root, RECIPE, **options) as loader:
            for images, _ in loader:
                last = loader.last
                for got, index, params in zip(images.cpu(), last.indices, last.params, strict=True):
                    expected = replay(RECIPE, opened(files[index]).convert("RGB"), params)
                    assert torch.equal(got, expected), list(kinds())[index]
            counters.append(loader.stats())
    first, later, on_cpu = counters
    n_twins = first["twins"]["made"]
    assert n_twins > 0.9 * count
    assert (later["decoded"]["cpu"], later["decoded"]["gpu"]) == (0, count)
    assert tally(later) == tally(on_cpu) == (0, n_twins)


@pytest.mark.parametrize("mode", ["RGB", "L"], ids=["drawing", "mask"])
def test_flat_colours_make_a_twin_about_as_small_as_their_png(daemon, tmp_path, device, mode):
    images = [drawing(1000, 600, seed).convert(mode) for seed in range(3)]
    files = [encode(image, "PNG") for image in images]
    root = write_folder(tmp_path, files, n_classes=1)
    options = {"batch_size": 3, "sampler": range(3), "route": "gpu", "device": device}
    with daemon.loader(root, PILToTensor(), mode=mode, **options) as loader:
        for _ in range(2):
            ((got, _),) = loader
            assert torch.equal(got.cpu(), torch.stack(list(map(PILToTensor(), images))))
        stats = loader.stats()
    assert tally(stats) == (3, 3)
    assert stats["twins"]["bytes"] <= 1.15 * sum(map(len, files))


def test_public_files_keep_their_pixels_and_verdicts(daemon, without_twins, tmp_path, device):
    paths = sorted(path for path in shared_folder("formats").glob("*/*/*") if path.is_file())
    files = [path.read_bytes() for path in paths if path.stat().st_size < 40_000]
    root, count = write_folder(tmp_path, files), len(files)
    options = {"on_error": "skip", "batch_size": 64}
    expected, _ = epoch(without_twins, root, count, route="cpu", **options)
    for route in ("gpu", "gpu", "cpu"):
        got, stats = epoch(daemon, root, count, route=route, device=device, **options)
        assert got == expected
    assert stats["twins"]["hits"] > len(expected) / 2


def test_each_way_of_reading_has_its_own_twin(daemon, without_twins, tmp_path, device):
    turned = [{"exif": exif(6)}, {"exif": exif(3), "progressive": True}]
    files = [encode(picture(60, 40), "JPEG", **options) for options in turned] + slow_files(3)
    root = write_folder(tmp_path, files)
    for options in ({}, {"mode": "L"}, {"exif": True}, {"exif": True, "mode": "L"}):
        expected, _ = epoch(without_twins, root, 5, route="cpu", **options)
        n_twins = 4 + ("exif" in options)
        for route, counts in [("gpu", (n_twins, 0)), ("gpu", (0, n_twins)), ("cpu", (0, n_twins))]:
            got, stats = epoch(daemon, root, 5, route=route, device=device, **options)
            assert (got, tally(stats)) == (expected, counts)


def test_a_mask_and_its_image_may_be_one_file(daemon, without_twins, tmp_path, device):
    files = [encode(picture(80, 70).quantize(9), "PNG"), jpeg(picture(80, 70), "grey")]
    paths = sorted(write_folder(tmp_path, files).glob("*/*"))
    source = stoker.Files(image=paths, mask=stoker.Mask(paths))

    def load(by, **options):
        with by.loader(source, RECIPE, batch_size=2, sampler=range(2), **options) as loader:
            (batch,) = ([tensor.cpu() for tensor in batch] for batch in loader)
            return batch, tally(loader.stats())

    expected, _ = load(without_twins, route="cpu")
    for counts in [(3, 0), (0, 3)]:
        got, counted = load(daemon, route="gpu", device=device)
        assert all(map(torch.equal, got, expected)) and counted == counts


def test_an_irregular_jpeg_gets_a_twin(daemon, without_twins, tmp_path, device):
    whole = jpeg(picture(90, 70))
    root = write_folder(tmp_path, [whole[:-300] + whole[-2:]])
    expected, _ = epoch(without_twins, root, 1, route="cpu")

    def is_served_by_a_twin():
        got, stats = epoch(daemon, root, 1, device=device)
        assert got == expected
        return stats["twins"]["gpu"]

    wait_until(is_served_by_a_twin)


def test_members_of_a_shard_get_twins(daemon, without_twins, slow, tmp_path, device):
    (tmp_path / "label").write_text("1")
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        for path in slow.glob("*/*"):
            shard.add(path, path.name)
            shard.add(tmp_path / "label", f"{path.stem}.cls")
    expected, _ = epoch(without_twins, tmp_path / "shard.tar")
    for counts in [(COUNT, 0), (0, COUNT)]:
        got, stats = epoch(daemon, tmp_path / "shard.tar", device=device)
        assert (got, tally(stats)) == (expected, counts)


def test_images_sent_as_bytes_get_twins(device):
    batch = Batch()
    for file in slow_files(9):
        batch.add(file, crop(30, 5, 50, 60), resize(40, 40))
        batch.add(file, resize(20, 30))
    with Daemon() as own:
        for route, made in [("gpu", 9), ("gpu", 0), ("cpu", 0)]:
            with Feeder(own, device, route) as feeder:
                feeder.check(batch)
                stats = feeder.status()
            assert stats["twins"]["made"] == made
            assert made or stats["twins"]["hits"] >= 9
            assert route == "cpu" or stats["decoded"]["cpu"] == made


def test_a_twin_does_not_make_an_unusual_file_exact(daemon, tmp_path, monkeypatch):
    whole = encode(picture(90, 70), "JPEG", progressive=True)
    lacks_scans = whole[: whole.rindex(b"\xff\xda")] + b"\xff\xd9"
    assert opened(lacks_scans)
    batch = Batch()
    batch.add_impossible(lacks_scans, size=(90, 70))
    with Feeder(daemon, route="gpu") as feeder:
        feeder.check(batch, batch)
    root = write_folder(tmp_path, [lacks_scans, *slow_files(3)])
    assert tally(epoch(daemon, root, 4)[1]) == (4, 0)
    options = {"route": "gpu", "batch_size": 4, "on_error": "skip"}
    job = stoker._native.Job  # only the drop-in loader asks for exact files
    monkeypatch.setattr(stoker._native, "Job", lambda **given: job(**given | {"exact": True}))
    got, stats = epoch(daemon, root, 4, **options)
    assert (len(got), tally(stats)) == (3, (0, 3))


def bytes_read(daemon):
    counts = (Path(f"/proc/{pid}/io").read_text() for pid in daemon.pids("workers"))
    return sum(int(re.search(r"rchar: (\d+)", text)[1]) for text in counts)


def test_a_later_epoch_reads_nothing_of_the_files(tmp_path):
    padding = 1 << 20
    root = write_folder(tmp_path, [file + bytes(padding) for file in slow_files(3)])
    options = {"batch_size": 3, "route": "gpu", "sampler": range(3)}
    with Daemon() as own, own.loader(root, RECIPE, **options) as loader:
        one_pass(loader)
        twins, before = loader.stats()["twins"], bytes_read(own)
        one_pass(loader)
        assert bytes_read(own) - before < padding
        assert twins["source_bytes"] == sum(path.stat().st_size for path in root.glob("*/*"))
        assert twins["bytes"] == pytest.approx(
            sum(path.stat().st_size for path in own.cache_dir.glob("twins/*")), abs=2048
        )
        assert loader.stats()["memory"]["cache"] == 0


def test_twins_take_the_place_of_cached_pixels_only_for_the_device(slow):
    with Daemon() as own:
        expected, stats = epoch(own, slow, route="cpu")
        assert tally(stats) == (0, 0) and stats["memory"]["cache"] > 0
        assert tally(epoch(own, slow)[1]) == (COUNT, 0)
        got, stats = epoch(own, slow)
        assert (got, stats["decoded"]["gpu"], stats["cache_hits"]) == (expected, COUNT, 0)
        assert epoch(own, slow, route="cpu")[1]["cache_hits"] == COUNT
        with Daemon(cache_dir=own.cache_dir) as second:
            assert epoch(second, slow, route="cpu")[0] == expected
            got, stats = epoch(second, slow, route="cpu")
            assert (got, stats["cache_hits"]) == (expected, COUNT)


def test_a_changed_file_gets_a_new_twin(daemon, without_twins, slow):
    epoch(daemon, slow)
    (slow / "class1/00001.jpg").write_bytes(slow_files(2, seed=99)[1])
    got, stats = epoch(daemon, slow)
    assert (got, tally(stats)) == (epoch(without_twins, slow)[0], (1, COUNT - 1))


@pytest.mark.parametrize("route", ["gpu", "cpu"], ids=["twin", "cached pixels"])
def test_nothing_is_kept_of_a_file_that_may_change_within_its_tick(without_twins, tmp_path, route):
    first, second = (encode(picture(40, 30, seed), "BMP") for seed in (1, 2))
    root = write_folder(tmp_path, [second])
    (path,) = root.glob("*/*")
    expected, _ = epoch(without_twins, root, 1)

    def changes_within_a_second():
        path.write_bytes(first)
        before = path.stat()
        assert epoch(own, root, 1, route=route)[0] != expected
        path.write_bytes(second)
        return int(path.stat().st_ctime) == int(before.st_ctime)

    with Daemon(1, env=with_whole_seconds()) as own:
        wait_until(changes_within_a_second)
        assert epoch(own, root, 1, route=route)[0] == expected


@pytest.mark.parametrize("limit", ["max_pixels = 6000", "max_scans = 2", "max_file_size = 100"])
def test_limits_apply_to_an_image_with_a_twin(daemon, slow, limit):
    epoch(daemon, slow)
    with (
        Daemon(1, limit, cache_dir=daemon.cache_dir) as strict,
        pytest.raises(stoker.SampleError, match=limit.split()[0]),
    ):
        epoch(strict, slow)


def scatter_damage(path):
    data = np.fromfile(path, np.uint8)
    data[4000::1500] ^= 0x10
    with open(path, "r+b") as file:
        file.write(data)


def halve(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize("harm", [scatter_damage, halve, Path.unlink])
def test_a_harmed_twin_costs_only_time(slow, route, harm):
    with Daemon(config="cache_memory = 0") as own:
        expected, _ = epoch(own, slow, route=route)
        harm(*segments(own))
        got, stats = epoch(own, slow, route=route)
        assert got == expected and stats["twins"]["made"] >= COUNT // 3
        got, stats = epoch(own, slow, route=route)
        assert (got, tally(stats)) == (expected, (0, COUNT))


def test_twins_may_vanish_under_a_job(without_twins, slow):
    options = {"batch_size": 8, "route": "gpu", "sampler": range(COUNT)}
    with Daemon() as own, own.loader(slow, RECIPE, **options) as loader:
        expected = one_pass(loader, 0)
        assert str(slow) in own.stokerctl("store", "--clear", slow, check=True).stdout
        assert one_pass(loader, 0) == expected
        assert loader.stats()["twins"]["hits"] == 0


def test_the_part_that_fits_stays_and_explain_says_what_is_lacking(without_twins, slow):
    expected, _ = epoch(without_twins, slow)
    options = {"batch_size": 8, "route": "gpu", "sampler": range(COUNT)}
    with Daemon(1, "twin_size = 150K\ncache_memory = 0") as own:
        n_twins = epoch(own, slow)[1]["twins"]["made"]
        assert COUNT // 4 < n_twins < COUNT and twins_size(own) <= 150 << 10
        with own.loader(slow, RECIPE, **options) as loader:
            assert one_pass(loader) == expected
            twins = loader.stats()["twins"]
            said = " ".join(own.stokerctl("explain", check=True).stdout.split())
        assert (twins["made"], twins["hits"], twins["refused"]) == (0, n_twins, COUNT - n_twins)
        share = round(100 * twins["refused"] / COUNT)
        assert re.search(rf"{share}% of its .* no room for a twin.* KiB more.*twin_size", said)


def test_what_is_lacking_is_the_same_for_cached_images(slow):
    with Daemon(1, "twin_size = 1") as own:
        first, later = (epoch(own, slow)[1] for _ in range(2))
    assert (first["twins"]["refused"], later["cache_hits"]) == (COUNT, COUNT)
    assert later["twins"] == first["twins"]


def test_a_job_that_needs_no_twins_evicts_none(folder, tmp_path):
    root = write_folder(tmp_path, [encode(picture(48, 48), "PNG")] * 1200)
    with Daemon(1, "twin_size = 4M") as own:
        n_twins = epoch(own, root, 1200, batch_size=400)[1]["twins"]["made"]
        assert 0 < n_twins < 1200
        segments(own)
        own.loader(stoker.Files(image=sorted(folder.glob("*/*")) * 20), RECIPE, route="gpu").close()
        assert tally(epoch(own, root, 1200, batch_size=400)[1]) == (0, n_twins)


def test_large_twins_reach_the_device_and_jobs_share_their_making(without_twins, tmp_path, device):
    """Each is many times its file and its output, and together they take several segments."""
    count, recipe = 128, training(32)
    root = write_folder(tmp_path, [encode(picture(700, 500), "WEBP", quality=5, method=0)] * count)
    options = {"batch_size": 64, "route": "gpu", "sampler": range(count), "device": device}
    with Daemon() as own:
        with own.loader(root, recipe, **options) as a, own.loader(root, recipe, **options) as b:
            assert [x[0].equal(y[0]) for x, y in zip(a, b, strict=True)] == [True, True]
            assert a.stats()["twins"]["made"] + b.stats()["twins"]["made"] == count
        assert len(segments(own)) == 4
        got, stats = epoch(own, root, count, recipe, batch_size=64, device=device)
    assert stats["twins"]["gpu"] == count
    assert got[:8] == epoch(without_twins, root, 8, recipe)[0]


def test_an_idle_dataset_makes_room(slow, tmp_path):
    other = write_folder(tmp_path / "other", slow_files(seed=50))
    with Daemon(1, "twin_size = 400K") as own:
        for source in (slow, other):
            wait_until(lambda source=source: epoch(own, source)[1]["twins"]["hits"] == COUNT)
            assert twins_size(own) <= 400 << 10


def test_a_full_store_of_touched_files_starts_afresh(slow):
    with Daemon(1, "twin_size = 400K") as own:
        epoch(own, slow)
        for path in slow.glob("*/*"):
            path.chmod(0o640)
        wait_until(lambda: epoch(own, slow)[1]["twins"]["hits"] == COUNT)


def test_twins_leave_a_tenth_of_the_disk_and_give_way_to_indexes(slow, tmp_path):
    photos = small_photos(tmp_path / "photos", 100)
    with on_a_small_disk(tmp_path, 200 << 10) as own:
        assert 0 < epoch(own, slow)[1]["twins"]["made"] < COUNT
        disk = own.status()["cache_dir"]
        assert disk["size"] / 10 <= disk["free"] < disk["size"] / 3
        assert "free disk space" in own.stokerctl("warm", slow, check=True).stdout
        segments(own)
        wait_until(lambda: own.stokerctl("warm", photos).returncode == 0)
        assert epoch(own, photos, 100)[1]["index"]["hits"] == 100


def test_twins_give_way_to_a_new_index_on_a_disk_that_others_filled(slow, folder, tmp_path):
    with on_a_small_disk(tmp_path, 600 << 10) as own:
        epoch(own, slow)
        inside = segments(own)[0].parents[1]
        for index in inside.glob("*.stoker-index"):
            os.truncate(index, 0)
        (inside / "checkpoint").write_bytes(bytes(own.status()["cache_dir"]["free"]))
        assert own.stokerctl("warm", folder).returncode == 0
        assert "cannot keep" not in own.log()


def test_twins_do_not_leave_a_quota_used_up(without_twins, slow):
    quota = 100 << 10
    with Daemon(1, env=with_a_quota(quota)) as own:
        with pytest.warns(match="cannot keep a twin.*quota"):
            got, _ = epoch(own, slow)
        assert got == epoch(without_twins, slow)[0]
        assert twins_size(own) < 0.8 * quota


def test_warm_makes_twins_for_grey_images_and_masks(daemon, tmp_path):
    images = sorted(write_folder(tmp_path / "images", slow_files(3)).glob("*/*"))
    masks = [encode(picture(90 + number, 70).quantize(9), "PNG") for number in range(3)]
    masks = sorted(write_folder(tmp_path / "masks", masks).glob("*/*"))
    rows = "".join(f"{image},{mask}\n" for image, mask in zip(images, masks, strict=True))
    (tmp_path / "pairs.csv").write_text("image,mask\n" + rows)
    daemon.stokerctl("warm", "--grey", tmp_path / "pairs.csv", check=True)
    source = stoker.Files(image=images, mask=stoker.Mask(masks))
    options = {"batch_size": 3, "sampler": range(3), "route": "gpu", "mode": "L"}
    with daemon.loader(source, RECIPE, **options) as loader:
        assert len(list(loader)) == 1 and tally(loader.stats()) == (0, 6)


def test_warm_counts_a_turned_jpeg_once(tmp_path):
    files = [encode(picture(60, 40), "JPEG", exif=exif(6)), encode(picture(500, 500), "PNG")]
    with Daemon(1, "twin_size = 100K") as own:
        said = own.stokerctl("warm", "--exif", write_folder(tmp_path, files), check=True).stdout
    assert re.search(r"twins +1,.*\n *not indexed +1,", said)


def test_warm_makes_twins_and_stokerctl_shows_them(tmp_path):
    root = write_folder(tmp_path, [*slow_files(), jpeg(picture(30, 30))])
    with Daemon() as own:
        for new in (COUNT, 0):
            said = own.stokerctl("warm", root, check=True).stdout
            assert re.search(rf"twins +{COUNT}, of which {new} are new", said)
            assert "not indexed" not in said
        assert epoch(own, root, COUNT + 1)[1]["decoded"]["cpu"] == 0
        metrics = own.stokerctl("metrics").stdout
        assert f"stoker_twins_made_total {COUNT}\n" in metrics
        twins = json.loads(own.stokerctl("store", "--json").stdout)["twins"]
        assert [(it["name"], it["records"]) for it in twins["datasets"]] == [(str(root), COUNT)]
        assert (twins["bytes"], twins["limit"]) == (twins_size(own), 20 << 30)
        assert "used by twins" in own.stokerctl("store").stdout
        own.stokerctl("store", "--clear", check=True)
        assert segments(own) == []


def test_twins_can_be_turned_off(without_twins, slow):
    assert tally(epoch(without_twins, slow)[1]) == (0, 0)
    assert not (without_twins.cache_dir / "twins").exists()


@needs_root
def test_a_user_reaches_only_their_own_twins():
    with public_folder() as folder, SharedDaemon() as shared:
        program = shutil.copy(shutil.which("stokerctl"), folder)
        root = write_folder(folder / "slow", slow_files(3))
        for uid in (ALICE, BOB):
            said = run_as(uid, program, "--socket", shared.socket, "warm", root).stdout
            assert "3, of which 3 are new" in said
        assert len(segments(shared)) == 2
        for path in [shared.cache_dir / "twins", *segments(shared)]:
            assert path.stat().st_mode & 0o077 == 0
