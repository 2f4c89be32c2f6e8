#include "io/read_ahead.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

/* Linux heeds little more than this much of one call, and makes the caller wait for the queue. */
enum { STEP_BYTES = 128 << 10 };

typedef struct {
    const char *path;
    tlrs_span bytes;
} request;

struct tlrs_read_ahead {
    pthread_t thread;
    bool running;
    atomic_bool cancelled;
    request *requests;
    int64_t count, capacity;
};

static void advise(tlrs_read_ahead *ahead, const request *wanted) {
    const int descriptor = open(wanted->path, O_RDONLY | O_CLOEXEC);
    const int64_t end = wanted->bytes.first + wanted->bytes.count;
    if (descriptor < 0) return;
    for (int64_t at = wanted->bytes.first; at < end && !atomic_load(&ahead->cancelled);
         at += STEP_BYTES)
        posix_fadvise(descriptor, at, tlrs_min(STEP_BYTES, end - at), POSIX_FADV_WILLNEED);
    close(descriptor);
}

static void *advise_all(void *object) {
    tlrs_read_ahead *ahead = object;
    for (int64_t i = 0; i < ahead->count && !atomic_load(&ahead->cancelled); i++)
        advise(ahead, &ahead->requests[i]);
    return NULL;
}

static void stop(void *object) {
    tlrs_read_ahead *ahead = object;
    if (!ahead->running) return;
    atomic_store(&ahead->cancelled, true);
    pthread_join(ahead->thread, NULL);
    ahead->running = false;
    ahead->count = 0;
}

tlrs_status tlrs_read_ahead_create(tlrs_pool *pool, int64_t capacity, tlrs_read_ahead **ahead,
                                   tlrs_error *err) {
    TLRS_ALLOC(pool, *ahead, 1, err);
    TLRS_ALLOC(pool, (*ahead)->requests, capacity, err);
    (*ahead)->capacity = capacity;
    return tlrs_pool_defer(pool, stop, *ahead, err);
}

void tlrs_read_ahead_add(tlrs_read_ahead *ahead, const char *path, tlrs_span bytes) {
    stop(ahead);
    if (ahead->count < ahead->capacity) ahead->requests[ahead->count++] = (request){path, bytes};
}

void tlrs_read_ahead_start(tlrs_read_ahead *ahead) {
    if (ahead->running || ahead->count == 0) return;
    atomic_store(&ahead->cancelled, false);
    ahead->running = pthread_create(&ahead->thread, NULL, advise_all, ahead) == 0;
    if (!ahead->running) ahead->count = 0;
}
