"""What Accelerate does to a loader: it makes it again, shards it, and reads one batch ahead."""

import pytest
import torch
from support.findings import SCRIPTS, findings, torchrun

SCRIPT = SCRIPTS / "with_accelerate.py"
WAYS = {
    **dict.fromkeys(["default", "workers", "split", "seedable", "dispatched"], "decoded"),
    **dict.fromkeys(["hand-written", "iterable", "iterable-sharded"], "carried"),
}
RESUMABLE = [name for name in WAYS if "iterable" not in name]
REMADE = pytest.mark.parametrize(("prepares", "skips"), [(True, 0), (True, 2), (False, 2)])


@pytest.fixture
def accelerated(daemon, folder, device):
    return findings(daemon, folder, device, SCRIPT)[0]


@pytest.fixture(scope="module")
def two_ranks(daemon, folder):
    ranks = findings(daemon, folder, "cpu", *torchrun(), SCRIPT)
    assert len(ranks) == 2
    return ranks


def _assert_as_torch(found, name, device="cpu", reads=True):
    got, expected, made = found["beside torch", name]
    assert got == expected
    assert got["places"] == {(device, device)}
    if "iterable" not in name:  # Accelerate cannot tell the padding of a stream
        assert sorted(got["gathered"]) == sorted([*range(22)] * 2)
    assert made == [WAYS[name] if reads else "nothing"] * 2


def _assert_keywords_hold(found):
    assert found["is_ours"]
    assert found["got"] == found["expected"]
    assert found["last"] == [batch.indices for batch in found["got"]]
    assert (found["dtypes"], found["made"]) == ({torch.float16}, "decoded")


def _assert_resumes(whole, resumed):
    assert len({str(batch) for batch in whole}) == len(whole) == len(resumed) + 1
    assert resumed == {step: whole[step:] for step in resumed}


@pytest.mark.parametrize("name", WAYS)
def test_a_prepared_loader_has_torchs_batches(accelerated, device, name):
    _assert_as_torch(accelerated, name, device)


@REMADE
def test_accelerate_keeps_the_keywords(accelerated, prepares, skips):
    _assert_keywords_hold(accelerated["keywords", prepares, skips])


@pytest.mark.parametrize("name", RESUMABLE)
def test_accelerate_resumes_at_any_step(accelerated, name):
    _assert_resumes(*accelerated["resumed", name])


def test_torchs_loaders_are_left_alone(accelerated):
    found = accelerated["torch's own"]
    assert found == {"kinds": [torch.utils.data.DataLoader] * 4, "checks": [True, True]}


def test_a_samplers_length_is_not_asked_in_mid_pass(accelerated):
    assert accelerated["length drains"] == [3, 2, 1, 0]


def test_last_is_never_another_batchs(accelerated, two_ranks):
    assert [labels == last for labels, last in accelerated["last when dispatched"]] == [True] * 6
    for rank in two_ranks:
        assert [last for _, last in rank["last when dispatched"]] == [None] * 3


@pytest.mark.parametrize("name", WAYS)
def test_torchs_batches_in_two_processes(two_ranks, name):
    _assert_as_torch(two_ranks[0], name)
    _assert_as_torch(two_ranks[1], name, reads=name not in ("dispatched", "iterable"))


@REMADE
def test_the_keywords_in_two_processes(two_ranks, prepares, skips):
    for rank in two_ranks:
        _assert_keywords_hold(rank["keywords", prepares, skips])


def test_our_state_is_not_taken_for_torchdatas(two_ranks):
    assert [rank["older correction"] for rank in two_ranks] == [[[0, 1]], [[2, 3]]]


def test_ranks_never_write_into_one_anothers_saved_state(two_ranks):
    files = {"dl_state_dict.bin", "dl_state_dict.bin.rank0", "dl_state_dict.bin.rank1"}
    for rank in two_ranks:
        assert rank["saved over an open file"] == (True, files)


def test_a_state_that_only_rank_0_saved_outdates_the_others(two_ranks):
    for rank in two_ranks:
        rest, resumed = rank["saved by rank 0"]
        assert resumed == rest and len(rest) == 4


@pytest.mark.parametrize("name", [*RESUMABLE, "seeds by rank"])
def test_resuming_in_two_processes(two_ranks, name):
    for rank in two_ranks:
        _assert_resumes(*rank["resumed", name])
