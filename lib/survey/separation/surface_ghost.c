#include "survey/separation/surface_ghost.h"

#include <complex.h>
#include <math.h>

/* The water's depth and velocity are trusted to within these, and searched within them. */
static const double DEPTH_ERROR = 2, VELOCITY_ERROR = 0.03;
static const double LEAST_SCORE = 0.75;
enum { MOST_SHIFTS = 32, LATEST_START = 16 /* half lengths of the wavelet */ };

static int64_t gather_of(const tlrs_direct_wave *wave, int64_t pair) {
    return wave->components->job->over == TLRS_OVER_SOURCES ? pair / wave->per_node
                                                            : wave->source[pair];
}

static int64_t station_of(const tlrs_direct_wave *wave, int64_t pair) {
    return wave->components->job->over == TLRS_OVER_SOURCES ? wave->source[pair]
                                                            : pair / wave->per_node;
}

static double depth_of(const tlrs_components *components, int64_t node) {
    return components->survey->receivers.xyz[3 * node + 2];
}

tlrs_status tlrs_surface_ghost_make(tlrs_pool *pool, const tlrs_direct_wave *wave,
                                    int64_t most_gathers, tlrs_surface_ghost *ghost,
                                    tlrs_error *err) {
    const tlrs_components *components = wave->components;
    const int64_t values = wave->pair_count * components->survey->bin_count;
    int64_t offered = 0;
    ghost->wave = wave;
    TLRS_ALLOC(pool, ghost->used, wave->pair_count, err);
    TLRS_ALLOC(pool, ghost->next, wave->pair_count, err);
    TLRS_ALLOC(pool, ghost->first, components->gathers, err);
    for (int k = 0; k < 2; k++) {
        TLRS_ALLOC(pool, ghost->fields[k], values, err);
        TLRS_ALLOC(pool, ghost->ghosts[k], values, err);
    }
    for (int64_t gather = 0; gather < components->gathers; gather++) ghost->first[gather] = -1;
    for (int64_t pair = 0; components->spread.dimensions && pair < wave->pair_count; pair++) {
        const int64_t node = pair / wave->per_node;
        if (!wave->used[pair] || components->dead[node] || depth_of(components, node) <= 0)
            continue;
        int64_t *first = &ghost->first[gather_of(wave, pair)];
        offered += *first < 0;
        ghost->next[pair] = *first;
        *first = pair;
    }
    for (int64_t gather = 0; offered > 0 && gather < components->gathers; gather++) {
        if (tlrs_random_bits(0, gather) % (uint64_t)offered >= (uint64_t)most_gathers)
            ghost->first[gather] = -1;
        for (int64_t pair = ghost->first[gather]; pair >= 0; pair = ghost->next[pair])
            ghost->used[pair] = true;
    }
    return TLRS_OK;
}

static void keep(const tlrs_surface_ghost *ghost, int64_t index, int64_t gather,
                 tlrs_c32 *const kept[2]) {
    const tlrs_components *components = ghost->wave->components;
    tlrs_c64 *const *fields = tlrs_angle_filter_gather(components->filter);
    for (int64_t pair = ghost->first[gather]; pair >= 0; pair = ghost->next[pair])
        for (int k = 0; k < 2; k++)
            kept[k][pair * components->survey->bin_count + index] =
                (tlrs_c32)fields[k][station_of(ghost->wave, pair)];
}

/* Along the receivers, each one's difference from the gather's depth is crossed vertically. */
static void cross_depths(const tlrs_components *components, int64_t index, double depth) {
    const tlrs_survey *survey = components->survey;
    const double wavenumber = 2 * M_PI / components->job->velocity *
                              tlrs_bin_frequency(&survey->sampling, survey->bins[index]);
    tlrs_c64 *const *fields = tlrs_angle_filter_gather(components->filter);
    if (components->job->over == TLRS_OVER_SOURCES) return;
    for (int64_t node = 0; node < survey->receivers.count; node++) {
        if (depth_of(components, node) == depth) continue;
        const tlrs_c64 delay = cexp(-I * wavenumber * (depth_of(components, node) - depth));
        for (int k = 0; k < 2; k++) fields[k][node] *= delay;
    }
}

void tlrs_surface_ghost_collect(const tlrs_surface_ghost *ghost, int64_t index) {
    const tlrs_components *components = ghost->wave->components;
#pragma omp parallel for schedule(dynamic)
    for (int64_t gather = 0; gather < components->gathers; gather++) {
        if (ghost->first[gather] < 0) continue;
        const double depth = depth_of(components, ghost->first[gather] / ghost->wave->per_node);
        tlrs_components_load(components, index, gather);
        tlrs_angle_filter_apply(components->filter);
        keep(ghost, index, gather, ghost->fields);
        cross_depths(components, index, depth);
        tlrs_angle_filter_propagate(components->filter, 2 * depth);
        cross_depths(components, index, depth);
        keep(ghost, index, gather, ghost->ghosts);
    }
}

typedef struct {
    const tlrs_surface_ghost *ghost;
    const tlrs_c64 *pending;
    double wait;  /* from the direct wave's peak to the gate */
    double shift; /* added to the time to the surface and back */
} trial;

static tlrs_gate fetch(const void *state, int64_t pair, tlrs_c64 *hydrophone, tlrs_c64 *geophone) {
    const trial *choice = state;
    const tlrs_surface_ghost *ghost = choice->ghost;
    const tlrs_survey *survey = ghost->wave->components->survey;
    const double turn = -2 * M_PI * tlrs_bin_frequency(&survey->sampling, 1) * choice->shift;
    const tlrs_c64 step = cexp(I * turn);
    tlrs_c64 delay = cexp(I * turn * (double)survey->bins[0]);
    for (int64_t i = 0, at = pair * survey->bin_count; i < survey->bin_count; i++, at++) {
        hydrophone[i] = delay * ghost->ghosts[TLRS_PRESSURE][at] + ghost->fields[TLRS_PRESSURE][at];
        geophone[i] =
            choice->pending[i] * (delay * ghost->ghosts[TLRS_VZ][at] - ghost->fields[TLRS_VZ][at]);
        delay *= step;
    }
    const double half = ghost->wave->half_length;
    return (tlrs_gate){tlrs_direct_wave_time(ghost->wave, pair) + choice->wait,
                       (double)survey->sampling.nt * survey->sampling.dt - half, half};
}

/* Sets *parameter to the one of first + i step, for i below count, that scores best, provided that
 * this cuts the misfit by a third. A gain that is slight is not worth the freedom. */
static tlrs_status search(const tlrs_trace_pairs *pairs, double *parameter, double first,
                          double step, int count, double *score, tlrs_error *err) {
    double best = *parameter, needed = 1 - (1 - *score) * 2 / 3;
    for (int i = 0; i < count; i++) {
        double own;
        *parameter = first + i * step;
        TLRS_TRY(tlrs_match_score(pairs, &own, err));
        if (own > needed) best = *parameter, *score = needed = own;
    }
    *parameter = best;
    return TLRS_OK;
}

/* A source's bubble lengthens the direct wave, so later gates are tried too. */
tlrs_status tlrs_surface_ghost_match(tlrs_pool *pool, const tlrs_surface_ghost *ghost,
                                     const tlrs_c64 *pending, tlrs_match *match, bool *found,
                                     tlrs_error *err) {
    const tlrs_direct_wave *wave = ghost->wave;
    const tlrs_components *components = wave->components;
    const double half = wave->half_length;
    trial choice = {ghost, pending, .wait = 1.5 * half};
    const tlrs_trace_pairs pairs = {components->survey, &wave->fourier, wave->per_node, ghost->used,
                                    wave->bandwidth,    &choice,         fetch};
    double depth = 0, score;
    for (int64_t node = 0; node < components->survey->receivers.count; node++)
        depth += depth_of(components, node) / (double)components->survey->receivers.count;
    const double doubt = 2 * (DEPTH_ERROR + VELOCITY_ERROR * depth) / components->job->velocity;
    const int shifts = (int)fmin(MOST_SHIFTS, ceil(32 * doubt * wave->centre));
    TLRS_TRY(tlrs_match_score(&pairs, &score, err));
    for (int round = 0; round < 2 && score > 0; round++) {
        TLRS_TRY(search(&pairs, &choice.shift, -doubt, doubt / shifts, 2 * shifts + 1, &score, err));
        if (round == 0)
            TLRS_TRY(
                search(&pairs, &choice.wait, 2 * half, 2 * half, LATEST_START / 2, &score, err));
    }
    *found = score >= LEAST_SCORE;
    return *found ? tlrs_match_fit(pool, &pairs, 0, match, err) : TLRS_OK;
}
