"""A job outlives its daemon, and gives the bytes of an undisturbed run."""

import gc
import json
import os
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import stoker
import torch
from support import wire
from support.batches import one_pass, passes, samples
from support.daemon import Daemon, wait_until
from support.images import jpeg, picture
from support.installed import run
from support.processes import descriptors, job_memory, stopped, wait_until_ended
from support.reference import training

RECIPE = training(16)
CANCEL, CANCELLED = 8, 5  # in stoker.proto
SHUFFLED = {"batch_size": 4, "shuffle": True}


class Service:
    """One daemon after another, on one socket."""

    def __init__(self, stack):
        self._stack = stack
        self.daemon = stack.enter_context(Daemon(workers=1))

    def stop(self, how=signal.SIGKILL):
        self.daemon.process.send_signal(how)
        self.daemon.process.wait(30)

    def start(self, **options):
        self.daemon = self._stack.enter_context(Daemon(1, path=self.daemon.socket, **options))

    def restart(self, how=signal.SIGKILL, **options):
        self.stop(how)
        self.start(**options)

    def kill_device(self):
        (device,) = self.daemon.pids("devices")
        os.kill(device, signal.SIGKILL)
        wait_until(lambda: device not in self.daemon.pids("devices"))


@pytest.fixture
def service():
    with ExitStack() as stack:
        yield Service(stack)


MISHAPS = {
    "device killed": Service.kill_device,
    "daemon killed": Service.restart,
    "daemon terminated": lambda service: service.restart(signal.SIGTERM),
}


def disturbed_pass(loader, mishap, after=(2,)):
    seen = []
    for number, batch in enumerate(loader):
        if number in after:
            mishap()
        seen += samples(loader, batch)
    return seen


@pytest.mark.parametrize("mishap", MISHAPS)
def test_every_job_goes_on_with_the_same_bytes(daemon, service, folder, device, route, mishap):
    options = {"device": device, "route": route, **SHUFFLED}
    with (
        service.daemon.loader(folder, RECIPE, **options) as loader,
        service.daemon.loader(folder, RECIPE, **options) as bystander,
    ):
        seen = disturbed_pass(loader, lambda: MISHAPS[mishap](service), after=(2, len(loader) - 1))
        expected = passes(daemon, folder, RECIPE, count=2, **SHUFFLED)
        assert seen + one_pass(loader) == expected
        assert one_pass(bystander) == expected[:50]


@pytest.mark.parametrize(
    "options",
    [
        {"shard": "pad", "rank": 1, "world_size": 3, **SHUFFLED},
        {"sampler": [7, 7, 49, 0, 3, 21, 8, 8, 30], "batch_size": 2},
        {"batch_sampler": [[5], [1, 2, 3], [9, 9], [40], [0, 4]], "batch_size": 1},
    ],
    ids=["sharded", "sampler", "batch_sampler"],
)
def test_a_pass_of_any_kind(daemon, service, folder, options):
    with service.daemon.loader(folder, RECIPE, **options) as loader:
        seen = [disturbed_pass(loader, service.kill_device, (1, len(loader) - 1)) for _ in range(2)]
    assert seen[0] + seen[1] == passes(daemon, folder, RECIPE, count=2, **options)


def test_a_pass_that_was_resumed_with_more_ranks(daemon, service, folder):
    with daemon.loader(folder, RECIPE, **SHUFFLED) as first:
        next(iter(first))
        state = first.state_dict()
    options = {"shard": "pad", "rank": 1, "world_size": 2, **SHUFFLED}
    with (
        daemon.loader(folder, RECIPE, **options) as calm,
        service.daemon.loader(folder, RECIPE, **options) as loader,
    ):
        calm.load_state_dict(state)
        loader.load_state_dict(state)
        assert disturbed_pass(loader, service.restart) == one_pass(calm)


def test_a_buffer_keeps_the_rows_that_its_pass_began_with(service):
    buffer = stoker.Buffer(40, n=((), "int64"))
    buffer.extend(n=range(10))
    with service.daemon.loader(buffer, batch_size=4) as loader:
        batches = iter(loader)
        seen = next(batches)[0].tolist()
        buffer.extend(n=range(10, 30))
        service.restart()
        assert seen + [n for (batch,) in batches for n in batch.tolist()] == list(range(10))
        assert [n for (batch,) in loader for n in batch.tolist()] == list(range(30))


def test_lent_tensors_outlive_their_daemon(daemon, service, folder, device):
    with service.daemon.loader(folder, RECIPE, device=device, copy=False, **SHUFFLED) as loader:
        batches = iter(loader)
        lent = next(batches)
        seen, before = samples(loader, lent), lent[0].clone()
        service.restart()
        seen += [sample for batch in batches for sample in samples(loader, batch)]
        assert seen == passes(daemon, folder, RECIPE, **SHUFFLED)
    assert torch.equal(lent[0], before)


def test_batches_that_a_dead_process_announced_are_made_again(service, folder):
    with service.daemon.loader(folder, RECIPE, copy=False, **SHUFFLED) as loader:
        expected = one_pass(loader)
        loader.set_epoch(0)
        batches = iter(loader)
        images, _ = next(batches)
        mapped = [line for line in job_memory(os.getpid()) if line[0] != "/"]
        spans = [[int(edge, 16) for edge in line.split()[0].split("-")] for line in mapped]
        ((start, end),) = [span for span in spans if span[0] <= images.data_ptr() < span[1]]
        wait_until(lambda: not service.daemon.status()["workers"][0]["busy"])
        service.kill_device()
        batch = next(batches)
        assert not start <= batch[0].data_ptr() < end
        assert samples(loader, batch) == expected[4:8]


@pytest.mark.parametrize("framework", ["torch", "numpy"])
def test_memory_and_descriptors_stay_flat(service, folder, framework):
    def held():
        gc.collect()
        return len(descriptors(os.getpid())), len(job_memory(os.getpid()))

    with service.daemon.loader(folder, RECIPE, copy=False, framework=framework) as loader:
        batches = iter(loader)
        next(batches)
        before = held()
        for _ in range(20):
            service.kill_device()
            next(batches)
        assert held() == before


def test_stats_follow_the_job_to_its_new_id(service, folder):
    with service.daemon.loader(folder, RECIPE) as loader:
        first = loader.stats()["id"]
        service.restart()
        with service.daemon.loader(folder, RECIPE) as newcomer:
            assert newcomer.stats()["id"] == first
            assert loader.stats()["id"] != first
            assert one_pass(loader) == one_pass(newcomer)


def test_it_waits_for_a_daemon_that_comes_back_late(daemon, service, folder):
    with service.daemon.loader(folder, RECIPE, **SHUFFLED) as loader, ThreadPoolExecutor() as pool:
        service.stop(signal.SIGTERM)
        seen = pool.submit(one_pass, loader)
        with pytest.raises(TimeoutError):
            seen.result(0.2)
        service.start()
        assert seen.result() == passes(daemon, folder, RECIPE, **SHUFFLED)


def test_a_daemon_may_die_while_the_job_opens(daemon, service, folder):
    with ThreadPoolExecutor() as pool:
        dying = service.daemon
        with stopped(dying.process.pid):
            seen = pool.submit(passes, dying, folder, RECIPE)
            with pytest.raises(TimeoutError):
                seen.result(0.3)
            service.restart()
        assert seen.result() == passes(daemon, folder, RECIPE)


def test_ctrl_c_ends_the_wait_and_the_pass_can_go_on(daemon, service, folder):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with service.daemon.loader(folder, RECIPE, **SHUFFLED) as loader:
        service.stop()
        batches = iter(loader)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            next(batches)
        signal.signal(signal.SIGINT, earlier)
        service.start()
        seen = [sample for batch in batches for sample in samples(loader, batch)]
    assert seen == passes(daemon, folder, RECIPE, **SHUFFLED)


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (lambda file: shutil.copy(file, file.with_name("new.jpg")), "another number of samples"),
        (lambda file: file.rename(file.with_name("renamed.jpg")), "other files"),
    ],
)
def test_a_dataset_that_changed_meanwhile_is_refused(service, folder, tmp_path, change, text):
    photos = shutil.copytree(folder, tmp_path / "photos")
    with service.daemon.loader(photos, RECIPE) as loader:
        service.stop()
        change(next(photos.rglob("*.jpg")))
        service.start()
        for _ in range(2):
            with pytest.raises(stoker.SourceError, match=f"photos' has changed: it now has {text}"):
                one_pass(loader)
        wait_until(lambda: not service.daemon.pids("jobs"))


def test_images_that_changed_size_meanwhile_are_refused(service, tmp_path):
    (tmp_path / "class").mkdir()
    (tmp_path / "class/only.jpg").write_bytes(jpeg(picture(16, 16)))
    with service.daemon.loader(tmp_path) as loader:
        service.stop()
        (tmp_path / "class/only.jpg").write_bytes(jpeg(picture(32, 32)))
        service.start()
        with pytest.raises(stoker.SourceError, match="batches of another shape"):
            one_pass(loader)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [("0.2", r"not back in 0.2 s \(STOKER_RECONNECT"), ("0", "stopped or closed the connection;")],
)
def test_a_daemon_that_never_comes_back(service, folder, monkeypatch, seconds, text):
    monkeypatch.setenv("STOKER_RECONNECT", seconds)
    with service.daemon.loader(folder, RECIPE) as loader:
        service.stop()
        for _ in range(2):
            with pytest.raises(stoker.DaemonError, match=text):
                one_pass(loader)


@pytest.mark.parametrize("seconds", ["30s", "-1", "nan", "1,5"])
def test_a_limit_that_is_no_number_is_refused(daemon, folder, monkeypatch, seconds):
    monkeypatch.setenv("STOKER_RECONNECT", seconds)
    with pytest.raises(stoker.InvalidArgument, match=f"STOKER_RECONNECT must be .* '{seconds}'"):
        daemon.loader(folder, RECIPE)


def test_a_job_that_fails_again_and_again_gives_up(service, folder):
    with (
        service.daemon.loader(folder, RECIPE) as loader,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener,
        ThreadPoolExecutor() as pool,
    ):
        service.stop(signal.SIGTERM)
        listener.bind(service.daemon.socket)
        listener.listen()
        listener.settimeout(30)
        seen = pool.submit(one_pass, loader)
        for _ in range(7):
            listener.accept()[0].close()
        with pytest.raises(stoker.DaemonError, match="failed 8 times with no batch in between"):
            seen.result()


def test_a_cancelled_job_stays_cancelled_and_others_go_on(service, folder):
    with (
        service.daemon.loader(folder, RECIPE) as loader,
        service.daemon.loader(folder, RECIPE) as other,
    ):
        expected = one_pass(other)
        with wire.Connection(service.daemon) as connection:
            connection.put(wire.request(CANCEL, {1: loader.stats()["id"]}))
            connection.wait_for(CANCELLED)
        service.restart()
        for _ in range(2):
            with pytest.raises(stoker.Cancelled, match="cancelled by user"):
                one_pass(loader)
        assert one_pass(other, epoch=0) == expected
        assert len(service.daemon.pids("jobs")) == 1


def longer_and_longer(indices):
    """Large enough for huge pages, and now and then too large for the buffers."""
    (index,) = indices
    return torch.full((600_000 + 20_000 * index,), index + 1, dtype=torch.int32)


def python_loader(service, device="cpu", **options):
    options |= {"device": device, "fallback": "python", "socket": service.daemon.socket}
    return stoker.DataLoader(range(24), collate_fn=longer_and_longer, **options)


@pytest.mark.parametrize("mishap", MISHAPS)
@pytest.mark.parametrize("workers", [{}, {"num_workers": 2, "persistent_workers": True}], ids=str)
def test_batches_from_python_workers_go_on_too(service, device, mishap, workers):
    with python_loader(service, device, **workers) as loader:
        for _ in range(2):
            for index, batch in enumerate(loader):
                assert torch.equal(batch.cpu(), longer_and_longer([index]))
                if index == 12:
                    MISHAPS[mishap](service)
            assert index == 23
        assert loader.stats()["pid"] == os.getpid()


def test_python_batches_outgrow_their_buffers_while_no_daemon_answers(service, device):
    with python_loader(service, device, sampler=[0, 20, 1, 23]) as loader:
        batches = iter(loader)
        got = [next(batches)]
        service.stop()
        got.append(next(batches))
        service.start()
        for index, batch in zip(loader.sampler, [*got, *batches], strict=True):
            assert torch.equal(batch.cpu(), longer_and_longer([index]))


def test_python_workers_keep_their_buffers_at_the_cost_of_prefetch(service):
    with python_loader(service, num_workers=2, prefetch=8, sampler=[23] * 12) as loader:
        list(loader)
        budget = service.daemon.status()["memory"]["pinned"]["used"] - (4 << 20)
        service.restart(config=f"pinned_memory = {budget}")
        assert [torch.equal(batch, longer_and_longer([23])) for batch in loader] == [True] * 12
        assert loader.stats()["prefetch"] < 8


def test_python_workers_and_a_daemon_with_less_room(service, monkeypatch):
    monkeypatch.setenv("STOKER_RECONNECT", "1")
    with python_loader(service, num_workers=2) as loader:
        list(loader)
        service.restart(config="staging_memory = 1M")
        with pytest.raises(stoker.LimitError, match=r"had .* of buffers.*staging_memory"):
            list(loader)
        assert len(list(loader)) == 24


@pytest.mark.skipif(os.path.exists("/run/stoker/stoker.sock"), reason="a system service is here")
def test_a_private_daemon_is_started_again(daemon, folder, tmp_path, monkeypatch):
    def kill():
        status = run("stokerctl", "--socket", loader.socket, "status", "--json", check=True)
        pid = json.loads(status.stdout)["pid"]
        os.kill(pid, signal.SIGKILL)
        wait_until_ended(pid)

    monkeypatch.delenv("STOKER_SOCKET", raising=False)
    for name in ("XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    with stoker.Loader(folder, RECIPE, seed=0, device="cpu", **SHUFFLED) as loader:
        assert disturbed_pass(loader, kill) == passes(daemon, folder, RECIPE, **SHUFFLED)
        kill()
