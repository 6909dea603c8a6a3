"""A worker that is short of descriptors goes on if it can, and never blames or skips a file."""

import os
import resource
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import stoker
from support.batches import one_pass
from support.daemon import Daemon
from support.images import jpeg, picture, small_photos
from support.processes import descriptors
from support.reference import training
from support.shards import write_tar

RECIPE = training(8)
N_SHARDS = 1024
REMEDY = "run out of descriptors; raise its limit on open files"
FAR_EPOCH = 1000  # beyond what the daemon has read ahead
ROWS = np.arange(6 * 512).reshape(6, 512)  # too long to be loaded as labels are


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Shard n has one sample, whose label is n."""
    root = tmp_path_factory.mktemp("shards")
    photo = jpeg(picture(16, 16))
    for number in range(N_SHARDS):
        write_tar(root / f"{number:04}.tar", [("a.jpg", photo), ("a.cls", b"%d" % number)])
    return root


@pytest.fixture
def daemon(tmp_path):
    program = tmp_path / "stokerd"
    program.write_text('#!/bin/sh\nulimit -n 1024\nexec stokerd "$@"\n')
    program.chmod(0o755)
    config = "max_workers = 1\nresident_memory = 0"
    with Daemon(workers=1, config=config, program=program) as running:
        yield running


@contextmanager
def limited(worker, limit):
    before = resource.prlimit(worker, resource.RLIMIT_NOFILE)
    resource.prlimit(worker, resource.RLIMIT_NOFILE, (limit, before[1]))
    yield
    resource.prlimit(worker, resource.RLIMIT_NOFILE, before)


def open_loader(kind, daemon, shards, root):
    """Returns it, and the last field of a pass over it."""
    options = {"on_error": "skip", "batch_size": 64, "shuffle": False}
    if kind == "shards":
        return daemon.loader(shards, RECIPE, **options), list(range(N_SHARDS))
    if kind == "folder":
        loader = daemon.loader(small_photos(root / "photos", 6), RECIPE, **options)
        return loader, [0, 0, 1, 1, 2, 2]
    np.save(root / "rows.npy", ROWS)
    return daemon.loader(root / "rows.npy", **options), ROWS.tolist()


def last_field(loader, epoch):
    loader.set_epoch(epoch)
    return [row for batch in loader for row in batch[-1].tolist()]


def test_four_jobs_on_more_shards_than_descriptors(daemon, shards, tmp_path):
    """The later jobs bring their descriptors, and are listed, while the shards are open."""
    (worker,) = daemon.pids("workers")
    with ExitStack() as stack:
        for kind in [*["shards"] * 4, "folder", "array", "shards"]:
            loader, expected = open_loader(kind, daemon, shards, tmp_path)
            assert last_field(stack.enter_context(loader), 0) == expected
    assert daemon.pids("workers") == [worker]


@pytest.mark.parametrize("kind", ["shards", "folder"])
def test_open_shards_give_way_to_the_next_file(daemon, shards, tmp_path, kind):
    (worker,) = daemon.pids("workers")
    loader, expected = open_loader(kind, daemon, shards, tmp_path)
    with loader, daemon.loader(shards / "00*.tar", RECIPE, batch_size=64) as other:
        assert last_field(loader, 0) == expected
        one_pass(other)
        assert len(descriptors(worker)) > 100
        with limited(worker, 64):
            assert last_field(loader, FAR_EPOCH) == expected


@pytest.mark.parametrize("kind", ["shards", "folder"])
def test_with_no_descriptor_to_be_had_no_file_is_skipped(daemon, shards, tmp_path, kind):
    (worker,) = daemon.pids("workers")
    loader, expected = open_loader(kind, daemon, shards, tmp_path)
    with loader:
        assert last_field(loader, 0) == expected
        with limited(worker, 3), pytest.raises(stoker.DaemonError, match=REMEDY):
            last_field(loader, FAR_EPOCH)


@pytest.mark.parametrize("kind", ["shards", "folder", "array"])
def test_a_scan_that_runs_short_blames_no_file(daemon, shards, tmp_path, kind):
    (worker,) = daemon.pids("workers")
    # A worker opens files as it starts, but none for arrays in memory.
    with daemon.loader(stoker.Arrays(ROWS)) as proof_of_start:
        last_field(proof_of_start, 0)
        in_use = {int(name) for name in os.listdir(f"/proc/{worker}/fd")}
        room_for_the_order = [number for number in range(64) if number not in in_use][3]
        with limited(worker, room_for_the_order), pytest.raises(stoker.DaemonError, match=REMEDY):
            open_loader(kind, daemon, shards, tmp_path)
