/* The buffers that a caller has submitted and not yet got back as batches. They keep their bytes
 * when a connection is lost, so the next one is given the same memory and the same submissions. */
#pragma once

#include <pthread.h>

#include "lib/internal.h"

struct submission {
    uint32_t buffer;
    uint64_t size;
};

struct submissions {
    pthread_mutex_t lock;          /* as any thread may submit */
    struct connection *connection; /* NULL while they can only wait */
    struct submission *ring;       /* a place for each buffer */
    uint32_t capacity;
    uint64_t n_made, n_delivered;
};

/* Sends those that wait, and from then on each as it is made. */
void submissions_resume(struct submissions *submissions, struct connection *connection,
                        uint32_t n_buffers);
void submissions_pause(struct submissions *submissions);

/* Forgets the oldest, whose batch the caller is given, and returns its number. */
uint64_t submissions_deliver(struct submissions *submissions);
