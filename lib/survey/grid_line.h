/* The line along which an image's grid lies. */
#ifndef TLRS_SURVEY_GRID_LINE_H
#define TLRS_SURVEY_GRID_LINE_H

#include "survey/direct_arrival.h"

/* options->line is "stations", "X0,Y0,X1,Y1,..." or a table's file. In its place, options->bearing
 * is the degrees from +x towards +y, and options->origin is "X,Y". *line is NULL if none is given.
 */
tlrs_status tlrs_grid_line_open(tlrs_pool *pool, const tlrs_arrival_options *options,
                                const tlrs_arrival_survey *survey, const tlrs_polyline **line,
                                tlrs_error *err);

#endif
