/* Stages every output of one row. */
#pragma once

#include "worker/offload.h"
#include "worker/worker.h"

struct sample_request {
    uint64_t row;
    uint64_t key; /* for its random draws */
    bool offload;
    uint8_t *buffer;
    uint32_t sample; /* its place in the batch */
    uint64_t offset; /* where its items go in the buffer */
    uint64_t limit;  /* where they must end; there is always room for them when finished */
};

struct sample_result {
    uint64_t end;
    struct chunk_report counts;
    const struct cell *cell; /* the file in hand, which any error is about; NULL for an array */
};

/* Errors are as in source.h and reader.h, or STOKER_ERROR_INVALID if the recipe does not suit the
 * image. */
bool stage_sample(struct worker *worker, struct worker_job *job,
                  const struct sample_request *request, struct sample_result *result,
                  struct error *error);

/* A column's image, read and decoded no further than its outputs have needed so far. */
struct image_in_hand {
    struct source source;
    const struct seek_index *index; /* from the store */
    bool was_read, was_decoded;
    uint64_t scan_staged_at;
    struct image image;
    struct image_size size; /* once decoded */
    struct pixels pixels;
};

/* What the files that stage one sample share. */
struct sample {
    struct worker *worker;
    struct worker_job *job;
    const struct job_spec *spec;
    const struct sample_request *request;
    struct chunk_report *counts;
    struct error *error;
    struct image_size image_size, mask_size; /* zero until one is met */
    struct item_space space;                 /* of the output in hand */
    struct image_in_hand in_hand;
};

/* Each stages the output in hand, and returns the bytes that it took or NOT_STAGED. */
uint64_t stage_image(struct sample *sample);
uint64_t stage_facts(struct sample *sample);

bool sample_read_file(struct sample *sample);

/* Indexes the seekable file that has been read, and queues that for the store. The result is valid
 * until the next decode, or NULL if there is no memory. */
const struct seek_index *sample_build_index(struct sample *sample);

/* Both set the pixels in hand. A cached image is whole. sample_decode needs the file read, and
 * decodes at least `wanted`. */
bool sample_find_cached(struct sample *sample);
bool sample_decode(struct sample *sample, struct rect wanted);

/* Against the limits, and a mask against its image. */
bool sample_check_size(struct sample *sample, int width, int height);

static inline const struct column *sample_column(const struct sample *sample) {
    return &sample->job->reader.table.header->columns[sample->space.output->column];
}

static inline uint64_t sample_store_row(const struct sample *sample) {
    return output_store_row(sample->spec, sample->space.output, sample->request->row);
}
