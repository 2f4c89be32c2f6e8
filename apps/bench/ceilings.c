/* What the machine can do: read memory, and multiply dense matrices. */
#include "bench/bench.h"
#include "bench/blas_batch.h"
#include "core/parallel.h"

enum { REPEATS = 7, SPARE_FLOATS = 1 << 16 }; /* OpenBLAS reads past its arrays */

typedef struct {
    tlrs_blas_runner runner;
    float *values;
    tlrs_blas_call *calls;
    int64_t count;
} workload;

static void read_values(void *state) {
    const workload *work = state;
    work->runner.read(&work->runner, work->values, work->count);
}

static void run_calls(void *state) {
    const workload *work = state;
    work->runner.run(&work->runner, work->calls, work->count);
}

static tlrs_status fill(tlrs_pool *scratch, const tlrs_job *job, int64_t floats, workload *work,
                        tlrs_error *err) {
    work->values = tlrs_bench_random(scratch, job->device, floats + SPARE_FLOATS, err);
    return work->values ? tlrs_blas_runner_make(scratch, job->device, &work->runner, err)
                        : TLRS_ENOMEM;
}

/* Collective. Gives amount / time, summed over the ranks. */
static tlrs_status rate_of(const tlrs_job *job, void (*run)(void *), workload *work, double amount,
                           double *rate, tlrs_error *err) {
    tlrs_timing timing;
    TLRS_TRY(tlrs_bench_time(job, REPEATS, run, work, &timing, err));
    tlrs_ranks_sum(&job->loaded.group, &amount, 1);
    *rate = amount / timing.median;
    return TLRS_OK;
}

tlrs_status tlrs_bench_read_rate(tlrs_pool *scratch, const tlrs_job *job,
                                 tlrs_bench_summary *summary, tlrs_error *err) {
    const double far_beyond_caches =
        tlrs_has_own_memory(job->device)
            ? 4e9
            : fmax(1e9, 2e8 * tlrs_thread_count() * job->loaded.group.node_size);
    workload work = {.count =
                         (int64_t)(fmin(far_beyond_caches / job->loaded.group.node_size,
                                        tlrs_job_free_memory(job, job->device->ops->memory) / 2) /
                                   sizeof(float))};
    TLRS_TRY(tlrs_job_agree(job, fill(scratch, job, work.count, &work, err), err));
    return rate_of(job, read_values, &work, (double)work.count * sizeof(float), &summary->read_rate,
                   err);
}

/* Lays out `matrices` of rows x columns with their own inputs and outputs. On the CPU each is cut
 * into a call for every thread, since BLAS itself is kept serial. */
static tlrs_status plan_products(tlrs_pool *scratch, const tlrs_job *job, int64_t matrices,
                                 int64_t rows, int64_t columns, int64_t width, workload *work,
                                 tlrs_error *err) {
    const int64_t cuts =
        tlrs_has_own_memory(job->device) ? 1 : tlrs_min(columns, tlrs_thread_count());
    const int64_t each = 2 * tlrs_round_up(rows * columns + (rows + columns) * width + 32, 16);
    TLRS_TRY(fill(scratch, job, matrices * each, work, err));
    TLRS_ALLOC(scratch, work->calls, matrices * cuts, err);
    for (int64_t i = 0; i < matrices * cuts; i++) {
        const tlrs_span part = tlrs_share(columns, i % cuts, cuts);
        float *a = work->values + i / cuts * each, *x = a + 2 * tlrs_round_up(rows * columns, 16),
              *y = x + 2 * tlrs_round_up(rows * width, 16);
        work->calls[work->count++] = (tlrs_blas_call){true,
                                                      (int)rows,
                                                      (int)part.count,
                                                      (int)width,
                                                      a + 2 * part.first * rows,
                                                      x,
                                                      y + 2 * part.first * width};
    }
    return TLRS_OK;
}

static tlrs_status time_gemm(tlrs_pool *scratch, const tlrs_job *job, tlrs_bench_summary *summary,
                             tlrs_error *err) {
    const int64_t side = tlrs_has_own_memory(job->device) ? 4096 : 1024,
                  columns = tlrs_has_own_memory(job->device) ? side : side * tlrs_thread_count();
    workload work = {0};
    TLRS_TRY(
        tlrs_job_agree(job, plan_products(scratch, job, 1, side, columns, side, &work, err), err));
    return rate_of(job, run_calls, &work, 8 * (double)(side * side * columns), &summary->gemm_rate,
                   err);
}

tlrs_status tlrs_bench_dense(tlrs_pool *scratch, const tlrs_job *job, tlrs_bench_summary *summary,
                             tlrs_error *err) {
    const tlrs_survey *survey = &job->loaded.kernel->survey;
    const int64_t sources = survey->sources.count, receivers = survey->receivers.count;
    if (job->width > 1) TLRS_TRY(tlrs_pool_finish(scratch, time_gemm(scratch, job, summary, err)));
    const double slice_bytes =
        8 * (double)(sources * receivers + (sources + receivers) * job->width);
    const int64_t slices =
        tlrs_min(job->loaded.packed.slice_count,
                 (int64_t)(tlrs_job_free_memory(job, job->device->ops->memory) / 2 / slice_bytes));
    workload work = {0};
    double rate;
    TLRS_TRY(tlrs_job_agree(
        job, plan_products(scratch, job, slices, receivers, sources, job->width, &work, err), err));
    TLRS_TRY(rate_of(job, run_calls, &work, (double)slices, &rate, err));
    summary->dense_slices = (double)slices;
    tlrs_ranks_sum(&job->loaded.group, &summary->dense_slices, 1);
    summary->dense_seconds = summary->dense_slices > 0 ? (double)survey->bin_count / rate : NAN;
    return TLRS_OK;
}
