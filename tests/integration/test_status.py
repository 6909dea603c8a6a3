"""stokerctl status, for people and as JSON."""

import os
import re
import subprocess
from contextlib import contextmanager

import pytest
from support.batches import one_pass
from support.daemon import Daemon, wait_until
from support.images import small_photos
from support.installed import need, run
from support.processes import alive
from support.reference import training

RECIPE = training(16)


def table(daemon):
    return daemon.stokerctl("status", check=True).stdout


def test_it_follows_a_job(folder):
    with Daemon(workers=3) as daemon:
        idle = daemon.status()
        assert (idle["pid"], idle["jobs"]) == (daemon.process.pid, [])
        for name in ("samples", "decodes", "bad_samples", "worker_restarts"):
            assert idle["totals"][name] == 0
        assert [alive(pid) for pid in daemon.pids("workers")] == [True] * 3
        assert "workers: 3, 0 busy" in table(daemon)
        assert "no jobs" in table(daemon)

        with daemon.loader(folder, RECIPE, batch_size=10, route="cpu") as loader:
            one_pass(loader)
            status, lines = daemon.status(), table(daemon).splitlines()
            (job,) = status["jobs"]
            assert job["id"] == loader.stats()["id"]
        assert (job["pid"], job["source"], job["dataset_samples"]) == (os.getpid(), str(folder), 50)
        assert status["totals"]["samples"] == job["samples"] >= 50
        (used,) = status["devices"]
        assert (used["name"], used["samples"]) == ("cpu", job["samples"])
        assert used["seconds"]["kernels"] == job["seconds"]["kernels"] > 0
        assert status["totals"]["decodes"] + job["cache_hits"] == job["samples"]
        row, source, times, memory = lines[-4:]
        assert row.split()[:4] == [str(job["id"]), str(os.getpid()), "cpu", "cpu"]
        assert source.endswith(f": {folder}")
        assert "decode" in times
        assert "pinned" in memory
        assert max(len(line) for line in lines if line != source) < 80


def test_a_folders_name_stays_text(tmp_path):
    name = 'a"b\\ 猫 %s%n\n\x1b[2J\x9b'
    source = small_photos(tmp_path / os.fsdecode(name.encode() + b"\xff"), count=1)
    with Daemon() as daemon, daemon.loader(source, RECIPE):
        assert daemon.status()["jobs"][0]["source"] == f"{tmp_path}/{name}\\xff"
        for text in (table(daemon), daemon.log()):
            (line,) = [line for line in text.split("\n") if "猫 %s%n" in line]
            assert "[2J" in line
            assert line.isprintable()


def test_the_socket_may_come_from_the_environment(daemon):
    shown = run("stokerctl", "status", env=os.environ | {"STOKER_SOCKET": daemon.socket})
    assert f"pid {daemon.process.pid}," in shown.stdout


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.skipif(os.path.exists("/run/stoker/stoker.sock"), reason="a system service is here")
def test_it_finds_a_trainers_private_daemon(folder, tmp_path):
    """In a network namespace, which has none of this machine's abstract sockets."""
    places = dict.fromkeys(["XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"], str(tmp_path))
    environment = os.environ | places | {"STOKER_SOCKET": ""}
    unshare = [need("unshare"), "--map-root-user", "--net"]
    with running(*unshare, "sh", "-c", "echo && exec sleep 600") as namespace:
        if not namespace.stdout.readline():
            pytest.skip("this user may not make a network namespace")
        enter = [
            "nsenter",
            f"--target={namespace.pid}",
            "--user",
            "--net",
            "--preserve-credentials",
        ]
        trainer = [*enter, "stokerctl", "bench", "--device=cpu", "--batch-size=2", "--seconds=600"]

        def status():
            return run(*enter, "stokerctl", "status", env=environment)

        assert "no stokerd is running" in status().stderr
        with running(*trainer, folder, env=environment) as first:
            wait_until(lambda: f" {first.pid}  cpu" in status().stdout)
            with running(*trainer, folder, env=environment) as second:
                wait_until(lambda: "2 of your trainers" in status().stderr)
                names = re.findall(r"@stoker\.0\.(\d+)\.", status().stderr)
                assert sorted(map(int, names)) == sorted([first.pid, second.pid])


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["status"], 1, "cannot reach stokerd at 'nothing'"),
        ([], 2, "Usage: stokerctl"),
        (["statsu"], 2, "'statsu'"),
        (["status", "--yaml"], 2, "'--yaml' is no option"),
    ],
)
def test_mistake(tmp_path, arguments, code, message):
    refused = run("stokerctl", "--socket", "nothing", *arguments, cwd=tmp_path)
    assert (refused.returncode, refused.stdout) == (code, "")
    assert message in refused.stderr
