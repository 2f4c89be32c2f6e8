/* The eikonal equation as an evolution upwards, to second order: upwind ENO differences across,
 * and Heun's steps in depth. The unknown is the rise time, which is the traveltime less the level's
 * own delay at that x and y. It is flat wherever the model is, at any tilt. */
#include "survey/plane_eikonal.h"

#include <math.h>
#include <string.h>

static const double LEAST_COSINE = 0.1736; /* of 80 degrees */
static const double COURANT = 0.5;         /* the most cells that a ray crosses in a step */

typedef struct {
    const tlrs_velocity_grid *model;
    const tlrs_plane *plane;
    tlrs_lattice sheet; /* one depth of the model */
    int64_t nodes;
    double grazing;
} ascent;

static double gentler(double a, double b) {
    return a * b <= 0 ? 0 : fabs(a) < fabs(b) ? a : b;
}

/* The size of the traveltime's slope along an axis, on the side that the wave comes from. */
static double upwind_slope(const ascent *a, const double *rise, int axis, int64_t index) {
    const int64_t last = a->sheet.count[axis] - 1, stride = axis == 0 ? a->sheet.count[1] : 1;
    const double tilt = a->plane->slowness[axis];
    double steps[4]; /* between the five nodes about this one; 0 outside the model */
    for (int64_t i = 0, to = -1; i < 4; i++, to++)
        steps[i] =
            index + to > 0 && index + to <= last ? rise[to * stride] - rise[(to - 1) * stride] : 0;
    const double bend = steps[2] - steps[1],
                 behind = steps[1] + gentler(steps[1] - steps[0], bend) / 2,
                 ahead = steps[2] - gentler(steps[3] - steps[2], bend) / 2;
    return fmax(0, fmax(tilt + behind / a->sheet.step[axis], -tilt - ahead / a->sheet.step[axis]));
}

/* Fills the vertical slowness at a depth, and gives the longest step that is stable there. */
static double vertical_slowness(ascent *a, const double *rise, double depth, double *vertical) {
    const tlrs_lattice *grid = &a->model->grid;
    double beyond, fastest_crossing = 0; /* cells across for a metre up */
    const int64_t above = tlrs_lattice_node_before(grid, 2, depth, &beyond);
    int64_t grazing = 0;
    for (int64_t node = 0; node < a->nodes; node++) {
        const float *velocity = a->model->velocity + node * grid->count[2] + above;
        const double slowness = 1 / ((1 - beyond) * velocity[0] + beyond * velocity[beyond > 0]);
        const int64_t index[] = {node / grid->count[1], node % grid->count[1]};
        double squared = slowness * slowness, crossing = 0;
        for (int axis = 0; axis < 2; axis++) {
            const double slope = upwind_slope(a, rise + node, axis, index[axis]);
            squared -= slope * slope;
            if (grid->count[axis] > 1) crossing += fmin(slope, slowness) / grid->step[axis];
        }
        const double least = LEAST_COSINE * slowness;
        grazing += squared < least * least;
        vertical[node] = sqrt(fmax(squared, least * least));
        fastest_crossing = fmax(fastest_crossing, crossing / vertical[node]);
    }
    a->grazing = fmax(a->grazing, (double)grazing / (double)a->nodes);
    double longest = fastest_crossing > 0 ? COURANT / fastest_crossing : INFINITY;
    for (int axis = 0; axis < 3; axis++)
        if (grid->count[axis] > 1) longest = fmin(longest, grid->step[axis] / 2);
    return longest;
}

static double rise_at(const ascent *a, const double *rise, const double xyz[3]) {
    const tlrs_stencil cell = tlrs_lattice_cell(&a->sheet, xyz);
    double sum = 0;
    for (int corner = 0; corner < 8; corner++) sum += cell.weight[corner] * rise[cell.node[corner]];
    return sum;
}

static tlrs_status ascend(tlrs_pool *scratch, ascent *a, const tlrs_stations *stations,
                          double *traveltime, tlrs_error *err) {
    double *lower, *upper, *at_lower, *at_upper, top = INFINITY;
    TLRS_ALLOC(scratch, lower, a->nodes, err);
    TLRS_ALLOC(scratch, upper, a->nodes, err);
    TLRS_ALLOC(scratch, at_lower, a->nodes, err);
    TLRS_ALLOC(scratch, at_upper, a->nodes, err);
    for (int64_t i = 0; i < stations->count; i++) top = fmin(top, stations->xyz[3 * i + 2]);
    for (double depth = a->plane->origin[2]; depth > top;) {
        const double next = fmax(top, depth - vertical_slowness(a, lower, depth, at_lower)),
                     step = depth - next;
        for (int64_t i = 0; i < a->nodes; i++) upper[i] = lower[i] + step * at_lower[i];
        vertical_slowness(a, upper, next, at_upper);
        for (int64_t i = 0; i < a->nodes; i++)
            upper[i] = lower[i] + step * (at_lower[i] + at_upper[i]) / 2;
        for (int64_t i = 0; i < stations->count; i++) {
            const double *xyz = stations->xyz + 3 * i, share = (depth - xyz[2]) / step;
            if (xyz[2] < next || xyz[2] >= depth) continue;
            traveltime[i] = tlrs_plane_delay(a->plane, xyz) + share * rise_at(a, upper, xyz) +
                            (1 - share) * rise_at(a, lower, xyz);
        }
        memcpy(lower, upper, (size_t)a->nodes * sizeof *lower);
        depth = next;
    }
    return TLRS_OK;
}

tlrs_status tlrs_plane_traveltimes(const tlrs_velocity_grid *model, const tlrs_plane *plane,
                                   const tlrs_stations *stations, double *traveltime,
                                   double *grazing, tlrs_error *err) {
    ascent a = {model, plane, model->grid, model->grid.count[0] * model->grid.count[1], 0};
    a.sheet.count[2] = 1;
    tlrs_pool scratch = {0};
    const tlrs_status status = ascend(&scratch, &a, stations, traveltime, err);
    *grazing = a.grazing;
    return tlrs_pool_finish(&scratch, status);
}
