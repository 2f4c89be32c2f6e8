#include "survey/velocity.h"

#include "core/neighbours.h"
#include "io/hdf5/image.h"

#include <math.h>
#include <stdlib.h>

static const double SLOWEST = 20; /* m/s; less must be km/s */
enum {
    LEAST_CELLS = 48,       /* along a model's longest side, for the solver's accuracy */
    MOST_UNEVEN_CELLS = 512 /* that a few close nodes may force on an axis */
};

static double axis_length(const tlrs_grid *grid, int axis) {
    return grid->axis[axis][grid->count[axis] - 1] - grid->axis[axis][0];
}

/* Even cells as small as the model's smallest, and divided further if the model is coarse. */
static int64_t even_cell_count(const tlrs_grid *grid, int axis) {
    int64_t given = grid->count[axis] - 1;
    if (given == 0) return 0;
    double length = axis_length(grid, axis), smallest = length, longest = length;
    for (int64_t i = 0; i < given; i++)
        smallest = fmin(smallest, grid->axis[axis][i + 1] - grid->axis[axis][i]);
    for (int other = 0; other < 3; other++) longest = fmax(longest, axis_length(grid, other));
    double cells = fmin(round(length / smallest), (double)tlrs_max(2 * given, MOST_UNEVEN_CELLS));
    return (int64_t)(cells * ceil(length / cells / longest * LEAST_CELLS));
}

/* Makes one axis even; those before it are so already. */
static tlrs_status resample_axis(tlrs_pool *pool, const tlrs_grid *given, int axis,
                                 tlrs_velocity_grid *model, tlrs_error *err) {
    const double *nodes = given->axis[axis];
    int64_t old_count = given->count[axis], cells = even_cell_count(given, axis), outer = 1,
            inner = 1;
    double step = cells ? axis_length(given, axis) / (double)cells : 1;
    model->grid.count[axis] = cells + 1;
    model->grid.first[axis] = nodes[0];
    model->grid.step[axis] = step;
    bool same = cells + 1 == old_count;
    for (int64_t i = 0; same && i < old_count; i++)
        same = fabs(nodes[0] + (double)i * step - nodes[i]) < 1e-3 * step;
    if (same) return TLRS_OK;

    for (int other = 0; other < axis; other++) outer *= model->grid.count[other];
    for (int other = axis + 1; other < 3; other++) inner *= given->count[other];
    float *values;
    TLRS_ALLOC(pool, values, outer * (cells + 1) * inner, err);
    for (int64_t i = 0, before = 0; i <= cells; i++) {
        double at = nodes[0] + (double)i * step;
        while (before + 2 < old_count && nodes[before + 1] < at) before++;
        double share = (at - nodes[before]) / (nodes[before + 1] - nodes[before]);
        for (int64_t row = 0; row < outer; row++) {
            const float *from = model->velocity + (row * old_count + before) * inner;
            float *to = values + (row * (cells + 1) + i) * inner;
            for (int64_t k = 0; k < inner; k++)
                to[k] = (float)((1 - share) * from[k] + share * from[inner + k]);
        }
    }
    model->velocity = values;
    return TLRS_OK;
}

tlrs_status tlrs_velocity_open(tlrs_pool *pool, const char *text, tlrs_velocity *velocity,
                               tlrs_error *err) {
    char *end;
    *velocity = (tlrs_velocity){.name = text, .constant = strtod(text, &end)};
    if (*end == 0) {
        if (velocity->constant >= SLOWEST && isfinite(velocity->constant)) return TLRS_OK;
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "{velocity}: cannot use '%s'; give metres a second, at least %g, or a model's file",
            text, SLOWEST);
    }
    tlrs_image image;
    TLRS_TRY(tlrs_velocity_model_read(pool, text, &image, err));
    velocity->constant = 0;
    velocity->model.velocity = image.values;
    for (int axis = 0; axis < 3; axis++)
        TLRS_TRY(resample_axis(pool, &image.grid, axis, &velocity->model, err));
    return TLRS_OK;
}

tlrs_status tlrs_velocity_check_covers(const tlrs_velocity *velocity, const tlrs_points *places,
                                       const char *what, tlrs_error *err) {
    const tlrs_lattice *grid = &velocity->model.grid;
    for (int axis = 0; axis < 3; axis++) {
        if (grid->count[axis] < 2) continue;
        double low = grid->first[axis],
               high = low + (double)(grid->count[axis] - 1) * grid->step[axis];
        double rounding = 0.01 * grid->step[axis], xyz[3];
        for (int64_t i = 0; i < tlrs_points_outer_count(places); i++) {
            tlrs_points_outer(places, i, xyz);
            if (xyz[axis] >= low - rounding && xyz[axis] <= high + rounding) continue;
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: %c runs from %.10g to %.10g m, which leaves out the %s at "
                             "(%.10g, %.10g, %.10g) of %s; extend the model",
                             velocity->name, "xyz"[axis], low, high, what, xyz[0], xyz[1], xyz[2],
                             places -> name);
        }
    }
    return TLRS_OK;
}

tlrs_status tlrs_velocity_traveltimes(const tlrs_velocity *velocity, const double source[3],
                                      const tlrs_stations *stations, double *traveltime,
                                      tlrs_error *err) {
    tlrs_pool scratch = {0};
    if (velocity->constant == 0)
        return tlrs_pool_finish(&scratch,
                                tlrs_eikonal_traveltimes(&scratch, &velocity->model, source,
                                                         stations, traveltime, err));
    for (int64_t i = 0; i < stations->count; i++)
        traveltime[i] = tlrs_distance(source, stations->xyz + 3 * i) / velocity->constant;
    return TLRS_OK;
}

tlrs_status tlrs_velocity_plane_traveltimes(const tlrs_velocity *velocity, const tlrs_plane *plane,
                                            const tlrs_stations *stations, double *traveltime,
                                            double *grazing, tlrs_error *err) {
    if (velocity->constant == 0)
        return tlrs_plane_traveltimes(&velocity->model, plane, stations, traveltime, grazing, err);
    const double vertical =
        sqrt(pow(velocity->constant, -2) - pow(plane->slowness[0], 2) - pow(plane->slowness[1], 2));
    for (int64_t i = 0; i < stations->count; i++) {
        const double *xyz = stations->xyz + 3 * i;
        traveltime[i] = tlrs_plane_delay(plane, xyz) + vertical * (plane->origin[2] - xyz[2]);
    }
    *grazing = 0;
    return TLRS_OK;
}
