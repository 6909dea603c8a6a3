/* One tile: 32 x 32 pixels that need no others to be decoded. The arithmetic is on bytes, and
 * wraps.
 *
 * Its planes are G, R - G and B - G, or G alone. A sample's residual is what is left after taking
 * the difference along both axes, so running sums along both bring the sample back. A tile begins
 * with the first sample of each plane, whose residual then counts as zero, and goes on in one of
 * two ways:
 *
 *   packed  Eight residuals of a row are a group. Four bits for each group of each plane say how
 *           many bits its residuals take, as 0, -1, 1, -2 ... and so how many bytes the
 *           group takes. The groups follow.
 *
 *   sparse  A byte for each pixel that has residuals, with a sparse_code and a count of the pixels
 *           skipped before it. An edge between two flat colours leaves one difference and its
 *           negative, so that a mask's residuals are seldom spelled out. A flat tile lists none.
 *
 * Any bytes decode to something, and nothing is read beyond TILE_SLACK past their end.
 *
 * Most of a photo's detail lies in G, and is so stored once. Running sums give each thread a row
 * or a column, where PNG's Paeth filter would make each pixel wait for its neighbours; choosing
 * among three differences for each tile would save only 3%. Groups fill whole bytes, so a sum of
 * widths finds any row and no code is read bit by bit. */
#pragma once

#include <string.h>

#include "base/pixels.h"

enum {
    TILE_SIDE = 32,
    TILE_PIXELS = TILE_SIDE * TILE_SIDE,
    GROUP_SIZE = 8,
    ROW_GROUPS = TILE_SIDE / GROUP_SIZE,
    PLANE_GROUPS = TILE_SIDE * ROW_GROUPS,
    PLANE_WIDTHS_SIZE = PLANE_GROUPS / 2,
    TILE_MAX_SIZE = PIXEL_SIZE * (1 + PLANE_WIDTHS_SIZE + TILE_PIXELS),
    TILE_SLACK = GROUP_SIZE,
    TILE_IS_PACKED = 0x8000, /* in a tile's entry, whose other bits are its size */
};

/* The low bits of a byte in a sparse tile. The others are its count. */
enum sparse_code {
    SPARSE_NEW,     /* the pixel's residuals follow, a byte for each plane */
    SPARSE_SAME,    /* they are the last new ones */
    SPARSE_NEGATED, /* they are the negatives of those */
    SPARSE_LEAP,    /* no pixel, and the count is of SPARSE_LEAP_SIZE pixels */
};

enum { SPARSE_CODES = 4, SPARSE_LEAP_SIZE = (UINT8_MAX + 1) / SPARSE_CODES };

#define EACH_BYTE UINT64_C(0x0101010101010101)

PORTABLE int tile_size(uint16_t entry) {
    return min_int(entry & ~TILE_IS_PACKED, TILE_MAX_SIZE);
}

/* Where a packed tile's groups begin. */
PORTABLE int tile_groups_offset(int n_planes) {
    return n_planes * (1 + PLANE_WIDTHS_SIZE);
}

PORTABLE bool tile_is_packed(uint16_t entry, int n_planes) {
    return (entry & TILE_IS_PACKED) && tile_size(entry) >= tile_groups_offset(n_planes);
}

/* Those of a row's groups, of which the first is lowest. Rows are counted through all planes. */
PORTABLE unsigned row_widths(const uint8_t *tile, int n_planes, int row) {
    uint16_t widths;
    memcpy(&widths, tile + n_planes + row * sizeof widths, sizeof widths);
    return widths;
}

PORTABLE int group_width(unsigned widths, int group) {
    return (int)(widths >> 4 * group & 15);
}

PORTABLE uint64_t group_load(const uint8_t *tile, int size, int offset) {
    uint64_t bits;
    memcpy(&bits, tile + min_int(offset, size), sizeof bits);
    return bits;
}

/* What is worked on at once: one group by a GPU's thread, and a row of them by a CPU. */
#ifdef __cplusplus
typedef uint64_t group_bits;
#else
typedef uint64_t group_bits __attribute__((vector_size(TILE_SIDE)));
typedef uint8_t tile_row __attribute__((vector_size(TILE_SIDE)));
#endif

/* From eight fields of `width` bits to a residual in each byte, by halving three times. */
PORTABLE void group_unpack(group_bits *group, const group_bits *width) {
    group_bits bits = *group, single = *width, pair = single + single, half = pair + pair;
    group_bits four = ~(UINT64_MAX << half), two = four >> pair;
    bits = (bits & four) | (bits >> half & four) << 32;
    two |= two << 32;
    bits = (bits & two) | (bits >> pair & two) << 16;
    group_bits one = two & two >> single;
    one |= one << 16;
    bits = (bits & one) | (bits >> single & one) << 8;
    group_bits signs = bits & EACH_BYTE;
    *group = (bits ^ signs) >> 1 ^ ((signs << 8) - signs);
}

struct sparse_cursor {
    int next, last_new; /* offsets in the tile */
    int pixel, code;    /* past the last code, the pixel is TILE_PIXELS or more */
};

PORTABLE void sparse_advance(struct sparse_cursor *cursor, const uint8_t *tile, int size,
                             int n_planes) {
    if (cursor->next >= size) {
        cursor->pixel = TILE_PIXELS;
        return;
    }
    int byte = tile[cursor->next++], count = byte / SPARSE_CODES;
    cursor->code = byte % SPARSE_CODES;
    cursor->pixel += cursor->code == SPARSE_LEAP ? count * SPARSE_LEAP_SIZE : count + 1;
    if (cursor->code == SPARSE_NEW) {
        cursor->last_new = cursor->next;
        cursor->next += n_planes;
    }
}

/* Writes a sparse tile's residuals for these of its pixels into planes of zeros. In two loops, so
 * that a warp's threads write together, once each has found its row. */
PORTABLE void tile_scatter(const uint8_t *tile, int size, int n_planes, struct range pixels,
                           uint8_t *first_pixel, int plane_step) {
    struct sparse_cursor cursor = {n_planes, 0, 0, SPARSE_LEAP};
    while (cursor.pixel < pixels.begin)
        sparse_advance(&cursor, tile, size, n_planes);
    for (; cursor.pixel < pixels.end; sparse_advance(&cursor, tile, size, n_planes)) {
        if (cursor.code == SPARSE_LEAP)
            continue;
        int sign = cursor.code == SPARSE_NEGATED ? -1 : 1;
        int at = cursor.pixel - pixels.begin;
        for (int plane = 0; plane < min_int(n_planes, PIXEL_SIZE); plane++, at += plane_step)
            first_pixel[at] = sign * tile[cursor.last_new + plane];
    }
}

/* The tiles under a part of an image. */
struct tile_window {
    struct range columns, rows;
    int32_t n_planes;
};

/* A tile among some bytes. */
struct tile_place {
    uint32_t offset;
    uint32_t entry;
};

PORTABLE struct tile_window tile_window_of(struct rect wanted, int n_planes) {
    struct tile_window window = {{wanted.x.begin / TILE_SIDE, ceil_div(wanted.x.end, TILE_SIDE)},
                                 {wanted.y.begin / TILE_SIDE, ceil_div(wanted.y.end, TILE_SIDE)},
                                 n_planes};
    return window;
}

PORTABLE uint64_t tile_window_count(const struct tile_window *window) {
    return (uint64_t)range_size(window->columns) * range_size(window->rows);
}

PORTABLE uint64_t tile_window_samples_size(const struct tile_window *window) {
    return tile_window_count(window) * TILE_PIXELS * window->n_planes;
}

/* A place that does not lie within `size` bytes becomes an empty tile. */
PORTABLE struct tile_place tile_place_within(struct tile_place place, uint32_t size) {
    struct tile_place empty = {0, 0};
    return range_fits(place.offset, tile_size(place.entry), size) ? place : empty;
}
