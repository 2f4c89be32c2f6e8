/* The stations that sources and receivers are to share: the user's, a line or a grid that is fitted
 * to the survey, or the survey's own positions. */
#ifndef TLRS_SURVEY_REGULAR_STATION_CHOICE_H
#define TLRS_SURVEY_REGULAR_STATION_CHOICE_H

#include "survey/import/trace_index.h"

/* What one pass over the positions finds. Side 0 is the sources, and side 1 the receivers. */
typedef struct {
    int64_t traces;
    double mean_depth[2], depth_spread[2]; /* The second is a standard deviation. */
    tlrs_stations sample[2];               /* of traces from all over the survey */
} tlrs_positions;

tlrs_status tlrs_positions_measure(tlrs_pool *pool, const tlrs_trace_index *index,
                                   tlrs_positions *positions, tlrs_error *err);

/* `name` is the survey's, for messages. There are at least two stations, at distinct x and y. */
tlrs_status tlrs_stations_choose(tlrs_pool *pool, const tlrs_context *context, const char *name,
                                 const tlrs_import_job *job, const tlrs_trace_index *index,
                                 const tlrs_positions *positions, tlrs_stations *stations,
                                 tlrs_error *err);

/* The same stations at z = 0. */
tlrs_status tlrs_stations_flatten(tlrs_pool *pool, const tlrs_stations *stations,
                                  tlrs_stations *flat, tlrs_error *err);

#endif
