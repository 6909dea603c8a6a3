"""Datasets on a real FUSE mount: inode numbers and times that mean nothing, slow opens, and errors.

What is right is what the same files give from the local disk behind the mount."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
import stoker
from support import site_fs
from support.batches import one_pass, passes
from support.daemon import Daemon, wait_until
from support.images import encode, jpeg, picture, write_folder
from support.installed import need, run
from support.reference import training
from support.shards import write_tar

RECIPE = training(16)
COUNT = 12
FAR_EPOCH = 1000  # beyond what the daemon has read ahead
SOURCES = ["photos", "shards", "list.csv", "arrays.npz"]
PHOTOS = [jpeg(picture(48, 40, seed)) for seed in range(COUNT)]


@pytest.fixture
def behind(tmp_path):
    root = tmp_path / "behind"
    write_folder(root / "photos", PHOTOS)
    (root / "shards").mkdir()
    for i, photo in enumerate(PHOTOS):
        write_tar(root / f"shards/{i:02}.tar", [(f"{i}.jpg", photo), (f"{i}.cls", b"%d" % (i % 3))])
    rows = [f"photos/class{i % 3}/{i:05}.jpg,{i % 3}\n" for i in range(COUNT)]
    (root / "list.csv").write_text("path,label\n" + "".join(rows))
    images = np.random.default_rng(0).integers(0, 256, (COUNT, 20, 20, 3), np.uint8)
    np.savez(root / "arrays.npz", images=images, labels=np.arange(COUNT))
    np.save(root / "x.npy", images)
    return root


@pytest.fixture
def mounted(site_fs_program, behind, tmp_path):
    with ExitStack() as stack:
        yield lambda name="mount", shown=behind, **switches: stack.enter_context(
            site_fs.Mount(site_fs_program, shown, tmp_path / name, **switches)
        )


@pytest.fixture(scope="module")
def daemon():
    """Not the one that other modules use, since slow mounts leave it with extra workers."""
    with Daemon(config="cache_memory = 0") as running:
        yield running


@pytest.fixture(scope="module")
def keeper():
    """It has a cache of decoded images, and reads arrays from their files."""
    with Daemon(config="resident_memory = 0") as running:
        yield running


def far_pass(daemon, source, **options):
    with daemon.loader(source, RECIPE, batch_size=4, **options) as loader:
        return one_pass(loader, FAR_EPOCH)


@pytest.mark.parametrize("source", [*SOURCES, "x.npy"])
def test_new_inode_numbers_disturb_no_job(daemon, keeper, mounted, behind, source):
    def source_in(root):
        is_array = source == "x.npy"
        return stoker.Arrays(root / source, np.arange(COUNT)) if is_array else root / source

    mount = mounted(first_inode=1)
    expected, made = far_pass(daemon, source_in(behind)), source_in(mount.path)
    with keeper.loader(made, RECIPE, batch_size=4) as loader:
        one_pass(loader)
        mount.renumber()
        assert one_pass(loader, FAR_EPOCH) == expected
        for crash in True, False:
            mount.remount(crash)
            assert one_pass(loader, FAR_EPOCH) == expected
        assert far_pass(keeper, made) == expected


def test_the_bare_mount_point_is_not_taken_for_the_dataset(keeper, mounted, behind):
    mount = mounted(shown=behind / "photos")
    with keeper.loader(mount.path, RECIPE, batch_size=4, on_error="skip") as loader:
        mount.crash()
        with ThreadPoolExecutor() as threads:
            reading = threads.submit(one_pass, loader, FAR_EPOCH)
            time.sleep(0.3)
            mount.mount()
        assert reading.result() == far_pass(keeper, behind / "photos")


def test_more_shards_than_stay_open_outlast_the_kernels_entries(daemon, mounted, behind):
    for i in range(COUNT, 300):
        write_tar(behind / f"shards/{i:03}.tar", [(f"{i}.jpg", PHOTOS[0]), (f"{i}.cls", b"0")])
    mount = mounted()
    with daemon.loader(mount.path / "shards", RECIPE, batch_size=100) as loader:
        shards = list((mount.path / "shards").iterdir())
        before = [shard.stat().st_ino for shard in shards]
        # Asked to change its options, a mount first drops every entry that is not in use.
        run("mount", "-i", "-o", "remount,ro", mount.path)
        if before == [shard.stat().st_ino for shard in shards]:
            pytest.skip("only root can have the kernel drop a mount's entries")
        assert len(one_pass(loader, FAR_EPOCH)) == 300


@pytest.mark.parametrize("has_times", [True, False])
def test_a_shard_that_is_replaced_by_one_as_large_is_caught(daemon, mounted, behind, has_times):
    mount = mounted(no_file_times=not has_times)
    for i in range(COUNT, 300):
        os.link(behind / "shards/01.tar", behind / f"shards/{i:03}.tar")
    with daemon.loader(mount.path / "shards", RECIPE, batch_size=100) as loader:
        (behind / "shards/00.tar").write_bytes((behind / "shards/02.tar").read_bytes())
        with pytest.raises(stoker.SourceError, match=r"'00.tar' has changed"):
            for epoch in range(3):
                one_pass(loader, FAR_EPOCH + epoch)


def of_one_size(files):
    return [data.ljust(max(map(len, files)), b"\0") for data in files]


@pytest.mark.parametrize(
    ("kind", "route", "hits"),
    [
        ("JPEG", "gpu", lambda stats: stats["index"]["hits"]),
        ("PNG", "gpu", lambda stats: stats["twins"]["hits"]),
        ("PNG", "cpu", lambda stats: stats["cache_hits"] + stats["twins"]["hits"]),
    ],
)
def test_files_alike_in_all_but_bytes_keep_their_own_records(
    daemon, keeper, mounted, tmp_path, kind, route, hits
):
    """All have one inode number, size and time, and the second lot has the first one's names."""
    files = of_one_size([encode(picture(64, 48, seed), kind) for seed in range(2 * COUNT)])
    shown = write_folder(tmp_path / "alike", files[:COUNT])
    mount = mounted(shown=shown, one_inode=True, no_file_times=True, no_folder_times=True)
    for lot in files[:COUNT], files[COUNT:]:
        expected = far_pass(daemon, write_folder(shown, lot), route="cpu")
        with keeper.loader(mount.path, RECIPE, batch_size=4, route=route) as loader:
            wait_until(lambda: one_pass(loader) and hits(loader.stats()) >= 2 * COUNT)
            assert one_pass(loader, FAR_EPOCH) == expected
        mount.remount()
        with keeper.loader(mount.path, RECIPE, batch_size=4, route=route) as loader:
            assert one_pass(loader, FAR_EPOCH) == expected
            assert hits(loader.stats()) >= COUNT and loader.stats()["index"]["built"] == 0


@pytest.mark.parametrize(("kind", "route"), [("JPEG", "gpu"), ("PNG", "gpu"), ("PNG", "cpu")])
def test_disk_images_that_take_turns_share_no_record(daemon, keeper, tmp_path, kind, route):
    """The second gets the first one's device number, and its files' numbers, sizes and times."""
    files = of_one_size([encode(picture(64, 48, seed), kind) for seed in range(2 * COUNT)])
    place, identities = tmp_path / "place", set()
    place.mkdir()
    for number, lot in enumerate([files[:COUNT], files[COUNT:]]):
        packed, image = write_folder(tmp_path / "packed", lot), tmp_path / f"{number}.sqfs"
        run(need("mksquashfs"), packed, image, "-all-time", "1000", check=True)
        if run("mount", "-o", "loop,ro", image, place).returncode:
            pytest.skip("cannot mount a disk image here")
        try:
            file = (place / "class0/00000.jpg").stat()
            identities.add((file.st_dev, file.st_ino, file.st_size, file.st_ctime_ns))
            expected = far_pass(daemon, packed, route="cpu")
            with keeper.loader(place, RECIPE, batch_size=4, route=route) as loader:
                for epoch in range(3):
                    one_pass(loader, epoch)
                assert one_pass(loader, FAR_EPOCH) == expected
        finally:
            wait_until(lambda: run("umount", place).returncode == 0)
    if len(identities) > 1:
        pytest.skip("another program took the first image's device")


def test_folders_with_one_inode_number_are_told_apart(daemon, mounted, behind):
    write_folder(behind / "other", PHOTOS[:3])
    mount = mounted(one_inode=True, no_folder_times=True)
    with daemon.loader(mount.path / "photos", RECIPE):
        assert len(far_pass(daemon, mount.path / "other")) == 3
    (behind / "photos/class1/up").symlink_to("..")
    with pytest.raises(stoker.SourceError, match="'class1/up' is a link to a folder that contains"):
        daemon.loader(mount.path / "photos", RECIPE)


def test_a_new_loader_sees_changes_that_no_time_shows(daemon, mounted, behind):
    mount = mounted(no_folder_times=True, no_file_times=True)
    with ExitStack() as older:
        for source in SOURCES:
            older.enter_context(daemon.loader(mount.path / source, RECIPE))
        (behind / "photos/class0/new.jpg").write_bytes(PHOTOS[1])
        (behind / "shards/03.tar").rename(behind / "03.tar")
        (behind / "shards/11.tar").rename(behind / "shards/03.tar")
        (behind / "list.csv").write_text((behind / "list.csv").read_text()[:-2] + "0\n")
        for source in SOURCES:
            assert far_pass(daemon, mount.path / source) == far_pass(daemon, behind / source)


def test_ranks_that_start_together_cause_few_scans(daemon, mounted):
    def rank(number):
        return daemon.loader(mount.path / "photos", RECIPE, rank=number, world_size=8, shard="pad")

    mount = mounted(no_folder_times=True, delay_ms=30)
    before = daemon.status()["totals"]["scans"]
    with ThreadPoolExecutor(8) as threads, ExitStack() as stack:
        for loader in threads.map(rank, range(8)):
            stack.enter_context(loader)
        assert daemon.status()["totals"]["scans"] - before <= 3


def test_slow_opens_bring_more_workers_and_blame_no_file(daemon, mounted, folder):
    mount, options = mounted(shown=folder, delay_ms=15), {"batch_size": 2, "on_error": "skip"}
    with Daemon(config="decode_timeout = 1") as own:
        got = passes(own, mount.path, RECIPE, count=3, **options)
        assert len(own.pids("workers")) > 2 and own.status()["totals"]["worker_restarts"] == 0
    assert got == passes(daemon, folder, RECIPE, count=3, **options)


@pytest.mark.parametrize("source", SOURCES)
def test_errors_that_pass_lose_no_sample(keeper, mounted, behind, source):
    """Each comes in a burst while listing, in one while reading, and at every fifth call."""
    mount, expected = mounted(short_reads=True), far_pass(keeper, behind / source)
    errors = [errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ETIMEDOUT, errno.EINTR, errno.ENOTCONN]
    suffix = {"photos": ".jpg", "shards": ".tar", "list.csv": ".jpg", "arrays.npz": ""}[source]
    for number, call in enumerate(["open", "read", "stat", "readdir"]):
        error = errors[(number + 2 * SOURCES.index(source)) % len(errors)]
        if (call, source) == ("stat", "arrays.npz"):
            continue  # the trainer itself would meet it, when it looks for the source
        names = "" if call == "readdir" else suffix
        mount.fail(call, error, times=9, suffix=names)
        with keeper.loader(mount.path / source, RECIPE, batch_size=4, on_error="skip") as loader:
            mount.fail(call, error, times=9, suffix=names)
            assert one_pass(loader, FAR_EPOCH) == expected, (call, error)
        mount.fail(call, error, suffix=names, period=5)
        assert far_pass(keeper, mount.path / source, on_error="skip") == expected, (call, error)


@pytest.mark.filterwarnings("ignore:waiting since")
def test_errors_that_last_name_the_file_the_cause_and_the_remedy(mounted):
    """They run side by side, as each takes the ten seconds that storage has to come back."""
    cases = [
        ("photos", "open", errno.EIO, "class1/00004.jpg"),
        ("photos", "stat", errno.ETIMEDOUT, "class2"),
        ("photos", "readdir", errno.ESTALE, "class1"),
        ("shards", "read", errno.EIO, "05.tar"),
    ]

    def failure(source, mount):
        with Daemon(workers=1) as own, pytest.raises(stoker.DaemonError) as caught:
            far_pass(own, mount.path / source, on_error="skip")
        return str(caught.value)

    mounts = [mounted(f"mount{number}") for number in range(len(cases))]
    for mount, (_, call, error, name) in zip(mounts, cases, strict=True):
        mount.fail(call, error, suffix=name)
    with ThreadPoolExecutor(len(cases)) as threads:
        texts = threads.map(failure, [case[0] for case in cases], mounts)
    for text, (_, _, error, name) in zip(texts, cases, strict=True):
        assert name in text and os.strerror(error) in text and "check the mount" in text


def test_no_worker_goes_on_waiting_for_a_job_that_has_ended(daemon, mounted, behind):
    mount = mounted()
    with Daemon(workers=1, config="max_workers = 1") as own:
        with own.loader(mount.path / "photos", RECIPE, batch_size=4) as loader:
            mount.fail("open", errno.EIO)
            loader.set_epoch(FAR_EPOCH)
            iter(loader)
            wait_until(lambda: mount.state.n_failures < site_fs.LASTING)
        assert far_pass(own, behind / "photos") == far_pass(daemon, behind / "photos")
        assert "a job that has ended" in own.log()


@pytest.mark.filterwarnings("ignore:.*cannot keep")
@pytest.mark.parametrize("trouble", [None, "read", "write", "no mappings", "crash"])
def test_a_cache_dir_on_a_mount_changes_no_byte(daemon, mounted, behind, trouble):
    write_folder(behind / "photos/class0", [encode(picture(40, 30), "PNG")])
    mount, expected = (
        mounted(short_reads=trouble == "no mappings"),
        far_pass(daemon, behind / "photos"),
    )
    with (
        Daemon(cache_dir=mount.path / "cache") as own,
        own.loader(behind / "photos", RECIPE, batch_size=4, route="gpu") as loader,
    ):
        one_pass(loader)
        if trouble in site_fs.CALLS:
            mount.fail(trouble, errno.EIO)
        elif trouble == "crash":
            mount.remount(crash=True)
        elif not trouble:
            wait_until(lambda: one_pass(loader) and loader.stats()["index"]["hits"] >= COUNT)
        assert one_pass(loader, FAR_EPOCH) == expected
        assert far_pass(own, behind / "photos", route="gpu") == expected
        assert own.status()["totals"]["worker_restarts"] == 0
