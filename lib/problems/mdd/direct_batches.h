/* The direct solver in the place of an iterative one: a batch of virtual sources at all of a
 * rank's frequencies. Factors are kept for later batches as far as memory allows. */
#ifndef TLRS_PROBLEMS_MDD_DIRECT_BATCHES_H
#define TLRS_PROBLEMS_MDD_DIRECT_BATCHES_H

#include "problems/mdd/direct.h"

typedef struct {
    tlrs_direct_solver direct;
    tlrs_factored **factored; /* by position in the rank's hand */
    float *predicted;
    double *scalars;
} tlrs_direct_batches;

/* To keep the factors of all slices from one batch to the next. */
double tlrs_direct_batches_kept_bytes(const tlrs_direct_solver *direct);

/* With the caller's part of batches->direct set. Gives the solver its blocks, its outcomes and a
 * history of one iteration. Not collective. */
tlrs_status tlrs_direct_batches_make(tlrs_pool *pool, tlrs_direct_batches *batches,
                                     const tlrs_job *job, double sigma, tlrs_solver *solver,
                                     tlrs_error *err);

/* Collective over all ranks. As tlrs_solver_run, for right-hand sides of norm at most 1. */
tlrs_status tlrs_direct_batches_run(tlrs_direct_batches *batches, const tlrs_operator *op,
                                    tlrs_solver *solver, tlrs_error *err);

/* Adds the factors, and the time that they take, to the estimate for `total` virtual sources. */
tlrs_status tlrs_direct_batches_estimate(const tlrs_context *context,
                                         const tlrs_direct_solver *direct, int64_t total,
                                         tlrs_error *err);

#endif
