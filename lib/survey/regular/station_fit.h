/* Fits a line or a grid of stations to a survey, at the survey's own bearing. */
#ifndef TLRS_SURVEY_REGULAR_STATION_FIT_H
#define TLRS_SURVEY_REGULAR_STATION_FIT_H

#include "survey/import/trace_index.h"

/* The stations follow the sources if those lie along a line, straight or crooked, and otherwise
 * form a grid. They cover every position of the index, and pass through the receivers if those are
 * a step apart, or else through the sources. `sample` holds some sources and some receivers. */
tlrs_status tlrs_stations_fit(tlrs_pool *pool, const tlrs_context *context, const char *name,
                              const tlrs_trace_index *index, const tlrs_stations sample[2],
                              double step, double z, tlrs_stations *stations, tlrs_error *err);

#endif
