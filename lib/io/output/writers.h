/* Threads that scale floats, check them and write them to their places in a shared file. They read
 * the floats where the caller has them. One thread makes all of these calls. */
#ifndef TLRS_IO_OUTPUT_WRITERS_H
#define TLRS_IO_OUTPUT_WRITERS_H

#include "io/output/shared_file.h"

enum { TLRS_MOST_WRITERS = 16, TLRS_MOST_WRITES = 64, TLRS_MOST_RUNS = 16 };

/* Runs of floats that follow one another in memory, and lie `stride` bytes apart in the file. */
typedef struct {
    const char *dataset; /* for messages */
    int64_t offset, run_bytes, stride;
    double scales[TLRS_MOST_RUNS];
} tlrs_runs;

/* Where a byte of the runs goes in the file. */
static inline int64_t tlrs_runs_offset(const tlrs_runs *runs, int64_t byte) {
    return runs->offset + byte / runs->run_bytes * runs->stride + byte % runs->run_bytes;
}

/* The floats that hold these bytes. A dataset may start at any byte, so a block may split one. */
static inline tlrs_span tlrs_floats_of(tlrs_span bytes) {
    const int64_t size = sizeof(float), first = bytes.first / size;
    return (tlrs_span){first, tlrs_ceil_div(bytes.first + bytes.count, size) - first};
}

typedef struct tlrs_writers tlrs_writers;

/* The pool waits for the writes when it is released, so make this after the memory they read. */
tlrs_status tlrs_writers_make(tlrs_pool *pool, tlrs_writers **writers, tlrs_error *err);

/* Opens the file and starts the threads. Gives its block_bytes, or 0 if this process cannot write
 * it. Writes and syncs need an open file. */
int64_t tlrs_writers_open(tlrs_writers *writers, const tlrs_file_key *key, int threads);

/* Starts to write some bytes of the runs. `values` are the floats that hold those bytes, and must
 * stay as they are while the write is pending. Fewer than TLRS_MOST_WRITES may be pending. */
void tlrs_writers_put(tlrs_writers *writers, const tlrs_runs *runs, tlrs_span bytes,
                      const float *values);

/* Starts to sync the file, which is pending like a write. None may be pending before. */
void tlrs_writers_sync(tlrs_writers *writers);

typedef struct {
    int64_t started, pending; /* The pending writes are the newest; some of them may have ended. */
    bool unsynced;            /* A write was started after the last sync. */
    double sync_time;         /* on tlrs_seconds(), from which another sync is worth its cost */
    tlrs_status status;       /* After a failure, later writes are dropped. */
} tlrs_writers_state;

/* Fills *err if the status is a failure. A value that is not finite as stored is TLRS_ENUMERIC,
 * which a failure of the file replaces. */
tlrs_writers_state tlrs_writers_look(tlrs_writers *writers, tlrs_error *err);

/* Waits until fewer writes are pending, and tells whether there were any. */
bool tlrs_writers_wait(tlrs_writers *writers);

#endif
