/* One multi-dimensional convolution of each gather in a file. */
#ifndef TLRS_PROBLEMS_CONVOLVE_H
#define TLRS_PROBLEMS_CONVOLVE_H

#include "run/job.h"

typedef struct {
    tlrs_names kernel;
    const char *input, *output;
    bool adjoint, conjugate;
    tlrs_job_options job;
} tlrs_convolve_options;

/* Collective. The answer is on the input's time axis. */
tlrs_status tlrs_convolve(const tlrs_context *context, const tlrs_convolve_options *options,
                          tlrs_job_summary *summary, tlrs_error *err);

#endif
