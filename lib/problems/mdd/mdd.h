/* Multi-dimensional deconvolution: for each virtual source, the x that minimises
 * |K x - up|^2 + (damp sigma)^2 |x|^2, where K convolves with the down-going field. */
#ifndef TLRS_PROBLEMS_MDD_MDD_H
#define TLRS_PROBLEMS_MDD_MDD_H

#include "io/slices.h"
#include "run/job.h"

typedef enum { TLRS_MDD_LSQR, TLRS_MDD_CGLS, TLRS_MDD_DIRECT } tlrs_mdd_solver;
typedef enum { TLRS_MDD_GATHERS, TLRS_MDD_SLICES, TLRS_MDD_KERNEL } tlrs_mdd_form;

enum { TLRS_MDD_AUTO = -1 };

typedef struct {
    tlrs_names down, up;
    tlrs_slice_dialect dialect; /* of `up` */
    const char *output;         /* may be NULL for slices, to time the solve alone */
    tlrs_mdd_form form;
    const char *virtual_sources; /* NULL for all */
    tlrs_mdd_solver solver;
    int64_t iterations; /* This and the damping may be TLRS_MDD_AUTO. */
    double stop, damp;
    bool causal, two_sided, reciprocal, upside_down;
    double mute;                /* a speed; 0 for none */
    const char *source_weights; /* a table; NULL for none */
    double tolerance;           /* of a kernel that is written; 0 for the usual one */
    tlrs_job_options job;
} tlrs_mdd_options;

typedef struct {
    tlrs_job_summary job; /* For slices, its residual is that of all the data together. */
    int64_t fallbacks;    /* factors that were made again in single precision */
    double damp;          /* as given or as chosen */
    int64_t dense_bytes, stored_bytes; /* of a kernel that was written, on rank 0 */
    double error;                      /* of its worst slice */
} tlrs_mdd_summary;

/* Collective. */
tlrs_status tlrs_mdd(const tlrs_context *context, const tlrs_mdd_options *options,
                     tlrs_mdd_summary *summary, tlrs_error *err);

#endif
