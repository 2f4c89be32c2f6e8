/* Finds the scale of a reflection response without a truth to compare with. Multiples cancel best
 * at the right one, so |G-| / scale has a shallow minimum there. */
#ifndef TLRS_PROBLEMS_MARCHENKO_SCALE_SCAN_H
#define TLRS_PROBLEMS_MARCHENKO_SCALE_SCAN_H

#include "problems/marchenko/focusing.h"
#include "problems/marchenko/scale_search.h"

/* Collective over the job's group. Scans a few of the points, whatever the batch and the ranks.
 * A curve without a minimum is TLRS_ENUMERIC. */
tlrs_status tlrs_scale_scan_run(const tlrs_job *job, const tlrs_focusing_problem *problem,
                                tlrs_scale_scan *scan, tlrs_error *err);

#endif
