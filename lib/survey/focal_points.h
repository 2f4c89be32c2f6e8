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

/* The places along x of a grid's outer points. */
static inline int64_t tlrs_grid_outer_count(const tlrs_grid *grid) {
    return grid->line && grid->line->count > 2 ? tlrs_max(grid->count[0], 2) : 2;
}

/* The points that bound all others: a list's own, the 8 corners of a grid, or 4 at each x of a grid
 * along a crooked line. */
static inline int64_t tlrs_points_outer_count(const tlrs_points *points) {
    return points->xyz ? points->count : 4 * tlrs_grid_outer_count(&points->grid);
}

static inline int64_t tlrs_points_outer_number(const tlrs_points *points, int64_t which) {
    const int64_t *count = points->grid.count, places = tlrs_grid_outer_count(&points->grid);
    if (points->xyz) return which;
    const int64_t x = which % places * (count[0] - 1) / (places - 1), corner = which / places;
    return (corner / 2 * (count[2] - 1) * count[0] + x) * count[1] + corner % 2 * (count[1] - 1);
}

static inline void tlrs_points_outer(const tlrs_points *points, int64_t which, double xyz[3]) {
    tlrs_points_at(points, tlrs_points_outer_number(points, which), xyz);
}

#endif
