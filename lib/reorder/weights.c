#include "reorder/weights.h"

#include "reorder/line.h"
#include "reorder/voronoi.h"

#include <stdlib.h>

tlrs_status tlrs_stations_dimensions(const tlrs_stations *stations, int *dimensions,
                                     tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    *dimensions = 2;
    if (stations->count == 0) return TLRS_OK;
    tlrs_plan plan;
    double *along;
    TLRS_TRY(tlrs_plan_make(scratch, stations, &plan, err));
    TLRS_TRY(tlrs_line_find(scratch, &plan, &along, err));
    if (!along) *dimensions = 3;
    return TLRS_OK;
}

static int by_distance(const void *a, const void *b, void *along) {
    double left = ((double *)along)[*(const int64_t *)a];
    double right = ((double *)along)[*(const int64_t *)b];
    return (left > right) - (left < right);
}

/* A site gets half the way to each neighbour, and a full step at the ends. Sites that stand abreast
 * share one length. */
static tlrs_status find_lengths(tlrs_pool *scratch, const tlrs_plan *plan, double *length,
                                tlrs_error *err) {
    int64_t count = plan->sites.count, *order;
    double *along, abreast = 1e-6 * plan->length;
    TLRS_TRY(tlrs_line_measure(scratch, plan, &along, err));
    TLRS_ALLOC(scratch, order, count, err);
    for (int64_t i = 0; i < count; i++) order[i] = i;
    qsort_r(order, (size_t)count, sizeof *order, by_distance, along);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && along[order[end]] - along[order[first]] <= abreast) end++;
        double span =
            along[order[end < count ? end : first]] - along[order[tlrs_max(first - 1, 0)]];
        if (first > 0 && end < count) span /= 2;
        for (int64_t i = first; i < end; i++) length[order[i]] = span / (double)(end - first);
    }
    return TLRS_OK;
}

static tlrs_status find_areas(tlrs_pool *scratch, tlrs_plan *plan, double *area, tlrs_error *err) {
    bool straight;
    TLRS_TRY(tlrs_line_is_straight(plan, &straight, err));
    if (straight)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "the receivers lie on a straight line and so cover no area; use "
                         "{dimensions} 2, or give /receiver_weight");
    return tlrs_voronoi_areas(scratch, plan, area, err);
}

tlrs_status tlrs_stations_weights(const tlrs_stations *stations, int dimensions, double *weight,
                                  tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    if (stations->count == 0) return TLRS_OK;
    tlrs_plan plan;
    double *size;
    int64_t *stations_at;
    TLRS_TRY(tlrs_plan_make(scratch, stations, &plan, err));
    TLRS_ALLOC(scratch, size, plan.sites.count, err);
    TLRS_ALLOC(scratch, stations_at, plan.sites.count, err);
    if (plan.sites.count == 1)
        size[0] = 1;
    else if (dimensions == 2)
        TLRS_TRY(find_lengths(scratch, &plan, size, err));
    else
        TLRS_TRY(find_areas(scratch, &plan, size, err));
    for (int64_t i = 0; i < stations->count; i++) stations_at[plan.site[i]]++;
    for (int64_t i = 0; i < stations->count; i++)
        weight[i] = size[plan.site[i]] / (double)stations_at[plan.site[i]];
    return TLRS_OK;
}
