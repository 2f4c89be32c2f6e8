/* The data stay in the frequency domain, where norms are the same as in time. So does the model
 * unless it must be causal, and an iteration then needs no transform and no message but its sums.
 */
#include "problems/mdd/mdd.h"

#include "problems/mdd/direct_batches.h"
#include "problems/mdd/direct_slices.h"
#include "problems/mdd/sigma.h"
#include "run/dry_run.h"
#include "run/gather_output.h"

typedef struct {
    tlrs_product product;
    tlrs_transform *causal; /* NULL if the model is a spectrum */
    tlrs_span samples;
    float *spectrum;
} convolver;

typedef struct {
    const tlrs_mdd_options *options;
    tlrs_kernel down;
    tlrs_upgoing *up;
    tlrs_gather_output output;
    tlrs_span samples; /* of the output */
    tlrs_job job;
    tlrs_transform *transform;
    convolver convolver;
    tlrs_operator op;
    tlrs_solver solver;
    tlrs_direct_batches batches;
    float *time;
    double *data_scale, *outside, *scales;
    double sigma;
    int64_t other_applications;
    struct {
        double residual, silent, fallbacks;
    } tallies;
} deconvolution;

static bool is_direct(const deconvolution *work) {
    return work->options->solver == TLRS_MDD_DIRECT;
}

static void apply(void *state, bool adjoint, const float *x, float *y) {
    const convolver *k = state;
    if (k->causal && !adjoint) tlrs_transform_to_spectrum(k->causal, k->samples, x, k->spectrum);
    k->product.apply(&k->product, (tlrs_product_mode){adjoint, 0},
                     k->causal && !adjoint ? k->spectrum : x,
                     k->causal && adjoint ? k->spectrum : y);
    if (k->causal && adjoint) tlrs_transform_to_time(k->causal, k->samples, k->spectrum, y);
}

static void round_trip(void *state, const double *a, const float *x, const double *b, float *u,
                       float *y) {
    const convolver *k = state;
    if (k->causal) tlrs_transform_to_spectrum(k->causal, k->samples, x, k->spectrum);
    k->product.round_trip(&k->product, a, k->causal ? k->spectrum : x, b, u,
                          k->causal ? k->spectrum : y);
    if (k->causal) tlrs_transform_to_time(k->causal, k->samples, k->spectrum, y);
}

static void update(void *state, bool adjoint, const double *a, const float *x, const double *b,
                   float *y, double *energy) {
    const convolver *k = state;
    k->product.update(&k->product, (tlrs_product_mode){adjoint, 0}, a, x, b, y, energy);
}

static tlrs_operator operator_of(const tlrs_job *job, convolver *k) {
    const tlrs_survey *survey = &job->needs.kernel->survey;
    return (tlrs_operator){
        .device = job->device,
        .ranks = &job->group,
        .width = k->product.width,
        .apply = apply,
        .state = k,
        .round_trip = k->product.round_trip ? round_trip : NULL,
        .update = k->product.update && !k->causal ? update : NULL,
        .range_rows = tlrs_job_spectrum_rows(job, survey->sources.count),
        .domain_rows = k->causal
                           ? k->samples.count * tlrs_job_traces(job, survey->receivers.count).count
                           : tlrs_job_spectrum_rows(job, survey->receivers.count)};
}

/* The solver knows only the part of the data inside the kernel's band. */
static double whole_residual(double inside, double outside_energy) {
    return sqrt(inside * inside * (1 - outside_energy) + outside_energy);
}

static double worst_residual(const deconvolution *work) {
    double worst = 0;
    for (int64_t c = 0; c < work->job.width; c++)
        worst = fmax(worst, whole_residual(work->solver.outcomes[c].residual, work->outside[c]));
    return worst;
}

static void show_iteration(void *state, int64_t iteration, double residual) {
    (void)residual;
    const deconvolution *work = state;
    tlrs_job_report(&work->job, (double)iteration / (double)(work->options->iterations + 1),
                    worst_residual(work));
}

static tlrs_solver_settings settings_of(deconvolution *work) {
    const tlrs_mdd_options *options = work->options;
    return (tlrs_solver_settings){.method =
                                      options->solver == TLRS_MDD_CGLS ? TLRS_CGLS : TLRS_LSQR,
                                  .iterations = options->iterations,
                                  .damp = options->damp * work->sigma,
                                  .stop = options->stop,
                                  .monitor = show_iteration,
                                  .monitor_state = work};
}

static double direct_bytes(const void *state, const tlrs_device *device, int64_t width) {
    return tlrs_direct_bytes(state, device, width);
}

static tlrs_job_needs needs_of(deconvolution *work) {
    const tlrs_survey *survey = &work->down.survey;
    const int64_t sources = survey->sources.count, receivers = survey->receivers.count;
    const tlrs_solver_settings settings = settings_of(work);
    const int64_t models = tlrs_solver_domain_blocks(&settings);
    tlrs_job_needs needs = {
        .kernel = &work->down,
        .total = tlrs_upgoing_virtual_sources(work->up)->count,
        .unit = "virtual sources",
        .sensitive = true,
        .tallies = &work->tallies,
        .tally_bytes = sizeof work->tallies,
        .longest_trace = work->samples.count,
        .output_fields = 2,
        .device = {tlrs_solver_range_blocks(&settings) * sources, work->samples.count * receivers}};
    needs.device.spectrum_traces +=
        work->options->causal ? receivers : models * receivers - tlrs_min(sources, receivers);
    if (work->options->causal)
        needs.device.time_samples += models * survey->sampling.nt * receivers;
    if (is_direct(work)) {
        needs.device.spectrum_traces = 2 * sources + receivers;
        needs.workspace = direct_bytes;
        needs.workspace_state = &work->batches.direct;
        needs.welcome_bytes = tlrs_direct_batches_kept_bytes(&work->batches.direct);
    }
    tlrs_upgoing_add_needs(work->up, &needs);
    return needs;
}

/* Every group would factor every slice, so the direct solver has as few as keep the ranks busy. */
static tlrs_job_options job_options_of(const deconvolution *work, int64_t ranks) {
    tlrs_job_options options = work->options->job;
    if (is_direct(work) && options.groups == 0)
        options.groups = tlrs_max(1, ranks / work->down.survey.bin_count);
    return options;
}

static tlrs_status make_workspace(tlrs_pool *pool, deconvolution *work, tlrs_error *err) {
    tlrs_job *job = &work->job;
    const tlrs_survey *survey = &work->down.survey;
    const int64_t receivers = survey->receivers.count, width = job->width,
                  my_receivers = tlrs_job_traces(job, receivers).count;
    convolver *k = &work->convolver;
    TLRS_TRY(tlrs_gather_output_prepare(&work->output, job, err));
    TLRS_TRY(tlrs_upgoing_prepare(pool, work->up, job, err));
    TLRS_TRY(tlrs_product_make(pool, &job->packed, width, &k->product, err));
    TLRS_TRY(tlrs_job_transform(pool, job, receivers, width, work->samples.count,
                                work->options->causal ? survey->sampling.nt : work->samples.count,
                                &work->transform, err));
    if (work->options->causal) {
        k->causal = work->transform;
        k->samples = (tlrs_span){0, survey->sampling.nt};
        TLRS_DEVICE_ALLOC(pool, job->device, k->spectrum,
                          tlrs_job_spectrum_rows(job, receivers) * width, err);
    }
    work->op = operator_of(job, k);
    tlrs_solver_settings settings = settings_of(work);
    settings.stepper = tlrs_stepper_for(job->device);
    TLRS_TRY(is_direct(work) ? tlrs_direct_batches_make(pool, &work->batches, job, work->sigma,
                                                        &work->solver, err)
                             : tlrs_solver_make(pool, &work->op, &settings, &work->solver, err));
    TLRS_DEVICE_ALLOC(pool, job->device, work->time, work->samples.count * my_receivers * width,
                      err);
    TLRS_ALLOC(pool, work->data_scale, width, err);
    TLRS_ALLOC(pool, work->outside, width, err);
    TLRS_ALLOC(pool, work->scales, width, err);
    return TLRS_OK;
}

static tlrs_status write_time(deconvolution *work, const tlrs_field *field, double factor,
                              tlrs_error *err) {
    for (int64_t c = 0; c < work->job.width; c++) work->scales[c] = factor * work->data_scale[c];
    return tlrs_gather_output_traces(&work->output, &work->job, field, work->samples.count,
                                     work->time, work->scales, err);
}

static void solution_to_time(const deconvolution *work) {
    const tlrs_job *job = &work->job;
    tlrs_device *device = job->device;
    if (!work->options->causal) {
        tlrs_transform_to_time(work->transform, work->samples, work->solver.solution, work->time);
        return;
    }
    const int64_t acausal = -work->samples.first *
                            tlrs_job_traces(job, work->down.survey.receivers.count).count *
                            job->width;
    device->ops->zero(device, work->time, acausal * (int64_t)sizeof(float));
    tlrs_device_copy(device, work->time + acausal, work->solver.solution,
                     work->op.domain_rows * job->width * (int64_t)sizeof(float));
}

static tlrs_status iterate(deconvolution *work, tlrs_error *err) {
    const tlrs_status status =
        tlrs_job_agree(&work->job, tlrs_solver_run(&work->solver, &work->op, err), err);
    if (status != TLRS_ENUMERIC) return status;
    return TLRS_FAIL(err, status, "%s: %s; use {solver} lsqr, some {damp}, or a larger {stop}",
                     work->down.name, err->text);
}

static tlrs_status solve(deconvolution *work, tlrs_job_summary *summary, tlrs_error *err) {
    tlrs_solver *solver = &work->solver;
    const tlrs_job *job = &work->job;
    TLRS_TRY(is_direct(work) ? tlrs_direct_batches_run(&work->batches, &work->op, solver, err)
                             : iterate(work, err));
    tlrs_job_tally(job, solver, work->other_applications + (is_direct(work) ? 0 : 1), summary);
    double silent = 0;
    for (int64_t c = 0; c < tlrs_job_batch(job).count; c++) {
        float *history = solver->history + c * solver->settings.iterations;
        for (int64_t i = 0; i < solver->settings.iterations; i++)
            history[i] = (float)whole_residual(history[i], work->outside[c]);
        silent += job->group.rank == 0 && solver->outcomes[c].iterations == 0;
    }
    work->tallies.residual = fmax(work->tallies.residual, worst_residual(work));
    tlrs_ranks_max(&job->context->ranks, &work->tallies.residual, 1);
    tlrs_ranks_sum(&job->context->ranks, &silent, 1);
    work->tallies.silent += silent;
    double fallbacks = (double)work->batches.direct.refiner.fallbacks;
    tlrs_ranks_sum(&job->context->ranks, &fallbacks, 1);
    work->tallies.fallbacks += fallbacks;
    work->batches.direct.refiner.fallbacks = 0;
    return TLRS_OK;
}

static tlrs_status run_round(deconvolution *work, tlrs_job_summary *summary, tlrs_error *err) {
    static const tlrs_field result = {
        .name = "data", .description = "reflection response from each virtual source"};
    static const tlrs_field adjoint = {
        .name = "adjoint", .description = "correlation of the down-going with the up-going field"};
    const tlrs_job *job = &work->job;
    tlrs_solver *solver = &work->solver;
    float *correlation = work->options->causal ? work->convolver.spectrum : solver->gradient;
    TLRS_TRY(tlrs_upgoing_load(work->up, solver->rhs, correlation, work->data_scale, work->outside,
                               err));

    double start = tlrs_job_clock(job);
    apply(&work->convolver, true, solver->rhs, solver->gradient);
    tlrs_transform_to_time(work->transform, work->samples, correlation, work->time);
    job->device->ops->wait(job->device);
    summary->solve_seconds += tlrs_job_clock(job) - start;
    TLRS_TRY(write_time(work, &adjoint, job->unit, err));

    start = tlrs_job_clock(job);
    TLRS_TRY(solve(work, summary, err));
    solution_to_time(work);
    job->device->ops->wait(job->device);
    summary->solve_seconds += tlrs_job_clock(job) - start;
    TLRS_TRY(write_time(work, &result, 1 / job->unit, err));
    return tlrs_gather_output_history(&work->output, job, solver, err);
}

static tlrs_status open_inputs(tlrs_pool *pool, const tlrs_context *context, deconvolution *work,
                               tlrs_error *err) {
    const tlrs_mdd_options *options = work->options;
    TLRS_TRY(tlrs_kernel_open(pool, options->down, false, &work->down, err));
    if (work->down.norm == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: is zero at every frequency; compress slices that hold data",
                         work->down.name);
    const int64_t nt = work->down.survey.sampling.nt;
    work->samples = options->two_sided ? (tlrs_span){1 - nt, 2 * nt - 1} : (tlrs_span){0, nt};
    return tlrs_upgoing_open(pool, context, options->up, &options->dialect,
                             options->virtual_sources, &work->down, &work->up, err);
}

static tlrs_status finish(const tlrs_context *context, deconvolution *work,
                          tlrs_mdd_summary *summary, tlrs_error *err) {
    const tlrs_mdd_options *options = work->options;
    static const char *const solvers[] = {"lsqr", "cgls", "direct"};
    const double silent = work->tallies.silent;
    summary->fallbacks = (int64_t)work->tallies.fallbacks;
    summary->job.solve_seconds -= work->batches.direct.read_seconds;
    summary->residual = work->tallies.residual;
    if (silent > 0)
        tlrs_warn(context,
                  "%s: %.0f virtual source(s) have no data that the kernel can explain, so their "
                  "result is zero",
                  options->up.items[0], silent);
    const tlrs_parameter parameters[] = {
        {"solver", .text = solvers[options->solver]},
        {"iterations", .number = (double)work->solver.settings.iterations},
        {"stop", .number = options->stop},
        {"damp", .number = options->damp},
        {"causal", .number = options->causal},
        {"kernel_error", .number = work->down.error},
        {options->damp > 0 ? "sigma" : NULL, .number = work->sigma * work->job.unit},
        {0}};
    return tlrs_gather_output_commit(&work->output, context, parameters, err);
}

static tlrs_status dry_run(tlrs_pool *pool, const tlrs_context *context, deconvolution *work,
                           tlrs_error *err) {
    const tlrs_job_options options = job_options_of(work, context->estimate->ranks);
    const int64_t iterations = is_direct(work) ? 1 : work->options->iterations,
                  samples = work->samples.count;
    const tlrs_job_needs needs = needs_of(work);
    const tlrs_job_effort effort = {
        .iterations = is_direct(work) ? 0 : iterations,
        .products = 2 * iterations + 1,
        .transforms = 2 + (work->options->causal ? 2 * iterations : 0),
        .samples = samples,
        .output_values = 2 * samples * work->down.survey.receivers.count + iterations};
    TLRS_TRY(tlrs_job_estimate(pool, context, &options, &needs, effort, err));
    return is_direct(work)
               ? tlrs_direct_batches_estimate(context, &work->batches.direct, needs.total, err)
               : TLRS_OK;
}

static tlrs_status run(tlrs_pool *pool, const tlrs_context *context, deconvolution *work,
                       tlrs_mdd_summary *summary, tlrs_error *err) {
    const tlrs_survey *survey = &work->down.survey;
    tlrs_job *job = &work->job;
    TLRS_TRY(tlrs_agree(&context->ranks, open_inputs(pool, context, work, err), err));
    if (work->options->form == TLRS_MDD_SLICES)
        return tlrs_mdd_to_slices(pool, context, work->options, &work->down, work->up, summary,
                                  err);
    work->batches.direct = (tlrs_direct_solver){.down = &work->down, .damp = work->options->damp};
    if (is_direct(work))
        TLRS_TRY(tlrs_extents_find(pool, context, &work->down, &work->batches.direct.extents, err));
    if (context->estimate) return dry_run(pool, context, work, err);
    const tlrs_gather_axes axes = {.gathers = *tlrs_upgoing_virtual_sources(work->up),
                                   .traces = survey->receivers,
                                   .dt = survey->sampling.dt,
                                   .start_time = (double)work->samples.first * survey->sampling.dt,
                                   .sample_count = work->samples.count};
    TLRS_TRY(
        tlrs_gather_output_create(pool, context, work->options->output, &axes, &work->output, err));
    const tlrs_job_needs needs = needs_of(work);
    const tlrs_job_options options = job_options_of(work, context->ranks.size);
    TLRS_TRY(tlrs_job_start(pool, context, &options, &needs, job, &summary->job, err));
    if (work->options->damp > 0)
        TLRS_TRY(tlrs_mdd_sigma(job, &work->sigma, &work->other_applications, err));
    TLRS_TRY(tlrs_job_agree(job, make_workspace(pool, work, err), err));
    tlrs_job_report(job, 0, -1);
    for (; job->round < job->rounds; job->round++) {
        TLRS_TRY(run_round(work, &summary->job, err));
        TLRS_TRY(tlrs_job_end_round(job, &summary->job, err));
        tlrs_job_report(job, 1, worst_residual(work));
    }
    return finish(context, work, summary, err);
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

tlrs_status tlrs_mdd(const tlrs_context *context, const tlrs_mdd_options *options,
                     tlrs_mdd_summary *summary, tlrs_error *err) {
    TLRS_TRY(check_options(options, err));
    tlrs_pool pool = {0};
    deconvolution work = {.options = options};
    return tlrs_pool_finish(&pool, run(&pool, context, &work, summary, err));
}
