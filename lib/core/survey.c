#include "core/survey.h"

#include "core/neighbours.h"

#include <inttypes.h>
#include <math.h>

static const double LONE_STATION_TOLERANCE = 5e-3; /* metres, where there is no spacing to go by */

int64_t tlrs_survey_find_bin(const tlrs_survey *survey, int64_t bin) {
    int64_t low = 0, high = survey->bin_count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (survey->bins[middle] < bin)
            low = middle + 1;
        else
            high = middle;
    }
    return low < survey->bin_count && survey->bins[low] == bin ? low : -1;
}

bool tlrs_same_interval(double dt, double other_dt) {
    return fabs(dt - other_dt) <= 1e-6 * fmin(fabs(dt), fabs(other_dt));
}

static tlrs_status find_spacing(tlrs_pool *scratch, const tlrs_stations *stations, double *spacing,
                                tlrs_error *err) {
    double resolution = tlrs_stations_resolution(stations), *distances;
    *spacing = 0;
    if (resolution == 0) return TLRS_OK;
    tlrs_neighbours neighbours;
    TLRS_TRY(tlrs_neighbours_make(scratch, stations, &neighbours, err));
    TLRS_ALLOC(scratch, distances, stations->count, err);
    for (int64_t i = 0; i < stations->count; i++) {
        const double *here = stations->xyz + 3 * i;
        int64_t nearest = tlrs_neighbours_nearest(&neighbours, here, resolution);
        distances[i] = tlrs_distance(here, stations->xyz + 3 * nearest);
    }
    *spacing = tlrs_quantile(distances, stations->count, 0.5);
    return TLRS_OK;
}

tlrs_status tlrs_stations_spacing(const tlrs_stations *stations, double *spacing, tlrs_error *err) {
    tlrs_pool scratch = {0};
    return tlrs_pool_finish(&scratch, find_spacing(&scratch, stations, spacing, err));
}

typedef struct {
    bool *taken;
    int64_t station;
} nearest_free;

/* Of stations at one place, the first listed is taken first. */
static double keep_if_free(void *state, int64_t station, double distance, double reach) {
    nearest_free *nearest = state;
    if (nearest->taken[station]) return reach;
    if (nearest->station < 0 || distance < reach || station < nearest->station)
        nearest->station = station;
    return distance;
}

/* Leaves -1 at the first station that has no partner. */
static tlrs_status pair_up(tlrs_pool *scratch, const tlrs_stations *wanted,
                           const tlrs_stations *given, double tolerance, int64_t *index,
                           tlrs_error *err) {
    tlrs_neighbours neighbours;
    nearest_free nearest;
    TLRS_TRY(tlrs_neighbours_make(scratch, given, &neighbours, err));
    TLRS_ALLOC(scratch, nearest.taken, given->count, err);
    for (int64_t i = 0; i < wanted->count; i++) {
        nearest.station = -1;
        tlrs_neighbours_visit(&neighbours, wanted->xyz + 3 * i, tolerance, keep_if_free, &nearest);
        index[i] = nearest.station;
        if (index[i] < 0) break;
        nearest.taken[index[i]] = true;
    }
    return TLRS_OK;
}

static bool pair_in_order(const tlrs_stations *wanted, const tlrs_stations *given, double tolerance,
                          int64_t *index) {
    for (int64_t i = 0; i < wanted->count; i++) {
        if (!(tlrs_distance(wanted->xyz + 3 * i, given->xyz + 3 * i) <= tolerance)) return false;
        index[i] = i;
    }
    return true;
}

tlrs_status tlrs_stations_match(tlrs_pool *pool, const tlrs_stations *wanted,
                                const char *wanted_file, const tlrs_stations *given,
                                const char *given_file, const char *what, int64_t **index,
                                tlrs_error *err) {
    if (given->count != wanted->count)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has %" PRId64 " %s, but %s has %" PRId64
                         "; give files of the same stations",
                         given_file, given->count, what, wanted_file, wanted->count);
    TLRS_ALLOC(pool, *index, wanted->count, err);
    if (pair_in_order(wanted, given, 0, *index)) return TLRS_OK;
    double spacing;
    TLRS_TRY(tlrs_stations_spacing(wanted, &spacing, err));
    double tolerance = spacing > 0 ? spacing / 10 : LONE_STATION_TOLERANCE;
    if (pair_in_order(wanted, given, tolerance, *index)) return TLRS_OK;

    tlrs_pool scratch = {0};
    TLRS_TRY(tlrs_pool_finish(&scratch, pair_up(&scratch, wanted, given, tolerance, *index, err)));
    for (int64_t i = 0; i < wanted->count; i++) {
        const double *xyz = wanted->xyz + 3 * i;
        if ((*index)[i] < 0)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: none of its %s matches number %" PRId64
                             " of %s, at (%.10g, %.10g, %.10g), to within %.3g m; check that both "
                             "have the same stations, units and depths",
                             given_file, what, i, wanted_file, xyz[0], xyz[1], xyz[2], tolerance);
    }
    return TLRS_OK;
}

tlrs_status tlrs_survey_match(tlrs_pool *pool, const tlrs_survey *wanted, const char *wanted_file,
                              const tlrs_survey *given, const char *given_file,
                              tlrs_survey_map *map, tlrs_error *err) {
    const tlrs_sampling *ours = &wanted->sampling, *theirs = &given->sampling;
    if (!tlrs_same_interval(ours->dt, theirs->dt))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has dt = %.8g s, but %s has %.8g s; resample one of them", given_file,
                         theirs->dt, wanted_file, ours->dt);
    if (ours->nfft != theirs->nfft)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has nfft = %" PRId64 ", but %s has %" PRId64
                         "; import both with the same {nfft}",
                         given_file, theirs->nfft, wanted_file, ours->nfft);
    TLRS_TRY(tlrs_stations_match(pool, &wanted->sources, wanted_file, &given->sources, given_file,
                                 "sources", &map->sources, err));
    return tlrs_stations_match(pool, &wanted->receivers, wanted_file, &given->receivers, given_file,
                               "receivers", &map->receivers, err);
}
