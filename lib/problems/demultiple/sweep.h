/* Takes a batch of gathers through all their output times, a few consecutive ones at a step. The
 * steps of a gather do not depend on its batch, so neither does its answer beyond rounding. */
#ifndef TLRS_PROBLEMS_DEMULTIPLE_SWEEP_H
#define TLRS_PROBLEMS_DEMULTIPLE_SWEEP_H

#include "problems/demultiple/projected.h"

/* Over a batch's output times; the same on a group's ranks. */
typedef struct {
    int64_t iterations, unconverged, indefinite;
    double residual;
    double change; /* the largest |output - input| / |input| of a gather */
    double energy; /* of the outputs, without their scales */
} tlrs_sweep_outcome;

/* Its address must not change. */
typedef struct {
    const tlrs_job *job;
    const tlrs_schedule *schedule;
    tlrs_projected projected;
    tlrs_gather_loader loader;
    int64_t count;  /* of the gathers in use */
    float *delays;  /* [gather][station] */
    float *history; /* [gather][iteration]: the worst residual of any output time */
    tlrs_sweep_outcome outcome;
    bool silent; /* reports no progress */

    tlrs_trace_timing *timing; /* [gather][station] */
    tlrs_span *shifts;         /* [gather]: from the least to the most */
    double *stored_delay;
    float *result; /* as the loader's block, on the host */
    float *rows;   /* of the field, on their way there */
} tlrs_sweep;

/* Neither is collective. */
tlrs_status tlrs_sweep_make(tlrs_pool *pool, tlrs_job *job, const tlrs_gather_source *input,
                            int64_t width, const tlrs_schedule *schedule,
                            tlrs_solver_settings settings, tlrs_sweep *sweep, tlrs_error *err);
tlrs_status tlrs_sweep_load(tlrs_sweep *sweep, tlrs_span batch, tlrs_span next, tlrs_error *err);

/* The rest is collective over the job's group. */

/* May be called again with another scale. Divergence is TLRS_ENUMERIC. */
tlrs_status tlrs_sweep_run(tlrs_sweep *sweep, double scale, tlrs_error *err);

/* Replaces the loader's block with the output of the last run. */
void tlrs_sweep_deliver(const tlrs_sweep *sweep);

/* How much a pass through W R* weakens the first gather in its longest window, at a scale of 1. */
double tlrs_sweep_reflectivity(tlrs_sweep *sweep);

#endif
