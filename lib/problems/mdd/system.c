#include "problems/mdd/system.h"

#include "mdc/to_spectrum.h"
#include "operator/columns.h"
#include "operator/trace_weights.h"

/* In periods of the median frequency: how long before the first arrival the mute starts to open,
 * and how long that takes. */
static const double MUTE_MARGIN = 1, MUTE_TAPER = 0.5;

static bool is_direct(const tlrs_mdd_system *system) {
    return system->mdd->options->solver == TLRS_MDD_DIRECT;
}

static bool needs_own_residuals(const tlrs_mdd_system *system) {
    return system->shape.held_out || tlrs_mdd_is_joint(system->mdd->options);
}

static bool limits_times(const tlrs_mdd_options *options) {
    return options->causal || options->mute > 0;
}

tlrs_core_use tlrs_mdd_core_use(const tlrs_mdd_options *options) {
    if (options->solver == TLRS_MDD_DIRECT) return TLRS_NO_DENSE_CORES;
    return limits_times(options) || options->reciprocal ? TLRS_DENSE_CORES : TLRS_ORTHONORMAL_CORES;
}

static double period_of(const tlrs_mdd_system *system) {
    return tlrs_mdd_period(system->mdd->down, 0.5, NULL);
}

static tlrs_span model_samples(const tlrs_mdd_system *system) {
    const tlrs_sampling *sampling = &system->mdd->down->survey.sampling;
    const int64_t early = system->mdd->options->causal
                              ? 0
                              : tlrs_min(sampling->nfft - sampling->nt,
                                         (int64_t)ceil(MUTE_MARGIN * period_of(system)));
    return (tlrs_span){-early, early + sampling->nt};
}

/* A window that is centred on the end of the record has only an opening. */
static void set_mute(const tlrs_mdd_system *system) {
    const tlrs_survey *survey = &system->mdd->down->survey;
    const tlrs_span traces = tlrs_own_traces(&system->job->loaded, TLRS_RECEIVERS);
    const double end = (double)survey->sampling.nt, margin = MUTE_MARGIN * period_of(system),
                 step = system->mdd->options->mute * survey->sampling.dt;
    for (int64_t trace = 0; trace < traces.count; trace++)
        for (int64_t c = 0; c < system->batch.count; c++) {
            const double *a = survey->receivers.xyz + 3 * (traces.first + trace),
                         *b = system->shape.items->stations.xyz + 3 * (system->batch.first + c),
                         arrival = hypot(hypot(a[0] - b[0], a[1] - b[1]), a[2] - b[2]) / step;
            tlrs_window_set(&system->mute, trace, c, end, end - (arrival - margin));
        }
    tlrs_window_upload(&system->mute);
}

static void measure(tlrs_mdd_system *system, int64_t iteration) {
    const int64_t iterations = system->solver.settings.iterations;
    double energies[TLRS_WIDEST_BLOCK];
    system->prediction->apply(system->prediction, (tlrs_call){.gain = -1,
                                                              .x = tlrs_mdd_response(system),
                                                              .y = system->misfit,
                                                              .add = system->up});
    if (system->held) tlrs_op_apply(system->held, system->misfit, system->misfit);
    tlrs_block_dot(&system->data, system->misfit, system->misfit, energies);
    for (int64_t c = 0; c < system->shape.width; c++) {
        const double residual =
            sqrt(tlrs_ratio(energies[c], system->held ? 1 : system->energies[c]));
        for (int64_t i = tlrs_max(0, iteration - 1); i < iterations; i++)
            system->history[c * iterations + i] = (float)residual;
        system->outcomes[c].residual = residual;
    }
    system->measured = iteration;
}

static void follow_iteration(void *state, int64_t iteration, double residual) {
    tlrs_mdd_system *system = state;
    if (needs_own_residuals(system)) measure(system, iteration);
    if (system->held) return;
    for (int64_t c = 0; c < system->shape.width; c++)
        residual = fmax(residual, tlrs_mdd_whole_residual(system, c, system->outcomes[c].residual));
    const double share = (double)iteration / (double)(system->solver.settings.iterations + 1);
    tlrs_job_report(system->job, share, residual);
}

/* Without S, the MDC takes the model in time itself, and keeps its fused paths. */
static tlrs_status make_prediction(tlrs_pool *pool, tlrs_mdd_system *system, tlrs_error *err) {
    const tlrs_mdd_options *options = system->mdd->options;
    const tlrs_loaded_kernel *down = &system->job->loaded;
    const int64_t width = system->shape.width;
    const bool in_time = limits_times(options), joint = tlrs_mdd_is_joint(options);
    system->data = tlrs_spectrum_space(down, TLRS_SOURCES, width);
    system->spectra = tlrs_spectrum_space(down, TLRS_RECEIVERS, width);
    system->model = in_time ? tlrs_time_space(down, TLRS_RECEIVERS, width, model_samples(system))
                            : system->spectra;
    const int64_t usual = in_time ? system->model.samples.count : system->shape.output_samples,
                  most = tlrs_max(usual, system->shape.output_samples);
    const tlrs_mdc_shape shape = {joint ? &system->spectra : &system->model, &system->data,
                                  .most_samples = most};
    TLRS_TRY(tlrs_mdc_make(pool, down, &shape, &system->mdc, err));
    system->transform = system->mdc.transform[TLRS_RECEIVERS];
    if (!system->transform && most > 0)
        TLRS_TRY(tlrs_kernel_transform(pool, down, TLRS_RECEIVERS, width, most, usual,
                                       &system->transform, err));
    const tlrs_op *factors[4] = {&system->mdc.op};
    size_t count = 1;
    if (joint) factors[count++] = tlrs_op_symmetric_part(pool, &system->spectra);
    if (joint && in_time)
        factors[count++] =
            tlrs_op_to_spectrum(pool, system->transform, &system->model, &system->spectra);
    if (options->mute > 0) {
        TLRS_TRY(tlrs_window_make(pool, &system->model, MUTE_TAPER * period_of(system), true,
                                  &system->mute, err));
        factors[count++] = &system->mute.op;
    }
    system->prediction = tlrs_op_chain(pool, factors, count);
    return tlrs_op_check(system->prediction, err);
}

/* Also gives the weights of the sources in the trial's solve. */
static tlrs_status split_sources(tlrs_pool *pool, tlrs_mdd_system *system, const double **weights,
                                 tlrs_error *err) {
    double *kept, *product;
    TLRS_ALLOC(pool, kept, system->data.traces, err);
    TLRS_ALLOC(pool, product, system->data.traces, err);
    for (int64_t s = 0; s < system->data.traces; s++) {
        kept[s] = 1 - system->shape.held_out[s];
        product[s] = kept[s] * (*weights ? (*weights)[s] : 1);
    }
    *weights = product;
    system->kept = tlrs_op_trace_weights(pool, &system->data, kept);
    system->held = tlrs_op_trace_weights(pool, &system->data, system->shape.held_out);
    TLRS_TRY(tlrs_op_check(system->kept, err));
    return tlrs_op_check(system->held, err);
}

static tlrs_status make_solver(tlrs_pool *pool, tlrs_mdd_system *system, tlrs_error *err) {
    const tlrs_deconvolution *mdd = system->mdd;
    const tlrs_regularisation *regularisation = &system->shape.regularisation;
    const double *weights = mdd->source_weights;
    if (system->shape.held_out) TLRS_TRY(split_sources(pool, system, &weights, err));
    if (is_direct(system)) {
        system->batches = (tlrs_direct_batches){
            .up = mdd->up,
            .trial_step = system->held ? tlrs_mdd_trial_step(mdd->down) : 0,
            .frequency.direct = tlrs_mdd_direct_solver(mdd, weights, regularisation->damp)};
        return tlrs_direct_batches_make(pool, &system->batches, system->job, &system->mdc.op,
                                        mdd->sigma.value, &system->solver, err);
    }
    const tlrs_op *op =
        system->kept ? TLRS_CHAIN(pool, system->kept, system->prediction) : system->prediction;
    if (tlrs_mdd_is_joint(mdd->options)) op = tlrs_op_joined(pool, op);
    if (op == &system->mdc.op && system->model.is_spectrum && system->mdc.product.phases.project) {
        tlrs_between_bases_make(&system->mdc.product, &system->data, &system->reduced);
        op = &system->reduced.cores;
    }
    TLRS_TRY(tlrs_op_check(op, err));
    const tlrs_solver_settings settings = {
        .method = mdd->options->solver == TLRS_MDD_CGLS ? TLRS_CGLS : TLRS_LSQR,
        .iterations = regularisation->iterations,
        .damp = regularisation->damp * mdd->sigma.value,
        .stop = mdd->options->stop,
        .gradient_is_given = !needs_own_residuals(system),
        .monitor = follow_iteration,
        .monitor_state = system};
    return tlrs_solver_make(pool, op, &settings, &system->solver, err);
}

tlrs_status tlrs_mdd_system_make(tlrs_pool *pool, const tlrs_deconvolution *mdd, tlrs_job *job,
                                 const tlrs_mdd_shape *shape, tlrs_mdd_system *system,
                                 tlrs_error *err) {
    *system = (tlrs_mdd_system){.mdd = mdd, .job = job, .shape = *shape};
    TLRS_TRY(make_prediction(pool, system, err));
    TLRS_TRY(make_solver(pool, system, err));
    TLRS_ALLOC(pool, system->scales, shape->width, err);
    TLRS_ALLOC(pool, system->outside, shape->width, err);
    system->history = system->solver.history;
    system->outcomes = system->solver.outcomes;
    if (tlrs_mdd_is_joint(mdd->options) || system->reduced.product)
        TLRS_TRY(tlrs_block_make(pool, &system->spectra, system->spectra.samples,
                                 &system->correlation, err));
    else if (system->model.is_spectrum)
        system->correlation = tlrs_block_in(&system->spectra, system->solver.gradient);
    else
        system->correlation = system->mdc.spectrum[TLRS_RECEIVERS];
    if (needs_own_residuals(system) || system->reduced.product) {
        TLRS_TRY(tlrs_block_make(pool, &system->data, system->data.samples, &system->up, err));
        TLRS_TRY(tlrs_block_make(pool, &system->data, system->data.samples, &system->misfit, err));
    }
    if (needs_own_residuals(system)) {
        TLRS_ALLOC(pool, system->energies, shape->width, err);
        TLRS_ALLOC(pool, system->outcomes, shape->width, err);
        TLRS_RESERVE(pool, system->history, shape->width * system->solver.settings.iterations, err);
    }
    return tlrs_upgoing_make(pool, mdd->up, job, shape->items, &system->data, err);
}

/* Reciprocity ties the columns together, so they take one scale. Without data, the kernel's norm
 * is a likely size from which to choose the output's type. */
static void settle_scales(const tlrs_mdd_system *system, tlrs_block up) {
    static const double zeros[TLRS_WIDEST_BLOCK];
    const bool reciprocal = system->mdd->options->reciprocal;
    double largest = 0, factors[TLRS_WIDEST_BLOCK];
    for (int64_t c = 0; c < system->shape.width; c++) largest = fmax(largest, system->scales[c]);
    for (int64_t c = 0; c < system->shape.width; c++) {
        factors[c] = tlrs_ratio(system->scales[c], largest);
        if (reciprocal) system->scales[c] = largest;
        if (system->scales[c] == 0) system->scales[c] = system->mdd->down->norm;
    }
    if (reciprocal) tlrs_block_combine(&system->data, factors, up, zeros, up, NULL);
}

static void load_between_bases(const tlrs_mdd_system *system) {
    const tlrs_solver *solver = &system->solver;
    tlrs_between_bases_load(&system->reduced, system->up, system->misfit, solver->rhs);
    tlrs_op_apply_adjoint(solver->op, tlrs_block_in(solver->op->range, solver->rhs),
                          tlrs_block_in(solver->op->domain, solver->gradient));
    tlrs_between_bases_expand(&system->reduced, solver->gradient, system->correlation);
}

tlrs_status tlrs_mdd_system_load(tlrs_mdd_system *system, const tlrs_span batches[2],
                                 tlrs_error *err) {
    const tlrs_block up =
        system->reduced.product ? system->up : tlrs_block_in(&system->data, system->solver.rhs);
    system->batch = batches[0];
    TLRS_TRY(tlrs_upgoing_load(system->mdd->up, batches, up, system->correlation.values,
                               system->scales, system->outside, err));
    settle_scales(system, up);
    if (system->mdd->options->mute > 0) set_mute(system);
    if (system->reduced.product) {
        load_between_bases(system);
        return TLRS_OK;
    }
    if (!needs_own_residuals(system)) {
        tlrs_op_apply_adjoint(system->prediction, up,
                              tlrs_block_in(&system->model, system->solver.gradient));
        return TLRS_OK;
    }
    TLRS_SUM(&system->data, system->up, {up, .gain = 1});
    tlrs_block_dot(&system->data, up, up, system->energies);
    if (system->kept)
        tlrs_op_apply(system->kept, up, up);
    else
        tlrs_op_apply_adjoint(&system->mdc.op, up, system->correlation);
    return TLRS_OK;
}

static tlrs_status run_solver(tlrs_mdd_system *system, tlrs_error *err) {
    const int64_t *receivers = system->shape.items->receiver;
    if (is_direct(system))
        return tlrs_direct_batches_run(&system->batches, &system->solver,
                                       receivers ? receivers + system->batch.first : NULL,
                                       system->batch.count, system->scales[0], err);
    const tlrs_status status =
        tlrs_job_agree(system->job, tlrs_solver_run(&system->solver, err), err);
    if (status != TLRS_ENUMERIC) return status;
    return TLRS_FAIL(err, status, "%s: %s; use {solver} lsqr, some {damp}, or a larger {stop}",
                     system->mdd->down->name, err->text);
}

tlrs_status tlrs_mdd_system_solve(tlrs_mdd_system *system, tlrs_error *err) {
    system->measured = 0;
    TLRS_TRY(run_solver(system, err));
    if (system->reduced.product)
        tlrs_between_bases_expand(&system->reduced, system->solver.solution,
                                  tlrs_mdd_response(system));
    if (needs_own_residuals(system) && system->measured == 0) measure(system, 0);
    for (int64_t c = 0; tlrs_mdd_is_joint(system->mdd->options) && c < system->shape.width; c++) {
        system->outcomes[c].iterations = system->solver.outcomes->iterations;
        system->outcomes[c].active = system->solver.outcomes->active;
    }
    if (system->mdd->options->mute > 0)
        tlrs_op_apply(&system->mute.op, tlrs_mdd_response(system), tlrs_mdd_response(system));
    return TLRS_OK;
}
