"""stokerctl top, explain, metrics and cancel."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import termios
import threading
import time

import pytest
import stoker
from support.batches import one_pass
from support.daemon import Daemon, wait_until
from support.images import jpeg, picture, small_photos
from support.reference import training
from support.slow_disk import slow_disk

RECIPE = training(16)
NO_CACHE = "cache_memory = 0"


def trainer(daemon, source, step_seconds=0):
    return training_on(daemon.loader(source, RECIPE, batch_size=8), step_seconds)


@contextlib.contextmanager
def training_on(loader, step_seconds=0):
    """Trains in a thread, and yields the job's number."""
    done = threading.Event()

    def train():
        while not done.is_set():
            for _ in loader:
                if done.wait(step_seconds):
                    break

    with contextlib.closing(loader):
        thread, job = threading.Thread(target=train), str(loader.stats()["id"])
        thread.start()
        try:
            yield job
        finally:
            done.set()
            thread.join()


def explanation(daemon, job, beginning):
    """A job's first moments say little, so this asks until the answer settles."""
    deadline = time.monotonic() + 30
    while not (said := daemon.stokerctl("explain", job).stdout.splitlines()[1].strip()).startswith(
        beginning
    ):
        assert time.monotonic() < deadline, said
        time.sleep(0.1)
    return said


@pytest.fixture(scope="module")
def large_photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    (folder / "a.jpg").write_bytes(jpeg(picture(1000, 800)))
    (folder / "list.txt").write_text("a.jpg 0\n" * 2000)
    return folder / "list.txt"


def test_explain_a_slow_trainer_and_an_idle_one(folder):
    with Daemon() as daemon, daemon.loader(folder, RECIPE) as idle:
        assert "ready or held" in explanation(daemon, str(idle.stats()["id"]), "It is idle")
        with trainer(daemon, folder, step_seconds=0.2) as job:
            assert re.search(r"waits [0-5]% ", explanation(daemon, job, "stoker keeps up"))
            assert daemon.stokerctl("explain").stdout.count(f"pid {os.getpid()}: {folder}") == 2


def test_explain_a_slow_disk(folder, tmp_path):
    slow = slow_disk(tmp_path, 20)
    with Daemon(workers=1, config=NO_CACHE, env=slow) as daemon, trainer(daemon, folder) as job:
        said = explanation(daemon, job, "Storage is slow: the trainer waits")
        assert int(re.search(r"spend (\d+)% of theirs waiting", said)[1]) >= 50
        assert "local disk" in said


def test_explain_a_starved_pool_and_then_a_shared_one(large_photos):
    with Daemon(workers=1, config=NO_CACHE) as daemon, trainer(daemon, large_photos) as job:
        said = explanation(daemon, job, "There are too few workers: the trainer waits")
        assert "more cores" in said
        assert "cache_memory" in said
        with trainer(daemon, large_photos), trainer(daemon, large_photos):
            assert "other jobs take" in explanation(daemon, job, "The workers are shared")


def test_explain_a_device_that_another_job_keeps_busy(folder, large_photos):
    with Daemon(workers=1, config=NO_CACHE) as daemon:
        greedy = daemon.loader(
            large_photos, training(224), batch_size=8, sampler=[0] * 2000, route="gpu"
        )
        with training_on(greedy) as job:
            said = explanation(daemon, job, "Putting batches together")
            assert '% busy; pass route="auto"' in said
            with trainer(daemon, folder) as light:
                assert "other jobs take" in explanation(daemon, light, "Putting batches together")


class SlowInPython:
    def __len__(self):
        return 1000

    def __getitem__(self, index):
        time.sleep(0.02)
        return index


def test_explain_a_dataset_that_python_runs(daemon):
    loader = stoker.DataLoader(
        SlowInPython(), fallback="python", device="cpu", socket=daemon.socket
    )
    with training_on(loader) as job:
        assert "num_workers" in explanation(daemon, job, "The trainer's own Python workers")


def test_cancel_ends_only_the_jobs_named(daemon, folder):
    with daemon.loader(folder, RECIPE) as doomed, daemon.loader(folder, RECIPE) as spared:
        job = str(doomed.stats()["id"])
        done = daemon.stokerctl("cancel", "999999", job)
        assert (done.returncode, done.stdout) == (1, f"cancelled job {job}\n")
        assert "999999" in done.stderr
        with pytest.raises(stoker.Error, match="cancel"):
            one_pass(doomed)
        one_pass(spared)


def test_metrics_follow_the_status_and_keep_names_as_text(tmp_path):
    source = small_photos(tmp_path / os.fsdecode('a"} 1\n\\猫'.encode() + b"\xff"), count=6)
    with Daemon() as daemon, daemon.loader(source, RECIPE, batch_size=3) as loader:
        one_pass(loader)
        job, text = loader.stats(), daemon.stokerctl("metrics").stdout
    types, values = dict(re.findall(r"^# TYPE (\w+) (\w+)$", text, re.MULTILINE)), {}
    label = r'\w+="(?:[^"\\]|\\["\\])*"'
    for line in (line for line in text.splitlines() if not line.startswith("# ")):
        name, labels, value = re.fullmatch(
            rf"(\w+)(\{{{label}(?:,{label})*\}}|) ([\d.]+)", line
        ).groups()
        assert types[name] == ("counter" if name.endswith("_total") else "gauge")
        assert name + labels not in values
        values[name + labels] = float(value)
    assert {name for name in types if "_gpu_" not in name} == {key.split("{")[0] for key in values}
    assert values[f'stoker_job_samples_total{{job_id="{job["id"]}"}}'] >= job["samples"] >= 6
    assert values['stoker_memory_used_bytes{budget="pinned"}'] >= job["memory"]["pinned"] > 0
    assert rf'source="{tmp_path}/a\"}} 1\\x0a\\猫\\xff"' in text


def test_top_prints_plain_frames_to_a_pipe(daemon):
    frames = daemon.stokerctl("top", "--count", "3", "--interval", "0.01").stdout
    assert frames.count(f"pid {daemon.process.pid},") == 3
    assert "\x1b" not in frames


class Terminal:
    def __init__(self, rows, columns):
        self.keyboard, self.device = pty.openpty()
        os.set_blocking(self.keyboard, False)
        termios.tcsetwinsize(self.device, (rows, columns))
        self.shown = b""

    def read(self):
        with contextlib.suppress(BlockingIOError):
            self.shown += os.read(self.keyboard, 1 << 16)
        return self.shown

    def frame_with(self, text):
        """Waits for one, and returns its lines."""

        def find():
            frames = re.findall(rb"\x1b\[H(.*?)\x1b\[J", self.read(), re.DOTALL)
            return frames and text.encode() in frames[-1] and frames[-1]

        return wait_until(find).decode().replace("\x1b[K", "").split("\r\n")

    @contextlib.contextmanager
    def top(self, socket):
        with subprocess.Popen(
            ["stokerctl", "--socket", socket, "top", "--interval", "0.05"],
            stdin=self.device,
            stdout=self.device,
            env=os.environ | {"TERM": "xterm"},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                yield process
            finally:
                process.kill()
                os.close(self.keyboard)
                os.close(self.device)


@pytest.mark.parametrize("ending", ["q", signal.SIGINT, signal.SIGTERM])
def test_top_leaves_the_terminal_as_it_was(daemon, ending):
    terminal = Terminal(24, 80)
    before = termios.tcgetattr(terminal.device)
    with terminal.top(daemon.socket) as top:
        terminal.frame_with("workers:")
        assert termios.tcgetattr(terminal.device) != before
        if ending == "q":
            os.write(terminal.keyboard, b"q")
        else:
            top.send_signal(ending)
        wait_until(lambda: terminal.read().endswith(b"\x1b[?25h\x1b[?1049l"))
        assert top.wait(30) == (0 if ending == "q" else -ending)
        assert termios.tcgetattr(terminal.device) == before


def test_top_fits_the_terminal_and_survives_a_restart(tmp_path):
    source, terminal = small_photos(tmp_path / ("猫" * 60), count=1), Terminal(24, 80)
    with contextlib.ExitStack() as first, contextlib.ExitStack() as watching:
        daemon = first.enter_context(Daemon())
        socket = tmp_path / "s"
        socket.symlink_to(daemon.socket)
        watching.enter_context(terminal.top(socket))
        for _ in range(3):
            first.enter_context(daemon.loader(source, RECIPE)).stats()
        frame = terminal.frame_with(f"   3 {os.getpid():7}")
        assert max(len(line) + line.count("猫") for line in frame) in (78, 79)
        assert sum("ms a batch" in line for line in frame) == 3

        termios.tcsetwinsize(terminal.device, (8, 40))
        frame = terminal.frame_with("and 2 more")
        assert (len(frame), max(map(len, frame))) == (8, 39)

        first.close()
        terminal.frame_with("waiting for stokerd")
        with Daemon() as second:
            socket.unlink()
            socket.symlink_to(second.socket)
            terminal.frame_with(f"pid {second.process.pid},")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["top", "--interval", "0"], 2, "--interval must be a number of seconds"),
        (["top", "--interval", "nan"], 2, "not 'nan'"),
        (["top", "--count", "-1"], 2, "--count must be a whole number"),
        (["explain", "999999"], 1, "no job 999999"),
        (["explain", "one"], 2, "not 'one'"),
        (["metrics", "1"], 2, "unexpected '1'"),
        (["cancel"], 2, "name a job"),
    ],
)
def test_mistake(daemon, arguments, code, message):
    refused = daemon.stokerctl(*arguments)
    assert (refused.returncode, refused.stdout) == (code, "")
    assert message in refused.stderr
