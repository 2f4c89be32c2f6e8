#include "survey/regular/station_choice.h"

#include "core/neighbours.h"
#include "core/scratch.h"
#include "io/size_limits.h"
#include "io/text/grid.h"
#include "io/text/table.h"
#include "survey/import/station_set.h"
#include "survey/regular/station_fit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SAMPLED_TRACES = 1 << 16 };

static tlrs_status add_positions(void *state, const tlrs_trace_ends *ends, int64_t count,
                                 tlrs_error *err) {
    (void)err;
    tlrs_positions *found = state;
    for (const tlrs_trace_ends *trace = ends; trace < ends + count; trace++) {
        /* Once the sample is full, each trace has an equal chance of a place in it. */
        const int64_t seen = found->traces++;
        const int64_t slot = seen < SAMPLED_TRACES
                                 ? seen
                                 : (int64_t)(tlrs_random_bits(0, seen) % (uint64_t)found->traces);
        for (int side = 0; side < 2; side++) {
            const double z = trace->at[side][2], step = z - found->mean_depth[side];
            found->mean_depth[side] += step / (double)found->traces;
            found->depth_spread[side] += step * (z - found->mean_depth[side]);
            if (slot < SAMPLED_TRACES)
                memcpy(found->sample[side].xyz + 3 * slot, trace->at[side], sizeof trace->at[side]);
        }
    }
    return TLRS_OK;
}

tlrs_status tlrs_positions_measure(tlrs_pool *pool, const tlrs_trace_index *index,
                                   tlrs_positions *positions, tlrs_error *err) {
    const int64_t count = tlrs_min(index->live_count - index->zero_count, SAMPLED_TRACES);
    *positions = (tlrs_positions){.sample = {{.count = count}, {.count = count}}};
    for (int side = 0; side < 2; side++)
        TLRS_ALLOC(pool, positions->sample[side].xyz, 3 * count, err);
    TLRS_TRY(tlrs_trace_index_visit_ends(index, add_positions, positions, err));
    for (int side = 0; side < 2 && count > 0; side++)
        positions->depth_spread[side] =
            sqrt(positions->depth_spread[side] / (double)positions->traces);
    return TLRS_OK;
}

tlrs_status tlrs_stations_flatten(tlrs_pool *pool, const tlrs_stations *stations,
                                  tlrs_stations *flat, tlrs_error *err) {
    flat->count = stations->count;
    TLRS_ALLOC(pool, flat->xyz, 3 * flat->count, err);
    for (int64_t i = 0; i < flat->count; i++)
        memcpy(flat->xyz + 3 * i, stations->xyz + 3 * i, 2 * sizeof *flat->xyz);
    return TLRS_OK;
}

typedef struct {
    tlrs_pool *pool;
    const char *name;
    tlrs_station_set sets[2];
} own_positions;

static tlrs_status refuse_unshared(const char *name, int64_t sources, int64_t receivers,
                                   tlrs_error *err) {
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: its %" PRId64 " sources and %" PRId64 " receivers do not share their "
                     "places, as {infill} and {deghost} need; give {stations}, such as their step",
                     name, sources, receivers);
}

static tlrs_status add_own(void *state, const tlrs_trace_ends *ends, int64_t count,
                           tlrs_error *err) {
    own_positions *own = state;
    int32_t number;
    for (int64_t i = 0; i < 2 * count; i++)
        TLRS_TRY(tlrs_station_set_add(own->pool, &own->sets[i % 2], ends[i / 2].at[i % 2],
                                      TLRS_STATION_LIVE, &number, err));
    const int64_t sources = own->sets[0].stations.count, receivers = own->sets[1].stations.count;
    return sources + receivers > TLRS_MOST_GRID_STATIONS
               ? refuse_unshared(own->name, sources, receivers, err)
               : TLRS_OK;
}

/* The sources, and then the receivers that stand elsewhere, halfway between the two depths. */
static tlrs_status take_own(tlrs_pool *pool, const char *name, const tlrs_import_job *job,
                            const tlrs_trace_index *index, const tlrs_positions *positions,
                            tlrs_stations *stations, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    own_positions own = {.pool = scratch, .name = name};
    tlrs_stations sides[2], flat[2];
    int64_t *number[2], *joined;
    TLRS_TRY(tlrs_trace_index_visit_ends(index, add_own, &own, err));
    for (int side = 0; side < 2; side++) {
        sides[side] = own.sets[side].stations;
        TLRS_TRY(tlrs_stations_flatten(scratch, &sides[side], &flat[side], err));
        TLRS_TRY(tlrs_stations_merge(scratch, &flat[side], job->snap, &number[side], err));
    }
    TLRS_TRY(tlrs_stations_join(pool, &flat[0], &flat[1], stations, &joined, err));
    const int64_t shared = flat[0].count + flat[1].count - stations->count;
    if (2 * shared < tlrs_min(flat[0].count, flat[1].count))
        return refuse_unshared(name, flat[0].count, flat[1].count, err);
    const double half = (positions->mean_depth[1] - positions->mean_depth[0]) / 2;
    for (int side = 1; side >= 0 && !job->regular.deghost; side--)
        for (int64_t i = 0; i < sides[side].count; i++)
            stations->xyz[3 * (side ? joined[number[1][i]] : number[0][i]) + 2] =
                sides[side].xyz[3 * i + 2] + (side ? -half : half);
    return TLRS_OK;
}

static tlrs_status check_distinct(const char *name, const tlrs_stations *stations,
                                  tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_stations flat;
    int64_t *number;
    TLRS_TRY(tlrs_stations_flatten(scratch, stations, &flat, err));
    TLRS_TRY(tlrs_stations_merge(scratch, &flat, tlrs_stations_resolution(&flat), &number, err));
    if (flat.count == stations->count && flat.count > 1) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: gives %" PRId64 " station(s) at %" PRId64 " place(s) on the map; give "
                     "{stations} as two or more, each with an x and y of its own",
                     name, stations->count, flat.count);
}

tlrs_status tlrs_stations_choose(tlrs_pool *pool, const tlrs_context *context, const char *name,
                                 const tlrs_import_job *job, const tlrs_trace_index *index,
                                 const tlrs_positions *positions, tlrs_stations *stations,
                                 tlrs_error *err) {
    const char *text = job->regular.stations;
    if (!text) {
        TLRS_TRY(take_own(pool, name, job, index, positions, stations, err));
        return check_distinct(name, stations, err);
    }
    char *end;
    const double step = strtod(text, &end);
    const double *depth = positions->mean_depth;
    if (end == text || *end)
        TLRS_TRY(
            access(text, F_OK) == 0 || !strpbrk(text, ":,=")
                ? tlrs_points_read(pool, text, stations, err)
                : tlrs_grid_stations(pool, tlrs_spell("{stations}").text, text, stations, err));
    else if (step > 0 && step < TLRS_MOST_METRES)
        TLRS_TRY(tlrs_stations_fit(pool, context, name, index, positions->sample, step,
                                   job->regular.deghost ? 0 : (depth[0] + depth[1]) / 2, stations,
                                   err));
    else
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{stations}: cannot use '%s'; give a step above 0, in metres", text);
    return check_distinct(text, stations, err);
}
