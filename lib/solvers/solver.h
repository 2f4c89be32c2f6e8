/* Iterative solvers on blocks. Each column has its own scalars and its own stop, so an answer does
 * not depend on its batch beyond rounding. */
#ifndef TLRS_SOLVERS_SOLVER_H
#define TLRS_SOLVERS_SOLVER_H

#include "operator/operator.h"

/* GMRES and the Neumann series (in I - A) need a square operator and no adjoint. */
typedef enum { TLRS_LSQR, TLRS_CGLS, TLRS_GMRES, TLRS_NEUMANN } tlrs_method;

static inline const char *tlrs_method_name(tlrs_method method) {
    static const char *const names[] = {"lsqr", "cgls", "gmres", "neumann"};
    return names[method];
}

typedef struct {
    tlrs_method method;
    int64_t iterations;
    double damp;           /* LSQR and CGLS add (damp |x|)^2 */
    double stop;           /* relative */
    bool stop_on_residual; /* rather than on the gradient, which only LSQR and CGLS have */
    bool add_residual; /* GMRES: ends with a step of the Neumann series, which costs no product */
    bool marks_growth; /* A column whose residual grows ends as active and indefinite, and is no
                          error. */
    bool gradient_is_given; /* The caller has A' b already, and puts it in the solver. */
    void (*monitor)(void *state, int64_t iteration, double worst_residual); /* may be NULL */
    void *monitor_state;
} tlrs_solver_settings;

typedef struct {
    const tlrs_op *op;
    tlrs_solver_settings settings;
    float *rhs;      /* the caller's b, which a solve destroys */
    float *gradient; /* LSQR and CGLS start from A' b here */
    float *solution;
    /* For a b that is what an earlier guess has left: on the device, each column's squared norm of
     * the whole right-hand side, which residuals are then relative to. NULL otherwise. */
    const double *reference;
    /* On the host, after a solve. A column that is not active has converged. */
    tlrs_outcome *outcomes;
    float *history; /* [column][settings.iterations]: the residual after each iteration */

    tlrs_recurrence recurrence;
    float *work[TLRS_GMRES_RESTART];
} tlrs_solver;

static inline bool tlrs_needs_adjoint(tlrs_method method) {
    return method == TLRS_LSQR || method == TLRS_CGLS;
}

/* Not collective. */
tlrs_status tlrs_solver_make(tlrs_pool *pool, const tlrs_op *op,
                             const tlrs_solver_settings *settings, tlrs_solver *solver,
                             tlrs_error *err);

/* Collective. Solves from x = 0, on the present samples of the operator's spaces. Reaching the
 * iteration limit is no error; a residual that grows is TLRS_ENUMERIC. */
tlrs_status tlrs_solver_run(tlrs_solver *solver, tlrs_error *err);

/* Collective. Estimates the largest singular value of an operator of width 1, from below, by
 * Lanczos steps. The solver is one for LSQR, and its gradient is the start. */
tlrs_status tlrs_operator_norm(const tlrs_solver *solver, double *norm, int64_t *applications,
                               tlrs_error *err);

#endif
