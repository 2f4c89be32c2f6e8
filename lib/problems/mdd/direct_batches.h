/* The direct solver in the place of an iterative one: a batch of virtual sources at all of a
 * rank's frequencies. Factors are kept for later batches as far as memory allows. */
#ifndef TLRS_PROBLEMS_MDD_DIRECT_BATCHES_H
#define TLRS_PROBLEMS_MDD_DIRECT_BATCHES_H

#include "problems/mdd/direct.h"

typedef struct {
    tlrs_direct_solver direct;
    tlrs_factored **factored; /* for each of the rank's slices */
    double remade;            /* the share of the factors' bytes that are made for every batch */
    tlrs_block predicted;
} tlrs_direct_batches;

/* The caller's part of batches->direct must be set. Gives the solver its blocks, its outcomes and a
 * history of one iteration. Not collective. */
tlrs_status tlrs_direct_batches_make(tlrs_pool *pool, tlrs_direct_batches *batches, tlrs_job *job,
                                     const tlrs_op *mdc, double sigma, tlrs_solver *solver,
                                     tlrs_error *err);

/* Collective over all ranks. As tlrs_solver_run, for right-hand sides of norm at most 1. */
tlrs_status tlrs_direct_batches_run(tlrs_direct_batches *batches, tlrs_solver *solver,
                                    tlrs_error *err);

/* For a dry run: the time of the whole job's factors and solves. */
tlrs_status tlrs_direct_batches_time(const tlrs_direct_batches *batches, const tlrs_job *job,
                                     double *seconds, tlrs_error *err);

#endif
