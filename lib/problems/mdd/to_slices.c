/* MDD to a file of slices. */
#include "problems/mdd/by_frequency.h"

static tlrs_status solve_frequency(void *state, tlrs_job *job, tlrs_error *err) {
    tlrs_by_frequency *work = state;
    tlrs_frequency_solver *solver = &work->solver;
    const tlrs_span frequency = tlrs_job_batch(job);
    const bool busy = frequency.count > 0;
    TLRS_TRY(tlrs_job_agree(job,
                            busy ? tlrs_frequency_begin(solver, frequency.first,
                                                        frequency.first + job->takers,
                                                        &solver->direct.current, err)
                                 : TLRS_OK,
                            err));
    for (int64_t first = 0; first < work->survey.sources.count; first += job->width) {
        const tlrs_span piece = {first, tlrs_min(job->width, work->survey.sources.count - first)};
        const float *values = NULL;
        TLRS_TRY(tlrs_job_agree(
            job,
            busy ? tlrs_by_frequency_answer(work, frequency.first, piece, &values, err) : TLRS_OK,
            err));
        TLRS_TRY(work->mdd.options->output
                     ? tlrs_job_write_rows(job, 0, piece, values, err)
                     : tlrs_device_check(job->device, &job->context->ranks, err));
    }
    tlrs_by_frequency_tally(work, job, tlrs_by_frequency_take(work));
    return TLRS_OK;
}

static tlrs_status finish(void *state, const tlrs_job *job, tlrs_error *err) {
    tlrs_parameter parameters[TLRS_MDD_PARAMETERS];
    tlrs_by_frequency_finish(state, job, parameters);
    return tlrs_sink_record(&job->sink, parameters, err);
}

tlrs_status tlrs_mdd_to_slices(const tlrs_context *context, tlrs_deconvolution shared,
                               tlrs_error *err) {
    static const tlrs_field fields[] = {{.name = "slices"}, {0}};
    tlrs_by_frequency work;
    tlrs_problem problem = tlrs_by_frequency_start(&work, shared);
    problem.steps.solve_batch = solve_frequency;
    problem.steps.finish = finish;
    problem.output = (tlrs_layout){.slices = &work.survey, .fields = fields};
    return tlrs_job_run(context, &work.options, &problem,
                        (tlrs_destination){.path = shared.options->output}, &shared.summary->job,
                        err);
}
