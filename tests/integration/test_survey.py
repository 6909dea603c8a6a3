"""stokerctl check and stokerctl warm."""

import contextlib
import json
import os
import pty
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
from support.batches import one_pass, passes
from support.daemon import Daemon, wait_until
from support.images import encode, jpeg, picture, write_folder
from support.installed import run
from support.reference import training
from support.shards import write_tar

RECIPE = training(16)
PHOTO = jpeg(picture(64, 48))


def lines(done, status=0):
    """The report, without its alignment."""
    assert (done.returncode, done.stderr) == (status, "")
    return [" ".join(line.split()) for line in done.stdout.splitlines()]


def test_check_describes_a_folder(daemon, tmp_path):
    files = [encode(picture(5, 4), "BMP"), PHOTO, encode(picture(90, 70), "PNG"), PHOTO, PHOTO]
    sizes = sorted(map(len, files))
    assert lines(daemon.stokerctl("check", write_folder(tmp_path, files, n_classes=2))) == [
        "samples 5",
        "field image: image files",
        "formats 3 JPEG, 1 PNG, 1 BMP",
        "pixels least 5x4, median 64x48, most 90x70",
        f"bytes least {sizes[0]} B, median {sizes[2] / 1024:.1f} KiB,"
        f" most {sizes[4] / 1024:.1f} KiB; {sum(sizes) / 1024:.1f} KiB in all",
        "field label: int64 [N]",
        "classes 2",
        "3 with label 0, class0",
        "2 with label 1, class1",
        "bad files none",
    ]


def test_check_names_every_bad_file(daemon, tmp_path):
    """They are neighbours, and one is damaged only where a header does not show it."""
    files = [PHOTO, b"", b"<html>Not found</html>", PHOTO[:-300], PHOTO]
    source = write_folder(tmp_path, files, n_classes=1)
    report = lines(daemon.stokerctl("check", source), status=1)
    assert "formats 2 JPEG" in report
    assert report[-4] == "bad files 3"
    for number, line in enumerate(report[-3:], start=1):
        assert re.fullmatch(rf"{source}/class0/{number:05}\.jpg: \w.+", line)
        assert "on_error" not in line


def test_check_keeps_names_as_text(daemon, tmp_path):
    name = os.fsdecode("猫 %s%n\n\x1b[2J".encode() + b"\xff")
    (tmp_path / name).mkdir()
    (tmp_path / name / "good.jpg").write_bytes(PHOTO)
    (tmp_path / name / f"{name}.jpg").write_bytes(b"")
    report = lines(daemon.stokerctl("check", tmp_path), status=1)
    shown = r"猫 %s%n\x0a\x1b[2J\xff"
    assert f"1 with label 0, {shown}" in report
    assert report[-1].startswith(f"{tmp_path}/{shown}/{shown}.jpg: ")


def test_no_command_prints_a_name_that_turns_the_line_round(daemon, tmp_path):
    source = write_folder(tmp_path / "قطة\u202egpj", [PHOTO, b""], n_classes=1)
    with daemon.loader(source, on_error="skip"):
        for command in (["status"], ["explain"], ["metrics"], ["check", source]):
            assert r"قطة\xe2\x80\xaegpj" in daemon.stokerctl(*command).stdout.replace("\\\\", "\\")
        text = daemon.stokerctl("status", "--json").stdout
    assert "\u202e" not in text
    assert str(source) in [job["source"] for job in json.loads(text)["jobs"]]


def test_check_announces_a_guess_and_takes_the_answer(daemon, tmp_path):
    (tmp_path / "a.jpg").write_bytes(PHOTO)
    (tmp_path / "list.csv").write_text('a.jpg;"R&amp;B";1.200\n')
    command = "check", tmp_path / "list.csv", "--columns", "0,1,2"
    assert re.match("notice .*'1.200'.*'R&amp;B'", lines(daemon.stokerctl(*command))[1])
    report = lines(daemon.stokerctl(*command, "--decimal", ",", "--multi-label", "no"))
    assert {"1 with label 1200", "classes 1"} <= set(report)
    assert not report[1].startswith("notice")


def test_check_sums_up_many_classes(daemon, tmp_path):
    (tmp_path / "a.jpg").write_bytes(PHOTO)
    classes = [f"c{number}" for number in range(1000)]
    labels = classes[5:] * 2 + ["c7"] * 3
    labels.remove("c9")
    (tmp_path / "list.csv").write_text("path,label\n" + "".join(f"a.jpg,{c}\n" for c in labels))
    done = daemon.stokerctl("check", tmp_path / "list.csv", "--classes", ",".join(classes))
    report = lines(done)
    assert report[0] == "samples 1,992"
    assert report[report.index("classes 1,000") + 1 :] == [
        "empty 0 with label 0, c0",
        "0 with label 1, c1",
        "0 with label 2, c2",
        "and 2 more",
        "smallest 1 with label 9, c9",
        "median 2",
        "largest 5 with label 7, c7",
        "bad files none",
    ]


def test_check_takes_a_manifests_options(daemon, tmp_path):
    (tmp_path / "photos").mkdir()
    upright = picture(30, 20).getexif()
    upright[0x0112] = 6
    (tmp_path / "photos/a.jpg").write_bytes(encode(picture(30, 20), exif=upright))
    (tmp_path / "list.csv").write_text("id,file,kind\n1,a.jpg,cat\n2,a.jpg,dog\n3,gone.jpg,dog\n")
    options = ["--root", ".", "--columns", "1,kind", "--classes", "dog,cat", "--exif"]
    checked = daemon.stokerctl("check", "../list.csv", *options, cwd=tmp_path / "photos")
    report = lines(checked, status=1)
    assert {"pixels all 20x30", "1 with label 0, dog", "1 with label 1, cat"} <= set(report)
    assert "gone.jpg: " in report[-1]


def test_several_shards_are_one_dataset(daemon, tmp_path):
    shards = [tmp_path / f"{number}.tar" for number in range(3)]
    for number, path in enumerate(shards):
        write_tar(path, [(f"{number}.jpg", PHOTO), (f"{number}.cls", b"%d" % (number > 0))])
    report = lines(daemon.stokerctl("check", *shards))
    assert {"samples 3", "1 with label 0", "2 with label 1"} <= set(report)
    assert "indexed 3" in lines(daemon.stokerctl("warm", *shards))


def test_arrays(daemon, tmp_path):
    path = tmp_path / "arrays.npz"
    np.savez(path, x=np.zeros((10_001, 2, 3), np.float32), y=np.arange(10_001) % 2 * 8 - 1)
    assert lines(daemon.stokerctl("check", path)) == [
        "samples 10,001",
        "field x: float32 [N, 2, 3]",
        "field y: int64 [N]",
        "values 2 different, from -1 to 7",
        "5,001 with label -1",
        "5,000 with label 7",
    ]
    assert "none is needed" in lines(daemon.stokerctl("warm", path))[-1]


def test_after_warm_a_loader_has_only_index_hits(daemon, folder):
    with Daemon() as warmed:
        report = lines(warmed.stokerctl("warm", folder))
        assert report[:2] == ["samples 50", "indexed 50"]
        assert re.fullmatch(rf"index [\d.]+ KiB, kept by the stokerd at {warmed.socket}", report[2])
        assert lines(warmed.stokerctl("warm", folder))[:2] == report[:2]
        with warmed.loader(folder, RECIPE, route="gpu") as loader:
            got, stats = one_pass(loader), loader.stats()
    assert got == passes(daemon, folder, RECIPE, route="cpu")
    assert stats["index"]["hits"] == stats["samples"] >= 50
    assert stats["index"]["built"] == 0


def test_warm_counts_what_it_cannot_index(tmp_path):
    others = [encode(picture(20, 20), "PNG"), encode(picture(20, 20), progressive=True)]
    source = write_folder(tmp_path, [PHOTO] * 300 + others + [b"", b"text", b""])
    with Daemon(config="twin_size = 0") as without_twins:
        report = lines(without_twins.stokerctl("warm", source))
    assert report[3].startswith("no room for 2 twins")
    assert report[:3] + report[4:5] == [
        "samples 305",
        "indexed 300",
        "not indexed 2, which will be decoded on the CPU",
        "bad files at least 3; stokerctl check finds and names them all",
    ]


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"cache_dir": "/dev/null/cache"}, "set cache_dir to a writable folder"),
        ({"config": "index_size = 0"}, "raise index_size"),
        ({"config": "index_size = 8K"}, "raise index_size"),
    ],
)
def test_warm_fails_if_the_index_cannot_be_kept(folder, settings, remedy):
    with Daemon(**settings) as daemon:
        done = daemon.stokerctl("warm", folder)
    assert done.returncode == 1
    assert remedy in done.stderr
    assert "indexed 50" not in " ".join(done.stdout.split())


@pytest.mark.skipif(os.path.exists("/run/stoker/stoker.sock"), reason="the service would answer")
def test_with_no_daemon_it_starts_the_one_beside_it(folder, tmp_path):
    done = run(shutil.which("stokerctl"), "warm", folder, env={"HOME": str(tmp_path), "PATH": ""})
    assert "in your own cache" in lines(done)[2]
    assert len(list((tmp_path / ".cache/stoker").iterdir())) == 1


@contextlib.contextmanager
def on_a_terminal(*command):
    """Yields the process, and a function that waits for a pattern on its stderr."""
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def showing(pattern):
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(screen, 1 << 16))
        return re.search(pattern, shown)

    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=terminal,
        text=True,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process, lambda pattern: wait_until(lambda: showing(pattern))
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)


@pytest.mark.parametrize("command", ["check", "warm"])
def test_ctrl_c_erases_the_bar_and_reports_so_far(daemon, tmp_path, command):
    (tmp_path / "a.jpg").write_bytes(jpeg(picture(400, 400)))
    (tmp_path / "list.txt").write_text("a.jpg 0\n" * 300_000)
    arguments = ["--socket", daemon.socket, command, tmp_path / "list.txt"]
    with on_a_terminal("stokerctl", *arguments) as (process, wait_for):
        wait_for(rb"\[[# ]+\] [\d,]+/300,000  [\d,]+/s  [\d:]+ left  0 bad")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
        assert "300,000, but this stopped after the first" in process.stdout.read()
        wait_for(rb"\r\x1b\[K\Z")
    wait_until(lambda: process.pid not in daemon.pids("jobs"))


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["check"], 2, "name a dataset"),
        (["warm", ".", "--json"], 2, "'--json' is no option; see stokerctl warm --help"),
        (["check", "-xy", "."], 2, "'-x' is no option"),
        (["check", ".", "--root"], 2, "'--root' needs a value"),
        (["check", ".", "--classes", "a,,b"], 2, "has an empty name"),
        (["check", "absent"], 1, "'absent'"),
        (["warm", "."], 1, "cannot use the dataset"),
    ],
)
def test_mistake(daemon, tmp_path, arguments, code, message):
    refused = daemon.stokerctl(*arguments, cwd=tmp_path)
    assert (refused.returncode, refused.stdout) == (code, "")
    assert message in refused.stderr


def test_each_command_has_its_help():
    commands = re.findall(r"^  (\w+) ", run("stokerctl", "--help").stdout, re.MULTILINE)
    assert {"status", "check", "warm"} <= set(commands)
    for command in commands:
        assert run("stokerctl", command, "--help").stdout.startswith(f"Usage: stokerctl {command} ")
