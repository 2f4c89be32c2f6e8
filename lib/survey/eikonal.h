/* First-arrival traveltimes in a gridded velocity model. */
#ifndef TLRS_SURVEY_EIKONAL_H
#define TLRS_SURVEY_EIKONAL_H

#include "backend/eikonal.h"
#include "core/survey.h"

/* Node (i, j, k) is number (i * count[1] + j) * count[2] + k. Steps are above 0. */
typedef struct {
    int64_t count[3];
    double first[3], step[3];
} tlrs_lattice;

/* The last node up to a coordinate, which lies *beyond it by a share of the step. A place outside
 * the lattice counts as on its edge, here and below. */
int64_t tlrs_lattice_node_before(const tlrs_lattice *grid, int axis, double coordinate,
                                 double *beyond);

/* The corners of a cell, and their weights for linear interpolation. */
typedef struct {
    int64_t node[8];
    double weight[8];
} tlrs_stencil;

tlrs_stencil tlrs_lattice_cell(const tlrs_lattice *grid, const double xyz[3]);

/* The velocity is linear between nodes, and does not change along an axis of one node. */
typedef struct {
    tlrs_lattice grid;
    const float *velocity;
} tlrs_velocity_grid;

double tlrs_velocity_at(const tlrs_velocity_grid *model, const double xyz[3]);

/* The mean slowness along a straight path, from 16 samples. */
double tlrs_straight_mean_slowness(const tlrs_velocity_grid *model, const double from[3],
                                   const double to[3]);

/* The step of an axis that a model lacks, when the solver adds one of this length. */
double tlrs_eikonal_added_step(const tlrs_lattice *model, double length);

/* Fills traveltime[station] from a source anywhere in the model, as the stations must be too. It
 * takes up to 40 bytes a node from the pool, and does no more than that if the pool only counts.
 * Thread-safe. */
tlrs_status tlrs_eikonal_traveltimes(tlrs_pool *scratch, const tlrs_velocity_grid *model,
                                     const double source[3], const tlrs_stations *stations,
                                     double *traveltime, tlrs_error *err);

/* The nodes that the marching reaches first in a model with all three axes, placed from the node
 * `nearest` to the source. Gives their number. Thread-safe. */
int tlrs_eikonal_seeds(const tlrs_velocity_grid *model, const double source[3],
                       const int32_t nearest[3], tlrs_eikonal_seed seeds[TLRS_EIKONAL_SEEDS]);

#endif
