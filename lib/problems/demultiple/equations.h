/* The demultiple equations for a block of right-hand sides, each with a window of its own:
 *     v- = W (d + R v+)        v+ = W R* v-
 * A solve corrects a guess, and keeps every field only on the samples that the windows reach. */
#ifndef TLRS_PROBLEMS_DEMULTIPLE_EQUATIONS_H
#define TLRS_PROBLEMS_DEMULTIPLE_EQUATIONS_H

#include "backend/mix.h"
#include "problems/demultiple/schedule.h"

/* The columns are [gather][time]. It must not move. */
typedef struct {
    const tlrs_job *job;
    int64_t times;
    tlrs_window window;
    tlrs_span span; /* that holds the present windows */
    float gain;     /* R is this times the product */

    tlrs_block data, plus, field; /* d, v+ and d + R v+ */
    tlrs_solver solver;

    tlrs_product product;
    tlrs_transform *transform;
    float *spectrum[2], *work;
    float *table_host, *table; /* the windows' edges and centres */
    float *ones, *from_last;   /* [times][times]; they spread one column over a gather's */
    double *energy;
} tlrs_equations;

/* For one gather, which the job counts as one right-hand side. */
void tlrs_equations_add_needs(const tlrs_schedule *schedule, const tlrs_solver_settings *settings,
                              tlrs_job_needs *needs);

/* Of the MDC, in a solve of this many iterations. */
int64_t tlrs_equations_applications(tlrs_method method, int64_t iterations);

/* For job->width gathers of job->needs.solves_each times. Not collective. */
tlrs_status tlrs_equations_make(tlrs_pool *pool, const tlrs_job *job, const tlrs_schedule *schedule,
                                const tlrs_solver_settings *settings, tlrs_equations *equations,
                                tlrs_error *err);

/* Takes gathers[sample][trace][gather] on the device, from sample 0 on, and guesses v+ = 0. */
void tlrs_equations_start(tlrs_equations *equations, const tlrs_schedule *schedule,
                          const float *gathers, int64_t samples, double scale);

/* Sets the window of one of this rank's traces; a count of 0 or less closes it. */
void tlrs_equations_set_window(const tlrs_equations *equations, int64_t trace, int64_t column,
                               tlrs_span samples);

/* Puts the windows that were set to use. `span` holds them on every rank of the group. */
void tlrs_equations_use_windows(tlrs_equations *equations, tlrs_span span);

/* The rest is collective over the job's group. */

/* Every column starts from its gather's last one of the solve before, whose field must reach over
 * the present windows. The new field covers `wanted`, which starts where the schedule's does. */
tlrs_status tlrs_equations_solve(tlrs_equations *equations, tlrs_span wanted, tlrs_error *err);

/* |W R* W d| / |W d| in the first column. */
double tlrs_equations_reflectivity(tlrs_equations *equations);

#endif
