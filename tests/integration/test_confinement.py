"""What a daemon reads for another user or a container, and what its workers may do."""

import os
import socket
import tarfile
from pathlib import Path

import numpy as np
import pytest
import stoker
from support import wire
from support.batches import one_pass, passes
from support.images import small_photos
from support.installed import need, run
from support.reference import training
from support.users import ALICE, SharedDaemon, acting_as, needs_root, public_folder

RECIPE = training(16)
REFUSAL = "lies outside the dataset's folder.*roots in stoker.conf"


def test_workers_run_under_seccomp(daemon, folder):
    passes(daemon, folder, RECIPE)
    if "without seccomp" in daemon.log():
        pytest.skip("this kernel has no seccomp")

    def filters(pid):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        status = dict(line.split(":", 1) for line in lines)
        return int(status["Seccomp_filters"]), int(status["NoNewPrivs"])

    inherited, _ = filters(daemon.process.pid)
    assert {filters(pid) for pid in daemon.pids("workers")[:2]} == {(inherited + 1, 1)}


@pytest.fixture(scope="module")
def places():
    """`listed` is one of the daemon's roots, and only root can list `secret`."""
    with public_folder() as top:
        for name in ("listed", "secret"):
            small_photos(top / name, 6)
            np.save(top / name / "rows.npy", np.arange(600).reshape(6, 100))
            with tarfile.open(top / name / "shard.tar", "w") as shard:
                shard.add(top / name / "class0/00000.jpg", "a.jpg")
        (top / "secret").chmod(0o711)
        yield top


@pytest.fixture(scope="module")
def shared(places):
    with SharedDaemon(config=f"roots = /no/such/folder:{places}/listed") as daemon:
        passes(daemon, small_photos(places / "first", 3), RECIPE)  # imports all, while it can
        yield daemon


@pytest.fixture
def own():
    with public_folder() as top:
        yield small_photos(top / "own", 6)


def link(path, target):
    path.symlink_to(target)
    return path


def manifest(own, *paths):
    (own / "list.csv").write_text("".join(f"{path},0\n" for path in paths))
    return own / "list.csv"


def linked_file(own, other):
    link(own / "class0/x.jpg", other / "class0/00000.jpg")
    return own


def linked_class(own, other):
    link(own / "x", os.path.relpath(other / "class0", own))
    return own


def linked_field(own, other):
    return stoker.Files(image=[link(own / "x.jpg", other / "class0/00000.jpg")], label=[0])


WAYS_OUT = {
    "class0/x.jpg": linked_file,
    "x": linked_class,
    "x.jpg": linked_field,
    "x.tar": lambda own, other: link(own / "x.tar", other / "shard.tar"),
    "00000.jpg": lambda own, other: manifest(own, other / "class0/00000.jpg"),
    "00003.jpg": lambda own, other: manifest(
        own, "class0/00000.jpg", os.path.relpath(other / "class0/00003.jpg", own)
    ),
}


def batches_of(loader):
    with loader:
        return [[field.tolist() for field in batch] for batch in loader]


@needs_root
@pytest.mark.parametrize("name", WAYS_OUT)
def test_a_file_outside_the_folder_is_refused_by_name(shared, places, own, name, route):
    source = WAYS_OUT[name](own, places / "secret")
    options = {"on_error": "skip", "route": route}
    # While this job is open, the daemon has its table, its indexes and its decoded images.
    with shared.loader(source, RECIPE, **options) as unconfined:
        assert list(unconfined)
        with pytest.raises(stoker.SourceError, match=f"{name}' {REFUSAL}"):
            batches_of(shared.loader_of(ALICE, source, RECIPE, **options))


@needs_root
@pytest.mark.parametrize("name", WAYS_OUT)
def test_a_file_beneath_a_root_is_served(shared, places, own, name):
    source = WAYS_OUT[name](own, places / "listed")
    expected = batches_of(shared.loader(source, RECIPE))
    assert batches_of(shared.loader_of(ALICE, source, RECIPE)) == expected


@needs_root
def test_arrays_are_confined_too(shared, places, own):
    served = shared.loader_of(ALICE, link(own / "a.npy", places / "listed/rows.npy"))
    assert batches_of(served)[1] == [[list(range(100, 200))]]
    with pytest.raises(stoker.SourceError, match=f"c.npy' {REFUSAL}"):
        shared.loader_of(ALICE, link(own / "c.npy", places / "secret/rows.npy"))


@needs_root
def test_full_paths_inside_the_folder_work_and_a_missing_file_is_a_bad_sample(shared, own):
    back = link(own / "back.jpg", own / "class1/00001.jpg")
    source = manifest(own, own / "class0/00000.jpg", own / "gone.jpg", back.name)
    with shared.loader_of(ALICE, source, RECIPE, batch_size=3, on_error="skip") as loader:
        assert [sample.index for sample in one_pass(loader)] == [0, 2]


@needs_root
def test_a_manifests_root_may_lie_beside_its_folder(shared, own):
    (own.parent / "lists").mkdir()
    source = manifest(own.parent / "lists", "class0/00000.jpg", "class1/00001.jpg")
    expected = batches_of(shared.loader(manifest(own, "class0/00000.jpg"), RECIPE))
    assert batches_of(shared.loader_of(ALICE, source, RECIPE, root=own))[:1] == expected
    checked = shared.stokerctl("check", source, "--root", own)
    assert checked.returncode == 0, checked.stderr


@needs_root
def test_a_user_must_be_able_to_read_the_folder(shared, places):
    with pytest.raises(stoker.SourceError, match="you must be able to read it"):
        shared.loader_of(ALICE, places / "secret", RECIPE)
    with acting_as(ALICE), wire.Connection(shared) as connection:
        fd = os.open(places / "secret", os.O_PATH)
        socket.send_fds(connection, [wire.open_request()], [fd])
        os.close(fd)
        code, text = connection.error()
    assert code == wire.SOURCE
    assert "O_PATH" in text


@needs_root
def test_a_container_of_the_daemons_own_user_is_confined(shared, places, own):
    if run(need("unshare"), "--mount", "true").returncode != 0:
        pytest.skip("mount namespaces are not allowed here")
    check = ["stokerctl", "--socket", shared.socket, "check", own]
    assert run("unshare", "--mount", *check).returncode == 0
    linked_class(own, places / "secret")
    assert run(*check).returncode == 0
    assert "'x' lies outside" in run("unshare", "--mount", *check).stderr
