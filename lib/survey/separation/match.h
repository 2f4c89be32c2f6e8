/* Fits  hydrophone = gain[node] response(f) geophone  to pairs of traces, each within a time gate.
 * The gate is applied after the response, so at the solution it biases nothing. Sizes come from the
 * ratio of energies, which noise in both sensors biases less than it does a regression. */
#ifndef TLRS_SURVEY_SEPARATION_MATCH_H
#define TLRS_SURVEY_SEPARATION_MATCH_H

#include "core/survey.h"
#include "survey/fourier.h"

/* In seconds. The gate rises after `start` and falls before `end`, over `ramp`. */
typedef struct {
    double start, end, ramp;
} tlrs_gate;

/* Node n has the pairs from n * per_node on. The survey's bins must have no gap. */
typedef struct {
    const tlrs_survey *survey;   /* its receivers are the nodes */
    const tlrs_fourier *fourier; /* longer than the last bin */
    int64_t per_node;
    const bool *used;         /* [pair] */
    double centre, bandwidth; /* the mean and standard deviation of the power spectrum, in hertz */
    const void *state;
    /* Fills both spectra [bin_count] and returns the gate. Called by many threads. */
    tlrs_gate (*fetch)(const void *state, int64_t pair, tlrs_c64 *hydrophone, tlrs_c64 *geophone);
} tlrs_trace_pairs;

typedef struct {
    double *gain;       /* [node], signed; 0 where a sensor is silent */
    double *coherence;  /* [node], from 0 to 1, after the fit */
    tlrs_c64 *response; /* [bin_count] */
    double *power;      /* [bin_count]: the hydrophones', with a sum of 1 */
} tlrs_match;

/* The geophones may be up to `most_delay` seconds early or late. */
tlrs_status tlrs_match_fit(tlrs_pool *pool, const tlrs_trace_pairs *pairs, double most_delay,
                           tlrs_match *match, tlrs_error *err);

/* The same for a response that is given, and kept. */
tlrs_status tlrs_match_gains(tlrs_pool *pool, const tlrs_trace_pairs *pairs, tlrs_c64 *response,
                             tlrs_match *match, tlrs_error *err);

/* Sums of hydrophone times conjugate geophone, and of the energy of each. */
typedef struct {
    tlrs_c64 cross;
    double energy[2];
} tlrs_moments;

/* Fills pooled[bin] from a sample of the pairs, with this response and no gains. Each pair counts
 * by its coherence, whatever its size. */
tlrs_status tlrs_match_sample(const tlrs_trace_pairs *pairs, const tlrs_c64 *response,
                              tlrs_moments *pooled, tlrs_error *err);

tlrs_moments tlrs_moments_total(const tlrs_moments *spectrum, int64_t bins);

/* How much a node of this coherence counts in a mean. */
static inline double tlrs_match_weight(double coherence) {
    return coherence * coherence / (1.02 - coherence * coherence);
}

#endif
