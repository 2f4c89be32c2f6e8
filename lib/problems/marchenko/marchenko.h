/* Marchenko redatuming and imaging. docs/marchenko.md has the equations. */
#ifndef TLRS_PROBLEMS_MARCHENKO_MARCHENKO_H
#define TLRS_PROBLEMS_MARCHENKO_MARCHENKO_H

#include "run/job.h"
#include "survey/direct_arrival.h"

typedef struct {
    tlrs_names reflection;
    const char *output;
    tlrs_arrival_options direct;
    double scale;              /* 0 to find it by a scan */
    bool free_surface;         /* R holds the multiples of the surface, and so will G. */
    const char *source_filter; /* an output of SRME, whose filter multiplies R; may be NULL */
    double window_offset, window_taper; /* seconds; negative to take them from the wavelet */
    tlrs_method method;
    int64_t iterations;
    double stop;
    bool stop_is_given; /* Otherwise an image may take it as the error that it can bear. */
    tlrs_job_options job;
} tlrs_marchenko_options;

typedef struct {
    tlrs_job_summary job;
    double scale, window_offset, window_taper;
    int64_t eikonal_solves; /* of this run, on all ranks */
    double eikonal_seconds; /* that the shared ones took */
    int64_t diverged;       /* points of an image */
    double sharpness;       /* of a scan's minimum: the relative rise 10 % to either side */
} tlrs_marchenko_summary;

/* Both are collective. The second takes a grid of points, and the first any other kind. */
tlrs_status tlrs_marchenko_invert(const tlrs_context *context,
                                  const tlrs_marchenko_options *options,
                                  tlrs_marchenko_summary *summary, tlrs_error *err);
tlrs_status tlrs_marchenko_image(const tlrs_context *context, const tlrs_marchenko_options *options,
                                 tlrs_marchenko_summary *summary, tlrs_error *err);

#endif
