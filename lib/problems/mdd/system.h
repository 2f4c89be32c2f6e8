/* MDD's equations for a block of virtual sources at all frequencies, and their solver:
 *
 *     K x = up,   x = S W m
 *
 * W is the mute and S takes the symmetric part, where those are asked for. The data stay in the
 * frequency domain, where norms are the same as in time. So does the model unless its times are
 * limited, and an iteration then needs no transform, and no message but its sums. */
#ifndef TLRS_PROBLEMS_MDD_SYSTEM_H
#define TLRS_PROBLEMS_MDD_SYSTEM_H

#include "operator/window.h"
#include "problems/mdd/between_bases.h"
#include "problems/mdd/deconvolution.h"
#include "problems/mdd/direct_batches.h"

typedef struct {
    const tlrs_virtual_sources *items;
    int64_t width;
    tlrs_regularisation regularisation;
    int64_t output_samples; /* for which the caller borrows `transform`; 0 if it does not */
    /* For a trial, 1 for each source that is held out, and otherwise 0. NULL outside trials. */
    const double *held_out;
} tlrs_mdd_shape;

/* Its address must not change. */
typedef struct {
    const tlrs_deconvolution *mdd;
    tlrs_job *job;
    tlrs_mdd_shape shape;
    tlrs_space model, spectra, data;
    tlrs_mdc mdc;
    tlrs_transform *transform; /* at the receivers */
    tlrs_window mute;
    const tlrs_op *prediction, *kept, *held; /* K S W, and a trial's two sets of sources */
    tlrs_between_bases reduced;              /* It has no product unless the solver works there. */
    tlrs_solver solver;
    tlrs_direct_batches batches;
    tlrs_block up, misfit; /* where the solver's own data or residuals will not do */
    int64_t measured;      /* iterations */
    tlrs_span batch;

    /* For each column. Its data are 1 / scale times the field's, and have `outside` as their share
     * of energy beyond the kernel's band. */
    double *scales, *outside, *energies;
    tlrs_block correlation; /* K' up, from loading until solving. */
    /* [column][iterations]: the relative residual inside the band. In a trial it is the
     * norm of the misfit at the held-out sources instead. */
    float *history;
    tlrs_outcome *outcomes;
} tlrs_mdd_system;

/* An iterative solve with reciprocity takes all virtual sources as its one batch. */
static inline bool tlrs_mdd_is_joint(const tlrs_mdd_options *options) {
    return options->reciprocal && options->solver != TLRS_MDD_DIRECT;
}

/* The form of the kernel that serves the solves of gathers best. */
tlrs_core_use tlrs_mdd_core_use(const tlrs_mdd_options *options);

/* A trial of the direct solver takes only every so many slices. */
static inline int64_t tlrs_mdd_trial_step(const tlrs_kernel *down) {
    return tlrs_max(1, down->survey.bin_count / 24);
}

/* Not collective. */
tlrs_status tlrs_mdd_system_make(tlrs_pool *pool, const tlrs_deconvolution *mdd, tlrs_job *job,
                                 const tlrs_mdd_shape *shape, tlrs_mdd_system *system,
                                 tlrs_error *err);

/* Both are collective over all ranks. The batches are this one and the next. */
tlrs_status tlrs_mdd_system_load(tlrs_mdd_system *system, const tlrs_span batches[2],
                                 tlrs_error *err);
tlrs_status tlrs_mdd_system_solve(tlrs_mdd_system *system, tlrs_error *err);

/* x after a solve, in time or in frequency. */
static inline tlrs_block tlrs_mdd_response(const tlrs_mdd_system *system) {
    return system->reduced.product ? system->correlation
                                   : tlrs_block_in(&system->model, system->solver.solution);
}

/* Counts the energy beyond the band, which no solver sees. */
static inline double tlrs_mdd_whole_residual(const tlrs_mdd_system *system, int64_t column,
                                             double inside) {
    return sqrt(inside * inside * (1 - system->outside[column]) + system->outside[column]);
}

#endif
