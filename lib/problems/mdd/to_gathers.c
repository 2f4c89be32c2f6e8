/* The data stay in the frequency domain, where norms are the same as in time. So does the model
 * unless it must be causal, and an iteration then needs no transform, and no message but its sums.
 */
#include "problems/mdd/deconvolution.h"
#include "problems/mdd/direct_batches.h"

enum { RESULT, ADJOINT, RESIDUAL };

typedef struct {
    tlrs_deconvolution mdd;
    bool is_direct;
    tlrs_span samples; /* of the output */
    tlrs_space model, data, output;
    tlrs_mdc mdc;
    tlrs_transform *transform; /* at the receivers */
    tlrs_solver solver;
    tlrs_direct_batches batches;
    tlrs_block time;
    double data_scale[TLRS_WIDEST_BLOCK], outside[TLRS_WIDEST_BLOCK];
    const tlrs_job *job;
    struct {
        double residual, silent, fallbacks;
    } tallies;
} inversion;

/* The solver knows only the part of the data inside the kernel's band. */
static double whole_residual(double inside, double outside_energy) {
    return sqrt(inside * inside * (1 - outside_energy) + outside_energy);
}

static void show_iteration(void *state, int64_t iteration, double residual) {
    const inversion *work = state;
    for (int64_t c = 0; c < work->job->width; c++)
        residual =
            fmax(residual, whole_residual(work->solver.outcomes[c].residual, work->outside[c]));
    tlrs_job_report(work->job, (double)iteration / (double)(work->mdd.options->iterations + 1),
                    residual);
}

static tlrs_status load(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    inversion *work = state;
    work->job = job;
    return tlrs_upgoing_assign(pool, work->mdd.up, job, err);
}

static tlrs_status make(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    inversion *work = state;
    const tlrs_mdd_options *options = work->mdd.options;
    const tlrs_loaded_kernel *down = &job->loaded;
    const tlrs_span causal = {0, down->kernel->survey.sampling.nt};
    work->data = tlrs_spectrum_space(down, TLRS_SOURCES, job->width);
    work->model = options->causal ? tlrs_time_space(down, TLRS_RECEIVERS, job->width, causal)
                                  : tlrs_spectrum_space(down, TLRS_RECEIVERS, job->width);
    work->output = tlrs_time_space(down, TLRS_RECEIVERS, job->width, work->samples);
    const tlrs_mdc_shape shape = {&work->model, &work->data, .most_samples = work->samples.count};
    TLRS_TRY(tlrs_mdc_make(pool, down, &shape, &work->mdc, err));
    work->transform = work->mdc.transform[TLRS_RECEIVERS];
    if (!options->causal)
        TLRS_TRY(tlrs_kernel_transform(pool, down, TLRS_RECEIVERS, job->width, work->samples.count,
                                       work->samples.count, &work->transform, err));
    const tlrs_solver_settings settings = {.method = options->solver == TLRS_MDD_CGLS ? TLRS_CGLS
                                                                                      : TLRS_LSQR,
                                           .iterations = options->iterations,
                                           .damp = options->damp * work->mdd.sigma.value,
                                           .stop = options->stop,
                                           .gradient_is_given = true,
                                           .monitor = show_iteration,
                                           .monitor_state = work};
    TLRS_TRY(work->is_direct
                 ? tlrs_direct_batches_make(pool, &work->batches, job, &work->mdc.op,
                                            work->mdd.sigma.value, &work->solver, err)
                 : tlrs_solver_make(pool, &work->mdc.op, &settings, &work->solver, err));
    TLRS_TRY(tlrs_block_make(pool, &work->output, work->samples, &work->time, err));
    return tlrs_upgoing_make(pool, work->mdd.up, job, &work->data, err);
}

/* Writes a model, in time or in frequency, as a field of the output. */
static tlrs_status write_field(const inversion *work, tlrs_job *job, int field, tlrs_block model,
                               double factor, tlrs_error *err) {
    double scales[TLRS_WIDEST_BLOCK];
    for (int64_t c = 0; c < job->width; c++) scales[c] = factor * work->data_scale[c];
    if (model.is_spectrum)
        tlrs_transform_to_time(work->transform, work->samples, model.values, work->time.values);
    else
        TLRS_SUM(&work->output, work->time, {model, .gain = 1});
    return tlrs_job_write(job, field, work->time, scales, err);
}

static tlrs_status solve(inversion *work, const tlrs_job *job, tlrs_error *err) {
    if (work->is_direct) return tlrs_direct_batches_run(&work->batches, &work->solver, err);
    const tlrs_status status = tlrs_job_agree(job, tlrs_solver_run(&work->solver, err), err);
    if (status != TLRS_ENUMERIC) return status;
    return TLRS_FAIL(err, status, "%s: %s; use {solver} lsqr, some {damp}, or a larger {stop}",
                     work->mdd.down->name, err->text);
}

static void tally(inversion *work, const tlrs_job *job) {
    const tlrs_solver *solver = &work->solver;
    const int64_t count = tlrs_job_batch(job).count, iterations = solver->settings.iterations;
    double silent = 0, fallbacks = (double)work->batches.direct.refiner.fallbacks;
    for (int64_t c = 0; c < count; c++) {
        for (float *step = solver->history + c * iterations;
             step < solver->history + (c + 1) * iterations; step++)
            *step = (float)whole_residual(*step, work->outside[c]);
        solver->outcomes[c].residual =
            whole_residual(solver->outcomes[c].residual, work->outside[c]);
        silent += solver->outcomes[c].iterations == 0;
    }
    tlrs_job_tally(job, solver->outcomes, count, &work->tallies.residual);
    job->summary->applications =
        tlrs_max(job->summary->applications,
                 work->mdd.sigma.applications + !work->is_direct + 2 * job->summary->iterations);
    tlrs_ranks_sum(&job->context->ranks, &fallbacks, 1);
    work->tallies.silent += tlrs_job_sum(job, silent);
    work->tallies.fallbacks += fallbacks;
    work->batches.direct.refiner.fallbacks = 0;
}

static tlrs_status solve_batch(void *state, tlrs_job *job, tlrs_error *err) {
    inversion *work = state;
    const tlrs_solver *solver = &work->solver;
    const tlrs_block up = tlrs_block_in(&work->data, solver->rhs),
                     gradient = tlrs_block_in(&work->model, solver->gradient),
                     correlation =
                         gradient.is_spectrum ? gradient : work->mdc.spectrum[TLRS_RECEIVERS];
    TLRS_TRY(tlrs_upgoing_load(work->mdd.up, up, correlation.values, work->data_scale,
                               work->outside, err));
    tlrs_op_apply_adjoint(&work->mdc.op, up, gradient);
    TLRS_TRY(write_field(work, job, ADJOINT, correlation, job->loaded.unit, err));
    TLRS_TRY(solve(work, job, err));
    tally(work, job);
    TLRS_TRY(write_field(work, job, RESULT, tlrs_block_in(&work->model, solver->solution),
                         1 / job->loaded.unit, err));
    return tlrs_job_write_rows(job, RESIDUAL, (tlrs_span){0, solver->settings.iterations},
                               solver->history, err);
}

static tlrs_status finish(void *state, const tlrs_job *job, tlrs_error *err) {
    static const char *const solvers[] = {"lsqr", "cgls", "direct"};
    const inversion *work = state;
    const tlrs_mdd_options *options = work->mdd.options;
    work->mdd.summary->fallbacks = (int64_t)work->tallies.fallbacks;
    if (work->tallies.silent > 0)
        tlrs_warn(job->context,
                  "%s: %.0f virtual source(s) have no data that the kernel can explain, so their "
                  "result is zero",
                  options->up.items[0], work->tallies.silent);
    const tlrs_parameter parameters[] = {
        {"solver", .text = solvers[options->solver]},
        {"iterations", .number = (double)work->solver.settings.iterations},
        {"stop", .number = options->stop},
        {"damp", .number = options->damp},
        {"causal", .number = options->causal},
        {"kernel_error", .number = work->mdd.down->error},
        {options->damp > 0 ? "sigma" : NULL, .number = work->mdd.sigma.value * job->loaded.unit},
        {0}};
    return tlrs_sink_record(&job->sink, parameters, err);
}

static tlrs_status estimate_direct(void *state, const tlrs_job *job, tlrs_effort *effort,
                                   tlrs_error *err) {
    const inversion *work = state;
    return tlrs_direct_batches_time(&work->batches, job, &effort->other_seconds, err);
}

tlrs_status tlrs_mdd_to_gathers(tlrs_pool *pool, const tlrs_context *context,
                                tlrs_deconvolution shared, tlrs_error *err) {
    const tlrs_mdd_options *options = shared.options;
    const tlrs_survey *survey = &shared.down->survey;
    const bool direct = options->solver == TLRS_MDD_DIRECT, damped = options->damp > 0;
    const int64_t nt = survey->sampling.nt, iterations = direct ? 1 : options->iterations;
    inversion work = {.mdd = shared,
                      .is_direct = direct,
                      .samples =
                          options->two_sided ? (tlrs_span){1 - nt, 2 * nt - 1} : (tlrs_span){0, nt},
                      .batches.direct = {.down = shared.down, .damp = options->damp}};
    if (direct)
        TLRS_TRY(tlrs_extents_find(pool, context, shared.down, &work.batches.direct.extents, err));
    /* Every group would factor every slice, so the direct solver has as few as keep the ranks busy.
     */
    tlrs_job_options job = options->job;
    const int64_t ranks = context->estimate ? context->estimate->ranks : context->ranks.size;
    if (direct && job.groups == 0) job.groups = tlrs_max(1, ranks / survey->bin_count);
    const tlrs_gather_axes axes = {.gathers = *tlrs_upgoing_virtual_sources(shared.up),
                                   .traces = survey->receivers,
                                   .dt = survey->sampling.dt,
                                   .start_time = (double)work.samples.first * survey->sampling.dt,
                                   .sample_count = work.samples.count};
    const tlrs_field fields[] = {
        [RESULT] = {.name = "data", .description = "reflection response from each virtual source"},
        [ADJOINT] = {.name = "adjoint",
                     .description = "correlation of the down-going with the up-going field"},
        [RESIDUAL] = TLRS_RESIDUAL_FIELD(iterations),
        {0}};
    const tlrs_problem problem = {
        .steps = {load, damped ? tlrs_sigma_make : NULL, damped ? tlrs_sigma_find : NULL, make,
                  solve_batch, finish, direct ? estimate_direct : NULL},
        .state = &work,
        .kernel = shared.down,
        .other_kernel_bytes = tlrs_upgoing_kernel_bytes(shared.up),
        .needs_fp32_accuracy = true,
        .total = axes.gathers.count,
        .unit = "virtual sources",
        .output = {.gathers = &axes, .fields = fields},
        .effort = {.iterations = direct ? 0 : iterations,
                   .products = 2 * iterations + 1,
                   .transforms = 2 + (options->causal ? 2 * iterations : 0),
                   .samples = work.samples.count},
        .tallies = &work.tallies,
        .tally_bytes = sizeof work.tallies};
    return tlrs_job_run(context, &job, &problem, (tlrs_destination){.path = options->output},
                        &shared.summary->job, err);
}
