/* The recursive routines beside those of the device's BLAS, on square matrices. The triangle is the
 * factor of a random least-squares problem with a usual damping. */
#include "solvers/triangular.h"

#include "bench/bench.h"
#include "bench/blas_batch.h"
#include "solvers/normal_equations.h"

#include <omp.h>
#include <stdio.h>

enum { TIMED_RUNS = 3, CHECKED_COLUMNS = 64 };
static const double DAMP = 0.03, WORST_ERROR = 1e-2;

typedef struct {
    tlrs_algebra algebra;
    tlrs_blas_runner runner;
    tlrs_dense a, r, results[2]; /* ours, and the library's */
    float *columns[2];           /* on the host */
} contest;

static void run_ours(const contest *work, tlrs_routine routine) {
    const tlrs_dense result = work->results[0];
    if (routine == TLRS_HERK) tlrs_herk(&work->algebra, TLRS_PLAIN_FP16, 1, work->a, result);
    if (routine == TLRS_TRSM) tlrs_trsm(&work->algebra, TLRS_PLAIN_FP16, false, work->r, result);
    if (routine == TLRS_TRMM) tlrs_trmm(&work->algebra, TLRS_PLAIN_FP16, work->r, result);
}

/* The median, after a warm-up. */
static double time_routine(const contest *work, tlrs_routine routine, bool library) {
    tlrs_device *device = work->algebra.device;
    const tlrs_dense result = work->results[library];
    const int64_t bytes = result.rows * result.columns * (int64_t)sizeof(tlrs_c32);
    double t[1 + TIMED_RUNS];
    for (int i = 0; i <= TIMED_RUNS; i++) {
        if (routine == TLRS_HERK)
            device->ops->zero(device, result.at, bytes);
        else
            tlrs_device_copy(device, result.at, work->a.at, bytes);
        device->ops->wait(device);
        const double start = tlrs_seconds();
        if (library)
            work->runner.triangular(&work->runner, routine, (int)result.rows, work->r.at,
                                    work->a.at, result.at);
        else
            run_ours(work, routine);
        device->ops->wait(device);
        t[i] = tlrs_seconds() - start;
    }
    return fmax(fmin(t[1], t[2]), fmin(fmax(t[1], t[2]), t[3]));
}

static double difference(const contest *work, bool upper_only) {
    const int64_t n = work->a.rows;
    double energy = 0, missed = 0;
    for (int64_t i = 0; i < CHECKED_COLUMNS; i++) {
        const int64_t column = (n - 1) * i / (CHECKED_COLUMNS - 1),
                      floats = 2 * (upper_only ? column + 1 : n);
        for (int side = 0; side < 2; side++)
            tlrs_device_transfer(work->algebra.device, work->columns[side],
                                 tlrs_dense_columns(work->results[side], column, 1).at,
                                 floats * (int64_t)sizeof(float));
        for (int64_t k = 0; k < floats; k++) {
            energy += pow(work->columns[1][k], 2);
            missed += pow(work->columns[0][k] - work->columns[1][k], 2);
        }
    }
    return sqrt(missed / energy);
}

static tlrs_status prepare(tlrs_pool *pool, tlrs_device *device, int64_t n, contest *work,
                           tlrs_error *err) {
    const int64_t floats = tlrs_dense_floats(n, n), shape[2] = {n, n};
    const double norm = sqrt(8 * (double)n / 3); /* of such a random matrix */
    TLRS_TRY(tlrs_algebra_make(pool, device, tlrs_round_up(n, 8) * n, &work->algebra, err));
    TLRS_TRY(tlrs_blas_runner_make(pool, device, &work->runner, err));
    tlrs_dense *const matrices[] = {&work->a, &work->r, &work->results[0], &work->results[1]};
    for (int i = 0; i < 4; i++) {
        *matrices[i] = tlrs_dense_at(tlrs_bench_random(pool, device, floats, err), n, n);
        if (!matrices[i]->at) return TLRS_ENOMEM;
    }
    for (int side = 0; side < 2; side++) TLRS_ALLOC(pool, work->columns[side], 2 * n, err);
    tlrs_refiner refiner;
    TLRS_TRY(tlrs_refiner_make(pool, &work->algebra, DAMP * norm, norm, shape, 1, &refiner, err));
    tlrs_normal_equations_factor(&refiner,
                                 &(tlrs_normal_equations){.a = work->a, .factor = work->r});
    return TLRS_OK;
}

static tlrs_status compare(tlrs_pool *pool, const tlrs_context *context,
                           const tlrs_bench_options *options, tlrs_triangular_summary *summary,
                           tlrs_error *err) {
    tlrs_device *device;
    contest *work = tlrs_pool_alloc(pool, 1, sizeof *work, err);
    TLRS_TRY(tlrs_agree(&context->ranks, work ? TLRS_OK : TLRS_ENOMEM, err));
    TLRS_TRY(tlrs_device_open(pool, context, options->job.device, &device, err));
    TLRS_TRY(
        tlrs_agree(&context->ranks, prepare(pool, device, options->triangular, work, err), err));
    summary->device = device->ops->name;
    snprintf(summary->device_name, sizeof summary->device_name, "%.100s",
             tlrs_has_own_memory(device) ? device->name : "one CPU thread");
    omp_set_num_threads(1); /* as BLAS has */
    for (int routine = 0; routine < TLRS_ROUTINE_COUNT; routine++) {
        for (int side = 0; side < 2; side++)
            summary->seconds[routine][side] = time_routine(work, routine, side == 1);
        const double error = summary->error[routine] = difference(work, routine == TLRS_HERK);
        TLRS_TRY(tlrs_device_check(device, &context->ranks, err));
        TLRS_TRY(tlrs_agree(
            &context->ranks,
            error <= WORST_ERROR
                ? TLRS_OK
                : TLRS_FAIL(
                      err, TLRS_ENUMERIC,
                      "%s: a triangular routine is off by %.2g; do not use this build or machine",
                      device->name, error),
            err));
    }
    return TLRS_OK;
}

tlrs_status tlrs_bench_triangular(const tlrs_context *context, const tlrs_bench_options *options,
                                  tlrs_triangular_summary *summary, tlrs_error *err) {
    tlrs_pool pool = {0};
    const int threads = omp_get_max_threads();
    const tlrs_status status = compare(&pool, context, options, summary, err);
    omp_set_num_threads(threads);
    return tlrs_pool_finish(&pool, status);
}
