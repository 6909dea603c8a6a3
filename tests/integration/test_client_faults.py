"""Clients that stop, die, never read or make no sense, while another job goes on."""

import os
import signal
from contextlib import suppress

import pytest
from support import wire
from support.bystander import bystander
from support.daemon import Daemon, wait_until
from support.processes import descriptors, stopped
from support.trainers import Trainer, pause_with_a_slot
from support.wire import (
    CANCEL,
    RELEASE,
    SEEK,
    SUBMIT,
    Connection,
    assert_refused,
    open_request,
    request,
)

HUGE = 2**64 - 1


@pytest.fixture(scope="module")
def shared_daemon():
    with Daemon() as own:
        yield own


@pytest.fixture
def daemon(shared_daemon, folder):
    with bystander(shared_daemon, folder):
        yield shared_daemon
    wait_until(lambda: shared_daemon.status()["memory"]["pinned"]["used"] == 0)
    assert shared_daemon.status()["totals"]["worker_restarts"] == 0


@pytest.fixture
def connection(daemon):
    with Connection(daemon) as own:
        yield own


def test_a_stopped_trainer_finds_its_slot_and_its_epoch_intact(daemon, folder):
    with Trainer(pause_with_a_slot, daemon.socket, folder) as trainer:
        trainer.receive()
        with stopped(trainer.pid):
            before = daemon.status()["totals"]["samples"]
            wait_until(lambda: daemon.status()["totals"]["samples"] > before + 100)
        trainer.proceed()
        assert trainer.receive() == "unchanged"


def test_a_trainer_killed_with_a_slot_gives_its_memory_back(daemon, folder):
    before = daemon.status()["memory"]["pinned"]["used"]
    with Trainer(pause_with_a_slot, daemon.socket, folder) as trainer:
        trainer.receive()
        assert daemon.status()["memory"]["pinned"]["used"] > before
        with stopped(trainer.pid):
            os.kill(trainer.pid, signal.SIGKILL)
        wait_until(lambda: daemon.status()["memory"]["pinned"]["used"] == before)


def test_a_client_that_never_reads_is_cut_off(daemon, connection, folder):
    """It guesses at slots to release, and an error for that must not pile up either."""
    connection.put(open_request(), folder)
    wait_until(lambda: [job["batches"] > 0 for job in daemon.status()["jobs"]] == [True, True])
    held = len(descriptors(daemon.process.pid))
    with suppress(ConnectionError):
        for number in range(500):
            connection.put(request(SEEK, {1: number}))
            connection.put(request(RELEASE, {1: number % 4}), folder)
    wait_until(lambda: len(daemon.pids("jobs")) == 1)
    wait_until(lambda: len(descriptors(daemon.process.pid)) < held)


# Each is a Seek's fields, and the numbers in its list.
BAD_SEEKS = {
    "no list": ({4: 2, 5: 1}, None),
    "list too short": ({4: 2, 5: 1}, [0, 1]),
    "more batches than samples": ({4: 1, 5: 2}, [0, 1, 1]),
    "size overflows": ({4: 2**61, 5: 1}, [0, 1]),
    "past the end": ({3: 1, 4: 2, 5: 1}, [0, 1, 2]),
}


@pytest.mark.parametrize("name", BAD_SEEKS)
def test_bad_list(connection, folder, name):
    fields, numbers = BAD_SEEKS[name]
    connection.put(open_request(listed=1, batch_size=2), folder)
    connection.wait_for(wire.OPENED)
    connection.put_list(request(SEEK, fields), numbers)
    assert_refused(connection, wire.PROTOCOL, "list does not suit")


def test_a_list_that_could_shrink(connection, folder, tmp_path):
    (tmp_path / "list").write_bytes(bytes(24))
    connection.put(open_request(listed=1, batch_size=2), folder)
    connection.wait_for(wire.OPENED)
    connection.put(request(SEEK, {4: 2, 5: 1}), tmp_path / "list")
    assert_refused(connection, wire.PROTOCOL, "list does not suit")


@pytest.mark.parametrize("row", [50, HUGE])
def test_a_list_with_a_row_that_is_not_there(connection, folder, row):
    connection.put(open_request(listed=1, batch_size=2), folder)
    connection.wait_for(wire.OPENED)
    connection.put_list(request(SEEK, {4: 2, 5: 1}), [0, row, 2])
    assert_refused(connection, wire.INVALID, "a row that the dataset does not have")


def test_wild_ends_in_a_list_give_batches_within_the_batch_size(connection, folder):
    connection.put(open_request(listed=1, batch_size=2), folder)
    connection.wait_for(wire.OPENED)
    connection.put_list(request(SEEK, {4: 3, 5: 2}), [0, 1, 2, HUGE, 0])
    assert [connection.wait_for(wire.BATCH)[5] for _ in range(2)] == [2, 1]


@pytest.mark.parametrize(
    "packet",
    [request(SUBMIT, {1: 2, 2: 1}), request(SUBMIT, {2: HUGE}), request(SEEK)],
    ids=["no such buffer", "too much", "seek"],
)
def test_bad_request_on_a_job_with_buffers(connection, packet):
    connection.put(open_request(buffers=2, buffer_size=100))
    connection.wait_for(wire.OPENED)
    connection.put(packet)
    assert_refused(connection, wire.PROTOCOL, "malformed")


def test_buffers_to_take_over_must_be_sealed_memory(connection, folder):
    connection.put(open_request(buffers=2, buffer_size=100, same_buffers=1), folder)
    assert_refused(connection, wire.PROTOCOL, "sealed shared memory")


def test_a_submit_on_a_job_with_a_dataset(connection, folder):
    connection.put(open_request(), folder)
    connection.wait_for(wire.OPENED)
    connection.put(request(SUBMIT, {2: 1}))
    assert_refused(connection, wire.PROTOCOL, "a buffer that the client does not have")


@pytest.mark.parametrize("job", [0, HUGE])
def test_cancelling_no_job(connection, job):
    connection.put(request(CANCEL, {1: job}))
    assert_refused(connection, wire.INVALID, f"no job {job}")


def test_cancelling_ones_own_job(connection, folder):
    connection.put(open_request(), folder)
    connection.put(request(CANCEL, {1: connection.wait_for(wire.OPENED)[1]}))
    assert "was cancelled" in connection.error()[1]
