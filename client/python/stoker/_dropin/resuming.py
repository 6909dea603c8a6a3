"""Going on from a place in mid-pass, by listing the pass again and passing over what is behind."""

import warnings
import zlib

from stoker import _ranks
from stoker._dropin.maker import Maker
from stoker._dropin.reading import Reading
from stoker._dropin.settings import Settings
from stoker._dropin.state import Begun, State
from stoker._engine.orders import PacedOrder
from stoker._engine.passes import Place, Run
from stoker._engine.windows import Indices
from stoker._errors import InvalidArgument, SourceError


def can_resume(settings: Settings) -> bool:
    """Of a pass that torch's workers make."""
    return settings.keywords.fallback == "auto" and settings.has_numbered_batches()


def warn_of_restart() -> None:
    warnings.warn(
        'stoker: a loader with an IterableDataset, in_order=False or fallback="python" cannot '
        "resume in mid-epoch, so that epoch begins again; save the state at the end of an epoch",
        stacklevel=3,
    )


def warn_of_another_ranks_seed(settings: Settings, saved: State) -> None:
    """Ranks that only their seeds kept apart would all list the same samples from here on."""
    own, other = _ranks.launched_share().rank, saved.rank
    in_mid_pass = isinstance(saved.place, Place)
    if own != other and saved.outset.seeds_samplers_otherwise(settings, with_default=in_mid_pass):
        warnings.warn(
            f"stoker: rank {own} has loaded the state of rank {other}, whose sampler had another "
            "seed, so both may now get the same samples; save and load a state for each rank, or "
            "divide the data with a DistributedSampler",
            stacklevel=3,
        )


def catch_up(
    order: PacedOrder, maker: Maker, reading: Reading | None, start: Place, saved: Place
) -> Run:
    """The pass that has just begun at `start`, once it has got as far as `saved`."""
    begun, old_rows = start.outset, None
    if saved.outset.version == 1 and reading and begun.dataset:
        dataset, old_rows = reading.identity_in_version_1()
        begun = begun._replace(dataset=dataset)
    _check_same_data(begun, saved.outset)

    reached, old_checksum = start, 0
    while reached.batches < saved.batches and order.has(reached.batches):
        maker.pass_over(reached.batches)
        if old_rows is not None:
            old_checksum = _with_rows(old_checksum, old_rows, order.indices(reached.batches))
        order.top_up(reached.batches)
        reached = order.after(reached)

    checksum = (reached.checksum or 0) if old_rows is None else old_checksum
    # Only the rank that saved it can compare, and a checkpoint often holds only rank 0's.
    can_compare = saved.outset.rank == begun.rank and (
        saved.outset.version > 1 or old_rows is not None
    )
    return Run(order, maker, reached, can_compare and checksum != (saved.checksum or 0))


def _with_rows(checksum: int, rows: Indices, indices: Indices) -> int:
    """A state of version 1 has the checksum of the rows, and not of the indices."""
    return zlib.crc32(rows.take(indices, mode="wrap").data, checksum)


def _check_same_data(own: Begun, saved: Begun) -> None:
    if own.dataset and saved.dataset and own.dataset != saved.dataset:
        raise SourceError(
            "the dataset has changed since the state was saved in mid-epoch; put it back as it "
            "was, and seed any random_split"
        )
    if own.world_size != saved.world_size:
        raise InvalidArgument(
            f"the state was saved in mid-epoch with world_size {saved.world_size}, and a "
            f"sampler lists other samples with {own.world_size}; resume from the end of an "
            "epoch, or use stoker.Loader with shard="
        )
