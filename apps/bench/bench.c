#include "bench/bench.h"

#include "compress/expand.h"

#include <complex.h>
#include <stdio.h>
#include <stdlib.h>

enum { WARM_UPS = 3 };
static const double USUAL_INPUT_ENERGY = 1.0 / 3; /* of one real part */

typedef struct {
    tlrs_kernel kernel;
    tlrs_job job;
    tlrs_product product;
    float *inputs[2], *outputs[2]; /* by side */
    tlrs_side from;
} benchmark;

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

tlrs_status tlrs_bench_time(const tlrs_job *job, int64_t repeats, void (*work)(void *), void *state,
                            tlrs_timing *timing, tlrs_error *err) {
    tlrs_pool scratch = {0};
    double *seconds = tlrs_pool_alloc(&scratch, repeats, sizeof *seconds, err);
    tlrs_status status = tlrs_job_agree(job, seconds ? TLRS_OK : TLRS_ENOMEM, err);
    for (int64_t i = -WARM_UPS; status == TLRS_OK && i < repeats; i++) {
        const double start = tlrs_seconds();
        work(state);
        job->device->ops->wait(job->device);
        seconds[tlrs_max(i, 0)] = tlrs_seconds() - start;
        status = tlrs_device_check(job->device, &job->loaded.group,
                                   err); /* this also keeps the ranks in step */
    }
    if (status == TLRS_OK) {
        tlrs_ranks_max(&job->loaded.group, seconds, repeats);
        qsort(seconds, (size_t)repeats, sizeof *seconds, ascending);
        *timing = (tlrs_timing){seconds[repeats / 2], seconds[0], seconds[repeats * 95 / 100],
                                seconds[repeats - 1]};
    }
    return tlrs_pool_finish(&scratch, status);
}

float *tlrs_bench_random(tlrs_pool *pool, tlrs_device *device, int64_t count, tlrs_error *err) {
    enum { PERIOD = 4194301 }; /* a prime, so that no two columns or slices are alike */
    tlrs_pool scratch = {0};
    float *values = tlrs_device_alloc(pool, device, count * (int64_t)sizeof *values, false, err);
    if (!values || pool->count) return values;
    float *host = tlrs_pool_alloc(&scratch, PERIOD, sizeof *host, err);
    if (!host) return NULL;
    for (int64_t i = 0; i < tlrs_min(PERIOD, count); i++)
        host[i] = (float)tlrs_random_uniform((uint64_t)count, (uint64_t)i);
    tlrs_device_transfer(device, values, host, tlrs_min(PERIOD, count) * (int64_t)sizeof *host);
    for (int64_t done = PERIOD; done < count; done *= 2)
        tlrs_device_copy(device, values + done, values,
                         tlrs_min(done, count - done) * (int64_t)sizeof *host);
    tlrs_pool_release(&scratch);
    return values;
}

static void apply(void *state) {
    const benchmark *work = state;
    work->product.apply(&work->product, (tlrs_product_mode){work->from == TLRS_SOURCES, 0},
                        work->inputs[work->from], work->outputs[!work->from]);
}

/* One column of one slice, multiplied both ways in double precision from the expanded tiles. */
typedef struct {
    const tlrs_tiling *tiling;
    tlrs_c64 *inputs[2], *sums[2]; /* the sums are [tile across][station] */
} reference;

static void multiply_tile(void *state, int64_t row, int64_t column, tlrs_c32 *tile) {
    const reference *work = state;
    const tlrs_tiling *sources = &work->tiling[TLRS_SOURCES],
                      *receivers = &work->tiling[TLRS_RECEIVERS];
    for (int64_t i = sources->tile_start[row]; i < sources->tile_start[row + 1]; i++)
        for (int64_t j = receivers->tile_start[column]; j < receivers->tile_start[column + 1];
             j++, tile++) {
            const int64_t s = sources->station[i], r = receivers->station[j];
            work->sums[TLRS_SOURCES][column * sources->station_count + s] +=
                *tile * work->inputs[TLRS_RECEIVERS][r];
            work->sums[TLRS_RECEIVERS][row * receivers->station_count + r] +=
                conjf(*tile) * work->inputs[TLRS_SOURCES][s];
        }
}

static tlrs_status fetch_column(tlrs_pool *scratch, const benchmark *work, const float *block,
                                int side, int64_t position, int64_t column, tlrs_c64 **values,
                                tlrs_error *err) {
    const tlrs_job *job = &work->job;
    const int64_t traces = job->loaded.packed.trace_count[side], size = sizeof(float);
    float *parts;
    TLRS_ALLOC(scratch, parts, 2 * traces, err);
    TLRS_ALLOC(scratch, *values, traces, err);
    job->device->ops->copy_rows(job->device, parts, size,
                                block + 2 * position * traces * job->width + column,
                                job->width * size, size, 2 * traces);
    job->device->ops->wait(job->device);
    for (int64_t i = 0; i < traces; i++)
        (*values)[i] =
            parts[i] + I * (job->loaded.packed.slices[position].is_real ? 0 : parts[traces + i]);
    return TLRS_OK;
}

static tlrs_status check_slice(tlrs_pool *scratch, const benchmark *work, int64_t position,
                               int64_t column, double *error, tlrs_error *err) {
    const tlrs_job *job = &work->job;
    const tlrs_survey *survey = &work->kernel.survey;
    tlrs_matrix matrix;
    TLRS_TRY(tlrs_kernel_load(scratch, &work->kernel, job->loaded.slices[position], &matrix, err));
    reference expected = {.tiling = matrix.tiling};
    double lightest = 1;
    for (int64_t i = 0; i < job->loaded.packed.station_count; i++)
        lightest = fmin(lightest, job->loaded.packed.stations[i].weight);
    for (int side = 0; side < 2; side++) {
        TLRS_TRY(fetch_column(scratch, work, work->inputs[side], side, position, column,
                              &expected.inputs[side], err));
        TLRS_ALLOC(scratch, expected.sums[side],
                   matrix.tiling[side].station_count * matrix.tiling[!side].tile_count, err);
    }
    for (int64_t r = 0; r < survey->receivers.count; r++)
        expected.inputs[TLRS_RECEIVERS][r] *= survey->receiver_weight[r];
    TLRS_TRY(tlrs_matrix_visit_tiles(&matrix, NULL, multiply_tile, &expected, err));
    for (int side = 0; side < 2; side++) {
        const int64_t stations = matrix.tiling[side].station_count;
        const double unit = matrix.factors.unit * survey->sampling.dt / job->loaded.unit;
        double energy = 0, missed = 0;
        tlrs_c64 *results;
        TLRS_TRY(fetch_column(scratch, work, work->outputs[side], side, position, column, &results,
                              err));
        for (int64_t i = 0; i < stations; i++) {
            tlrs_c64 sum = 0;
            for (int64_t across = 0; across < matrix.tiling[!side].tile_count; across++)
                sum += expected.sums[side][across * stations + i];
            sum *= unit * (side == TLRS_RECEIVERS ? survey->receiver_weight[i] : 1);
            if (job->loaded.packed.slices[position].is_real) sum = creal(sum);
            energy += creal(sum * conj(sum));
            missed += creal((sum - results[i]) * conj(sum - results[i]));
        }
        /* A slice of low rank may by chance return far less of a random input than is usual. */
        const double gain = matrix.factors.norm / tlrs_pack_unit(&work->kernel, false);
        energy = fmax(energy, gain * gain * USUAL_INPUT_ENERGY * lightest * lightest);
        *error = missed == 0     ? *error
                 : isnan(missed) ? INFINITY
                                 : fmax(*error, sqrt(missed / energy));
    }
    return TLRS_OK;
}

/* Each rank checks its first, middle and last slice. */
static tlrs_status check_results(const benchmark *work, double *error, tlrs_error *err) {
    const tlrs_job *job = &work->job;
    const int64_t checks = tlrs_min(3, job->loaded.packed.slice_count),
                  steps = tlrs_max(1, checks - 1);
    for (int64_t i = 0; i < checks; i++) {
        tlrs_pool scratch = {0};
        TLRS_TRY(tlrs_pool_finish(
            &scratch, check_slice(&scratch, work, (job->loaded.packed.slice_count - 1) * i / steps,
                                  (job->width - 1) * i / steps, error, err)));
    }
    if (*error <= job->loaded.packed.spare_accuracy + 1e-5) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_ENUMERIC,
                     "%s: the product on %s is off by %.2g; do not use this build or machine",
                     work->kernel.name, job->device->name, *error);
}

static tlrs_status make_workspace(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    benchmark *work = state;
    for (int side = 0; side < 2; side++) {
        const int64_t floats =
            2 * job->loaded.packed.slice_count * job->loaded.packed.trace_count[side] * job->width;
        work->inputs[side] = tlrs_bench_random(pool, job->device, floats, err);
        work->outputs[side] = tlrs_bench_random(pool, job->device, floats + 1,
                                                err); /* an unwritten value will show */
        if (!work->inputs[side] || !work->outputs[side]) return TLRS_ENOMEM;
    }
    return tlrs_product_make(pool, &job->loaded.packed, job->width, &work->product, err);
}

static tlrs_status time_products(tlrs_pool *scratch, benchmark *work, int64_t repeats,
                                 tlrs_bench_summary *summary, tlrs_error *err) {
    const tlrs_job *job = &work->job;
    TLRS_TRY(tlrs_job_agree(job, make_workspace(scratch, work, &work->job, err), err));
    work->from = TLRS_RECEIVERS;
    TLRS_TRY(tlrs_bench_time(job, repeats, apply, work, &summary->forward, err));
    work->from = TLRS_SOURCES;
    TLRS_TRY(tlrs_bench_time(job, repeats, apply, work, &summary->adjoint, err));
    TLRS_TRY(tlrs_job_agree(job, check_results(work, &summary->error, err), err));
    tlrs_ranks_max(&job->loaded.group, &summary->error, 1);
    return TLRS_OK;
}

static void count_work(const benchmark *work, tlrs_bench_summary *summary) {
    const tlrs_job *job = &work->job;
    double mine = 0;
    for (int64_t i = 0; i < job->loaded.packed.slice_count; i++)
        mine += (double)work->kernel.slices[job->loaded.slices[i]].stored_bytes;
    for (int side = 0; side < 2; side++)
        for (const tlrs_strip *strip = job->loaded.packed.strips[side];
             strip < job->loaded.packed.strips[side] +
                         job->loaded.packed.first_strip[side][job->loaded.packed.slice_count];
             strip++)
            summary->flops += 8.0 * tlrs_vector_total(strip->basis) * strip->stations +
                              8.0 * tlrs_vector_total(strip->stack) * strip->length;
    tlrs_ranks_sum(&job->loaded.group, &summary->flops, 1);
    tlrs_ranks_max(&job->loaded.group, &mine, 1);
    summary->bytes = (double)work->kernel.stored_bytes;
    summary->balance = mine * job->loaded.group.size / summary->bytes;
    snprintf(summary->device_name, sizeof summary->device_name, "%s", job->device->name);
}

static tlrs_status run(tlrs_pool *pool, const tlrs_context *context,
                       const tlrs_bench_options *options, benchmark *work,
                       tlrs_bench_summary *summary, tlrs_error *err) {
    tlrs_job *job = &work->job;
    TLRS_TRY(tlrs_agree(&context->ranks,
                        tlrs_kernel_open(pool, options->kernel, false, &work->kernel, err), err));
    const tlrs_problem problem = {.steps.make = make_workspace,
                                  .state = work,
                                  .kernel = &work->kernel,
                                  .total = options->columns,
                                  .unit = "right-hand sides"};
    tlrs_job_options one_pass = options->job;
    one_pass.groups = 1;
    if (one_pass.batch == 0) one_pass.batch = options->columns;
    *job = (tlrs_job){
        .context = context, .options = &one_pass, .problem = &problem, .summary = &summary->job};
    TLRS_TRY(tlrs_job_start(pool, job, err));
    count_work(work, summary);
    tlrs_pool scratch = {0};
    TLRS_TRY(
        tlrs_pool_finish(&scratch, time_products(&scratch, work, options->repeats, summary, err)));
    TLRS_TRY(tlrs_pool_finish(&scratch, tlrs_bench_read_rate(&scratch, job, summary, err)));
    if (options->in_time)
        TLRS_TRY(tlrs_bench_in_time(job, options->repeats, &summary->in_time, err));
    if (!options->baseline && !options->dense) return TLRS_OK;
    TLRS_TRY(tlrs_pool_finish(&scratch, tlrs_bench_dense(&scratch, job, summary, err)));
    return !options->baseline
               ? TLRS_OK
               : tlrs_pool_finish(&scratch, tlrs_bench_published(&scratch, job, summary, err));
}

tlrs_status tlrs_bench(const tlrs_context *context, const tlrs_bench_options *options,
                       tlrs_bench_summary *summary, tlrs_error *err) {
    tlrs_pool pool = {0};
    benchmark work = {0};
    *summary = (tlrs_bench_summary){0};
    return tlrs_pool_finish(&pool, run(&pool, context, options, &work, summary, err));
}
