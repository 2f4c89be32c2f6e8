#include "io/output/write_queue.h"

#include "core/context.h"
#include "io/output/staged_file.h"

#include <pthread.h>
#include <string.h>
#include <time.h>

enum { STEP = 64, LARGEST_ITEM = 32 << 20, COPY_PIECE = 1 << 20, NAP_NANOSECONDS = 50000000 };

/* Takes one STEP of the ring, and its data follow. */
typedef struct {
    int64_t offset, bytes;
    tlrs_journal_extent seal; /* empty in a write */
} item;

struct tlrs_write_queue {
    int descriptor;
    const tlrs_journal *journal;
    const tlrs_stop *stop;
    char *ring;
    int64_t capacity;
    pthread_t thread;
    bool running;
    /* Under the mutex. */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    int64_t added, removed; /* bytes of the ring */
    bool closing;
    tlrs_error failure;
    /* The thread's own. */
    tlrs_journal_extent unsealed;
    double seal_time;
};

static int64_t room_for(int64_t bytes) {
    return STEP + tlrs_round_up(bytes, STEP);
}

static tlrs_status seal(tlrs_write_queue *queue, tlrs_error *err) {
    const tlrs_journal_extent extent = queue->unsealed;
    const double start = tlrs_seconds();
    if (extent.bytes == 0) return TLRS_OK;
    queue->unsealed.bytes = 0;
    TLRS_TRY(tlrs_output_sync(queue->journal->output, queue->descriptor, err));
    TLRS_TRY(tlrs_journal_seal(queue->journal, extent, err));
    queue->seal_time = tlrs_next_sync_time(start);
    return TLRS_OK;
}

/* NULL after a nap, or when the queue is empty and *closing. */
static const item *await_item(tlrs_write_queue *queue, bool *closing) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + NAP_NANOSECONDS) / 1000000000;
    until.tv_nsec = (until.tv_nsec + NAP_NANOSECONDS) % 1000000000;
    pthread_mutex_lock(&queue->mutex);
    if (queue->added == queue->removed && !queue->closing)
        pthread_cond_timedwait(&queue->changed, &queue->mutex, &until);
    const char *next =
        queue->added == queue->removed ? NULL : queue->ring + queue->removed % queue->capacity;
    *closing = queue->closing;
    pthread_mutex_unlock(&queue->mutex);
    return (const item *)next;
}

static void advance(tlrs_write_queue *queue, int64_t *counter, int64_t bytes) {
    pthread_mutex_lock(&queue->mutex);
    *counter += bytes;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
}

static tlrs_status serve(tlrs_write_queue *queue, tlrs_error *err) {
    for (;;) {
        bool closing;
        const item *next = await_item(queue, &closing);
        if (!next && closing) return seal(queue, err);
        if (next) {
            if (next->seal.bytes) queue->unsealed = next->seal;
            TLRS_TRY(tlrs_output_write(queue->journal->output, queue->descriptor, next->offset,
                                       (const char *)next + STEP, next->bytes, err));
            advance(queue, &queue->removed, room_for(next->bytes));
        }
        if (tlrs_seconds() >= queue->seal_time || tlrs_stop_requested(queue->stop))
            TLRS_TRY(seal(queue, err));
    }
}

static void *run_thread(void *object) {
    tlrs_write_queue *queue = object;
    tlrs_error failure, ignored;
    if (serve(queue, &failure) == TLRS_OK) return NULL;
    seal(queue, &ignored); /* what came before a failed write is still good */
    pthread_mutex_lock(&queue->mutex);
    queue->failure = failure;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
    return NULL;
}

/* Waits for room for an item, cutting *bytes to what fits before the ring's end. */
static tlrs_status reserve(tlrs_write_queue *queue, int64_t *bytes, item **place, tlrs_error *err) {
    pthread_mutex_lock(&queue->mutex);
    if (queue->added == queue->removed) queue->added = queue->removed = 0; /* fewer pages in use */
    const int64_t at = queue->added % queue->capacity;
    *bytes = tlrs_min(tlrs_min(*bytes, queue->capacity - at - STEP),
                      tlrs_min(LARGEST_ITEM, queue->capacity / 4));
    while (queue->failure.status == TLRS_OK &&
           queue->added + room_for(*bytes) > queue->removed + queue->capacity)
        pthread_cond_wait(&queue->changed, &queue->mutex);
    const tlrs_status status = queue->failure.status;
    if (status != TLRS_OK) *err = queue->failure;
    pthread_mutex_unlock(&queue->mutex);
    *place = (item *)(queue->ring + at);
    return status;
}

static void copy(char *to, const char *from, int64_t bytes) {
#pragma omp parallel for if (bytes > COPY_PIECE)
    for (int64_t done = 0; done < bytes; done += COPY_PIECE)
        memcpy(to + done, from + done, (size_t)tlrs_min(COPY_PIECE, bytes - done));
}

tlrs_status tlrs_write_queue_put(tlrs_write_queue *queue, int64_t offset, const void *data,
                                 int64_t bytes, tlrs_error *err) {
    for (int64_t done = 0; done < bytes;) {
        int64_t piece = bytes - done;
        item *place;
        TLRS_TRY(reserve(queue, &piece, &place, err));
        *place = (item){.offset = offset + done, .bytes = piece};
        copy((char *)place + STEP, (const char *)data + done, piece);
        advance(queue, &queue->added, room_for(piece));
        done += piece;
    }
    return TLRS_OK;
}

tlrs_status tlrs_write_queue_seal(tlrs_write_queue *queue, tlrs_error *err) {
    int64_t nothing = 0;
    item *place;
    TLRS_TRY(reserve(queue, &nothing, &place, err));
    *place = (item){.seal = queue->journal->written};
    advance(queue, &queue->added, room_for(0));
    return TLRS_OK;
}

tlrs_status tlrs_write_queue_finish(tlrs_write_queue *queue, tlrs_error *err) {
    pthread_mutex_lock(&queue->mutex);
    queue->closing = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
    if (queue->running) pthread_join(queue->thread, NULL);
    queue->running = false;
    if (queue->failure.status != TLRS_OK) *err = queue->failure;
    return queue->failure.status;
}

static void release(void *queue) {
    tlrs_error ignored;
    tlrs_write_queue_finish(queue, &ignored);
}

tlrs_status tlrs_write_queue_start(tlrs_pool *pool, int descriptor, const tlrs_journal *journal,
                                   int64_t capacity, const tlrs_stop *stop,
                                   tlrs_write_queue **queue, tlrs_error *err) {
    tlrs_write_queue *made;
    TLRS_ALLOC(pool, made, 1, err);
    *made = (tlrs_write_queue){.descriptor = descriptor,
                               .journal = journal,
                               .stop = stop,
                               .capacity = tlrs_round_up(capacity, STEP),
                               .mutex = PTHREAD_MUTEX_INITIALIZER,
                               .changed = PTHREAD_COND_INITIALIZER};
    TLRS_ALLOC_WITH(tlrs_pool_standby, pool, made->ring, made->capacity, err);
    if (pthread_create(&made->thread, NULL, run_thread, made) != 0)
        return TLRS_FAIL(err, TLRS_ENOMEM,
                         "%s: no thread can be started to write it; ask for more memory, or raise "
                         "the limit on processes",
                         journal->output);
    made->running = true;
    TLRS_TRY(tlrs_pool_defer(pool, release, made, err));
    *queue = made;
    return TLRS_OK;
}
