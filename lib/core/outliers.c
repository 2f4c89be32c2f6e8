#include "core/outliers.h"

#include "core/neighbours.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MOST_NAMED = 3 };

tlrs_station_names tlrs_name_stations(const tlrs_stations *stations, const char *noun,
                                      const bool *chosen) {
    tlrs_station_names names = {0};
    for (int64_t i = 0; i < stations->count; i++) {
        if (!chosen[i] || ++names.count > MOST_NAMED) continue;
        const double *xyz = stations->xyz + 3 * i;
        const size_t used = strlen(names.text);
        snprintf(names.text + used, sizeof names.text - used,
                 "%s%s %" PRId64 " at (%.10g, %.10g, %.10g)", used ? ", " : "", noun, i, xyz[0],
                 xyz[1], xyz[2]);
    }
    const size_t used = strlen(names.text);
    if (names.count > MOST_NAMED)
        snprintf(names.text + used, sizeof names.text - used, " and %" PRId64 " more",
                 names.count - MOST_NAMED);
    return names;
}

/* A few stations say little about what is usual, so a gap among them must be wider to count. */
static double allowance(int64_t count) {
    return 100 / (double)count;
}

/* Marks a minority that lies several times further from the median position than all the rest. */
static void mark_distant(const tlrs_stations *stations, double *values, bool *far) {
    const int64_t count = stations->count;
    double centre[3], limit = INFINITY;
    for (int axis = 0; axis < 3; axis++) {
        for (int64_t i = 0; i < count; i++) values[i] = stations->xyz[3 * i + axis];
        centre[axis] = tlrs_quantile(values, count, 0.5);
    }
    for (int64_t i = 0; i < count; i++) values[i] = tlrs_distance(centre, stations->xyz + 3 * i);
    tlrs_quantile(values, count, 1);
    for (int64_t i = count - 2; i >= count / 2; i--)
        if (values[i] > 0 && values[i + 1] > (4 + allowance(count)) * values[i]) limit = values[i];
    for (int64_t i = 0; i < count; i++)
        far[i] = tlrs_distance(centre, stations->xyz + 3 * i) > limit;
}

typedef struct {
    int64_t station;
    double gap;
} nearest_other;

/* A station in the same place ends the search. */
static double keep_other(void *state, int64_t station, double distance, double reach) {
    nearest_other *nearest = state;
    if (station == nearest->station) return reach;
    nearest->gap = distance;
    return distance > 0 ? distance : -1;
}

/* Marks single stations whose nearest neighbour is many times further away than is usual. */
static tlrs_status mark_isolated(tlrs_pool *scratch, const tlrs_stations *stations, double *values,
                                 bool *far, tlrs_error *err) {
    tlrs_neighbours neighbours;
    double *gaps;
    int64_t apart = 0;
    TLRS_TRY(tlrs_neighbours_make(scratch, stations, &neighbours, err));
    TLRS_ALLOC(scratch, gaps, stations->count, err);
    for (int64_t i = 0; i < stations->count; i++) {
        nearest_other nearest = {i, 0};
        tlrs_neighbours_visit(&neighbours, stations->xyz + 3 * i, INFINITY, keep_other, &nearest);
        gaps[i] = nearest.gap;
        if (nearest.gap > 0) values[apart++] = nearest.gap;
    }
    if (apart == 0) return TLRS_OK;
    const double limit = (8 + allowance(apart)) * tlrs_quantile(values, apart, 0.9);
    for (int64_t i = 0; i < stations->count; i++) far[i] |= gaps[i] > limit;
    return TLRS_OK;
}

static tlrs_status find_outliers(tlrs_pool *scratch, const tlrs_stations *stations,
                                 const char *noun, tlrs_station_names *names, tlrs_error *err) {
    double *values;
    bool *far;
    TLRS_ALLOC(scratch, values, stations->count, err);
    TLRS_ALLOC(scratch, far, stations->count, err);
    mark_distant(stations, values, far);
    TLRS_TRY(mark_isolated(scratch, stations, values, far, err));
    *names = tlrs_name_stations(stations, noun, far);
    return TLRS_OK;
}

int64_t tlrs_warn_of_outliers(const tlrs_context *context, const char *path, const char *noun,
                              const tlrs_stations *stations) {
    tlrs_pool scratch = {0};
    tlrs_station_names names = {0};
    tlrs_error ignored;
    if (stations->count < 3) return 0;
    tlrs_pool_finish(&scratch, find_outliers(&scratch, stations, noun, &names, &ignored));
    if (names.count)
        tlrs_warn(context,
                  "%s: %s %s far from the other %ss; an outlier spoils the survey's dimensions and "
                  "weights, so check the coordinates",
                  path, names.text, names.count > 1 ? "lie" : "lies", noun);
    return names.count;
}

void tlrs_survey_warn_of_outliers(const tlrs_context *context, const char *path,
                                  const tlrs_survey *survey) {
    tlrs_warn_of_outliers(context, path, "source", &survey->sources);
    tlrs_warn_of_outliers(context, path, "receiver", &survey->receivers);
}
