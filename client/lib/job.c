/* Opening and closing a job. */
#include "lib/job.h"

#include <string.h>

#include "base/arith.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/memory.h"

static bool is_forked_copy(const struct stoker_job *job) {
    return job->owner != getpid();
}

enum stoker_result job_failed(const struct stoker_job *job) {
    return report_error(&job->failure, NULL);
}

enum stoker_result job_check(const struct stoker_job *job) {
    if (is_forked_copy(job)) {
        struct error error;
        error_set(&error, STOKER_ERROR_INVALID,
                  "this loader belongs to process %d, and cannot be used after a fork; make a new "
                  "one in this process",
                  (int)job->owner);
        return report_error(&error, NULL);
    }
    return job->failure.code == STOKER_OK ? STOKER_OK : job_failed(job);
}

enum stoker_result job_check_ready(const struct stoker_job *job) {
    enum stoker_result result = job_check(job);
    return result != STOKER_OK || job->opened ? result : report_invalid("call stoker_ready first");
}

static bool choose_upload(struct stoker_job *job, struct error *error) {
    const char *wish = getenv("STOKER_UPLOAD");
    bool forced = wish && strcmp(wish, "1") == 0;
    if (!forced && wish && *wish && strcmp(wish, "0") != 0)
        return fail(error, STOKER_ERROR_INVALID, "STOKER_UPLOAD must be 0 or 1, not '%s'", wish);
    job->uploads = forced || gpu_is_exclusive(job->gpu);
    return true;
}

static bool open_device(struct stoker_job *job, const char *name, struct gpu_uuid *uuid,
                        struct error *error) {
    job->info.gpu = -1;
    if (!name || strcmp(name, "cpu") == 0)
        return true;
    const char *number = strncmp(name, "cuda:", 5) == 0 ? name + 5 : "";
    size_t digits = strspn(number, "0123456789");
    if (digits == 0 || digits > 6 || number[digits])
        return fail(error, STOKER_ERROR_INVALID, "device must be \"cpu\" or \"cuda:N\", not '%s'",
                    name);
    job->info.gpu = (int32_t)strtol(number, NULL, 10);
    job->gpu = gpu_open(job->info.gpu, uuid, error);
    return job->gpu && choose_upload(job, error);
}

static bool request_job(struct stoker_job *job, const struct stoker_options *options,
                        struct error *error) {
    struct gpu_uuid uuid;
    return open_device(job, options->device, &uuid, error) &&
           request_make(&job->request, options, job_has_host_slots(job) ? "cpu" : uuid.text,
                        error) &&
           link_open(job, options, error);
}

uint64_t deadline_ns(int timeout_ms) {
    return timeout_ms < 0 ? INT64_MAX : now_ns() + timeout_ms * NS_PER_MS;
}

bool copy_struct(void *known, size_t known_size, const void *given, size_t size,
                 struct error *error) {
    memset(known, 0, known_size);
    memcpy(known, given, min_u64(size, known_size));
    for (size_t i = known_size; i < size; i++)
        if (((const char *)given)[i])
            return fail(error, STOKER_ERROR_UNSUPPORTED,
                        "an option is too new for libstoker " STOKER_VERSION "; upgrade it");
    return true;
}

enum stoker_result stoker_open(const struct stoker_options *options, size_t options_size,
                               struct stoker_job **job) {
    *job = NEW(struct stoker_job);
    (*job)->owner = getpid();
    (*job)->link.connection.fd = (*job)->link.poller = -1;
    (*job)->place.list_fd = (*job)->info.staging = -1;
    pthread_mutex_init(&(*job)->submissions.lock, NULL);
    TAILQ_INIT(&(*job)->announced);
    TAILQ_INIT(&(*job)->held);
    struct stoker_options known;
    struct error error;
    if (copy_struct(&known, sizeof known, options, options_size, &error) &&
        request_job(*job, &known, &error))
        return STOKER_OK;
    stoker_close(*job);
    *job = NULL;
    return report_error(&error, NULL);
}

enum stoker_result stoker_ready(struct stoker_job *job, int timeout_ms,
                                const struct stoker_info **info) {
    enum stoker_result result = job_check(job);
    if (result != STOKER_OK)
        return result;
    for (uint64_t deadline = deadline_ns(timeout_ms); link_update(job);) {
        if (job->slots) {
            if (info)
                *info = &job->info;
            return STOKER_OK;
        }
        uint64_t now = now_ns();
        if (now >= deadline || !link_wait(&job->link, deadline - now))
            return STOKER_AGAIN;
    }
    return job_failed(job);
}

int stoker_fd(const struct stoker_job *job) {
    return job->link.poller;
}

void stoker_stop(struct stoker_job *job) {
    if (is_forked_copy(job) || job->failure.code != STOKER_OK)
        return;
    Wire__Empty empty = WIRE__EMPTY__INIT;
    connection_send(&job->link.connection,
                    (Wire__Request){.body_case = WIRE__REQUEST__BODY_STOP, .stop = &empty},
                    &job->failure);
    error_set(&job->failure, STOKER_ERROR_INVALID, "the job has been stopped; open a new one");
}

void stoker_close(struct stoker_job *job) {
    if (!job)
        return;
    for (struct slot *slot = TAILQ_FIRST(&job->held), *next; slot; slot = next) {
        next = TAILQ_NEXT(slot, link);
        slots_drop(slot->owner);
    }
    link_close(job);
    if (job->gpu && !is_forked_copy(job))
        gpu_close(job->gpu);
    info_free(job);
    request_free(&job->request);
    close_fd(&job->place.list_fd);
    free(job->submissions.ring);
    free(job);
}
