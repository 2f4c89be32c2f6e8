/* The solves of points that a tree does not serve. Sweeps need many sources at once, so a rank
 * makes those of its coming batches together and keeps them until they are due. */
#ifndef TLRS_SURVEY_TRAVELTIME_QUEUE_H
#define TLRS_SURVEY_TRAVELTIME_QUEUE_H

#include "survey/traveltime_tree.h"

typedef struct {
    int64_t capacity, stations;
    int64_t first, count;         /* of the slots in use, which form a ring */
    int64_t end;                  /* The rank's points before this one have been dealt with. */
    int64_t *points;              /* [slot], ascending from the first */
    float *mean_slowness;         /* [slot][station] */
    tlrs_eikonal_source *sources; /* scratch, one for each slot */
} tlrs_traveltime_queue;

tlrs_status tlrs_traveltime_queue_make(tlrs_pool *pool, int64_t capacity, int64_t stations,
                                       tlrs_traveltime_queue *queue, tlrs_error *err);

/* Forgets the points before a batch of segments, and solves for as many more as there is room for.
 * They are those of that batch and of like ones every `period` segments, before the point `end`.
 * The tree may be NULL. */
tlrs_status tlrs_traveltime_queue_fill(tlrs_traveltime_queue *queue, tlrs_eikonal_batch *solver,
                                       const tlrs_points *points, const tlrs_traveltime_tree *tree,
                                       tlrs_span batch, int64_t period, int64_t end,
                                       tlrs_error *err);

/* A point's mean slowness to each station, or NULL. Thread-safe. */
const float *tlrs_traveltime_queue_find(const tlrs_traveltime_queue *queue, int64_t point);

#endif
