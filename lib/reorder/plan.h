/* A survey drawn flat: seen from above, or from the side if its stations hang in wells. */
#ifndef TLRS_REORDER_PLAN_H
#define TLRS_REORDER_PLAN_H

#include "core/scratch.h"
#include "core/survey.h"

/* Maps (x, y) to linear (x, y) + shift. */
typedef struct {
    double linear[2][2], shift[2];
} tlrs_plane_map;

/* Nothing here depends on the order in which the user lists the stations. */
typedef struct {
    tlrs_stations sites;  /* the distinct places, as (u, v, 0) in [0, length] x [0, width] */
    int64_t *site;        /* [station]: where each one stands */
    int64_t *sorted;      /* the stations by x, then y, then z */
    double length, width; /* of the smallest rectangle around the sites; u runs along its length */
    int64_t hull_count;
    int64_t *hull;             /* the sites at the corners of the convex hull, anticlockwise */
    bool from_side;            /* the plan is of a vertical plane */
    tlrs_plane_map from_above; /* unless from_side, takes the user's (x, y) to (u, v) */
} tlrs_plan;

/* There must be at least one station. */
tlrs_status tlrs_plan_make(tlrs_pool *pool, const tlrs_stations *stations, tlrs_plan *plan,
                           tlrs_error *err);

/* Applies a linear map of positive determinant, and then fits the rectangle again. */
void tlrs_plan_stretch(tlrs_plan *plan, const tlrs_plane_map *map);

/* Where a place lies on a plan that is seen from above. */
void tlrs_plan_locate(const tlrs_plan *plan, const double xyz[3], double uv[3]);

/* How far (u, v) lies inside the hull's nearest side; negative outside. Needs a hull with area. */
double tlrs_plan_inset(const tlrs_plan *plan, const double uv[2]);

static inline double *tlrs_plan_site(const tlrs_plan *plan, int64_t site) {
    return plan->sites.xyz + 3 * site;
}

#endif
