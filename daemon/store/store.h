/* An append-only log with at most one live record for each row of a table.
 *
 *     file:   bytes reserved so far (u64) | one locator (u64) for each row | records
 *     record: checksum (u64) | struct file_identity | payload
 *
 * Zeros are an empty store. A writer reserves, writes and only then publishes the locator, so any
 * number of processes share a store without a lock, and one that is killed harms nothing. A record
 * that is damaged, or that describes another version of the file, is a miss. */
#pragma once

#include <stdatomic.h>
#include <sys/uio.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"

struct store_head {
    _Atomic uint64_t reserved;
    _Atomic uint64_t locators[];
};

/* Zero is a store that finds and keeps nothing. */
struct store {
    struct store_head *head;
    int fd;
    uint64_t n_rows;
    uint64_t capacity; /* bytes of records, past which additions are dropped */
    struct buffer found, queued_records, queued_rows;
};

uint64_t store_head_size(uint64_t n_rows);

/* Owns `fd`, even if it fails. */
bool store_attach(struct store *store, int fd, uint64_t n_rows, uint64_t capacity,
                  struct error *error);
void store_detach(struct store *store);

/* Returns the payload, aligned to 8 bytes and valid until the next call, or NULL. */
const void *store_find(struct store *store, uint64_t row, const struct file_identity *identity,
                       size_t *size);

/* Keeps several processes from making the same record at once. It fails while another's claim is
 * recent, and a claim ends with its record, with store_unclaim, or by growing old. */
bool store_claim(struct store *store, uint64_t row);
void store_unclaim(struct store *store, uint64_t row);

bool store_has_room(const struct store *store, uint64_t payload_size);

/* For a store in memory that others are using: reserves up to `most` bytes that nobody will write,
 * and that so never take memory. Returns how many. */
uint64_t store_forgo(int fd, uint64_t capacity, uint64_t most);

/* Records are queued and then written together, because writes to one file take turns.
 * store_flush returns how many it published: none if the store or its disk is full. */
void store_queue(struct store *store, uint64_t row, const struct file_identity *identity,
                 const void *payload, size_t size);
uint32_t store_flush(struct store *store);

/* For a payload in parts. */
void store_queue_parts(struct store *store, uint64_t row, const struct file_identity *identity,
                       const struct iovec *parts, size_t n_parts);
