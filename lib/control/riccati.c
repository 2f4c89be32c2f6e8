/* The Riccati equation by structure-preserving doubling, in rounds of defect correction.
 *
 * For any symmetric X, P - X solves a Riccati equation too: its A is the closed loop of X, its R is
 * R + B'XB, and its Q is the residual of X. A round doubles that equation and adds its solution to
 * X. One round from X = 0 is the usual method, and mostly enough. Further rounds repair rounding,
 * and a start from X > 0 serves where R is singular or Q does not see an unstable mode. */
#include "control/riccati.h"

#include "core/scratch.h"

#include <float.h>
#include <math.h>

/* Rounding moves an eigenvalue on the unit circle by about 1e-8. A closed loop that has not decayed
 * in 2^28 steps is within 1e-7 of the circle, and counts as on it. */
enum { MOST_DOUBLINGS = 28, MOST_ROUNDS = 8 };
enum { PANELS = 16, PANEL_STEP = 128 };    /* of a symmetric product */
static const double DECAYED = 1e-7;        /* The error of H is at most the square of |A|. */
static const double QUADRATIC_FALL = 1e-3; /* On the unit circle |A| can halve with every step. */
static const double DIVERGED = 1e100;
static const double NEWTON_RESIDUAL = 1e-8; /* Below it, a correction is all but linear. */

/* Seven arrays hold everything. The caller's matrices are loaded again for each residual. */
typedef struct {
    const tlrs_lapack *lapack;
    const tlrs_riccati *equation;
    tlrs_riccati_report *report;
    double clock;
    int64_t n, m;
    double *x, *a, *g, *h, *w, *u, *v;
    const double *state_scale, *inverse_scale, *input_scale;
} doubling;

static tlrs_doubles shaped(double *array, int64_t rows, int64_t columns) {
    return (tlrs_doubles){array, rows, columns, tlrs_doubles_pitch(rows)};
}

static tlrs_doubles square(const doubling *work, double *array) {
    return shaped(array, work->n, work->n);
}

static void account(doubling *work, tlrs_riccati_part part, double flops) {
    work->lapack->device->ops->wait(work->lapack->device);
    const double now = tlrs_seconds();
    work->report->seconds[part] += now - work->clock;
    work->report->flops[part] += flops;
    work->clock = now;
}

static double size_of(tlrs_doubles matrix) {
    return (double)matrix.rows * (double)matrix.columns;
}

static void update(doubling *work, tlrs_update update) {
    work->lapack->update(work->lapack, &update);
    account(work, TLRS_RICCATI_SWEEPS, 0);
}

static double norm(doubling *work, double *array) {
    const double value = work->lapack->norm(work->lapack, square(work, array));
    account(work, TLRS_RICCATI_SWEEPS, 0);
    return value;
}

static void multiply(doubling *work, tlrs_gemm product) {
    work->lapack->multiply(work->lapack, &product);
    account(work, TLRS_RICCATI_PRODUCTS,
            2 * size_of(product.c) *
                (double)(product.transpose_a ? product.a.rows : product.a.columns));
}

static void mirror(doubling *work, tlrs_doubles matrix) {
    update(work, (tlrs_update){matrix, matrix, 1, .transpose = true, .below_diagonal = true});
}

/* Forms little more than the upper triangle of a result that is known to be symmetric. */
static void multiply_symmetric(doubling *work, tlrs_gemm whole) {
    const int64_t order = whole.c.rows,
                  width = tlrs_round_up(tlrs_ceil_div(order, PANELS), PANEL_STEP);
    for (int64_t first = 0; first < order; first += width) {
        const int64_t count = tlrs_min(width, order - first), end = first + count;
        tlrs_gemm part = whole;
        part.a = (whole.transpose_a ? tlrs_doubles_columns : tlrs_doubles_rows)(whole.a, 0, end);
        part.b =
            (whole.transpose_b ? tlrs_doubles_rows : tlrs_doubles_columns)(whole.b, first, count);
        part.c = tlrs_doubles_rows(tlrs_doubles_columns(whole.c, first, count), 0, end);
        multiply(work, part);
    }
    mirror(work, whole.c);
}

/* Gives false for values that are not finite, among which no pivot can be chosen. */
static bool factor(doubling *work, tlrs_doubles matrix) {
    if (!isfinite(work->lapack->norm(work->lapack, matrix))) return false;
    work->lapack->factor(work->lapack, matrix);
    account(work, TLRS_RICCATI_FACTORS, 2 * size_of(matrix) * (double)matrix.rows / 3);
    return true;
}

static void solve(doubling *work, tlrs_doubles lu, tlrs_doubles b) {
    work->lapack->solve(work->lapack, lu, b);
    account(work, TLRS_RICCATI_SOLVES, 2 * size_of(lu) * (double)b.columns);
}

/* Brings one of the caller's matrices into the balanced units, by way of u. */
static void load(doubling *work, tlrs_doubles to, tlrs_doubles given, bool transpose,
                 const double *left, const double *right) {
    const tlrs_doubles staged = shaped(work->u, given.rows, given.columns);
    tlrs_doubles_transfer(work->lapack, staged, given);
    account(work, TLRS_RICCATI_COPIES, 0);
    update(work,
           (tlrs_update){to, staged, 1, .transpose = transpose, .left = left, .right = right});
}

/* Leaves the closed loop of X in a, its residual in h, B in w, and the factor of R + B'XB in g.
 * The residual is (A - BK)'X(A - BK) + K'RK + Q - X, in which an error of the gain K is squared. */
static bool set_up_round(doubling *work, bool x_is_zero) {
    const tlrs_riccati *given = work->equation;
    const int64_t n = work->n, m = work->m;
    const tlrs_doubles x = square(work, work->x), a = square(work, work->a),
                       h = square(work, work->h), u = square(work, work->u),
                       b = shaped(work->w, n, m), xb = shaped(work->u, n, m),
                       r = shaped(work->h, m, m), s = shaped(work->g, m, m),
                       gain = shaped(work->v, m, n), r_gain = shaped(work->u, m, n);
    load(work, a, given->a, given->transposed, work->inverse_scale, work->state_scale);
    load(work, b, given->b, given->transposed, work->inverse_scale, work->input_scale);
    load(work, s, given->r, false, work->input_scale, work->input_scale);
    mirror(work, s);
    if (!x_is_zero) {
        update(work, (tlrs_update){r, s, .alpha = 1});
        multiply(work, (tlrs_gemm){xb, x, b, .alpha = 1});
        multiply_symmetric(work, (tlrs_gemm){s, b, xb, 1, 1, .transpose_a = true});
    }
    if (!factor(work, s)) return false;
    if (!x_is_zero) {
        multiply(work, (tlrs_gemm){gain, xb, a, 1, .transpose_a = true});
        solve(work, s, gain);
        multiply(work, (tlrs_gemm){a, b, gain, -1, .beta = 1});
        multiply(work, (tlrs_gemm){r_gain, r, gain, .alpha = 1});
        multiply_symmetric(work, (tlrs_gemm){h, gain, r_gain, 1, .transpose_a = true});
        multiply(work, (tlrs_gemm){u, x, a, .alpha = 1});
        multiply_symmetric(work, (tlrs_gemm){h, a, u, 1, 1, .transpose_a = true});
    }
    const tlrs_doubles q = square(work, work->v);
    load(work, q, given->q, false, work->state_scale, work->state_scale);
    update(work, (tlrs_update){q, x, -1, .beta = 1});
    update(work, (tlrs_update){h, q, 1, .beta = x_is_zero ? 0 : 1});
    mirror(work, h);
    return true;
}

/* G = B (R + B'XB)^-1 B' */
static void form_g(doubling *work) {
    const tlrs_doubles b = shaped(work->w, work->n, work->m),
                       solved = shaped(work->v, work->m, work->n);
    update(work, (tlrs_update){solved, b, 1, .transpose = true});
    solve(work, shaped(work->g, work->m, work->m), solved);
    multiply_symmetric(work, (tlrs_gemm){square(work, work->g), b, solved, .alpha = 1});
}

/* With W = I + GH, a step makes H += A' H W^-1 A, G += A W^-1 G A' and A = A W^-1 A. After k steps
 * A carries the closed loop's power 2^k, so its decay proves that the solution in H stabilises.
 * Newton's method takes G for 0, which leaves a third of the work. */
static bool double_until_decayed(doubling *work, bool newton) {
    const tlrs_doubles g = square(work, work->g), h = square(work, work->h),
                       w = square(work, work->w), u = square(work, work->u);
    double size = norm(work, work->a);
    if (!newton) form_g(work);
    for (int step = 0; step < MOST_DOUBLINGS && size < DIVERGED; step++) {
        const tlrs_doubles a = square(work, work->a), v = square(work, work->v);
        const double before = size;
        work->report->doublings++;
        update(work, (tlrs_update){u, a, .alpha = 1});
        if (!newton) {
            update(work, (tlrs_update){w, .shift = 1});
            multiply(work, (tlrs_gemm){w, g, h, 1, .beta = 1});
            if (!factor(work, w)) return false;
            solve(work, w, u);
        }
        multiply(work, (tlrs_gemm){v, h, u, .alpha = 1});
        multiply_symmetric(work, (tlrs_gemm){h, a, v, 1, 1, .transpose_a = true});
        multiply(work, (tlrs_gemm){v, a, u, .alpha = 1});
        size = norm(work, v.at);
        if (size <= DECAYED && size <= QUADRATIC_FALL * before) return true;
        if (!newton) {
            update(work, (tlrs_update){u, g, .alpha = 1});
            solve(work, w, u);
            multiply(work, (tlrs_gemm){w, a, u, .alpha = 1});
            multiply_symmetric(work, (tlrs_gemm){g, w, a, 1, 1, .transpose_b = true});
        }
        work->a = v.at, work->v = a.at;
    }
    return false;
}

static double relative(double part, double whole) {
    return part == 0 ? 0 : part / whole;
}

/* Corrects X from `start` times the identity. Gives the larger of its relative residual and its
 * last relative change, or INFINITY if no round found a stable closed loop. */
static double converge(doubling *work, double start) {
    const tlrs_doubles x = square(work, work->x);
    const double rounding = 4 * DBL_EPSILON * (double)(work->n + 8);
    double change = INFINITY, error = INFINITY;
    update(work, (tlrs_update){x, .shift = start});
    if (!set_up_round(work, start == 0)) return INFINITY;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        work->report->rounds++;
        if (!double_until_decayed(work, round > 0 && work->report->residual < NEWTON_RESIDUAL))
            return INFINITY;
        update(work, (tlrs_update){x, square(work, work->h), 1, .beta = 1});
        const double size = norm(work, work->x), before = change;
        change = relative(norm(work, work->h), size);
        if (!set_up_round(work, false)) return INFINITY;
        const double residual = work->report->residual = relative(norm(work, work->h), size);
        if (!isfinite(residual + size)) return INFINITY;
        if (residual <= rounding && start == 0 && round == 0) return residual;
        error = fmax(residual, change);
        if (change <= rounding || (residual <= rounding && error <= work->equation->tolerance) ||
            (round > 1 && change > before / 2))
            break;
    }
    return error;
}

static tlrs_status allocate(tlrs_pool *pool, doubling *work, tlrs_error *err) {
    tlrs_device *device = work->lapack->device;
    const int64_t side = tlrs_max(work->n, work->m);
    double **const arrays[] = {&work->x, &work->a, &work->g, &work->h,
                               &work->w, &work->u, &work->v};
    const int64_t count = sizeof arrays / sizeof *arrays,
                  each = tlrs_doubles_pitch(side) * (side + 1),
                  bytes = count * each * (int64_t)sizeof(double),
                  free = tlrs_has_own_memory(device)
                             ? device->ops->free_memory(device)
                             : tlrs_context_free_memory(&(tlrs_context){.ranks.node_size = 1});
    if (bytes > free)
        return TLRS_FAIL(err, TLRS_ENOMEM,
                         "%s: the Riccati equation needs %.3g GB, and %.3g GB are free; use "
                         "another {device} or a smaller model",
                         device->name, 1e-9 * (double)bytes, 1e-9 * (double)free);
    for (int i = 0; i < count; i++) TLRS_DEVICE_ALLOC(pool, device, *arrays[i], each, err);
    account(work, TLRS_RICCATI_COPIES, 0);
    return TLRS_OK;
}

/* *weight is the largest of 1 and the balanced Q's diagonal. */
static tlrs_status balance(tlrs_pool *pool, doubling *work, double *weight, tlrs_error *err) {
    const tlrs_doubles q = work->equation->q;
    const int64_t n = work->n, count = 2 * n + work->m;
    double *scales;
    TLRS_ALLOC(pool, scales, count, err);
    TLRS_TRY(tlrs_riccati_balance(work->equation, scales, scales + 2 * n, err));
    *weight = 1;
    for (int64_t i = 0; i < n; i++) {
        scales[n + i] = 1 / scales[i];
        *weight = fmax(*weight, q.at[i * (q.pitch + 1)] * scales[i] * scales[i]);
    }
    work->state_scale =
        tlrs_device_clone(pool, work->lapack->device, scales, count * (int64_t)sizeof *scales, err);
    if (!work->state_scale) return TLRS_ENOMEM;
    work->inverse_scale = work->state_scale + n;
    work->input_scale = work->state_scale + 2 * n;
    account(work, TLRS_RICCATI_CHECKS, 0);
    return TLRS_OK;
}

tlrs_status tlrs_riccati_solve(const tlrs_lapack *lapack, const tlrs_riccati *equation,
                               tlrs_riccati_report *report, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    doubling work = {lapack,         equation,         report,
                     tlrs_seconds(), equation->q.rows, .m = equation->r.rows};
    double weight;
    *report = (tlrs_riccati_report){0};
    TLRS_TRY(allocate(scratch, &work, err));
    TLRS_TRY(balance(scratch, &work, &weight, err));
    double error = converge(&work, 0);
    if (error > equation->tolerance) error = fmin(error, converge(&work, weight));
    TLRS_TRY(tlrs_lapack_check(lapack, err));
    if (isinf(error))
        return TLRS_FAIL(err, TLRS_ENUMERIC,
                         "the Riccati equation has no stabilising solution in double precision; "
                         "check that b reaches every mode of a that is not stable, and that q sees "
                         "every mode on the unit circle");
    if (error > equation->tolerance)
        return TLRS_FAIL(err, TLRS_ENUMERIC,
                         "the Riccati equation has no stabilising solution that double precision "
                         "fixes to better than %.1e; check for a mode that b hardly reaches or q "
                         "hardly sees, or raise the {tolerance}",
                         error);
    const tlrs_doubles x = square(&work, work.x);
    update(&work, (tlrs_update){x, x, 1, .left = work.inverse_scale, .right = work.inverse_scale});
    tlrs_doubles_transfer(lapack, equation->p, x);
    account(&work, TLRS_RICCATI_COPIES, 0);
    return tlrs_lapack_check(lapack, err);
}
