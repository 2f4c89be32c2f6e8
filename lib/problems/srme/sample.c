#include "problems/srme/sample.h"

#include "core/neighbours.h"
#include "core/scratch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TRACES = 256, NEAREST = 64 };
static const double SETTLED = 0.005; /* of the taps' norm, in one step */
static const double MIDDLE = 0.6;    /* of the stations; multiples are predicted best among these */
static const double NEAR = 0.9;      /* of a large survey's receivers, from which the traces come */
static const double FITTED = 0.92;   /* of the record; an advanced trace lacks its end */

typedef struct {
    double distance;
    int64_t station;
} neighbour;

static int by_distance(const void *first, const void *second) {
    const neighbour *a = first, *b = second;
    if (a->distance != b->distance) return a->distance < b->distance ? -1 : 1;
    return a->station < b->station ? -1 : 1;
}

static void sort_around(const tlrs_stations *stations, const double xyz[3], neighbour *sorted) {
    for (int64_t i = 0; i < stations->count; i++)
        sorted[i] = (neighbour){tlrs_distance(xyz, stations->xyz + 3 * i), i};
    qsort(sorted, (size_t)stations->count, sizeof *sorted, by_distance);
}

/* The nearest receivers are all taken, and the others thinned more and more. */
tlrs_status tlrs_sample_choose(tlrs_pool *pool, const tlrs_stations *stations, int64_t shots,
                               tlrs_sample_choice *choice, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    shots = tlrs_min(shots, stations->count);
    const int64_t count = stations->count, traces = tlrs_min(count, MOST_TRACES),
                  middle = tlrs_max(shots, (int64_t)(MIDDLE * (double)count)),
                  near = tlrs_max(traces, (int64_t)(NEAR * (double)count));
    double centre[3] = {0};
    neighbour *sorted;
    *choice = (tlrs_sample_choice){.shots = shots, .traces = traces};
    TLRS_ALLOC(scratch, sorted, count, err);
    TLRS_ALLOC(pool, choice->receivers, shots * traces, err);
    TLRS_ALLOC(pool, choice->offsets, shots * traces, err);
    for (int64_t i = 0; i < 3 * count; i++) centre[i % 3] += stations->xyz[i] / (double)count;
    sort_around(stations, centre, sorted);
    /* On a line the sorted stations alternate between the sides, and so do the shots. */
    for (int64_t s = 0; s < shots; s++)
        choice->stations[s] = sorted[s * (tlrs_max(1, middle / shots - 1) | 1)].station;
    for (int64_t s = 0; s < shots; s++) {
        sort_around(stations, stations->xyz + 3 * choice->stations[s], sorted);
        for (int64_t i = 0; i < traces; i++) {
            const double outwards =
                i > NEAREST ? (double)(i - NEAREST) / (double)(traces - NEAREST) : 0;
            const neighbour *chosen =
                &sorted[i + (int64_t)(outwards * outwards * (double)(near - traces))];
            choice->receivers[s * traces + i] = chosen->station;
            choice->offsets[s * traces + i] = chosen->distance;
        }
    }
    return TLRS_OK;
}

tlrs_status tlrs_sample_make(tlrs_pool *pool, const tlrs_loaded_kernel *loaded, int64_t shots,
                             int64_t width, tlrs_sample *sample, tlrs_error *err) {
    const tlrs_survey *survey = &loaded->kernel->survey;
    const tlrs_space *space = &sample->shots.space;
    tlrs_mirror predicted;
    TLRS_TRY(tlrs_sample_choose(pool, &survey->receivers, shots, &sample->choice, err));
    TLRS_TRY(
        tlrs_shots_make(pool, loaded, tlrs_min(width, sample->choice.shots), &sample->shots, err));
    TLRS_TRY(tlrs_block_make(pool, space, space->samples, &sample->primaries, err));
    TLRS_TRY(tlrs_mirror_make(pool, space->device, tlrs_space_size(space), &predicted, err));
    sample->predicted = tlrs_block_in(space, predicted.device);
    sample->host = predicted.host;
    const int64_t size = sample->choice.shots * sample->choice.traces * survey->sampling.nt;
    TLRS_RESERVE(pool, sample->data, size, err);
    TLRS_RESERVE(pool, sample->multiples, size, err);
    return TLRS_OK;
}

void tlrs_sample_fetch(const tlrs_sample *sample, tlrs_block block, tlrs_span shots,
                       double *traces) {
    const tlrs_space *space = &sample->shots.space;
    const tlrs_sample_choice *choice = &sample->choice;
    const int64_t nt = space->samples.count, count = shots.count * choice->traces,
                  first = tlrs_own_traces(sample->shots.mdc.loaded, TLRS_RECEIVERS).first;
    tlrs_space_mix(space, (tlrs_mix){.out = sample->predicted,
                                     .terms = {{block, .gain = 1}},
                                     .trace_weight = sample->shots.unweight});
    tlrs_device_transfer(space->device, sample->host, sample->predicted.values,
                         tlrs_space_size(space) * (int64_t)sizeof(float));
    traces += shots.first * choice->traces * nt;
    memset(traces, 0, (size_t)(count * nt) * sizeof *traces);
    for (int64_t i = 0; i < count; i++) {
        const int64_t trace = choice->receivers[shots.first * choice->traces + i] - first;
        for (int64_t t = 0; trace >= 0 && trace < space->traces && t < nt; t++)
            traces[i * nt + t] =
                sample->host[(t * space->traces + trace) * space->width + i / choice->traces];
    }
    tlrs_ranks_sum(space->ranks, traces, count * nt);
}

tlrs_matching tlrs_sample_matching(const tlrs_sample *sample, const tlrs_short_filter *filter) {
    const int64_t nt = sample->shots.space.samples.count,
                  fitted =
                      tlrs_min(nt - filter->reach * filter->step, (int64_t)(FITTED * (double)nt));
    return (tlrs_matching){
        sample->data, sample->multiples,        sample->choice.shots,      sample->choice.traces,
        nt,           {0, tlrs_max(1, fitted)}, {0, sample->choice.traces}};
}

static bool has_settled(const tlrs_short_filter *before, const tlrs_short_filter *after) {
    double change = 0, size = 0;
    for (int64_t k = 0; k <= 2 * after->reach; k++) {
        change += pow(after->taps[k] - before->taps[k], 2);
        size += pow(after->taps[k], 2);
    }
    return !(change > SETTLED * SETTLED * size);
}

tlrs_status tlrs_sample_fit(tlrs_sample *sample, const tlrs_c64 *base, int64_t most_steps,
                            tlrs_short_filter *filter, tlrs_matching *matching, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_shots *shots = &sample->shots;
    const tlrs_survey *survey = &shots->mdc.loaded->kernel->survey;
    const tlrs_ranks *ranks = shots->space.ranks;
    const tlrs_span all = {0, sample->choice.shots};
    tlrs_c64 *whole = tlrs_pool_alloc(scratch, survey->bin_count, sizeof *whole, err);
    TLRS_TRY(tlrs_agree(ranks, whole ? TLRS_OK : TLRS_ENOMEM, err));
    *matching = tlrs_sample_matching(sample, filter);
    tlrs_shots_use_filter(shots, base);
    tlrs_shots_load(shots, sample->choice.stations, all.count, false);
    tlrs_sample_fetch(sample, shots->data, all, sample->data);
    matching->used.count = tlrs_matching_live_traces(matching);
    if (!base) tlrs_matching_limit_advance(matching, filter);
    TLRS_SUM(&shots->space, sample->primaries, {shots->data, .gain = 1});
    for (int64_t step = 1;; step++) {
        const tlrs_short_filter before = *filter;
        tlrs_op_apply(shots->predict, sample->primaries, sample->predicted);
        tlrs_sample_fetch(sample, sample->predicted, all, sample->multiples);
        TLRS_TRY(tlrs_agree(
            ranks, ranks->rank == 0 ? tlrs_matching_improve(matching, filter, err) : TLRS_OK, err));
        tlrs_ranks_broadcast(ranks, 0, filter, sizeof *filter);
        if (step >= most_steps || (step >= TLRS_LEAST_STEPS && has_settled(&before, filter)))
            return tlrs_device_check(shots->space.device, ranks, err);
        for (int64_t i = 0; i < survey->bin_count; i++)
            whole[i] = (base ? base[i] : 1) *
                       tlrs_short_filter_at(filter, &survey->sampling, survey->bins[i]);
        tlrs_shots_use_filter(shots, whole);
        tlrs_shots_subtract_multiples(shots, sample->primaries, sample->primaries);
        tlrs_shots_use_filter(shots, base);
    }
}

double tlrs_sample_next_change(tlrs_sample *sample, const tlrs_c64 *filter, int64_t iterations) {
    tlrs_shots *shots = &sample->shots;
    double change[TLRS_SAMPLE_SHOTS], size[TLRS_SAMPLE_SHOTS];
    tlrs_shots_use_filter(shots, NULL);
    tlrs_shots_load(shots, sample->choice.stations, sample->choice.shots, false);
    tlrs_shots_use_filter(shots, filter);
    for (int64_t i = 0; i < iterations; i++)
        tlrs_shots_subtract_multiples(shots, i == 0 ? shots->data : sample->primaries,
                                      sample->primaries);
    tlrs_shots_subtract_multiples(shots, sample->primaries, sample->predicted);
    TLRS_SUM(&shots->space, sample->predicted, {sample->predicted, .gain = 1},
             {sample->primaries, .gain = -1});
    tlrs_block_dot(&shots->space, sample->predicted, sample->predicted, change);
    tlrs_block_dot(&shots->space, shots->data, shots->data, size);
    for (int64_t c = 1; c < sample->choice.shots; c++) change[0] += change[c], size[0] += size[c];
    return sqrt(tlrs_ratio(change[0], size[0]));
}
