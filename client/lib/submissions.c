#include "lib/submissions.h"

#include <unistd.h>

#include "base/memory.h"
#include "lib/job.h"

/* After a gap the next batch would pass for this one, so a failure ends the connection. */
static void send_one(const struct submissions *submissions, uint64_t number) {
    const struct submission *submission = &submissions->ring[number % submissions->capacity];
    Wire__Submit submit = WIRE__SUBMIT__INIT;
    submit.buffer = submission->buffer;
    submit.size = submission->size;
    struct error ignored;
    Wire__Request request = {.body_case = WIRE__REQUEST__BODY_SUBMIT, .submit = &submit};
    if (!connection_send(submissions->connection, request, &ignored))
        shutdown(submissions->connection->fd, SHUT_RDWR);
}

void submissions_resume(struct submissions *submissions, struct connection *connection,
                        uint32_t n_buffers) {
    pthread_mutex_lock(&submissions->lock);
    if (!submissions->ring) {
        submissions->ring = allocate(n_buffers, sizeof *submissions->ring);
        submissions->capacity = n_buffers;
    }
    submissions->connection = connection;
    for (uint64_t number = submissions->n_delivered; number < submissions->n_made; number++)
        send_one(submissions, number);
    pthread_mutex_unlock(&submissions->lock);
}

void submissions_pause(struct submissions *submissions) {
    pthread_mutex_lock(&submissions->lock);
    submissions->connection = NULL;
    pthread_mutex_unlock(&submissions->lock);
}

uint64_t submissions_deliver(struct submissions *submissions) {
    pthread_mutex_lock(&submissions->lock);
    uint64_t number = submissions->n_delivered++;
    pthread_mutex_unlock(&submissions->lock);
    return number;
}

enum stoker_result stoker_submit(struct stoker_job *job, uint32_t buffer, uint64_t size) {
    if (job->owner != getpid() || buffer >= job->info.buffers ||
        size > (uint64_t)job->outputs[0].shape[1])
        return report_invalid("this process's job has no such buffer, or none so large");
    struct submissions *submissions = &job->submissions;
    pthread_mutex_lock(&submissions->lock);
    bool has_room = submissions->n_made - submissions->n_delivered < submissions->capacity;
    if (has_room) {
        uint64_t number = submissions->n_made++;
        submissions->ring[number % submissions->capacity] = (struct submission){buffer, size};
        if (submissions->connection)
            send_one(submissions, number);
    }
    pthread_mutex_unlock(&submissions->lock);
    return has_room ? STOKER_OK
                    : report_invalid("every buffer is submitted; get one back with stoker_next");
}
