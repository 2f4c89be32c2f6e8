/* What a calibration tells the user, and what it leaves in the outputs. */
#ifndef TLRS_SURVEY_SEPARATION_FINDINGS_H
#define TLRS_SURVEY_SEPARATION_FINDINGS_H

#include "survey/separation/calibration.h"

/* Describes a calibration that is applied, names its reversed, odd and dead nodes, and fills the
 * summary's part. */
void tlrs_findings_announce(const tlrs_context *context, const tlrs_calibration *calibration,
                            tlrs_separation_summary *summary);

tlrs_status tlrs_findings_record(tlrs_pool *pool, const tlrs_calibration *calibration,
                                 tlrs_slice_writer *writer, tlrs_error *err);

/* Warns if a calibration that was not applied is far from doing nothing, and says whether. */
tlrs_status tlrs_findings_warn_of_mismatch(tlrs_pool *pool, const tlrs_context *context,
                                           const tlrs_calibration *calibration, bool *warned,
                                           tlrs_error *err);

#endif
