"""Storage that keeps its readers waiting."""

from support.installed import preloading


def slow_disk(folder, milliseconds):
    """The environment for a Daemon whose every read of a file takes this long."""
    return preloading("slow_disk", folder) | {"SLOW_DISK_MS": str(milliseconds)}
