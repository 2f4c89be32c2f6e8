/* Direct arrivals that come in a gathers file. */
#ifndef TLRS_SURVEY_RECORDED_ARRIVAL_H
#define TLRS_SURVEY_RECORDED_ARRIVAL_H

#include "survey/direct_arrival.h"

typedef struct tlrs_recorded tlrs_recorded;

/* Also gives the gathers' positions, and the wavelet estimated from them. */
tlrs_status tlrs_recorded_open(tlrs_pool *pool, const tlrs_context *context, const char *file,
                               const tlrs_arrival_survey *survey, tlrs_points *points,
                               tlrs_wavelet *wavelet, tlrs_recorded **recorded, tlrs_error *err);

/* Fills in the traveltimes, scale and span of an arrival that has its point. Warns once of an
 * arrival that misses its traveltimes, and once of dead traces, whose picked time is 0. */
tlrs_status tlrs_recorded_describe(tlrs_recorded *recorded, tlrs_arrival *arrival, tlrs_error *err);

/* As tlrs_arrivals_samples, into zeroed memory. */
tlrs_status tlrs_recorded_samples(tlrs_recorded *recorded, const tlrs_arrival *arrival,
                                  tlrs_span stations, tlrs_span samples, float *out,
                                  tlrs_error *err);

#endif
