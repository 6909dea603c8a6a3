#include "store/bulk.h"

#include <xxhash.h>

#include "base/arith.h"
#include "base/cleanup.h"
#include "base/clock.h"

enum {
    LOOK_EVERY_NS = 100 * NS_PER_MS,
    /* Left unfilled, or a job that keeps nothing would evict another's records for its table. */
    SHARE_FOR_TABLES = 128,
};

static uint64_t count_blocks(uint64_t size) {
    return size / BULK_BLOCK_SIZE + (size % BULK_BLOCK_SIZE != 0);
}

static uint64_t block_checksum(const uint8_t *block, uint64_t n_left) {
    return XXH3_64bits(block, min_u64(n_left, BULK_BLOCK_SIZE));
}

void bulk_attach(struct bulk_store *store, int folder_fd, const int *stripe_fds, uint32_t n_stripes,
                 uint64_t budget) {
    *store = (struct bulk_store){.n_stripes = n_stripes};
    store_attach(&store->folder, folder_fd, -1, &(struct store_settings){.budget = budget});
    for (uint32_t i = 0; i < n_stripes; i++)
        segment_map(&store->stripes[i], stripe_fds[i], true);
}

void bulk_detach(struct bulk_store *store) {
    store_detach(&store->folder);
    for (uint32_t i = 0; i < store->n_stripes; i++)
        segment_unmap(&store->stripes[i]);
    buffer_free(&store->checksums);
    buffer_free(&store->record);
    *store = (struct bulk_store){0};
}

const struct segment *bulk_stripe(const struct bulk_store *store, const struct record_key *key) {
    if (store->n_stripes == 0 || !store->folder.folder)
        return NULL;
    /* Not the hash that the stripe's table uses. */
    return &store->stripes[XXH3_64bits_withSeed(&key->place, sizeof key->place, 1) %
                           store->n_stripes];
}

const void *bulk_find(struct bulk_store *store, const struct record_key *key, size_t *size,
                      struct bulk *data) {
    const struct segment *stripe = bulk_stripe(store, key);
    const uint64_t *payload =
        stripe ? segment_locate(stripe, key, &store->record, size, &data->place) : NULL;
    if (!payload && (payload = store_find(&store->folder, key, size)))
        data->place = store->folder.found_end;
    if (!payload || *size < sizeof *payload || count_blocks(*payload) >= *size / sizeof *payload)
        return NULL;
    data->size = *payload;
    data->checksums = payload + 1;
    uint64_t n_words = 1 + count_blocks(data->size);
    *size -= n_words * sizeof *payload;
    return payload + n_words;
}

bool bulk_read(const struct bulk *data, uint64_t begin, uint64_t end, uint8_t *to) {
    if (!read_at(data->place.fd, to, end - begin, data->place.offset + begin))
        return false;
    for (uint64_t at = begin; at < end; at += BULK_BLOCK_SIZE) {
        if (block_checksum(to + (at - begin), end - at) != data->checksums[at / BULK_BLOCK_SIZE]) {
            errno = EBADMSG;
            return false;
        }
    }
    return true;
}

static void look_around(struct bulk_store *store) {
    struct store *folder = &store->folder;
    store_list(folder);
    uint64_t on_disk = store_others_on_disk(folder); /* first, or a write could count twice */
    store->affordable =
        store_affordable(folder->settings.budget, on_disk, store_disk_spare(dirfd(folder->folder)));
    store->looked_ns = now_ns();
}

/* Whether `size` more fit, of which the segments' sizes already count `reserved`. */
static bool fits(struct bulk_store *store, uint64_t size, uint64_t reserved) {
    uint64_t held = subtract_or_zero(store_others_size(&store->folder), reserved);
    uint64_t budget = store->affordable - store->affordable / SHARE_FOR_TABLES;
    store->folder.outcome.wants_room |= held + size > budget - store_headroom(budget);
    return held + size <= budget;
}

static void note_trouble(struct bulk_store *store, int trouble) {
    if (store->folder.outcome.trouble <= 0)
        store->folder.outcome.trouble = trouble;
}

bool bulk_has_room(struct bulk_store *store, const struct record_key *key, uint64_t size) {
    const struct segment *stripe = bulk_stripe(store, key);
    uint64_t now = now_ns();
    if (!stripe || now < store->rests_until_ns)
        return false;
    if (now - store->looked_ns > LOOK_EVERY_NS)
        look_around(store);
    bool has_room = segment_takes_records(stripe) && fits(store, size, 0);
    if (!has_room)
        note_trouble(store, SEGMENT_FULL);
    return has_room;
}

struct reservation {
    struct bulk_store *store;
    const struct segment *stripe;
    uint64_t size;
};

/* The answer that counts is the one after the room has been reserved. */
static bool may_grow(void *context, uint64_t stripe_size) {
    const struct reservation *reservation = context;
    bool is_made = segment_size(reservation->stripe) >= stripe_size;
    if (is_made)
        look_around(reservation->store);
    return fits(reservation->store, reservation->size, is_made ? reservation->size : 0);
}

uint64_t bulk_write(struct bulk_store *store, const struct record_key *key, struct iovec head,
                    struct iovec index, struct iovec data) {
    uint64_t size = data.iov_len;
    if (!buffer_resize(&store->checksums, count_blocks(size) * sizeof(uint64_t)))
        return 0;
    uint64_t *checksum = (uint64_t *)store->checksums.bytes;
    for (uint64_t at = 0; at < size; at += BULK_BLOCK_SIZE)
        *checksum++ = block_checksum((const uint8_t *)data.iov_base + at, size - at);
    struct iovec parts[] = {
        {&size, sizeof size}, {store->checksums.bytes, store->checksums.size}, head, index};
    store->record.size = 0;
    records_add(&store->record, key, parts, ARRAY_LENGTH(parts));
    if (store->record.size == 0)
        return 0;
    struct reservation reservation = {store, bulk_stripe(store, key),
                                      store->record.size + align_up(size, sizeof size)};
    int trouble = segment_append(reservation.stripe, &store->record, data, may_grow, &reservation,
                                 &store->folder.outcome.n_stored);
    if (!trouble)
        return reservation.size;
    note_trouble(store, trouble);
    if (trouble != SEGMENT_FULL) /* the next would most likely be made in vain too */
        store->rests_until_ns = now_ns() + NS_PER_SECOND;
    return 0;
}
