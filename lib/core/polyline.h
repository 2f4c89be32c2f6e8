/* A line on the map, straight or crooked, as a frame of distance along it and to its left. */
#ifndef TLRS_CORE_POLYLINE_H
#define TLRS_CORE_POLYLINE_H

#include "core/survey.h"

typedef struct {
    int64_t count; /* of vertices, at least 2 */
    double (*xy)[2];
    double *distance; /* [vertex]: along the line, from 0 */
} tlrs_polyline;

/* Joins the points in their order, passing over any that repeats the one before. line->count is
 * below 2 if they all stand at one place. */
tlrs_status tlrs_polyline_make(tlrs_pool *pool, const tlrs_stations *points, tlrs_polyline *line,
                               tlrs_error *err);

/* Beyond its ends the line goes on straight. Left is the side of +y for a line towards +x. */
void tlrs_polyline_at(const tlrs_polyline *line, double along, double left, double xy[2]);

#endif
