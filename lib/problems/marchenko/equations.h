/* The coupled Marchenko equations, for redatuming and for demultiple alike:
 *
 *     plus - W R* minus = a
 *     minus - W R plus = b
 *
 * LSQR and CGLS solve them as a pair. The other methods take b = 0, eliminate `minus`, and solve
 * (I - W R* W R) plus = a. Each right-hand side has its own window W, and the fields are kept only
 * on the samples that the windows reach.
 *
 * Under a free surface every method solves (I - W (R + R*)) h = a, for the sum h of the two. */
#ifndef TLRS_PROBLEMS_MARCHENKO_EQUATIONS_H
#define TLRS_PROBLEMS_MARCHENKO_EQUATIONS_H

#include "mdc/band_window.h"
#include "run/job.h"

enum { TLRS_PLUS, TLRS_MINUS }; /* the parts of a pair */

typedef struct {
    int64_t width;
    int64_t most_samples, usual_samples; /* of the blocks to which R is applied */
    double taper;                        /* These two are as for tlrs_window_make. */
    bool has_centres;
    bool confined; /* The window is a step, and a pair's unknowns are zero outside it. */
    bool free_surface;
    bool in_band; /* The reduced equation is solved for the spectrum of `plus`. */
} tlrs_equations_shape;

/* Its address must not change. */
typedef struct {
    tlrs_space space;
    tlrs_window window;
    const tlrs_space *fields; /* of the operators: that space, or the spectra */
    tlrs_transform *transform;
    tlrs_mdc r; /* The true R is `gain` times this. */
    float gain;
    const tlrs_op *w, *w_r_star; /* Both include the gain. */
    tlrs_solver solver;
    tlrs_pool sized; /* owns all that grows with the windows' samples */

    bool is_pair, confined, free_surface;
    tlrs_space pairs;
    tlrs_mdc r_and_r_star;
    tlrs_space spectra;
    tlrs_band_window band;
} tlrs_equations;

/* The columns that a right-hand side takes in a product. */
static inline int64_t tlrs_equations_columns(tlrs_method method) {
    return tlrs_needs_adjoint(method) ? 2 : 1;
}

/* Must be followed by tlrs_equations_size. Neither is collective. */
tlrs_status tlrs_equations_make(tlrs_pool *pool, const tlrs_loaded_kernel *loaded,
                                const tlrs_equations_shape *shape,
                                const tlrs_solver_settings *settings, tlrs_equations *equations,
                                tlrs_error *err);

/* Releases equations->sized, and makes the system and its solver for windows of so many samples. */
tlrs_status tlrs_equations_size(tlrs_equations *equations, int64_t most_samples, tlrs_error *err);

/* Puts the windows that were set to use. `samples` holds them on every rank of the group. */
void tlrs_equations_use_windows(tlrs_equations *equations, tlrs_span samples);

/* Likewise for windows that were set on the device. */
void tlrs_equations_use_samples(tlrs_equations *equations, tlrs_span samples);

/* One field of the solver's right-hand side or solution. Only a pair has TLRS_MINUS. */
tlrs_block tlrs_equations_part(const tlrs_equations *equations, const float *values, int part);

/* Collective. The largest |W R* x| / |x| of `count` columns, at a scale of 1. It destroys x. */
double tlrs_equations_reflectivity(tlrs_equations *equations, tlrs_block x, int64_t count,
                                   double unit);

/* GMRES cannot let its residual grow. Its sign of divergence is a round trip that gains energy. */
static inline bool tlrs_diverges(const tlrs_outcome *outcome) {
    return outcome->indefinite && outcome->active;
}

#endif
