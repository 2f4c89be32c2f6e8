/* Finds the scale of a reflection response without a truth to compare with. Multiples cancel best
 * at the right one, so |G-| / scale has a shallow minimum there. */
#ifndef TLRS_SEISMIC_MARCHENKO_SCALE_SCAN_H
#define TLRS_SEISMIC_MARCHENKO_SCALE_SCAN_H

#include "seismic/marchenko/focusing.h"

enum { TLRS_MOST_SCANNED = 64 };

typedef struct {
    int64_t count;
    double scales[TLRS_MOST_SCANNED],
        norms[TLRS_MOST_SCANNED]; /* by rising scale; norms start at 1 */
    double best;
    double sharpness; /* the relative rise 10 % to either side */
} tlrs_scale_scan;

/* Collective over the job's group. Scans a few of the points, whatever the batch and the ranks.
 * A curve without a minimum is TLRS_ENUMERIC. */
tlrs_status tlrs_scale_scan_run(const tlrs_job *job, const tlrs_focusing_problem *problem,
                                tlrs_scale_scan *scan, tlrs_error *err);

#endif
