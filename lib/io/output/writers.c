#include "io/output/writers.h"

#include "core/context.h"
#include "io/output/staged_file.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

/* A chunk stays in a core's cache from its scaling to its write, and divides a huge page. */
enum { CHUNK_BYTES = 1 << 18, CHUNK_FLOATS = CHUNK_BYTES / sizeof(float) + 1 };

typedef struct {
    tlrs_runs runs;
    tlrs_span bytes;
    const float *values; /* NULL for a sync */
    bool ended;
} task;

typedef struct {
    tlrs_writers *writers;
    pthread_t thread;
    float *chunk;
} worker;

struct tlrs_writers {
    tlrs_shared_file file;
    bool is_open;
    worker workers[TLRS_MOST_WRITERS];
    int worker_count;
    /* Under the mutex. */
    pthread_mutex_t mutex;
    pthread_cond_t has_task, has_retired;
    task tasks[TLRS_MOST_WRITES];
    int64_t started, taken, retired;
    bool closing, unsynced;
    double sync_time;
    tlrs_error failure;
};

/* Tells whether all results are finite. */
static bool scale_floats(float *restrict to, const float *restrict from, int64_t count,
                         double scale) {
    int faulty = 0;
    for (int64_t i = 0; i < count; i++) {
        to[i] = (float)(scale * from[i]);
        faulty |= !(fabsf(to[i]) < INFINITY);
    }
    return !faulty;
}

static tlrs_status write_chunks(const worker *self, const task *job, tlrs_span mapped,
                                tlrs_error *err) {
    const tlrs_shared_file *file = &self->writers->file;
    const tlrs_runs *runs = &job->runs;
    const int64_t end = job->bytes.first + job->bytes.count;
    for (int64_t at = job->bytes.first, bytes; at < end; at += bytes) {
        const int64_t run = at / runs->run_bytes, offset = tlrs_runs_offset(runs, at);
        bytes = tlrs_min(tlrs_min(end, (run + 1) * runs->run_bytes) - at,
                         CHUNK_BYTES - offset % CHUNK_BYTES);
        const tlrs_span floats = tlrs_floats_of((tlrs_span){at, bytes});
        const char *scaled = (const char *)self->chunk + at % (int64_t)sizeof(float);
        if (!scale_floats(self->chunk,
                          job->values + (floats.first - tlrs_floats_of(job->bytes).first),
                          floats.count, runs->scales[run]))
            return tlrs_output_refuse_values(file->key.output, runs->dataset, err);
        if (offset >= mapped.first && offset < mapped.first + mapped.count)
            memcpy(file->mapping + offset, scaled, (size_t)bytes);
        else
            TLRS_TRY(
                tlrs_output_write(file->key.output, file->descriptor, offset, scaled, bytes, err));
    }
    return TLRS_OK;
}

static tlrs_status perform(const worker *self, const task *job, tlrs_error *err) {
    const tlrs_shared_file *file = &self->writers->file;
    if (!job->values) return tlrs_output_sync(file->key.output, file->descriptor, err);
    const int64_t first = tlrs_runs_offset(&job->runs, job->bytes.first),
                  last = tlrs_runs_offset(&job->runs, job->bytes.first + job->bytes.count - 1);
    const bool contiguous = last - first + 1 == job->bytes.count;
    const tlrs_span mapped =
        tlrs_shared_file_map(file, (tlrs_span){first, contiguous ? job->bytes.count : 0});
    const tlrs_status status = write_chunks(self, job, mapped, err);
    tlrs_shared_file_unmap(file, mapped);
    return status;
}

static void *serve(void *object) {
    const worker *self = object;
    tlrs_writers *all = self->writers;
    pthread_mutex_lock(&all->mutex);
    while (all->taken < all->started || !all->closing) {
        if (all->taken == all->started) {
            pthread_cond_wait(&all->has_task, &all->mutex);
            continue;
        }
        task *job = &all->tasks[all->taken++ % TLRS_MOST_WRITES];
        const bool dropped = job->values && all->failure.status != TLRS_OK;
        pthread_mutex_unlock(&all->mutex);
        tlrs_error err;
        const double start = tlrs_seconds();
        const tlrs_status status = dropped ? TLRS_OK : perform(self, job, &err);
        pthread_mutex_lock(&all->mutex);
        if (status != TLRS_OK && all->failure.status != TLRS_EIO) all->failure = err;
        if (!job->values) all->sync_time = tlrs_next_sync_time(start);
        job->ended = true;
        while (all->retired < all->taken && all->tasks[all->retired % TLRS_MOST_WRITES].ended) {
            all->retired++;
            pthread_cond_signal(&all->has_retired);
        }
    }
    pthread_mutex_unlock(&all->mutex);
    return NULL;
}

static void release(void *object) {
    tlrs_writers *writers = object;
    pthread_mutex_lock(&writers->mutex);
    writers->closing = true;
    pthread_cond_broadcast(&writers->has_task);
    pthread_mutex_unlock(&writers->mutex);
    for (int i = 0; i < writers->worker_count; i++) pthread_join(writers->workers[i].thread, NULL);
    if (writers->is_open) tlrs_shared_file_close(&writers->file);
}

tlrs_status tlrs_writers_make(tlrs_pool *pool, tlrs_writers **writers, tlrs_error *err) {
    tlrs_writers *made;
    float *chunks;
    TLRS_ALLOC(pool, made, 1, err);
    TLRS_ALLOC_WITH(tlrs_pool_standby, pool, chunks, (int64_t)TLRS_MOST_WRITERS * CHUNK_FLOATS,
                    err);
    *made = (tlrs_writers){.mutex = PTHREAD_MUTEX_INITIALIZER,
                           .has_task = PTHREAD_COND_INITIALIZER,
                           .has_retired = PTHREAD_COND_INITIALIZER};
    for (int64_t i = 0; i < TLRS_MOST_WRITERS; i++)
        made->workers[i] = (worker){.writers = made, .chunk = chunks + i * CHUNK_FLOATS};
    *writers = made;
    return tlrs_pool_defer(pool, release, made, err);
}

int64_t tlrs_writers_open(tlrs_writers *writers, const tlrs_file_key *key, int threads) {
    writers->is_open = tlrs_shared_file_open(key, &writers->file);
    while (writers->is_open && writers->worker_count < tlrs_min(threads, TLRS_MOST_WRITERS)) {
        worker *next = &writers->workers[writers->worker_count];
        if (pthread_create(&next->thread, NULL, serve, next) != 0) break;
        writers->worker_count++;
    }
    return writers->worker_count > 0 ? writers->file.block_bytes : 0;
}

static void start(tlrs_writers *writers, const task *job) {
    pthread_mutex_lock(&writers->mutex);
    writers->tasks[writers->started++ % TLRS_MOST_WRITES] = *job;
    writers->unsynced = job->values != NULL;
    pthread_cond_signal(&writers->has_task);
    pthread_mutex_unlock(&writers->mutex);
}

void tlrs_writers_put(tlrs_writers *writers, const tlrs_runs *runs, tlrs_span bytes,
                      const float *values) {
    if (bytes.count > 0) start(writers, &(task){.runs = *runs, .bytes = bytes, .values = values});
}

void tlrs_writers_sync(tlrs_writers *writers) {
    start(writers, &(task){0});
}

tlrs_writers_state tlrs_writers_look(tlrs_writers *writers, tlrs_error *err) {
    pthread_mutex_lock(&writers->mutex);
    const tlrs_writers_state state = {writers->started, writers->started - writers->retired,
                                      writers->unsynced, writers->sync_time,
                                      writers->failure.status};
    if (state.status != TLRS_OK) *err = writers->failure;
    pthread_mutex_unlock(&writers->mutex);
    return state;
}

bool tlrs_writers_wait(tlrs_writers *writers) {
    pthread_mutex_lock(&writers->mutex);
    const int64_t retired = writers->retired;
    const bool pending = retired < writers->started;
    while (pending && writers->retired == retired)
        pthread_cond_wait(&writers->has_retired, &writers->mutex);
    pthread_mutex_unlock(&writers->mutex);
    return pending;
}
