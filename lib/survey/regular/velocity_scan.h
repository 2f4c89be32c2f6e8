/* Finds one velocity for the moveout between neighbouring traces. */
#ifndef TLRS_SURVEY_REGULAR_VELOCITY_SCAN_H
#define TLRS_SURVEY_REGULAR_VELOCITY_SCAN_H

#include "survey/regular/recorded.h"

/* Gives the velocity at which some traces best predict the ones that follow them in the files, or 0
 * if none of those lies nearby at another offset. It changes the velocity that `moveout` uses. */
tlrs_status tlrs_velocity_scan(const tlrs_recorded_traces *recorded, tlrs_moveout *moveout,
                               double *velocity, tlrs_error *err);

#endif
