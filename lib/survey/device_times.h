/* The traveltimes of batches of points, interpolated on the device.
 *
 * The device keeps the solves of the tree's nodes that the last batches needed, so the host sends
 * it little but each point's weights. A point that the tree does not serve sends a row of its own.
 * So does one that finds no room for its nodes, as in a widely scattered list.
 *
 * Nothing here is collective. */
#ifndef TLRS_SURVEY_DEVICE_TIMES_H
#define TLRS_SURVEY_DEVICE_TIMES_H

#include "survey/traveltimes.h"

typedef struct {
    /* The owner sets these two, and of `work` the stations, the probes and the tables. */
    tlrs_traveltimes *times;
    tlrs_device *device;
    tlrs_interpolation work;

    /* On the host, after tlrs_device_times_find. */
    tlrs_time_summary *summaries;
    float *probed;
    int64_t rows_sent; /* since the start */

    int64_t capacity, kept;      /* of the device's rows */
    int64_t most_staged, staged; /* rows that wait on the host, and will follow those kept */
    const float **nodes;         /* [row]: the tree's values that it copies, or NULL */
    int32_t *hints;              /* the row that a node may have, by its slot */
    int32_t forgotten;           /* as in the tree, whose slots change with it */
    tlrs_time_stencil *stencils;
    float *staging;
    double *own_times; /* [thread][station] */
} tlrs_device_times;

tlrs_status tlrs_device_times_make(tlrs_pool *pool, tlrs_device_times *self, tlrs_error *err);

/* Readies some columns of the next batch on the host, while the device may work on this one. They
 * come in order from 0, and points[column] is the number of each. */
tlrs_status tlrs_device_times_stage(tlrs_device_times *self, const int64_t *points,
                                    tlrs_span columns, tlrs_error *err);

/* Makes the times and the tables of that batch, which has `count` points. */
tlrs_status tlrs_device_times_find(tlrs_device_times *self, int64_t count, tlrs_error *err);

#endif
