#include "solvers/solver.h"

#include <lapacke.h>

enum { MOST_STEPS = 30 };
static const double SETTLED = 1e-4;

typedef struct {
    const tlrs_operator *op;
    float *product;
    double *scalars; /* on the device: a, b and the energy */
} bidiagonalisation;

/* y = a x + b y; gives the norm of y. */
static double combine(const bidiagonalisation *work, int64_t rows, double a, const float *x,
                      double b, float *y) {
    tlrs_device *device = work->op->device;
    double host[3] = {a, b, 0};
    tlrs_device_transfer(device, work->scalars, host, sizeof host);
    tlrs_device_combine(device, rows, 1, work->scalars, x, work->scalars + 1, y, work->scalars + 2);
    tlrs_device_transfer(device, host, work->scalars, sizeof host);
    tlrs_ranks_sum(work->op->ranks, &host[2], 1);
    return sqrt(host[2]);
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

static tlrs_status make_workspace(tlrs_pool *scratch, bidiagonalisation *work, float **u,
                                  tlrs_error *err) {
    const tlrs_operator *op = work->op;
    TLRS_DEVICE_ALLOC(scratch, op->device, *u, op->range_rows, err);
    TLRS_DEVICE_ALLOC(scratch, op->device, work->product, tlrs_max(op->domain_rows, op->range_rows),
                      err);
    TLRS_DEVICE_ALLOC(scratch, op->device, work->scalars, 3, err);
    return TLRS_OK;
}

static tlrs_status estimate(tlrs_pool *scratch, const tlrs_operator *op, float *v, double *norm,
                            int64_t *applications, tlrs_error *err) {
    bidiagonalisation work = {.op = op};
    float *u = NULL;
    TLRS_TRY(tlrs_agree(op->ranks, make_workspace(scratch, &work, &u, err), err));
    double alpha[MOST_STEPS], beta[MOST_STEPS],
        v_norm = combine(&work, op->domain_rows, 1, v, 0, v);
    *norm = 0;
    for (int i = 0; i < MOST_STEPS; i++) {
        op->apply(op->state, false, v, work.product);
        alpha[i] = combine(&work, op->range_rows, tlrs_ratio(1, v_norm), work.product,
                           i ? -v_norm / alpha[i - 1] : 0, u);
        op->apply(op->state, true, u, work.product);
        v_norm = beta[i] = combine(&work, op->domain_rows, tlrs_ratio(1, alpha[i]), work.product,
                                   -tlrs_ratio(alpha[i], v_norm), v);
        *applications += 2;
        const double before = *norm;
        *norm = largest_singular_value(alpha, beta, i + 1);
        if (!(*norm - before > SETTLED * *norm && fmin(alpha[i], beta[i]) > SETTLED * *norm)) break;
    }
    return tlrs_device_check(op->device, op->ranks, err);
}

tlrs_status tlrs_operator_norm(const tlrs_operator *op, float *start, double *norm,
                               int64_t *applications, tlrs_error *err) {
    tlrs_pool scratch = {0};
    return tlrs_pool_finish(&scratch, estimate(&scratch, op, start, norm, applications, err));
}
