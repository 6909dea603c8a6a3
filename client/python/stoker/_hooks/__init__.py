"""Where a training library would lose a loader's keywords or its place, and stoker steps in.

Each hook is put in when its library is imported, and leaves all other loaders alone.
"""

from functools import cache

from stoker._hooks import accelerate, accelerate_states, lightning
from stoker._hooks.imports import when_imported


@cache
def watch_frameworks() -> None:
    when_imported("accelerate.data_loader", accelerate.keep_loaders_ours)
    when_imported("accelerate.checkpointing", accelerate_states.keep_each_ranks_state)
    for package in ("lightning.pytorch", "pytorch_lightning"):
        when_imported(f"{package}.loops.fit_loop", lightning.resume_between_epochs)
        when_imported(f"{package}.loops.fetchers", lightning.refuse_lent_batches_read_ahead)
