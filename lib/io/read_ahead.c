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
    tlrs_file_runs *requests;
    int64_t count, room;
};

static void advise(tlrs_read_ahead *ahead, const tlrs_file_runs *runs) {
    const int descriptor = open(runs->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return;
    for (int64_t run = 0; run < runs->count; run++)
        for (int64_t done = 0; done < runs->bytes.count && !atomic_load(&ahead->cancelled);
             done += STEP_BYTES)
            posix_fadvise(descriptor, runs->bytes.first + run * runs->pitch + done,
                          tlrs_min(STEP_BYTES, runs->bytes.count - done), POSIX_FADV_WILLNEED);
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

tlrs_status tlrs_read_ahead_create(tlrs_pool *pool, int64_t room, tlrs_read_ahead **ahead,
                                   tlrs_error *err) {
    TLRS_ALLOC(pool, *ahead, 1, err);
    TLRS_ALLOC(pool, (*ahead)->requests, room, err);
    (*ahead)->room = room;
    return tlrs_pool_defer(pool, stop, *ahead, err);
}

void tlrs_read_ahead_add(tlrs_read_ahead *ahead, tlrs_file_runs runs) {
    stop(ahead);
    if (ahead->count < ahead->room) ahead->requests[ahead->count++] = runs;
}

void tlrs_read_ahead_start(tlrs_read_ahead *ahead) {
    if (ahead->running || ahead->count == 0) return;
    atomic_store(&ahead->cancelled, false);
    ahead->running = pthread_create(&ahead->thread, NULL, advise_all, ahead) == 0;
    if (!ahead->running) ahead->count = 0;
}
