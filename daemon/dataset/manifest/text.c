#include "dataset/manifest/text.h"

#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"
#include "dataset/downloads.h"
#include "dataset/names.h"

enum { CHUNK_SIZE = 64 << 10, SNIFFED_SIZE = 512 };

static const struct {
    const char *names, *remedy;
} other_formats[] = {
    {"*.@(xls|xls[xmb]|ods|numbers)", "save the sheet as CSV"},
    {"*.@(zip|7z|rar|gz|bz2|xz|zst)", "unpack it, and name what comes out"},
    {"*.@(parquet|arrow|feather|json|jsonl|ndjson|xml|yaml|yml)",
     "write its paths and labels as CSV, or give them to stoker.Files"},
    {"*.@(jpg|jpeg|png|webp|bmp|gif|tif|tiff|p[bgp]m)",
     "name the folder that holds the class folders, or list the images in a manifest"},
    {"*.@(pt|pth|pkl|pickle|h5|hdf5|mat|safetensors)",
     "load it, and give its arrays to stoker.Arrays"},
};

static bool starts_with(const char *bytes, const char *prefix) {
    return strncmp(bytes, prefix, strlen(prefix)) == 0;
}

static bool is_binary(const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (iscntrl((uint8_t)bytes[i]) && !isspace((uint8_t)bytes[i]))
            return true;
    return false;
}

static bool is_json(const char *bytes) {
    bytes += strspn(bytes, " \t\r\n");
    if (*bytes != '{' && *bytes != '[')
        return false;
    return strchr("\"{[]}", bytes[1 + strspn(bytes + 1, " \t\r\n")]) != NULL;
}

/* NULL if it may be a manifest. `head` is the file's first bytes, followed by zeros. */
static const char *remedy_for_format(const struct manifest_text *text, const char *head) {
    if (starts_with(head, "\x93NUMPY"))
        return "it is a NumPy array, so end its name with .npy";
    bool binary = !text->from_utf16 && is_binary(head, min_u64(text->size, SNIFFED_SIZE));
    for (size_t i = 0; i < ARRAY_LENGTH(other_formats); i++)
        if (name_matches(text->scan->files[0], other_formats[i].names))
            return other_formats[i].remedy;
    if (binary)
        return "it has binary data or control characters, so convert it to one of those or, if it "
               "is a manifest, save it as UTF-8 text";
    return is_json(head + text->start) ? "it is JSON, so write its paths and labels as CSV" : NULL;
}

static bool unreadable(const struct manifest_text *text) {
    return fail(text->scan->error, STOKER_ERROR_SOURCE, "cannot read '%s': %m",
                text->scan->files[0]);
}

static bool read_byte_order_mark(struct manifest_text *text, const char *head) {
    if (starts_with(head, "\xef\xbb\xbf"))
        text->start = 3;
    if (!starts_with(head, "\xff\xfe") && !starts_with(head, "\xfe\xff"))
        return true;
    iconv_t converter = iconv_open("UTF-8", *head == '\xff' ? "UTF-16LE" : "UTF-16BE");
    if ((intptr_t)converter == -1)
        return fail(text->scan->error, STOKER_ERROR_SOURCE,
                    "cannot convert it from UTF-16: %m; save it as UTF-8");
    text->from_utf16 = converter;
    text->start = 2;
    return true;
}

bool manifest_text_open(struct manifest_text *text, struct scan *scan) {
    struct stat status;
    uint32_t origin;
    *text = (struct manifest_text){.scan = scan};
    text->fd = scan_open(scan, scan->files[0], &status, &origin);
    if (text->fd < 0)
        return false;
    text->size = status.st_size;
    char head[SNIFFED_SIZE + 1] = {0};
    if (!read_at(text->fd, head, min_u64(text->size, SNIFFED_SIZE), 0))
        return unreadable(text);
    const char *instead = download_impostor(head, min_u64(text->size, SNIFFED_SIZE));
    if (instead)
        return fail(scan->error, STOKER_ERROR_SOURCE, "it %s; download or copy it again", instead);
    if (!read_byte_order_mark(text, head))
        return false;
    const char *remedy = remedy_for_format(text, head);
    return !remedy || fail(scan->error, STOKER_ERROR_SOURCE,
                           "it is not a kind of dataset; " SOURCES_READ "; %s", remedy);
}

void manifest_text_close(struct manifest_text *text) {
    close_fd(&text->fd);
    if (text->from_utf16)
        iconv_close(text->from_utf16);
    buffer_free(&text->chunk);
    buffer_free(&text->line);
}

void manifest_text_rewind(struct manifest_text *text) {
    text->offset = text->start;
    text->chunk.size = text->taken = text->line_number = 0;
    text->after_cr = false;
}

/* Returns how many bytes it used. A character that is cut short is left for the next chunk. */
static size_t convert_chunk(struct manifest_text *text, char *bytes, size_t size) {
    char converted[CHUNK_SIZE / 2 * 3], *end = converted;
    size_t left = size, room = sizeof converted;
    iconv(text->from_utf16, &bytes, &left, &end, &room);
    buffer_append(&text->chunk, converted, end - converted);
    return size - left;
}

static bool read_chunk(struct manifest_text *text) {
    char bytes[CHUNK_SIZE];
    size_t size = min_u64(sizeof bytes, text->size - text->offset);
    if (!read_at(text->fd, bytes, size, text->offset))
        return unreadable(text);
    text->chunk.size = text->taken = 0;
    if (text->from_utf16)
        size = convert_chunk(text, bytes, size);
    else
        buffer_append(&text->chunk, bytes, size);
    text->offset += size;
    text->chunk.bytes[text->chunk.size] = '\0';
    return size > 0 || fail_at(text->scan, text->line_number,
                               "its UTF-16 is damaged or cut short; save the manifest again");
}

/* Moves the chunk's bytes to the line, as far as the line's end. */
static bool extend_line(struct manifest_text *text, bool *ended) {
    const char *bytes = (const char *)text->chunk.bytes + text->taken;
    if (text->after_cr && *bytes == '\n') {
        text->after_cr = false;
        text->taken++;
        return true;
    }
    size_t length = strcspn(bytes, "\r\n");
    buffer_append(&text->line, bytes, length);
    text->taken += length;
    text->after_cr = bytes[length] == '\r';
    *ended = text->taken < text->chunk.size;
    text->taken += *ended;
    if (*ended && bytes[length] == '\0')
        return fail_at(text->scan, text->line_number,
                       "it holds binary data or zeros, " AS_DOWNLOADS_LEAVE
                       "; copy the manifest again, or save it as UTF-8 text");
    return text->line.size <= MANIFEST_MAX_ROW_SIZE ||
           fail_at(text->scan, text->line_number,
                   "it is longer than 1 MiB; a manifest has one sample to a line");
}

enum reading manifest_text_read_line(struct manifest_text *text) {
    text->line.size = 0;
    text->line_number++;
    text->line_is_unended = false;
    for (bool ended = false; !ended;) {
        if (text->taken < text->chunk.size) {
            if (!extend_line(text, &ended))
                return READ_FAILED;
        } else if (text->offset < text->size) {
            if (!read_chunk(text))
                return READ_FAILED;
        } else if (text->line.size == 0) {
            return READ_END;
        } else {
            ended = text->line_is_unended = true;
        }
    }
    text->line.bytes[text->line.size] = '\0';
    /* Where files were joined. It would hide a quote that opens the line. */
    if (starts_with((const char *)text->line.bytes, "\ufeff")) {
        text->line.size -= 3;
        memmove(text->line.bytes, text->line.bytes + 3, text->line.size + 1);
    }
    return READ_ONE;
}
