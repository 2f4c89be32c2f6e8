#include "survey/separation/surface_ghost.h"

#include "survey/separation/smooth_response.h"

#include <complex.h>
#include <math.h>

/* The water's depth and velocity are trusted to within these, and searched within them. */
static const double DEPTH_ERROR = 2, VELOCITY_ERROR = 0.03;
static const double MOST_MISFIT = 0.25, CLOSE_FIT = 0.01;
/* A sea bed of coefficient R makes the direct wave's gain (1 + R) / (1 - R) times too large. */
static const double LEAST_SHARE = 0.1, MOST_SHARE = 1.5;
enum { MOST_SHIFTS = 32, LATEST_START = 8 /* half lengths of the wavelet */ };

static int64_t gather_of(const tlrs_near_traces *traces, int64_t pair) {
    return traces->components->job->over == TLRS_OVER_SOURCES ? pair / traces->per_node
                                                              : traces->source[pair];
}

static int64_t station_of(const tlrs_near_traces *traces, int64_t pair) {
    return traces->components->job->over == TLRS_OVER_SOURCES ? traces->source[pair]
                                                              : pair / traces->per_node;
}

static double depth_of(const tlrs_components *components, int64_t node) {
    return components->survey->receivers.xyz[3 * node + 2];
}

tlrs_status tlrs_surface_ghost_make(tlrs_pool *pool, const tlrs_near_traces *traces,
                                    int64_t most_gathers, tlrs_surface_ghost *ghost,
                                    tlrs_error *err) {
    const tlrs_components *components = traces->components;
    const int64_t values = traces->pair_count * components->survey->bin_count;
    int64_t offered = 0;
    ghost->traces = traces;
    TLRS_ALLOC(pool, ghost->used, traces->pair_count, err);
    TLRS_ALLOC(pool, ghost->next, traces->pair_count, err);
    TLRS_ALLOC(pool, ghost->first, components->gathers, err);
    for (int k = 0; k < 2; k++) {
        TLRS_ALLOC(pool, ghost->fields[k], values, err);
        TLRS_ALLOC(pool, ghost->ghosts[k], values, err);
    }
    for (int64_t gather = 0; gather < components->gathers; gather++) ghost->first[gather] = -1;
    for (int64_t pair = 0; components->spread.dimensions && pair < traces->pair_count; pair++) {
        const int64_t node = pair / traces->per_node;
        if (!traces->used[pair] || components->dead[node] || depth_of(components, node) <= 0)
            continue;
        int64_t *first = &ghost->first[gather_of(traces, pair)];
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
    const tlrs_components *components = ghost->traces->components;
    tlrs_c64 *const *fields = tlrs_angle_filter_gather(components->filter);
    for (int64_t pair = ghost->first[gather]; pair >= 0; pair = ghost->next[pair])
        for (int k = 0; k < 2; k++)
            kept[k][pair * components->survey->bin_count + index] =
                (tlrs_c32)fields[k][station_of(ghost->traces, pair)];
}

/* Along the receivers, each one's difference from the gather's depth is crossed vertically. */
static void cross_depths(const tlrs_components *components, int64_t index, double depth) {
    const tlrs_survey *survey = components->survey;
    const double wavenumber =
        2 * M_PI / components->job->velocity * tlrs_components_frequency(components, index);
    tlrs_c64 *const *fields = tlrs_angle_filter_gather(components->filter);
    if (components->job->over == TLRS_OVER_SOURCES) return;
    for (int64_t node = 0; node < survey->receivers.count; node++) {
        if (depth_of(components, node) == depth) continue;
        const tlrs_c64 delay = cexp(-I * wavenumber * (depth_of(components, node) - depth));
        for (int k = 0; k < 2; k++) fields[k][node] *= delay;
    }
}

void tlrs_surface_ghost_collect(const tlrs_surface_ghost *ghost, int64_t index) {
    const tlrs_components *components = ghost->traces->components;
    tlrs_angle_filter_tune(components->filter, tlrs_components_frequency(components, index),
                           TLRS_TAPER_GENTLE);
#pragma omp parallel for schedule(dynamic)
    for (int64_t gather = 0; gather < components->gathers; gather++) {
        if (ghost->first[gather] < 0) continue;
        const double depth = depth_of(components, ghost->first[gather] / ghost->traces->per_node);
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
    double wait;  /* from the direct wave's peak to the gate */
    double shift; /* added to the time to the surface and back */
    /* If set, the two sides are down and -Z up, under this response. They then hold no term that
     * agrees whether or not there is a surface. */
    const tlrs_c64 *one_way;
} trial;

static tlrs_gate fetch(const void *state, int64_t pair, tlrs_c64 *left, tlrs_c64 *right) {
    const trial *choice = state;
    const tlrs_surface_ghost *ghost = choice->ghost;
    const tlrs_survey *survey = ghost->traces->components->survey;
    const double turn = -2 * M_PI * tlrs_bin_frequency(&survey->sampling, 1) * choice->shift;
    const tlrs_c64 step = cexp(I * turn);
    tlrs_c64 delay = cexp(I * turn * (double)survey->bins[0]);
    for (int64_t i = 0, at = pair * survey->bin_count; i < survey->bin_count; i++, at++) {
        const tlrs_c64 sum = ghost->fields[TLRS_PRESSURE][at];
        const tlrs_c64 difference = ghost->fields[TLRS_VZ][at];
        const tlrs_c64 sum_back = delay * ghost->ghosts[TLRS_PRESSURE][at];
        const tlrs_c64 difference_back = delay * ghost->ghosts[TLRS_VZ][at];
        left[i] = sum + (choice->one_way ? choice->one_way[i] * difference : sum_back);
        right[i] = choice->one_way ? choice->one_way[i] * difference_back - sum_back
                                   : difference_back - difference;
        delay *= step;
    }
    const double half = ghost->traces->half_length;
    return (tlrs_gate){tlrs_near_traces_time(ghost->traces, pair) + choice->wait,
                       (double)survey->sampling.nt * survey->sampling.dt - half, half};
}

/* Sets *parameter to the one of first + i step, for i below count, that fits best with either
 * response, provided that this cuts the misfit by a third. The second response may be NULL. */
static tlrs_status search(const tlrs_trace_pairs *pairs, const tlrs_c64 *const responses[2],
                          double *parameter, double first, double step, int count,
                          tlrs_error *err) {
    double best = *parameter, needed = INFINITY;
    for (int i = -1; i < count; i++) {
        if (i >= 0) *parameter = first + i * step;
        for (int k = 0; k < 2 && responses[k]; k++) {
            double unscaled, misfit;
            TLRS_TRY(tlrs_response_misfit(pairs, responses[k], &unscaled, &misfit, err));
            if (i < 0) misfit *= 2.0 / 3;
            if (misfit < needed) best = *parameter, needed = misfit;
        }
    }
    *parameter = best;
    return TLRS_OK;
}

static tlrs_status search_shift(const tlrs_trace_pairs *pairs, const tlrs_c64 *const responses[2],
                                trial *choice, tlrs_error *err) {
    const tlrs_components *components = choice->ghost->traces->components;
    const int64_t nodes = components->survey->receivers.count;
    double depth = 0;
    for (int64_t node = 0; node < nodes; node++)
        depth += fabs(depth_of(components, node)) / (double)nodes;
    const double doubt = 2 * (DEPTH_ERROR + VELOCITY_ERROR * depth) / components->job->velocity;
    const int shifts = (int)fmin(MOST_SHIFTS, ceil(32 * doubt * pairs->centre));
    return search(pairs, responses, &choice->shift, -doubt, doubt / shifts, 2 * shifts + 1, err);
}

/* The response as a share of the direct wave's guess, over the band. */
static double share_of_guess(const tlrs_trace_pairs *pairs, const tlrs_c64 *guess,
                             const tlrs_c64 *response) {
    double sum = 0, weights = 0;
    for (int64_t i = 0; i < pairs->survey->bin_count; i++) {
        const double frequency =
            tlrs_bin_frequency(&pairs->survey->sampling, pairs->survey->bins[i]);
        const double weight = exp(-pow((frequency - pairs->centre) / pairs->bandwidth, 2) / 2);
        sum += weight * creal(response[i] / guess[i]);
        weights += weight;
    }
    return sum / weights;
}

/* Whether a sea bed could make the direct wave's guess of this response. */
static bool is_plausible(const tlrs_trace_pairs *pairs, const tlrs_c64 *guess,
                         const tlrs_c64 *response) {
    const double share = share_of_guess(pairs, guess, response);
    return share > LEAST_SHARE && share < MOST_SHARE;
}

/* What a small spread leaves unexplained biases the size, by up to twice the misfit. The size
 * therefore departs from the direct wave's only as far as that warrants. */
static void temper_size(const tlrs_trace_pairs *pairs, const tlrs_c64 *guess,
                        const tlrs_fitted_response *fitted) {
    const double departure = log(share_of_guess(pairs, guess, fitted->response)),
                 doubt = 2 * fitted->misfit;
    const double factor = exp(fabs(departure) > doubt ? -doubt * doubt / departure : -departure);
    for (int64_t i = 0; i < pairs->survey->bin_count; i++) fitted->response[i] *= factor;
}

/* Fits with the gate and the depths as they are. Then tries another depth, and a later gate,
 * since a source's bubble lengthens the direct wave. Each must cut the misfit by a third. */
static tlrs_status fit_best(tlrs_pool *pool, const tlrs_trace_pairs *pairs, const tlrs_c64 *guess,
                            trial *choice, tlrs_fitted_response *best, tlrs_error *err) {
    const double half = choice->ghost->traces->half_length;
    best->misfit = INFINITY;
    for (int stage = 0; stage < 3 && best->misfit > CLOSE_FIT; stage++) {
        const trial before = *choice;
        const tlrs_c64 *const responses[] = {guess, best->response};
        tlrs_fitted_response fitted;
        if (stage == 1) TLRS_TRY(search_shift(pairs, responses, choice, err));
        if (stage == 2)
            TLRS_TRY(
                search(pairs, responses, &choice->wait, 2 * half, half, LATEST_START - 1, err));
        if (stage > 0 && choice->wait == before.wait && choice->shift == before.shift) continue;
        TLRS_TRY(tlrs_smooth_response_fit(pool, pairs, guess, 2 * half, &fitted, err));
        if (fitted.misfit < best->misfit * 2 / 3 && is_plausible(pairs, guess, fitted.response))
            *best = fitted;
        else
            *choice = before;
    }
    return TLRS_OK;
}

tlrs_status tlrs_surface_ghost_match(tlrs_pool *pool, const tlrs_surface_ghost *ghost,
                                     const tlrs_c64 *guess, tlrs_ghost_fit *fit, tlrs_error *err) {
    const tlrs_near_traces *traces = ghost->traces;
    const tlrs_survey *survey = traces->components->survey;
    trial choice = {ghost, .wait = 1.5 * traces->half_length};
    const tlrs_trace_pairs pairs = {
        survey,         &traces->fourier,  traces->per_node, ghost->used,
        traces->centre, traces->bandwidth, &choice,          fetch};
    tlrs_fitted_response best = {0};
    tlrs_c64 *ones;
    double guessed, recorded, one_way, least;
    TLRS_ALLOC(pool, ones, survey->bin_count, err);
    for (int64_t i = 0; i < survey->bin_count; i++) ones[i] = 1;
    TLRS_TRY(fit_best(pool, &pairs, guess, &choice, &best, err));
    *fit = (tlrs_ghost_fit){0};
    if (!best.response || best.misfit >= MOST_MISFIT) return TLRS_OK;
    TLRS_TRY(tlrs_match_gains(pool, &pairs, best.response, &fit->match, err));
    TLRS_TRY(tlrs_response_misfit(&pairs, guess, &guessed, &least, err));
    TLRS_TRY(tlrs_response_misfit(&pairs, ones, &recorded, &least, err));
    choice.one_way = best.response;
    TLRS_TRY(tlrs_response_misfit(&pairs, ones, &one_way, &least, err));
    fit->improves = guessed > 1.3 * best.misfit + 1e-3;
    fit->as_recorded = recorded < 1.3 * best.misfit + 1e-2;
    fit->seen = one_way < 2 * MOST_MISFIT || best.misfit < 3 * CLOSE_FIT;
    temper_size(&pairs, guess, &best);
    return TLRS_OK;
}
