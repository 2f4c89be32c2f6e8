#include "problems/demultiple/demultiple.h"

#include "problems/demultiple/scale_scan.h"
#include "problems/demultiple/sweep.h"
#include "problems/marchenko/reflection.h"
#include "run/dry_run.h"
#include "run/gather_output.h"

static const double FAINT_MINIMUM = 5e-4; /* flatter ones were seen 3 to 6 % from the truth */
/* Of output - input beside the input. Less than this drowns in the errors. */
static const double LEAST_CHANGE = 1e-4;

/* It must not move. */
typedef struct {
    const tlrs_context *context;
    const tlrs_demultiple_options *options;
    tlrs_demultiple_summary *summary;
    tlrs_kernel kernel;
    tlrs_gather_input input;
    tlrs_schedule schedule, scan_schedule;
    tlrs_solver_settings settings;
    tlrs_job_needs needs;
    tlrs_job job;
    tlrs_sweep sweep;
    tlrs_gather_axes axes;
    tlrs_gather_output output;
    struct {
        double residual, change, unconverged, indefinite;
        tlrs_scale_scan scan; /* so that a resumed job keeps its scale to the last bit */
    } tallies;
} demultiple;

static tlrs_status plan_times(demultiple *work, tlrs_error *err) {
    const tlrs_demultiple_options *options = work->options;
    const tlrs_sampling *sampling = &work->kernel.survey.sampling;
    const char *file = options->input.items[0];
    const double offset = work->summary->window_offset;
    TLRS_TRY(tlrs_schedule_make(&work->input, file, sampling, offset, options->compensate,
                                options->tmax, &work->schedule, err));
    if (options->scale == 0)
        TLRS_TRY(tlrs_schedule_make(&work->input, file, sampling, offset, false, options->tmax,
                                    &work->scan_schedule, err));
    work->axes = *work->input.axes;
    work->axes.traces = work->kernel.survey.receivers;
    work->axes.dt = sampling->dt;
    work->axes.sample_count = work->schedule.outputs;
    const double last = work->axes.start_time + (double)(work->schedule.outputs - 1) * sampling->dt;
    if (last > ((double)sampling->nt - 0.5) * sampling->dt)
        tlrs_warn(work->context,
                  "%s: runs to %.4g s but %s ends at %.4g s, so the later output is not reliable; "
                  "give {tmax}",
                  file, last, work->kernel.name, (double)(sampling->nt - 1) * sampling->dt);
    return TLRS_OK;
}

static tlrs_status open_inputs(tlrs_pool *pool, demultiple *work, tlrs_error *err) {
    const tlrs_demultiple_options *options = work->options;
    tlrs_wavelet wavelet;
    TLRS_TRY(tlrs_kernel_open(pool, options->reflection, false, &work->kernel, err));
    work->needs = (tlrs_job_needs){.kernel = &work->kernel,
                                   .unit = "gathers",
                                   .solves_each = options->times,
                                   .sensitive = true,
                                   .output_fields = 1,
                                   .tallies = &work->tallies,
                                   .tally_bytes = sizeof work->tallies};
    TLRS_TRY(tlrs_reflection_match(pool, &work->kernel, &work->needs.source_trace, err));
    TLRS_TRY(tlrs_gather_input_open(pool, options->input, &work->kernel, TLRS_RECEIVERS,
                                    &work->input, err));
    work->needs.total = work->input.axes->gathers.count;
    TLRS_TRY(tlrs_wavelet_estimate(pool, work->input.reader, options->input.items[0],
                                   &work->kernel.survey.sampling, &wavelet, err));
    tlrs_reflection_review(work->context, &work->kernel, &wavelet);
    work->summary->window_offset =
        options->window_offset >= 0 ? options->window_offset : tlrs_wavelet_half_length(&wavelet);
    TLRS_TRY(plan_times(work, err));
    const tlrs_solver_settings scanning = tlrs_scan_settings(0);
    tlrs_job_needs scan = work->needs;
    tlrs_sweep_add_needs(&work->input, &work->schedule, &work->settings, &work->needs);
    tlrs_sweep_add_needs(&work->input, &work->schedule, &scanning, &scan);
    if (options->scale == 0) tlrs_job_needs_cover(&work->needs, &scan);
    return TLRS_OK;
}

static tlrs_status estimate(tlrs_pool *pool, const demultiple *work, tlrs_error *err) {
    const tlrs_demultiple_options *options = work->options;
    const tlrs_schedule *schedule = &work->schedule;
    const int64_t steps =
                      tlrs_ceil_div(tlrs_max(0, schedule->outputs - tlrs_schedule_first(schedule)),
                                    options->times),
                  products =
                      steps * tlrs_equations_applications(options->method, options->iterations);
    const tlrs_job_effort effort = {.iterations = options->iterations,
                                    .products = products,
                                    .transforms = 2 * products,
                                    .samples = tlrs_ceil_div(schedule->window.count, 2),
                                    .output_values = (schedule->outputs + schedule->delayed) *
                                                         work->axes.traces.count +
                                                     options->iterations};
    return tlrs_job_estimate(pool, work->context, &options->job, &work->needs, effort, err);
}

static tlrs_status find_scale(demultiple *work, tlrs_error *err) {
    const tlrs_job *job = &work->job;
    tlrs_scale_scan *scan = &work->tallies.scan;
    const bool scans = job->group_index == 0 && job->resumed == 0;
    TLRS_TRY(tlrs_job_agree(
        job,
        scans ? tlrs_demultiple_scan(job, &work->input, &work->scan_schedule, scan, err) : TLRS_OK,
        err));
    tlrs_ranks_broadcast(&work->context->ranks, 0, scan, sizeof *scan);
    work->summary->scale = scan->best;
    work->summary->sharpness = scan->sharpness;
    tlrs_scale_scan_tell(work->context, scan, "the output's norm", FAINT_MINIMUM,
                         "a gather with stronger multiples");
    return TLRS_OK;
}

static tlrs_status solve(demultiple *work, tlrs_error *err) {
    const double start = tlrs_job_clock(&work->job);
    const tlrs_status status = tlrs_sweep_run(&work->sweep, work->summary->scale, err);
    work->summary->job.solve_seconds += tlrs_job_clock(&work->job) - start;
    if (status != TLRS_ENUMERIC) return status;
    return TLRS_FAIL(err, status, "%s: the iteration diverges with scale %g (%s); %s",
                     work->kernel.name, work->summary->scale, err->text,
                     tlrs_spell(TLRS_TOO_STRONG).text);
}

static void tally(demultiple *work) {
    const tlrs_sweep_outcome *outcome = &work->sweep.outcome;
    tlrs_job_summary *summary = &work->summary->job;
    const double speaks = work->job.group.rank == 0;
    double most[] = {(double)outcome->iterations, outcome->residual, outcome->change},
           sums[] = {speaks * (double)outcome->unconverged, speaks * (double)outcome->indefinite};
    tlrs_ranks_max(&work->context->ranks, most, 3);
    tlrs_ranks_sum(&work->context->ranks, sums, 2);
    summary->iterations = tlrs_max(summary->iterations, (int64_t)most[0]);
    summary->applications = tlrs_equations_applications(work->options->method, summary->iterations);
    work->tallies.residual = fmax(work->tallies.residual, most[1]);
    work->tallies.change = fmax(work->tallies.change, most[2]);
    work->tallies.unconverged += sums[0];
    work->tallies.indefinite += sums[1];
    summary->converged = work->tallies.unconverged == 0;
}

static tlrs_status write_batch(demultiple *work, tlrs_error *err) {
    static const tlrs_field data = {.name = "data",
                                    .description = "the gathers without internal multiples"};
    const tlrs_field history = {
        .name = "residual",
        .description = "worst relative residual of any output time after each iteration",
        .units = "1",
        .kind = TLRS_FIELD_HISTORY,
        .length = work->options->iterations};
    const tlrs_sweep *sweep = &work->sweep;
    tlrs_sweep_deliver(sweep);
    TLRS_TRY(tlrs_gather_output_traces(&work->output, &work->job, &data, work->schedule.outputs,
                                       sweep->gathers, sweep->scales, err));
    if (work->schedule.delayed)
        TLRS_TRY(tlrs_gather_output_rows(&work->output, &work->job, &TLRS_DELAY_FIELD,
                                         work->axes.traces.count, sweep->delays, err));
    return tlrs_gather_output_rows(&work->output, &work->job, &history, history.length,
                                   sweep->history, err);
}

static tlrs_status run_rounds(demultiple *work, tlrs_error *err) {
    tlrs_job *job = &work->job;
    tlrs_job_report(job, 0, -1);
    for (; job->round < job->rounds; job->round++) {
        TLRS_TRY(tlrs_job_agree(job, tlrs_sweep_load(&work->sweep, err), err));
        TLRS_TRY(tlrs_job_agree(job, solve(work, err), err));
        tally(work);
        TLRS_TRY(write_batch(work, err));
        TLRS_TRY(tlrs_job_end_round(job, &work->summary->job, err));
        tlrs_job_report(job, 1, work->tallies.residual);
    }
    return TLRS_OK;
}

static void give_last_warnings(const demultiple *work) {
    if (work->tallies.unconverged > 0)
        tlrs_warn(work->context,
                  "%.0f output time(s) reached {iterations} with a residual of up to %.2g; raise "
                  "it, or check {scale}",
                  work->tallies.unconverged, work->tallies.residual);
    if (work->tallies.indefinite > 0)
        tlrs_warn(work->context,
                  "at %.0f output time(s) a round trip through R gains energy, so the result is "
                  "not physical; %s",
                  work->tallies.indefinite, tlrs_spell(TLRS_TOO_STRONG).text);
    if (work->tallies.change < LEAST_CHANGE)
        tlrs_warn(work->context,
                  "%s: with scale %g no gather changes by more than %.2g of itself, so no multiple "
                  "was removed; if there are some, raise {scale} or try {scale} auto, and check "
                  "{window-offset} and {stop}",
                  work->kernel.name, work->summary->scale, work->tallies.change);
}

static tlrs_status conclude(demultiple *work, tlrs_error *err) {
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
    work->summary->residual = work->tallies.residual;
    work->summary->change = work->tallies.change;
    give_last_warnings(work);
    return tlrs_gather_output_commit(&work->output, work->context, parameters, err);
}

static tlrs_status run(tlrs_pool *pool, demultiple *work, tlrs_error *err) {
    const tlrs_context *context = work->context;
    const tlrs_demultiple_options *options = work->options;
    TLRS_TRY(tlrs_agree(&context->ranks, open_inputs(pool, work, err), err));
    if (context->estimate) return estimate(pool, work, err);
    TLRS_TRY(
        tlrs_gather_output_create(pool, context, options->output, &work->axes, &work->output, err));
    TLRS_TRY(tlrs_job_start(pool, context, &options->job, &work->needs, &work->job,
                            &work->summary->job, err));
    tlrs_note(context, "%d-D, window offset %.4g s%s", work->kernel.dimensions,
              work->summary->window_offset,
              work->schedule.delayed ? ", windows follow /delay" : "");
    if (options->scale == 0) TLRS_TRY(find_scale(work, err));
    TLRS_TRY(tlrs_job_agree(&work->job,
                            tlrs_sweep_make(pool, &work->job, &work->input, NULL, &work->schedule,
                                            &work->settings, &work->sweep, err),
                            err));
    TLRS_TRY(tlrs_job_agree(&work->job, tlrs_gather_output_prepare(&work->output, &work->job, err),
                            err));
    TLRS_TRY(run_rounds(work, err));
    return conclude(work, err);
}

tlrs_status tlrs_demultiple(const tlrs_context *context, const tlrs_demultiple_options *options,
                            tlrs_demultiple_summary *summary, tlrs_error *err) {
    tlrs_pool pool = {0};
    demultiple work = {.context = context,
                       .options = options,
                       .summary = summary,
                       .settings = {.method = options->method,
                                    .iterations = options->iterations,
                                    .stop = options->stop}};
    *summary = (tlrs_demultiple_summary){.scale = options->scale};
    return tlrs_pool_finish(&pool, run(&pool, &work, err));
}
