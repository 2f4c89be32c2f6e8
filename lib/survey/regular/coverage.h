/* Where the trace of each pair of stations comes from. It follows from the headers alone. */
#ifndef TLRS_SURVEY_REGULAR_COVERAGE_H
#define TLRS_SURVEY_REGULAR_COVERAGE_H

#include "survey/regular/placement.h"

typedef enum {
    TLRS_PAIR_MISSING,
    TLRS_PAIR_INFILLED,
    TLRS_PAIR_MIRRORED, /* from the pair with its ends exchanged */
    TLRS_PAIR_RECORDED
} tlrs_pair_origin;

enum { TLRS_OFFSET_BEARINGS = 32, TLRS_MOST_DONORS = 4 };

typedef struct {
    const tlrs_station_map *map;
    int64_t count;   /* of stations */
    uint8_t *origin; /* [source][receiver] */
    /* A pair is spanned if its offset lies in the convex hull of the known offsets and zero. */
    double bearing[TLRS_OFFSET_BEARINGS][2], hull[TLRS_OFFSET_BEARINGS];
    double gap; /* Nine in ten sources have a known offset this short. */
    int64_t recorded, mirrored, infilled, spanned, largest_fold;
    bool is_one_sided;
    /* Each station's neighbours, the nearest first. */
    int64_t *near_start;
    struct tlrs_near_station *near;
} tlrs_coverage;

/* Finds the recorded pairs, and with `reciprocity` the mirrored ones. Both kinds are known. */
tlrs_status tlrs_coverage_make(tlrs_pool *pool, const tlrs_station_map *map,
                               const tlrs_trace_index *index, bool reciprocity,
                               tlrs_coverage *coverage, tlrs_error *err);

/* Marks as infilled every spanned pair that is missing and has a donor. */
tlrs_status tlrs_coverage_infill(tlrs_pool *pool, const tlrs_context *context,
                                 tlrs_coverage *coverage, tlrs_error *err);

/* Gives the known pairs of the same midpoint, or the nearest one, whose offset is nearest to this
 * pair's, and returns how many are equally near. Thread-safe. */
int tlrs_coverage_donors(const tlrs_coverage *coverage, int64_t source, int64_t receiver,
                         int64_t donors[TLRS_MOST_DONORS][2]);

static inline tlrs_pair_origin tlrs_origin_of(const tlrs_coverage *coverage, int64_t source,
                                              int64_t receiver) {
    return (tlrs_pair_origin)coverage->origin[source * coverage->count + receiver];
}

static inline double tlrs_offset_of(const tlrs_coverage *coverage, int64_t source,
                                    int64_t receiver) {
    const double *xyz = coverage->map->flat.xyz;
    return tlrs_map_distance(xyz + 3 * source, xyz + 3 * receiver);
}

#endif
