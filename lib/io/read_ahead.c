#include "io/read_ahead.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

/* Linux heeds little more than this much of one call, and makes the caller wait for the queue. */
enum { STEP_BYTES = 128 << 10 };

struct tlrs_read_ahead {
    pthread_t thread;
    bool running;
    atomic_bool cancelled;
    const char *path;
    tlrs_span bytes;
};

static void *advise(void *object) {
    tlrs_read_ahead *ahead = object;
    const int descriptor = open(ahead->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return NULL;
    for (int64_t done = 0; done < ahead->bytes.count && !atomic_load(&ahead->cancelled);
         done += STEP_BYTES)
        posix_fadvise(descriptor, ahead->bytes.first + done, STEP_BYTES, POSIX_FADV_WILLNEED);
    close(descriptor);
    return NULL;
}

static void stop(void *object) {
    tlrs_read_ahead *ahead = object;
    atomic_store(&ahead->cancelled, true);
    if (ahead->running) pthread_join(ahead->thread, NULL);
    ahead->running = false;
}

tlrs_status tlrs_read_ahead_create(tlrs_pool *pool, tlrs_read_ahead **ahead, tlrs_error *err) {
    TLRS_ALLOC(pool, *ahead, 1, err);
    return tlrs_pool_defer(pool, stop, *ahead, err);
}

void tlrs_read_ahead_start(tlrs_read_ahead *ahead, const char *path, tlrs_span bytes) {
    stop(ahead);
    atomic_store(&ahead->cancelled, false);
    ahead->path = path;
    ahead->bytes = bytes;
    ahead->running = pthread_create(&ahead->thread, NULL, advise, ahead) == 0;
}
