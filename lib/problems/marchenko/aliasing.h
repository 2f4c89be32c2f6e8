/* Tells spatial aliasing from a wrong scale, and makes an aliased R fit to solve.
 *
 * An earth returns no more than it gets, so the largest singular value of a true slice of R is at
 * most 1, and it changes little with frequency. A wrong scale moves that level as a whole. Aliasing
 * folds steep waves on to others, and so raises it from some frequency on. */
#ifndef TLRS_PROBLEMS_MARCHENKO_ALIASING_H
#define TLRS_PROBLEMS_MARCHENKO_ALIASING_H

#include "run/job.h"

/* What a right scale gives at the most, with the errors of real data. */
#define TLRS_MOST_SINGULAR_VALUE 1.05

typedef struct {
    bool measured;
    double level; /* of the singular values below any aliasing, at a scale of 1 */
    double onset; /* in hertz; 0 if R is not aliased */
    double peak;  /* the largest singular value above it */
    double usual; /* the upper quartile of those within a factor 2 of the peak */
    double *norms, *sorted;
    float *gains; /* on the device */
} tlrs_aliasing;

/* For the job's `load`. */
tlrs_status tlrs_aliasing_make(tlrs_pool *pool, const tlrs_job *job, tlrs_aliasing *aliasing,
                               tlrs_error *err);

/* Collective over all ranks. */
tlrs_status tlrs_aliasing_measure(tlrs_aliasing *aliasing, const tlrs_job *job, tlrs_error *err);

/* Collective over all ranks. The first call measures R. If aliasing is what lets R gain energy at
 * this scale, or at any if that is 0, it weakens the aliased slices to the level of the others for
 * the rest of the job, warns, and sets *mended. It does the same, with a note, for a few slices
 * that are a little above 1 at this scale. */
tlrs_status tlrs_aliasing_mend(tlrs_aliasing *aliasing, tlrs_job *job, double scale, bool *mended,
                               tlrs_error *err);

#endif
