/* Finds the scale at which a shot's internal multiples cancel, with no velocity model.
 *
 * As in demultiple, W is open from just after 0 to just before tau, and v = W R* W (d + R v) is
 * solved. R v is then the multiples of the shot d at tau, with their sign reversed. Here one tau
 * stands for a short run of times. The best gain of R v in the L1 norm is 1 at the true scale. */
#ifndef TLRS_PROBLEMS_CHECK_SCALE_TEST_H
#define TLRS_PROBLEMS_CHECK_SCALE_TEST_H

#include "problems/marchenko/equations.h"
#include "problems/srme/sample.h"

/* It must not move. */
typedef struct {
    const tlrs_sample *sample; /* Its first shot is d. */
    tlrs_equations equations;
    tlrs_mirror field;
    tlrs_block shot;
    double pulse;             /* half the length of the shot's wavelet, in samples */
    double *data, *multiples; /* [trace][nt], for the nearest traces */
    int64_t traces;
} tlrs_scale_test;

/* Not collective. */
tlrs_status tlrs_scale_test_make(tlrs_pool *pool, const tlrs_sample *sample,
                                 const tlrs_spectrum *spectrum, tlrs_scale_test *test,
                                 tlrs_error *err);

/* Collective over the kernel's group. `level` is R's largest singular
 * value at a scale of 1. *scale is 0 if the multiples are too weak to tell it. *yield is the share
 * of what is subtracted that comes off the shot's norm, and so 1 for an exact prediction. */
tlrs_status tlrs_scale_test_run(tlrs_scale_test *test, double level, double *scale, double *yield,
                                tlrs_error *err);

#endif
