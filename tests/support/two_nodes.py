"""A machine whose CPUs are in two NUMA nodes, with every GPU on the second."""

import os

import pytest

from support.installed import preloading


def two_nodes(folder):
    """Returns the CPUs of each node, and the environment for a Daemon that believes in them."""
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("two nodes need two CPUs")
    nodes = [set(cpus[: len(cpus) // 2]), set(cpus[len(cpus) // 2 :])]
    for number, node in enumerate(nodes):
        (folder / f"node{number}").mkdir()
        (folder / f"node{number}/cpulist").write_text(",".join(map(str, node)))
    (folder / "gpu_node").write_text("1")
    return nodes, preloading("two_nodes", folder) | {"NUMA_ANSWERS": str(folder)}
