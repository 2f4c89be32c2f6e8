#include "solvers/solver.h"

#include <lapacke.h>

enum { MOST_STEPS = 30 };
static const double SETTLED = 1e-4;

/* y = a x + b y; gives the norm of y. */
static double combine(const tlrs_space *space, double a, const float *x, double b, tlrs_block y) {
    double energy;
    tlrs_block_combine(space, &a, tlrs_block_in(space, x), &b, y, &energy);
    return sqrt(energy);
}

/* Of the upper bidiagonal matrix with alpha on its diagonal and beta beside it. */
static double largest_singular_value(const double *alpha, const double *beta, int size) {
    double diagonal[MOST_STEPS], beside[MOST_STEPS];
    for (int i = 0; i < size; i++) {
        diagonal[i] = alpha[i] * alpha[i] + beta[i] * beta[i];
        beside[i] = i + 1 < size ? beta[i] * alpha[i + 1] : 0;
    }
    LAPACKE_dsterf_work(size, diagonal, beside);
    return sqrt(diagonal[size - 1]);
}

tlrs_status tlrs_operator_norm(const tlrs_solver *solver, double *norm, int64_t *applications,
                               tlrs_error *err) {
    const tlrs_op *op = solver->op;
    const tlrs_block u = tlrs_block_in(op->range, solver->rhs),
                     v = tlrs_block_in(op->domain, solver->gradient);
    float *product = solver->work[0];
    double alpha[MOST_STEPS], beta[MOST_STEPS], v_norm = combine(op->domain, 1, v.values, 0, v);
    *norm = 0;
    for (int i = 0; i < MOST_STEPS; i++) {
        tlrs_op_apply(op, v, tlrs_block_in(op->range, product));
        alpha[i] =
            combine(op->range, tlrs_ratio(1, v_norm), product, i ? -v_norm / alpha[i - 1] : 0, u);
        tlrs_op_apply_adjoint(op, u, tlrs_block_in(op->domain, product));
        v_norm = beta[i] =
            combine(op->domain, tlrs_ratio(1, alpha[i]), product, -tlrs_ratio(alpha[i], v_norm), v);
        *applications = 2 * (i + 1);
        const double before = *norm;
        *norm = largest_singular_value(alpha, beta, i + 1);
        if (!(*norm - before > SETTLED * *norm && fmin(alpha[i], beta[i]) > SETTLED * *norm)) break;
    }
    return tlrs_device_check(op->domain->device, op->domain->ranks, err);
}
