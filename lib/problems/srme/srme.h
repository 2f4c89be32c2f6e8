/* Surface-related multiple elimination. docs/srme.md has the equations. */
#ifndef TLRS_PROBLEMS_SRME_SRME_H
#define TLRS_PROBLEMS_SRME_SRME_H

#include "run/job.h"

typedef enum { TLRS_SRME_SLICES, TLRS_SRME_GATHERS } tlrs_srme_output;

typedef struct {
    tlrs_names kernel;
    const char *output;
    const char *signature; /* NULL to estimate it */
    const char *shots;     /* a LIST of the kernel's sources; NULL for all */
    tlrs_srme_output to;
    int64_t iterations;
    tlrs_job_options job;
} tlrs_srme_options;

typedef struct {
    tlrs_job_summary job;
    double drop, spread, drift, zones; /* as in tlrs_filter_estimate */
    double next_change;    /* that one more iteration would make, relative to the data */
    double filter_seconds; /* the part of job.solve_seconds that went to finding the filter */
} tlrs_srme_summary;

/* Collective. */
tlrs_status tlrs_srme(const tlrs_context *context, const tlrs_srme_options *options,
                      tlrs_srme_summary *summary, tlrs_error *err);

#endif
