/* Blocks in host memory, worked on by the OpenMP threads. */
#include "backend/cpu/instructions.h"
#include "backend/cpu/parts.h"
#include "backend/idle_tasks.h"
#include "core/flush_to_zero.h"
#include "core/parallel.h"

#include <cblas.h>
#include <omp.h>
#include <stdio.h>
#include <string.h>

enum {
    SHORTEST_RUN = 128,
    LONGEST_RUN = TLRS_WIDEST_BLOCK + SHORTEST_RUN,
    RUNS_IN_FLOAT = 32 /* longer sums move to doubles */
};

static void *allocate(tlrs_device *device, tlrs_pool *pool, int64_t bytes, bool staging,
                      tlrs_error *err) {
    (void)device, (void)staging;
    return tlrs_pool_alloc(pool, bytes, 1, err);
}

static int64_t free_memory(tlrs_device *device) {
    (void)device;
    return INT64_MAX; /* the host's own limit applies */
}

static bool is_busy(tlrs_device *device) {
    (void)device;
    return false;
}

static void wait(tlrs_device *device) {
    tlrs_idle_tasks_run(device, is_busy);
}

static tlrs_span my_share(int64_t total) {
    return tlrs_share(total, omp_get_thread_num(), omp_get_num_threads());
}

static void zero(tlrs_device *device, void *to, int64_t bytes) {
    (void)device;
#pragma omp parallel if (bytes > 16L * TLRS_WORTH_THREADS)
    {
        const tlrs_span mine = my_share(bytes);
        memset((char *)to + mine.first, 0, (size_t)mine.count);
    }
}

static void copy_rows(tlrs_device *device, void *to, int64_t to_pitch, const void *from,
                      int64_t from_pitch, int64_t bytes, int64_t rows) {
    (void)device;
#pragma omp parallel if (bytes * rows > 16L * TLRS_WORTH_THREADS)
    {
        const tlrs_span my_rows = rows > 1 ? my_share(rows) : (tlrs_span){0, rows};
        const tlrs_span part = rows > 1 ? (tlrs_span){0, bytes} : my_share(bytes);
        for (int64_t row = my_rows.first; row < my_rows.first + my_rows.count; row++)
            memcpy((char *)to + row * to_pitch + part.first,
                   (const char *)from + row * from_pitch + part.first, (size_t)part.count);
    }
}

static void copy_beside(tlrs_device *device, void *to, const void *from, int64_t bytes) {
    copy_rows(device, to, bytes, from, bytes, bytes, 1);
}

/* A sweep goes in runs of whole rows, long enough to vectorise however narrow the block. */
typedef struct {
    int64_t length, width, run;
    tlrs_arrays x;
    const float *other; /* a dot product has this, and a combination has y */
    float *y;
    float a[TLRS_MOST_ARRAYS][LONGEST_RUN], b[LONGEST_RUN];
} sweep;

/* sums[result][run] */
TLRS_VECTORISED static void sweep_run(const sweep *work, int64_t start, float *restrict sums) {
    const int64_t count = tlrs_min(work->run, work->length - start);
    for (int k = 0; k < work->x.count; k++) {
        const float *x = work->x.at[k] + start, *a = work->a[k], *b = work->b;
        if (!work->y) {
            for (int64_t i = 0; i < count; i++)
                sums[k * work->run + i] += x[i] * work->other[start + i];
            continue;
        }
        float *y = work->y + start;
#pragma omp simd
        for (int64_t i = 0; i < count; i++) {
            const float old = y[i], scaled = b[i] * old;
            y[i] = a[i] * x[i] + (k > 0 ? old : b[i] != 0 ? scaled : 0);
        }
    }
    for (int64_t i = 0; work->y && i < count; i++)
        sums[i] += work->y[start + i] * work->y[start + i];
}

static void sweep_all(const sweep *work, double *sums) {
    const int64_t results = work->y ? 1 : work->x.count, size = results * work->run;
    if (sums) memset(sums, 0, (size_t)(results * work->width) * sizeof *sums);
#pragma omp parallel if (work->length > TLRS_WORTH_THREADS)
    {
        const unsigned mode = tlrs_flush_to_zero_begin();
        const tlrs_span runs = my_share(tlrs_ceil_div(work->length, work->run));
        float recent[TLRS_MOST_ARRAYS * LONGEST_RUN];
        double total[TLRS_MOST_ARRAYS * LONGEST_RUN];
        memset(recent, 0, (size_t)size * sizeof *recent);
        memset(total, 0, (size_t)size * sizeof *total);
        for (int64_t done = 1; done <= runs.count; done++) {
            sweep_run(work, (runs.first + done - 1) * work->run, recent);
            if (done % RUNS_IN_FLOAT != 0 && done < runs.count) continue;
            for (int64_t i = 0; i < size; i++) total[i] += recent[i], recent[i] = 0;
        }
        tlrs_flush_to_zero_end(mode);
        if (sums) {
#pragma omp for ordered schedule(static, 1)
            for (int thread = 0; thread < omp_get_num_threads(); thread++) {
#pragma omp ordered
                for (int64_t row = 0; row < size; row += work->width)
                    for (int64_t column = 0; column < work->width; column++)
                        sums[row / work->run * work->width + column] += total[row + column];
            }
        }
    }
}

static void start_sweep(sweep *work, int64_t rows, int64_t width, tlrs_arrays x, const float *other,
                        float *y) {
    work->length = rows * width;
    work->width = width;
    work->run = tlrs_round_up(SHORTEST_RUN, width);
    work->x = x;
    work->other = other;
    work->y = y;
}

static void combine(tlrs_device *device, int64_t rows, int64_t width, const double *a,
                    tlrs_arrays x, const double *b, float *y, double *energy) {
    (void)device;
    sweep work;
    start_sweep(&work, rows, width, x, NULL, y);
    for (int64_t i = 0; i < work.run; i++) {
        for (int k = 0; k < x.count; k++) work.a[k][i] = (float)a[k * width + i % width];
        work.b[i] = (float)b[i % width];
    }
    sweep_all(&work, energy);
}

static void dot(tlrs_device *device, int64_t rows, int64_t width, tlrs_arrays x, const float *y,
                double *sums) {
    (void)device;
    sweep work;
    start_sweep(&work, rows, width, x, y, NULL);
    sweep_all(&work, sums);
}

static void multiply(tlrs_device *device, const tlrs_matrix_product *product) {
    (void)device;
#pragma omp parallel if (product->rows * product->columns > TLRS_WORTH_THREADS)
    {
        const unsigned mode = tlrs_flush_to_zero_begin();
        const bool tall = product->rows > product->columns && !product->transposed;
        const tlrs_span rows = tall ? my_share(product->rows) : (tlrs_span){0, product->rows},
                        columns =
                            tall ? (tlrs_span){0, product->columns} : my_share(product->columns);
        if (rows.count > 0 && columns.count > 0)
            cblas_sgemm(CblasRowMajor, product->transposed ? CblasTrans : CblasNoTrans,
                        CblasNoTrans, (int)rows.count, (int)columns.count, (int)product->inner, 1,
                        product->a + rows.first * product->inner,
                        (int)(product->transposed ? product->rows : product->inner),
                        product->b + columns.first, (int)product->columns, 0,
                        product->c + rows.first * product->columns + columns.first,
                        (int)product->columns);
        tlrs_flush_to_zero_end(mode);
    }
}

static void step(tlrs_device *device, const tlrs_recurrence *recurrence, tlrs_step which) {
    (void)device;
    for (int64_t column = 0; column < recurrence->width; column++)
        tlrs_recurrence_step(recurrence, which, column);
}

/* The matrix gains from wider vectors, and FFTW hardly does. */
static bool matrix_is_cheaper(int64_t length, bool awkward, double terms, double more_flops) {
    static const double term_flops[TLRS_INSTRUCTION_SETS] = {3, 1.5, 0.8};
    tlrs_instructions set;
    tlrs_error ignored; /* The product reports it. */
    tlrs_instructions_choose(&set, &ignored);
    return term_flops[set] * terms + more_flops <
           (double)length * log2((double)length) * (awkward ? 50 : 9) * (length % 2 ? 2.5 : 1);
}

tlrs_status tlrs_cpu_open(tlrs_pool *pool, tlrs_device *device, tlrs_error *err) {
    static const tlrs_backend ops = {.name = "cpu",
                                     .memory = TLRS_HOST_MEMORY,
                                     .usual_batch = 64,
                                     .least_batch = 16,
                                     .dense_columns = 1024,
                                     .allocate = allocate,
                                     .free_memory = free_memory,
                                     .wait = wait,
                                     .zero = zero,
                                     .copy_rows = copy_rows,
                                     .copy_beside = copy_beside,
                                     .combine = combine,
                                     .dot = dot,
                                     .swap_axes = tlrs_cpu_swap_axes,
                                     .multiply = multiply,
                                     .mix = tlrs_cpu_mix,
                                     .place_pulses = tlrs_cpu_pulses,
                                     .interpolate_times = tlrs_cpu_interpolate_times,
                                     .shift_times = tlrs_cpu_shift_times,
                                     .eikonal = tlrs_cpu_eikonal,
                                     .eikonal_workers = tlrs_cpu_eikonal_workers,
                                     .step = step,
                                     .make_product = tlrs_cpu_product_make,
                                     .make_fft = tlrs_fftw_make,
                                     .make_matrix_dft = tlrs_folded_dft_make,
                                     .make_algebra = tlrs_cpu_algebra_make,
                                     .make_tile_algebra = tlrs_cpu_tile_algebra_make,
                                     .matrix_is_cheaper = matrix_is_cheaper};
    *device = (tlrs_device){.ops = &ops, .sharers = 1};
    snprintf(device->name, sizeof device->name, "%d CPU thread(s)", omp_get_max_threads());
    TLRS_ALLOC(pool, device->scalars, 3 * TLRS_WIDEST_BLOCK, err);
    return TLRS_OK;
}
