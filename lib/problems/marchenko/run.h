/* What marchenko-invert and marchenko-image share: all but what they make of a solved batch. */
#ifndef TLRS_PROBLEMS_MARCHENKO_RUN_H
#define TLRS_PROBLEMS_MARCHENKO_RUN_H

#include "problems/check/shot_tests.h"
#include "problems/marchenko/aliasing.h"
#include "problems/marchenko/marchenko.h"
#include "problems/marchenko/scale_scan.h"
#include "run/rank_warnings.h"
#include "survey/plane_waves.h"

/* The state of both problems starts with this. Its address must not change. */
typedef struct {
    const tlrs_marchenko_options *options;
    tlrs_marchenko_summary *summary;
    tlrs_job *job;
    tlrs_kernel kernel;
    tlrs_c64 *source_filter;     /* for each of its frequencies; may be NULL */
    tlrs_rank_warnings warnings; /* A point's arrival is seen only by the group that solves it. */
    const tlrs_points *points;
    const tlrs_plane_waves *planes; /* NULL unless the points stand for such */
    tlrs_traveltimes *times;        /* NULL unless they are found for points */
    tlrs_focusing_shape shape;
    double arrival_seconds; /* that one thread takes for a point */
    tlrs_shot_tests tests;
    tlrs_aliasing aliasing;
    tlrs_point_scanner scanner;
    tlrs_focusing focusing;
    bool makes_image; /* It needs less of a solve, and a few points that diverge do not end it. */
    int64_t step, steps; /* the batch's place in the round's segments, and their greatest length */
    bool turned;         /* The batch now has the opposite tilts. */
    struct {
        double residual, unconverged, indefinite;
        double strength;      /* the largest |f-| / |fd|, until it is beyond doubt */
        tlrs_scale_scan scan; /* so that a resumed job keeps its scale to the last bit */
        double diverged;
        int64_t
            follows_curve; /* 0 if an earlier release began the job, and took a grid row by row */
    } tallies;
} tlrs_marchenko_run;

/* Of f- beside fd. Multiples are about its square, and so drown in the errors below this. */
#define TLRS_LEAST_STRENGTH 0.01

static inline int64_t tlrs_solves_a_batch(const tlrs_marchenko_run *run) {
    return run->shape.tilted ? 2 : 1;
}

/* Collective. Checks the inputs and settles the window; the run's first two members must be set.
 * Fills in the problem, but for its output and its steps `make` and `solve_batch`. */
tlrs_status tlrs_marchenko_open(tlrs_pool *pool, const tlrs_context *context,
                                tlrs_marchenko_run *run, tlrs_problem *problem, tlrs_error *err);

/* The first part of `make`. */
tlrs_status tlrs_marchenko_make(tlrs_pool *pool, tlrs_marchenko_run *run, tlrs_job *job,
                                tlrs_error *err);

/* The first part of `solve_batch`. The job's items are segments of points, and this solves those
 * that are `step` into them. All ranks take the steps from 0 up to run->steps, which the first one
 * sets.
 */
tlrs_status tlrs_marchenko_solve(tlrs_marchenko_run *run, int64_t step, tlrs_error *err);

/* Solves a batch of tilted waves again, with the opposite tilts. */
tlrs_status tlrs_marchenko_solve_turned(tlrs_marchenko_run *run, tlrs_error *err);

#endif
