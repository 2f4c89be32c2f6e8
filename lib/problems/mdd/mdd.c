#include "problems/mdd/deconvolution.h"

tlrs_status tlrs_sigma_make(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    tlrs_deconvolution *work = state;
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

tlrs_status tlrs_sigma_find(void *state, tlrs_job *job, tlrs_error *err) {
    (void)job;
    tlrs_deconvolution *work = state;
    return tlrs_operator_norm(&work->sigma.solver, &work->sigma.value, &work->sigma.applications,
                              err);
}

static tlrs_status check_options(const tlrs_mdd_options *options, tlrs_error *err) {
    const bool direct = options->solver == TLRS_MDD_DIRECT;
    if (direct && options->damp <= 0)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{solver} direct needs a damping above 0; start with {damp} 0.03");
    if (direct && options->causal)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{causal} ties the frequencies together, and {solver} direct takes them "
                         "one at a time; leave out one of the two");
    if (!direct && options->form == TLRS_MDD_SLICES)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{to} slices needs a solver that takes one frequency at a time; add "
                         "{solver} direct and a {damp}");
    return TLRS_OK;
}

static tlrs_status open_inputs(tlrs_pool *pool, const tlrs_context *context,
                               const tlrs_mdd_options *options, tlrs_kernel *down,
                               tlrs_upgoing **up, tlrs_error *err) {
    TLRS_TRY(tlrs_kernel_open(pool, options->down, false, down, err));
    if (down->norm == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: is zero at every frequency; compress slices that hold data",
                         down->name);
    return tlrs_upgoing_open(pool, context, options->up, &options->dialect,
                             options->virtual_sources, down, up, err);
}

tlrs_status tlrs_mdd(const tlrs_context *context, const tlrs_mdd_options *options,
                     tlrs_mdd_summary *summary, tlrs_error *err) {
    TLRS_TRY(check_options(options, err));
    tlrs_pool pool = {0};
    tlrs_kernel down;
    tlrs_deconvolution work = {.options = options, .summary = summary, .down = &down};
    tlrs_status status = tlrs_agree(
        &context->ranks, open_inputs(&pool, context, options, &down, &work.up, err), err);
    if (status == TLRS_OK)
        status = options->form == TLRS_MDD_SLICES ? tlrs_mdd_to_slices(&pool, context, work, err)
                                                  : tlrs_mdd_to_gathers(&pool, context, work, err);
    return tlrs_pool_finish(&pool, status);
}
