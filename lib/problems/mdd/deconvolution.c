#include "problems/mdd/deconvolution.h"

#include "problems/mdd/held_out.h"

double tlrs_mdd_period(const tlrs_kernel *kernel, double share, int64_t *index) {
    const tlrs_survey *survey = &kernel->survey;
    double left = 0;
    int64_t i = 0;
    for (int64_t k = 0; k < survey->bin_count; k++)
        left += share * pow(kernel->slices[k].norm / kernel->norm, 2);
    while (i + 1 < survey->bin_count && (left -= pow(kernel->slices[i].norm / kernel->norm, 2)) > 0)
        i++;
    if (index) *index = i;
    return (double)survey->sampling.nfft / (double)tlrs_max(1, survey->bins[i]);
}

tlrs_direct_solver tlrs_mdd_direct_solver(const tlrs_deconvolution *mdd,
                                          const double *source_weights, double damp) {
    return (tlrs_direct_solver){.down = mdd->down,
                                .extents = mdd->extents[TLRS_DOWNGOING],
                                .up.most = mdd->extents[TLRS_UPGOING].most,
                                .source_weights = source_weights,
                                .reciprocal = mdd->options->reciprocal,
                                .damp = damp};
}

tlrs_status tlrs_mdd_load(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    const tlrs_deconvolution *mdd = state;
    return tlrs_upgoing_assign(pool, mdd->up, job,
                               !tlrs_mdd_chooses(mdd->options) && !mdd->options->reciprocal, err);
}

static tlrs_status make_sigma(tlrs_pool *pool, tlrs_deconvolution *work, tlrs_job *job,
                              tlrs_error *err) {
    tlrs_space *spaces = work->sigma.spaces;
    for (int side = 0; side < 2; side++) spaces[side] = tlrs_spectrum_space(&job->loaded, side, 1);
    const tlrs_mdc_shape shape = {.domain = &spaces[TLRS_RECEIVERS],
                                  .range = &spaces[TLRS_SOURCES]};
    TLRS_TRY(tlrs_mdc_make(pool, &job->loaded, &shape, &work->sigma.mdc, err));
    TLRS_TRY(tlrs_solver_make(pool, &work->sigma.mdc.op,
                              &(tlrs_solver_settings){.method = TLRS_LSQR}, &work->sigma.solver,
                              err));
    /* The start depends on the bin and the receiver alone. */
    const int64_t size = 2 * shape.domain->traces, floats = tlrs_space_size(shape.domain);
    float *start;
    TLRS_ALLOC(pool, start, floats, err);
    if (pool->count) return TLRS_OK;
    for (int64_t i = 0; i < floats; i++) {
        const int64_t bin = work->down->survey.bins[job->loaded.slices[i / size]];
        start[i] = (float)tlrs_random_uniform(0, (uint64_t)(bin * size + i % size));
    }
    tlrs_device_transfer(job->device, work->sigma.solver.gradient, start,
                         floats * (int64_t)sizeof *start);
    return TLRS_OK;
}

/* A trial makes its own workspace, anew for each damping. */
tlrs_status tlrs_mdd_make_preliminary(tlrs_pool *pool, void *state, tlrs_job *job,
                                      tlrs_error *err) {
    tlrs_deconvolution *work = state;
    if (work->options->damp != 0) TLRS_TRY(make_sigma(pool, work, job, err));
    return pool->count && !work->regularisation->settled ? tlrs_held_out_count(pool, work, job, err)
                                                         : TLRS_OK;
}

tlrs_status tlrs_mdd_preliminary(void *state, tlrs_job *job, tlrs_error *err) {
    tlrs_deconvolution *work = state;
    const tlrs_mdd_options *options = work->options;
    if (options->damp != 0)
        TLRS_TRY(tlrs_job_agree(
            job,
            tlrs_operator_norm(&work->sigma.solver, &work->sigma.value, &work->applications, err),
            err));
    const double spare = job->spare_bytes;
    job->spare_bytes = 0;
    if (!work->regularisation->settled) TLRS_TRY(tlrs_held_out_choose(work, job, err));
    job->spare_bytes = spare;
    work->applications += work->regularisation->applications;
    if (options->iterations == TLRS_MDD_AUTO)
        tlrs_note(job->context, "held-out data chose {iterations} %lld",
                  (long long)work->regularisation->iterations);
    if (options->damp == TLRS_MDD_AUTO)
        tlrs_note(job->context, "held-out data chose {damp} %.3g", work->regularisation->damp);
    work->summary->damp = work->regularisation->damp;
    return TLRS_OK;
}

tlrs_parameter *tlrs_mdd_parameters(const tlrs_deconvolution *mdd, const tlrs_job *job,
                                    tlrs_parameter *list) {
    static const char *const solvers[] = {"lsqr", "cgls", "direct"};
    const tlrs_mdd_options *options = mdd->options;
    *list++ = (tlrs_parameter){"solver", .text = solvers[options->solver]};
    *list++ = (tlrs_parameter){"damp", .number = mdd->regularisation->damp};
    *list++ = (tlrs_parameter){"kernel_error", .number = mdd->down->error};
    *list++ = (tlrs_parameter){"reciprocal", .number = options->reciprocal};
    *list++ = (tlrs_parameter){"upside_down", .number = options->upside_down};
    if (options->damp != 0)
        *list++ = (tlrs_parameter){"sigma", .number = mdd->sigma.value * job->loaded.unit};
    *list = (tlrs_parameter){0};
    return list;
}
