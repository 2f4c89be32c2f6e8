#include "mdc/pack.h"

#include "mdc/slice_packing.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

enum { ARENA_BYTES = 256 << 20 };
enum {
    SMALL_SLICE = 2 << 20,
    SMALL_BESIDE_GPU = 32 << 20,
    MOST_WAITING = 8 << 20
}; /* stored bytes */
enum { MOST_SAMPLED = 8, SAMPLE_BYTES = 64 << 20 };

static double heaviest_weight(const tlrs_survey *survey) {
    double heaviest = 0;
    for (int64_t r = 0; r < survey->receivers.count; r++)
        heaviest = fmax(heaviest, survey->receiver_weight[r]);
    return heaviest > 0 ? heaviest : 1;
}

double tlrs_pack_unit(const tlrs_kernel *kernel, bool weighted) {
    return (kernel->norm > 0 ? kernel->norm : 1) *
           (weighted ? heaviest_weight(&kernel->survey) : 1);
}

int64_t tlrs_pack_estimate(const tlrs_kernel *kernel, int64_t index) {
    return kernel->slices[index].stored_bytes / 10 * 11 + 4096;
}

static void place_strips(const tlrs_kernel *kernel, int64_t part, const tlrs_slice_packing *work,
                         int64_t position) {
    const tlrs_tiling *tiling = work->matrix->tiling;
    const int64_t sources = kernel->survey.sources.count,
                  first = part * (sources + kernel->survey.receivers.count);
    for (int side = 0; side < 2; side++)
        for (int64_t i = 0; i < tiling[side].tile_count; i++) {
            work->strips[side][i].slice = (int32_t)position;
            work->strips[side][i].first_station =
                (int32_t)(first + side * sources + tiling[side].tile_start[i]);
        }
}

/* Empties the tiles of the strips that have no live receiver. The matrix gets panels of its own. */
static tlrs_status drop_dead_tiles(tlrs_pool *scratch, const bool *live, tlrs_matrix *matrix,
                                   tlrs_error *err) {
    const tlrs_tiling *tiling = matrix->tiling, *receivers = &tiling[TLRS_RECEIVERS];
    tlrs_panel *panels;
    TLRS_ALLOC(scratch, panels, matrix->factors.panel_count, err);
    matrix->factors.panels = memcpy(panels, matrix->factors.panels,
                                    (size_t)matrix->factors.panel_count * sizeof *panels);
    for (int64_t strip = 0; strip < receivers->tile_count; strip++) {
        bool is_live = false;
        for (int64_t i = receivers->tile_start[strip]; i < receivers->tile_start[strip + 1]; i++)
            is_live = is_live || live[receivers->station[i]];
        for (int64_t row = 0; !is_live && row < tiling[TLRS_SOURCES].tile_count; row++)
            panels[tlrs_tile_panel(tiling, row, strip)] = (tlrs_panel){.kind = TLRS_PANEL_ABSENT};
    }
    return TLRS_OK;
}

/* Where slices are put. They share large allocations, which get huge pages and are quick to make.
 */
typedef struct {
    int64_t device_budget, expected; /* bytes: still allowed on a GPU, and still to come */
    char *next;
    int64_t left;
} arena;

static tlrs_status take_from(tlrs_pool *pool, tlrs_packed *packed, arena *store, int64_t bytes,
                             char **data, tlrs_error *err) {
    if (!store->next || bytes > store->left) {
        store->left = tlrs_max(bytes, tlrs_min(store->expected, ARENA_BYTES));
        TLRS_DEVICE_ALLOC(pool, packed->device, store->next, store->left, err);
        packed->unused_bytes += store->left;
    }
    *data = store->next;
    packed->unused_bytes -= bytes;
    store->next += bytes, store->left -= bytes, store->expected -= bytes;
    return TLRS_OK;
}

typedef struct {
    tlrs_pool *pool;
    const tlrs_pack_request *request;
    tlrs_packed *packed;
    arena store;
} loading;

/* Leaves *data where the slice is to stay. One thread at a time. */
static tlrs_status find_memory(loading *load, const tlrs_matrix *matrix, tlrs_packed_slice *slice,
                               char **data, tlrs_error *err) {
    tlrs_packed *packed = load->packed;
    tlrs_device *device = packed->device;
    packed->longest_vector =
        tlrs_max(packed->longest_vector, tlrs_padded((int32_t)tlrs_largest_tile(matrix->tiling)));
    tlrs_device_attach(device);
    if (!tlrs_has_own_memory(device) ||
        (load->request->device_budget == INT64_MAX && slice->bytes <= SMALL_BESIDE_GPU))
        return take_from(load->pool, packed, &load->store, slice->bytes, data, err);
    load->store.device_budget -= slice->bytes;
    slice->on_host = load->store.device_budget < 0;
    TLRS_DEVICE_ALLOC_AS(slice->on_host, load->pool, device, *data, slice->bytes, err);
    return TLRS_OK;
}

static tlrs_status pack_slice(tlrs_pool *scratch, loading *load, int64_t position,
                              tlrs_located_slice *located, tlrs_error *err) {
    const tlrs_kernel *kernel = load->request->kernel;
    const int64_t index = load->request->slices[position];
    tlrs_packed *packed = load->packed;
    tlrs_packed_slice *slice = &packed->slices[position];
    tlrs_matrix matrix;
    tlrs_slice_packing work = {.matrix = &matrix, .paired = load->request->paired};
    TLRS_TRY(tlrs_kernel_accept(scratch, kernel, index, located, &matrix, err));
    if (load->request->live_receivers)
        TLRS_TRY(drop_dead_tiles(scratch, load->request->live_receivers, &matrix, err));
    for (int side = 0; side < 2; side++)
        work.strips[side] = packed->strips[side] + packed->first_strip[side][position];
    place_strips(kernel, tlrs_kernel_part(kernel, index), &work, position);
    TLRS_TRY(tlrs_slice_lay_out(scratch, &work, slice, err));
    slice->gain = matrix.factors.norm > 0 ? (float)(matrix.factors.unit / kernel->norm) : 0;
    slice->is_real = tlrs_kernel_slice_is_real(kernel, index);
    tlrs_status status;
    char *home = NULL;
#pragma omp critical(tlrs_pack)
    status = find_memory(load, &matrix, slice, &home, err);
    TLRS_TRY(status);
    slice->data = work.data = home;
    if (tlrs_has_own_memory(packed->device) && !slice->on_host)
        TLRS_ALLOC(scratch, work.data, slice->bytes, err);
    TLRS_TRY(tlrs_slice_fill(&work, err));
    if (work.data != home)
        packed->device->ops->copy_beside(packed->device, home, work.data, slice->bytes);
    return TLRS_OK;
}

/* Whether one thread takes the slice alone. Beside a GPU the host has memory for many at once.
 * Where slices are streamed they come in turn, so that the same ones always stay on the GPU. */
static bool is_small(const loading *load, int64_t index) {
    const int64_t bytes = load->request->kernel->slices[index].stored_bytes;
    if (!tlrs_has_own_memory(load->packed->device)) return bytes <= SMALL_SLICE;
    return load->request->device_budget == INT64_MAX && bytes <= SMALL_BESIDE_GPU;
}

static int64_t bytes_read(const tlrs_factors *factors) {
    tlrs_factors read = *factors;
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++) read.value_count[p] *= read.values[p] != NULL;
    return tlrs_factors_bytes(&read);
}

/* This thread finds the slices while each of the others reads, checks and packs one. */
static tlrs_status pack_small_slices(loading *load, tlrs_error *err) {
    const tlrs_pack_request *request = load->request;
    atomic_bool failed = false;
#pragma omp parallel
#pragma omp master
    for (int64_t i = 0, waiting = 0; i < request->count && !atomic_load(&failed); i++) {
        const int64_t index = request->slices[i];
        if (index < 0 || !is_small(load, index)) continue;
        tlrs_pool scratch = {0};
        tlrs_located_slice located = {0};
        tlrs_error mine;
        tlrs_status status = tlrs_kernel_fetch(&scratch, request->kernel, index, &located, &mine);
#pragma omp task firstprivate(i, scratch, located, mine, status)
        {
            if (status == TLRS_OK) status = pack_slice(&scratch, load, i, &located, &mine);
            if (tlrs_pool_finish(&scratch, status) != TLRS_OK && !atomic_exchange(&failed, true))
                *err = mine;
        }
        waiting += bytes_read(&located.factors);
        if (waiting > MOST_WAITING) {
#pragma omp taskwait
            waiting = 0;
        }
    }
    return atomic_load(&failed) ? err->status : TLRS_OK;
}

static tlrs_status pack_large_slices(loading *load, tlrs_error *err) {
    const tlrs_pack_request *request = load->request;
    for (int64_t i = 0; i < request->count; i++) {
        const int64_t index = request->slices[i];
        if (index < 0 || is_small(load, index)) continue;
        tlrs_pool scratch = {0};
        tlrs_located_slice located;
        tlrs_status status = tlrs_kernel_fetch(&scratch, request->kernel, index, &located, err);
        if (status == TLRS_OK) status = pack_slice(&scratch, load, i, &located, err);
        TLRS_TRY(tlrs_pool_finish(&scratch, status));
    }
    return TLRS_OK;
}

/* Each file has its own order of the stations. */
static tlrs_status list_stations(tlrs_pool *pool, const tlrs_pack_request *request,
                                 tlrs_packed *packed, tlrs_error *err) {
    const tlrs_kernel *kernel = request->kernel;
    const double heaviest = heaviest_weight(&kernel->survey);
    packed->station_count =
        tlrs_kernel_parts(kernel) * (packed->trace_count[0] + packed->trace_count[1]);
    TLRS_ALLOC(pool, packed->stations, packed->station_count, err);
    tlrs_station *next = packed->stations;
    for (int64_t part = 0; part < tlrs_kernel_parts(kernel); part++)
        for (int side = 0; side < 2; side++)
            for (int64_t i = 0; i < packed->trace_count[side]; i++) {
                const int64_t station = tlrs_kernel_tiling(kernel, part)[side].station[i];
                double weight = 1;
                if (side == TLRS_RECEIVERS && request->weighted)
                    weight = kernel->survey.receiver_weight[station] / heaviest;
                if (side == TLRS_SOURCES && request->source_weights)
                    weight = request->source_weights[station];
                *next++ = (tlrs_station){
                    (int32_t)(request->trace[side] ? request->trace[side][station] : station),
                    (float)weight};
            }
    return TLRS_OK;
}

tlrs_status tlrs_pack(tlrs_pool *pool, tlrs_device *device, const tlrs_pack_request *request,
                      tlrs_packed *packed, tlrs_error *err) {
    const tlrs_kernel *kernel = request->kernel;
    *packed = (tlrs_packed){
        .device = device,
        .spare_accuracy = request->spare_accuracy,
        .slice_count = request->count,
        .trace_count = {kernel->survey.sources.count, kernel->survey.receivers.count}};
    TLRS_TRY(list_stations(pool, request, packed, err));
    TLRS_ALLOC(pool, packed->slices, request->count, err);
    for (int side = 0; side < 2; side++) {
        int64_t *first;
        TLRS_ALLOC(pool, first, request->count + 1, err);
        for (int64_t i = 0; i < request->count; i++)
            first[i + 1] =
                first[i] + (request->slices[i] < 0
                                ? 0
                                : tlrs_kernel_tiling(
                                      kernel, tlrs_kernel_part(kernel, request->slices[i]))[side]
                                      .tile_count);
        packed->first_strip[side] = first;
        TLRS_ALLOC(pool, packed->strips[side], first[request->count], err);
    }
    loading load = {pool, request, packed, {.device_budget = request->device_budget}};
    for (int64_t i = 0; i < request->count; i++)
        if (request->slices[i] >= 0)
            load.store.expected += tlrs_pack_estimate(kernel, request->slices[i]);
    TLRS_TRY(pack_small_slices(&load, err));
    return pack_large_slices(&load, err);
}

/* Makes the tables `count` slices long, by repeating those that they have. */
static tlrs_status repeat_slices(tlrs_pool *pool, int64_t count, tlrs_packed *packed,
                                 tlrs_error *err) {
    const tlrs_packed sample = *packed;
    packed->slice_count = count;
    TLRS_ALLOC(pool, packed->slices, count, err);
    for (int64_t i = 0; i < count; i++) packed->slices[i] = sample.slices[i % sample.slice_count];
    for (int side = 0; side < 2 && count > 0; side++) {
        const int64_t *first = sample.first_strip[side], each = first[sample.slice_count];
        TLRS_ALLOC(pool, packed->first_strip[side], count + 1, err);
        for (int64_t i = 0; i <= count; i++)
            packed->first_strip[side][i] =
                i / sample.slice_count * each + first[i % sample.slice_count];
        TLRS_ALLOC(pool, packed->strips[side], packed->first_strip[side][count], err);
        for (int64_t i = 0; i < packed->first_strip[side][count]; i++) {
            packed->strips[side][i] = sample.strips[side][i % each];
            packed->strips[side][i].slice += (int32_t)(i / each * sample.slice_count);
        }
    }
    return TLRS_OK;
}

tlrs_status tlrs_pack_sample(tlrs_pool *pool, tlrs_device *device, const tlrs_pack_request *request,
                             tlrs_packed *packed, int64_t *sampled, tlrs_error *err) {
    const tlrs_kernel *kernel = request->kernel;
    const int64_t fitting = SAMPLE_BYTES / (kernel->stored_bytes / kernel->survey.bin_count + 1);
    int64_t slices[MOST_SAMPLED];
    tlrs_pack_request some = *request;
    some.slices = slices;
    some.count = *sampled = tlrs_min(request->count, tlrs_max(1, tlrs_min(fitting, MOST_SAMPLED)));
    for (int64_t i = 0; i < some.count; i++)
        slices[i] = request->slices[tlrs_estimate_pick(i, some.count, request->count)];
    TLRS_TRY(tlrs_pack(pool, device, &some, packed, err));
    return repeat_slices(pool, request->count, packed, err);
}
