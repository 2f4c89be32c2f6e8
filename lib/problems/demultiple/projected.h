/* The Marchenko equations projected to the surface, with a window for each output time:
 *
 *     v- = W (d + R v+)        v+ = W R* v-
 *
 * The columns are [gather][time], and a solve corrects a guess. */
#ifndef TLRS_PROBLEMS_DEMULTIPLE_PROJECTED_H
#define TLRS_PROBLEMS_DEMULTIPLE_PROJECTED_H

#include "problems/demultiple/schedule.h"
#include "problems/marchenko/equations.h"

/* Its address must not change. */
typedef struct {
    tlrs_equations equations;
    int64_t times;
    tlrs_block data, plus, field; /* d, v+ and d + R v+ */
    tlrs_block work;
    float *ones, *from_last; /* [times][times]; they spread one column over a gather's */
    double *energy;          /* of W d, on the device */
} tlrs_projected;

/* Of the MDC, in a solve of this many iterations. */
static inline int64_t tlrs_projected_applications(tlrs_method method, int64_t iterations) {
    return tlrs_equations_columns(method) * (2 + 2 * iterations);
}

/* Not collective. */
tlrs_status tlrs_projected_make(tlrs_pool *pool, const tlrs_job *job, int64_t gathers,
                                const tlrs_schedule *schedule, tlrs_solver_settings settings,
                                tlrs_projected *projected, tlrs_error *err);

/* Takes one column for each gather, and guesses v+ = 0. The true R is `gain` times the MDC. */
void tlrs_projected_start(tlrs_projected *projected, const tlrs_schedule *schedule,
                          tlrs_block gathers, double gain);

/* Sets the window of one of this rank's traces; a count of 0 or less closes it. A taper of one
 * sample that ends on the sample outside makes it a step. */
static inline void tlrs_projected_set_window(const tlrs_projected *projected, int64_t trace,
                                             int64_t column, tlrs_span samples) {
    const double half = 0.5 * (double)(tlrs_max(0, samples.count) + 1);
    tlrs_window_set(&projected->equations.window, trace, column, (double)(samples.first - 1) + half,
                    half);
}

/* Collective over the job's group. Every column starts from its gather's last one of the solve
 * before, whose field must reach over the present windows. The new field covers `wanted`, which
 * starts where the schedule's does. */
tlrs_status tlrs_projected_solve(tlrs_projected *projected, tlrs_span wanted, tlrs_error *err);

#endif
