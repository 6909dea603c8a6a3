#include "store/store.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "base/arith.h"
#include "base/cleanup.h"
#include "base/clock.h"

/* A locator is offset << SIZE_BITS | size, so that one read fetches a record. A claim has the time
 * in milliseconds for its offset, and no size. */
enum { SIZE_BITS = 24, MAX_RECORD_SIZE = (1 << SIZE_BITS) - 1, CLAIM_MS = 1000 };
#define MOST_UNWRITTEN GIB /* that writers can have reserved at one time */
#define MAX_CAPACITY ((uint64_t)1 << (64 - SIZE_BITS))

struct record_head {
    uint64_t checksum; /* of the rest of the record */
    struct file_identity identity;
};

struct queued_row {
    uint64_t row, size;
};

static uint64_t checksum(const uint8_t *record, size_t size) {
    return XXH3_64bits(record + sizeof(uint64_t), size - sizeof(uint64_t));
}

uint64_t store_head_size(uint64_t n_rows) {
    return sizeof(struct store_head) + n_rows * sizeof(uint64_t);
}

/* Set before each access to a head. Processes use stores from one thread. */
static const struct store *volatile in_use;

/* Someone has truncated the file. Zeros in place of its head make the store an empty one. */
static void on_bus_error(int signal_number, siginfo_t *info, void *context) {
    (void)context;
    const struct store *store = in_use;
    size_t size = store ? store_head_size(store->n_rows) : 0;
    if (!store || (uintptr_t)info->si_addr - (uintptr_t)store->head >= size ||
        mmap(store->head, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) == MAP_FAILED) {
        signal(signal_number, SIG_DFL);
        raise(signal_number);
    }
}

static struct store_head *use_head(const struct store *store) {
    in_use = store;
    atomic_signal_fence(memory_order_seq_cst);
    return store->head;
}

/* Damage to the count would otherwise make the store look full for good. */
static void repair_reserved(const struct store *store) {
    struct stat status;
    uint64_t reserved = atomic_load(&use_head(store)->reserved);
    if (fstat(store->fd, &status) == 0 && reserved > status.st_size + MOST_UNWRITTEN)
        atomic_compare_exchange_strong(&store->head->reserved, &reserved, status.st_size);
}

bool store_attach(struct store *store, int fd, uint64_t n_rows, uint64_t capacity,
                  struct error *error) {
    void *head = mmap(NULL, store_head_size(n_rows), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (head == MAP_FAILED) {
        close_fd(&fd);
        return fail(error, STOKER_ERROR_DAEMON, "cannot map the seek index: %m");
    }
    *store = (struct store){
        .head = head, .fd = fd, .n_rows = n_rows, .capacity = min_u64(capacity, MAX_CAPACITY)};
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              NULL);
    repair_reserved(store);
    return true;
}

void store_detach(struct store *store) {
    in_use = NULL;
    if (store->head) {
        munmap(store->head, store_head_size(store->n_rows));
        close(store->fd);
    }
    buffer_free(&store->found);
    buffer_free(&store->queued_records);
    buffer_free(&store->queued_rows);
    *store = (struct store){0};
}

const void *store_find(struct store *store, uint64_t row, const struct file_identity *identity,
                       size_t *size) {
    if (row >= store->n_rows)
        return NULL;
    uint64_t locator = atomic_load(&use_head(store)->locators[row]);
    size_t record_size = locator & MAX_RECORD_SIZE;
    if (record_size < sizeof(struct record_head) || !buffer_resize(&store->found, record_size) ||
        !read_at(store->fd, store->found.bytes, record_size,
                 store_head_size(store->n_rows) + (locator >> SIZE_BITS)))
        return NULL;
    const struct record_head *record = (const void *)store->found.bytes;
    if (memcmp(&record->identity, identity, sizeof *identity) != 0 ||
        record->checksum != checksum(store->found.bytes, record_size))
        return NULL;
    *size = record_size - sizeof *record;
    return record + 1;
}

bool store_claim(struct store *store, uint64_t row) {
    _Atomic uint64_t *locator = &use_head(store)->locators[row];
    uint64_t seen = atomic_load(locator), claim = now_ns() / NS_PER_MS << SIZE_BITS;
    bool is_claimed = seen && !(seen & MAX_RECORD_SIZE) && (claim - seen) >> SIZE_BITS < CLAIM_MS;
    return !is_claimed && atomic_compare_exchange_strong(locator, &seen, claim);
}

void store_unclaim(struct store *store, uint64_t row) {
    _Atomic uint64_t *locator = &use_head(store)->locators[row];
    uint64_t seen = atomic_load(locator);
    if (!(seen & MAX_RECORD_SIZE))
        atomic_compare_exchange_strong(locator, &seen, 0);
}

bool store_has_room(const struct store *store, uint64_t payload_size) {
    uint64_t size = sizeof(struct record_head) + payload_size;
    return store->head && size <= MAX_RECORD_SIZE &&
           range_fits(atomic_load(&use_head(store)->reserved), size, store->capacity);
}

void store_queue(struct store *store, uint64_t row, const struct file_identity *identity,
                 const void *payload, size_t size) {
    store_queue_parts(store, row, identity, &(struct iovec){(void *)payload, size}, 1);
}

void store_queue_parts(struct store *store, uint64_t row, const struct file_identity *identity,
                       const struct iovec *parts, size_t n_parts) {
    struct record_head head = {.identity = *identity};
    struct queued_row queued = {row, sizeof head};
    for (size_t i = 0; i < n_parts; i++)
        queued.size += parts[i].iov_len;
    if (row >= store->n_rows || queued.size > MAX_RECORD_SIZE)
        return;
    size_t start = store->queued_records.size;
    buffer_append(&store->queued_records, &head, sizeof head);
    for (size_t i = 0; i < n_parts; i++)
        buffer_append(&store->queued_records, parts[i].iov_base, parts[i].iov_len);
    uint8_t *record = store->queued_records.bytes + start;
    head.checksum = checksum(record, queued.size);
    memcpy(record, &head.checksum, sizeof head.checksum);
    buffer_append(&store->queued_rows, &queued, sizeof queued);
}

static bool reserve(struct store *store, uint64_t size, uint64_t *offset) {
    *offset = atomic_load(&use_head(store)->reserved);
    while (range_fits(*offset, size, store->capacity))
        if (atomic_compare_exchange_weak(&store->head->reserved, offset, *offset + size))
            return true;
    return false;
}

uint64_t store_forgo(int fd, uint64_t capacity, uint64_t most) {
    struct store_head *head = mmap(NULL, sizeof *head, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (head == MAP_FAILED)
        return 0;
    uint64_t size, reserved = atomic_load(&head->reserved);
    do
        size = min_u64(most, subtract_or_zero(capacity, reserved));
    while (!atomic_compare_exchange_weak(&head->reserved, &reserved, reserved + size));
    munmap(head, sizeof *head);
    return size;
}

uint32_t store_flush(struct store *store) {
    const struct queued_row *queued = (const void *)store->queued_rows.bytes;
    uint32_t count = store->queued_rows.size / sizeof *queued;
    uint64_t size = store->queued_records.size, offset;
    store->queued_rows.size = store->queued_records.size = 0;
    if (count == 0 || !reserve(store, size, &offset) ||
        !write_at(store->fd, store->queued_records.bytes, size,
                  store_head_size(store->n_rows) + offset))
        return 0;
    for (uint32_t i = 0; i < count; offset += queued[i++].size)
        atomic_store(&store->head->locators[queued[i].row], offset << SIZE_BITS | queued[i].size);
    return count;
}
