/* The dry run of a job that applies a kernel. */
#ifndef TLRS_RUN_DRY_RUN_H
#define TLRS_RUN_DRY_RUN_H

#include "run/job.h"

/* What one right-hand side costs; a product or a transform takes all of needs.solves_each. */
typedef struct {
    int64_t iterations; /* that the next two assume; 0 if there are none */
    int64_t products, transforms;
    int64_t samples;       /* of a usual transform */
    int64_t output_values; /* floats */
    bool image;            /* whose file lists no stations */
} tlrs_job_effort;

/* Fills context->estimate, for the CPU, in place of tlrs_job_start and all that follows it. */
tlrs_status tlrs_job_estimate(tlrs_pool *pool, const tlrs_context *context,
                              const tlrs_job_options *options, const tlrs_job_needs *needs,
                              tlrs_job_effort effort, tlrs_error *err);

#endif
