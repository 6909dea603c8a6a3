#include "store/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <xxhash.h>

#include "base/arith.h"
#include "base/cleanup.h"

enum { NAME_SIZE = 48, MOST_MAPPED = 16384 /* a quarter of what Linux allows a process */ };

struct neighbour {
    char name[NAME_SIZE];
    ino_t inode;
    bool is_listed;
    struct segment segment; /* not mapped if the file is damaged, or of another version */
    uint64_t size;          /* of such a file */
    bool is_legacy;         /* it is this dataset's store of version 1 */
    int legacy_fd;
};

static size_t n_mapped;

bool store_owns_name(const char *name) {
    const char *suffix = strrchr(name, '.');
    return suffix && strcmp(suffix, STORE_SUFFIX) == 0 && strlen(name) < NAME_SIZE;
}

bool store_is_legacy_name(const char *name, uint64_t legacy_key) {
    char legacy[NAME_SIZE];
    snprintf(legacy, sizeof legacy, "v1-%016" PRIx64 STORE_SUFFIX, legacy_key);
    return strcmp(name, legacy) == 0;
}

/* The descriptor is not kept, as most neighbours never have anything for the job. */
static void examine(const struct store *store, struct neighbour *neighbour) {
    struct stat status;
    int folder = dirfd(store->folder);
    /* The job's own segment gets this far where a listing's inode numbers are not those of stat. */
    if (fstatat(folder, neighbour->name, &status, 0) < 0 || status.st_ino == store->own_inode)
        return;
    neighbour->size = status.st_size;
    if (n_mapped < MOST_MAPPED &&
        segment_map(&neighbour->segment,
                    openat(folder, neighbour->name, O_RDONLY | O_CLOEXEC | O_NOATIME), false)) {
        close_fd(&neighbour->segment.fd);
        n_mapped++;
    }
}

static void forget(struct neighbour *neighbour) {
    n_mapped -= neighbour->segment.head != NULL;
    segment_unmap(&neighbour->segment);
    close_fd(&neighbour->legacy_fd);
}

static struct neighbour *neighbour_for(struct store *store, const struct dirent *entry) {
    BUFFER_FOREACH (struct neighbour, known, &store->neighbours)
        if (known->inode == entry->d_ino && strcmp(known->name, entry->d_name) == 0)
            return known;
    struct neighbour new = {.inode = entry->d_ino, .legacy_fd = -1};
    memcpy(new.name, entry->d_name, strlen(entry->d_name));
    new.is_legacy = store_is_legacy_name(new.name, store->settings.legacy_key);
    buffer_append(&store->neighbours, &new, sizeof new);
    return (struct neighbour *)(store->neighbours.bytes + store->neighbours.size) - 1;
}

void store_list(struct store *store) {
    store->has_listed = true;
    if (!store->folder)
        return;
    rewinddir(store->folder);
    for (const struct dirent *entry; (entry = readdir(store->folder));) {
        if (entry->d_ino == store->own_inode || !store_owns_name(entry->d_name))
            continue;
        struct neighbour *neighbour = neighbour_for(store, entry);
        neighbour->is_listed = true;
        if (!neighbour->segment.head)
            examine(store, neighbour);
    }
    size_t n_kept = 0;
    BUFFER_FOREACH (struct neighbour, neighbour, &store->neighbours) {
        if (neighbour->is_listed) {
            neighbour->is_listed = false;
            ((struct neighbour *)store->neighbours.bytes)[n_kept++] = *neighbour;
        } else {
            forget(neighbour);
        }
    }
    store->neighbours.size = n_kept * sizeof(struct neighbour);
}

void store_attach(struct store *store, int folder_fd, int segment_fd,
                  const struct store_settings *settings) {
    *store = (struct store){
        .settings = *settings, .mounts.user = settings->user, .asks_own_first = true};
    struct stat status;
    if (segment_map(&store->own, segment_fd, true) && fstat(segment_fd, &status) == 0)
        store->own_inode = status.st_ino;
    /* Opened anew, because the copies of a descriptor share their place in the listing. */
    int fd = folder_fd < 0 ? -1 : openat(folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && !(store->folder = fdopendir(fd)))
        close(fd);
    if (folder_fd >= 0 && !store->folder)
        segment_unmap(&store->own); /* it could not keep to the budget */
    close_fd(&folder_fd);
}

void store_detach(struct store *store) {
    BUFFER_FOREACH (struct neighbour, neighbour, &store->neighbours)
        forget(neighbour);
    if (store->folder)
        closedir(store->folder);
    segment_unmap(&store->own);
    buffer_free(&store->neighbours);
    buffer_free(&store->found);
    buffer_free(&store->queued);
    buffer_free(&store->adopted);
    *store = (struct store){0};
}

/* A file that has served a job is in use until the job ends, and so is not deleted to make room. */
static const void *keep_if_found(const void *found, int *fd, bool was_open) {
    if (found && !was_open)
        flock(*fd, LOCK_SH | LOCK_NB);
    else if (!was_open)
        close_fd(fd);
    return found;
}

static const void *find_in(struct store *store, struct neighbour *neighbour,
                           const struct record_key *key, size_t *size) {
    struct segment *segment = &neighbour->segment;
    bool was_open = segment->fd >= 0;
    if (!segment->head || (!was_open && !segment_may_have(segment, key)))
        return NULL;
    if (!was_open)
        segment->fd = openat(dirfd(store->folder), neighbour->name, O_RDONLY | O_CLOEXEC);
    return keep_if_found(segment_locate(segment, key, &store->found, size, &store->found_end),
                         &segment->fd, was_open);
}

static const void *find_in_neighbours(struct store *store, const struct record_key *key,
                                      size_t *size) {
    if (!store->has_listed)
        store_list(store);
    BUFFER_FOREACH (struct neighbour, neighbour, &store->neighbours) {
        const void *found = find_in(store, neighbour, key, size);
        if (!found)
            continue;
        struct neighbour *first = (struct neighbour *)store->neighbours.bytes, moved = *neighbour;
        memmove(first + 1, first, (neighbour - first) * sizeof *first);
        *first = moved;
        return found;
    }
    return NULL;
}

const void *store_find(struct store *store, const struct record_key *key, size_t *size) {
    if (!store->own.head && !store->folder)
        return NULL;
    for (int turn = 0; turn < 2; turn++) {
        const void *found = store->asks_own_first
                                ? segment_find(&store->own, key, &store->found, size)
                                : find_in_neighbours(store, key, size);
        if (found)
            return found;
        store->asks_own_first = !store->asks_own_first;
    }
    return NULL;
}

/* Version 1 was a file for each list of files:
 *
 *     bytes reserved (u64) | offset << 24 | size (u64) for each row | records
 *     record: checksum of the rest (u64) | struct file_identity | payload */
static const void *find_legacy(struct store *store, int fd, uint64_t row,
                               const struct file_identity *identity, size_t *size) {
    enum { SIZE_BITS = 24, WORD = 8, HEAD_SIZE = WORD + sizeof *identity };
    uint64_t locator = 0, records = (1 + store->settings.n_rows) * WORD;
    read_at(fd, &locator, WORD, (1 + row) * WORD);
    uint64_t length = locator & ((1 << SIZE_BITS) - 1);
    if (length < HEAD_SIZE || !buffer_resize(&store->found, length) ||
        !read_at(fd, store->found.bytes, length, records + (locator >> SIZE_BITS)))
        return NULL;
    const uint64_t *record = (const void *)store->found.bytes;
    if (memcmp(record + 1, identity, sizeof *identity) != 0 ||
        *record != XXH3_64bits(record + 1, length - WORD))
        return NULL;
    *size = length - HEAD_SIZE;
    return store->found.bytes + HEAD_SIZE;
}

const void *store_adopt(struct store *store, uint64_t row, const struct file_identity *identity,
                        size_t *size) {
    struct record_key key = key_of(RECORD_SEEK_INDEX, identity);
    struct file_identity as_given = key_as_given(&store->mounts, identity);
    BUFFER_FOREACH (struct neighbour, legacy, &store->neighbours) {
        if (!legacy->is_legacy)
            continue;
        bool was_open = legacy->legacy_fd >= 0;
        if (!was_open)
            legacy->legacy_fd = openat(dirfd(store->folder), legacy->name, O_RDONLY | O_CLOEXEC);
        const void *found = find_legacy(store, legacy->legacy_fd, row, &as_given, size);
        if (found)
            records_add(&store->adopted, &key, &(struct iovec){(void *)found, *size}, 1);
        return keep_if_found(found, &legacy->legacy_fd, was_open);
    }
    return NULL;
}

int64_t store_disk_spare(int fd) {
    struct statfs disk;
    /* Some filesystems do not tell their size. */
    if (fstatfs(fd, &disk) < 0 || disk.f_blocks == 0)
        return INT64_MAX;
    return ((int64_t)disk.f_bavail - (int64_t)(disk.f_blocks / 10)) * disk.f_frsize;
}

uint64_t store_others_size(const struct store *store) {
    uint64_t total = 0;
    BUFFER_FOREACH (struct neighbour, neighbour, &store->neighbours)
        total += neighbour->segment.head ? segment_size(&neighbour->segment) : neighbour->size;
    return total;
}

uint64_t store_others_on_disk(const struct store *store) {
    uint64_t total = 0;
    struct stat status;
    BUFFER_FOREACH (struct neighbour, neighbour, &store->neighbours)
        if (fstatat(dirfd(store->folder), neighbour->name, &status, 0) == 0)
            total += (uint64_t)status.st_blocks * S_BLKSIZE;
    return total;
}

static bool may_grow(void *context, uint64_t own_size) {
    struct store *store = context;
    store_list(store);
    uint64_t total = own_size + store_others_size(store), budget = store->settings.budget;
    store->outcome.wants_room |= total > budget - store_headroom(budget);
    return total <= budget;
}

bool store_has_room(struct store *store, uint64_t payload_size) {
    uint64_t size = segment_size(&store->own);
    return size > 0 && may_grow(store, size + segment_record_size(payload_size));
}

void store_queue(struct store *store, const struct record_key *key, const struct iovec *parts,
                 size_t n_parts) {
    if (store->own.head)
        records_add(&store->queued, key, parts, n_parts);
}

void store_flush(struct store *store) {
    struct store_outcome *outcome = &store->outcome;
    int trouble = segment_write(&store->own, &store->queued, may_grow, store, &outcome->n_stored);
    if (trouble && outcome->trouble <= 0)
        outcome->trouble = trouble;
    /* Copies are not new, are not lost if there is no room, and are worth no other's eviction. */
    struct store_outcome without_copies = *outcome;
    segment_write(&store->own, &store->adopted, may_grow, store, &outcome->n_stored);
    *outcome = without_copies;
}

struct store_outcome store_take_outcome(struct store *store) {
    struct store_outcome outcome = store->outcome;
    store->outcome = (struct store_outcome){0};
    return outcome;
}
