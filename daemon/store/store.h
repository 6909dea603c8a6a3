/* The store, as a worker uses it for one job.
 *
 * The store is every segment in the cache folder. A job writes only to the segment that control
 * chose for its dataset, so that a dataset's records lie together and can be deleted together. But
 * it finds a record in whichever segment holds it, so an image keeps its records however it is
 * listed. The segment that answered last is asked first, and a hit then costs one probe and one
 * read, however many datasets there are.
 *
 * One budget covers the folder. A writer first reserves its room and then adds up the sizes of all
 * segments, so writers that know nothing of each other cannot pass the budget together. A worker
 * may not delete files: it says when room is short, and control makes more (directory.h). */
#pragma once

#include <dirent.h>

#include "base/arith.h"
#include "store/segment.h"

#define STORE_SUFFIX ".stoker-index"

struct store_settings {
    uint64_t budget;
    uint64_t legacy_key, n_rows; /* of the dataset's store of version 1, if it has one */
    uid_t user;
};

/* What a job's writes have come to since someone last asked. */
struct store_outcome {
    uint32_t n_stored;
    int trouble;     /* as from segment_write */
    bool wants_room; /* the store is full, or soon will be */
};

/* Zero is a store that finds and keeps nothing. */
struct store {
    struct store_settings settings;
    struct mount_memo mounts;
    DIR *folder;
    struct segment own;
    ino_t own_inode;
    struct buffer neighbours; /* the folder's other files */
    struct buffer found, queued, adopted;
    struct segment_place found_end; /* of the last record that a neighbour gave */
    struct store_outcome outcome;
    bool has_listed, asks_own_first;
};

/* Owns the descriptors. Either may be -1: without a segment the store keeps nothing, and without a
 * folder it is that segment alone. */
void store_attach(struct store *store, int folder_fd, int segment_fd,
                  const struct store_settings *settings);
void store_detach(struct store *store);

/* Returns the payload, aligned to 8 bytes and valid until the next call, or NULL. */
const void *store_find(struct store *store, const struct record_key *key, size_t *size);

/* Likewise for a seek index that the first release stored, by the row of its dataset. What is found
 * is copied to the job's segment if there is room, and is found by its image from then on. */
const void *store_adopt(struct store *store, uint64_t row, const struct file_identity *identity,
                        size_t *size);

/* The first looks for segments that have come or gone. The second adds up all but the job's. */
void store_list(struct store *store);
uint64_t store_others_size(const struct store *store);

/* As store_others_size, but without room that is reserved and not yet written. The disk still
 * counts that as free. */
uint64_t store_others_on_disk(const struct store *store);

bool store_has_room(struct store *store, uint64_t payload_size);

/* A record can be found once it has been flushed. */
void store_queue(struct store *store, const struct record_key *key, const struct iovec *parts,
                 size_t n_parts);
void store_flush(struct store *store);
struct store_outcome store_take_outcome(struct store *store);

/* The room below which a store asks for more. */
static inline uint64_t store_headroom(uint64_t budget) {
    return budget / 16;
}

/* What the disk has free beyond a tenth of its space, or lacks of that. */
int64_t store_disk_spare(int fd);

/* The budget of a store that holds `held` bytes, and must leave that tenth free. */
static inline uint64_t store_affordable(uint64_t budget, uint64_t held, int64_t disk_spare) {
    return min_u64(budget,
                   disk_spare < 0 ? subtract_or_zero(held, -disk_spare) : held + disk_spare);
}

/* Whether a file in the cache folder is part of the store, of whatever version. */
bool store_owns_name(const char *name);
bool store_is_legacy_name(const char *name, uint64_t legacy_key);
