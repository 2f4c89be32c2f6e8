#include "survey/traveltimes.h"

#include "core/neighbours.h"
#include "core/scratch.h"

#include <math.h>
#include <string.h>

static const double MOST_TREE_BYTES = 4e9;
enum {
    LEAST_SWEPT_POINTS = 32, /* Fewer leave most lanes empty. */
    CALLS_AHEAD = 32         /* The tree grows by the points of so many full calls of the sweeps. */
};

static tlrs_status make_tables(tlrs_pool *pool, tlrs_traveltimes *times, tlrs_error *err) {
    TLRS_ALLOC(pool, times->tables, times->threads, err);
    for (int thread = 0; thread < times->threads; thread++)
        TLRS_TRY(tlrs_depth_table_make(pool, &times->velocity->model, times->stations,
                                       times->points, times->tables + thread, err));
    return TLRS_OK;
}

/* Sweeps on the host take the place of most of the marching threads, which are then left for the
 * few sources that do not settle. */
static void choose_workers(tlrs_traveltimes *times, const double free_bytes[2]) {
    const tlrs_device *device = times->device;
    const bool on_host = !tlrs_has_own_memory(device);
    const int threads = on_host ? (times->threads + 7) / 8 : times->threads;
    const double bytes = on_host ? free_bytes[TLRS_HOST_MEMORY] / 2 - threads * times->solve_bytes
                                 : free_bytes[TLRS_DEVICE_MEMORY] / 4;
    if (times->points->count < LEAST_SWEPT_POINTS) return;
    const tlrs_sweep_verdict verdict = tlrs_eikonal_sweep_verdict(&times->velocity->model);
    if (verdict == TLRS_TOO_ROUGH && times->context)
        tlrs_note(times->context,
                  "%s: its cells are too long for its contrasts, so traveltimes take a far slower "
                  "method; to save time, smooth the model or make its steps shorter and more alike",
                  times->velocity->name);
    if (verdict != TLRS_SWEEPABLE) return;
    times->workers = tlrs_min(device->ops->eikonal_workers(device), times->points->count);
    while (times->workers > 0 && tlrs_eikonal_batch_bytes(&times->solver, times->workers) > bytes)
        times->workers--;
    if (times->workers > 0) times->solver.threads = threads;
}

/* Keeps one point's solve, which a job needs before it has made its workspace. */
static tlrs_status sweep_first(tlrs_pool *pool, tlrs_traveltimes *times, int64_t point,
                               tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_eikonal_batch solver = times->solver;
    TLRS_TRY(tlrs_traveltime_queue_make(pool, 1, times->stations->count, &times->queue, err));
    TLRS_TRY(tlrs_eikonal_batch_use(scratch, &solver, times->device, 1, err));
    const double start = tlrs_seconds();
    times->queue.end = point;
    TLRS_TRY(tlrs_traveltime_queue_fill(&times->queue, &solver, times->points, NULL,
                                        (tlrs_span){tlrs_segment_of(times->points, point), 1}, 1,
                                        point + 1, err));
    /* A whole team takes about twice as long as one lane. */
    times->sweep_seconds = 2 * (tlrs_seconds() - start) / TLRS_EIKONAL_LANES;
    times->lone_solves++;
    return TLRS_OK;
}

tlrs_status tlrs_traveltimes_fit(tlrs_pool *pool, tlrs_traveltimes *times, tlrs_device *device,
                                 int64_t point, const double free_bytes[2], tlrs_error *err) {
    const double on_host = free_bytes[TLRS_HOST_MEMORY];
    const tlrs_velocity_grid *model = &times->velocity->model;
    tlrs_usage usage = {0};
    tlrs_pool counting = {.count = &usage};
    double xyz[3];
    if (times->velocity->constant > 0) return TLRS_OK;
    tlrs_points_at(times->points, point, xyz);
    TLRS_TRY(tlrs_pool_finish(
        &counting, tlrs_eikonal_traveltimes(&counting, model, xyz, times->stations, NULL, err)));
    times->solve_bytes = usage.peak[TLRS_HOST_MEMORY];
    times->threads = (int)fmax(1, fmin(times->threads, on_host / 2 / times->solve_bytes));
    if (times->solve_bytes > on_host)
        return TLRS_FAIL(
            err, TLRS_ENOMEM,
            "%s: the traveltimes of one point need %.3g GB but a rank has %.3g GB to spare; "
            "give it more memory, or sample the model more coarsely",
            times->velocity->name, 1e-9 * times->solve_bytes, 1e-9 * on_host);
    const int64_t *count = model->grid.count;
    times->solver = (tlrs_eikonal_batch){model, times->stations, .threads = times->threads};
    times->device = device;
    if (count[0] == 1 && count[1] == 1 && count[2] > 1) return make_tables(pool, times, err);
    choose_workers(times, free_bytes);
    return times->workers > 0 ? sweep_first(pool, times, point, err) : TLRS_OK;
}

double tlrs_traveltimes_tree_bytes(const tlrs_traveltimes *times) {
    if (times->velocity->constant > 0 || times->tables) return 0;
    return fmin(MOST_TREE_BYTES,
                (double)times->points->count * tlrs_traveltime_tree_node_bytes(times->stations));
}

/* The queue holds two batches, and a full call of the sweeps beyond them. */
static tlrs_status add_sweeps(tlrs_pool *pool, tlrs_traveltimes *times, int64_t width,
                              tlrs_error *err) {
    const int64_t capacity = 2 * width * tlrs_segment_length(times->points, 0) +
                             tlrs_eikonal_batch_width(times->workers);
    tlrs_traveltime_queue queue;
    TLRS_TRY(tlrs_traveltime_queue_make(pool, tlrs_min(capacity, times->points->count),
                                        times->stations->count, &queue, err));
    if (!pool->count) times->queue = queue;
    return tlrs_eikonal_batch_use(pool, &times->solver, times->device, times->workers, err);
}

tlrs_status tlrs_traveltimes_add_tree(tlrs_pool *pool, tlrs_traveltimes *times, double bytes,
                                      int64_t width, tlrs_error *err) {
    const tlrs_velocity_grid *model = &times->velocity->model;
    if (times->workers > 0) TLRS_TRY(add_sweeps(pool, times, width, err));
    if (pool->count)
        return tlrs_pool_count(pool, TLRS_HOST_MEMORY, bytes, err) ? TLRS_OK : TLRS_ENOMEM;
    TLRS_ALLOC(pool, times->tree, 1, err);
    times->tree->nodes =
        (tlrs_traveltime_nodes){.model = model,
                                .stations = times->stations,
                                .lattice = tlrs_point_lattice_over(times->points, &model->grid),
                                .solver = &times->solver};
    return tlrs_traveltime_tree_make(pool, bytes, times->tree, err);
}

static tlrs_span points_of(const tlrs_traveltimes *times, tlrs_span segments) {
    const int64_t first = tlrs_points_before(times->points, segments.first);
    return (tlrs_span){first,
                       tlrs_points_before(times->points, segments.first + segments.count) - first};
}

/* Each level of the tree is one call of the sweeps, so it grows far ahead, as far as it has room.
 */
static tlrs_status grow(tlrs_traveltimes *times, const tlrs_ranks *ranks, tlrs_span due,
                        tlrs_error *err) {
    const int64_t total = times->points->count, room = times->tree->nodes.capacity;
    int64_t ahead = tlrs_eikonal_batch_width(times->workers) * CALLS_AHEAD * ranks->size;
    if (room + 1 < total) ahead = tlrs_min(ahead, room / 2);
    ahead = tlrs_max(due.count, (int64_t)tlrs_ranks_least(ranks, (double)ahead));
    times->grown = tlrs_min(total, due.first + ahead);
    return tlrs_traveltime_tree_grow(times->tree, ranks,
                                     (tlrs_span){due.first, times->grown - due.first}, err);
}

/* All ranks fill their queues in the same round, since each would wait for any other. */
static tlrs_status fill_queues(tlrs_traveltimes *times, const tlrs_ranks *ranks,
                               tlrs_point_rounds rounds, tlrs_error *err) {
    const tlrs_span batch = rounds.batch,
                    last = points_of(times, rounds.next.count > 0 ? rounds.next : batch);
    const bool sweeps = times->workers > 0 && batch.count > 0;
    const bool full = !sweeps || times->queue.end >= last.first + last.count;
    if (tlrs_ranks_least(ranks, full) > 0) return TLRS_OK;
    const tlrs_status status =
        sweeps
            ? tlrs_traveltime_queue_fill(&times->queue, &times->solver, times->points, times->tree,
                                         batch, rounds.next.first - batch.first, times->grown, err)
            : TLRS_OK;
    return tlrs_agree(ranks, status, err);
}

tlrs_status tlrs_traveltimes_share(tlrs_traveltimes *times, const tlrs_ranks *ranks,
                                   tlrs_point_rounds rounds, tlrs_error *err) {
    const double start = tlrs_seconds();
    if (!times->tree) return TLRS_OK;
    const tlrs_span due = points_of(times, rounds.all);
    if (due.first + due.count > times->grown) TLRS_TRY(grow(times, ranks, due, err));
    TLRS_TRY(fill_queues(times, ranks, rounds, err));
    times->seconds += tlrs_seconds() - start;
    return TLRS_OK;
}

TLRS_VECTORISED static void interpolate(const tlrs_node_weights *sum, const double xyz[3],
                                        const tlrs_stations *stations,
                                        double *restrict traveltime) {
    const int64_t count = stations->count;
    memset(traveltime, 0, (size_t)count * sizeof *traveltime);
    for (int node = 0; node < sum->count; node++)
        for (int64_t i = 0; i < count; i++)
            traveltime[i] += sum->weights[node] * sum->nodes[node][i];
    for (int64_t i = 0; i < count; i++) traveltime[i] *= tlrs_distance(xyz, stations->xyz + 3 * i);
}

tlrs_status tlrs_traveltimes_of(tlrs_traveltimes *times, int64_t point, int thread,
                                double *traveltime, tlrs_error *err) {
    double xyz[3];
    tlrs_points_at(times->points, point, xyz);
    if (times->tables)
        return tlrs_depth_table_look_up(times->tables + thread, xyz, traveltime, err);
    tlrs_node_weights sum = {1, {tlrs_traveltime_queue_find(&times->queue, point)}, {1}};
    if (sum.nodes[0] || (times->tree && tlrs_traveltime_tree_look_up(times->tree, point, &sum))) {
        interpolate(&sum, xyz, times->stations, traveltime);
        return TLRS_OK;
    }
#pragma omp atomic
    times->lone_solves += times->velocity->constant == 0;
    return tlrs_velocity_traveltimes(times->velocity, xyz, times->stations, traveltime, err);
}

int64_t tlrs_traveltimes_solves(const tlrs_traveltimes *times) {
    int64_t solves = times->lone_solves + times->solver.solves;
    for (int thread = 0; times->tables && thread < times->threads; thread++)
        solves += times->tables[thread].solves;
    return solves;
}
