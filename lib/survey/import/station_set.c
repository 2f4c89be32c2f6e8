#include "survey/import/station_set.h"

#include "core/neighbours.h"
#include "io/size_limits.h"

#include <string.h>

static int32_t *slot_of(const tlrs_station_set *set, const double xyz[3]) {
    uint64_t hash = 0;
    for (int axis = 0; axis < 3; axis++) {
        const double plain = xyz[axis] + 0.0; /* -0 becomes 0 */
        uint64_t bits;
        memcpy(&bits, &plain, sizeof bits);
        hash = tlrs_random_bits(hash ^ bits, 0);
    }
    for (;; hash++) {
        int32_t *slot = &set->slots[hash & (uint64_t)(2 * set->capacity - 1)];
        if (!*slot) return slot;
        const double *held = set->stations.xyz + 3 * (int64_t)(*slot - 1);
        if (held[0] == xyz[0] && held[1] == xyz[1] && held[2] == xyz[2]) return slot;
    }
}

static tlrs_status grow(tlrs_pool *pool, tlrs_station_set *set, tlrs_error *err) {
    const double *old = set->stations.xyz;
    const uint8_t *old_support = set->support;
    if (set->capacity >= TLRS_MOST_STATIONS)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "the headers give more than %d positions; check them with {header}",
                         TLRS_MOST_STATIONS);
    set->capacity = tlrs_max(2 * set->capacity, 256);
    TLRS_ALLOC(pool, set->stations.xyz, 3 * set->capacity, err);
    TLRS_ALLOC(pool, set->support, set->capacity, err);
    TLRS_ALLOC(pool, set->slots, 2 * set->capacity, err);
    for (int64_t i = 0; i < set->stations.count; i++) {
        memcpy(set->stations.xyz + 3 * i, old + 3 * i, 3 * sizeof *old);
        set->support[i] = old_support[i];
        *slot_of(set, old + 3 * i) = (int32_t)(i + 1);
    }
    return TLRS_OK;
}

tlrs_status tlrs_station_set_add(tlrs_pool *pool, tlrs_station_set *set, const double xyz[3],
                                 tlrs_station_support support, int32_t *number, tlrs_error *err) {
    if (set->stations.count == set->capacity) TLRS_TRY(grow(pool, set, err));
    int32_t *slot = slot_of(set, xyz);
    if (!*slot) {
        memcpy(set->stations.xyz + 3 * set->stations.count, xyz, 3 * sizeof *xyz);
        *slot = (int32_t)++set->stations.count;
    }
    *number = *slot - 1;
    if (support > set->support[*number]) set->support[*number] = (uint8_t)support;
    return TLRS_OK;
}

void tlrs_stations_box(const tlrs_stations *stations, double box[2][3]) {
    memcpy(box[0], stations->xyz, sizeof box[0]);
    memcpy(box[1], stations->xyz, sizeof box[1]);
    for (int64_t i = 0; i < 3 * stations->count; i++) {
        box[0][i % 3] = fmin(box[0][i % 3], stations->xyz[i]);
        box[1][i % 3] = fmax(box[1][i % 3], stations->xyz[i]);
    }
}

static void append(tlrs_stations *stations, const double xyz[3]) {
    memcpy(stations->xyz + 3 * stations->count++, xyz, 3 * sizeof *xyz);
}

/* A dead channel keeps its place in the spread, so that every component has the same stations. But
 * its coordinates may never have been filled in: a 0 outside the others' box counts as unset. */
static bool belongs(const double xyz[3], double box[2][3], double spacing) {
    double beyond[3];
    for (int axis = 0; axis < 3; axis++)
        beyond[axis] = fmax(0, fmax(box[0][axis] - xyz[axis], xyz[axis] - box[1][axis]));
    const double aside = hypot(beyond[0], beyond[1]), size = tlrs_distance(box[0], box[1]);
    if (xyz[0] == 0 && xyz[1] == 0 && aside > 1.5 * spacing) return false;
    if (xyz[2] == 0 && beyond[2] > box[1][2] - box[0][2]) return false;
    return size == 0 || hypot(aside, beyond[2]) <= 3 * size;
}

tlrs_status tlrs_station_set_settle(tlrs_pool *pool, const tlrs_station_set *set, double snap,
                                    tlrs_stations *stations, int64_t **renumber, tlrs_error *err) {
    const int64_t count = set->stations.count;
    double box[2][3] = {{0}}, spacing = 0;
    int64_t *merged;
    *stations = (tlrs_stations){0};
    TLRS_ALLOC(pool, stations->xyz, 3 * count, err);
    TLRS_ALLOC(pool, *renumber, count, err);
    for (int64_t i = 0; i < count; i++)
        if (set->support[i]) append(stations, set->stations.xyz + 3 * i);
    const bool in_doubt = stations->count > 0 && stations->count < count;
    if (in_doubt) {
        tlrs_stations_box(stations, box);
        TLRS_TRY(tlrs_stations_spacing(stations, &spacing, err));
    }
    stations->count = 0;
    for (int64_t i = 0; i < count; i++) {
        const double *xyz = set->stations.xyz + 3 * i;
        const bool kept = !in_doubt || set->support[i] || belongs(xyz, box, spacing);
        (*renumber)[i] = kept ? stations->count : -1;
        if (kept) append(stations, xyz);
    }
    TLRS_TRY(tlrs_stations_merge(pool, stations, snap, &merged, err));
    for (int64_t i = 0; i < count; i++)
        if ((*renumber)[i] >= 0) (*renumber)[i] = merged[(*renumber)[i]];
    return TLRS_OK;
}

typedef struct {
    int64_t *renumber, number;
} claim;

static double claim_station(void *state, int64_t station, double distance, double reach) {
    (void)distance;
    const claim *by = state;
    if (by->renumber[station] < 0) by->renumber[station] = by->number;
    return reach;
}

tlrs_status tlrs_stations_merge(tlrs_pool *pool, tlrs_stations *stations, double reach,
                                int64_t **renumber, tlrs_error *err) {
    tlrs_neighbours neighbours;
    tlrs_stations kept = {0};
    TLRS_TRY(tlrs_neighbours_make(pool, stations, &neighbours, err));
    TLRS_ALLOC(pool, *renumber, stations->count, err);
    TLRS_ALLOC(pool, kept.xyz, 3 * stations->count, err);
    for (int64_t i = 0; i < stations->count; i++) (*renumber)[i] = -1;
    for (int64_t i = 0; i < stations->count; i++) {
        if ((*renumber)[i] >= 0) continue;
        (*renumber)[i] = kept.count;
        tlrs_neighbours_visit(&neighbours, stations->xyz + 3 * i, reach, claim_station,
                              &(claim){*renumber, kept.count});
        append(&kept, stations->xyz + 3 * i);
    }
    *stations = kept;
    return TLRS_OK;
}

tlrs_status tlrs_stations_twins(tlrs_pool *pool, const tlrs_stations *from, const tlrs_stations *to,
                                int64_t **twins, tlrs_error *err) {
    tlrs_neighbours neighbours;
    double spacing, other_spacing;
    TLRS_TRY(tlrs_stations_spacing(to, &spacing, err));
    TLRS_TRY(tlrs_stations_spacing(from, &other_spacing, err));
    if (spacing == 0 || (other_spacing > 0 && other_spacing < spacing)) spacing = other_spacing;
    TLRS_TRY(tlrs_neighbours_make(pool, to, &neighbours, err));
    TLRS_ALLOC(pool, *twins, from->count, err);
    for (int64_t i = 0; i < from->count; i++) {
        const double *xyz = from->xyz + 3 * i;
        const int64_t nearest = tlrs_neighbours_nearest(&neighbours, xyz, -1);
        const bool close =
            nearest >= 0 && tlrs_distance(xyz, to->xyz + 3 * nearest) <= spacing / 10;
        (*twins)[i] = close ? nearest : -1;
    }
    return TLRS_OK;
}

tlrs_status tlrs_stations_join(tlrs_pool *pool, const tlrs_stations *first,
                               const tlrs_stations *second, tlrs_stations *all, int64_t **renumber,
                               tlrs_error *err) {
    TLRS_TRY(tlrs_stations_twins(pool, second, first, renumber, err));
    TLRS_ALLOC(pool, all->xyz, 3 * (first->count + second->count), err);
    for (all->count = 0; all->count < first->count;) append(all, first->xyz + 3 * all->count);
    for (int64_t i = 0; i < second->count; i++) {
        if ((*renumber)[i] >= 0) continue;
        (*renumber)[i] = all->count;
        append(all, second->xyz + 3 * i);
    }
    return TLRS_OK;
}
