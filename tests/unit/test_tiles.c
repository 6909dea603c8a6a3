/* Any crop of any image comes back from its tiles. */
#include "codec/image.h" /* before cmocka, which has a `fail` of its own */
#include "support/geometries.h"
#include "support/jobs.h"
#include "support/unit.h"
#include "worker/tiles.h"

enum content { NOISE, FAINT_NOISE, SLOPE, SHAPES, FLAT, N_CONTENTS };

struct tiled_image {
    struct buffer storage, index_bytes, data;
    struct pixels pixels;
    const struct tile_index *index;
    struct source source;
};

static void tiled_image_free(struct tiled_image *image) {
    buffer_free(&image->storage);
    buffer_free(&image->index_bytes);
    buffer_free(&image->data);
}

static struct range any_range(int size) {
    int length = one_in(4) ? size : any_size(1, size), begin = any_int(0, size - length);
    return (struct range){begin, begin + length};
}

static struct rect any_part(struct rect whole) {
    return (struct rect){any_range(whole.x.end), any_range(whole.y.end)};
}

static void paint(const struct pixels *pixels, struct rect area, int noise, int slope) {
    uint8_t colour[PIXEL_SIZE];
    any_bytes(colour, sizeof colour);
    for (int y = area.y.begin; y < area.y.end; y++)
        for (int x = area.x.begin; x < area.x.end; x++)
            for (int i = 0; i < PIXEL_SIZE; i++)
                pixels_at(pixels, x, y)[i] =
                    colour[i] + (noise ? any_int(0, noise) : 0) + slope * (x * (i + 1) + y) / 8;
}

static struct tiled_image tiled_image(int width, int height, enum content content, bool grey) {
    struct tiled_image image = {0};
    size_t pitch = (size_t)width * PIXEL_SIZE + any_int(0, 5);
    struct rect whole = {{0, width}, {0, height}};
    require(buffer_resize(&image.storage, pitch * height));
    image.pixels = (struct pixels){image.storage.bytes, pitch, whole};
    int noise = content == NOISE ? UINT8_MAX : content == FAINT_NOISE ? any_size(1, 60) : 0;
    paint(&image.pixels, whole, noise, content == SLOPE ? any_int(1, 20) : 0);
    for (int left = content == SHAPES ? any_size(1, 100) : 0; left > 0; left--)
        paint(&image.pixels, any_part(whole), one_in(20), 0);
    if (grey)
        pixels_make_grey(&image.pixels);
    require(tiles_encode(&image.pixels, &image.index_bytes, &image.data));
    image.index = (const struct tile_index *)image.index_bytes.bytes;
    image.source = source_of_bytes(image.data.bytes, image.data.size, 0);
    require(tile_index_is_valid(image.index, image.index_bytes.size, image.data.size));
    return image;
}

static struct tiled_image any_tiled_image(void) {
    int width = any_size(1, 1500), height = any_size(1, min_int(1500, 100000 / width));
    return tiled_image(width, height, any_int(0, N_CONTENTS - 1), one_in(3));
}

static void assert_same_pixels(const struct pixels *a, const struct pixels *b, struct rect area) {
    for (int y = area.y.begin; y < area.y.end; y++)
        require(memcmp(pixels_at(a, area.x.begin, y), pixels_at(b, area.x.begin, y),
                       (size_t)range_size(area.x) * PIXEL_SIZE) == 0);
}

static void check_crop(const struct tiled_image *image, struct rect wanted) {
    AUTO(buffer_free) struct buffer scratch = {0};
    AUTO(buffer_free) struct buffer storage = {0};
    struct pixels pixels;
    require(read_tiles(&image->source, image->index, wanted, &scratch, &storage, &pixels));
    assert_same_pixels(&pixels, &image->pixels, wanted);
}

TEST(any_crop_of_any_image_is_read_back) {
    for (int trial = 0; trial < 600; trial++) {
        AUTO(tiled_image_free) struct tiled_image image = any_tiled_image();
        check_crop(&image, image.pixels.area);
        check_crop(&image, any_part(image.pixels.area));
    }
}

static void check_staged(const struct tiled_image *image, const struct item_space *space,
                         uint64_t size) {
    const struct staged_item *item = space->item;
    struct tile_parts parts;
    require(item->kind == ITEM_TILES && staged_tile_parts(item, &parts));
    assert_int_equal(parts.size, size);
    struct rect reach = geometry_reach(&item->first.geometry);
    AUTO(buffer_free) struct buffer storage = {0};
    struct pixels pixels;
    require(tiles_decode((const struct tile_place *)space->bytes, space->bytes + parts.bytes,
                         item->tiled.size, item->tiled.n_planes, reach, &storage, &pixels));
    assert_same_pixels(&pixels, &image->pixels, reach);
}

TEST(staged_tiles_decode_to_the_crop_and_keep_to_their_space) {
    enum { SIDE = 64, ROOM = 4 * MIB };
    AUTO(buffer_free) struct buffer scratch = {0};
    AUTO_FREE uint8_t *bytes = aligned_alloc(ITEM_ALIGNMENT, ROOM);
    int n_staged = 0;
    for (int trial = 0; trial < 300; trial++) {
        AUTO(tiled_image_free) struct tiled_image image = any_tiled_image();
        const struct tile_index *index = image.index;
        struct plan plan = {.n_stages = 1,
                            .stages[0].geometry =
                                any_geometry(index->width, index->height, SIDE, SIDE)};
        struct staged_item item;
        struct item_space space = {.item = &item, .bytes = bytes, .size = ROOM};
        uint64_t size = offload_tiles(&image.source, index, &plan, &space, &scratch);
        if (size == NOT_STAGED)
            continue;
        n_staged++;
        check_staged(&image, &space, size);
        space.size = any_int(0, (int)size - 1);
        space.bytes +=
            align_up(ROOM - space.size, ITEM_ALIGNMENT); /* where ASan sees an overflow */
        space.size = bytes + ROOM - space.bytes;
        assert_int_equal(offload_tiles(&image.source, index, &plan, &space, &scratch), NOT_STAGED);
    }
    assert_true(n_staged > 200);
}

TEST(a_small_crop_reads_and_stages_only_its_own_tiles) {
    AUTO(tiled_image_free) struct tiled_image image = tiled_image(1000, 100, NOISE, false);
    struct job_spec spec = image_job(1, 20, 20, STOKER_DTYPE_UINT8);
    struct geometry geometry = whole_jpeg_item(20, 20, &spec.outputs[IMAGE_OUTPUT]).first.geometry;
    geometry.x.before = window_cropped(window_whole(1000), 70, 20); /* within one column of tiles */
    geometry.y.before = window_cropped(window_whole(100), 20, 20);  /* across two rows */
    struct plan plan = {.n_stages = 1, .stages[0].geometry = geometry};
    AUTO(buffer_free) struct buffer scratch = {0};
    _Alignas(ITEM_ALIGNMENT) uint8_t bytes[2 * TILE_MAX_SIZE + 4 * ITEM_ALIGNMENT];
    struct staged_item item;
    struct item_space space = {.item = &item, .bytes = bytes, .size = sizeof bytes};
    check_staged(&image, &space,
                 offload_tiles(&image.source, image.index, &plan, &space, &scratch));
    assert_true(scratch.capacity < sizeof bytes);

    image.source = source_of_bytes(image.data.bytes, image.data.size / 4, 0);
    assert_int_equal(offload_tiles(&image.source, image.index, &plan, &space, &scratch),
                     NOT_STAGED);
    AUTO(buffer_free) struct buffer storage = {0};
    struct pixels pixels;
    assert_false(read_tiles(&image.source, image.index, geometry_reach(&geometry), &scratch,
                            &storage, &pixels));
}

TEST(one_odd_sample_is_kept_wherever_it_lies) {
    AUTO(tiled_image_free) struct tiled_image image = tiled_image(TILE_SIDE + 1, 33, FLAT, true);
    for (int i = 0; i < (TILE_SIDE + 1) * 33; i++) {
        uint8_t *sample = pixels_at(&image.pixels, i / 33, i % 33) + i % PIXEL_SIZE;
        *sample ^= 0x80;
        require(tiles_encode(&image.pixels, &image.index_bytes, &image.data));
        image.source = source_of_bytes(image.data.bytes, image.data.size, 0);
        check_crop(&image, image.pixels.area);
        *sample ^= 0x80;
    }
}

TEST(a_flat_tile_takes_a_byte_for_each_plane_and_grey_has_one) {
    AUTO(tiled_image_free) struct tiled_image colour = tiled_image(310, 70, FLAT, false);
    AUTO(tiled_image_free) struct tiled_image grey = tiled_image(310, 70, FLAT, true);
    assert_int_equal(colour.data.size, 10 * 3 * PIXEL_SIZE);
    assert_int_equal(grey.data.size, 10 * 3);
}

TEST(a_slanted_edge_takes_a_byte_for_each_of_its_corners) {
    AUTO(tiled_image_free)
    struct tiled_image image = tiled_image(TILE_SIDE, TILE_SIDE, FLAT, false);
    for (int y = 0; y < TILE_SIDE; y++)
        for (int x = y + 1; x < TILE_SIDE; x++)
            pixels_at(&image.pixels, x, y)[0] += 100;
    require(tiles_encode(&image.pixels, &image.index_bytes, &image.data));
    image.source = source_of_bytes(image.data.bytes, image.data.size, 0);
    check_crop(&image, image.pixels.area);
    assert_int_equal(image.data.size, 2 * PIXEL_SIZE + 2 * (TILE_SIDE - 1));
}

TEST(an_index_must_match_its_version_its_size_and_its_data) {
    AUTO(tiled_image_free) struct tiled_image image = tiled_image(70, 40, SLOPE, false);
    struct tile_index *index = (struct tile_index *)image.index_bytes.bytes, sound = *index;
    size_t size = image.index_bytes.size;
    assert_false(tile_index_is_valid(index, size, image.data.size - 1));
    assert_false(tile_index_is_valid(index, size - 2, image.data.size));
    assert_false(tile_index_is_valid(index, 3, image.data.size));
    const int flawed[][4] = {{TILES_VERSION + 1, 70, 40, 3},
                             {TILES_VERSION, 97, 40, 3},
                             {TILES_VERSION, -127, -95, 3},
                             {TILES_VERSION, 70, 40, 2},
                             {TILES_VERSION, INT32_MAX, 1, 3}};
    for (size_t i = 0; i < ARRAY_LENGTH(flawed); i++) {
        *index = (struct tile_index){flawed[i][0], flawed[i][1], flawed[i][2], flawed[i][3]};
        assert_false(tile_index_is_valid(index, size, image.data.size));
    }
    *index = sound;
    assert_true(tile_index_is_valid(index, size, image.data.size));
}

RUN_CASES(CASE(any_crop_of_any_image_is_read_back),
          CASE(staged_tiles_decode_to_the_crop_and_keep_to_their_space),
          CASE(a_small_crop_reads_and_stages_only_its_own_tiles),
          CASE(one_odd_sample_is_kept_wherever_it_lies),
          CASE(a_flat_tile_takes_a_byte_for_each_plane_and_grey_has_one),
          CASE(a_slanted_edge_takes_a_byte_for_each_of_its_corners),
          CASE(an_index_must_match_its_version_its_size_and_its_data))
