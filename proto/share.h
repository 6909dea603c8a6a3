/* One rank's share of an epoch, on which the daemon and its clients must agree. */
#pragma once

#include <stoker/stoker.h>

#include "base/arith.h"

struct share {
    uint32_t rank, world_size;
    enum stoker_shard shard;
    uint32_t batch_size;
    bool drop_last;
};

/* Of an epoch over `n_rows`, from position `skipped` on. */
static inline uint64_t share_samples(const struct share *share, uint64_t n_rows, uint64_t skipped) {
    uint64_t left = subtract_or_zero(n_rows, skipped), remainder = left % share->world_size;
    bool one_more = share->shard == STOKER_SHARD_PAD      ? remainder > 0
                    : share->shard == STOKER_SHARD_UNEVEN ? remainder > share->rank
                                                          : false;
    return left / share->world_size + one_more;
}

static inline uint64_t share_batches(const struct share *share, uint64_t n_samples) {
    return (n_samples + (share->drop_last ? 0 : share->batch_size - 1)) / share->batch_size;
}
