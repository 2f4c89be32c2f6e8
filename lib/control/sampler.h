/* Draws blocks of a fit's residuals, and forms their normal equations on the device. */
#ifndef TLRS_CONTROL_SAMPLER_H
#define TLRS_CONTROL_SAMPLER_H

#include "control/lapack.h"

/* The blocks go to the groups in turn. The groups' differences measure the sampling noise. */
enum { TLRS_SAMPLE_GROUPS = 8 };
enum { TLRS_MOST_SAMPLED_AT_ONCE = 1 << 20 }; /* tlrseis_control.h promises this. */

typedef struct {
    /* The caller sets these. */
    const tlrs_lapack *lapack;
    tlrs_residual_function *function;
    void *state;
    int64_t parameters, count, block_length;
    /* One block is drawn from each of `blocks` equal stretches of the residuals. */
    int64_t blocks;
    uint64_t seed;

    int64_t size;        /* residuals in the last sample */
    double evaluated;    /* residuals so far */
    int64_t *indices[2]; /* on the host and on the device */
    double *moved;
    tlrs_doubles values, grams;
} tlrs_sampler;

static inline int64_t tlrs_sampler_all_blocks(const tlrs_sampler *sampler) {
    return tlrs_ceil_div(sampler->count, sampler->block_length);
}

tlrs_status tlrs_sampler_make(tlrs_pool *pool, tlrs_sampler *sampler, tlrs_error *err);

/* Gives each group's Gram matrix of [F, F(x + h_1) - F, ...] in the host's grams[group][order]
 * [order]. The order is parameters + 1 or, if h is NULL, 1. */
tlrs_status tlrs_sampler_grams(tlrs_sampler *sampler, const double *x, const double *h,
                               double *grams, tlrs_error *err);

#endif
