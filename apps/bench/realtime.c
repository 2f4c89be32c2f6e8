/* Every product is timed by itself, from a vector on the host to a vector on the host. */
#include "api/lowrank.h"
#include "bench/control.h"
#include "bench/telescope.h"
#include "core/scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WARM_UPS = 10, LEAST_DENSE_REPEATS = 21 };
static const double TOLERANCE = 1e-2, DENSE_SECONDS = 1, IDLE_SECONDS = 10;

typedef struct {
    int64_t size[2];
    double *xyz[2];
    float *a, *x, *y;
    double *seconds;
    tlrs_realtime *loop;
    double median; /* of our products */
    tlrs_blas_runner runner;
    tlrs_blas_call dense;
    tlrs_mirror vectors[2];
} contest;

typedef struct {
    double median, percentile, worst;
    int64_t count;
} latency;

static tlrs_status run_ours(contest *work, tlrs_error *err) {
    return tlrs_realtime_apply(work->loop, work->x, work->y, err);
}

static tlrs_status run_dense(contest *work, tlrs_error *err) {
    tlrs_device *device = work->runner.device;
    const tlrs_mirror x = work->vectors[1], y = work->vectors[0];
    const int64_t in = work->size[1] * (int64_t)sizeof(float),
                  out = work->size[0] * (int64_t)sizeof(float);
    memcpy(x.host, work->x, (size_t)in);
    if (x.device != x.host) tlrs_device_copy(device, x.device, x.host, in);
    work->runner.real_product(&work->runner, &work->dense);
    tlrs_device_transfer(device, y.host, y.device, out);
    memcpy(work->y, y.host, (size_t)out);
    return tlrs_device_status(device, err);
}

/* What a GPU's queue and its host add to any work: one value goes there, and the host waits. */
static tlrs_status run_empty(contest *work, tlrs_error *err) {
    (void)err;
    tlrs_device_transfer(work->runner.device, work->vectors[1].device, work->vectors[1].host,
                         sizeof(float));
    return TLRS_OK;
}

/* What the host alone adds to a call that lasts as long as a product. */
static tlrs_status run_idle(contest *work, tlrs_error *err) {
    (void)err;
    for (const double end = tlrs_seconds() + work->median; tlrs_seconds() < end;) continue;
    return TLRS_OK;
}

static int rising(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static tlrs_status time_each(contest *work, tlrs_status (*run)(contest *, tlrs_error *),
                             const tlrs_bench_options *options, double most_seconds,
                             latency *result, tlrs_error *err) {
    for (int i = 0; i < WARM_UPS; i++) TLRS_TRY(run(work, err));
    const double first = tlrs_seconds(), period = options->rate > 0 ? 1 / options->rate : 0;
    int64_t count = 0;
    for (double start = first; count < options->repeats; count++) {
        if (count >= LEAST_DENSE_REPEATS && start > first + most_seconds) break;
        for (const double due = start + period; (start = tlrs_seconds()) < due;) continue;
        TLRS_TRY(run(work, err));
        work->seconds[count] = tlrs_seconds() - start;
    }
    qsort(work->seconds, (size_t)count, sizeof *work->seconds, rising);
    *result = (latency){work->seconds[count / 2], work->seconds[count - 1 - count / 1000],
                        work->seconds[count - 1], count};
    return TLRS_OK;
}

/* For a white x, the product's error over |A|_F rms(x) is the matrix's own, on average. */
static tlrs_status check(const contest *work, double *error, tlrs_error *err) {
    const int64_t rows = work->size[0];
    double energy = 0, missed = 0, power = 0, *exact;
    TLRS_SCRATCH(scratch);
    TLRS_ALLOC(scratch, exact, rows, err);
    for (int64_t j = 0; j < work->size[1]; j++) {
        power += pow(work->x[j], 2) / (double)work->size[1];
        for (int64_t i = 0; i < rows; i++) {
            const double value = work->a[j * rows + i];
            exact[i] += value * work->x[j], energy += value * value;
        }
    }
    for (int64_t i = 0; i < rows; i++) missed += pow(work->y[i] - exact[i], 2);
    *error = sqrt(missed / (energy * power));
    return *error <= 2 * TOLERANCE
               ? TLRS_OK
               : TLRS_FAIL(err, TLRS_ENUMERIC,
                           "a product is off by %.2g; do not use this build or machine", *error);
}

/* BLAS gets the faster of the two layouts. The matrix's values do not matter to its time. */
static tlrs_status time_dense(contest *work, tlrs_device *device, const tlrs_bench_options *options,
                              latency *best, latency *empty, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const int rows = (int)work->size[0], columns = (int)work->size[1];
    const float *a = tlrs_device_clone(scratch, device, work->a,
                                       (rows + 1L) * (columns + 1L) * (int64_t)sizeof *a, err);
    double error;
    if (!a) return TLRS_ENOMEM;
    TLRS_TRY(tlrs_blas_runner_make(scratch, device, &work->runner, err));
    for (int side = 0; side < 2; side++)
        TLRS_TRY(tlrs_mirror_make(scratch, device, work->size[side], &work->vectors[side], err));
    for (int turned = 1; turned >= 0; turned--) {
        latency found;
        work->dense = (tlrs_blas_call){turned, turned ? columns : rows, turned ? rows : columns, 1,
                                       a,      work->vectors[1].device, work->vectors[0].device};
        TLRS_TRY(time_each(work, run_dense, options, DENSE_SECONDS, &found, err));
        if (turned || found.median < best->median) *best = found;
    }
    if (tlrs_has_own_memory(device))
        TLRS_TRY(time_each(work, run_empty, options, INFINITY, empty, err));
    return check(work, &error, err);
}

static void free_matrix(void *matrix) {
    tlrs_lowrank_free(matrix);
}

static tlrs_status compress(tlrs_pool *pool, const contest *work, const float *a, bool real,
                            tlrs_device_choice device, tlrs_lowrank **matrix, tlrs_error *err) {
    const tlrs_setting settings[] = {
        {"tolerance", TOLERANCE}, {"real", real}, {"device", device}, {0}};
    TLRS_TRY(tlrs_lowrank_compress(work->size[0], work->size[1], a, work->size[0], work->xyz[0],
                                   work->xyz[1], settings, matrix, err));
    return tlrs_pool_defer(pool, free_matrix, *matrix, err);
}

static tlrs_status size_complex_form(const contest *work, double *bytes, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_c32 *a;
    tlrs_lowrank *matrix;
    TLRS_ALLOC(scratch, a, work->size[0] * work->size[1], err);
    for (int64_t i = 0; i < work->size[0] * work->size[1]; i++) a[i] = work->a[i];
    TLRS_TRY(compress(scratch, work, (float *)a, false, TLRS_DEVICE_CPU, &matrix, err));
    *bytes = matrix->stored_bytes;
    return TLRS_OK;
}

static tlrs_status prepare(tlrs_pool *pool, const tlrs_bench_options *options, contest *work,
                           tlrs_error *err) {
    tlrs_telescope telescope;
    TLRS_TRY(tlrs_telescope_make(pool, options->reconstructor, &telescope, err));
    for (int side = 0; side < 2; side++) {
        work->size[side] = (side ? 2 * TLRS_STARS : TLRS_TARGETS) * telescope.points;
        TLRS_ALLOC(pool, work->xyz[side], 3 * work->size[side], err);
        for (int64_t i = 0; i < work->size[side]; i++)
            memcpy(work->xyz[side] + 3 * i, telescope.centre[i % telescope.points],
                   sizeof *telescope.centre);
    }
    TLRS_ALLOC(pool, work->x, work->size[1], err);
    TLRS_ALLOC(pool, work->y, work->size[0], err);
    TLRS_ALLOC(pool, work->seconds, options->repeats, err);
    for (int64_t j = 0; j < work->size[1]; j++)
        work->x[j] = (float)tlrs_random_uniform(2, (uint64_t)j);
    return tlrs_telescope_reconstructor(pool, &telescope, options->job.device, &work->a, err);
}

static void report(cli_app *app, const char *name, const char *const keys[4], latency times) {
    cli_json_number(app, keys[0], times.median);
    cli_json_number(app, keys[1], times.percentile);
    cli_json_number(app, keys[2], times.worst);
    cli_json_integer(app, keys[3], times.count);
    if (!app->json)
        printf("%-7s median %.1f, 99.9 %% under %.1f, worst %.1f microseconds, of %lld calls\n",
               name, 1e6 * times.median, 1e6 * times.percentile, 1e6 * times.worst,
               (long long)times.count);
}

tlrs_status tlrs_bench_reconstructor(cli_app *app, const tlrs_bench_options *options) {
    static const char *const keys[4][4] = {
        {"seconds_per_rhs", "percentile_99_9_seconds_per_rhs", "slowest_seconds_per_rhs",
         "repeats"},
        {"dense_seconds_per_rhs", "dense_percentile_99_9_seconds_per_rhs",
         "dense_slowest_seconds_per_rhs", "dense_repeats"},
        {"empty_seconds", "empty_percentile_99_9_seconds", "empty_slowest_seconds",
         "empty_repeats"},
        {"idle_seconds", "idle_percentile_99_9_seconds", "idle_slowest_seconds", "idle_repeats"}};
    tlrs_error *err = &app->error;
    contest work = {0};
    tlrs_lowrank *matrix;
    latency ours, idle, dense = {0}, empty = {0};
    double error, complex_bytes = 0;
    TLRS_TRY(prepare(&app->pool, options, &work, err));
    TLRS_TRY(compress(&app->pool, &work, work.a, true, options->job.device, &matrix, err));
    tlrs_device *device = matrix->loaded.packed.device;
    TLRS_TRY(tlrs_realtime_start(matrix, NULL, &work.loop, err));
    const tlrs_status timed = time_each(&work, run_ours, options, INFINITY, &ours, err);
    tlrs_realtime_free(work.loop);
    TLRS_TRY(timed);
    TLRS_TRY(check(&work, &error, err));
    work.median = ours.median;
    TLRS_TRY(time_each(&work, run_idle, options, IDLE_SECONDS, &idle, err));
    TLRS_TRY(time_dense(&work, device, options, &dense, &empty, err));
    if (options->baseline) TLRS_TRY(size_complex_form(&work, &complex_bytes, err));
    const double dense_bytes = (double)(work.size[0] * work.size[1]) * sizeof(float);
    tlrs_bench_name_device(app, device);
    cli_json_integer(app, "stored_bytes", (int64_t)matrix->stored_bytes);
    cli_json_integer(app, "dense_bytes", (int64_t)dense_bytes);
    cli_json_number(app, "product_error", error);
    if (options->baseline) cli_json_integer(app, "complex_bytes", (int64_t)complex_bytes);
    report(app, "tlrseis", keys[0], ours);
    report(app, "dense", keys[1], dense);
    if (empty.count > 0) report(app, "empty", keys[2], empty);
    report(app, "idle", keys[3], idle);
    if (app->json) return TLRS_OK;
    printf("%lld x %lld on %s: %.3g times as fast, in %.4g of %.4g MB, with an error of %.2g\n",
           (long long)work.size[0], (long long)work.size[1], device->name,
           dense.median / ours.median, 1e-6 * matrix->stored_bytes, 1e-6 * dense_bytes, error);
    if (options->baseline)
        printf("that is %.1f %% of the complex form's bytes\n",
               100 * matrix->stored_bytes / complex_bytes);
    return TLRS_OK;
}
