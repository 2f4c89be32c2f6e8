/* The Marchenko equations for one batch of focal points:
 *
 *     f- = W R (fd + m)        m = W R* f-
 *
 * Under a free surface, R acts on all that leaves it, which is fd + h with h = m + f-:
 *
 *     f- = W R (fd + h)        m = W R* (fd + h)
 *
 * Each column is 1 / arrivals[column].scale times the true one.
 *
 * Reversing a plane wave in time reverses its tilt. So a column whose arrival has the tilt p gives
 * G+ of p, but G-, f- and f+ of -p, in a window from -T(p) to T(-p). */
#ifndef TLRS_PROBLEMS_MARCHENKO_FOCUSING_H
#define TLRS_PROBLEMS_MARCHENKO_FOCUSING_H

#include "problems/marchenko/equations.h"
#include "problems/marchenko/first_guess.h"

typedef struct {
    tlrs_arrivals *direct;
    double offset, taper; /* of the window, in seconds */
    bool tilted;          /* The arrivals have their opposites, and the windows their centres. */
    bool free_surface;
    /* For an image by GMRES, which needs only G-: the fields are spectra. It excludes the two
     * above. */
    bool in_band;
    /* In the band, a solve may end with a step of the Neumann series. Its residual is then an
     * estimate of what that step leaves, relative to the direct arrival; the image errs by about as
     * much. */
    bool stops_early;
    bool guesses; /* Such a solve may also start from that of the batch before. */
    int64_t window_samples, direct_samples; /* as far as they can be foreseen */
} tlrs_focusing_shape;

/* Its address must not change. */
typedef struct {
    const tlrs_job *job;
    tlrs_focusing_shape shape;
    tlrs_equations equations;
    tlrs_arrival_loader direct;
    tlrs_first_guess guess;
    /* After a solve; the coda is m. In the band it is not kept, and f- is only that of the start.
     */
    tlrs_block coda, f_minus;
    /* These spectra lack the gain. The first is R fd, and the second R f+ after a solve, or R (fd +
     * h). */
    tlrs_block scattered, response;
    double *reference; /* on the device, for a solve that stops early */
    float *scratch[2]; /* Each is large enough for the window or for the direct arrivals. */
} tlrs_focusing;

/* The samples that the windows of these arrivals reach, within |t| < nt. */
tlrs_span tlrs_window_samples(const tlrs_survey *survey, const tlrs_arrival *arrivals,
                              int64_t count, double offset);

/* Of the MDC, in loading and a solve of this many iterations. */
static inline int64_t tlrs_focusing_applications(tlrs_method method, bool free_surface,
                                                 int64_t iterations) {
    return tlrs_needs_adjoint(method) ? 4 + free_surface + 4 * iterations : 3 + 2 * iterations;
}

/* Not collective. */
tlrs_status tlrs_focusing_make(tlrs_pool *pool, tlrs_job *job, const tlrs_focusing_shape *shape,
                               const tlrs_solver_settings *settings, int64_t width,
                               tlrs_focusing *focusing, tlrs_error *err);

/* The rest is collective over the job's group. */

/* Sets the windows of the arrivals that were prepared in focusing->direct, and applies R to them.
 * If they `follow`, each is next in the segment of the one that its column last solved. */
tlrs_status tlrs_focusing_load(tlrs_focusing *focusing, bool follow, tlrs_error *err);

/* Applies R to the arrivals again, after it has changed. */
void tlrs_focusing_scatter(const tlrs_focusing *focusing);

/* How much a pass through W R* weakens W R fd, at a scale of 1; 0 if that field is zero. */
double tlrs_focusing_reflectivity(tlrs_focusing *focusing);

/* It may be called again with another scale. */
tlrs_status tlrs_focusing_solve(tlrs_focusing *focusing, double scale, tlrs_error *err);

static inline tlrs_block tlrs_focusing_block(const tlrs_focusing *focusing, const float *values,
                                             tlrs_span samples) {
    return tlrs_block_on(tlrs_block_in(&focusing->equations.space, values), samples);
}

static inline void tlrs_focusing_to_time(const tlrs_focusing *focusing, tlrs_block spectrum,
                                         tlrs_block out) {
    tlrs_transform_to_time(focusing->equations.transform, out.samples, spectrum.values, out.values);
}

/* to = the sum of up to three tlrs_terms, in the batch's windows. */
#define TLRS_FOCUSING_SUM(focusing, ...)                                                           \
    TLRS_WINDOWED_SUM(&(focusing)->equations.window, __VA_ARGS__)

/* Clears what precedes the window's centre, which is to a tilted wave what t = 0 is to a point. */
void tlrs_focusing_mute(const tlrs_focusing *focusing, tlrs_block block);

/* After a solve. G+ overwrites `response`, so G- must come first; `spare` is as large as `out`.
 * It may also overwrite the scratch. */
void tlrs_focusing_green_minus(const tlrs_focusing *focusing, tlrs_block out);
void tlrs_focusing_green_plus(const tlrs_focusing *focusing, tlrs_block out, float *spare);

#endif
