import signal
from contextlib import closing

import pytest
import torch

pytest.register_assert_rewrite("support", "integration")

from support import site_fs  # noqa: E402
from support.daemon import Daemon  # noqa: E402
from support.images import small_photos  # noqa: E402
from support.twins import Twins  # noqa: E402

# A shell that starts pytest in the background has it ignore Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)
torch.set_num_threads(1)  # on tensors this small, more threads only fight the workers for cores


@pytest.fixture(scope="session")
def daemon():
    """For tests that do the daemon no harm. The others start their own. With a cache, which
    decoder a test reached would depend on the tests before it."""
    with Daemon(config="cache_memory = 0") as running:
        yield running


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Fifty small JPEG files in three classes, not to be changed."""
    return small_photos(tmp_path_factory.mktemp("photos"))


@pytest.fixture
def device():
    """tests/gpu replaces it, and runs the same tests again."""
    return "cpu"


@pytest.fixture(params=["cpu", "gpu"])
def route(request):
    return request.param


@pytest.fixture
def twins(daemon, device):
    with closing(Twins(daemon, device)) as made, torch.random.fork_rng([]):
        yield made


@pytest.fixture(scope="session")
def site_fs_program(tmp_path_factory):
    return site_fs.build(tmp_path_factory.mktemp("site_fs"))
