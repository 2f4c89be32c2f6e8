/* Compression of a whole survey into a .tlr file, over the ranks. */
#ifndef TLRS_COMPRESS_SURVEY_JOB_H
#define TLRS_COMPRESS_SURVEY_JOB_H

#include "compress/survey_plan.h"

typedef struct {
    int64_t dense_bytes, stored_bytes;
    double error;    /* of the worst slice */
    int64_t resumed; /* slices that earlier runs saved */
    double noise;    /* |noise| / |data| over the survey; NaN without denoising */
    const char *device;
    int64_t stepped_down; /* slices that a GPU left to the cores */
} tlrs_compress_summary;

/* Collective; each rank holds at most one dense slice at a time. *summary is set on rank 0. */
tlrs_status tlrs_survey_compress(const tlrs_context *context, const tlrs_survey_plan *plan,
                                 const tlrs_compress_options *options, const char *output,
                                 tlrs_compress_summary *summary, tlrs_error *err);

/* Collective. Rank 0 appends the slice that `owner` holds to its file. */
tlrs_status tlrs_slice_store(const tlrs_ranks *ranks, tlrs_kernel_file *file, int owner,
                             const tlrs_matrix *mine, tlrs_error *err);

#endif
