/* Reads a batch's input a piece at a time. Where the job overlaps, the next batch is read as an
 * idle task while this one is solved. Nothing here is collective. */
#ifndef TLRS_RUN_PREFETCH_H
#define TLRS_RUN_PREFETCH_H

#include "run/job.h"

/* Its address must not change. The owner sets the first four members. */
typedef struct {
    /* It is called for all pieces of a batch in order, several at a time. */
    tlrs_status (*read)(void *state, tlrs_span batch, tlrs_span pieces, tlrs_error *err);
    void *state;
    int64_t grain; /* the pieces of one idle step */
    bool computes; /* Its time is a part of solving, and not of the files. */

    tlrs_device *device;
    float *staging; /* NULL where the host can write to the device's memory */
    tlrs_span batch;
    int64_t pieces, done;
    tlrs_error failure;
} tlrs_prefetch;

/* No piece uploads more than piece_floats. */
tlrs_status tlrs_prefetch_make(tlrs_pool *pool, const tlrs_job *job, int64_t piece_floats,
                               tlrs_prefetch *prefetch, tlrs_error *err);

/* Starts on a batch. A failure waits until that batch is taken. */
void tlrs_prefetch_expect(tlrs_prefetch *prefetch, tlrs_span batch, int64_t pieces);

/* Completes a batch, whether it was expected or not. */
tlrs_status tlrs_prefetch_take(tlrs_prefetch *prefetch, tlrs_span batch, int64_t pieces,
                               tlrs_error *err);

/* To fill `place` on the device, write the values to this buffer and then upload them. No queued
 * work may be using the place. */
static inline float *tlrs_prefetch_buffer(const tlrs_prefetch *prefetch, float *place) {
    return prefetch->staging ? prefetch->staging : place;
}

void tlrs_prefetch_upload(const tlrs_prefetch *prefetch, float *place, int64_t floats);

#endif
