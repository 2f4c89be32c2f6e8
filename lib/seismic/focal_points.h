/* The focal points of a run: a list, or a grid of which only the axes are kept. */
#ifndef TLRS_SEISMIC_FOCAL_POINTS_H
#define TLRS_SEISMIC_FOCAL_POINTS_H

#include "io/grid.h"

#include <string.h>

typedef struct {
    const char *name; /* for messages: the file, or the option */
    int64_t count;
    double *xyz;    /* [count][3]; NULL for a grid */
    tlrs_grid grid; /* a point's number is its linear index, as in an image */
} tlrs_points;

static inline void tlrs_points_at(const tlrs_points *points, int64_t point, double xyz[3]) {
    if (points->xyz)
        memcpy(xyz, points->xyz + 3 * point, 3 * sizeof *xyz);
    else
        tlrs_grid_point(&points->grid, point, xyz);
}

/* The points that bound all others: a list's own, or the 8 corners of a grid. */
static inline int64_t tlrs_points_outer_count(const tlrs_points *points) {
    return points->xyz ? points->count : 8;
}

static inline void tlrs_points_outer(const tlrs_points *points, int64_t which, double xyz[3]) {
    const tlrs_grid *grid = &points->grid;
    for (int axis = 0; axis < 3; axis++)
        xyz[axis] = points->xyz ? points->xyz[3 * which + axis]
                                : grid->axis[axis][(which >> axis & 1) * (grid->count[axis] - 1)];
}

#endif
