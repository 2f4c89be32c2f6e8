#include "survey/depth_table.h"

#include "core/neighbours.h"
#include "core/scratch.h"

#include <math.h>

/* No offset is longer. */
static double longest_offset(const tlrs_stations *stations, const tlrs_points *points) {
    double low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY}, longest = 0, xyz[3];
    for (int64_t i = 0; i < stations->count; i++)
        for (int axis = 0; axis < 2; axis++) {
            low[axis] = fmin(low[axis], stations->xyz[3 * i + axis]);
            high[axis] = fmax(high[axis], stations->xyz[3 * i + axis]);
        }
    for (int64_t i = 0; i < tlrs_points_outer_count(points); i++) {
        tlrs_points_outer(points, i, xyz);
        longest = fmax(longest, hypot(fmax(xyz[0] - low[0], high[0] - xyz[0]),
                                      fmax(xyz[1] - low[1], high[1] - xyz[1])));
    }
    return longest;
}

/* The nodes are those of the eikonal solver itself, so nothing is interpolated twice. */
tlrs_status tlrs_depth_table_make(tlrs_pool *pool, const tlrs_velocity_grid *model,
                                  const tlrs_stations *stations, const tlrs_points *points,
                                  tlrs_depth_table *table, tlrs_error *err) {
    const tlrs_lattice *given = &model->grid;
    const double reach = longest_offset(stations, points),
                 step = tlrs_eikonal_added_step(given, reach);
    int64_t top = given->count[2], bottom = 0;
    for (int64_t i = 0; i < stations->count; i++) {
        double beyond;
        const int64_t node = tlrs_lattice_node_before(given, 2, stations->xyz[3 * i + 2], &beyond);
        top = tlrs_min(top, node);
        bottom = tlrs_max(bottom, node + (beyond > 0));
    }
    const tlrs_lattice grid = {{(int64_t)ceil(reach / step) + 1, 1, bottom - top + 1},
                               {0, 0, given->first[2] + (double)top * given->step[2]},
                               {step, 1, given->step[2]}};
    const int64_t count = grid.count[0] * grid.count[2];
    *table = (tlrs_depth_table){model, stations, grid, {.count = count}, .depth = NAN};
    TLRS_ALLOC(pool, table->places.xyz, 3 * count, err);
    TLRS_ALLOC(pool, table->mean_slowness, count, err);
    for (int64_t i = 0; i < count; i++) {
        const int64_t column = i / grid.count[2];
        table->places.xyz[3 * i] = (double)column * step;
        table->places.xyz[3 * i + 2] = grid.first[2] + (double)(i % grid.count[2]) * grid.step[2];
    }
    return TLRS_OK;
}

static tlrs_status solve(tlrs_depth_table *table, double depth, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const double source[] = {0, 0, depth};
    double *mean = table->mean_slowness;
    table->depth = NAN;
    TLRS_TRY(tlrs_eikonal_traveltimes(scratch, table->model, source, &table->places, mean, err));
    for (int64_t i = 0; i < table->places.count; i++) {
        const double distance = tlrs_distance(source, table->places.xyz + 3 * i);
        mean[i] = distance > 0 ? mean[i] / distance : 1 / tlrs_velocity_at(table->model, source);
    }
    table->depth = depth;
    table->solves++;
    return TLRS_OK;
}

tlrs_status tlrs_depth_table_look_up(tlrs_depth_table *table, const double source[3],
                                     double *traveltime, tlrs_error *err) {
    if (source[2] != table->depth) TLRS_TRY(solve(table, source[2], err));
    const int64_t depths = table->grid.count[2];
    for (int64_t i = 0; i < table->stations->count; i++) {
        const double *xyz = table->stations->xyz + 3 * i,
                     offset = tlrs_distance(source, (double[]){xyz[0], xyz[1], source[2]});
        double across, down;
        const double *near = table->mean_slowness +
                             tlrs_lattice_node_before(&table->grid, 0, offset, &across) * depths +
                             tlrs_lattice_node_before(&table->grid, 2, xyz[2], &down),
                     *far = near + (across > 0 ? depths : 0);
        traveltime[i] = ((1 - across) * ((1 - down) * near[0] + down * near[down > 0]) +
                         across * ((1 - down) * far[0] + down * far[down > 0])) *
                        tlrs_distance(source, xyz);
    }
    return TLRS_OK;
}
