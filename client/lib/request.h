/* An Open request with its descriptors. It needs nothing of the caller's once it is made. */
#pragma once

#include "lib/internal.h"

/* Zero is empty. */
struct request {
    Wire__Open *open;
    size_t n_fds;
    int fds[3];
};

bool request_make(struct request *request, const struct stoker_options *options, const char *device,
                  struct error *error);
bool request_send(const struct request *request, struct connection *connection,
                  struct error *error);

/* From now on it asks for these very buffers, and owns their descriptor. */
void request_keep_buffers(struct request *request, int fd, uint32_t n_buffers);

void request_free(struct request *request);
