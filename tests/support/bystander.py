"""A job that must not notice what happens to another."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from support.batches import one_pass
from support.reference import training


@contextmanager
def reading_unchanged_bytes(loader, expected, pause=0):
    """Reads epoch 0 again and again in a thread: during the block, and once after it."""
    done = threading.Event()

    def read():
        while not done.wait(pause):
            assert one_pass(loader, epoch=0) == expected
        assert one_pass(loader, epoch=0) == expected

    with ThreadPoolExecutor() as threads:
        reader = threads.submit(read)
        try:
            yield
        finally:
            done.set()
        reader.result()


@contextmanager
def bystander(daemon, folder, **options):
    with (
        daemon.loader(folder, training(16), batch_size=25, **options) as loader,
        reading_unchanged_bytes(loader, one_pass(loader), pause=0.05),
    ):
        yield
