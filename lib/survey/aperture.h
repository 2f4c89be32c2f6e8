/* What the stations' layout allows: where it ends, and how steep a wave it samples. */
#ifndef TLRS_SURVEY_APERTURE_H
#define TLRS_SURVEY_APERTURE_H

#include "reorder/plan.h"

enum { TLRS_APERTURE_PROBES = 256 };

typedef struct {
    tlrs_plan plan;
    double *along; /* [site] on a line; NULL on an area */
    double spacing;
    /* A spread of stations, each with its nearest neighbour and the nearest in another direction;
     * one that has none stands in for it itself. */
    int64_t probe_count, probes[TLRS_APERTURE_PROBES][3];
} tlrs_aperture;

tlrs_status tlrs_aperture_make(tlrs_pool *pool, const tlrs_stations *stations, int dimensions,
                               tlrs_aperture *aperture, tlrs_error *err);

/* Fills factor[station_count] with sin^2, rising from 0 one spacing outside the ends of a line or
 * the hull of an area, to 1 at `width` metres inside. */
void tlrs_aperture_taper(const tlrs_aperture *aperture, int64_t station_count, double width,
                         float *factor);

/* Whether the point lies under the stations, to within a spacing. Always true for wells. */
bool tlrs_aperture_covers(const tlrs_aperture *aperture, const double xyz[3]);

/* The step in traveltime between neighbours that a tenth of the stations exceed, from the times at
 * the probes. One below `least` may be given as 0. */
double tlrs_aperture_moveout(const tlrs_aperture *aperture, const float *probed, double least);

/* Of the stations' long axis, in radians from +x to +y: towards +x, or else towards +y. */
double tlrs_line_direction(const tlrs_stations *stations);

#endif
