/* Chooses the iterations and the damping: a tenth of the sources is left out of trial solves, and
 * the candidate that predicts their data best is taken. */
#ifndef TLRS_PROBLEMS_MDD_HELD_OUT_H
#define TLRS_PROBLEMS_MDD_HELD_OUT_H

#include "problems/mdd/deconvolution.h"

enum { TLRS_MOST_AUTO_ITERATIONS = 40 };
#define TLRS_LEAST_AUTO_DAMP 0.03

/* Takes from a counting pool what a trial will hold. */
tlrs_status tlrs_held_out_count(tlrs_pool *pool, const tlrs_deconvolution *mdd, tlrs_job *job,
                                tlrs_error *err);

/* Collective over all ranks. Settles mdd->regularisation, for which sigma must be known. */
tlrs_status tlrs_held_out_choose(tlrs_deconvolution *mdd, tlrs_job *job, tlrs_error *err);

/* For a dry run: the products that the trials take, each with one column, and the share of the
 * direct solver's factors that they make. */
void tlrs_held_out_effort(const tlrs_deconvolution *mdd, double *products, double *factors);

#endif
