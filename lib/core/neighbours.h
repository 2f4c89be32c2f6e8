/* Finds the stations near a place, through a k-d tree. */
#ifndef TLRS_CORE_NEIGHBOURS_H
#define TLRS_CORE_NEIGHBOURS_H

#include "core/survey.h"

#include <math.h>

typedef struct {
    tlrs_stations stations; /* borrowed */
    int64_t *station;       /* the middle of each range splits it... */
    int8_t *axis;           /* ...along this axis */
} tlrs_neighbours;

tlrs_status tlrs_neighbours_make(tlrs_pool *pool, const tlrs_stations *stations,
                                 tlrs_neighbours *neighbours, tlrs_error *err);

/* Called with a station in reach and its distance; returns the reach for the rest of the search. */
typedef double tlrs_neighbour_visitor(void *state, int64_t station, double distance, double reach);

/* Visits every station within `reach` of xyz, roughly the nearest first. Thread-safe. */
void tlrs_neighbours_visit(const tlrs_neighbours *neighbours, const double xyz[3], double reach,
                           tlrs_neighbour_visitor *visitor, void *state);

/* The nearest station that is further than `beyond` from xyz, or -1. */
int64_t tlrs_neighbours_nearest(const tlrs_neighbours *neighbours, const double xyz[3],
                                double beyond);

/* Fills station[] and distance[] with the `most` nearest stations, in that order, and returns how
 * many there are. */
int tlrs_neighbours_closest(const tlrs_neighbours *neighbours, const double xyz[3], int most,
                            int64_t *station, double *distance);

/* Stations no further apart than this stand at one place: a millionth of the survey's size. */
double tlrs_stations_resolution(const tlrs_stations *stations);

/* Sorts the values, of which there is at least one, and returns the one that is `share` of the way
 * up. */
double tlrs_quantile(double *values, int64_t count, double share);

#endif
