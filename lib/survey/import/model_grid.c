#include "survey/import/model_grid.h"

/* The box around an oblique line is mostly empty, so the number of columns needs a limit. */
enum { FEW_COLUMNS = 1 << 16, MOST_COLUMNS_A_TRACE = 8 };

/* Lines of traces may lie this many times further apart than the traces along them. */
static const double MOST_ANISOTROPY = 40;

/* Makes an axis of the distinct values of one coordinate. */
static tlrs_status own_axis(tlrs_pool *pool, const tlrs_stations *positions, int axis,
                            tlrs_grid *grid, tlrs_error *err) {
    double *values;
    int64_t count = 1;
    TLRS_ALLOC(pool, values, positions->count, err);
    for (int64_t i = 0; i < positions->count; i++) values[i] = positions->xyz[3 * i + axis];
    tlrs_quantile(values, positions->count, 0);
    for (int64_t i = 1; i < positions->count; i++)
        if (values[i] != values[count - 1]) values[count++] = values[i];
    grid->axis[axis] = values;
    grid->count[axis] = count;
    return TLRS_OK;
}

static double extent(const tlrs_grid *grid, int axis) {
    return grid->axis[axis][grid->count[axis] - 1] - grid->axis[axis][0];
}

/* An axis that is shorter than half the traces' spacing gets a single node. */
static double node_count(const tlrs_model_grid *model, int axis) {
    const double length = extent(&model->grid, axis);
    return length < model->spacing / 2 ? 1 : fmax(round(length / model->step), 1) + 1;
}

static tlrs_status make_even_axes(tlrs_pool *pool, tlrs_model_grid *model, tlrs_error *err) {
    tlrs_grid *grid = &model->grid;
    const double most =
        (double)tlrs_max(FEW_COLUMNS, MOST_COLUMNS_A_TRACE * model->traces.stations.count);
    model->step = model->spacing;
    while (node_count(model, 0) * node_count(model, 1) > most) model->step *= 1.05;
    for (int axis = 0; axis < 2; axis++) {
        const double first = grid->axis[axis][0], length = extent(grid, axis);
        const int64_t count = (int64_t)node_count(model, axis);
        TLRS_ALLOC(pool, grid->axis[axis], count, err);
        for (int64_t i = 0; i < count; i++)
            grid->axis[axis][i] =
                first + length * (count > 1 ? (double)i / (double)(count - 1) : 0.5);
        grid->count[axis] = count;
    }
    return TLRS_OK;
}

tlrs_status tlrs_model_grid_make(tlrs_pool *pool, const tlrs_stations *positions,
                                 tlrs_model_grid *model, tlrs_error *err) {
    const int64_t *count = model->grid.count;
    for (int axis = 0; axis < 2; axis++)
        TLRS_TRY(own_axis(pool, positions, axis, &model->grid, err));
    TLRS_TRY(tlrs_neighbours_make(pool, positions, &model->traces, err));
    model->step = model->spacing = 0;
    if (count[0] * count[1] == positions->count) return TLRS_OK;
    TLRS_TRY(tlrs_stations_spacing(positions, &model->spacing, err));
    /* Coordinates that differ only by rounding crowd the axes with nodes. */
    bool aligned = count[0] * count[1] <= 4 * positions->count;
    for (int axis = 0; axis < 2; axis++)
        aligned &= extent(&model->grid, axis) >= 0.7 * model->spacing * (double)(count[axis] - 1);
    return aligned ? TLRS_OK : make_even_axes(pool, model, err);
}

/* A search for the trace nearest to `origin` that lies within 60 degrees of a direction, or with a
 * least cosine of 0, anywhere ahead. */
typedef struct {
    const double *xyz, *origin;
    double direction[2], least_cosine;
    int64_t found;
    double step[2]; /* It leads from the origin to the trace found. */
} cone_search;

static double keep_if_in_cone(void *state, int64_t trace, double distance, double reach) {
    cone_search *search = state;
    const double x = search->xyz[3 * trace] - search->origin[0];
    const double y = search->xyz[3 * trace + 1] - search->origin[1];
    if (!(x * search->direction[0] + y * search->direction[1] > search->least_cosine * distance))
        return reach;
    search->found = trace;
    search->step[0] = x;
    search->step[1] = y;
    return distance;
}

static cone_search nearest_towards(const tlrs_model_grid *model, const double *origin, double x,
                                   double y, double least_cosine) {
    const double length = hypot(x, y);
    cone_search search = {.xyz = model->traces.stations.xyz,
                          .origin = origin,
                          .least_cosine = least_cosine,
                          .found = -1};
    if (length == 0) return search;
    search.direction[0] = x / length;
    search.direction[1] = y / length;
    tlrs_neighbours_visit(&model->traces, origin, MOST_ANISOTROPY * model->spacing, keep_if_in_cone,
                          &search);
    return search;
}

static double cross(const double a[2], const double b[2]) {
    return a[0] * b[1] - a[1] * b[0];
}

static double clamp(double value, double most) {
    return fmin(fmax(value, 0), most);
}

tlrs_stencil tlrs_model_grid_stencil(const tlrs_model_grid *model, int64_t column) {
    const tlrs_grid *grid = &model->grid;
    const double node[] = {grid->axis[0][column / grid->count[1]],
                           grid->axis[1][column % grid->count[1]], 0};
    const int64_t nearest = tlrs_neighbours_nearest(&model->traces, node, -1);
    const double *origin = model->traces.stations.xyz + 3 * nearest;
    const double to_node[] = {node[0] - origin[0], node[1] - origin[1]};
    tlrs_stencil stencil = {{nearest, nearest, nearest}, {1, 0, 0}};
    /* The second trace lies ahead, and the third off the line through the two, on the node's side.
     */
    const cone_search along = nearest_towards(model, origin, to_node[0], to_node[1], 0);
    if (along.found < 0) return stencil;
    const double *step = along.step, side = cross(step, to_node);
    const cone_search across = nearest_towards(model, origin, -side * step[1], side * step[0], 0.5);
    double rest[] = {to_node[0], to_node[1]};
    if (across.found >= 0) {
        stencil.position[2] = across.found;
        stencil.weight[2] = clamp(side / cross(step, across.step), 1);
        for (int k = 0; k < 2; k++) rest[k] -= stencil.weight[2] * across.step[k];
    }
    stencil.position[1] = along.found;
    stencil.weight[1] =
        clamp((rest[0] * step[0] + rest[1] * step[1]) / (step[0] * step[0] + step[1] * step[1]),
              1 - stencil.weight[2]);
    stencil.weight[0] = 1 - stencil.weight[1] - stencil.weight[2];
    return stencil;
}
