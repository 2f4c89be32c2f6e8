/* Iterative solvers on blocks. Each column has its own scalars and its own stop, so an answer does
 * not depend on its batch beyond rounding. */
#ifndef TLRS_SOLVERS_SOLVER_H
#define TLRS_SOLVERS_SOLVER_H

#include "backend/device.h"
#include "backend/recurrence.h"

typedef struct {
    tlrs_device *device;
    const tlrs_ranks *ranks; /* over which the rows are spread */
    int64_t width;
    int64_t domain_rows, range_rows; /* on this rank */
    /* Collective. Sets y to A x or to its transpose; x and y do not overlap. */
    void (*apply)(void *state, bool adjoint, const float *x, float *y);
    void *state;
    /* Optional and collective: u = a A x + b u by column, then y = A' u, faster than in turn. */
    void (*round_trip)(void *state, const double *a, const float *x, const double *b, float *u,
                       float *y);
    /* Likewise: y = a (A x, or A' x) + b y, with the energy of this rank's part of each column. */
    void (*update)(void *state, bool adjoint, const double *a, const float *x, const double *b,
                   float *y, double *energy);
} tlrs_operator;

/* GMRES and the Neumann series (in I - A) need a square operator and no adjoint. */
typedef enum { TLRS_LSQR, TLRS_CGLS, TLRS_GMRES, TLRS_NEUMANN } tlrs_method;

static inline const char *tlrs_method_name(tlrs_method method) {
    static const char *const names[] = {"lsqr", "cgls", "gmres", "neumann"};
    return names[method];
}

/* Queues one step of the recurrence for all columns, on a device that is not the host. */
typedef void tlrs_stepper(tlrs_device *device, const tlrs_recurrence *recurrence, tlrs_step step);

typedef struct {
    tlrs_method method;
    int64_t iterations;
    double damp;           /* LSQR and CGLS add (damp |x|)^2 */
    double stop;           /* relative */
    bool stop_on_residual; /* rather than on the gradient, which only LSQR and CGLS have */
    bool add_residual; /* GMRES: ends with a step of the Neumann series, which costs no product */
    tlrs_stepper *stepper;                                                  /* NULL on the CPU */
    void (*monitor)(void *state, int64_t iteration, double worst_residual); /* may be NULL */
    void *monitor_state;
} tlrs_solver_settings;

typedef struct {
    tlrs_solver_settings settings;
    float *rhs;      /* the caller's b, which a solve destroys */
    float *gradient; /* LSQR and CGLS: the caller's A' b, likewise */
    float *solution;
    /* For a b that is what an earlier guess has left: on the device, each column's squared norm of
     * the whole right-hand side, which residuals are then relative to. NULL otherwise. */
    const double *reference;
    /* On the host, after a solve. A column that is not active has converged. */
    tlrs_outcome *outcomes;
    float *history; /* [column][settings.iterations]: the residual after each iteration */

    tlrs_recurrence recurrence;
    float *work[TLRS_GMRES_RESTART];
    struct tlrs_solver_graphs *graphs;
} tlrs_solver;

/* The blocks that a solver holds, counting a block that serves both spaces as each. */
int64_t tlrs_solver_domain_blocks(const tlrs_solver_settings *settings);
int64_t tlrs_solver_range_blocks(const tlrs_solver_settings *settings);

/* For operators of this shape, or with fewer rows. Not collective. */
tlrs_status tlrs_solver_make(tlrs_pool *pool, const tlrs_operator *shape,
                             const tlrs_solver_settings *settings, tlrs_solver *solver,
                             tlrs_error *err);

/* Collective. Solves from x = 0. Reaching the iteration limit is no error; a residual that grows
 * is TLRS_ENUMERIC. */
tlrs_status tlrs_solver_run(tlrs_solver *solver, const tlrs_operator *op, tlrs_error *err);

/* Collective. Estimates the largest singular value of an operator of width 1, from below, by
 * Lanczos steps from `start`, which is destroyed. */
tlrs_status tlrs_operator_norm(const tlrs_operator *op, float *start, double *norm,
                               int64_t *applications, tlrs_error *err);

#endif
