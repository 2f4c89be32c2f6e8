/* The dry run of a compression job. */
#ifndef TLRS_COMPRESS_SURVEY_ESTIMATE_H
#define TLRS_COMPRESS_SURVEY_ESTIMATE_H

#include "compress/survey_plan.h"

/* Fills context->estimate from a few whole columns of tiles at a few frequencies. */
tlrs_status tlrs_survey_estimate(const tlrs_context *context, const tlrs_survey_plan *plan,
                                 const tlrs_compress_options *options, tlrs_error *err);

#endif
