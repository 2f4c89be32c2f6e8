/* Products and solutions. The caller's columns pass through blocks, each scaled to about 1. */
#include "api/lowrank.h"
#include "solvers/solver.h"

#include <float.h>
#include <math.h>
#include <omp.h>
#include <string.h>

enum { WIDEST_PASS = 64, LEAST_NORMAL_BITS = 0x00800000, INFINITE_BITS = 0x7f800000 };

/* The bits of positive floats sort as integers, with Inf and NaN last. */
TLRS_VECTORISED static int32_t largest_bits(const float *values, int64_t count) {
    int32_t largest = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        bits &= INT32_MAX;
        largest = bits > largest ? bits : largest;
    }
    return largest;
}

TLRS_VECTORISED static void scale_floats(float gain, const float *restrict from, int64_t count,
                                         float *restrict to) {
    for (int64_t i = 0; i < count; i++) to[i] = gain * from[i];
}

double tlrs_column_load(const tlrs_lowrank *matrix, tlrs_side side, const float *column,
                        int64_t width, float *block) {
    const int64_t rows = matrix->loaded.packed.trace_count[side], parts = matrix->parts;
    const int64_t *order = side == TLRS_SOURCES ? matrix->row_order : NULL;
    const int32_t largest = largest_bits(column, parts * rows);
    const int exponent = (int)tlrs_min(126, tlrs_max(-126, (largest >> 23) - 127));
    const float shrink = ldexpf(1, -exponent);
    if (parts * width == 1 && !order)
        scale_floats(shrink, column, rows, block);
    else
        for (int64_t part = 0; part < parts; part++, block += rows * width, column++)
            for (int64_t i = 0; i < rows; i++)
                block[i * width] = shrink * column[parts * (order ? order[i] : i)];
    return largest < INFINITE_BITS ? ldexp(1, exponent) : 0;
}

tlrs_status tlrs_column_store(const tlrs_lowrank *matrix, tlrs_side side, const float *block,
                              int64_t width, double factor, float *column, tlrs_error *err) {
    const int64_t rows = matrix->loaded.packed.trace_count[side], parts = matrix->parts;
    const int64_t *order = side == TLRS_SOURCES ? matrix->row_order : NULL;
    for (int64_t part = 0; part < parts; part++, block += rows * width)
        for (int64_t i = 0; i < rows; i++)
            column[parts * (order ? order[i] : i) + part] = (float)(factor * block[i * width]);
    return largest_bits(column, parts * rows) < INFINITE_BITS
               ? TLRS_OK
               : TLRS_FAIL(err, TLRS_ENUMERIC,
                           "the result is too large for a float; scale the input down");
}

typedef struct {
    tlrs_lowrank *matrix;
    tlrs_side from; /* The sources' side has the length of a column of the matrix. */
    int64_t count;
    const float *input;
    int64_t input_stride;
    float *output;
    int64_t output_stride;
    const char *input_name;
    int64_t width;
    double scales[WIDEST_PASS];
} call;

static tlrs_status begin(call *work, const char *input, const char *output, tlrs_error *err) {
    if (!work->matrix) return TLRS_FAIL(err, TLRS_EUSAGE, "matrix: is NULL; compress one first");
    const int64_t *rows = work->matrix->loaded.packed.trace_count;
    work->input_name = input;
    work->width = tlrs_max(1, tlrs_min(work->count, WIDEST_PASS));
    TLRS_TRY(tlrs_columns_check(input, work->input, rows[work->from], work->count,
                                work->input_stride, err));
    return tlrs_columns_check(output, work->output, rows[!work->from], work->count,
                              work->output_stride, err);
}

static int64_t columns_from(const call *work, int64_t first) {
    return tlrs_min(work->width, work->count - first);
}

static int64_t block_floats(const call *work, tlrs_side side) {
    return 2 * work->matrix->loaded.packed.trace_count[side] * work->width;
}

static tlrs_status load(call *work, int64_t first, tlrs_mirror block, tlrs_error *err) {
    const tlrs_lowrank *matrix = work->matrix;
    const int64_t bytes = block_floats(work, work->from) * (int64_t)sizeof(float);
    memset(block.host, 0, (size_t)bytes);
    for (int64_t k = 0; k < columns_from(work, first); k++) {
        work->scales[k] = tlrs_column_load(
            matrix, work->from, work->input + matrix->parts * (first + k) * work->input_stride,
            work->width, block.host + k);
        if (work->scales[k] == 0)
            return TLRS_FAIL(err, TLRS_EDATA, "%s: column %lld has NaN or Inf; repair it",
                             work->input_name, (long long)first + k);
    }
    tlrs_device_transfer(matrix->loaded.packed.device, block.device, block.host, bytes);
    return TLRS_OK;
}

/* Whether a result that is not zero has lost its digits, although its input had them all. */
static bool has_vanished(const call *work, int64_t k, const float *block, const float *column) {
    const int64_t count =
        work->matrix->parts * work->matrix->loaded.packed.trace_count[!work->from];
    if (work->scales[k] < TLRS_FAINT_INPUT || largest_bits(column, count) >= LEAST_NORMAL_BITS)
        return false;
    for (int64_t i = 0; i < count; i++)
        if (block[i * work->width + k] != 0) return true;
    return false;
}

static tlrs_status store(const call *work, int64_t first, tlrs_mirror block, double factor,
                         tlrs_error *err) {
    const tlrs_lowrank *matrix = work->matrix;
    tlrs_device *device = matrix->loaded.packed.device;
    tlrs_device_transfer(device, block.host, block.device,
                         block_floats(work, !work->from) * (int64_t)sizeof(float));
    TLRS_TRY(tlrs_device_check(device, &matrix->loaded.group, err));
    for (int64_t k = 0; k < columns_from(work, first); k++) {
        float *column = work->output + matrix->parts * (first + k) * work->output_stride;
        TLRS_TRY(tlrs_column_store(matrix, !work->from, block.host + k, work->width,
                                   factor * work->scales[k], column, err));
        if (has_vanished(work, k, block.host, column))
            return TLRS_FAIL(err, TLRS_ENUMERIC,
                             "the result is too small for a float; scale the input up");
    }
    return TLRS_OK;
}

static tlrs_status make_workspace(const call *work, tlrs_error *err) {
    tlrs_lowrank *matrix = work->matrix;
    const tlrs_packed *packed = &matrix->loaded.packed;
    tlrs_product product;
    tlrs_pool_release(&matrix->workspace);
    matrix->product.width = 0;
    for (int side = 0; side < 2; side++)
        TLRS_TRY(tlrs_mirror_make(&matrix->workspace, packed->device, block_floats(work, side),
                                  &matrix->blocks[side], err));
    TLRS_TRY(tlrs_product_make(&matrix->workspace, packed, work->width, &product, err));
    matrix->product = product;
    return TLRS_OK;
}

static tlrs_status apply(call *work, tlrs_error *err) {
    tlrs_lowrank *matrix = work->matrix;
    TLRS_ON_GPU(matrix->gpu);
    if (matrix->product.width != work->width) TLRS_TRY(make_workspace(work, err));
    const tlrs_mirror x = matrix->blocks[work->from], y = matrix->blocks[!work->from];
    for (int64_t first = 0; first < work->count; first += work->width) {
        TLRS_TRY(load(work, first, x, err));
        matrix->product.apply(&matrix->product,
                              work->from == TLRS_SOURCES ? TLRS_ADJOINT : TLRS_FORWARD, x.device,
                              y.device);
        TLRS_TRY(store(work, first, y, matrix->loaded.unit, err));
    }
    return TLRS_OK;
}

tlrs_status tlrs_lowrank_apply(tlrs_lowrank *matrix, tlrs_direction direction, int64_t count,
                               const float *x, int64_t x_stride, float *y, int64_t y_stride,
                               tlrs_error *err) {
    call work = {matrix,   direction == TLRS_APPLY_ADJOINT ? TLRS_SOURCES : TLRS_RECEIVERS,
                 count,    x,
                 x_stride, .output_stride = y_stride};
    tlrs_error unread;
    if (!err) err = &unread;
    if (direction != TLRS_APPLY_FORWARD && direction != TLRS_APPLY_ADJOINT)
        return TLRS_FAIL(err, TLRS_EUSAGE, "direction: cannot be %d; see tlrseis.h", direction);
    work.output = y;
    TLRS_TRY(begin(&work, "x", "y", err));
    const int callers_threads = omp_get_max_threads();
    omp_set_num_threads(matrix->threads);
    const tlrs_status status = apply(&work, err);
    omp_set_num_threads(callers_threads);
    return status;
}

static tlrs_status read_solver_settings(const tlrs_setting *given, double unit,
                                        tlrs_solver_settings *settings, tlrs_error *err) {
    double iterations = 30, stop = 1e-6, damp = 0;
    const tlrs_known_setting known[] = {{"iterations", &iterations, 1, 100000, true},
                                        {"stop", &stop, 0, 1, false},
                                        {"damp", &damp, 0, FLT_MAX, false},
                                        {0}};
    TLRS_TRY(tlrs_settings_read(given, known, err));
    *settings = (tlrs_solver_settings){
        .method = TLRS_LSQR, .iterations = (int64_t)iterations, .damp = damp / unit, .stop = stop};
    return TLRS_OK;
}

static tlrs_status solve(tlrs_pool *scratch, call *work, const tlrs_setting *given,
                         double *residuals, int64_t *iterations, tlrs_error *err) {
    tlrs_solver_settings settings;
    tlrs_solver solver;
    tlrs_mdc mdc;
    float *staged;
    TLRS_TRY(begin(work, "b", "x", err));
    TLRS_ON_GPU(work->matrix->gpu);
    const tlrs_loaded_kernel *loaded = &work->matrix->loaded;
    const tlrs_space domain = tlrs_spectrum_space(loaded, TLRS_RECEIVERS, work->width),
                     range = tlrs_spectrum_space(loaded, TLRS_SOURCES, work->width);
    TLRS_TRY(read_solver_settings(given, loaded->unit, &settings, err));
    TLRS_TRY(tlrs_threads_borrow(scratch, work->matrix->threads, err));
    TLRS_TRY(
        tlrs_mdc_make(scratch, loaded, &(tlrs_mdc_shape){&domain, .range = &range}, &mdc, err));
    TLRS_TRY(tlrs_solver_make(scratch, &mdc.op, &settings, &solver, err));
    TLRS_STAGING_ALLOC(
        scratch, loaded->packed.device, staged,
        tlrs_max(block_floats(work, TLRS_SOURCES), block_floats(work, TLRS_RECEIVERS)), err);
    for (int64_t first = 0; first < work->count; first += work->width) {
        TLRS_TRY(load(work, first, (tlrs_mirror){staged, solver.rhs}, err));
        TLRS_TRY(tlrs_solver_run(&solver, err));
        TLRS_TRY(store(work, first, (tlrs_mirror){staged, solver.solution}, 1 / loaded->unit, err));
        for (int64_t column = 0; column < columns_from(work, first); column++) {
            if (residuals) residuals[first + column] = solver.outcomes[column].residual;
            if (iterations) iterations[first + column] = solver.outcomes[column].iterations;
        }
    }
    return TLRS_OK;
}

tlrs_status tlrs_lowrank_solve(tlrs_lowrank *matrix, int64_t count, const float *b,
                               int64_t b_stride, float *x, int64_t x_stride,
                               const tlrs_setting *settings, double *residuals, int64_t *iterations,
                               tlrs_error *err) {
    call work = {matrix, TLRS_SOURCES, count, b, b_stride, .output_stride = x_stride};
    tlrs_pool scratch = {0};
    tlrs_error unread;
    work.output = x;
    return tlrs_pool_finish(
        &scratch, solve(&scratch, &work, settings, residuals, iterations, err ? err : &unread));
}
