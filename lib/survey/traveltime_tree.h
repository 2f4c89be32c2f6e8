/* Traveltimes of many focal points from the eikonal solves of few. The box of the points is halved,
 * an axis at a time, until interpolation meets the solves within each cell. A cell with too few
 * points to repay its solves is left to a solve for each point.
 *
 * The cells follow from the model, the stations and the points alone, as long as memory lasts. They
 * are made as the job reaches them, so its progress can be saved on the way. */
#ifndef TLRS_SURVEY_TRAVELTIME_TREE_H
#define TLRS_SURVEY_TRAVELTIME_TREE_H

#include "survey/traveltime_cell.h"

typedef struct {
    tlrs_traveltime_nodes nodes;
    struct tlrs_branch *branches; /* with room for one more than there can be nodes */
    int64_t count;
    int64_t *reached;  /* scratch, with room for every branch */
    int64_t *listed;   /* a list's points, in which those of a branch follow one another */
    int32_t forgotten; /* A grid's nodes before this depth are gone. */
} tlrs_traveltime_tree;

double tlrs_traveltime_tree_node_bytes(const tlrs_stations *stations);

/* The first members of tree->nodes must be set. The least `bytes` of any rank hold for all. */
tlrs_status tlrs_traveltime_tree_make(tlrs_pool *pool, double bytes, tlrs_traveltime_tree *tree,
                                      tlrs_error *err);

/* Collective. Makes the cells of these points. They start with a segment, and the points before
 * them must not be needed again. */
tlrs_status tlrs_traveltime_tree_grow(tlrs_traveltime_tree *tree, const tlrs_ranks *ranks,
                                      tlrs_span points, tlrs_error *err);

/* Whether a point, whose cell has been made, needs no solve of its own. */
bool tlrs_traveltime_tree_serves(const tlrs_traveltime_tree *tree, int64_t point);

/* False if the point needs a solve of its own. The nodes stay until the tree grows. Thread-safe. */
bool tlrs_traveltime_tree_look_up(const tlrs_traveltime_tree *tree, int64_t point,
                                  tlrs_node_weights *sum);

#endif
