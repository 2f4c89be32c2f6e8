#include "survey/separation/near_traces.h"

#include "core/neighbours.h"
#include "reorder/weights.h"

#include <complex.h>
#include <fftw3.h>

static const double LEAST_COSINE = 0.1;

static const double *source_of(const tlrs_near_traces *traces, int64_t pair) {
    return traces->components->survey->sources.xyz + 3 * traces->source[pair];
}

static const double *node_of(const tlrs_near_traces *traces, int64_t pair) {
    return traces->components->survey->receivers.xyz + 3 * (pair / traces->per_node);
}

double tlrs_near_traces_cosine(const tlrs_near_traces *traces, int64_t pair) {
    const double height = node_of(traces, pair)[2] - source_of(traces, pair)[2];
    return height > 0 ? height / traces->distance[pair] : 0;
}

tlrs_status tlrs_near_traces_make(tlrs_pool *pool, const tlrs_components *components,
                                  int64_t per_node, tlrs_near_traces *traces, tlrs_error *err) {
    const tlrs_survey *survey = components->survey;
    const int64_t count = survey->receivers.count * per_node;
    int dimensions[2];
    tlrs_neighbours shots;
    TLRS_TRY(tlrs_stations_dimensions(&survey->sources, &dimensions[0], err));
    TLRS_TRY(tlrs_stations_dimensions(&survey->receivers, &dimensions[1], err));
    *traces = (tlrs_near_traces){components, (int)tlrs_max(dimensions[0], dimensions[1]), per_node,
                                 .pair_count = count};
    TLRS_ALLOC(pool, traces->source, count, err);
    TLRS_ALLOC(pool, traces->distance, count, err);
    TLRS_ALLOC(pool, traces->used, count, err);
    TLRS_ALLOC(pool, traces->likeness, survey->receivers.count, err);
    for (int k = 0; k < 2; k++)
        TLRS_ALLOC(pool, traces->spectra[k], count * survey->bin_count, err);
    TLRS_TRY(tlrs_neighbours_make(pool, &survey->sources, &shots, err));
    for (int64_t first = 0; first < count; first += per_node) {
        const int found = tlrs_neighbours_closest(&shots, node_of(traces, first), (int)per_node,
                                                  traces->source + first, traces->distance + first);
        for (int64_t pair = first; pair < first + found; pair++)
            traces->used[pair] = tlrs_near_traces_cosine(traces, pair) >= LEAST_COSINE;
    }
    return tlrs_fourier_make(pool, 5 * survey->bin_count / 4, &traces->fourier, err);
}

/* The ratio of density velocity vz to the pressure, for the source and its mirror image in the sea
 * surface, near fields included. In the ghost's notches it falls back on the source's own. */
static tlrs_c64 obliquity(const tlrs_near_traces *traces, int64_t pair, double wavenumber) {
    const double depth = fmax(0, source_of(traces, pair)[2]),
                 decay = (traces->dimensions - 1) / 2.0;
    const double direct = traces->distance[pair], height = node_of(traces, pair)[2];
    const double ghost = sqrt(direct * direct + 4 * depth * fmax(0, height));
    const tlrs_c64 own =
        tlrs_near_traces_cosine(traces, pair) * (1 - I * decay / (wavenumber * direct));
    const tlrs_c64 mirrored = (height + depth) / ghost * (1 - I * decay / (wavenumber * ghost));
    const tlrs_c64 echo = pow(direct / ghost, decay) * cexp(-I * wavenumber * (ghost - direct));
    return own +
           (own - mirrored) * echo * conj(1 - echo) / (creal((1 - echo) * conj(1 - echo)) + 0.01);
}

void tlrs_near_traces_collect(const tlrs_near_traces *traces, int64_t index) {
    const tlrs_components *components = traces->components;
    const tlrs_survey *survey = components->survey;
    const double wavenumber =
        2 * M_PI / components->job->velocity * tlrs_components_frequency(components, index);
    if (wavenumber == 0) return;
#pragma omp parallel for schedule(static)
    for (int64_t pair = 0; pair < traces->pair_count; pair++) {
        if (!traces->used[pair]) continue;
        const int64_t source = traces->source[pair], node = pair / traces->per_node;
        const int64_t at = pair * survey->bin_count + index;
        traces->spectra[TLRS_PRESSURE][at] =
            (tlrs_c32)(obliquity(traces, pair, wavenumber) *
                       *tlrs_components_at(components, TLRS_PRESSURE, source, node));
        traces->spectra[TLRS_VZ][at] =
            (tlrs_c32)(tlrs_components_impedance(components) *
                       (tlrs_c64)*tlrs_components_at(components, TLRS_VZ, source, node));
    }
}

/* A node's nearest recorded pressure with its traveltime taken out, and an energy of 1. */
static bool align_pressure(const tlrs_near_traces *traces, int64_t node, tlrs_c64 *aligned) {
    const tlrs_survey *survey = traces->components->survey;
    for (int64_t pair = node * traces->per_node; pair < (node + 1) * traces->per_node; pair++) {
        const tlrs_c32 *spectrum = traces->spectra[TLRS_PRESSURE] + pair * survey->bin_count;
        const double turn = 2 * M_PI * tlrs_bin_frequency(&survey->sampling, 1) *
                            traces->distance[pair] / traces->components->job->velocity;
        double energy = 0;
        for (int64_t i = 0; i < survey->bin_count; i++) energy += pow(cabs(spectrum[i]), 2);
        if (energy == 0) continue;
        for (int64_t i = 0; i < survey->bin_count; i++)
            aligned[i] = cexp(I * turn * (double)survey->bins[i]) * spectrum[i] / sqrt(energy);
        return true;
    }
    return false;
}

/* Stacks the nodes' envelopes. The direct wave is their peak, if that stands out. */
static tlrs_status pick_arrival(tlrs_pool *pool, tlrs_near_traces *traces, bool *found,
                                tlrs_error *err) {
    const tlrs_survey *survey = traces->components->survey;
    const int64_t bins = survey->bin_count, length = traces->fourier.length;
    const double period = (double)survey->sampling.nfft * survey->sampling.dt;
    double *envelope, *power, total = 0, mean = 0, square = 0;
    TLRS_ALLOC(pool, envelope, length, err);
    TLRS_ALLOC(pool, power, bins, err);
    for (int64_t node = 0; node < survey->receivers.count; node++) {
        tlrs_c64 *trace = tlrs_fourier_buffer(&traces->fourier);
        if (!align_pressure(traces, node, trace)) continue;
        for (int64_t i = 0; i < bins; i++) power[i] += creal(trace[i] * conj(trace[i]));
        fftw_execute_dft(traces->fourier.backward, trace, trace);
        for (int64_t i = 0; i < length; i++) envelope[i] += creal(trace[i] * conj(trace[i]));
        total++;
    }
    *found = total > 0;
    if (!*found) return TLRS_OK;
    int64_t peak = 0;
    for (int64_t i = 0; i < length; i++)
        if (envelope[i] > envelope[peak]) peak = i;
    for (int64_t i = 0; i < bins; i++) {
        const double frequency = tlrs_bin_frequency(&survey->sampling, survey->bins[i]);
        mean += power[i] / total * frequency;
        square += power[i] / total * frequency * frequency;
    }
    traces->lag = remainder((double)peak / (double)length, 1) * period;
    traces->centre = mean;
    traces->bandwidth = sqrt(fmax(square - mean * mean, 1 / (period * period)));
    traces->half_length = 0.3 / traces->bandwidth; /* a Gaussian envelope is down to 3 % there */
    *found = envelope[peak] > 5 * total &&
             4 * traces->half_length < (double)survey->sampling.nt * survey->sampling.dt;
    return TLRS_OK;
}

static tlrs_status compare_hydrophones(tlrs_pool *pool, const tlrs_near_traces *traces,
                                       tlrs_error *err) {
    const tlrs_survey *survey = traces->components->survey;
    tlrs_c64 *own, *stack;
    double energy = 0;
    TLRS_ALLOC(pool, own, survey->bin_count, err);
    TLRS_ALLOC(pool, stack, survey->bin_count, err);
    for (int64_t node = 0; node < survey->receivers.count; node++)
        if (align_pressure(traces, node, own))
            for (int64_t i = 0; i < survey->bin_count; i++) stack[i] += own[i];
    for (int64_t i = 0; i < survey->bin_count; i++) energy += creal(stack[i] * conj(stack[i]));
    for (int64_t node = 0; energy > 0 && node < survey->receivers.count; node++)
        if (align_pressure(traces, node, own))
            for (int64_t i = 0; i < survey->bin_count; i++)
                traces->likeness[node] += creal(own[i] * conj(stack[i])) / sqrt(energy);
    return TLRS_OK;
}

static tlrs_gate fetch(const void *state, int64_t pair, tlrs_c64 *hydrophone, tlrs_c64 *geophone) {
    const tlrs_near_traces *traces = state;
    const int64_t bins = traces->components->survey->bin_count;
    const double time = tlrs_near_traces_time(traces, pair), half = traces->half_length;
    for (int64_t i = 0; i < bins; i++) {
        hydrophone[i] = traces->spectra[TLRS_PRESSURE][pair * bins + i];
        geophone[i] = traces->spectra[TLRS_VZ][pair * bins + i];
    }
    return (tlrs_gate){time - 1.5 * half, time + 1.25 * half, 0.75 * half};
}

tlrs_status tlrs_near_traces_match(tlrs_pool *pool, tlrs_near_traces *traces, tlrs_match *match,
                                   bool *found, tlrs_error *err) {
    TLRS_TRY(pick_arrival(pool, traces, found, err));
    if (!*found) return TLRS_OK;
    TLRS_TRY(compare_hydrophones(pool, traces, err));
    const tlrs_trace_pairs pairs = {traces->components->survey,
                                    &traces->fourier,
                                    traces->per_node,
                                    traces->used,
                                    traces->centre,
                                    traces->bandwidth,
                                    traces,
                                    fetch};
    return tlrs_match_fit(pool, &pairs, 2 * traces->half_length, match, err);
}
