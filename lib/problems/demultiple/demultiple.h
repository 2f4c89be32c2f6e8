/* Removes internal multiples from gathers at the surface. docs/demultiple.md has the equations. */
#ifndef TLRS_PROBLEMS_DEMULTIPLE_DEMULTIPLE_H
#define TLRS_PROBLEMS_DEMULTIPLE_DEMULTIPLE_H

#include "run/job.h"

typedef struct {
    tlrs_names reflection, input;
    const char *output;
    bool compensate;
    double tmax;          /* seconds; infinite for the whole input */
    double scale;         /* 0 to find it by a scan */
    double window_offset; /* seconds; negative to take it from the input's spectrum */
    tlrs_method method;
    int64_t iterations;
    double stop;
    int64_t times; /* output times of a gather that are solved together */
    tlrs_job_options job;
} tlrs_demultiple_options;

typedef struct {
    tlrs_job_summary job;
    double scale, window_offset;
    double change;    /* the largest |output - input| / |input| of a gather */
    double sharpness; /* of a scan's minimum: the relative rise 10 % to either side */
} tlrs_demultiple_summary;

/* Collective. */
tlrs_status tlrs_demultiple(const tlrs_context *context, const tlrs_demultiple_options *options,
                            tlrs_demultiple_summary *summary, tlrs_error *err);

#endif
