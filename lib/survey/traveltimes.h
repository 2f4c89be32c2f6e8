/* The traveltimes from a run's focal points to its stations, by the cheapest way that the velocity
 * allows: straight lines, a table for each depth, or a tree of eikonal solves. */
#ifndef TLRS_SURVEY_TRAVELTIMES_H
#define TLRS_SURVEY_TRAVELTIMES_H

#include "survey/depth_table.h"
#include "survey/traveltime_tree.h"
#include "survey/velocity.h"

typedef struct {
    /* The owner sets these four. Until tlrs_traveltimes_fit, each point is solved for alone. */
    const tlrs_velocity *velocity;
    const tlrs_stations *stations;
    const tlrs_points *points;
    int threads; /* that may call tlrs_traveltimes_of at once */

    double solve_bytes;       /* that each thread takes while it solves */
    tlrs_depth_table *tables; /* one for each thread, or NULL */
    tlrs_traveltime_tree *tree;
    int64_t lone_solves;
} tlrs_traveltimes;

/* Keeps as many threads as half of `free_bytes` allows, judging by this point, and gives a tree an
 * eighth of `common_bytes`, which every rank has free. TLRS_ENOMEM if not even one thread fits. */
tlrs_status tlrs_traveltimes_fit(tlrs_pool *pool, tlrs_traveltimes *times, int64_t point,
                                 double free_bytes, double common_bytes, tlrs_error *err);

/* Collective. Shares the solves that these points have in common. The points before them are done.
 */
tlrs_status tlrs_traveltimes_share(tlrs_traveltimes *times, const tlrs_ranks *ranks,
                                   tlrs_span points, tlrs_error *err);

/* Fills traveltime[station]. Callers that run at once give different numbers as `thread`. */
tlrs_status tlrs_traveltimes_of(tlrs_traveltimes *times, int64_t point, int thread,
                                double *traveltime, tlrs_error *err);

/* The eikonal solves that this rank has made. */
int64_t tlrs_traveltimes_solves(const tlrs_traveltimes *times);

#endif
