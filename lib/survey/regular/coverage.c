#include "survey/regular/coverage.h"

#include "core/scratch.h"

#include <stdlib.h>
#include <string.h>

/* All of these are in spacings. A donor's ends lie within a reach of those that it stands in for:
 * the first for a hole, and that plus the gap, up to the second, for a near offset. */
static const double LINE_REACH[] = {4.1, 64}, AREA_REACH[] = {3.1, 16};
static const double SAME_PLACE = 0.25, EQUALLY_NEAR = 0.05;
/* A midpoint half a spacing away then costs more than any step in offset within the reach. */
static const double MIDPOINT_WEIGHT = 96;

struct tlrs_near_station {
    int32_t station;
    float x, y, distance; /* from the station whose neighbour it is, in spacings */
};

static bool is_known(const tlrs_coverage *coverage, int64_t source, int64_t receiver) {
    return tlrs_origin_of(coverage, source, receiver) >= TLRS_PAIR_MIRRORED;
}

static double reach_towards(const tlrs_coverage *coverage, int64_t source, int64_t receiver,
                            int k) {
    const double *from = coverage->map->flat.xyz + 3 * source,
                 *to = coverage->map->flat.xyz + 3 * receiver;
    return (to[0] - from[0]) * coverage->bearing[k][0] +
           (to[1] - from[1]) * coverage->bearing[k][1];
}

static bool is_spanned(const tlrs_coverage *coverage, int64_t source, int64_t receiver) {
    const double slack = SAME_PLACE * coverage->map->spacing;
    for (int k = 0; k < TLRS_OFFSET_BEARINGS; k++)
        if (reach_towards(coverage, source, receiver, k) > coverage->hull[k] + slack) return false;
    return true;
}

static tlrs_status count_trace(void *state, int64_t trace, int64_t cell, tlrs_error *err) {
    (void)trace, (void)err;
    uint8_t *fold = state;
    fold[cell] += fold[cell] < UINT8_MAX;
    return TLRS_OK;
}

/* The table holds the fold at first. */
static tlrs_status find_recorded(const tlrs_trace_index *index, tlrs_coverage *coverage,
                                 tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const int64_t count = coverage->count;
    int64_t *place;
    TLRS_ALLOC(scratch, place, count, err);
    for (int64_t i = 0; i < count; i++) place[i] = i;
    TLRS_TRY(tlrs_trace_index_visit(index, &(tlrs_row_choice){place, {0, count}, false},
                                    count_trace, coverage->origin, err));
    for (uint8_t *pair = coverage->origin; pair < coverage->origin + count * count; pair++) {
        coverage->largest_fold = tlrs_max(coverage->largest_fold, *pair);
        coverage->recorded += *pair > 0;
        *pair = *pair ? TLRS_PAIR_RECORDED : TLRS_PAIR_MISSING;
    }
    return TLRS_OK;
}

static void mirror(tlrs_coverage *coverage) {
    for (int64_t s = 0; s < coverage->count; s++)
        for (int64_t r = 0; r < coverage->count; r++) {
            if (tlrs_origin_of(coverage, s, r) != TLRS_PAIR_RECORDED || is_known(coverage, r, s))
                continue;
            coverage->origin[r * coverage->count + s] = TLRS_PAIR_MIRRORED;
            coverage->mirrored++;
        }
}

static tlrs_status measure_offsets(tlrs_coverage *coverage, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const int64_t count = coverage->count;
    double *nearest, hull[TLRS_OFFSET_BEARINGS] = {0};
    int64_t spanned = 0, sources = 0;
    TLRS_ALLOC(scratch, nearest, count, err);
    for (int k = 0; k < TLRS_OFFSET_BEARINGS; k++) {
        coverage->bearing[k][0] = cos(2 * M_PI * k / TLRS_OFFSET_BEARINGS);
        coverage->bearing[k][1] = sin(2 * M_PI * k / TLRS_OFFSET_BEARINGS);
    }
#pragma omp parallel for reduction(max : hull[:TLRS_OFFSET_BEARINGS])
    for (int64_t s = 0; s < count; s++) {
        nearest[s] = INFINITY;
        for (int64_t r = 0; r < count; r++) {
            if (!is_known(coverage, s, r)) continue;
            nearest[s] = fmin(nearest[s], tlrs_offset_of(coverage, s, r));
            for (int k = 0; k < TLRS_OFFSET_BEARINGS; k++) {
                const double reach = reach_towards(coverage, s, r, k);
                hull[k] = reach > hull[k] ? reach : hull[k];
            }
        }
    }
    memcpy(coverage->hull, hull, sizeof hull);
#pragma omp parallel for reduction(+ : spanned)
    for (int64_t s = 0; s < count; s++)
        for (int64_t r = 0; r < count; r++)
            spanned += is_known(coverage, s, r) || is_spanned(coverage, s, r);
    coverage->spanned = spanned;
    for (int64_t s = 0; s < count; s++)
        if (isfinite(nearest[s])) nearest[sources++] = nearest[s];
    coverage->gap = sources ? tlrs_quantile(nearest, sources, 0.9) : 0;
    int longest = 0;
    for (int k = 0; k < TLRS_OFFSET_BEARINGS; k++) longest = hull[k] > hull[longest] ? k : longest;
    coverage->is_one_sided =
        2 * hull[(longest + TLRS_OFFSET_BEARINGS / 2) % TLRS_OFFSET_BEARINGS] < hull[longest];
    return TLRS_OK;
}

tlrs_status tlrs_coverage_make(tlrs_pool *pool, const tlrs_station_map *map,
                               const tlrs_trace_index *index, bool reciprocity,
                               tlrs_coverage *coverage, tlrs_error *err) {
    *coverage = (tlrs_coverage){.map = map, .count = map->flat.count};
    TLRS_ALLOC(pool, coverage->origin, coverage->count * coverage->count, err);
    TLRS_TRY(find_recorded(index, coverage, err));
    if (reciprocity) mirror(coverage);
    return measure_offsets(coverage, err);
}

/* In spacings. */
static double reach_for(const tlrs_coverage *coverage, double offset) {
    const double *reach = coverage->map->is_line ? LINE_REACH : AREA_REACH;
    return fmin(reach[0] + fmax(coverage->gap - offset, 0) / coverage->map->spacing, reach[1]);
}

typedef struct {
    tlrs_coverage *coverage;
    const double *centre;
    int64_t count;
} listing;

static double list_station(void *state, int64_t station, double distance, double reach) {
    listing *list = state;
    const tlrs_station_map *map = list->coverage->map;
    const double *at = map->flat.xyz + 3 * station;
    if (list->coverage->near)
        list->coverage->near[list->count] = (struct tlrs_near_station){
            (int32_t)station, (float)((at[0] - list->centre[0]) / map->spacing),
            (float)((at[1] - list->centre[1]) / map->spacing), (float)(distance / map->spacing)};
    list->count++;
    return reach;
}

static int by_distance(const void *left, const void *right) {
    const struct tlrs_near_station *a = left, *b = right;
    return a->distance != b->distance ? (a->distance > b->distance ? 1 : -1)
                                      : a->station - b->station;
}

/* The first pass counts, and the second lists. */
static tlrs_status list_neighbours(tlrs_pool *pool, tlrs_coverage *coverage, tlrs_error *err) {
    const tlrs_station_map *map = coverage->map;
    TLRS_ALLOC(pool, coverage->near_start, coverage->count + 1, err);
    for (int pass = 0; pass < 2; pass++) {
        listing list = {coverage, NULL, 0};
        for (int64_t s = 0; s < coverage->count; s++) {
            const int64_t first = list.count;
            list.centre = map->flat.xyz + 3 * s;
            tlrs_neighbours_visit(&map->neighbours, list.centre,
                                  reach_for(coverage, 0) * map->spacing, list_station, &list);
            coverage->near_start[s + 1] = list.count;
            if (coverage->near)
                qsort(coverage->near + first, (size_t)(list.count - first), sizeof *coverage->near,
                      by_distance);
        }
        if (pass == 0) TLRS_ALLOC(pool, coverage->near, list.count, err);
    }
    return TLRS_OK;
}

/* It is at least the root of the sum of the two squared distances. */
static double cost_of(const struct tlrs_near_station *a, const struct tlrs_near_station *b) {
    const double x = (a->x + b->x) / 2, y = (a->y + b->y) / 2, shift = sqrt(x * x + y * y);
    const double dx = b->x - a->x, dy = b->y - a->y;
    const double excess = shift > SAME_PLACE ? MIDPOINT_WEIGHT * (shift - SAME_PLACE) : 0;
    return sqrt(dx * dx + dy * dy + 4 * shift * shift + excess * excess);
}

int tlrs_coverage_donors(const tlrs_coverage *coverage, int64_t source, int64_t receiver,
                         int64_t donors[TLRS_MOST_DONORS][2]) {
    const struct tlrs_near_station *near = coverage->near;
    const int64_t *start = coverage->near_start;
    const double reach = reach_for(coverage, tlrs_offset_of(coverage, source, receiver));
    double best = INFINITY;
    int count = 0;
    for (const struct tlrs_near_station *a = near + start[source];
         a < near + start[source + 1] && a->distance <= reach && a->distance <= best; a++)
        for (const struct tlrs_near_station *b = near + start[receiver];
             b < near + start[receiver + 1] && b->distance <= reach; b++) {
            if (a->distance * a->distance + b->distance * b->distance > best * best) break;
            if (!is_known(coverage, a->station, b->station)) continue;
            const double cost = cost_of(a, b);
            if (cost < best - EQUALLY_NEAR) best = cost, count = 0;
            if (cost > best + EQUALLY_NEAR || count == TLRS_MOST_DONORS) continue;
            donors[count][0] = a->station;
            donors[count++][1] = b->station;
        }
    return count;
}

tlrs_status tlrs_coverage_infill(tlrs_pool *pool, const tlrs_context *context,
                                 tlrs_coverage *coverage, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    bool *has_donor;
    TLRS_TRY(list_neighbours(pool, coverage, err));
    TLRS_ALLOC(scratch, has_donor, coverage->count, err);
    for (int64_t s = 0; s < coverage->count; s++) {
        TLRS_TRY(tlrs_stop_check(context->ranks.stop, err));
#pragma omp parallel for schedule(dynamic, 64) if (coverage->count > 512)
        for (int64_t r = 0; r < coverage->count; r++) {
            int64_t donors[TLRS_MOST_DONORS][2];
            has_donor[r] = !is_known(coverage, s, r) && is_spanned(coverage, s, r) &&
                           tlrs_coverage_donors(coverage, s, r, donors) > 0;
        }
        for (int64_t r = 0; r < coverage->count; r++) {
            if (has_donor[r]) coverage->origin[s * coverage->count + r] = TLRS_PAIR_INFILLED;
            coverage->infilled += has_donor[r];
        }
    }
    return TLRS_OK;
}
