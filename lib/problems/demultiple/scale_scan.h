/* Finds the scale of R from the middle gather of the input. Its multiples cancel best at the right
 * one, so the norm of its output, without compensation, has a minimum there. */
#ifndef TLRS_PROBLEMS_DEMULTIPLE_SCALE_SCAN_H
#define TLRS_PROBLEMS_DEMULTIPLE_SCALE_SCAN_H

#include "problems/demultiple/schedule.h"
#include "problems/marchenko/scale_search.h"

/* Collective over the job's group. The schedule is one without compensation. A curve without a
 * minimum is TLRS_ENUMERIC. */
tlrs_status tlrs_demultiple_scan(const tlrs_job *job, const tlrs_gather_input *input,
                                 const tlrs_schedule *schedule, tlrs_scale_scan *scan,
                                 tlrs_error *err);

#endif
