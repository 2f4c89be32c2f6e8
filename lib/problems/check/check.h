/* Tells, with no truth at hand, what keeps a kernel from serving as Marchenko's R. docs/check.md
 * has the tests. */
#ifndef TLRS_PROBLEMS_CHECK_CHECK_H
#define TLRS_PROBLEMS_CHECK_CHECK_H

#include "problems/check/findings.h"
#include "run/job.h"

typedef struct {
    tlrs_names reflection;
    const char *picture; /* may be NULL */
    double scale;        /* 0 to take the one that the internal multiples give */
    tlrs_job_options job;
} tlrs_check_options;

/* Collective. */
tlrs_status tlrs_check(const tlrs_context *context, const tlrs_check_options *options,
                       tlrs_findings *findings, tlrs_job_summary *summary, tlrs_error *err);

#endif
