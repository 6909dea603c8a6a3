#include "store/directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/arith.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "store/store.h"

/* In the file's name, so releases with different formats never read each other's stores. */
enum { STORE_FORMAT_VERSION = 1 };
#define STORE_SUFFIX ".stoker-index"

struct stored {
    uint64_t used_at, size;
    char name[sizeof((struct dirent *)0)->d_name];
};

static bool make_directories(const char *path) {
    AUTO_FREE char *prefix = format_text("%s/", path);
    for (char *slash = prefix; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(prefix, 0700) < 0 && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return true;
}

static int compare_age(const void *a, const void *b) {
    uint64_t first = ((const struct stored *)a)->used_at;
    uint64_t second = ((const struct stored *)b)->used_at;
    return (first > second) - (first < second);
}

static bool delete_if_unused(DIR *directory, const char *name) {
    AUTO_CLOSE int fd = openat(dirfd(directory), name, O_RDWR | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && unlinkat(dirfd(directory), name, 0) == 0;
}

/* Returns the bytes that the other stores still take. */
static uint64_t make_room(DIR *directory, const char *own_name, uint64_t allowed) {
    AUTO(buffer_free) struct buffer list = {0};
    uint64_t total = 0;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *suffix = strrchr(entry->d_name, '.');
        struct stat status;
        if (!suffix || strcmp(suffix, STORE_SUFFIX) != 0 || strcmp(entry->d_name, own_name) == 0 ||
            fstatat(dirfd(directory), entry->d_name, &status, 0) < 0)
            continue;
        struct stored other = {.used_at = timespec_ns(status.st_mtim), .size = status.st_size};
        snprintf(other.name, sizeof other.name, "%s", entry->d_name);
        buffer_append(&list, &other, sizeof other);
        total += other.size;
    }
    struct stored *others = (struct stored *)list.bytes;
    size_t count = list.size / sizeof *others;
    if (count)
        qsort(others, count, sizeof *others, compare_age);
    for (size_t i = 0; i < count && total > allowed; i++)
        if (delete_if_unused(directory, others[i].name))
            total -= others[i].size;
    return total;
}

static int open_in(DIR *directory, const struct store_request *request, uint64_t *capacity) {
    char name[64];
    snprintf(name, sizeof name, "v%d-%016" PRIx64 STORE_SUFFIX, STORE_FORMAT_VERSION, request->key);
    uint64_t head_size = store_head_size(request->n_rows);
    uint64_t budget = subtract_or_zero(request->budget, head_size);
    uint64_t others = make_room(directory, name, subtract_or_zero(budget, request->expected_size));
    *capacity = subtract_or_zero(budget, others);

    AUTO_CLOSE int fd = openat(dirfd(directory), name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_SH | LOCK_NB) < 0)
        return -1;
    /* The head is mapped, and a mapped hole on a full disk is a SIGBUS. */
    errno = posix_fallocate(fd, 0, (off_t)head_size);
    if (errno != 0 || futimens(fd, NULL) < 0)
        return -1;
    return take_fd(&fd);
}

int store_file_open(const struct store_request *request, uint64_t *capacity, struct error *error) {
    DIR *directory = make_directories(request->directory) ? opendir(request->directory) : NULL;
    int fd = directory ? open_in(directory, request, capacity) : -1;
    if (fd < 0)
        error_set(error, STOKER_ERROR_DAEMON,
                  "cannot keep a seek index in '%s': %m; set cache_dir to a writable folder%s",
                  request->directory,
                  errno == EROFS ? ", and under systemd add it to the unit's ReadWritePaths" : "");
    if (directory)
        closedir(directory);
    return fd;
}
