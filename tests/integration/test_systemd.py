"""The units, and what stokerd says to systemd and the journal, whose sockets the tests provide."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import stoker
from support.batches import one_pass, passes
from support.daemon import Daemon, wait_until
from support.images import small_photos
from support.installed import installed, need, run
from support.reference import training

RECIPE = training(16)
SCOPES = ["system", "user"]
NEEDED_CALLS = {
    *("landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self"),
    *("seccomp", "prctl", "openat2", "pidfd_open", "memfd_create", "madvise", "prlimit64", "flock"),
    *("sched_setaffinity", "sched_setscheduler", "setpriority", "fallocate", "sendmsg", "execve"),
    *("ioctl", "mlock", "get_mempolicy", "set_mempolicy", "mbind", "move_pages"),  # CUDA's
}


class Inbox(socket.socket):
    """Receives packets of NAME=value lines."""

    def __init__(self, path):
        super().__init__(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.bind(str(path))
        self.settimeout(30)

    def expect(self, pattern):
        """The fields of the next packet that matches."""
        while not re.search(pattern, packet := self.recv(1 << 16).decode()):
            pass
        return dict(line.split("=", 1) for line in packet.splitlines())

    def drain(self):
        self.setblocking(False)
        with pytest.raises(BlockingIOError):
            while True:
                self.recv(1 << 16)
        self.settimeout(30)


@pytest.fixture
def scratch():
    """Short enough for sockets."""
    with tempfile.TemporaryDirectory(prefix="stoker-") as name:
        (Path(name) / "stoker.conf").touch()
        yield Path(name)


@contextmanager
def service(scratch, *launcher, **options):
    """Yields the process, once a first client has got an answer."""
    command = [*launcher, "stokerd", "--config", scratch / "stoker.conf", "--workers", "1"]
    command += ["--socket", scratch / "socket", "--cache-dir", scratch]
    process = subprocess.Popen(command, **options)
    try:
        wait_until(
            lambda: not run("stokerctl", "--socket", scratch / "socket", "status").returncode
        )
        yield process
    finally:
        process.terminate()
        status = process.wait(30)
    assert status == 0


@pytest.fixture
def manager(scratch):
    with Inbox(scratch / "notify") as inbox:
        yield inbox


def activated(scratch, *variables):
    launcher = [need("systemd-socket-activate"), "--seqpacket", "--listen", scratch / "socket"]
    for variable in (f"NOTIFY_SOCKET={scratch / 'notify'}", *variables):
        launcher += ["--setenv", variable]
    return service(scratch, *launcher)


def loader_on(scratch, folder):
    return stoker.Loader(folder, RECIPE, seed=0, device="cpu", socket=scratch / "socket")


def test_a_client_starts_the_service_which_reports_its_state(daemon, folder, scratch, manager):
    with activated(scratch):
        manager.expect("READY=1")
        with loader_on(scratch, folder) as loader:
            assert one_pass(loader) == passes(daemon, folder, RECIPE)
            manager.expect("STATUS=Jobs: 1, workers: 1$")
    manager.expect("STOPPING=1")
    assert (scratch / "socket").is_socket()  # which is systemd's to remove


def test_a_reload_is_announced_and_a_refusal_shows_in_the_status(scratch, manager):
    with activated(scratch) as process:
        manager.expect("STATUS=")
        for config, status in ("max_jobs = 0", "reload was refused"), ("", "workers: 1$"):
            (scratch / "stoker.conf").write_text(config)
            process.send_signal(signal.SIGHUP)
            assert "MONOTONIC_USEC" in manager.expect("RELOADING=1")
            manager.expect(status)
            manager.expect("READY=1")


def test_the_watchdog_is_fed_only_while_the_loop_runs(scratch, manager):
    with activated(scratch, "WATCHDOG_USEC=30000") as process:
        for _ in range(3):
            manager.expect("WATCHDOG=1")

        # Opening a FIFO hangs the loop, as a config on a dead file server would.
        config = scratch / "stoker.conf"
        config.unlink()
        os.mkfifo(config)
        manager.drain()
        process.send_signal(signal.SIGHUP)
        manager.expect("RELOADING=1")
        manager.settimeout(0.2)
        with pytest.raises(TimeoutError):
            manager.expect("WATCHDOG=1")
        manager.settimeout(30)
        config.write_text("")
        manager.expect("WATCHDOG=1")
        manager.close()  # or the daemon would wait for room in it


@pytest.fixture
def sandbox(scratch):
    """The start of a command that runs in user and mount namespaces of its own."""
    unshare = [need("unshare"), "--map-root-user", "--mount"]
    if run(*unshare, "mount", "--bind", scratch, "/run").returncode:
        pytest.skip("this user may not make a mount namespace")
    return unshare


def test_journal_entries_name_the_job_and_its_client(folder, scratch, sandbox):
    # The journal's path is fixed, so the daemon gets a /run of its own.
    launcher = [*sandbox, "sh", "-c", f'mount --bind {scratch} /run && exec "$@"', "sh"]
    (scratch / "systemd/journal").mkdir(parents=True)
    with Inbox(scratch / "systemd/journal/socket") as journal, open(scratch / "log", "w") as log:
        stream = os.fstat(log.fileno())
        environment = os.environ | {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino}"}
        with service(scratch, *launcher, stderr=log, env=environment):
            assert journal.expect("listens on").keys() == {
                "MESSAGE",
                "PRIORITY",
                "SYSLOG_IDENTIFIER",
            }
            with loader_on(scratch, folder) as loader:
                entry = journal.expect("starts")
                assert entry["STOKER_JOB"] == str(loader.stats()["id"])
            assert (entry["STOKER_CLIENT_PID"], entry["PRIORITY"]) == (str(os.getpid()), "6")
            assert str(folder) in entry["MESSAGE"]

        # Children keep to stderr.
        subprocess.run([installed("bin/stoker-worker")], stderr=log, env=environment)
    assert re.fullmatch("<3>this is a part of stokerd.*\n", (scratch / "log").read_text())


def test_a_redirected_log_is_not_taken_for_the_journal():
    with Daemon(workers=1, env={"JOURNAL_STREAM": "1:1"}) as daemon:
        assert wait_until(daemon.log).startswith("stokerd: version")


def unit(scope, kind="service"):
    return installed(f"lib/systemd/{scope}/stoker.{kind}")


def analyze(scope, scratch, *arguments):
    environment = os.environ | {"XDG_RUNTIME_DIR": str(scratch)}
    return run(need("systemd-analyze"), f"--{scope}", *arguments, env=environment)


@pytest.mark.parametrize("scope", SCOPES)
def test_systemd_accepts_the_units(scope, scratch):
    verified = analyze(scope, scratch, "verify", "--man=no", unit(scope), unit(scope, "socket"))
    assert verified.returncode == 0, verified.stderr
    assert "stoker" not in verified.stdout + verified.stderr


@pytest.mark.parametrize("scope", SCOPES)
def test_the_services_are_hardened(scope, scratch):
    rated = analyze(scope, scratch, "security", "--offline=true", unit(scope))
    exposure = re.search(r"Overall exposure level for stoker.service: ([\d.]+)", rated.stdout)
    assert float(exposure[1]) <= 3.0, rated.stdout


def generated(scratch, **variables):
    generator = installed("lib/systemd/user-generators/stoker-generator")
    run(generator, scratch / "units", env=os.environ | variables, check=True)
    return "".join(path.read_text() for path in scratch.glob("units/stoker.service.d/*.conf"))


def test_a_user_who_may_make_namespaces_keeps_the_sandbox(scratch, sandbox):
    assert generated(scratch) == ""


def test_another_loses_just_the_settings_that_need_them(scratch):
    (scratch / "unshare").symlink_to(shutil.which("false"))
    drop_in = generated(scratch, PATH=f"{scratch}:{os.environ['PATH']}")
    needing = re.findall(r"(?m)^((?:Private|Protect|Capability)\w+)=", unit("user").read_text())
    assert re.findall(r"(?m)^(\w+)=(?:no|~)$", drop_in) == needing


@pytest.mark.parametrize("is_parent", [True, False])
def test_a_sandbox_does_not_make_the_managers_processes_strangers(scratch, sandbox, is_parent):
    own = small_photos(scratch / "own", 3)
    (own / "linked").symlink_to(small_photos(scratch / "other", 3) / "class0")
    environment = os.environ | {"MANAGERPID": str(os.getpid() if is_parent else os.getppid())}
    check = ["stokerctl", "--socket", scratch / "socket", "check", own]
    with service(scratch, *sandbox, env=environment):
        assert ("'linked' lies outside" in run(*check).stderr) != is_parent
        assert "'linked' lies outside" in run(*sandbox, *check).stderr


def calls_in(names):
    calls = {name for name in names if not name.startswith("@")}
    for group in set(names) - calls:
        listing = run(need("systemd-analyze"), "syscall-filter", group, check=True).stdout
        calls |= calls_in(re.findall(r"(?m)^ +([@\w-]+)$", listing))
    return calls


@pytest.mark.parametrize("scope", SCOPES)
def test_the_units_allow_the_calls_that_stoker_needs(scope):
    text = unit(scope).read_text()
    allowed, denied = re.findall(r"(?m)^SystemCallFilter=~?(.*)", text)
    assert NEEDED_CALLS - (calls_in(allowed.split()) - calls_in(denied.split())) == set()
    assert not re.search(r"(?m)^(RestrictSUIDSGID|DynamicUser)=", text)  # which block openat2
