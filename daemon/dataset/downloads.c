#include "dataset/downloads.h"

#include <string.h>

#include "base/arith.h"
#include "base/file.h"
#include "dataset/names.h"

enum { SNIFFED_SIZE = 256, STRETCH = 16 << 10 };

static const struct {
    const char *pattern, *description;
} impostors[] = {
    {"version https://git-lfs*", "is a Git LFS pointer (`git lfs pull` fetches the data)"},
    {"/annex/objects/*", "is a git-annex pointer (`git annex get` fetches the data)"},
    {"<@(!doctype html|html|head>)*", "is a web page, probably a server's error or login page"},
    {"<?xml*<Error>*", "is a server's error message"},
    {"{\"@(error|message|detail)\":*", "is a server's error message"},
};

const char *download_impostor(const void *head, size_t size) {
    static const char zeros[SNIFFED_SIZE];
    char text[SNIFFED_SIZE + 1] = {0};
    size = min_u64(size, SNIFFED_SIZE);
    memcpy(text, head, size);
    if (size > 0 && memcmp(text, zeros, size) == 0)
        return "begins with zeros instead of data, " AS_DOWNLOADS_LEAVE;
    const char *start = text + strspn(text, " \t\r\n\ufeff");
    for (size_t i = 0; i < ARRAY_LENGTH(impostors); i++)
        if (name_matches(start, impostors[i].pattern))
            return impostors[i].description;
    return NULL;
}

static uint64_t count_zeros(int fd, uint64_t offset, uint64_t most, bool backwards) {
    uint8_t bytes[STRETCH];
    uint64_t count = 0;
    while (count < most) {
        size_t size = min_u64(most - count, sizeof bytes);
        if (!read_at(fd, bytes, size, backwards ? offset - count - size : offset + count))
            break;
        for (size_t i = 0; i < size; i++, count++)
            if (bytes[backwards ? size - 1 - i : i])
                return count;
    }
    return count;
}

uint64_t zeros_after(int fd, uint64_t offset, uint64_t most) {
    return count_zeros(fd, offset, most, false);
}

uint64_t zeros_before(int fd, uint64_t offset, uint64_t most) {
    return count_zeros(fd, offset, most, true);
}
