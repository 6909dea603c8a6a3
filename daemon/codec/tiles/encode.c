/* Pixels to tiles. Each step is a loop of its own, so that it vectorises. */
#include "codec/tiles/tiles.h"

enum {
    TILE_ROW_SIZE = TILE_SIDE * PIXEL_SIZE,
    MOST_LISTED = 256, /* pixels of a sparse tile, which a decoder must take one after another */
    SPARSE_MAX_SIZE = MOST_LISTED * (1 + PIXEL_SIZE) + TILE_PIXELS / SPARSE_LEAP_SIZE,
};

struct residuals {
    int n_planes;
    uint8_t first[PIXEL_SIZE];
    _Alignas(CACHE_LINE) uint8_t planes[PIXEL_SIZE][TILE_PIXELS];
};

VECTORISED static bool is_grey(const struct pixels *whole) {
    size_t width = range_size(whole->area.x);
    uint8_t differences = 0;
    for (int y = whole->area.y.begin; !differences && y < whole->area.y.end; y++) {
        const uint8_t *rgb = pixels_at(whole, whole->area.x.begin, y);
        for (size_t i = 0; i < width * PIXEL_SIZE; i += PIXEL_SIZE)
            differences |= (rgb[i] ^ rgb[i + 1]) | (rgb[i + 2] ^ rgb[i + 1]);
    }
    return !differences;
}

/* Beyond the image's edge its last pixels are repeated, which leaves no residuals. */
static void cut_tile(const struct pixels *whole, int left, int top,
                     uint8_t rgb[TILE_SIDE][TILE_ROW_SIZE]) {
    size_t size = (size_t)min_int(whole->area.x.end - left, TILE_SIDE) * PIXEL_SIZE;
    for (int y = 0; y < TILE_SIDE; y++) {
        const uint8_t *row = pixels_at(whole, left, min_int(top + y, whole->area.y.end - 1));
        if (size == TILE_ROW_SIZE) {
            memcpy(rgb[y], row, TILE_ROW_SIZE);
            /* The next tile's. There are more rows than the CPU would follow by itself. */
            __builtin_prefetch(row + TILE_ROW_SIZE + CACHE_LINE / 2);
            __builtin_prefetch(row + 2 * TILE_ROW_SIZE - 1);
            continue;
        }
        memcpy(rgb[y], row, size);
        for (size_t i = size; i < TILE_ROW_SIZE; i += PIXEL_SIZE)
            memcpy(rgb[y] + i, row + size - PIXEL_SIZE, PIXEL_SIZE);
    }
}

static void find_residuals(const uint8_t *restrict rgb, struct residuals *restrict residuals) {
    enum { MARGIN = 2 * TILE_SIDE }; /* of zeros, for what lies above the tile */
    _Alignas(CACHE_LINE) uint8_t planes[PIXEL_SIZE][MARGIN + TILE_PIXELS];
    for (size_t i = 0; i < TILE_PIXELS; i++) {
        uint8_t green = rgb[PIXEL_SIZE * i + 1];
        planes[0][MARGIN + i] = green;
        planes[1][MARGIN + i] = rgb[PIXEL_SIZE * i] - green;
        planes[2][MARGIN + i] = rgb[PIXEL_SIZE * i + 2] - green;
    }
    for (int plane = 0; plane < residuals->n_planes; plane++) {
        uint8_t *samples = planes[plane] + MARGIN, *both = residuals->planes[plane];
        memset(planes[plane], 0, MARGIN);
        const uint8_t *above = samples - TILE_SIDE;
        for (int i = 0; i < TILE_PIXELS; i++)
            both[i] = samples[i] - above[i] - (samples[i - 1] - above[i - 1]);
        for (int i = 0; i < TILE_PIXELS; i += TILE_SIDE)
            both[i] = samples[i] - above[i];
        residuals->first[plane] = both[0];
        both[0] = 0;
    }
}

/* Marks the pixels that have residuals, and counts them. */
static int find_changes(const struct residuals *restrict residuals, uint8_t *restrict changes) {
    memcpy(changes, residuals->planes[0], TILE_PIXELS);
    for (int plane = 1; plane < residuals->n_planes; plane++)
        for (int i = 0; i < TILE_PIXELS; i++)
            changes[i] |= residuals->planes[plane][i];
    uint16_t count = 0;
    for (int i = 0; i < TILE_PIXELS; i++)
        count += changes[i] != 0;
    return count;
}

static enum sparse_code choose_code(const struct residuals *residuals, int pixel, int last_new) {
    bool is_same = true, is_negated = true;
    for (int plane = 0; plane < residuals->n_planes; plane++) {
        const uint8_t *values = residuals->planes[plane];
        is_same &= values[pixel] == values[last_new];
        is_negated &= values[pixel] == (uint8_t)-values[last_new];
    }
    return is_same ? SPARSE_SAME : is_negated ? SPARSE_NEGATED : SPARSE_NEW;
}

static uint8_t *write_sparse(const struct residuals *residuals, const uint8_t *changes,
                             uint8_t *to) {
    int last = 0, last_new = 0; /* pixel 0 has no residuals, so the first to have some is new */
    for (int start = 0; start < TILE_PIXELS; start += GROUP_SIZE) {
        if (!group_load(changes, TILE_PIXELS, start))
            continue;
        for (int pixel = start; pixel < start + GROUP_SIZE; pixel++) {
            if (!changes[pixel])
                continue;
            int skipped = pixel - last - 1;
            if (skipped >= SPARSE_LEAP_SIZE)
                *to++ = skipped / SPARSE_LEAP_SIZE * SPARSE_CODES + SPARSE_LEAP;
            enum sparse_code code = choose_code(residuals, pixel, last_new);
            *to++ = skipped % SPARSE_LEAP_SIZE * SPARSE_CODES + code;
            last = pixel;
            if (code != SPARSE_NEW)
                continue;
            for (int plane = 0; plane < residuals->n_planes; plane++)
                *to++ = residuals->planes[plane][pixel];
            last_new = pixel;
        }
    }
    return to;
}

/* The reverse of group_unpack, at the least width for each group. */
static void pack_row(const uint8_t *residuals, group_bits *groups, group_bits *widths) {
    typedef int8_t signed_row __attribute__((vector_size(TILE_SIDE)));
    typedef double reals __attribute__((vector_size(TILE_SIDE)));
    tile_row row = *(const tile_row *)residuals;
    group_bits bits = (group_bits)((row + row) ^ (tile_row)((signed_row)row < 0)), any = bits;
    for (int shift = 32; shift >= 8; shift /= 2)
        any |= any >> shift;
    /* AVX2 cannot count leading zeros, but the exponent of the byte and a half tells them. */
    reals large = (reals)((any & UINT8_MAX) | (group_bits)((reals){0} + 0x1p52));
    group_bits width = ((group_bits)(large - (0x1p52 - 0.5)) >> 52) - 1022;

    uint64_t bytes = UINT64_C(0x00ff00ff00ff00ff), pairs = UINT64_C(0x0000ffff0000ffff);
    bits = (bits & bytes) | (bits >> 8 & bytes) << width;
    bits = (bits & pairs) | (bits >> 16 & pairs) << 2 * width;
    *groups = (bits & UINT32_MAX) | bits >> 32 << 4 * width;
    *widths = width;
}

/* It writes up to GROUP_SIZE bytes past the end that it returns. */
static uint8_t *write_packed(const struct residuals *restrict residuals, uint8_t *restrict to) {
    uint8_t *nibbles = to;
    to += (size_t)residuals->n_planes * PLANE_WIDTHS_SIZE;
    for (int plane = 0; plane < residuals->n_planes; plane++) {
        group_bits groups[TILE_SIDE], widths[TILE_SIDE];
        for (size_t y = 0; y < TILE_SIDE; y++)
            pack_row(residuals->planes[plane] + y * TILE_SIDE, &groups[y], &widths[y]);
        for (int y = 0; y < TILE_SIDE; y++) {
            uint16_t all = 0;
            for (int i = 0; i < ROW_GROUPS; i++) {
                uint64_t group = groups[y][i], width = widths[y][i];
                memcpy(to, &group, sizeof group);
                to += width;
                all |= width << 4 * i;
            }
            nibbles = mempcpy(nibbles, &all, sizeof all);
        }
    }
    return to;
}

/* Returns its entry. */
VECTORISED static uint16_t encode_tile(const struct pixels *whole, int left, int top, int n_planes,
                                       uint8_t *tile) {
    _Alignas(CACHE_LINE) uint8_t rgb[TILE_SIDE][TILE_ROW_SIZE], changes[TILE_PIXELS];
    struct residuals residuals;
    residuals.n_planes = n_planes;
    cut_tile(whole, left, top, rgb);
    find_residuals((const uint8_t *)rgb, &residuals);
    uint8_t *body = mempcpy(tile, residuals.first, n_planes);
    int n_changes = find_changes(&residuals, changes);
    if (n_changes == 0)
        return n_planes;
    ptrdiff_t packed_size = write_packed(&residuals, body) - body;
    if (n_changes <= MOST_LISTED) {
        uint8_t sparse[SPARSE_MAX_SIZE];
        ptrdiff_t sparse_size = write_sparse(&residuals, changes, sparse) - sparse;
        if (sparse_size < packed_size) {
            memcpy(body, sparse, sparse_size);
            return n_planes + sparse_size;
        }
    }
    return (n_planes + packed_size) | TILE_IS_PACKED;
}

bool tiles_encode(const struct pixels *whole, struct buffer *index, struct buffer *data) {
    struct rect area = whole->area;
    struct tile_index head = {TILES_VERSION, range_size(area.x), range_size(area.y),
                              is_grey(whole) ? 1 : PIXEL_SIZE};
    size_t columns = tile_index_columns(&head), rows = ceil_div(head.height, TILE_SIDE);
    if (!buffer_resize(index, sizeof head + columns * rows * sizeof *head.entries))
        return false;
    uint16_t *entry = mempcpy(index->bytes, &head, sizeof head);
    size_t size = 0;
    for (int top = area.y.begin; top < area.y.end; top += TILE_SIDE) {
        if (!buffer_resize(data, size + columns * TILE_MAX_SIZE + GROUP_SIZE))
            return false;
        for (int left = area.x.begin; left < area.x.end; left += TILE_SIDE) {
            *entry = encode_tile(whole, left, top, head.n_planes, data->bytes + size);
            size += tile_size(*entry++);
        }
    }
    return buffer_resize(data, size);
}
