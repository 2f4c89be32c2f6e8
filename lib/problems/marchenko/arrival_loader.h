/* The direct arrivals of a batch, as the columns of a block. Where the job overlaps, the next
 * batch's are read or made while this one is solved. Nothing here is collective. */
#ifndef TLRS_PROBLEMS_MARCHENKO_ARRIVAL_LOADER_H
#define TLRS_PROBLEMS_MARCHENKO_ARRIVAL_LOADER_H

#include "run/prefetch.h"
#include "survey/direct_arrival.h"

/* Its address must not change. */
typedef struct {
    tlrs_arrival *arrivals;
    int64_t count;    /* of the columns in use */
    tlrs_block block; /* Column c is 1 / arrivals[c].scale times its arrival, within |t| < nt. */
    tlrs_space space;

    const tlrs_job *job;
    tlrs_arrivals *source;
    tlrs_span traces;
    tlrs_pulse pulse;   /* on a device that places the arrivals itself */
    tlrs_mirror tables; /* for that: the delays and the amplitudes, each [trace][column] */
    tlrs_arrival *next;
    tlrs_prefetch prefetch;
    float *waiting;            /* on the device, [arrival][trace][sample] */
    int64_t capacity, sampled; /* in arrivals: of `waiting`, and what it has of the next batch */
    tlrs_pool sized;           /* owns all that grows with the samples */
} tlrs_arrival_loader;

/* `samples` is as many as can be foreseen. */
tlrs_status tlrs_arrival_loader_make(tlrs_pool *pool, tlrs_job *job, tlrs_arrivals *source,
                                     int64_t width, int64_t samples, tlrs_arrival_loader *loader,
                                     tlrs_error *err);

/* Prepares the job's batch in loader->arrivals. A caller may do that itself, and set the count. */
tlrs_status tlrs_arrival_loader_take(tlrs_arrival_loader *loader, tlrs_error *err);

/* Fills the block from the arrivals, and enlarges it if they reach further than was foreseen. */
tlrs_status tlrs_arrival_loader_fill(tlrs_arrival_loader *loader, tlrs_error *err);

/* Starts on the job's next batch. */
void tlrs_arrival_loader_look_ahead(tlrs_arrival_loader *loader);

#endif
