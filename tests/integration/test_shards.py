"""WebDataset's tar shards, written by tarfile, give what Pillow makes of their members."""

import bz2
import gzip
import io
import lzma
import os
import subprocess
import tarfile

import numpy as np
import pytest
import stoker
import torch
from PIL import Image
from support.batches import indices, one_pass, passes
from support.images import encode, jpeg, picture
from support.reference import replay, training
from support.shards import write_tar
from torchvision import transforms as T

pytestmark = pytest.mark.filterwarnings("error")

PHOTOS = [jpeg(picture(24, 16, seed)) for seed in range(6)]


def members(*numbers, key="{}"):
    """Sample n is PHOTOS[n], and has the label n."""
    pairs = [(("jpg", PHOTOS[n]), ("cls", b"%d" % n)) for n in numbers]
    return [
        (f"{key.format(n)}.{extension}", content)
        for n, pair in zip(numbers, pairs, strict=True)
        for extension, content in pair
    ]


def decoded(data, transform=None, params=None):
    return replay(transform, Image.open(io.BytesIO(data)).convert("RGB"), params)


def read(daemon, source, **options):
    """The labels of one pass, having checked that each came with its own photo."""
    with daemon.loader(source, batch_size=4, **options) as loader:
        labels = []
        for images, batch_labels in loader:
            expected = [decoded(PHOTOS[label]) for label in batch_labels]
            assert torch.equal(images, torch.stack(expected))
            labels += batch_labels.tolist()
        return labels


def test_a_shuffle_mixes_all_shards(daemon, device, tmp_path, route):
    files = [jpeg(picture(70 + i, 90 - i, seed=i)) for i in range(40)]
    files[7] = encode(picture(50, 60), "PNG")
    for shard in range(4):
        contents = []
        for key in range(10):
            number = shard * 10 + key
            contents += [(f"{key}.cls", b"%d" % number), (f"{key}.jpg", files[number])]
        write_tar(tmp_path / f"{shard}.tar", contents)

    transform = training(32)
    options = {"batch_size": 10, "shuffle": True, "route": route, "device": device}
    with daemon.loader(tmp_path / "*.tar", transform, **options) as loader:
        assert list(loader.fields) == ["image", "label"]
        for _ in range(2):  # the second pass uses what the first learnt of each member
            seen = []
            for images, labels in loader:
                last = loader.last
                assert labels.tolist() == list(last.indices)
                assert len({index // 10 for index in last.indices}) > 1
                for got, index, params in zip(images.cpu(), last.indices, last.params, strict=True):
                    assert torch.equal(got, decoded(files[index], transform, params))
                seen += last.indices
            assert sorted(seen) == list(range(40))


def test_ways_to_name_shards(daemon, tmp_path):
    shards = [write_tar(tmp_path / f"s-{8 + n:02}.tar", members(n, n + 3)) for n in range(3)]
    (tmp_path / "s-08.tar.json").write_text("{}")
    (tmp_path / "._s-08.tar").write_bytes(b"\0\5\26\7")
    for source in (tmp_path, shards, tmp_path / "s-*.tar", tmp_path / "s-{08..10}.tar"):
        assert read(daemon, source) == [0, 3, 1, 4, 2, 5]
    assert read(daemon, shards[1]) == [1, 4]
    assert read(daemon, [shards[2], shards[0]]) == [2, 5, 0, 3]
    assert read(daemon, f"{shards[2]}::{shards[0]}") == [2, 5, 0, 3]


@pytest.mark.parametrize("format", ["USTAR", "GNU", "PAX"])
@pytest.mark.parametrize(
    "key", ["./v1.0/{}", "d" * 120 + "/" + "k" * 80 + "{}", "猫 \n/é{}", "caf\udce9{}"]
)
def test_formats_and_names(daemon, tmp_path, format, key):
    contents = members(2, 0, 1, key=key)
    path = write_tar(tmp_path / "a.tar", contents, getattr(tarfile, f"{format}_FORMAT"))
    assert read(daemon, path) == [2, 0, 1]


def test_members_are_grouped_by_key_wherever_they_lie(daemon, tmp_path):
    contents = members(2, 0, key="a/{}") + members(1, key="b/0")
    assert read(daemon, write_tar(tmp_path / "a.tar", contents[::2] + contents[::-2])) == [2, 0, 1]


def test_a_key_does_not_span_shards(daemon, tmp_path):
    write_tar(tmp_path / "a.tar", members(0, 1)[:3])
    write_tar(tmp_path / "b.tar", members(1, 2)[1:])
    with pytest.raises(stoker.SourceError, match=r"'1' in 'a.tar' has no 'cls', only 'jpg'"):
        daemon.loader(tmp_path)


def test_joined_tars_are_read_to_the_end(daemon, tmp_path):
    parts = [write_tar(tmp_path / "a.tar", members(n)).read_bytes() for n in range(2)]
    (tmp_path / "a.tar").write_bytes(b"".join(parts))
    assert read(daemon, tmp_path) == [0, 1]


def test_clutter_is_passed_over(daemon, tmp_path):
    names = ["._0.jpg", "._0.cls", ".DS_Store", "Thumbs.db", "LICENSE", "0.json"]
    names += ["__meta__/9.jpg", "__MACOSX/9.jpg", "a/@eaDir/0.jpg/thumb.jpg"]
    clutter = [(name, b"junk") for name in names] + [("9.jpg", {"type": tarfile.DIRTYPE})]
    assert read(daemon, write_tar(tmp_path / "a.tar", clutter + members(0, 1))) == [0, 1]
    with pytest.warns(UserWarning, match="ignored 1 key.*'README.md' in 'b.tar'"):
        path = write_tar(tmp_path / "b.tar", [("README.md", b""), *members(0)])
        assert read(daemon, path) == [0]


@pytest.mark.parametrize("extension", ["CLS", "cls2", "class", "index", "id"])
def test_labels_as_people_write_them(daemon, tmp_path, extension):
    contents = []
    for n, text in enumerate([b"0\n", b" 1\r\n", b"002", b"\xef\xbb\xbf3", b"\t+4"]):
        contents += [(f"{n}.JPEG", PHOTOS[n]), (f"{n}.{extension}", text)]
    assert read(daemon, write_tar(tmp_path / "a.tar", contents)) == [0, 1, 2, 3, 4]


def test_samples_without_labels_give_images_alone(daemon, tmp_path):
    path = write_tar(tmp_path / "a.tar", [("0.jpg", PHOTOS[0]), ("0.txt", b"a caption")])
    with daemon.loader(path) as loader:
        [(images,)] = loader
        assert torch.equal(images[0], decoded(PHOTOS[0]))


def test_a_first_shard_without_labels_does_not_hide_the_rest(daemon, tmp_path):
    write_tar(tmp_path / "a.tar", members(0, 1)[::2])
    write_tar(tmp_path / "b.tar", members(2))
    with pytest.raises(stoker.SourceError, match=r"sample '0' in 'a.tar' has no 'cls'"):
        daemon.loader(tmp_path)
    with pytest.warns(UserWarning, match="left out 2 sample"):
        assert read(daemon, tmp_path, on_error="skip") == [2]


def test_columns_choose_members(daemon, tmp_path, route):
    first = {"png": PHOTOS[5], "jpg": PHOTOS[0], "seg.png": PHOTOS[1], "cls": b"7", "id": b"-1"}
    second = {"png": PHOTOS[2], "seg.png": PHOTOS[3], "id": b"12345678901"}
    contents = [(f"{n}.{e}", data) for n, s in enumerate([first, second]) for e, data in s.items()]
    columns, transform = ["jpg;png", "id", ".seg.png"], training(8)
    path = write_tar(tmp_path / "a.tar", contents)
    with daemon.loader(path, transform, batch_size=2, columns=columns, route=route) as loader:
        images, ids, segments = next(iter(loader))
        assert list(loader.fields) == columns
        assert ids.tolist() == [-1, 12345678901]
        for n, params in enumerate(loader.last.params):
            assert torch.equal(images[n], decoded(PHOTOS[2 * n], transform, params))
            assert torch.equal(segments[n], decoded(PHOTOS[2 * n + 1], transform, params))


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_shard_needs_no_extension(daemon, tmp_path, format):
    assert read(daemon, write_tar(tmp_path / "shard-0", members(2, 1), format)) == [2, 1]


def test_a_member_can_be_a_mask(daemon, tmp_path, route):
    mask = picture(24, 16).quantize(5)
    path = write_tar(tmp_path / "a.tar", [("0.jpg", PHOTOS[0]), ("0.seg.png", encode(mask, "PNG"))])
    flip = T.Compose([T.RandomHorizontalFlip(1), T.ToTensor()])
    with daemon.loader(path, flip, columns=["jpg", "mask:seg.png"], route=route) as loader:
        _, masks = next(iter(loader))
    assert masks.dtype == torch.int64
    assert masks.tolist() == [np.asarray(mask)[:, ::-1].tolist()]


def test_classes_name_the_labels(daemon, tmp_path):
    with daemon.loader(write_tar(tmp_path / "a.tar", members(1)), classes=["b", "a"]) as loader:
        assert loader.classes == ["b", "a"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["jpg", "json"], "'json' members, but stoker reads only images and whole numbers"),
        (["jpg;npy"], "'npy' members"),
        (["jpg;cls"], "all images or all labels"),
        (["jpg", "mask:cls"], "must name images"),
        ([0], "must be a list of 1 to 16 extensions"),
        (["jpg"] * 17, "must be a list of 1 to 16 extensions"),
        (["webp"], "no member that 'columns' names, only members such as '0.jpg' in 'a.tar'"),
    ],
)
def test_bad_columns_are_named(daemon, tmp_path, columns, message):
    with pytest.raises(stoker.Error, match=message):
        daemon.loader(write_tar(tmp_path / "a.tar", members(0)), columns=columns)


IMAGE, LABEL = members(1, key="x/b")
FAULTS = {
    "has no 'cls', only 'jpg', 'id'": [IMAGE, ("x/b.id", b"1")],
    "has no 'image', only 'cls'": [LABEL],
    "has 'JPG' twice": [IMAGE, LABEL, ("x/b.JPG", PHOTOS[2])],
    "has two images, 'jpg' and 'png'": [IMAGE, LABEL, ("x/b.png", PHOTOS[2])],
    "has a link for its 'jpg'": [("x/b.jpg", {"type": tarfile.SYMTYPE, "to": "../0.jpg"}), LABEL],
    "has a link for its 'cls'": [IMAGE, ("x/b.cls", {"type": tarfile.LNKTYPE, "to": "0.cls"})],
    "has 'cat' in its 'cls'": [IMAGE, ("x/b.cls", b"cat")],
    "has '1.5' in its 'cls'": [IMAGE, ("x/b.cls", b"1.5")],
    "has '' in its 'cls'": [IMAGE, ("x/b.cls", b"")],
    "has '1' in its 'cls'": [IMAGE, ("x/b.cls", "12".encode("utf-16-le"))],
    "has '9+' in its 'cls'": [IMAGE, ("x/b.cls", b"9" * 20)],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_sample_is_named(daemon, tmp_path, fault):
    path = write_tar(tmp_path / "a.tar", members(0) + FAULTS[fault] + members(2))
    message = f"sample 'x/b' in 'a.tar' {fault}"
    with pytest.raises(stoker.SourceError, match=message):
        daemon.loader(path)
    with pytest.warns(UserWarning, match=f"left out 1 sample.*{message}") as caught:
        assert read(daemon, path, on_error="skip") == [0, 2]
    assert len(caught) == 1


def test_a_bad_image_is_named_with_its_shard(daemon, tmp_path, route):
    path = write_tar(tmp_path / "a.tar", [("b.jpg", PHOTOS[1][:-40]), ("b.cls", b"1"), *members(2)])
    with pytest.raises(stoker.SampleError, match=r"a\.tar.*b\.jpg|b\.jpg.*a\.tar"):
        passes(daemon, path, None, route=route)
    assert indices(passes(daemon, path, None, route=route, on_error="skip")) == [1]


def place_of(path, name):
    with tarfile.open(path) as tar:
        return tar.getmember(name)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda data, at: data[: at + 600], "is cut short at offset {cut}, inside '2.jpg'"),
        (lambda data, at: data[: at + 100], "is cut short or damaged in the header at offset {at}"),
        (lambda data, at: data[:at] + b"?" + data[at + 1 :], ".* damaged .* at offset {at}"),
    ],
    ids=["cut in a member", "cut in a header", "bad checksum"],
)
def test_a_broken_shard_is_named(daemon, tmp_path, harm, message):
    path = write_tar(tmp_path / "a.tar", members(0, 1, 2))
    write_tar(tmp_path / "b.tar", members(3))
    at = place_of(path, "2.jpg").offset
    path.write_bytes(harm(path.read_bytes(), at))
    message = "'a.tar' " + message.format(at=at, cut=at + 600)
    with pytest.raises(stoker.SourceError, match=message):
        daemon.loader(tmp_path)
    with pytest.warns(UserWarning, match=message):
        assert read(daemon, tmp_path, on_error="skip") == [0, 1, 3]


def long_shard(path):
    """Samples 0, 1 and 2, with enough between them that their loss is more than tar's padding."""
    notes = {n: (f"{n}.txt", b"x" * 20_000) for n in range(3)}
    return write_tar(path, [each for n in range(3) for each in (*members(n), notes[n])])


def zero(path, start, end=None):
    data = bytearray(path.read_bytes())
    data[start:end] = bytes(len(data[start:end]))
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("harm", "message", "kept"),
    [
        (lambda path: zero(path, 0), "of zeros at offset 0", []),
        (lambda path: zero(path, place_of(path, "1.jpg").offset_data + 9), "inside '1.jpg'", [0]),
    ],
    ids=["all", "from within a member"],
)
def test_zeros_from_an_interrupted_download_are_named(daemon, tmp_path, harm, message, kept):
    harm(long_shard(tmp_path / "a.tar"))
    write_tar(tmp_path / "b.tar", members(3))
    with pytest.raises(stoker.SourceError, match=f"'a.tar' .*{message}"):
        daemon.loader(tmp_path)
    with pytest.warns(UserWarning, match=f"'a.tar' .*{message}"):
        assert read(daemon, tmp_path, on_error="skip") == [*kept, 3]


@pytest.mark.parametrize(("until", "kept"), [(None, [0]), ("2.jpg", [0, 2])])
def test_zeros_in_place_of_whole_samples_fail_a_check(daemon, tmp_path, until, kept):
    path = long_shard(tmp_path / "a.tar")
    zero(path, place_of(path, "1.jpg").offset, until and place_of(path, until).offset)
    with pytest.warns(UserWarning, match="may have lost samples: 'a.tar' has .* of zeros"):
        assert read(daemon, path) == kept
    checked = daemon.stokerctl("check", path)
    assert checked.returncode == 1
    assert "may have lost samples" in checked.stdout


@pytest.mark.parametrize(
    ("extend", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes() + b"x" * 999), "no tar file"),
        (lambda path: os.truncate(path, 50 << 30), "has over 1.0 MiB of zeros"),
    ],
    ids=["bytes", "50 GiB of zeros"],
)
def test_what_follows_the_end_draws_a_warning(daemon, tmp_path, extend, message):
    path = long_shard(tmp_path / "a.tar")
    extend(path)
    with pytest.warns(UserWarning, match=f"may have lost samples: 'a.tar' .*{message}"):
        assert read(daemon, path) == [0, 1, 2]
    assert daemon.stokerctl("check", path).returncode == 1


@pytest.mark.parametrize("blocks", [1, 20, 128, 2048])
def test_tars_own_padding_is_no_loss(daemon, tmp_path, blocks):
    for name, content in members(0, 1):
        (tmp_path / name).write_bytes(content + bytes(4 if name == "1.jpg" else 0))
    command = ["tar", "-b", str(blocks), "-cf", "-"]
    parts = [
        subprocess.check_output([*command, f"{n}.cls", f"{n}.jpg"], cwd=tmp_path) for n in "01"
    ]
    (tmp_path / "a.tar").write_bytes(b"".join(parts))
    assert read(daemon, tmp_path / "a.tar") == [0, 1]


def test_a_refusal_names_every_shard_to_fetch(daemon, tmp_path):
    write_tar(tmp_path / "1.tar", members(0))
    for number in (0, 2, 3):
        (tmp_path / f"{number}.tar").touch()
    with pytest.raises(
        stoker.SourceError, match=r"'0.tar' is empty; also damaged: '2.tar', '3.tar'"
    ):
        daemon.loader(tmp_path)
    with pytest.raises(stoker.SourceError, match=r"2 of the 6 files .*/4.tar', '.*/5.tar'"):
        daemon.loader(tmp_path / "{0..5}.tar")


@pytest.mark.parametrize(
    ("name", "contents", "message", "is_loss"),
    [
        ("s03.tar", members(2), "there is no 's02.tar'", True),
        ("s02.tar.part", members(2), "'s02.tar.part'", True),
        ("s02.tar", [], "hold no samples, such as 's02.tar'", True),
        ("s02.tar", [*members(2), ("3.json", b"{}")], "ignored 1 key.*'3.json'", True),
        ("s02.tar", [*members(2), ("003", PHOTOS[3])], "no extension, such as '003'", True),
        ("s02.tar", [*members(2), ("2.b.jpg", PHOTOS[3])], "first dot, such as '2.b.jpg'", False),
        ("s01 (1).tar", members(1), "second download", False),
    ],
)
def test_what_shards_may_lack_is_named(daemon, tmp_path, name, contents, message, is_loss):
    for shard, each in {"s00.tar": members(0), "s01.tar": members(1), name: contents}.items():
        write_tar(tmp_path / shard, each)
    for source in (tmp_path, tmp_path / "*.tar"):
        with pytest.warns(UserWarning, match=message):
            daemon.loader(source).close()
    assert daemon.stokerctl("check", tmp_path).returncode == is_loss


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(("form", "total"), [("s-{:02}-of-03.tar", 3), ("s-{}-of-11.tar", 11)])
def test_shards_that_name_their_total_must_all_be_there(daemon, tmp_path, form, total, first):
    paths = [write_tar(tmp_path / form.format(first + i), members(0)) for i in range(total)]
    for source in (tmp_path, paths[1:], paths[-1]):
        daemon.loader(source).close()
    for path in (paths[0], paths[-1]):
        path.unlink()
        with pytest.warns(UserWarning, match=r"there is no 's-\d+-of-"):
            daemon.loader(tmp_path).close()
        assert daemon.stokerctl("check", tmp_path).returncode == 1
        write_tar(path, members(0))


def test_a_cut_between_samples_draws_a_warning(daemon, tmp_path):
    path = write_tar(tmp_path / "a.tar", members(0, 1))
    path.write_bytes(path.read_bytes()[: place_of(path, "1.jpg").offset])
    with pytest.warns(UserWarning, match="may be cut short, such as 'a.tar'"):
        assert read(daemon, path) == [0]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("a.tar.gz", gzip.compress, "'a.tar.gz' is compressed with gzip.*decompress it"),
        ("a.tar", gzip.compress, "'a.tar' is compressed with gzip"),
        ("a.tbz2", bz2.compress, "compressed with bzip2"),
        ("a.tar.xz", lzma.compress, "compressed with xz"),
        ("a.tar", lambda data: b"<html>Not Found</html>", "'a.tar' is a web page"),
        ("a.tar", lambda data: b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("a.tar", lambda data: b"Not Found", "'a.tar' is not a tar file"),
        ("a.tar", lambda data: b"", "'a.tar' is empty"),
        ("a.tar", lambda data: bytes(len(data)), "no samples; expected members such as"),
    ],
)
def test_what_is_no_plain_tar_is_refused(daemon, tmp_path, name, change, message):
    path = write_tar(tmp_path / name, members(0))
    path.write_bytes(change(path.read_bytes()))
    for source in (path, tmp_path):
        with pytest.raises(stoker.Error, match=message):
            daemon.loader(source, on_error="skip")


@pytest.mark.parametrize("format", ["gnu", "pax"])
def test_a_sparse_member_is_refused(daemon, tmp_path, format):
    with open(tmp_path / "0.jpg", "wb") as file:
        file.write(PHOTOS[0])
        file.truncate(1 << 20)
    command = ["tar", "--sparse", f"--format={format}", "-cf", "a.tar", "0.jpg"]
    subprocess.run(command, cwd=tmp_path, check=True)
    if not place_of(tmp_path / "a.tar", "0.jpg").issparse():
        pytest.skip("this file system has no holes")
    with pytest.raises(stoker.Error, match=r"'a.tar' holds '0.jpg' as a sparse file"):
        daemon.loader(tmp_path / "a.tar")


def test_what_one_job_tolerates_another_does_not(daemon, tmp_path):
    path = write_tar(tmp_path / "a.tar", members(0, 1)[:3])
    with pytest.warns(UserWarning, match="left out 1 sample"):
        tolerant = daemon.loader(path, on_error="skip")
    with tolerant, pytest.raises(stoker.SourceError, match="has no 'cls'"):
        daemon.loader(path)


def test_a_shard_replaced_under_a_job_is_not_read_at_its_old_offsets(daemon, tmp_path, route):
    path = write_tar(tmp_path / "a.tar", members(*range(6)))
    shards = [write_tar(tmp_path / "b.tar", members(0))] * 200 + [path]  # beyond any prefetch
    with daemon.loader(shards, route=route) as loader:
        write_tar(tmp_path / "new", members(*reversed(range(6)))).replace(path)
        with pytest.raises(stoker.Error, match=r"a\.tar.* changed"):
            one_pass(loader)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.npy", "b.npy"], r"fields of stoker\.Arrays"),
        (["a.jpg", "b.gif"], r"list them with stoker\.Files"),
        (["a.csv", "b.csv"], "join the manifests"),
        (["a.txt", "b.tar"], "'a.txt' is not a tar file"),
        (["a/", "b/"], "/a/?' is a folder.*name one folder"),
    ],
)
def test_several_of_another_kind_are_refused_with_the_remedy(daemon, tmp_path, names, message):
    for name in names:
        if name.endswith("/"):
            (tmp_path / name).mkdir()
        else:
            (tmp_path / name).write_text("no shard")
    for source in (tmp_path / "*", [f"{tmp_path}/{name}" for name in names]):
        with pytest.raises(stoker.SourceError, match=message):
            daemon.loader(source)


def test_a_checkpoint_tells_apart_shards_whose_members_have_one_name(daemon, tmp_path):
    shards = [write_tar(tmp_path / f"{n}.tar", [("0.jpg", PHOTOS[n])]) for n in range(2)]
    with daemon.loader(shards) as loader:
        state = loader.state_dict()
    with daemon.loader(shards[::-1]) as loader, pytest.raises(stoker.SourceError):
        loader.load_state_dict(state)
