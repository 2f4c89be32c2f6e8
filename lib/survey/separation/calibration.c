#include "survey/separation/calibration.h"

#include "core/neighbours.h"

#include <complex.h>

enum { FEWEST_BINS = 12, SHOTS_A_NODE = 16, SHOTS_IN_PASSING = 6, GATHERS_IN_PASSING = 24 };
static const double DEAD_COHERENCE = 0.5;
static const double STEEP_COSINE = 0.7; /* a node without so steep a ray is never called odd */
static const double ODD_GAIN = 10;

static const tlrs_survey *survey_of(const tlrs_calibration *calibration) {
    return calibration->traces.components->survey;
}

static tlrs_status choose_traces(tlrs_pool *pool, const tlrs_context *context,
                                 const tlrs_components *components, int64_t wanted,
                                 tlrs_calibration *calibration, tlrs_error *err) {
    const tlrs_survey *survey = components->survey;
    const int64_t bins = survey->bin_count;
    /* A pair has six spectra, and the fit's sums for a node take as much as four. */
    const double spectrum = (double)(survey->receivers.count * bins) * sizeof(tlrs_c32);
    const double slices =
        2 * (double)(survey->receivers.count * survey->sources.count) * sizeof(tlrs_c32);
    const double fitting =
        (((double)tlrs_context_free_memory(context) - slices) / spectrum - 4) / 6;
    *calibration = (tlrs_calibration){0};
    if (bins < FEWEST_BINS || survey->bins[bins - 1] - survey->bins[0] >= bins)
        calibration->obstacle = "its frequencies are too few, or have gaps; give the whole band";
    else if (fitting < 1)
        calibration->obstacle = "a trace for each node does not fit in memory; allow more";
    if (calibration->obstacle) return TLRS_OK;
    const int64_t per_node =
        tlrs_min((int64_t)fmin(fitting, (double)wanted), survey->sources.count);
    return tlrs_near_traces_make(pool, components, per_node, &calibration->traces, err);
}

static bool is_fitted(tlrs_node_state state) {
    return state == TLRS_NODE_SOUND || state == TLRS_NODE_ODD;
}

/* Moves the response's size and sign into the gains. The sign is that of the response once its
 * delay is taken out. Where that is in doubt, most nodes are taken to be upright. */
static tlrs_status normalise(tlrs_pool *pool, tlrs_calibration *calibration, tlrs_error *err) {
    const tlrs_survey *survey = survey_of(calibration);
    const double *power = calibration->power;
    tlrs_c64 *response = calibration->response, turn = 0, phase = 0;
    double size = 0, votes = 0, *sizes;
    int64_t count = 0;
    for (int64_t i = 0; i < survey->bin_count; i++) {
        size += power[i] * log(cabs(response[i]));
        if (i > 0) turn += power[i] * cexp(I * carg(response[i] * conj(response[i - 1])));
    }
    for (int64_t i = 0; i < survey->bin_count; i++)
        phase += power[i] * cexp(I * (carg(response[i]) - carg(turn) * (double)survey->bins[i]));
    TLRS_ALLOC(pool, sizes, survey->receivers.count, err);
    for (int64_t node = 0; node < survey->receivers.count; node++) {
        if (!is_fitted(calibration->state[node])) continue;
        votes += copysign(1, calibration->gain[node]);
        sizes[count++] = fabs(calibration->gain[node]);
    }
    const double factor = copysign(exp(size), fabs(creal(phase)) > 0.7 ? creal(phase) : votes);
    calibration->delay = carg(turn) / (2 * M_PI * tlrs_bin_frequency(&survey->sampling, 1));
    calibration->typical_gain = factor * copysign(tlrs_quantile(sizes, count, 0.5), votes);
    for (int64_t i = 0; i < survey->bin_count; i++) response[i] /= factor;
    for (int64_t node = 0; node < survey->receivers.count; node++)
        calibration->gain[node] =
            is_fitted(calibration->state[node])          ? factor * calibration->gain[node]
            : calibration->state[node] == TLRS_NODE_DEAD ? 0
                                                         : calibration->typical_gain;
    return TLRS_OK;
}

/* `usual` is the median coherence. A node under no shot is judged only if it agrees with the rest,
 * since the direct wave grazes it. */
static tlrs_node_state judge(const tlrs_near_traces *traces, const tlrs_match *match, int64_t node,
                             double usual) {
    const int64_t nearest = node * traces->per_node;
    const double coherence = match->coherence[node];
    const bool fits = 1 - coherence < 0.1 + 3 * (1 - usual);
    if (!traces->used[nearest]) return TLRS_NODE_UNSEEN;
    if (match->gain[node] == 0) return TLRS_NODE_DEAD;
    if (tlrs_near_traces_cosine(traces, nearest) < STEEP_COSINE)
        return fits && coherence >= DEAD_COHERENCE ? TLRS_NODE_SOUND : TLRS_NODE_UNSEEN;
    if (coherence < DEAD_COHERENCE) return TLRS_NODE_DEAD;
    return fits && traces->likeness[node] > -0.5 ? TLRS_NODE_SOUND : TLRS_NODE_ODD;
}

static tlrs_status match_direct_wave(tlrs_pool *pool, tlrs_calibration *calibration,
                                     tlrs_error *err) {
    const int64_t nodes = survey_of(calibration)->receivers.count;
    tlrs_match match;
    double *coherences;
    int64_t count = 0, fitted = 0;
    bool found;
    TLRS_TRY(tlrs_near_traces_match(pool, &calibration->traces, &match, &found, err));
    calibration->obstacle = "its near offsets show no direct wave that both sensors share; check "
                            "the depths, and that the wave is not muted";
    if (!found) return TLRS_OK;
    TLRS_ALLOC(pool, coherences, nodes, err);
    TLRS_ALLOC(pool, calibration->state, nodes, err);
    for (int64_t node = 0; node < nodes; node++)
        if (match.gain[node] != 0) coherences[count++] = match.coherence[node];
    const double usual = count ? tlrs_quantile(coherences, count, 0.5) : 0;
    for (int64_t node = 0; node < nodes; node++)
        fitted +=
            is_fitted(calibration->state[node] = judge(&calibration->traces, &match, node, usual));
    if (usual < DEAD_COHERENCE || fitted == 0) return TLRS_OK;
    calibration->obstacle = NULL;
    calibration->gain = match.gain;
    calibration->response = match.response;
    calibration->power = match.power;
    TLRS_TRY(normalise(pool, calibration, err));
    for (int64_t node = 0; node < nodes; node++)
        if (calibration->state[node] == TLRS_NODE_SOUND &&
            fabs(log(fabs(calibration->gain[node] / calibration->typical_gain))) > log(ODD_GAIN))
            calibration->state[node] = TLRS_NODE_ODD;
    return TLRS_OK;
}

/* The ghost needs a Fresnel zone around the node, so its fit is poor near the spread's edges. A
 * node therefore departs from the common fit only as far as its own misfit warrants. */
static tlrs_status match_ghost(tlrs_pool *pool, tlrs_calibration *calibration, bool gains_applied,
                               tlrs_error *err) {
    const tlrs_survey *survey = survey_of(calibration);
    const double pending = gains_applied ? 1 : calibration->typical_gain;
    tlrs_ghost_fit fit;
    tlrs_c64 *guess;
    TLRS_ALLOC(pool, guess, survey->bin_count, err);
    for (int64_t i = 0; i < survey->bin_count; i++) guess[i] = pending * calibration->response[i];
    TLRS_TRY(tlrs_surface_ghost_match(pool, &calibration->ghost, guess, &fit, err));
    calibration->ghost_used = fit.improves;
    calibration->ghost_found = fit.improves || fit.seen;
    calibration->fits_as_recorded = !gains_applied && fit.as_recorded;
    if (!fit.improves) return TLRS_OK;
    calibration->response = fit.match.response;
    for (int64_t node = 0; node < survey->receivers.count; node++) {
        calibration->gain[node] /= pending;
        if (!gains_applied || fit.match.gain[node] <= 0) continue;
        const double own = log(fit.match.gain[node]);
        const double variance = 1 - pow(fit.match.coherence[node], 2);
        if (own * own > variance) calibration->gain[node] *= exp(own - variance / own);
    }
    return normalise(pool, calibration, err);
}

static void apply_gains(const tlrs_calibration *calibration, tlrs_components *components) {
    for (int64_t node = 0; node < components->survey->receivers.count; node++) {
        components->gain[node] = calibration->gain[node];
        components->dead[node] = calibration->state[node] == TLRS_NODE_DEAD;
    }
}

static tlrs_status read_all(const tlrs_context *context, tlrs_components *components,
                            const tlrs_calibration *calibration, bool for_ghost, tlrs_error *err) {
    const int64_t bins = components->survey->bin_count;
    tlrs_progress progress = {"slices of calibration", for_ghost ? (double)bins : 0,
                              2 * (double)bins, -1};
    if (!for_ghost) tlrs_report(context, progress);
    for (int64_t i = 0; i < bins; i++) {
        TLRS_TRY(tlrs_components_read(components, i, err));
        if (for_ghost)
            tlrs_surface_ghost_collect(&calibration->ghost, i);
        else
            tlrs_near_traces_collect(&calibration->traces, i);
        progress.done++;
        tlrs_report(context, progress);
    }
    return TLRS_OK;
}

tlrs_status tlrs_calibrate(tlrs_pool *pool, const tlrs_context *context,
                           tlrs_components *components, tlrs_calibration *calibration,
                           tlrs_error *err) {
    TLRS_TRY(choose_traces(pool, context, components, SHOTS_A_NODE, calibration, err));
    if (!calibration->obstacle) {
        TLRS_TRY(read_all(context, components, calibration, false, err));
        TLRS_TRY(match_direct_wave(pool, calibration, err));
    }
    if (calibration->obstacle)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: cannot be calibrated, as %s, or drop {calibrate}",
                         components->job->vz, calibration->obstacle);
    apply_gains(calibration, components);
    TLRS_TRY(tlrs_components_lay_out(pool, components, err));
    TLRS_TRY(tlrs_surface_ghost_make(pool, &calibration->traces, components->gathers,
                                     &calibration->ghost, err));
    TLRS_TRY(read_all(context, components, calibration, true, err));
    TLRS_TRY(match_ghost(pool, calibration, true, err));
    apply_gains(calibration, components);
    components->response = calibration->response;
    return TLRS_OK;
}

tlrs_status tlrs_calibration_begin(tlrs_pool *pool, const tlrs_context *context,
                                   const tlrs_components *components, tlrs_calibration *calibration,
                                   tlrs_error *err) {
    TLRS_TRY(choose_traces(pool, context, components, SHOTS_IN_PASSING, calibration, err));
    if (calibration->obstacle) return TLRS_OK;
    return tlrs_surface_ghost_make(pool, &calibration->traces, GATHERS_IN_PASSING,
                                   &calibration->ghost, err);
}

void tlrs_calibration_collect(const tlrs_calibration *calibration, int64_t index) {
    if (calibration->obstacle) return;
    tlrs_near_traces_collect(&calibration->traces, index);
    tlrs_surface_ghost_collect(&calibration->ghost, index);
}

tlrs_status tlrs_calibration_finish(tlrs_pool *pool, tlrs_calibration *calibration,
                                    tlrs_error *err) {
    if (!calibration->obstacle) TLRS_TRY(match_direct_wave(pool, calibration, err));
    return calibration->obstacle ? TLRS_OK : match_ghost(pool, calibration, false, err);
}
