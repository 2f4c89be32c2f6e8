#include "survey/device_times.h"

#include "core/neighbours.h"

#include <omp.h>
#include <string.h>

enum {
    STAGED_A_POINT = 3, /* A patch of the smallest cells has about so many nodes for each point. */
    BATCHES_KEPT = 3,
    HINTS_A_ROW = 4
};

static int64_t row_bytes(const tlrs_device_times *self) {
    return self->work.stations * (int64_t)sizeof(float);
}

static tlrs_status make_rows(tlrs_pool *pool, tlrs_device_times *self, tlrs_error *err) {
    const int64_t width = self->work.width, stations = self->work.stations;
    const bool has_tree = tlrs_traveltimes_tree_bytes(self->times) > 0;
    self->most_staged = has_tree ? STAGED_A_POINT * width + TLRS_STENCIL_NODES : width;
    self->capacity = (has_tree ? BATCHES_KEPT : 1) * self->most_staged;
    TLRS_DEVICE_ALLOC(pool, self->device, self->work.rows, self->capacity * stations, err);
    TLRS_STAGING_ALLOC(pool, self->device, self->staging, self->most_staged * stations, err);
    TLRS_ALLOC(pool, self->nodes, self->capacity, err);
    TLRS_ALLOC(pool, self->hints, HINTS_A_ROW * self->capacity, err);
    TLRS_RESERVE(pool, self->own_times, self->times->threads * stations, err);
    return TLRS_OK;
}

tlrs_status tlrs_device_times_make(tlrs_pool *pool, tlrs_device_times *self, tlrs_error *err) {
    tlrs_interpolation *work = &self->work;
    tlrs_device *device = self->device;
    TLRS_DEVICE_ALLOC(pool, device, work->stencils, work->width, err);
    TLRS_DEVICE_ALLOC(pool, device, work->traveltime, work->width * work->stations, err);
    TLRS_DEVICE_ALLOC(pool, device, work->probed, work->width * work->probe_count, err);
    TLRS_DEVICE_ALLOC(pool, device, work->summaries, work->width, err);
    TLRS_STAGING_ALLOC(pool, device, self->stencils, work->width, err);
    TLRS_STAGING_ALLOC(pool, device, self->probed, work->width * work->probe_count, err);
    TLRS_STAGING_ALLOC(pool, device, self->summaries, work->width, err);
    return self->times->velocity->constant > 0 ? TLRS_OK : make_rows(pool, self, err);
}

static float *staged_row(const tlrs_device_times *self, int64_t row) {
    return self->staging + (row - self->kept) * self->work.stations;
}

static int32_t add_row(tlrs_device_times *self, const float *node) {
    const int64_t row = self->kept + self->staged++;
    self->nodes[row] = node;
    return (int32_t)row;
}

/* Two nodes with one hint only cost a row more. */
static int32_t row_of(tlrs_device_times *self, const float *node) {
    const int64_t slot = (node - self->times->tree->nodes.mean_slowness) / self->work.stations;
    int32_t *row = self->hints + slot % (HINTS_A_ROW * self->capacity);
    if (*row < self->kept + self->staged && self->nodes[*row] == node) return *row;
    *row = add_row(self, node);
    memcpy(staged_row(self, *row), node, (size_t)row_bytes(self));
    return *row;
}

/* Leaves room for a row of their own for all later columns. */
static void make_stencil(tlrs_device_times *self, int64_t point, int64_t column) {
    const tlrs_traveltimes *times = self->times;
    tlrs_time_stencil *stencil = self->stencils + column;
    tlrs_node_weights sum;
    *stencil = (tlrs_time_stencil){0};
    tlrs_points_at(times->points, point, stencil->xyz);
    if (times->velocity->constant > 0) {
        stencil->constant = 1 / times->velocity->constant;
    } else if (times->tree && tlrs_traveltime_tree_look_up(times->tree, point, &sum) &&
               self->staged + sum.count + self->work.width - column - 1 <= self->most_staged) {
        stencil->count = sum.count;
        for (int i = 0; i < sum.count; i++) {
            stencil->row[i] = row_of(self, sum.nodes[i]);
            stencil->weight[i] = sum.weights[i];
        }
    } else {
        stencil->count = 1;
        stencil->row[0] = add_row(self, NULL);
        stencil->weight[0] = 1;
    }
}

static tlrs_status fill_own_row(const tlrs_device_times *self, int64_t point,
                                const tlrs_time_stencil *stencil, tlrs_error *err) {
    if (stencil->count != 1 || self->nodes[stencil->row[0]]) return TLRS_OK;
    const tlrs_stations *stations = self->times->stations;
    const int thread = omp_get_thread_num();
    double *traveltime = self->own_times + thread * stations->count;
    float *row = staged_row(self, stencil->row[0]);
    TLRS_TRY(tlrs_traveltimes_of(self->times, point, thread, traveltime, err));
    for (int64_t i = 0; i < stations->count; i++)
        row[i] =
            (float)tlrs_ratio(traveltime[i], tlrs_distance(stencil->xyz, stations->xyz + 3 * i));
    return TLRS_OK;
}

tlrs_status tlrs_device_times_stage(tlrs_device_times *self, const int64_t *points,
                                    tlrs_span columns, tlrs_error *err) {
    const tlrs_traveltime_tree *tree = self->times->tree;
    const int64_t end = columns.first + columns.count;
    tlrs_status status = TLRS_OK;
    if (columns.first == 0) {
        self->staged = 0;
        if (self->kept + self->most_staged > self->capacity) self->kept = 0;
    }
    if (tree && tree->forgotten != self->forgotten) {
        for (int64_t row = 0; row < self->capacity; row++) self->nodes[row] = NULL;
        self->forgotten = tree->forgotten;
    }
    for (int64_t c = columns.first; c < end; c++) make_stencil(self, points[c], c);
#pragma omp parallel for schedule(dynamic) num_threads(self->times->threads) if (self->staged > 0)
    for (int64_t c = columns.first; c < end; c++) {
        tlrs_error own;
        if (fill_own_row(self, points[c], self->stencils + c, &own) == TLRS_OK) continue;
#pragma omp critical(tlrs_device_times_failure)
        {
            *err = own;
            status = own.status;
        }
    }
    return status;
}

tlrs_status tlrs_device_times_find(tlrs_device_times *self, int64_t count, tlrs_error *err) {
    tlrs_interpolation *work = &self->work;
    tlrs_device *device = self->device;
    if (self->staged > 0)
        tlrs_device_copy(device, (float *)work->rows + self->kept * work->stations, self->staging,
                         self->staged * row_bytes(self));
    self->kept += self->staged;
    self->rows_sent += self->staged;
    self->staged = 0;
    work->points = count;
    tlrs_device_copy(device, (tlrs_time_stencil *)work->stencils, self->stencils,
                     count * (int64_t)sizeof *self->stencils);
    device->ops->interpolate_times(device, work);
    tlrs_device_copy(device, self->probed, work->probed,
                     count * work->probe_count * (int64_t)sizeof *self->probed);
    tlrs_device_transfer(device, self->summaries, work->summaries,
                         count * (int64_t)sizeof *self->summaries);
    return tlrs_device_status(device, err);
}
