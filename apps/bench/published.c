/* The published method: plain tile low-rank slices in fp32, applied in three phases with one BLAS
 * call a stack. Each slice is expanded and compressed again to the error that it has itself. It has
 * already lost its smallest terms, so the ranks come out lower than from the data. */
#include "bench/bench.h"
#include "bench/blas_batch.h"
#include "compress/compress.h"
#include "compress/expand.h"
#include "compress/storage.h"

#include <complex.h>

enum { REPEATS = 11, SPARE_VALUES = 2 * TLRS_LARGEST_TILE };

/* One slice's vectors on the device; those at the stations are in sorted order. */
typedef struct {
    int64_t rank;
    int64_t *index; /* for each slot on the sources' side, its slot on the receivers' */
    float *slots[2], *stations[2];
} slice_vectors;

typedef struct {
    const tlrs_job *job;
    tlrs_blas_runner runner;
    tlrs_blas_call *calls[2]; /* by side */
    int64_t call_count[2];
    slice_vectors *slices;
    double bytes;
} method;

static void queue_phases(void *state) {
    const method *work = state;
    work->runner.run(&work->runner, work->calls[TLRS_RECEIVERS], work->call_count[TLRS_RECEIVERS]);
    for (const slice_vectors *slice = work->slices;
         slice < work->slices + work->job->loaded.packed.slice_count; slice++)
        work->runner.shuffle(&work->runner, slice->index, slice->rank, slice->slots[TLRS_RECEIVERS],
                             slice->slots[TLRS_SOURCES]);
    work->runner.run(&work->runner, work->calls[TLRS_SOURCES], work->call_count[TLRS_SOURCES]);
}

static void apply(void *state) {
    const method *work = state;
    work->runner.repeat(&work->runner, queue_phases, state);
}

/* Stacks one side's vectors strip by strip, noting each tile's first slot, and lists the calls. */
static tlrs_status stack_side(tlrs_pool *pool, tlrs_pool *scratch, method *work,
                              const tlrs_matrix *plain, tlrs_side side, const slice_vectors *slice,
                              int64_t *first_slot, tlrs_error *err) {
    const tlrs_tiling *tiling = &plain->tiling[side];
    tlrs_device *device = work->job->device;
    tlrs_c32 *host, *stacks;
    const int64_t most = slice->rank * tlrs_largest_tile(plain->tiling) + SPARE_VALUES;
    TLRS_ALLOC(scratch, host, most, err);
    TLRS_DEVICE_ALLOC(pool, device, stacks, most, err);
    int64_t slots = 0, filled = 0;
    for (int64_t strip = 0; strip < tiling->tile_count; strip++) {
        const int64_t length = tlrs_tile_size(tiling, strip), first = slots;
        float *at_stations = slice->stations[side] + 2 * tiling->tile_start[strip],
              *at_slots = slice->slots[side] + 2 * first;
        const float *stack = (float *)(stacks + filled);
        for (int64_t across = 0; across < plain->tiling[!side].tile_count; across++) {
            const int64_t panel = tlrs_strip_panel(plain->tiling, side, strip, across);
            const tlrs_vectors vectors = tlrs_matrix_vectors(plain, panel, side, TLRS_FP32);
            first_slot[panel] = slots;
            for (int64_t k = 0; k < vectors.count; k++, slots++, filled += length) {
                tlrs_storage_types[TLRS_FP32].decode(
                    (tlrs_c32 *)vectors.values + k * vectors.length, vectors.length,
                    side == TLRS_SOURCES ? vectors.scales[k] : 1, host + filled);
                if (vectors.length == 0)
                    host[filled + k] = 1; /* a dense tile is itself times the identity */
            }
        }
        const bool projects = side == TLRS_RECEIVERS;
        if (slots > first)
            work->calls[side][work->call_count[side]++] =
                (tlrs_blas_call){projects,
                                 (int)length,
                                 (int)(slots - first),
                                 1,
                                 stack,
                                 projects ? at_stations : at_slots,
                                 projects ? at_slots : at_stations};
    }
    tlrs_device_transfer(device, stacks, host, filled * (int64_t)sizeof *host);
    work->bytes += (double)filled * sizeof *host;
    return TLRS_OK;
}

static tlrs_status convert_slice(tlrs_pool *pool, tlrs_pool *scratch, method *work,
                                 int64_t position, tlrs_c32 *dense, tlrs_matrix *plain,
                                 tlrs_error *err) {
    const tlrs_job *job = work->job;
    slice_vectors *slice = &work->slices[position];
    tlrs_matrix stored;
    TLRS_TRY(
        tlrs_kernel_load(scratch, job->loaded.kernel, job->loaded.slices[position], &stored, err));
    stored.factors.unit = 1;
    TLRS_TRY(tlrs_matrix_expand(&stored, dense, err));
    TLRS_TRY(tlrs_matrix_compress(
        scratch, stored.tiling,
        &(tlrs_compression){.tolerance = stored.factors.error, .precision = TLRS_FP32}, dense,
        plain, err));
    slice->rank = plain->factors.scale_count;
    int64_t *first_slot[2], *index;
    for (int side = 0; side < 2; side++) {
        const int64_t floats = 2 * (plain->tiling[side].station_count + SPARE_VALUES);
        TLRS_ALLOC(scratch, first_slot[side], plain->factors.panel_count, err);
        TLRS_DEVICE_ALLOC(pool, job->device, slice->slots[side], 2 * (slice->rank + SPARE_VALUES),
                          err);
        slice->stations[side] = tlrs_bench_random(pool, job->device, floats, err);
        if (!slice->stations[side]) return TLRS_ENOMEM;
        if (side == TLRS_SOURCES)
            job->device->ops->zero(job->device, slice->stations[side],
                                   floats * (int64_t)sizeof(float));
        TLRS_TRY(stack_side(pool, scratch, work, plain, side, slice, first_slot[side], err));
    }
    TLRS_ALLOC(scratch, index, slice->rank, err);
    for (int64_t panel = 0; panel < plain->factors.panel_count; panel++)
        for (int64_t k = 0; k < tlrs_panel_rank(&plain->factors.panels[panel]); k++)
            index[first_slot[TLRS_SOURCES][panel] + k] = first_slot[TLRS_RECEIVERS][panel] + k;
    slice->index =
        tlrs_device_clone(pool, job->device, index, slice->rank * (int64_t)sizeof *index, err);
    return slice->index ? TLRS_OK : TLRS_ENOMEM;
}

/* Leaves the last slice in *plain, owned by `last`. */
static tlrs_status convert(tlrs_pool *pool, tlrs_pool *last, method *work, tlrs_c32 **dense,
                           tlrs_matrix *plain, tlrs_error *err) {
    const tlrs_job *job = work->job;
    TLRS_TRY(tlrs_blas_runner_make(pool, job->device, &work->runner, err));
    TLRS_ALLOC(pool, *dense, job->loaded.packed.trace_count[0] * job->loaded.packed.trace_count[1],
               err);
    TLRS_ALLOC(pool, work->slices, job->loaded.packed.slice_count, err);
    for (int side = 0; side < 2; side++)
        TLRS_ALLOC(pool, work->calls[side],
                   job->loaded.packed.first_strip[side][job->loaded.packed.slice_count], err);
    for (int64_t i = 0; i < job->loaded.packed.slice_count; i++) {
        tlrs_pool_release(last);
        tlrs_report(job->context, (tlrs_progress){"baseline slices", (double)i,
                                                  (double)job->loaded.packed.slice_count, -1});
        TLRS_TRY(convert_slice(pool, last, work, i, *dense, plain, err));
    }
    return TLRS_OK;
}

static tlrs_status check_last_slice(tlrs_pool *scratch, const method *work,
                                    const tlrs_matrix *plain, tlrs_c32 *dense, tlrs_error *err) {
    const tlrs_tiling *sources = &plain->tiling[TLRS_SOURCES],
                      *receivers = &plain->tiling[TLRS_RECEIVERS];
    tlrs_c32 *vectors[2];
    for (int side = 0; side < 2; side++) {
        TLRS_ALLOC(scratch, vectors[side], plain->tiling[side].station_count, err);
        tlrs_device_transfer(work->job->device, vectors[side],
                             work->slices[work->job->loaded.packed.slice_count - 1].stations[side],
                             plain->tiling[side].station_count * (int64_t)sizeof *dense);
    }
    TLRS_TRY(tlrs_matrix_expand(plain, dense, err));
    const double energy = tlrs_energy(vectors[TLRS_SOURCES], sources->station_count);
    for (int64_t s = 0; s < sources->station_count; s++) {
        tlrs_c64 sum = 0;
        for (int64_t r = 0; r < receivers->station_count; r++)
            sum += dense[sources->station[s] * receivers->station_count + receivers->station[r]] *
                   vectors[TLRS_RECEIVERS][r];
        vectors[TLRS_SOURCES][s] -= (tlrs_c32)(sum / plain->factors.unit);
    }
    if (tlrs_energy(vectors[TLRS_SOURCES], sources->station_count) <= 1e-6 * energy) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_ENUMERIC,
                     "%s: the baseline's result is wrong; check the BLAS library",
                     work->job->loaded.kernel->name);
}

static tlrs_status measure(tlrs_pool *pool, tlrs_pool *last, method *work,
                           tlrs_bench_summary *summary, tlrs_error *err) {
    const tlrs_job *job = work->job;
    tlrs_matrix plain = {0};
    tlrs_c32 *dense = NULL;
    tlrs_timing timing;
    TLRS_TRY(tlrs_job_agree(job, convert(pool, last, work, &dense, &plain, err), err));
    TLRS_TRY(tlrs_bench_time(job, REPEATS, apply, work, &timing, err));
    summary->baseline_seconds = timing.median;
    summary->baseline_bytes = work->bytes;
    tlrs_ranks_sum(&job->loaded.group, &summary->baseline_bytes, 1);
    return tlrs_job_agree(
        job, plain.tiling ? check_last_slice(last, work, &plain, dense, err) : TLRS_OK, err);
}

tlrs_status tlrs_bench_published(tlrs_pool *scratch, const tlrs_job *job,
                                 tlrs_bench_summary *summary, tlrs_error *err) {
    tlrs_pool last = {0};
    method work = {.job = job};
    return tlrs_pool_finish(&last, measure(scratch, &last, &work, summary, err));
}
