#include "solvers/lyapunov.h"

#include "solvers/triangular.h"

#include <math.h>

static const double WANTED = 4e-4; /* in the worst direction */

tlrs_status tlrs_lyapunov_make(tlrs_pool *pool, const tlrs_algebra *algebra, int64_t most_order,
                               tlrs_lyapunov *solver, tlrs_error *err) {
    const int64_t floats = tlrs_dense_floats(most_order, most_order);
    const float one[2] = {1, 0};
    *solver = (tlrs_lyapunov){.algebra = algebra};
    TLRS_DEVICE_ALLOC(pool, algebra->device, solver->gram, floats, err);
    TLRS_DEVICE_ALLOC(pool, algebra->device, solver->half_step, floats, err);
    TLRS_DEVICE_ALLOC(pool, algebra->device, solver->step, floats, err);
    solver->one = tlrs_device_clone(pool, algebra->device, one, sizeof one, err);
    return solver->one ? TLRS_OK : TLRS_ENOMEM;
}

void tlrs_dense_combine(const tlrs_algebra *algebra, double a, tlrs_dense x, double b,
                        tlrs_dense y) {
    tlrs_device *device = algebra->device;
    const double scalars[] = {a, b};
    tlrs_device_transfer(device, device->scalars, scalars, sizeof scalars);
    tlrs_device_combine(device, 2 * x.rows * x.columns, 1, device->scalars, x.at,
                        device->scalars + 1, y.at, NULL);
}

void tlrs_dense_transpose(const tlrs_algebra *algebra, tlrs_dense from, tlrs_dense to) {
    algebra->copy(algebra, &(tlrs_dense_copy){to.rows, to.columns, 1, tlrs_transposed_view(from),
                                              tlrs_view_of(to)});
}

void tlrs_dense_symmetrise(const tlrs_algebra *algebra, double factor, tlrs_dense from,
                           tlrs_dense to) {
    tlrs_dense_transpose(algebra, from, to);
    tlrs_dense_combine(algebra, factor, from, factor, to);
}

int tlrs_lyapunov_steps(double damp, double norm) {
    return (int)ceil(log(4 / WANTED) * log(4 + pow(2 * norm / damp, 2)) / (M_PI * M_PI));
}

/* Jacobi's dn at a share of its quarter period, over which it falls from 1 to `least`. */
static double elliptic_dn(double share, double least) {
    enum { MEANS = 10 };
    double arithmetic = 1, geometric = least, ratios[MEANS];
    for (int i = 0; i < MEANS; i++) {
        const double sum = arithmetic + geometric;
        ratios[i] = (arithmetic - geometric) / sum;
        geometric = sqrt(arithmetic * geometric);
        arithmetic = sum / 2;
    }
    double angle = ldexp(share * M_PI / 2, MEANS);
    for (int i = MEANS - 1; i >= 0; i--) angle = (angle + asin(ratios[i] * sin(angle))) / 2;
    return hypot(cos(angle), least * sin(angle));
}

static void clear(const tlrs_algebra *algebra, tlrs_dense matrix) {
    algebra->device->ops->zero(algebra->device, matrix.at,
                               2 * matrix.rows * matrix.columns * (int64_t)sizeof(float));
}

static void factor_shifted(const tlrs_lyapunov *solver, tlrs_arithmetic arithmetic, tlrs_dense gram,
                           double shift, tlrs_dense factor) {
    const tlrs_algebra *algebra = solver->algebra;
    const tlrs_dense_copy diagonal = {
        .rows = factor.rows,
        .columns = 1,
        .factor = shift,
        .from = {.at = solver->one, .imaginary_step = 1},
        .to = {.at = factor.at, .row_step = 2 * (factor.pitch + 1), .imaginary_step = 1}};
    clear(algebra, factor);
    algebra->copy(algebra, &diagonal);
    tlrs_dense_combine(algebra, 1, gram, 1, factor);
    tlrs_cholesky(algebra, arithmetic, factor);
}

static void divide(const tlrs_algebra *algebra, tlrs_arithmetic arithmetic, tlrs_dense factor,
                   tlrs_dense b) {
    tlrs_trsm(algebra, arithmetic, true, factor, b);
    tlrs_trsm(algebra, arithmetic, false, factor, b);
}

/* With N = (g + damp^2 + p)^-1, a step adds 2 p N q N^T to s, and leaves the residual
 * (1 - 2 p N) q (1 - 2 p N)^T as the symmetric part of q. Only that part is ever used, since
 * the steps would magnify any other that rounding left. */
void tlrs_lyapunov_solve(const tlrs_lyapunov *solver, tlrs_arithmetic arithmetic, tlrs_dense a,
                         double damp, double norm, tlrs_dense q, tlrs_dense s) {
    const tlrs_algebra *algebra = solver->algebra;
    const int64_t n = a.columns;
    const tlrs_dense gram = tlrs_dense_at(solver->gram, n, n),
                     factor = tlrs_dense_at(solver->factor, n, n),
                     half_step = tlrs_dense_at(solver->half_step, n, n),
                     step = tlrs_dense_at(solver->step, n, n);
    const double least = damp * damp, largest = least + norm * norm;
    const int steps = tlrs_lyapunov_steps(damp, norm);
    clear(algebra, s);
    clear(algebra, gram);
    tlrs_herk(algebra, arithmetic, 1, a, gram);
    for (int k = 0; k < steps; k++) {
        const double p = largest * elliptic_dn((k + 0.5) / steps, least / largest);
        factor_shifted(solver, arithmetic, gram, least + p, factor);
        tlrs_dense_symmetrise(algebra, p, q, half_step);
        divide(algebra, arithmetic, factor, half_step);
        tlrs_dense_transpose(algebra, half_step, step);
        tlrs_dense_combine(algebra, -2, half_step, 1, q);
        divide(algebra, arithmetic, factor, step);
        tlrs_dense_combine(algebra, 2 * p, step, 1, q);
        tlrs_dense_combine(algebra, 1, step, 1, s);
    }
}
