/* The symmetric s with (g + damp^2) s + s (g + damp^2)^T = q, for g = a^H a and a symmetric q.
 *
 * The alternating-direction iteration with Zolotarev's shifts needs only Cholesky factors, and a
 * number of them that is known beforehand. It so runs as large products, as no eigensolver does. */
#ifndef TLRS_SOLVERS_LYAPUNOV_H
#define TLRS_SOLVERS_LYAPUNOV_H

#include "backend/dense.h"

/* Square matrices without gaps between their columns, each as large as g. */
typedef struct {
    const tlrs_algebra *algebra;
    float *gram, *factor, *half_step, *step;
    float *one;
} tlrs_lyapunov;

/* The caller lends the memory of `factor`, before each solve. */
tlrs_status tlrs_lyapunov_make(tlrs_pool *pool, const tlrs_algebra *algebra, int64_t most_order,
                               tlrs_lyapunov *solver, tlrs_error *err);

/* The factors that a solve takes, where |a| is at most `norm`. */
int tlrs_lyapunov_steps(double damp, double norm);

/* Destroys q. The relative error is a few parts in 10^4, plus what rounding g does. */
void tlrs_lyapunov_solve(const tlrs_lyapunov *solver, tlrs_arithmetic arithmetic, tlrs_dense a,
                         double damp, double norm, tlrs_dense q, tlrs_dense s);

/* For matrices without gaps: y = a x + b y, to = from^T, and to = factor (from + from^T). */
void tlrs_dense_combine(const tlrs_algebra *algebra, double a, tlrs_dense x, double b,
                        tlrs_dense y);
void tlrs_dense_transpose(const tlrs_algebra *algebra, tlrs_dense from, tlrs_dense to);
void tlrs_dense_symmetrise(const tlrs_algebra *algebra, double factor, tlrs_dense from,
                           tlrs_dense to);

static inline tlrs_view tlrs_transposed_view(tlrs_dense matrix) {
    return (tlrs_view){matrix.at, 2 * matrix.pitch, 2, 1, NULL, NULL};
}

#endif
