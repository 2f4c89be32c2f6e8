/* What marchenko-invert and marchenko-image share: all but what they make of a solved batch. */
#ifndef TLRS_PROBLEMS_MARCHENKO_RUN_H
#define TLRS_PROBLEMS_MARCHENKO_RUN_H

#include "io/parameters.h"
#include "problems/marchenko/marchenko.h"
#include "problems/marchenko/scale_scan.h"
#include "problems/marchenko/supply.h"
#include "run/relay.h"
#include "survey/plane_waves.h"

enum { TLRS_MARCHENKO_PARAMETERS = 14 };

/* It must not move. */
typedef struct {
    const tlrs_context *context;
    const tlrs_marchenko_options *options;
    tlrs_marchenko_summary *summary;
    tlrs_kernel kernel;
    tlrs_relay relay; /* a point's arrival is seen only by the group that solves it */
    const tlrs_points *points;
    const tlrs_plane_waves *planes; /* NULL unless the points stand for such */
    tlrs_focusing_problem problem;
    tlrs_job_needs needs; /* the caller adds its own between opening and starting */
    tlrs_job job;
    tlrs_focusing focusing;
    tlrs_supply supply;
    bool turned; /* the batch now has the opposite tilts */
    tlrs_curve curve;
    struct {
        double residual, unconverged, indefinite;
        double strength;      /* the largest |f-| / |fd|, until it is beyond doubt */
        tlrs_scale_scan scan; /* so that a resumed job keeps its scale to the last bit */
    } tallies;
    tlrs_parameter parameters[TLRS_MARCHENKO_PARAMETERS];
} tlrs_marchenko_run;

/* All are collective over all ranks. */

/* Checks the inputs and settles the window. The first three members must be set. */
tlrs_status tlrs_marchenko_open(tlrs_pool *pool, tlrs_marchenko_run *run, tlrs_error *err);

/* The dry run, in place of all that follows. Each point gives this many floats of output. */
tlrs_status tlrs_marchenko_estimate(tlrs_pool *pool, const tlrs_marchenko_run *run,
                                    int64_t output_values, tlrs_error *err);

/* Loads the kernel and settles the scale. */
tlrs_status tlrs_marchenko_start(tlrs_pool *pool, tlrs_marchenko_run *run, tlrs_error *err);

/* Solves batch after batch. `use` is collective too, and applies the MDC `applications` times. */
tlrs_status tlrs_marchenko_rounds(tlrs_marchenko_run *run,
                                  tlrs_status (*use)(void *state, tlrs_error *err), void *state,
                                  int64_t applications, tlrs_error *err);

/* For `use`, once, where waves are tilted: solves the batch again with the opposite tilts. */
tlrs_status tlrs_marchenko_turn(tlrs_marchenko_run *run, tlrs_error *err);

/* Gives the last warnings, and fills run->parameters. */
void tlrs_marchenko_conclude(tlrs_marchenko_run *run);

#endif
