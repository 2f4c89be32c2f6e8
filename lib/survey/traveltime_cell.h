/* Interpolation of traveltimes within a box of focal points, and the test of whether it is good.
 *
 * The mean slowness, which is the traveltime over the distance, is solved for at five nodes along
 * each axis, and is a parabola over each half. An axis of five coordinates or fewer has a node at
 * each. Halving a box keeps three of its five nodes in each half. */
#ifndef TLRS_SURVEY_TRAVELTIME_CELL_H
#define TLRS_SURVEY_TRAVELTIME_CELL_H

#include "survey/traveltime_nodes.h"

enum { TLRS_CELL_SIDE = 5 };

typedef struct {
    int count[3];
    int32_t at[3][TLRS_CELL_SIDE];
} tlrs_cell;

tlrs_cell tlrs_cell_of(const tlrs_box *box);

static inline int tlrs_cell_node_count(const tlrs_cell *cell) {
    return cell->count[0] * cell->count[1] * cell->count[2];
}

void tlrs_cell_node(const tlrs_cell *cell, int number, int32_t at[3]);

/* The axis along which the cell must be halved, or -1 if it serves. Its nodes must be solved. */
int tlrs_cell_rough_axis(const tlrs_cell *cell, const tlrs_traveltime_nodes *nodes);

/* A point's mean slowness to each station is this weighted sum of the nodes' own. */
typedef struct {
    int count;
    const float *nodes[TLRS_STENCIL_NODES];
    double weights[TLRS_STENCIL_NODES];
} tlrs_node_weights;

/* False if a node that the point needs is not kept. */
bool tlrs_cell_weights(const tlrs_cell *cell, const tlrs_traveltime_nodes *nodes,
                       const int32_t at[3], tlrs_node_weights *sum);

#endif
