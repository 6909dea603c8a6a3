/* An image's pixels as lossless tiles, of which a crop needs only its own: an index, and data that
 * is the tiles one after another, row by row. tile.h has the format of one.
 *
 * The index is read for every sample, so it has only two bytes for a tile: its size and its
 * form. Adding up sizes costs less than reading offsets would. */
#pragma once

#include "base/memory.h"
#include "codec/tiles/tile.h"

/* Raise it on any change to the index or to a tile. */
enum { TILES_VERSION = 2 };

struct tile_index {
    uint32_t version;
    int32_t width, height;
    int32_t n_planes; /* 1 if the three channels are equal, or else 3 */
    uint16_t entries[];
};

static inline int tile_index_columns(const struct tile_index *index) {
    return ceil_div(index->width, TILE_SIDE);
}

/* Replaces what the buffers held. Returns false if there is no memory. */
bool tiles_encode(const struct pixels *whole, struct buffer *index, struct buffer *data);

bool tile_index_is_valid(const struct tile_index *index, size_t index_size, uint64_t data_size);

/* The bytes that this many tiles take. */
uint64_t tiles_size(const uint16_t *entries, size_t count);

/* Makes room in `storage` for the whole tiles under `wanted`, which becomes the area of `pixels`.
 * Returns false if there is no memory. */
bool tiles_make_room(struct rect wanted, struct buffer *storage, struct pixels *pixels);

/* Decodes one of those tiles, whose bytes TILE_SLACK more must follow. */
void tile_decode(const uint8_t *tile, uint16_t entry, int n_planes, int column, int row,
                 const struct pixels *pixels);

/* Decodes all of them, from their places among `size` bytes that TILE_SLACK more follow. */
bool tiles_decode(const struct tile_place *places, const uint8_t *bytes, uint32_t size,
                  int n_planes, struct rect wanted, struct buffer *storage, struct pixels *pixels);
