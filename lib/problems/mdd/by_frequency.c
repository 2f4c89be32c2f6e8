#include "problems/mdd/by_frequency.h"

#include "problems/mdd/held_out.h"

tlrs_status tlrs_by_frequency_make(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    tlrs_by_frequency *work = state;
    const tlrs_deconvolution *mdd = &work->mdd;
    work->solver = (tlrs_frequency_solver){
        .direct = tlrs_mdd_direct_solver(mdd, mdd->source_weights, mdd->regularisation->damp)};
    TLRS_TRY(tlrs_time_probe_make(pool, &work->survey, &work->probe, err));
    return tlrs_frequency_make(pool, &work->solver, mdd->up, job, mdd->sigma.value, job->width,
                               err);
}

tlrs_status tlrs_by_frequency_answer(tlrs_by_frequency *work, int64_t index, tlrs_span piece,
                                     const float **values, tlrs_error *err) {
    tlrs_frequency_solver *solver = &work->solver;
    const tlrs_dense result =
        tlrs_dense_at(solver->field.device, work->survey.receivers.count, piece.count);
    *values = result.at;
    TLRS_TRY(tlrs_frequency_answer(solver, work->listed->receiver + piece.first, piece.count,
                                   1 / solver->direct.job->loaded.unit, tlrs_view_of(result), err));
    const int64_t probed = work->probe.source - piece.first;
    if (probed < 0 || probed >= piece.count || !work->mdd.options->output) return TLRS_OK;
    tlrs_device_transfer(solver->direct.job->device, work->probe.answer,
                         tlrs_dense_columns(result, probed, 1).at,
                         result.rows * (int64_t)sizeof(tlrs_c32));
    tlrs_time_probe_add(&work->probe, index);
    return TLRS_OK;
}

tlrs_slice_tally tlrs_by_frequency_take(tlrs_by_frequency *work) {
    tlrs_frequency_solver *solver = &work->solver;
    const tlrs_slice_tally own = {solver->energies[0], solver->energies[1],
                                  (double)solver->direct.refiner.fallbacks};
    solver->energies[0] = solver->energies[1] = 0;
    solver->direct.refiner.fallbacks = 0;
    return own;
}

void tlrs_by_frequency_tally(tlrs_by_frequency *work, const tlrs_job *job, tlrs_slice_tally own) {
    double sums[] = {own.data, own.misfit, own.fallbacks};
    tlrs_ranks_sum(&job->context->ranks, sums, 3);
    work->tallies.data += sums[0];
    work->tallies.misfit += sums[1];
    work->tallies.fallbacks += sums[2];
    job->summary->iterations = 1;
    job->summary->applications = work->mdd.applications;
    job->summary->residual = sqrt(tlrs_ratio(fmax(0, work->tallies.misfit), work->tallies.data));
}

void tlrs_by_frequency_finish(const tlrs_by_frequency *work, const tlrs_job *job,
                              tlrs_parameter *parameters) {
    work->mdd.summary->fallbacks = (int64_t)work->tallies.fallbacks;
    tlrs_warn_of_symptoms(
        job->context, &work->mdd,
        (tlrs_symptoms){.count = 1,
                        .recorded = tlrs_time_probe_recorded(&work->probe, &job->context->ranks),
                        .misfit = pow(job->summary->residual, 2)});
    parameters[0] = (tlrs_parameter){"residual", .number = job->summary->residual};
    tlrs_mdd_parameters(&work->mdd, job, parameters + 1);
}

tlrs_status tlrs_by_frequency_estimate(void *state, const tlrs_job *job, tlrs_effort *effort,
                                       tlrs_error *err) {
    const tlrs_by_frequency *work = state;
    const bool all_at_once = work->solver.slices.kernel && !work->mdd.options->reciprocal;
    double seconds[2], products, factors;
    tlrs_held_out_effort(&work->mdd, &products, &factors);
    TLRS_TRY(tlrs_direct_time(&work->solver.direct, all_at_once ? 0 : work->survey.sources.count,
                              seconds, err));
    effort->other_seconds = ((1 + factors) * seconds[0] + 1.5 * seconds[1]) /
                            (double)tlrs_min(job->takers, work->survey.bin_count);
    return TLRS_OK;
}

/* Only trials load the up-going field as batches. */
tlrs_problem tlrs_by_frequency_start(tlrs_by_frequency *work, tlrs_deconvolution shared) {
    const bool chooses = tlrs_mdd_chooses(shared.options);
    *work = (tlrs_by_frequency){.mdd = shared,
                                .listed = tlrs_upgoing_listed(shared.up),
                                .survey = shared.down->survey,
                                .options = shared.options->job,
                                .tallies.regularisation = *shared.regularisation};
    work->mdd.regularisation = &work->tallies.regularisation;
    work->survey.sources = work->listed->stations;
    work->options.groups = 1;
    const int64_t solved = shared.options->reciprocal ? work->survey.receivers.count : 0;
    return (tlrs_problem){.steps = {.load = chooses ? tlrs_mdd_load : NULL,
                                    .make_preliminary = tlrs_mdd_make_preliminary,
                                    .preliminary = tlrs_mdd_preliminary,
                                    .make = tlrs_by_frequency_make,
                                    .estimate = tlrs_by_frequency_estimate},
                          .state = work,
                          .kernel = shared.down,
                          .source_weights = shared.source_weights,
                          .other_kernel_bytes = chooses ? tlrs_upgoing_kernel_bytes(shared.up) : 0,
                          .needs_fp32_accuracy = chooses,
                          .cores = TLRS_NO_DENSE_CORES,
                          .total = work->survey.bin_count,
                          .unit = "frequencies",
                          .item_columns = tlrs_max(tlrs_max(work->survey.sources.count, solved),
                                                   shared.extents[TLRS_UPGOING].most.size[1]),
                          .tallies = &work->tallies,
                          .tally_bytes =
                              chooses ? sizeof work->tallies
                                      : offsetof(struct tlrs_frequency_tallies, regularisation)};
}
