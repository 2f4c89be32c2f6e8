/* The direct solver in the place of an iterative one: a batch of virtual sources at all of a
 * rank's frequencies. Factors are kept for later batches as far as memory allows. */
#ifndef TLRS_PROBLEMS_MDD_DIRECT_BATCHES_H
#define TLRS_PROBLEMS_MDD_DIRECT_BATCHES_H

#include "problems/mdd/frequency.h"

typedef struct {
    /* The caller sets these, and its part of frequency.direct. Without reciprocity, only that
     * direct solver is used. */
    const tlrs_upgoing *up;
    int64_t
        trial_step; /* Unless 0, only every so many slices are solved, and the rest give zero. */
    tlrs_frequency_solver frequency;

    tlrs_factored **factored; /* for each of the rank's slices */
    double remade;            /* the share of the factors' bytes that are made for every batch */
    tlrs_block predicted;
} tlrs_direct_batches;

/* Gives the solver its blocks, its outcomes and a history of one iteration. Not collective. */
tlrs_status tlrs_direct_batches_make(tlrs_pool *pool, tlrs_direct_batches *batches, tlrs_job *job,
                                     const tlrs_op *mdc, double sigma, tlrs_solver *solver,
                                     tlrs_error *err);

/* Collective over all ranks. As tlrs_solver_run, for right-hand sides of norm at most 1. With
 * reciprocity they must be 1 / scale times the data of `count` receivers. */
tlrs_status tlrs_direct_batches_run(tlrs_direct_batches *batches, tlrs_solver *solver,
                                    const int64_t *receivers, int64_t count, double scale,
                                    tlrs_error *err);

/* For a dry run: the time of the whole job's factors and solves, and of so many more sets of
 * factors. */
tlrs_status tlrs_direct_batches_time(const tlrs_direct_batches *batches, const tlrs_job *job,
                                     double more, double *seconds, tlrs_error *err);

#endif
