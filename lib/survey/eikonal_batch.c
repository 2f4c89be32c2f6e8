#include "survey/eikonal_batch.h"

#include "core/neighbours.h"
#include "core/scratch.h"

#include <stdlib.h>
#include <string.h>

enum { LANES = TLRS_EIKONAL_LANES, TEAM_SEEDS = LANES * TLRS_EIKONAL_SEEDS, EMPTY_PLANES = 3 };
enum { TEAMS_A_WORKER = 4 };          /* in one call, since some take much longer than others */
static const double MOST_NODES = 1e9; /* Positions then fit 32 bits. */
static const double HORIZON_MARGIN = 1.25; /* over the straight paths to the stations' corners */

/* The marching's stencils switch where two times tie, and at a contrast its result then jumps.
 * Sweeps round differently, so they may take the other side. Within these limits on the cells'
 * shape, and on the delay that a jump in slowness makes over the longest step, the two stay within
 * 0.5 ms. */
static const double MOST_STEP_RATIO = 10, MOST_JUMP_SECONDS = 2.5e-3;

static double largest_slowness_jump(const tlrs_velocity_grid *model) {
    const int64_t *count = model->grid.count, stride[] = {count[1] * count[2], count[2], 1};
    float largest = 0;
#pragma omp parallel for reduction(max : largest)
    for (int64_t row = 0; row < count[0] * count[1]; row++) {
        const float *own = model->velocity + row * count[2];
        const bool last[] = {row / count[1] + 1 == count[0], row % count[1] + 1 == count[1], false};
        for (int axis = 0; axis < 3; axis++)
            for (int64_t k = 0; !last[axis] && k < count[2] - (axis == 2); k++) {
                const float jump = fabsf(1 / own[k] - 1 / own[k + stride[axis]]);
                largest = jump > largest ? jump : largest;
            }
    }
    return largest;
}

tlrs_sweep_verdict tlrs_eikonal_sweep_verdict(const tlrs_velocity_grid *model) {
    const tlrs_lattice *grid = &model->grid;
    double nodes = 1, longest = 0, shortest = INFINITY;
    for (int axis = 0; axis < 3; axis++) {
        if (grid->count[axis] < 2) return TLRS_WRONG_SHAPE;
        nodes *= (double)(grid->count[axis] + 2 * (axis == 2 ? EMPTY_PLANES : 1));
        longest = fmax(longest, grid->step[axis]);
        shortest = fmin(shortest, grid->step[axis]);
    }
    if (nodes > MOST_NODES) return TLRS_WRONG_SHAPE;
    return longest > MOST_STEP_RATIO * shortest ||
                   longest * largest_slowness_jump(model) > MOST_JUMP_SECONDS
               ? TLRS_TOO_ROUGH
               : TLRS_SWEEPABLE;
}

static tlrs_eikonal_grid grid_of(const tlrs_lattice *model) {
    tlrs_eikonal_grid grid;
    for (int axis = 0; axis < 3; axis++) {
        grid.count[axis] = (int32_t)model->count[axis];
        grid.step[axis] = (float)model->step[axis];
        grid.per_step[axis] = (float)(1 / model->step[axis]);
    }
    grid.stride[1] = 1;
    grid.stride[0] = grid.count[1] + 2;
    grid.stride[2] = grid.stride[0] * (grid.count[0] + 2);
    grid.size = grid.stride[2] * (grid.count[2] + 2 * EMPTY_PLANES);
    grid.spread = grid.stride[2] * (grid.count[2] / 16 + 1);
    return grid;
}

static int32_t node_number(const tlrs_eikonal_grid *grid, const int32_t at[3]) {
    return tlrs_eikonal_number(grid, at) + EMPTY_PLANES * grid->stride[2];
}

double tlrs_eikonal_batch_bytes(const tlrs_eikonal_batch *batch, int64_t workers) {
    const tlrs_eikonal_grid grid = grid_of(&batch->model->grid);
    const double stations = (double)batch->stations->count,
                 worker = 4.0 * (double)(tlrs_eikonal_values(&grid) + tlrs_eikonal_words(&grid)),
                 team = sizeof(tlrs_eikonal_team) + TEAM_SEEDS * sizeof(tlrs_eikonal_seed) +
                        4.0 * LANES * stations;
    return (double)workers * (worker + TEAMS_A_WORKER * team) + 4.0 * grid.size +
           stations * sizeof(tlrs_eikonal_station);
}

static void fill_slowness(const tlrs_velocity_grid *model, const tlrs_eikonal_grid *grid,
                          float *slowness) {
#pragma omp parallel for
    for (int32_t x = 0; x < grid->count[0]; x++)
        for (int32_t z = 0; z < grid->count[2]; z++)
            for (int32_t y = 0; y < grid->count[1]; y++)
                slowness[node_number(grid, (int32_t[]){x, y, z})] =
                    1 / model->velocity[((int64_t)x * grid->count[1] + y) * grid->count[2] + z];
}

static void fill_stations(tlrs_eikonal_batch *batch, tlrs_eikonal_station *stations) {
    const tlrs_lattice *model = &batch->model->grid;
    for (int corner = 0; corner < 2; corner++)
        memcpy(batch->corners[corner], batch->stations->xyz, sizeof *batch->corners);
    for (int64_t i = 0; i < batch->stations->count; i++) {
        int32_t at[3];
        for (int axis = 0; axis < 3; axis++) {
            const double coordinate = batch->stations->xyz[3 * i + axis];
            double beyond;
            at[axis] = (int32_t)tlrs_lattice_node_before(model, axis, coordinate, &beyond);
            stations[i].beyond[axis] = (float)beyond;
            stations[i].xyz[axis] = (float)(coordinate - model->first[axis]);
            batch->corners[0][axis] = fmin(batch->corners[0][axis], coordinate);
            batch->corners[1][axis] = fmax(batch->corners[1][axis], coordinate);
        }
        stations[i].node = node_number(&batch->sweeps.grid, at);
    }
}

/* The host's array where the device shares its memory, and otherwise a copy. */
static const void *for_device(tlrs_pool *pool, tlrs_device *device, const void *host, int64_t bytes,
                              tlrs_error *err) {
    return tlrs_has_own_memory(device) ? tlrs_device_clone(pool, device, host, bytes, err) : host;
}

tlrs_status tlrs_eikonal_batch_use(tlrs_pool *pool, tlrs_eikonal_batch *batch, tlrs_device *device,
                                   int64_t workers, tlrs_error *err) {
    tlrs_eikonal_sweeps *sweeps = &batch->sweeps;
    const tlrs_eikonal_grid grid = grid_of(&batch->model->grid);
    const int64_t count = batch->stations->count, teams = TEAMS_A_WORKER * workers;
    tlrs_eikonal_station *stations;
    float *slowness;
    *sweeps = (tlrs_eikonal_sweeps){grid, count, .workers = workers};
    TLRS_ALLOC(pool, slowness, grid.size, err);
    TLRS_ALLOC(pool, stations, count, err);
    TLRS_ALLOC(pool, batch->teams, teams, err);
    TLRS_ALLOC(pool, batch->seeds, teams * TEAM_SEEDS, err);
    if (!pool->count) fill_slowness(batch->model, &grid, slowness);
    fill_stations(batch, stations);
    sweeps->slowness = for_device(pool, device, slowness, grid.size * (int64_t)sizeof(float), err);
    sweeps->stations = for_device(pool, device, stations, count * (int64_t)sizeof *stations, err);
    sweeps->teams =
        for_device(pool, device, batch->teams, teams * (int64_t)sizeof *batch->teams, err);
    sweeps->seeds = for_device(pool, device, batch->seeds,
                               teams * TEAM_SEEDS * (int64_t)sizeof *batch->seeds, err);
    if (!sweeps->slowness || !sweeps->stations || !sweeps->teams || !sweeps->seeds)
        return TLRS_ENOMEM;
    TLRS_DEVICE_ALLOC(pool, device, sweeps->values, workers * tlrs_eikonal_values(&grid), err);
    TLRS_DEVICE_ALLOC(pool, device, sweeps->pending, workers * tlrs_eikonal_words(&grid), err);
    TLRS_TRY(tlrs_mirror_make(pool, device, teams * LANES * count, &batch->results, err));
    sweeps->mean_slowness = batch->results.device;
    if (!pool->count) batch->device = device;
    return TLRS_OK;
}

int64_t tlrs_eikonal_batch_width(int64_t workers) {
    return workers * TEAMS_A_WORKER * LANES;
}

/* A source on its way through the sweeps. */
typedef struct {
    const tlrs_eikonal_source *source;
    int32_t nearest[3], node;
    int64_t row; /* of the results */
    bool solved;
} task;

static task task_of(const tlrs_eikonal_batch *batch, const tlrs_eikonal_source *source) {
    task made = {.source = source};
    for (int axis = 0; batch->device && axis < 3; axis++) {
        double beyond;
        const int64_t before =
            tlrs_lattice_node_before(&batch->model->grid, axis, source->xyz[axis], &beyond);
        made.nearest[axis] = (int32_t)before + (beyond > 0.5);
    }
    made.node = node_number(&batch->sweeps.grid, made.nearest);
    return made;
}

static int by_node(const void *a, const void *b) {
    return ((const task *)a)->node - ((const task *)b)->node;
}

/* Like the marching, the sweeps leave out the part of a large model that lies beyond the stations.
 */
static double horizon_of(const tlrs_eikonal_batch *batch, const double source[3]) {
    const double *step = batch->model->grid.step;
    double latest = 0;
    for (int corner = 0; corner < 8; corner++) {
        double xyz[3];
        for (int axis = 0; axis < 3; axis++) xyz[axis] = batch->corners[corner >> axis & 1][axis];
        latest = fmax(latest, tlrs_straight_mean_slowness(batch->model, source, xyz) *
                                  (tlrs_distance(source, xyz) + step[0] + step[1] + step[2]));
    }
    return HORIZON_MARGIN * latest;
}

static void join_team(const tlrs_eikonal_batch *batch, const task *own) {
    const tlrs_lattice *model = &batch->model->grid;
    tlrs_eikonal_team *team = batch->teams + own->row / LANES;
    const int64_t lane = own->row % LANES;
    if (lane == 0) *team = (tlrs_eikonal_team){0};
    for (int axis = 0; axis < 3; axis++) {
        const int32_t nearest = team->nearest[axis][lane] = own->nearest[axis];
        team->offset[axis][lane] =
            (float)(own->source->xyz[axis] - model->first[axis] - nearest * model->step[axis]);
        team->low[axis] = (int32_t)tlrs_min(team->low[axis], -nearest);
        team->high[axis] = (int32_t)tlrs_max(team->high[axis], model->count[axis] - 1 - nearest);
    }
    team->origin = team->node[lane] = own->node;
}

/* Forms one call's teams from the first of these sorted tasks, and tells how many that takes. A few
 * tasks are spread over all workers. */
static int64_t form_teams(tlrs_eikonal_batch *batch, task *tasks, int64_t count, bool bounded) {
    tlrs_eikonal_sweeps *sweeps = &batch->sweeps;
    const int64_t lanes = tlrs_min(LANES, tlrs_ceil_div(count, sweeps->workers));
    int64_t taken = 0, teams = 0;
    for (; taken < count && teams < TEAMS_A_WORKER * sweeps->workers; teams++) {
        const int32_t last = tasks[taken].node + sweeps->grid.spread;
        for (int lane = 0; lane < lanes && taken < count && tasks[taken].node <= last; lane++) {
            tasks[taken].row = teams * LANES + lane;
            join_team(batch, tasks + taken++);
        }
    }
    sweeps->team_count = teams;
#pragma omp parallel for schedule(dynamic)
    for (const task *own = tasks; own < tasks + taken; own++) {
        tlrs_eikonal_team *team = batch->teams + own->row / LANES;
        const double *xyz = own->source->xyz;
        team->horizon[own->row % LANES] = bounded ? (float)horizon_of(batch, xyz) : INFINITY;
        team->seed_count[own->row % LANES] = tlrs_eikonal_seeds(
            batch->model, xyz, own->nearest, batch->seeds + own->row * TLRS_EIKONAL_SEEDS);
    }
    return taken;
}

static void collect(const tlrs_eikonal_batch *batch, task *tasks, int64_t count) {
    const int64_t stations = batch->stations->count;
#pragma omp parallel for
    for (int64_t i = 0; i < count; i++) {
        const float *from = batch->results.host + tasks[i].row * stations;
        float *to = tasks[i].source->mean_slowness;
        int finite = 1;
        for (int64_t station = 0; station < stations; station++) {
            to[station] = from[station];
            finite &= from[station] < INFINITY;
        }
        tasks[i].solved = finite;
    }
}

/* Leaves the tasks that are still unsolved at the front, and their number in *count. The host forms
 * the next teams while a GPU sweeps. */
static tlrs_status sweep(tlrs_eikonal_batch *batch, task *tasks, int64_t *count, bool bounded,
                         tlrs_error *err) {
    tlrs_device *device = batch->device;
    const tlrs_eikonal_sweeps *sweeps = &batch->sweeps;
    if (*count == 0) return TLRS_OK;
    for (int64_t done = 0, taken = form_teams(batch, tasks, *count, bounded), next; taken > 0;
         done += taken, taken = next) {
        const int64_t teams = sweeps->team_count, rest = *count - done - taken;
        tlrs_device_transfer(device, (void *)sweeps->seeds, batch->seeds,
                             teams * TEAM_SEEDS * (int64_t)sizeof *batch->seeds);
        tlrs_device_transfer(device, (void *)sweeps->teams, batch->teams,
                             teams * (int64_t)sizeof *batch->teams);
        device->ops->eikonal(device, sweeps);
        next = rest > 0 ? form_teams(batch, tasks + done + taken, rest, bounded) : 0;
        tlrs_device_transfer(device, batch->results.host, batch->results.device,
                             teams * LANES * sweeps->station_count * (int64_t)sizeof(float));
        TLRS_TRY(tlrs_device_status(device, err));
        collect(batch, tasks + done, taken);
    }
    int64_t left = 0;
    for (int64_t i = 0; i < *count; i++)
        if (!tasks[i].solved) tasks[left++] = tasks[i];
    *count = left;
    return TLRS_OK;
}

static tlrs_status march_one(const tlrs_eikonal_batch *batch, const tlrs_eikonal_source *source,
                             tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_stations *stations = batch->stations;
    double *time;
    TLRS_ALLOC(scratch, time, stations->count, err);
    TLRS_TRY(tlrs_eikonal_traveltimes(scratch, batch->model, source->xyz, stations, time, err));
    for (int64_t i = 0; i < stations->count; i++) {
        const double distance = tlrs_distance(source->xyz, stations->xyz + 3 * i);
        source->mean_slowness[i] =
            (float)(distance > 0 ? time[i] / distance
                                 : 1 / tlrs_velocity_at(batch->model, source->xyz));
    }
    return TLRS_OK;
}

static tlrs_status march(tlrs_eikonal_batch *batch, const task *tasks, int64_t count,
                         tlrs_error *err) {
    tlrs_status status = TLRS_OK;
#pragma omp parallel for schedule(dynamic) num_threads(batch->threads)
    for (int64_t i = 0; i < count; i++) {
        tlrs_error own;
        if (march_one(batch, tasks[i].source, &own) == TLRS_OK) continue;
#pragma omp critical(tlrs_march_failure)
        {
            *err = own;
            status = own.status;
        }
    }
    batch->marched += count;
    return status;
}

/* The device's idle tasks are held back, as one of them reads the traveltimes that are being made.
 */
static tlrs_status sweep_all(tlrs_eikonal_batch *batch, task *tasks, int64_t *count,
                             tlrs_error *err) {
    struct tlrs_idle_link *idle_tasks = batch->device->idle_tasks;
    batch->device->idle_tasks = NULL;
    qsort(tasks, (size_t)*count, sizeof *tasks, by_node);
    tlrs_status status = sweep(batch, tasks, count, true, err);
    if (status == TLRS_OK) status = sweep(batch, tasks, count, false, err);
    batch->device->idle_tasks = idle_tasks;
    return status;
}

tlrs_status tlrs_eikonal_batch_solve(tlrs_eikonal_batch *batch, const tlrs_eikonal_source *sources,
                                     int64_t count, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    task *tasks;
    TLRS_ALLOC(scratch, tasks, count, err);
    for (int64_t i = 0; i < count; i++) tasks[i] = task_of(batch, sources + i);
    batch->solves += count;
    if (batch->device) TLRS_TRY(sweep_all(batch, tasks, &count, err));
    return march(batch, tasks, count, err);
}
