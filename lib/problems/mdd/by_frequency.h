/* The job that solves directly, each rank one frequency at a time. It is what slices and kernels
 * share as outputs, and the state of each starts with it. */
#ifndef TLRS_PROBLEMS_MDD_BY_FREQUENCY_H
#define TLRS_PROBLEMS_MDD_BY_FREQUENCY_H

#include "problems/mdd/diagnosis.h"
#include "problems/mdd/frequency.h"

/* Its address must not change. */
typedef struct {
    tlrs_deconvolution mdd;
    const tlrs_virtual_sources *listed;
    tlrs_survey survey; /* of the result */
    tlrs_job_options options;
    tlrs_frequency_solver solver;
    tlrs_time_probe probe;
    struct tlrs_frequency_tallies {
        double data, misfit, fallbacks;
        tlrs_regularisation regularisation; /* saved only where it is chosen */
    } tallies;
} tlrs_by_frequency;

/* Gives the problem without its output, `solve_batch` and `finish`. */
tlrs_problem tlrs_by_frequency_start(tlrs_by_frequency *work, tlrs_deconvolution shared);

/* Gives the answers for some of the listed virtual sources at the slice that has been begun, as
 * [virtual source][receiver] on the device. Ask once a slice for the probe's. Not collective. */
tlrs_status tlrs_by_frequency_answer(tlrs_by_frequency *work, int64_t index, tlrs_span piece,
                                     const float **values, tlrs_error *err);

typedef struct {
    double data, misfit, fallbacks;
} tlrs_slice_tally;

/* What this rank has solved since it last asked. */
tlrs_slice_tally tlrs_by_frequency_take(tlrs_by_frequency *work);

/* Collective. Adds what each rank gives to the tallies and the summary. */
void tlrs_by_frequency_tally(tlrs_by_frequency *work, const tlrs_job *job, tlrs_slice_tally own);

/* Collective. Gives the warnings, and fills a list of TLRS_MDD_PARAMETERS. */
void tlrs_by_frequency_finish(const tlrs_by_frequency *work, const tlrs_job *job,
                              tlrs_parameter *parameters);

/* The problem's own steps, for an output that adds to them. */
tlrs_set_up tlrs_by_frequency_make;
tlrs_status tlrs_by_frequency_estimate(void *state, const tlrs_job *job, tlrs_effort *effort,
                                       tlrs_error *err);

#endif
