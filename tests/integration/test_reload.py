"""SIGHUP applies a changed config to a running daemon."""

import signal

import pytest
import stoker
from support.batches import one_pass, passes
from support.daemon import Daemon, wait_until
from support.reference import training

RECIPE = training(16)


def reload(daemon, config):
    """Returns what the daemon logs about it."""
    start = len(daemon.log())
    (daemon.folder / "stoker.conf").write_text(config)
    daemon.process.send_signal(signal.SIGHUP)
    endings = "the config is reloaded", "the old settings stay"
    wait_until(lambda: any(ending in daemon.log()[start:] for ending in endings))
    return daemon.log()[start:]


@pytest.mark.parametrize("setting", ["max_samples = 10", "max_jobs = 1", "pinned_memory = 1K"])
def test_a_new_limit_binds_new_jobs_and_spares_running_ones(daemon, folder, setting):
    name = setting.split()[0]
    expected = passes(daemon, folder, RECIPE)
    with Daemon(workers=1) as own, own.loader(folder, RECIPE) as running:
        assert f"{name} changes from" in reload(own, setting)
        with pytest.raises(stoker.LimitError, match=name):
            passes(own, folder, RECIPE)
        assert one_pass(running) == expected
        reload(own, "")
        assert passes(own, folder, RECIPE) == expected


def test_a_lower_cache_budget_frees_the_caches_that_no_job_uses(folder):
    with Daemon(workers=1) as daemon:
        passes(daemon, folder, RECIPE, route="cpu")
        assert daemon.status()["memory"]["cache"]["used"] > 0
        reload(daemon, "cache_memory = 0")
        wait_until(lambda: daemon.status()["memory"]["cache"]["used"] == 0)


def test_a_bad_file_changes_nothing(folder):
    with Daemon(workers=1, config="max_samples = 10") as daemon:
        said = reload(daemon, "max_samples = 1000\nmax_jobs = many\n")
        assert "the old settings stay in force" in said
        assert "stoker.conf, line 2: max_jobs must be" in said
        with pytest.raises(stoker.LimitError, match="max_samples"):
            passes(daemon, folder, RECIPE)


def test_flags_still_override_and_the_pool_needs_a_restart():
    with Daemon(workers=1) as daemon:
        workers = daemon.pids("workers")
        said = reload(daemon, "workers = 3\ncache_dir = /elsewhere\nmax_workers = 9\n")
        assert said.splitlines() == [
            "stokerd: max_workers stays 4; restart stokerd to make it 9",
            "stokerd: the config is reloaded",
        ]
        assert daemon.pids("workers") == workers
        assert daemon.status()["max_workers"] == 4
