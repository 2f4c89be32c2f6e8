/* The traveltimes from a run's focal points to its stations, by the cheapest way that the velocity
 * allows: straight lines, a table for each depth, or a tree of eikonal solves. */
#ifndef TLRS_SURVEY_TRAVELTIMES_H
#define TLRS_SURVEY_TRAVELTIMES_H

#include "survey/depth_table.h"
#include "survey/traveltime_queue.h"
#include "survey/velocity.h"

/* Its address must not change. */
typedef struct {
    /* The owner sets these five. At first, each point is solved for alone. */
    const tlrs_velocity *velocity;
    const tlrs_stations *stations;
    const tlrs_points *points;
    int threads;                 /* that may call tlrs_traveltimes_of at once */
    const tlrs_context *context; /* for notes; may be NULL */

    double solve_bytes; /* that each of the solver's threads takes while it marches */
    tlrs_eikonal_batch solver;
    tlrs_device *device;        /* that will sweep, */
    int64_t workers;            /* with so many workers; 0 if all solves march */
    tlrs_depth_table *tables;   /* one for each thread, or NULL */
    tlrs_traveltime_tree *tree; /* may be NULL */
    int64_t grown;              /* The points before this one have their cells. */
    tlrs_traveltime_queue queue;
    int64_t lone_solves;
    double sweep_seconds; /* that a point solved by sweeps takes a thread, roughly */
    double seconds;       /* spent in tlrs_traveltimes_share */
} tlrs_traveltimes;

/* Chooses between marching and sweeping on the device, and keeps as many threads and workers as a
 * part of the free bytes of each tlrs_memory_kind allows, judging by this point. TLRS_ENOMEM if not
 * even one thread fits. */
tlrs_status tlrs_traveltimes_fit(tlrs_pool *pool, tlrs_traveltimes *times, tlrs_device *device,
                                 int64_t point, const double free_bytes[2], tlrs_error *err);

/* The most that a tree could use; 0 where none would help. */
double tlrs_traveltimes_tree_bytes(const tlrs_traveltimes *times);

/* Gives the points a tree of that size, and the sweeps their memory for batches of `width`
 * segments. The smaller the tree is, the more points have a solve of their own. */
tlrs_status tlrs_traveltimes_add_tree(tlrs_pool *pool, tlrs_traveltimes *times, double bytes,
                                      int64_t width, tlrs_error *err);

/* The segments of this round and the next. */
typedef struct {
    tlrs_span all;         /* of all ranks */
    tlrs_span batch, next; /* of this one, whose later batches follow at the same distance */
} tlrs_point_rounds;

/* Collective. Makes the solves that these points need, unless each can march alone. The points
 * before them are done. */
tlrs_status tlrs_traveltimes_share(tlrs_traveltimes *times, const tlrs_ranks *ranks,
                                   tlrs_point_rounds rounds, tlrs_error *err);

/* Fills traveltime[station]. Callers that run at once give different numbers as `thread`. */
tlrs_status tlrs_traveltimes_of(tlrs_traveltimes *times, int64_t point, int thread,
                                double *traveltime, tlrs_error *err);

/* The eikonal solves that this rank has made. */
int64_t tlrs_traveltimes_solves(const tlrs_traveltimes *times);

#endif
