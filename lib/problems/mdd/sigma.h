#ifndef TLRS_PROBLEMS_MDD_SIGMA_H
#define TLRS_PROBLEMS_MDD_SIGMA_H

#include "run/job.h"

/* Collective. Estimates the largest singular value of the job's kernel, in the job's unit and the
 * same on any ranks, and counts the applications that this took. */
tlrs_status tlrs_mdd_sigma(const tlrs_job *job, double *sigma, int64_t *applications,
                           tlrs_error *err);

#endif
