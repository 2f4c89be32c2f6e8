/* Multi-dimensional deconvolution: for each virtual source, the x that minimises
 * |K x - up|^2 + (damp sigma)^2 |x|^2, where K convolves with the down-going field. */
#ifndef TLRS_SEISMIC_MDD_H
#define TLRS_SEISMIC_MDD_H

#include "io/slices.h"
#include "seismic/job/job.h"

typedef struct {
    tlrs_names down, up;
    tlrs_slice_dialect dialect; /* of `up` */
    const char *output;
    const char *virtual_sources; /* NULL for all */
    tlrs_method method;
    int64_t iterations;
    double stop, damp;
    bool causal, two_sided;
    tlrs_job_options job;
} tlrs_mdd_options;

typedef struct {
    tlrs_job_summary job;
    double residual; /* the worst, at the end */
} tlrs_mdd_summary;

/* Collective. */
tlrs_status tlrs_mdd(const tlrs_context *context, const tlrs_mdd_options *options,
                     tlrs_mdd_summary *summary, tlrs_error *err);

#endif
