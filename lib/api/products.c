/* Products and solutions. The caller's columns pass through blocks, each scaled to about 1. */
#include "api/lowrank.h"
#include "solvers/solver.h"

#include <float.h>
#include <math.h>

enum { WIDEST_PASS = 64 };

typedef struct {
    tlrs_lowrank *matrix;
    bool from_rows; /* the input has the length of a column of the matrix */
    int64_t count;
    const float *input;
    int64_t input_stride;
    float *output;
    int64_t output_stride;
    int64_t input_rows, output_rows;
    int64_t width;
    tlrs_space spaces[2]; /* by side */
    tlrs_mdc mdc;
    double scales[WIDEST_PASS];
} call;

static tlrs_status begin(tlrs_pool *scratch, call *work, const char *input, const char *output,
                         tlrs_error *err) {
    if (!work->matrix) return TLRS_FAIL(err, TLRS_EUSAGE, "matrix: is NULL; compress one first");
    const tlrs_loaded_kernel *loaded = &work->matrix->loaded;
    work->input_rows = loaded->packed.trace_count[!work->from_rows];
    work->output_rows = loaded->packed.trace_count[work->from_rows];
    TLRS_TRY(tlrs_threads_borrow(scratch, work->matrix->threads, err));
    TLRS_TRY(tlrs_columns_check(input, work->input, work->input_rows, work->count,
                                work->input_stride, true, err));
    TLRS_TRY(tlrs_columns_check(output, work->output, work->output_rows, work->count,
                                work->output_stride, false, err));
    work->width = tlrs_max(1, tlrs_min(work->count, WIDEST_PASS));
    for (int side = 0; side < 2; side++)
        work->spaces[side] = tlrs_spectrum_space(loaded, side, work->width);
    const tlrs_mdc_shape shape = {.domain = &work->spaces[TLRS_RECEIVERS],
                                  .range = &work->spaces[TLRS_SOURCES]};
    return tlrs_mdc_make(scratch, loaded, &shape, &work->mdc, err);
}

static int64_t columns_from(const call *work, int64_t first) {
    return tlrs_min(work->width, work->count - first);
}

/* Where float i of a caller's column lies in a block. */
static int64_t place(const call *work, int64_t rows, int64_t i, int64_t column) {
    return (i % 2 * rows + i / 2) * work->width + column;
}

static void load(call *work, int64_t first, float *block) {
    const int64_t rows = work->input_rows;
    for (int64_t column = 0; column < work->width; column++) {
        const bool given = column < columns_from(work, first);
        const float *from = given ? work->input + 2 * (first + column) * work->input_stride : NULL;
        float largest = 0;
        for (int64_t i = 0; given && i < 2 * rows; i++) largest = fmaxf(largest, fabsf(from[i]));
        work->scales[column] = largest > 0 ? ldexp(1, ilogbf(largest)) : 1;
        const double shrink = 1 / work->scales[column];
        for (int64_t i = 0; i < 2 * rows; i++)
            block[place(work, rows, i, column)] = given ? (float)(shrink * from[i]) : 0;
    }
}

static tlrs_status store(const call *work, int64_t first, const float *block, double factor,
                         tlrs_error *err) {
    const int64_t rows = work->output_rows;
    bool finite = true;
    for (int64_t column = 0; column < columns_from(work, first); column++) {
        float *to = work->output + 2 * (first + column) * work->output_stride;
        for (int64_t i = 0; i < 2 * rows; i++) {
            to[i] = (float)(factor * work->scales[column] * block[place(work, rows, i, column)]);
            finite = finite && isfinite(to[i]);
        }
    }
    return finite ? TLRS_OK
                  : TLRS_FAIL(err, TLRS_ENUMERIC,
                              "the result is too large for a float; scale the input down");
}

static tlrs_status apply(tlrs_pool *scratch, call *work, tlrs_error *err) {
    tlrs_block x, y;
    TLRS_TRY(begin(scratch, work, "x", "y", err));
    const tlrs_space *from = &work->spaces[!work->from_rows], *to = &work->spaces[work->from_rows];
    TLRS_TRY(tlrs_block_make(scratch, from, from->samples, &x, err));
    TLRS_TRY(tlrs_block_make(scratch, to, to->samples, &y, err));
    for (int64_t first = 0; first < work->count; first += work->width) {
        load(work, first, x.values);
        (work->from_rows ? tlrs_op_apply_adjoint : tlrs_op_apply)(&work->mdc.op, x, y);
        TLRS_TRY(store(work, first, y.values, work->matrix->loaded.unit, err));
    }
    return TLRS_OK;
}

tlrs_status tlrs_lowrank_apply(tlrs_lowrank *matrix, tlrs_direction direction, int64_t count,
                               const float *x, int64_t x_stride, float *y, int64_t y_stride,
                               tlrs_error *err) {
    call work = {matrix,   direction == TLRS_APPLY_ADJOINT, count, x,
                 x_stride, .output_stride = y_stride};
    tlrs_pool scratch = {0};
    tlrs_error unread;
    if (!err) err = &unread;
    if (direction != TLRS_APPLY_FORWARD && direction != TLRS_APPLY_ADJOINT)
        return TLRS_FAIL(err, TLRS_EUSAGE, "direction: cannot be %d; see tlrseis.h", direction);
    work.output = y;
    return tlrs_pool_finish(&scratch, apply(&scratch, &work, err));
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
    TLRS_TRY(begin(scratch, work, "b", "x", err));
    TLRS_TRY(read_solver_settings(given, work->matrix->loaded.unit, &settings, err));
    TLRS_TRY(tlrs_solver_make(scratch, &work->mdc.op, &settings, &solver, err));
    for (int64_t first = 0; first < work->count; first += work->width) {
        load(work, first, solver.rhs);
        TLRS_TRY(tlrs_solver_run(&solver, err));
        TLRS_TRY(store(work, first, solver.solution, 1 / work->matrix->loaded.unit, err));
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
    call work = {matrix, true, count, b, b_stride, .output_stride = x_stride};
    tlrs_pool scratch = {0};
    tlrs_error unread;
    work.output = x;
    return tlrs_pool_finish(
        &scratch, solve(&scratch, &work, settings, residuals, iterations, err ? err : &unread));
}
