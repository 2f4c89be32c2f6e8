/* The traveltimes from a run's focal points to its stations, by the cheapest way that the velocity
 * allows: straight lines, a table for each depth, or a tree of eikonal solves. */
#ifndef TLRS_SURVEY_TRAVELTIMES_H
#define TLRS_SURVEY_TRAVELTIMES_H

#include "survey/depth_table.h"
#include "survey/traveltime_tree.h"
#include "survey/velocity.h"

typedef struct {
    /* The owner sets these four. At first, each point is solved for alone. */
    const tlrs_velocity *velocity;
    const tlrs_stations *stations;
    const tlrs_points *points;
    int threads; /* that may call tlrs_traveltimes_of at once */

    double solve_bytes;         /* that each thread takes while it solves */
    tlrs_depth_table *tables;   /* one for each thread, or NULL */
    tlrs_traveltime_tree *tree; /* may be NULL */
    int64_t lone_solves;
} tlrs_traveltimes;

/* Keeps as many threads as half of `free_bytes` allows, judging by this point. TLRS_ENOMEM if not
 * even one fits. */
tlrs_status tlrs_traveltimes_fit(tlrs_pool *pool, tlrs_traveltimes *times, int64_t point,
                                 double free_bytes, tlrs_error *err);

/* The most that a tree could use; 0 where none would help. */
double tlrs_traveltimes_tree_bytes(const tlrs_traveltimes *times);

/* Gives the points a tree of that size. The smaller it is, the more of them are solved alone. */
tlrs_status tlrs_traveltimes_add_tree(tlrs_pool *pool, tlrs_traveltimes *times, double bytes,
                                      tlrs_error *err);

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
