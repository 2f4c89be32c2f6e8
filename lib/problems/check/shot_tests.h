/* The cheap tests of a reflection response. They take the slices' norms, and three products for
 * each of a few shots. */
#ifndef TLRS_PROBLEMS_CHECK_SHOT_TESTS_H
#define TLRS_PROBLEMS_CHECK_SHOT_TESTS_H

#include "problems/check/findings.h"
#include "problems/srme/sample.h"
#include "run/job.h"

/* It must not move. */
typedef struct {
    const char *obstacle; /* why this kernel cannot be tested, or NULL */
    tlrs_spectrum spectrum;
    double *level; /* for each slice: the smoothed power, in decibels below its peak */
    tlrs_c64 *band, *whitener;
    tlrs_sample sample; /* After the tests, it has the shots and their predicted multiples. */
    double *energy, *reciprocal; /* of each of the sample's traces, and of its reciprocal */
    double *sorted;              /* workspace of the same size */
} tlrs_shot_tests;

/* The products take one shot at a time, so as to need no more memory than a batch of one. Not
 * collective. */
tlrs_status tlrs_shot_tests_make(tlrs_pool *pool, const tlrs_job *job, tlrs_shot_tests *tests,
                                 tlrs_error *err);

/* Collective over the kernel's group. Judges all faults but aliasing and the scale. */
tlrs_status tlrs_shot_tests_run(tlrs_shot_tests *tests, tlrs_findings *findings, tlrs_error *err);

/* What a problem takes its kernel to be. */
typedef enum {
    TLRS_PURE_REFLECTION,
    TLRS_WITH_SURFACE_MULTIPLES,
    TLRS_WITH_WAVELET_AND_MULTIPLES
} tlrs_kernel_content;

/* A problem's `review`. Warns of the faults that spoil a result while its solves converge. */
tlrs_status tlrs_shot_tests_warn(tlrs_shot_tests *tests, const tlrs_job *job,
                                 tlrs_kernel_content expected, tlrs_error *err);

#endif
