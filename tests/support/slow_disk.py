"""Storage that keeps its readers waiting."""

from support.installed import compile_library


def slow_disk(folder, milliseconds):
    """The environment for a Daemon whose every read of a file takes this long."""
    return {
        "LD_PRELOAD": compile_library("slow_disk.c", folder / "slow_disk.so"),
        "SLOW_DISK_MS": str(milliseconds),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }
