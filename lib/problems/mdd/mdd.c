/* Checks the options, opens the inputs, and hands them to the form of output that was asked for. */
#include "io/text/table.h"
#include "problems/mdd/diagnosis.h"
#include "problems/mdd/held_out.h"
#include "problems/mdd/system.h"
#include "problems/mdd/upside_down.h"

static tlrs_status check_solver(const tlrs_mdd_options *options, tlrs_error *err) {
    if (options->solver != TLRS_MDD_DIRECT)
        return options->form == TLRS_MDD_GATHERS
                   ? TLRS_OK
                   : TLRS_FAIL(err, TLRS_EUSAGE,
                               "{to} %s needs a solver that takes one frequency at a time; add "
                               "{solver} direct and a {damp}",
                               options->form == TLRS_MDD_SLICES ? "slices" : "kernel");
    if (options->iterations == TLRS_MDD_AUTO)
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "{solver} direct takes no iterations; use {damp} auto in place of {iterations} auto");
    if (options->damp == 0)
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "{solver} direct needs a damping above 0; start with {damp} 0.03, or auto");
    if (options->causal || options->mute > 0)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s ties the frequencies together, and {solver} direct takes them "
                         "one at a time; leave out one of the two",
                         tlrs_spell(options->causal ? "{causal}" : "{mute}").text);
    return TLRS_OK;
}

static tlrs_status check_options(const tlrs_mdd_options *options, tlrs_error *err) {
    if (options->up.count == 0 && !options->upside_down)
        return TLRS_FAIL(err, TLRS_EUSAGE, "{up} is required; only {upside-down} does without it");
    if (options->upside_down && options->source_weights)
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "{upside-down} has no equation for each source that {source-weights} could "
            "weigh; import only the good shots instead");
    if (options->job.fields && options->form == TLRS_MDD_KERNEL)
        return TLRS_FAIL(err, TLRS_EUSAGE, "a kernel has no fields to choose; leave out {fields}");
    if (options->tolerance > 0 && options->form != TLRS_MDD_KERNEL)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{tol} is that of a compressed result; add {to} kernel, or leave it out");
    return check_solver(options, err);
}

static tlrs_status read_weights(tlrs_pool *pool, tlrs_deconvolution *work, tlrs_error *err) {
    const char *path = work->options->source_weights;
    double *weights, largest = 0;
    int64_t count;
    TLRS_TRY(tlrs_column_read(pool, path, &weights, &count, err));
    if (count != work->down->survey.sources.count)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has %lld weights but %s has %lld sources; give one a line, in the "
                         "order of its /source_xyz",
                         path, (long long)count, work->down->name,
                         (long long)work->down->survey.sources.count);
    for (int64_t s = 0; s < count; s++) {
        if (!(weights[s] >= 0) || isinf(weights[s]))
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: gives source %lld a weight of %g; use 0 to leave a source out, "
                             "and none below that",
                             path, (long long)s, weights[s]);
        largest = fmax(largest, weights[s]);
    }
    if (largest == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: gives every source a weight of 0; give the good ones 1", path);
    for (int64_t s = 0; s < count; s++) weights[s] /= largest;
    work->source_weights = weights;
    return TLRS_OK;
}

static tlrs_status check_form_of_input(const tlrs_deconvolution *work, tlrs_error *err) {
    const tlrs_mdd_options *options = work->options;
    const int64_t receivers = work->down->survey.receivers.count;
    const bool gathers = !tlrs_upgoing_as_slices(work->up).survey;
    if (tlrs_mdd_is_joint(options) && receivers > TLRS_WIDEST_BLOCK)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: has %lld virtual sources, and an iterative solve with {reciprocal} holds "
            "all at once, up to %d; use {solver} direct and a {damp}",
            work->down->name, (long long)receivers, TLRS_WIDEST_BLOCK);
    if (gathers && options->form != TLRS_MDD_GATHERS)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: holds gathers, and {to} %s reads one frequency at a time; turn "
                         "them into slices with seis-import, or leave out {to}",
                         tlrs_upgoing_name(work->up),
                         options->form == TLRS_MDD_SLICES ? "slices" : "kernel");
    if (gathers && options->reciprocal && options->solver == TLRS_MDD_DIRECT)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: holds gathers, and {solver} direct with {reciprocal} reads one "
                         "frequency at a time; turn "
                         "them into slices with seis-import, or use {solver} lsqr",
                         tlrs_upgoing_name(work->up));
    return TLRS_OK;
}

static tlrs_status open_inputs(tlrs_pool *pool, const tlrs_context *context,
                               tlrs_deconvolution *work, tlrs_error *err) {
    const tlrs_mdd_options *options = work->options;
    tlrs_upgoing_request up = {.paths = options->up,
                               .dialect = &options->dialect,
                               .list = options->virtual_sources,
                               .every_receiver = options->reciprocal};
    tlrs_kernel *down;
    TLRS_ALLOC(pool, down, 1, err);
    TLRS_TRY(tlrs_kernel_open(pool, options->down, false, down, err));
    if (down->norm == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: is zero at every frequency; compress slices that hold data",
                         down->name);
    work->down = down;
    if (options->upside_down && options->up.count > 0)
        tlrs_note(context, "%s: is not read, since {upside-down} needs only the down-going field",
                  options->up.items[0]);
    if (options->upside_down)
        TLRS_TRY(tlrs_upside_down(pool, context, down, &work->down, &up.values, err));
    if (options->source_weights) TLRS_TRY(read_weights(pool, work, err));
    up.source_weights = work->source_weights;
    TLRS_TRY(tlrs_upgoing_open(pool, context, &up, work->down, &work->up, err));
    TLRS_TRY(check_form_of_input(work, err));
    return context->ranks.rank == 0 ? tlrs_warn_of_sparse_receivers(context, work, err) : TLRS_OK;
}

static tlrs_status run(tlrs_pool *pool, const tlrs_context *context, tlrs_deconvolution *work,
                       tlrs_error *err) {
    static tlrs_mdd_output *const outputs[] = {tlrs_mdd_to_gathers, tlrs_mdd_to_slices,
                                               tlrs_mdd_to_kernel};
    const tlrs_mdd_options *options = work->options;
    tlrs_job_start_driver(pool, context, &options->job);
    TLRS_TRY(tlrs_agree(&context->ranks, open_inputs(pool, context, work, err), err));
    const tlrs_kernel *up = tlrs_upgoing_as_slices(work->up).kernel;
    if (options->solver == TLRS_MDD_DIRECT) {
        TLRS_TRY(tlrs_extents_find(pool, context, work->down, &work->extents[TLRS_DOWNGOING], err));
        if (up && (options->reciprocal || options->form != TLRS_MDD_GATHERS))
            TLRS_TRY(tlrs_extents_find(pool, context, up, &work->extents[TLRS_UPGOING], err));
    }
    TLRS_TRY(outputs[options->form](context, *work, err));
    if (context->estimate && options->upside_down)
        context->estimate->memory += tlrs_upside_down_bytes(work->down);
    return TLRS_OK;
}

tlrs_status tlrs_mdd(const tlrs_context *context, const tlrs_mdd_options *options,
                     tlrs_mdd_summary *summary, tlrs_error *err) {
    TLRS_TRY(check_options(options, err));
    tlrs_pool pool = {0};
    tlrs_regularisation start = {
        .damp = options->damp == TLRS_MDD_AUTO ? TLRS_LEAST_AUTO_DAMP : options->damp,
        .iterations = options->solver == TLRS_MDD_DIRECT     ? 1
                      : options->iterations == TLRS_MDD_AUTO ? TLRS_MOST_AUTO_ITERATIONS
                                                             : options->iterations,
        .settled = !tlrs_mdd_chooses(options)};
    tlrs_deconvolution work = {.options = options, .summary = summary, .regularisation = &start};
    return tlrs_pool_finish(&pool, run(&pool, context, &work, err));
}
