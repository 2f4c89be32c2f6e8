#include "core/background.h"

#include "core/numeric.h"
#include "core/parallel.h"

#include <omp.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

/* The thread lasts, and its team with it. OpenMP then knows that there are more threads than cores,
 * and keeps the caller's idle team from spinning on them. */
struct tlrs_background {
    pthread_t thread;
    sem_t asked, done;
    bool started, busy;
    int threads;
    void (*work)(void *), *state; /* no work ends the thread */
};

static void take(sem_t *signal) {
    while (sem_wait(signal) != 0) continue; /* interrupted */
}

static void *serve(void *object) {
    tlrs_background *background = object;
    omp_set_num_threads(background->threads); /* a new thread does not inherit this */
    for (take(&background->asked); background->work; take(&background->asked)) {
        background->work(background->state);
        sem_post(&background->done);
    }
    return NULL;
}

void tlrs_background_wait(tlrs_background *background) {
    if (background->busy) take(&background->done);
    background->busy = false;
}

void tlrs_background_start(tlrs_background *background, void (*work)(void *), void *state) {
    tlrs_background_wait(background);
    background->work = work, background->state = state;
    if (!background->started)
        background->started = pthread_create(&background->thread, NULL, serve, background) == 0;
    background->busy = background->started;
    if (background->started)
        sem_post(&background->asked);
    else
        work(state);
}

static void release(void *object) {
    tlrs_background *background = object;
    if (background->started) {
        tlrs_background_wait(background);
        background->work = NULL;
        sem_post(&background->asked);
        pthread_join(background->thread, NULL);
    }
    sem_destroy(&background->asked);
    sem_destroy(&background->done);
}

tlrs_status tlrs_background_make(tlrs_pool *pool, tlrs_background **background, tlrs_error *err) {
    tlrs_background *made;
    TLRS_ALLOC(pool, made, 1, err);
    made->threads = (int)tlrs_max(1, tlrs_thread_count() - 1);
    sem_init(&made->asked, 0, 0);
    sem_init(&made->done, 0, 0);
    *background = made;
    return tlrs_pool_defer(pool, release, made, err);
}
