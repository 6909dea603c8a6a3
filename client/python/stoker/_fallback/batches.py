"""Passes over a torch DataLoader, with their tensors on the device."""

import copy
import os
import time
import weakref
from collections import Counter
from collections.abc import Iterator
from typing import Any, Self

import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import DataLoader

from stoker import _arguments, _native, _programs
from stoker._errors import InvalidArgument
from stoker._fallback.collate import BUFFER_UNIT, Description, StagingCollate
from stoker._fallback.tensors import Place, is_dense, map_leaves
from stoker._fallback.uploader import Uploader

_TALLIES = ("direct_batches", "copied_batches", "bytes")


class _Uploaders:
    """Lends each pass an uploader, and keeps one between passes, as pinning memory is slow."""

    def __init__(self, device: torch.device, **job_options: bytes | int) -> None:
        self.device = device
        self.tally: Counter[str] = Counter()
        self._job_options = job_options
        self._latest = self._open(BUFFER_UNIT)
        self._latest_is_lent = self._closed = False

    def latest(self) -> Uploader:
        if self._latest.closed:
            self._latest = self._open(self._latest.buffer_size)
            self._latest_is_lent = False
        return self._latest

    def lend(self) -> Uploader:
        self.latest()
        if self._latest_is_lent:
            self._latest = self._open(self._latest.buffer_size)
        self._latest_is_lent = True
        return self._latest

    def take_back(self, uploader: Uploader) -> None:
        if uploader is self._latest and not self._closed:
            self._latest_is_lent = False
        else:
            uploader.close()

    def close(self) -> None:
        """A pass may outlive its loader, and then closes its own uploader."""
        self._closed = True
        if not self._latest_is_lent:
            self._latest.close()

    def _open(self, size: int) -> Uploader:
        options = {"device": str(self.device), **self._job_options}
        return Uploader(
            lambda size: _native.Job(buffer_size=size, **options), size, self.device, self.tally
        )


class PythonBatches:
    """Each pass gives what a pass over `torch_loader` would, with dense tensors on `device`."""

    def __init__(
        self,
        torch_loader: DataLoader[Any],
        *,
        device: torch.device,
        prefetch: int,
        socket: bytes | None,
    ) -> None:
        self._torch_loader = torch_loader
        outstanding = torch_loader.num_workers * (torch_loader.prefetch_factor or 0)
        self._uploaders = _Uploaders(
            device,
            buffers=outstanding + 2,  # torch asks for another batch before one is claimed
            prefetch=_arguments.prefetch(prefetch),
            socket=socket or b"",
            stokerd=os.fsencode(_programs.find("stokerd")),
        )
        self._passes: weakref.WeakSet[_Pass] = weakref.WeakSet()
        self._persistent: _Pass | None = None
        self._finish = weakref.finalize(self, self._uploaders.close)

    def __len__(self) -> int:
        return len(self._torch_loader)

    def __iter__(self) -> Iterator[Any]:
        self._check_open()
        if self._persistent is not None and self._persistent.close.alive:
            self._persistent.restart()
            return self._persistent
        begun = _Pass(self._torch_loader, self._uploaders)
        self._passes.add(begun)
        if self._torch_loader.persistent_workers:
            self._persistent = begun
        return begun

    def stats(self) -> dict[str, Any]:
        """The newest job's entry in `stokerctl status --json`, and "python": totals of all."""
        self._check_open()
        totals = {name: self._uploaders.tally[name] for name in _TALLIES}
        return {**self._uploaders.latest().status(), "python": totals}

    def close(self) -> None:
        """Ends the workers and the jobs. Batches stay valid."""
        for begun in list(self._passes):
            begun.close()
        self._finish()

    def _check_open(self) -> None:
        if not self._finish.alive:
            raise InvalidArgument("the loader is closed; make a new one")


class _Pass:
    """One of torch's iterators. Like it, it can go on after an error in the dataset."""

    def __init__(self, torch_loader: DataLoader[Any], uploaders: _Uploaders) -> None:
        self._uploaders = uploaders
        self._uploader = uploaders.lend()
        self._loader = copy.copy(torch_loader)
        self._loader.collate_fn = StagingCollate(
            torch_loader.collate_fn, self._uploader.workers_end
        )
        self._loader.pin_memory = False
        self._loader._iterator = None
        try:
            self._descriptions = iter(self._loader)
        except BaseException:
            self._uploader.close()
            raise
        self._ended = self._failed = False
        self.close = weakref.finalize(self, _stop, os.getpid(), self._descriptions, self._uploader)

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._descriptions)

    def __next__(self) -> Any:
        if self._ended:
            raise StopIteration
        if not self.close.alive:
            raise InvalidArgument("this pass was interrupted or its loader closed; begin a new one")
        asked = time.monotonic_ns()
        try:
            description = next(self._descriptions)
        except StopIteration:
            self._end()
            raise
        except BaseException:
            self._failed = True
            raise
        self._uploader.note_wait(time.monotonic_ns() - asked)
        return self._on_device(description)

    def restart(self) -> None:
        """For persistent workers."""
        self._ended = False
        try:
            iter(self._loader)
        except BaseException:
            self.close()
            raise

    def _end(self) -> None:
        self._ended = True
        if self._loader.persistent_workers:
            return
        if self._failed:  # a worker may have died with a buffer
            self.close()
        else:
            self.close.detach()
            self._uploaders.take_back(self._uploader)

    def _on_device(self, description: Description) -> Any:
        staged: dict[Place, torch.Tensor] = {}
        if description.ticket is not None:
            try:
                tensors = self._uploader.claim(description.ticket, description.places)
            except BaseException:
                self.close()
                raise
            staged = dict(zip(description.places, tensors, strict=True))

        def restore(leaf: Any) -> Any:
            if isinstance(leaf, Place):
                return staged[leaf]
            if is_dense(leaf) or isinstance(leaf, PackedSequence):
                return leaf.to(self._uploaders.device)
            return leaf

        return map_leaves(restore, description.batch)


def _stop(owner: int, descriptions: Any, uploader: Uploader) -> None:
    if os.getpid() != owner:
        return
    try:
        if hasattr(descriptions, "_shutdown_workers"):
            descriptions._shutdown_workers()  # now, though a traceback may keep the iterator
    finally:
        uploader.close()
