#include "survey/point_lattice.h"

#include <math.h>

static const double FINEST_STEP = 0.02; /* metres; rounding to it moves no time by 0.02 ms */

tlrs_point_lattice tlrs_point_lattice_over(const tlrs_points *points, const tlrs_lattice *model) {
    tlrs_point_lattice lattice = {.points = points, .stride = {1, 1, 1}};
    for (int axis = 0; axis < 3; axis++) {
        if (!points->xyz) {
            lattice.whole.high[axis] = (int32_t)points->grid.count[axis] - 1;
            continue;
        }
        double low = INFINITY, high = -INFINITY;
        for (int64_t i = 0; i < points->count; i++) {
            low = fmin(low, points->xyz[3 * i + axis]);
            high = fmax(high, points->xyz[3 * i + axis]);
        }
        const double most = 1 << (TLRS_LATTICE_BITS - 1),
                     intervals = fmin(most, floor((high - low) / FINEST_STEP)),
                     step = intervals > 0 ? (high - low) / intervals : INFINITY;
        lattice.whole.high[axis] = (int32_t)intervals;
        lattice.first[axis] = low;
        lattice.step[axis] = step;
        lattice.stride[axis] =
            (int32_t)(model->count[axis] > 1 ? fmin(most, fmax(1, model->step[axis] / step / 2))
                                             : most);
    }
    return lattice;
}

void tlrs_point_lattice_find(const tlrs_point_lattice *lattice, int64_t point, int32_t at[3]) {
    const tlrs_points *points = lattice->points;
    if (points->xyz) {
        for (int axis = 0; axis < 3; axis++)
            at[axis] = (int32_t)lround((points->xyz[3 * point + axis] - lattice->first[axis]) /
                                       lattice->step[axis]);
        return;
    }
    int64_t place[3];
    tlrs_points_place(points, point, place);
    for (int axis = 0; axis < 3; axis++) at[axis] = (int32_t)place[axis];
}

void tlrs_point_lattice_place(const tlrs_point_lattice *lattice, const int32_t at[3],
                              double xyz[3]) {
    const int64_t *count = lattice->points->grid.count;
    if (!lattice->points->xyz) {
        tlrs_grid_point(&lattice->points->grid, (at[0] * count[1] + at[1]) * count[2] + at[2], xyz);
        return;
    }
    for (int axis = 0; axis < 3; axis++)
        xyz[axis] = lattice->first[axis] + (at[axis] > 0 ? at[axis] * lattice->step[axis] : 0);
}
