/* The Marchenko equations for one batch of focal points:
 *     f- = W R (fd + m)        m = W R* f-
 * Every field is kept only on the samples where it can differ from zero, and each column is
 * 1 / arrivals[column].scale times the true one.
 *
 * Reversing a plane wave in time reverses its tilt. So a column whose arrival has the tilt p gives
 * G+ of p, but G-, f- and f+ of -p, in a window from -T(p) to T(-p). */
#ifndef TLRS_PROBLEMS_MARCHENKO_FOCUSING_H
#define TLRS_PROBLEMS_MARCHENKO_FOCUSING_H

#include "backend/mix.h"
#include "run/boxes.h"
#include "survey/direct_arrival.h"

typedef struct {
    tlrs_arrivals *direct;
    double offset, taper; /* seconds */
    bool tilted;          /* the arrivals have their opposites, and the windows their centres */
    /* Of the window and of the direct arrivals, as far as can be foreseen. */
    int64_t window_samples, direct_samples;
} tlrs_focusing_problem;

typedef struct {
    tlrs_product product;
    tlrs_transform *transform;
} tlrs_convolver;

typedef struct {
    const tlrs_job *job;
    tlrs_focusing_problem problem; /* its samples are those that there is room for */
    tlrs_solver_settings settings;
    tlrs_span traces;
    tlrs_window window;
    tlrs_span window_span;
    tlrs_arrival *arrivals;
    int64_t count; /* of the columns in use */
    float gain;    /* R is this times the product */

    tlrs_block direct, coda, f_minus; /* the last two after a solve; the coda is m */
    /* Spectra, without the gain: R fd; R f+ after a solve; and one to spare. */
    float *scattered, *response, *spare;
    float *scratch[2]; /* each holds the window or the direct arrivals */
    tlrs_solver solver;

    tlrs_convolver single, pair; /* LSQR and CGLS apply R and R* in one pass */
    tlrs_inbox *inbox;           /* of the direct arrivals' samples, unless there is a pulse */
    struct {
        const tlrs_arrival *arrivals;
        tlrs_span samples;
    } ordered;
    tlrs_pulse pulse;          /* on a GPU that places the arrivals itself */
    float *table_host, *table; /* edge, delay, amplitude, any centre: each [trace][column] */
    double *ones, *sums;
    tlrs_pool blocks; /* those that grow with the window */
} tlrs_focusing;

static inline bool tlrs_solves_the_pair(tlrs_method method) {
    return method == TLRS_LSQR || method == TLRS_CGLS;
}

/* Of either tilt. */
double tlrs_longest_traveltime(const tlrs_arrival *arrival, int64_t stations);

/* The window's samples, and the direct arrival's, within |t| < nt. */
tlrs_span tlrs_window_span(const tlrs_sampling *sampling, double longest_traveltime, double offset);
tlrs_span tlrs_clip_span(tlrs_span span, int64_t first, int64_t end);

void tlrs_focusing_add_needs(const tlrs_focusing_problem *problem,
                             const tlrs_solver_settings *settings, tlrs_job_needs *needs);

/* *focusing must not move. Not collective. */
tlrs_status tlrs_focusing_make(tlrs_pool *pool, const tlrs_job *job,
                               const tlrs_focusing_problem *problem,
                               const tlrs_solver_settings *settings, int64_t width,
                               tlrs_focusing *focusing, tlrs_error *err);

/* Starts on the samples of prepared arrivals that the next load will take. Not collective. */
void tlrs_focusing_expect(tlrs_focusing *focusing, const tlrs_arrival *arrivals, int64_t count);

/* The rest is collective over the job's group. */

/* Takes the first `count` arrivals, which the caller has prepared, and applies R to them. */
tlrs_status tlrs_focusing_load(tlrs_focusing *focusing, int64_t count, tlrs_error *err);

/* How much a pass through W R* weakens W R fd, at a scale of 1; 0 if that field is zero. */
double tlrs_focusing_reflectivity(tlrs_focusing *focusing);

/* May be called again with another scale. */
tlrs_status tlrs_focusing_solve(tlrs_focusing *focusing, double scale, tlrs_error *err);

/* Of the MDC, in loading and a solve of this many iterations. */
int64_t tlrs_focusing_applications(tlrs_method method, int64_t iterations);

static inline tlrs_block tlrs_focusing_block(const tlrs_focusing *focusing, float *values,
                                             tlrs_span samples) {
    return (tlrs_block){values, samples, focusing->window.width};
}

static inline void tlrs_focusing_to_time(const tlrs_focusing *focusing, const float *spectrum,
                                         tlrs_block out) {
    tlrs_transform_to_time(focusing->single.transform, out.samples, spectrum, out.values);
}

/* out = the sum of up to three tlrs_terms. */
#define TLRS_FOCUSING_MIX(focusing, to, ...)                                                       \
    tlrs_mix_apply((focusing)->job->device,                                                        \
                   &(tlrs_mix){.window = (focusing)->window, .out = (to), .terms = {__VA_ARGS__}})

/* Clears what precedes the window's centre, which is to a tilted wave what t = 0 is to a point. */
void tlrs_focusing_mute(const tlrs_focusing *focusing, tlrs_block block);

/* After a solve. G+ overwrites `response`, so G- must come first; `spare` is as large as `out`. */
void tlrs_focusing_green_minus(const tlrs_focusing *focusing, tlrs_block out);
void tlrs_focusing_green_plus(const tlrs_focusing *focusing, tlrs_block out, float *spare);

/* sums[column], on the host, = the sum of x y over the samples and all traces. */
void tlrs_focusing_dot(const tlrs_focusing *focusing, tlrs_block x, tlrs_block y, double *sums);

#endif
