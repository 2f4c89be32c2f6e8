/* The eikonal solves that a traveltime tree keeps. Every rank holds the same ones, and makes a
 * share of them. */
#ifndef TLRS_SURVEY_TRAVELTIME_NODES_H
#define TLRS_SURVEY_TRAVELTIME_NODES_H

#include "core/ranks.h"
#include "survey/eikonal_batch.h"
#include "survey/point_lattice.h"

typedef struct {
    /* The owner sets these four. */
    const tlrs_velocity_grid *model;
    const tlrs_stations *stations;
    tlrs_point_lattice lattice;
    tlrs_eikonal_batch *solver;

    int64_t capacity, count;
    int64_t solved;       /* The slots from here on have been asked for since the last solve. */
    int32_t (*at)[3];     /* [slot] */
    float *mean_slowness; /* [slot][station]: the traveltime over the distance */
    int64_t *buckets;     /* a hash table of slots, each plus 1 */
} tlrs_traveltime_nodes;

tlrs_status tlrs_traveltime_nodes_make(tlrs_pool *pool, int64_t capacity,
                                       tlrs_traveltime_nodes *nodes, tlrs_error *err);

/* A node's mean slowness to each station, or NULL if it has not been asked for. */
const float *tlrs_traveltime_nodes_find(const tlrs_traveltime_nodes *nodes, const int32_t at[3]);

/* Adds a node to the next solve, unless it is known. There must be room. */
void tlrs_traveltime_nodes_ask(tlrs_traveltime_nodes *nodes, const int32_t at[3]);

/* Collective. */
tlrs_status tlrs_traveltime_nodes_solve(tlrs_traveltime_nodes *nodes, const tlrs_ranks *ranks,
                                        tlrs_error *err);

/* Makes room by forgetting the nodes whose last coordinate is less than this. All must be solved.
 */
void tlrs_traveltime_nodes_forget(tlrs_traveltime_nodes *nodes, int32_t level);

#endif
