/* Records that come with more data than a reader wants at once. Twins are kept so.
 *
 *     payload: size of the data (u64) | a checksum (u64) for each block | the caller's part
 *     after the record, in the same segment: the data
 *
 * They have a folder and a budget of their own, and leave a tenth of the disk free. Writes to one
 * file take turns, so a job writes to several segments, its stripes, and the key chooses among
 * them. A record in the job's stripe hides any other, which is how a damaged one is replaced. */
#pragma once

#include "store/store.h"

enum { BULK_BLOCK_SIZE = 4096, MOST_STRIPES = 4 };

/* A record's data. It lasts as long as the payload that it was found with. */
struct bulk {
    struct segment_place place;
    uint64_t size;
    const uint64_t *checksums;
};

/* Zero finds and keeps nothing. */
struct bulk_store {
    struct store folder; /* every segment, to read */
    struct segment stripes[MOST_STRIPES];
    uint32_t n_stripes;
    uint64_t affordable; /* of the budget */
    uint64_t looked_ns;  /* at the folder and the disk */
    uint64_t rests_until_ns;
    struct buffer checksums, record;
};

/* Owns the descriptors. The folder's may be -1. */
void bulk_attach(struct bulk_store *store, int folder_fd, const int *stripe_fds, uint32_t n_stripes,
                 uint64_t budget);
void bulk_detach(struct bulk_store *store);

/* Returns the caller's part, as store_find does. */
const void *bulk_find(struct bulk_store *store, const struct record_key *key, size_t *size,
                      struct bulk *data);

/* Reads the blocks from `begin` to `end`, which must be edges of blocks or the end of the data.
 * Sets errno if that fails: EBADMSG for damage. */
bool bulk_read(const struct bulk *data, uint64_t begin, uint64_t end, uint8_t *to);

/* Where the record would be written, and so where to claim it. NULL if the job keeps nothing. */
const struct segment *bulk_stripe(const struct bulk_store *store, const struct record_key *key);

bool bulk_has_room(struct bulk_store *store, const struct record_key *key, uint64_t size);

/* Needs bulk_has_room to have agreed. Returns the bytes that the record takes, or 0. The outcome is
 * that of `store->folder`. */
uint64_t bulk_write(struct bulk_store *store, const struct record_key *key, struct iovec head,
                    struct iovec index, struct iovec data);
