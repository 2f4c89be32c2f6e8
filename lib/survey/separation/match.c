#include "survey/separation/match.h"

#include "core/parallel.h"

#include <complex.h>
#include <fftw3.h>
#include <math.h>
#include <omp.h>
#include <string.h>

enum { ROUNDS = 6, SAMPLED_PAIRS = 96, DELAY_STEPS = 64 };

static void add_moments(tlrs_moments *sum, tlrs_moments term, double cross, double first,
                        double second) {
    sum->cross += cross * term.cross;
    sum->energy[0] += first * term.energy[0];
    sum->energy[1] += second * term.energy[1];
}

tlrs_moments tlrs_moments_total(const tlrs_moments *spectrum, int64_t bins) {
    tlrs_moments total = {0};
    for (int64_t i = 0; i < bins; i++) add_moments(&total, spectrum[i], 1, 1, 1);
    return total;
}

/* The largest that the cross term can be. */
static double bound_of(tlrs_moments sums) {
    return sqrt(sums.energy[0]) * sqrt(sums.energy[1]);
}

static double rise(double share) {
    return share <= 0 ? 0 : share >= 1 ? 1 : share * share * (3 - 2 * share);
}

/* Works on the analytic signal, which needs only as many samples as the band has bins. */
static void apply_gate(const tlrs_trace_pairs *pairs, tlrs_gate gate, tlrs_c64 *spectrum) {
    const tlrs_survey *survey = pairs->survey;
    const int64_t length = pairs->fourier->length;
    const double period = (double)survey->sampling.nfft * survey->sampling.dt;
    const size_t bytes = (size_t)survey->bin_count * sizeof *spectrum;
    tlrs_c64 *trace = memcpy(tlrs_fourier_buffer(pairs->fourier), spectrum, bytes);
    fftw_execute_dft(pairs->fourier->backward, trace, trace);
    for (int64_t i = 0; i < length; i++) {
        const double cycles = (double)i / (double)length - gate.start / period;
        const double since = (cycles - floor(cycles)) * period;
        trace[i] *= rise(fmin(since, gate.end - gate.start - since) / gate.ramp) / (double)length;
    }
    fftw_execute_dft(pairs->fourier->forward, trace, trace);
    memcpy(spectrum, trace, bytes);
}

/* `scratch` holds two spectra for each thread. */
static void add_pair(const tlrs_trace_pairs *pairs, int64_t pair, const tlrs_c64 *response,
                     tlrs_c64 *scratch, tlrs_moments *sums) {
    const int64_t bins = pairs->survey->bin_count;
    tlrs_c64 *hydrophone = scratch + 2 * bins * omp_get_thread_num(), *geophone = hydrophone + bins;
    const tlrs_gate gate = pairs->fetch(pairs->state, pair, hydrophone, geophone);
    for (int64_t i = 0; i < bins; i++) geophone[i] *= response[i];
    apply_gate(pairs, gate, hydrophone);
    apply_gate(pairs, gate, geophone);
    for (int64_t i = 0; i < bins; i++) {
        sums[i].cross += hydrophone[i] * conj(geophone[i]);
        sums[i].energy[0] += creal(hydrophone[i] * conj(hydrophone[i]));
        sums[i].energy[1] += creal(geophone[i] * conj(geophone[i]));
    }
}

static tlrs_status pool_sample(tlrs_pool *pool, const tlrs_trace_pairs *pairs,
                               const tlrs_c64 *response, tlrs_moments *pooled, tlrs_error *err) {
    const int64_t bins = pairs->survey->bin_count;
    const int64_t count = pairs->survey->receivers.count * pairs->per_node;
    int64_t used = 0, taken = 0;
    tlrs_c64 *scratch;
    tlrs_moments *own;
    TLRS_ALLOC(pool, scratch, 2 * bins, err);
    TLRS_ALLOC(pool, own, bins, err);
    memset(pooled, 0, (size_t)bins * sizeof *pooled);
    for (int64_t pair = 0; pair < count; pair++) used += pairs->used[pair];
    for (int64_t pair = 0, seen = 0; pair < count; pair++) {
        if (!pairs->used[pair] || seen++ * SAMPLED_PAIRS < taken * used) continue;
        taken++;
        add_pair(pairs, pair, response, scratch, memset(own, 0, (size_t)bins * sizeof *own));
        const tlrs_moments total = tlrs_moments_total(own, bins);
        const double bound = bound_of(total);
        if (bound == 0) continue;
        const double weight = tlrs_match_weight(cabs(total.cross) / bound) / bound;
        for (int64_t i = 0; i < bins; i++) add_moments(&pooled[i], own[i], weight, weight, weight);
    }
    return TLRS_OK;
}

tlrs_status tlrs_match_sample(const tlrs_trace_pairs *pairs, const tlrs_c64 *response,
                              tlrs_moments *pooled, tlrs_error *err) {
    tlrs_pool scratch = {0};
    return tlrs_pool_finish(&scratch, pool_sample(&scratch, pairs, response, pooled, err));
}

typedef struct {
    const tlrs_trace_pairs *pairs;
    tlrs_match *match;
    int64_t nodes, bins;
    tlrs_moments *measured; /* [node][bin], scaled so that each sensor's energy is 1 */
    tlrs_moments *pooled;   /* [bin] */
    tlrs_c64 *scratch;
} fit;

static void measure_nodes(const fit *work) {
    const tlrs_trace_pairs *pairs = work->pairs;
#pragma omp parallel for schedule(dynamic, 4)
    for (int64_t node = 0; node < work->nodes; node++) {
        tlrs_moments *own = memset(work->measured + node * work->bins, 0,
                                   (size_t)work->bins * sizeof *work->measured);
        for (int64_t pair = node * pairs->per_node; pair < (node + 1) * pairs->per_node; pair++)
            if (pairs->used[pair]) add_pair(pairs, pair, work->match->response, work->scratch, own);
        const tlrs_moments total = tlrs_moments_total(own, work->bins);
        const double bound = bound_of(total);
        work->match->gain[node] = work->match->coherence[node] = 0;
        if (bound == 0) continue;
        work->match->gain[node] = copysign(bound / total.energy[1], creal(total.cross));
        work->match->coherence[node] = fmin(1, fabs(creal(total.cross)) / bound);
        for (int64_t i = 0; i < work->bins; i++)
            own[i] = (tlrs_moments){
                own[i].cross / bound,
                {own[i].energy[0] / total.energy[0], own[i].energy[1] / total.energy[1]}};
    }
}

static void pool_nodes(const fit *work) {
    memset(work->pooled, 0, (size_t)work->bins * sizeof *work->pooled);
    for (int64_t node = 0; node < work->nodes; node++) {
        const double weight = tlrs_match_weight(work->match->coherence[node]);
        for (int64_t i = 0; i < work->bins; i++)
            add_moments(&work->pooled[i], work->measured[node * work->bins + i],
                        copysign(weight, work->match->gain[node]), weight, weight);
    }
}

/* Before the response is known, a node's sign and coherence are judged against the common phase.
 * Squaring the cross spectra cancels the signs, and finds the node that has that phase best. */
static void judge_by_common_phase(const fit *work) {
    const tlrs_moments *best = work->measured;
    double most = 0;
    for (int64_t i = 0; i < work->bins; i++) work->scratch[i] = 0;
    for (int64_t i = 0; i < work->nodes * work->bins; i++)
        work->scratch[i % work->bins] += work->measured[i].cross * work->measured[i].cross;
    for (const tlrs_moments *own = best; own < work->measured + work->nodes * work->bins;
         own += work->bins) {
        double agreement = 0;
        for (int64_t i = 0; i < work->bins; i++)
            agreement += creal(own[i].cross * own[i].cross * conj(work->scratch[i]));
        if (agreement > most) best = own;
        most = fmax(most, agreement);
    }
    for (int64_t node = 0; node < work->nodes; node++) {
        double projection = 0;
        for (int64_t i = 0; i < work->bins; i++)
            if (best[i].cross != 0)
                projection +=
                    creal(work->measured[node * work->bins + i].cross * conj(best[i].cross)) /
                    cabs(best[i].cross);
        work->match->gain[node] = projection;
        work->match->coherence[node] = fmin(1, fabs(projection));
    }
}

/* Finds the delay and the constant phase at the peak of the correlation's envelope, and moves them
 * from the pooled spectrum into the response. */
static void take_out_delay(const fit *work, double most_delay) {
    const double hertz = tlrs_bin_frequency(&work->pairs->survey->sampling, 1);
    tlrs_c64 peak = 0;
    double turn = 0; /* radians a bin */
    for (int step = -DELAY_STEPS; step <= DELAY_STEPS; step++) {
        const double tried = 2 * M_PI * hertz * most_delay * step / DELAY_STEPS;
        tlrs_c64 sum = 0;
        for (int64_t i = 0; i < work->bins; i++)
            sum += work->pooled[i].cross * cexp(-I * tried * (double)i);
        if (cabs(sum) > cabs(peak)) peak = sum, turn = tried;
    }
    for (int64_t i = 0; i < work->bins; i++) {
        const tlrs_c64 phase = cexp(I * (carg(peak) + turn * (double)i));
        work->match->response[i] *= phase;
        work->pooled[i].cross *= conj(phase);
    }
}

/* Frequencies that are weak or incoherent keep the response that they have. */
static void update_response(const fit *work) {
    const double width =
        fmax(1, work->pairs->bandwidth / 3 / tlrs_bin_frequency(&work->pairs->survey->sampling, 1));
    const int64_t reach = (int64_t)(3 * width);
    double peak = 0;
    for (int64_t i = 0; i < work->bins; i++) peak = fmax(peak, work->pooled[i].energy[0]);
    for (int64_t i = 0; i < work->bins; i++) {
        tlrs_moments near = {0};
        for (int64_t k = tlrs_max(0, i - reach); k < tlrs_min(work->bins, i + reach + 1); k++) {
            const double weight = exp(-pow((double)(k - i) / width, 2) / 2) / width;
            add_moments(&near, work->pooled[k], weight, weight, weight);
        }
        if (near.cross == 0) continue;
        const double trust = rise((cabs(near.cross) / bound_of(near) - 0.6) / 0.3) *
                             near.energy[0] / (near.energy[0] + 1e-3 * peak);
        work->match->response[i] *=
            cexp(trust * (log(near.energy[0] / near.energy[1]) / 2 + I * carg(near.cross)));
    }
}

static tlrs_status run_fit(tlrs_pool *scratch, fit *work, int rounds, double most_delay,
                           tlrs_error *err) {
    TLRS_ALLOC(scratch, work->measured, work->nodes * work->bins, err);
    TLRS_ALLOC(scratch, work->pooled, work->bins, err);
    TLRS_ALLOC(scratch, work->scratch, 2 * work->bins * tlrs_thread_count(), err);
    for (int round = 0; round < rounds; round++) {
        measure_nodes(work);
        if (round == 0) judge_by_common_phase(work);
        pool_nodes(work);
        if (round == 0)
            take_out_delay(work, most_delay);
        else
            update_response(work);
    }
    measure_nodes(work);
    pool_nodes(work);
    const double total = tlrs_moments_total(work->pooled, work->bins).energy[0];
    for (int64_t i = 0; total > 0 && i < work->bins; i++)
        work->match->power[i] = work->pooled[i].energy[0] / total;
    return TLRS_OK;
}

static tlrs_status refine(tlrs_pool *pool, const tlrs_trace_pairs *pairs, int rounds,
                          double most_delay, tlrs_match *match, tlrs_error *err) {
    fit work = {pairs, match, pairs->survey->receivers.count, .bins = pairs->survey->bin_count};
    TLRS_ALLOC(pool, match->gain, work.nodes, err);
    TLRS_ALLOC(pool, match->coherence, work.nodes, err);
    TLRS_ALLOC(pool, match->power, work.bins, err);
    tlrs_pool scratch = {0};
    return tlrs_pool_finish(&scratch, run_fit(&scratch, &work, rounds, most_delay, err));
}

tlrs_status tlrs_match_fit(tlrs_pool *pool, const tlrs_trace_pairs *pairs, double most_delay,
                           tlrs_match *match, tlrs_error *err) {
    TLRS_ALLOC(pool, match->response, pairs->survey->bin_count, err);
    for (int64_t i = 0; i < pairs->survey->bin_count; i++) match->response[i] = 1;
    return refine(pool, pairs, ROUNDS, most_delay, match, err);
}

tlrs_status tlrs_match_gains(tlrs_pool *pool, const tlrs_trace_pairs *pairs, tlrs_c64 *response,
                             tlrs_match *match, tlrs_error *err) {
    match->response = response;
    return refine(pool, pairs, 0, 0, match, err);
}
