/* The focal points of a run: a list, or a grid of which only the axes are kept. */
#ifndef TLRS_SURVEY_FOCAL_POINTS_H
#define TLRS_SURVEY_FOCAL_POINTS_H

#include "io/text/grid.h"

#include <string.h>

typedef struct {
    const char *name; /* for messages: the file, or the option */
    int64_t count;
    double *xyz;    /* [count][3]; NULL for a grid */
    tlrs_grid grid; /* numbered depth by depth, so that a batch has like windows */
} tlrs_points;

/* The linear index, as in an image, of a grid's point. */
static inline int64_t tlrs_points_index(const tlrs_points *points, int64_t point) {
    const int64_t level = points->grid.count[0] * points->grid.count[1];
    return point % level * points->grid.count[2] + point / level;
}

static inline void tlrs_points_at(const tlrs_points *points, int64_t point, double xyz[3]) {
    if (points->xyz)
        memcpy(xyz, points->xyz + 3 * point, 3 * sizeof *xyz);
    else
        tlrs_grid_point(&points->grid, tlrs_points_index(points, point), xyz);
}

/* The points that bound all others: a list's own, or the 8 corners of a grid. */
static inline int64_t tlrs_points_outer_count(const tlrs_points *points) {
    return points->xyz ? points->count : 8;
}

static inline int64_t tlrs_points_outer_number(const tlrs_points *points, int64_t which) {
    const int64_t *count = points->grid.count;
    if (points->xyz) return which;
    return ((which >> 2 & 1) * (count[2] - 1) * count[0] + (which & 1) * (count[0] - 1)) *
               count[1] +
           (which >> 1 & 1) * (count[1] - 1);
}

static inline void tlrs_points_outer(const tlrs_points *points, int64_t which, double xyz[3]) {
    tlrs_points_at(points, tlrs_points_outer_number(points, which), xyz);
}

#endif
