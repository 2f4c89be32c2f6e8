/* The direct arrivals of a batch, as the columns of a block. Where the job overlaps, the next
 * batch's are read or made while this one is solved. Nothing here is collective. */
#ifndef TLRS_PROBLEMS_MARCHENKO_ARRIVAL_LOADER_H
#define TLRS_PROBLEMS_MARCHENKO_ARRIVAL_LOADER_H

#include "run/prefetch.h"
#include "survey/direct_arrival.h"

/* The half widths of a batch's windows, which a loader sets if it finds the times on the device. */
typedef struct {
    float *edge;   /* on the device, as in tlrs_window_tables */
    double offset; /* seconds */
} tlrs_window_edges;

/* Its address must not change. */
typedef struct {
    tlrs_arrival *arrivals;
    int64_t count;    /* of the columns in use */
    tlrs_block block; /* Column c is 1 / arrivals[c].scale times its arrival, within |t| < nt. */
    tlrs_space space;
    bool on_device; /* The traveltimes are there, and the arrivals have no arrays. */

    const tlrs_job *job;
    tlrs_arrivals *source;
    tlrs_span traces;
    tlrs_device_times times;
    tlrs_pulse pulse;   /* on the device, if all traces share one */
    tlrs_mirror tables; /* for that: the delays and the amplitudes, each [trace][column] */
    int64_t *points;    /* of the next batch */
    tlrs_arrival *next;
    tlrs_prefetch prefetch;
    float *waiting;            /* on the device, [arrival][trace][sample] */
    int64_t capacity, sampled; /* in arrivals: of `waiting`, and what it has of the next batch */
    tlrs_pool sized;           /* owns all that grows with the samples */
} tlrs_arrival_loader;

/* `samples` is as many as can be foreseen. */
tlrs_status tlrs_arrival_loader_make(tlrs_pool *pool, tlrs_job *job, tlrs_arrivals *source,
                                     int64_t width, int64_t samples, tlrs_window_edges windows,
                                     tlrs_arrival_loader *loader, tlrs_error *err);

/* Prepares loader->arrivals: the points that are `step` into these segments, of those long enough.
 */
tlrs_status tlrs_arrival_loader_take(tlrs_arrival_loader *loader, tlrs_span segments, int64_t step,
                                     tlrs_error *err);

/* Starts on the batch that will be taken next. */
void tlrs_arrival_loader_look_ahead(tlrs_arrival_loader *loader, tlrs_span segments, int64_t step);

/* Prepares any points, for a caller that never looks ahead. */
tlrs_status tlrs_arrival_loader_take_points(tlrs_arrival_loader *loader, const int64_t *points,
                                            int64_t count, tlrs_error *err);

/* Fills the block from the arrivals, and enlarges it if they reach further than was foreseen. */
tlrs_status tlrs_arrival_loader_fill(tlrs_arrival_loader *loader, tlrs_error *err);

/* Queues a copy of the batch's traveltimes, [column][station], into to.device. */
void tlrs_arrival_loader_copy_times(const tlrs_arrival_loader *loader, tlrs_mirror to);

#endif
