/* The steps of a fit's forward differences. */
#ifndef TLRS_CONTROL_DIFFERENCES_H
#define TLRS_CONTROL_DIFFERENCES_H

#include "control/sampler.h"

/* A parameter's step is the larger of its `least` and its `share` of x. */
typedef struct {
    int64_t count;
    double difference;
    double *least, *share;
} tlrs_differences;

/* The steps start as `difference` of x and of its first value, for which 0 counts as 1. */
tlrs_status tlrs_differences_make(tlrs_pool *pool, int64_t count, double difference,
                                  const double *x, tlrs_differences *made, tlrs_error *err);

/* Gives steps h such that x + h is exact. */
void tlrs_differences_at(const tlrs_differences *self, const double *x, double *h);

/* Changes each step that is lost in rounding or spans a bend to the nearest one that does neither,
 * if the sampler's present sample shows one. `grams` is room for tlrs_sampler_grams. */
tlrs_status tlrs_differences_revise(tlrs_differences *self, tlrs_sampler *sampler, const double *x,
                                    double *grams, bool *revised, tlrs_error *err);

#endif
