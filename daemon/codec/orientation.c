#include "codec/orientation.h"

enum { ABSENT = -1 };

/* EXIF is a small TIFF file, and the orientation is an entry of its first directory. */
static int64_t find_in_exif(struct span exif) {
    enum { HEADER_SIZE = 8, ENTRY_SIZE = 12, ORIENTATION_TAG = 0x112, SHORT = 3, LONG = 4 };
    while (SPAN_SKIP(&exif, "Exif\0\0"))
        continue;
    if (exif.size < HEADER_SIZE)
        return ABSENT;
    uint32_t (*number)(const uint8_t *, int) = exif.bytes[0] == 'I' ? little_endian : big_endian;
    size_t directory = number(exif.bytes + 4, 4);
    if (number(exif.bytes + 2, 2) != 42 || !range_fits(directory, 2, exif.size))
        return ABSENT;
    size_t n_entries =
        min_u64(number(exif.bytes + directory, 2), (exif.size - directory - 2) / ENTRY_SIZE);
    for (size_t i = 0; i < n_entries; i++) {
        const uint8_t *entry = exif.bytes + directory + 2 + i * ENTRY_SIZE;
        uint32_t type = number(entry + 2, 2);
        if (number(entry, 2) == ORIENTATION_TAG && (type == SHORT || type == LONG))
            return number(entry + 8, type == SHORT ? 2 : 4);
    }
    return ABSENT;
}

static int64_t find_in_xmp(struct span xmp) {
    static const struct span name = SPAN_OF("tiff:Orientation");
    const uint8_t *found;
    while (xmp.size && (found = memmem(xmp.bytes, xmp.size, name.bytes, name.size))) {
        xmp = (struct span){found + name.size, xmp.size - (found - xmp.bytes) - name.size};
        if ((SPAN_SKIP(&xmp, "=\"") || SPAN_SKIP(&xmp, ">")) && xmp.size)
            return xmp.bytes[0] - '0';
    }
    return ABSENT;
}

int orientation_find(struct span exif, struct span xmp) {
    int64_t value = find_in_exif(exif);
    if (value == ABSENT)
        value = find_in_xmp(xmp);
    return value >= UPRIGHT && value <= LAST_ORIENTATION ? (int)value : UPRIGHT;
}

/* Whether each axis of the upright image runs backwards in the stored one. */
static const struct {
    bool x, y;
} backwards[LAST_ORIENTATION + 1] = {
    [2] = {true, false}, [3] = {true, true}, [4] = {false, true},
    [6] = {true, false}, [7] = {true, true}, [8] = {false, true},
};

struct rect orientation_stored_area(int orientation, int width, int height, struct rect area) {
    if (backwards[orientation].x)
        area.x = range_flipped(area.x, width);
    if (backwards[orientation].y)
        area.y = range_flipped(area.y, height);
    return orientation_swaps_axes(orientation) ? (struct rect){area.y, area.x} : area;
}

void orientation_undo(int orientation, const struct pixels *stored, const struct pixels *upright) {
    enum { STRIP_WIDTH = 64 }; /* so few stored rows stay in the cache while they become columns */
    bool swapped = orientation_swaps_axes(orientation);
    int width = range_size(upright->area.x), height = range_size(upright->area.y);
    ptrdiff_t x_step = swapped ? (ptrdiff_t)stored->pitch : PIXEL_SIZE;
    ptrdiff_t y_step = swapped ? PIXEL_SIZE : (ptrdiff_t)stored->pitch;
    const uint8_t *corner = stored->bytes;
    if (backwards[orientation].x) {
        corner += (width - 1) * x_step;
        x_step = -x_step;
    }
    if (backwards[orientation].y) {
        corner += (height - 1) * y_step;
        y_step = -y_step;
    }
    for (int left = 0; left < width; left += STRIP_WIDTH)
        for (int y = 0; y < height; y++)
            for (int x = left; x < min_int(left + STRIP_WIDTH, width); x++)
                memcpy(upright->bytes + y * upright->pitch + (size_t)x * PIXEL_SIZE,
                       corner + y * y_step + x * x_step, PIXEL_SIZE);
}
