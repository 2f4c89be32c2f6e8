/* Finds the scale of a reflection response without a truth to compare with. Multiples cancel best
 * at the right one, so |G-| / scale has a shallow minimum there. */
#ifndef TLRS_PROBLEMS_MARCHENKO_SCALE_SCAN_H
#define TLRS_PROBLEMS_MARCHENKO_SCALE_SCAN_H

#include "problems/marchenko/focusing.h"
#include "problems/marchenko/scale_search.h"

enum { TLRS_SCANNED_POINTS = 4 };

/* Its address must not change. */
typedef struct {
    tlrs_focusing focusing;
    tlrs_block green;
    int64_t points[TLRS_SCANNED_POINTS], count, loaded;
} tlrs_point_scanner;

/* Chooses a few of the points, whatever the batch and the ranks. Not collective. */
tlrs_status tlrs_point_scanner_make(tlrs_pool *pool, tlrs_job *job,
                                    const tlrs_focusing_shape *shape, tlrs_point_scanner *scanner,
                                    tlrs_error *err);

/* Collective over the job's group. A curve without a minimum is TLRS_ENUMERIC. */
tlrs_status tlrs_point_scanner_run(tlrs_point_scanner *scanner, tlrs_scale_scan *scan,
                                   tlrs_error *err);

#endif
