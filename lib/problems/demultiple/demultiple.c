#include "problems/demultiple/demultiple.h"

#include "problems/check/shot_tests.h"
#include "problems/demultiple/wavelet_lag.h"
#include "problems/marchenko/aliasing.h"
#include "problems/marchenko/reflection.h"
#include "problems/marchenko/scale_search.h"

enum { PRIMARIES, RESIDUAL, DELAY };

static const double FAINT_MINIMUM = 5e-4;
/* Of output - input beside the input. Less than this drowns in the errors. */
static const double LEAST_CHANGE = 1e-4;

typedef struct {
    const tlrs_demultiple_options *options;
    tlrs_demultiple_summary *summary;
    tlrs_kernel kernel;
    const int64_t *source_trace;
    tlrs_gather_source input;
    tlrs_schedule schedule, scan_schedule; /* The second is without compensation. */
    double half_length;                    /* of the input's wavelet */
    tlrs_shot_tests tests;
    tlrs_aliasing aliasing;
    tlrs_sweep sweep;
    struct {
        double residual, change, unconverged, indefinite;
        tlrs_scale_scan scan; /* so that a resumed job keeps its scale to the last bit */
    } tallies;
} demultiple;

static tlrs_status load(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    return tlrs_aliasing_make(pool, job, &((demultiple *)state)->aliasing, err);
}

static tlrs_status make_review(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    return tlrs_shot_tests_make(pool, job, &((demultiple *)state)->tests, err);
}

static tlrs_status review(void *state, tlrs_job *job, tlrs_error *err) {
    return tlrs_shot_tests_warn(&((demultiple *)state)->tests, job, TLRS_PURE_REFLECTION, err);
}

static tlrs_status make_scan(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    demultiple *work = state;
    return tlrs_sweep_make(pool, job, &work->input, 1, &work->scan_schedule,
                           tlrs_scan_settings(1e-3), &work->sweep, err);
}

static tlrs_status measure(void *state, double scale, double *norm, tlrs_error *err) {
    tlrs_sweep *sweep = state;
    const tlrs_status status = tlrs_sweep_run(sweep, scale, err);
    const bool meaningless = status == TLRS_ENUMERIC || sweep->outcome.indefinite > 0;
    *norm = meaningless ? INFINITY : sqrt(sweep->outcome.energy);
    return status == TLRS_ENUMERIC ? TLRS_OK : status;
}

/* Multiples cancel best at the right scale, so the norm of a gather's output has a minimum there.
 */
static tlrs_status scan_middle_gather(demultiple *work, const tlrs_job *job, tlrs_error *err) {
    const tlrs_span middle = {job->problem->total / 2, 1}, none = {0, 0};
    work->sweep.silent = true;
    TLRS_TRY(tlrs_agree(&job->loaded.group, tlrs_sweep_load(&work->sweep, middle, none, err), err));
    TLRS_TRY(tlrs_scale_search(tlrs_sweep_reflectivity(&work->sweep), measure, &work->sweep,
                               &work->tallies.scan, err));
    if (work->tallies.scan.best > 0) return TLRS_OK;
    return TLRS_FAIL(
        err, TLRS_ENUMERIC,
        "%s: the norm of the middle gather's output has no minimum, so {scale} auto "
        "cannot tell the scale; include strong multiples within {tmax}, check R's sign "
        "and timing, or give {scale} a number",
        work->kernel.name);
}

static tlrs_status find_scale(void *state, tlrs_job *job, tlrs_error *err) {
    demultiple *work = state;
    tlrs_scale_scan *scan = &work->tallies.scan;
    const bool scans = job->group_index == 0 && job->resumed == 0;
    TLRS_TRY(tlrs_aliasing_mend(&work->aliasing, job, 0, &(bool){false}, err));
    TLRS_TRY(tlrs_job_agree(job, scans ? scan_middle_gather(work, job, err) : TLRS_OK, err));
    tlrs_scale_scan_tell(job->context, scan, work->aliasing.level, "the output's norm",
                         FAINT_MINIMUM, "a gather with stronger multiples");
    work->summary->scale = scan->best;
    work->summary->sharpness = scan->sharpness;
    return TLRS_OK;
}

static tlrs_status make(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    demultiple *work = state;
    const tlrs_demultiple_options *options = work->options;
    const tlrs_solver_settings settings = {
        .method = options->method, .iterations = options->iterations, .stop = options->stop};
    return tlrs_sweep_make(pool, job, &work->input, job->width, &work->schedule, settings,
                           &work->sweep, err);
}

static void tally(demultiple *work, const tlrs_job *job) {
    const tlrs_sweep_outcome *all = &work->sweep.outcome;
    const tlrs_outcome worst = {
        .iterations = all->iterations, .residual = all->residual, .active = all->unconverged > 0};
    tlrs_job_tally(job, &worst, 1, &work->tallies.residual);
    job->summary->applications =
        tlrs_projected_applications(work->options->method, job->summary->iterations);
    work->tallies.unconverged += tlrs_job_sum(job, (double)all->unconverged);
    work->tallies.indefinite += tlrs_job_sum(job, (double)all->indefinite);
    work->tallies.change = fmax(work->tallies.change, all->change);
    tlrs_ranks_max(&job->context->ranks, &work->tallies.change, 1);
}

static void check_wavelet(demultiple *work, const tlrs_job *job) {
    const double lag = tlrs_wavelet_lag(&work->sweep, tlrs_job_batch(job).first, work->half_length);
    if (fabs(lag) > fmax(work->schedule.dt, work->half_length / 4))
        tlrs_warn(
            job->context,
            "%s: its wavelet is centred %.3g s from the shot, as a causal one would be, so the "
            "windows will cut into the primaries; make it zero-phase, as seis-import {deconvolve} "
            "or {shift} can",
            work->input.name, lag);
}

/* A batch in which R gains energy is solved again, if aliasing is the cause. */
static tlrs_status solve(demultiple *work, tlrs_job *job, tlrs_error *err) {
    const double scale = work->summary->scale;
    tlrs_status status = tlrs_job_agree(job, tlrs_sweep_run(&work->sweep, scale, err), err);
    bool mended = false;
    if (status == TLRS_ENUMERIC ||
        (status == TLRS_OK && tlrs_job_sum(job, (double)work->sweep.outcome.indefinite) > 0))
        TLRS_TRY(tlrs_aliasing_mend(&work->aliasing, job, scale, &mended, err));
    if (mended) status = tlrs_job_agree(job, tlrs_sweep_run(&work->sweep, scale, err), err);
    return tlrs_reflection_explain(status, &work->kernel, scale, err);
}

static tlrs_status solve_batch(void *state, tlrs_job *job, tlrs_error *err) {
    demultiple *work = state;
    tlrs_sweep *sweep = &work->sweep;
    TLRS_TRY(tlrs_job_agree(
        job, tlrs_sweep_load(sweep, tlrs_job_batch(job), tlrs_job_next_batch(job), err), err));
    if (job->round == 0) check_wavelet(work, job);
    TLRS_TRY(solve(work, job, err));
    tally(work, job);
    tlrs_sweep_deliver(sweep);
    TLRS_TRY(tlrs_job_write(job, PRIMARIES, sweep->loader.block, sweep->loader.scales, err));
    if (work->schedule.delayed)
        TLRS_TRY(tlrs_job_write_rows(job, DELAY, (tlrs_span){0, work->input.axes->traces.count},
                                     sweep->delays, err));
    return tlrs_job_write_rows(job, RESIDUAL, (tlrs_span){0, work->options->iterations},
                               sweep->history, err);
}

static tlrs_status finish(void *state, const tlrs_job *job, tlrs_error *err) {
    const demultiple *work = state;
    const tlrs_demultiple_options *options = work->options;
    const tlrs_scale_scan *scan = &work->tallies.scan;
    const tlrs_curve curve = tlrs_scale_scan_curve(
        scan, "norm of the middle gather's output, relative to the first value");
    const tlrs_parameter parameters[] = {{"scale", .number = work->summary->scale},
                                         {"window_offset", .number = work->summary->window_offset},
                                         {"compensate_transmission", .number = options->compensate},
                                         {"solver", .text = tlrs_method_name(options->method)},
                                         {"iterations", .number = (double)options->iterations},
                                         {"stop", .number = options->stop},
                                         {"dimensions", .number = work->kernel.dimensions},
                                         {"kernel_error", .number = work->kernel.error},
                                         {scan->count ? "scale_scan" : NULL, .curve = &curve},
                                         {"scale_sharpness", .number = scan->sharpness},
                                         {0}};
    work->summary->change = work->tallies.change;
    tlrs_reflection_warn(job->context, "output time", work->tallies.unconverged,
                         work->tallies.residual, work->tallies.indefinite);
    if (work->tallies.change < LEAST_CHANGE)
        tlrs_warn(job->context,
                  "%s: with scale %g no gather changes by more than %.2g of itself, so no multiple "
                  "was removed; if there are some, raise {scale} or try {scale} auto, and check "
                  "{window-offset} and {stop}",
                  work->kernel.name, work->summary->scale, work->tallies.change);
    return tlrs_sink_record(&job->sink, parameters, err);
}

static tlrs_status open_inputs(tlrs_pool *pool, const tlrs_context *context, demultiple *work,
                               tlrs_error *err) {
    const tlrs_demultiple_options *options = work->options;
    const tlrs_sampling *sampling = &work->kernel.survey.sampling;
    tlrs_gather_source *input = &work->input;
    tlrs_wavelet wavelet;
    TLRS_TRY(tlrs_kernel_open(pool, options->reflection, false, &work->kernel, err));
    TLRS_TRY(tlrs_reflection_match(pool, &work->kernel, &work->source_trace, err));
    TLRS_TRY(tlrs_gather_source_open(pool, (tlrs_gathers){.files = options->input}, &work->kernel,
                                     TLRS_RECEIVERS, input, err));
    tlrs_gather_reader_fit_memory(input->reader, context);
    TLRS_TRY(tlrs_wavelet_estimate(pool, input->reader, input->name, sampling, &wavelet, err));
    tlrs_reflection_review(context, &work->kernel, &wavelet);
    work->half_length = tlrs_wavelet_half_length(&wavelet);
    const double offset = work->summary->window_offset =
        options->window_offset >= 0 ? options->window_offset : work->half_length;
    TLRS_TRY(tlrs_schedule_make(input, sampling, offset, options->compensate, options->tmax,
                                &work->schedule, err));
    if (options->scale == 0)
        TLRS_TRY(tlrs_schedule_make(input, sampling, offset, false, options->tmax,
                                    &work->scan_schedule, err));
    const double last =
        input->axes->start_time + (double)(work->schedule.outputs - 1) * sampling->dt;
    if (last > ((double)sampling->nt - 0.5) * sampling->dt)
        tlrs_warn(context,
                  "%s: runs to %.4g s but %s ends at %.4g s, so the later output is not reliable; "
                  "give {tmax}",
                  input->name, last, work->kernel.name, (double)(sampling->nt - 1) * sampling->dt);
    return TLRS_OK;
}

static tlrs_status run(tlrs_pool *pool, const tlrs_context *context, demultiple *work,
                       tlrs_error *err) {
    const tlrs_demultiple_options *options = work->options;
    const tlrs_schedule *schedule = &work->schedule;
    TLRS_TRY(tlrs_agree(&context->ranks, open_inputs(pool, context, work, err), err));
    if (!context->estimate)
        tlrs_note(context, "%d-D, window offset %.4g s%s", work->kernel.dimensions,
                  work->summary->window_offset, schedule->delayed ? ", windows follow /delay" : "");
    tlrs_gather_axes axes = *work->input.axes;
    axes.traces = work->kernel.survey.receivers;
    axes.dt = schedule->dt;
    axes.sample_count = schedule->outputs;
    tlrs_field fields[] = {
        [PRIMARIES] = {.name = "data", .description = "the gathers without internal multiples"},
        [RESIDUAL] = TLRS_RESIDUAL_FIELD(options->iterations),
        [DELAY] = schedule->delayed ? TLRS_DELAY_FIELD : (tlrs_field){0},
        {0}};
    fields[RESIDUAL].description =
        "worst relative residual of any output time after each iteration";
    const bool scans = options->scale == 0;
    const int64_t steps =
                      tlrs_ceil_div(tlrs_max(0, schedule->outputs - tlrs_schedule_first(schedule)),
                                    options->times),
                  products =
                      steps * tlrs_projected_applications(options->method, options->iterations);
    const tlrs_problem problem = {.steps = {load, scans ? make_scan : NULL,
                                            scans ? find_scale : NULL, make, solve_batch, finish,
                                            NULL, make_review, review},
                                  .state = work,
                                  .kernel = &work->kernel,
                                  .source_trace = work->source_trace,
                                  .needs_fp32_accuracy = true,
                                  .total = axes.gathers.count,
                                  .unit = "gathers",
                                  .solves_each = options->times,
                                  .columns_each = tlrs_equations_columns(options->method),
                                  .output = {.gathers = &axes, .fields = fields},
                                  .effort = {options->iterations, products, 2 * products,
                                             .samples = tlrs_ceil_div(schedule->window.count, 2)},
                                  .tallies = &work->tallies,
                                  .tally_bytes = sizeof work->tallies};
    return tlrs_job_run(context, &options->job, &problem,
                        (tlrs_destination){.path = options->output}, &work->summary->job, err);
}

tlrs_status tlrs_demultiple(const tlrs_context *context, const tlrs_demultiple_options *options,
                            tlrs_demultiple_summary *summary, tlrs_error *err) {
    tlrs_pool pool = {0};
    demultiple work = {.options = options, .summary = summary};
    *summary = (tlrs_demultiple_summary){.scale = options->scale};
    return tlrs_pool_finish(&pool, run(&pool, context, &work, err));
}
