/* MDD at one frequency by the normal equations: what the two forms of output share. */
#ifndef TLRS_PROBLEMS_MDD_DIRECT_H
#define TLRS_PROBLEMS_MDD_DIRECT_H

#include "problems/mdd/reducer.h"
#include "run/job.h"
#include "solvers/normal_equations.h"

/* A slice of the down-going field, in the job's unit, with its factor. */
typedef struct {
    int64_t index; /* in the kernel; negative until it holds one */
    tlrs_reduced slice;
    tlrs_normal_equations equations;
    /* With reciprocity, the result is scale (Z W + (Z W)^T), and this holds W. */
    float *response;
    double scale;
} tlrs_factored;

typedef struct {
    /* The caller's. */
    const tlrs_kernel *down;
    tlrs_extents extents;
    const int64_t *source_trace;  /* as for tlrs_reduction */
    tlrs_reduction up;            /* where an up-going kernel is to be reduced as well */
    const double *source_weights; /* NULL for none */
    bool reciprocal;
    double damp; /* relative */

    const tlrs_job *job;
    int64_t width;
    tlrs_algebra algebra;
    tlrs_refiner refiner;
    tlrs_factored current; /* It is large enough for any slice. */
    tlrs_reducer *reducer;
    float *spare, *data, *model; /* for a batch: at the stations, and in M's two spaces */
} tlrs_direct_solver;

/* sigma is in the job's unit. Not collective, like all that follow. */
tlrs_status tlrs_direct_make(tlrs_pool *pool, tlrs_direct_solver *direct, const tlrs_job *job,
                             double sigma, int64_t width, tlrs_error *err);

tlrs_status tlrs_factored_make(tlrs_pool *pool, const tlrs_direct_solver *direct,
                               tlrs_extent extent, tlrs_factored *factored, tlrs_error *err);

/* Loads and factors a slice, unless `factored` holds it already. `next` is as for
 * tlrs_reducer_look_ahead. */
tlrs_status tlrs_direct_factor(tlrs_direct_solver *direct, int64_t index,
                               const int64_t next[TLRS_MDD_FIELDS], tlrs_factored *factored,
                               tlrs_error *err);

/* Solves for the up-going traces[source][model.columns]; their projection stays in direct->data. */
tlrs_status tlrs_direct_solve(tlrs_direct_solver *direct, tlrs_factored *factored, tlrs_view traces,
                              tlrs_dense model, tlrs_error *err);

/* Reports a failure of the device, or else that the damping is too small unless `solved`. */
tlrs_status tlrs_direct_check(const tlrs_direct_solver *direct, const tlrs_factored *factored,
                              bool solved, tlrs_error *err);

/* For a dry run: the seconds that this process takes to factor all slices, and to solve with them
 * for `columns` right-hand sides each. Where that is 0, for as many as the slice has columns. The
 * first includes the work of reciprocity. */
tlrs_status tlrs_direct_time(const tlrs_direct_solver *direct, int64_t columns, double seconds[2],
                             tlrs_error *err);

#endif
