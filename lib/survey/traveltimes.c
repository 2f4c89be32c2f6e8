#include "survey/traveltimes.h"

#include <math.h>

static const double MOST_TREE_BYTES = 4e9;

static tlrs_status make_tables(tlrs_pool *pool, tlrs_traveltimes *times, tlrs_error *err) {
    TLRS_ALLOC(pool, times->tables, times->threads, err);
    for (int thread = 0; thread < times->threads; thread++)
        TLRS_TRY(tlrs_depth_table_make(pool, &times->velocity->model, times->stations,
                                       times->points, times->tables + thread, err));
    return TLRS_OK;
}

tlrs_status tlrs_traveltimes_fit(tlrs_pool *pool, tlrs_traveltimes *times, int64_t point,
                                 double free_bytes, tlrs_error *err) {
    const tlrs_velocity_grid *model = &times->velocity->model;
    tlrs_usage usage = {0};
    tlrs_pool counting = {.count = &usage};
    double xyz[3];
    if (times->velocity->constant > 0) return TLRS_OK;
    tlrs_points_at(times->points, point, xyz);
    TLRS_TRY(tlrs_pool_finish(
        &counting, tlrs_eikonal_traveltimes(&counting, model, xyz, times->stations, NULL, err)));
    times->solve_bytes = usage.peak[TLRS_HOST_MEMORY];
    times->threads = (int)fmax(1, fmin(times->threads, free_bytes / 2 / times->solve_bytes));
    if (times->solve_bytes > free_bytes)
        return TLRS_FAIL(
            err, TLRS_ENOMEM,
            "%s: the traveltimes of one point need %.3g GB but a rank has %.3g GB to spare; "
            "give it more memory, or sample the model more coarsely",
            times->velocity->name, 1e-9 * times->solve_bytes, 1e-9 * free_bytes);
    const int64_t *count = model->grid.count;
    return count[0] == 1 && count[1] == 1 && count[2] > 1 ? make_tables(pool, times, err) : TLRS_OK;
}

double tlrs_traveltimes_tree_bytes(const tlrs_traveltimes *times) {
    if (times->velocity->constant > 0 || times->tables) return 0;
    return fmin(MOST_TREE_BYTES,
                (double)times->points->count * tlrs_traveltime_tree_node_bytes(times->stations));
}

tlrs_status tlrs_traveltimes_add_tree(tlrs_pool *pool, tlrs_traveltimes *times, double bytes,
                                      tlrs_error *err) {
    const tlrs_velocity_grid *model = &times->velocity->model;
    if (pool->count)
        return tlrs_pool_count(pool, TLRS_HOST_MEMORY, bytes, err) ? TLRS_OK : TLRS_ENOMEM;
    TLRS_ALLOC(pool, times->tree, 1, err);
    times->tree->nodes =
        (tlrs_traveltime_nodes){.model = model,
                                .stations = times->stations,
                                .lattice = tlrs_point_lattice_over(times->points, &model->grid),
                                .threads = times->threads};
    return tlrs_traveltime_tree_make(pool, bytes, times->tree, err);
}

tlrs_status tlrs_traveltimes_share(tlrs_traveltimes *times, const tlrs_ranks *ranks,
                                   tlrs_span points, tlrs_error *err) {
    return times->tree ? tlrs_traveltime_tree_grow(times->tree, ranks, points, err) : TLRS_OK;
}

tlrs_status tlrs_traveltimes_of(tlrs_traveltimes *times, int64_t point, int thread,
                                double *traveltime, tlrs_error *err) {
    double xyz[3];
    tlrs_points_at(times->points, point, xyz);
    if (times->tables)
        return tlrs_depth_table_look_up(times->tables + thread, xyz, traveltime, err);
    if (times->tree && tlrs_traveltime_tree_look_up(times->tree, point, traveltime)) return TLRS_OK;
#pragma omp atomic
    times->lone_solves += times->velocity->constant == 0;
    return tlrs_velocity_traveltimes(times->velocity, xyz, times->stations, traveltime, err);
}

int64_t tlrs_traveltimes_solves(const tlrs_traveltimes *times) {
    int64_t solves = times->lone_solves + (times->tree ? times->tree->nodes.solves : 0);
    for (int thread = 0; times->tables && thread < times->threads; thread++)
        solves += times->tables[thread].solves;
    return solves;
}
