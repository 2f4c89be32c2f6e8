/* The tests of whether direct arrivals suit the survey. Each cause is warned of once. */
#ifndef TLRS_SURVEY_ARRIVAL_CHECKS_H
#define TLRS_SURVEY_ARRIVAL_CHECKS_H

#include "survey/aperture.h"
#include "survey/direct_arrival.h"

typedef struct {
    const tlrs_context *context;
    const tlrs_arrival_survey *survey;
    const tlrs_points *points;
    const tlrs_aperture *aperture;
    const char *velocity_name;
    bool of_planes;
    double top_frequency; /* that both the wavelet and the kernel have */

    bool warned_of_sparse, warned_of_late, warned_of_grazing;
} tlrs_arrival_checks;

/* In seconds. */
typedef struct {
    double earliest;
    double two_way; /* of the first reflection from the point's depth */
    double moveout; /* between neighbouring stations; may be 0 where it does no harm */
} tlrs_arrival_measures;

void tlrs_warn_if_outside(const tlrs_arrival_checks *checks);
void tlrs_warn_if_above(const tlrs_arrival_checks *checks);

/* From the times at the aperture's probes. Thread-safe. */
double tlrs_arrival_moveout(const tlrs_arrival_checks *checks, const float *probed);

/* For an arrival with its traveltimes on the host. It also sets arrival->latest. Thread-safe. */
tlrs_arrival_measures tlrs_arrival_measure(const tlrs_arrival_checks *checks,
                                           tlrs_arrival *arrival);

/* Refuses times far beyond the record, and warns of all else. */
tlrs_status tlrs_arrival_check(tlrs_arrival_checks *checks, const tlrs_arrival *arrival,
                               tlrs_arrival_measures measures, tlrs_error *err);

#endif
