#include "problems/marchenko/run.h"

#include "problems/marchenko/reflection.h"
#include "run/dry_run.h"

#include <string.h>

static const double FAINT_MINIMUM = 5e-3; /* flatter ones were seen 25 % from the truth */
/* Of f- beside fd. Multiples are about its square, and so drown in the errors below this. */
static const double LEAST_STRENGTH = 0.01;

static int64_t solves_a_batch(const tlrs_marchenko_run *run) {
    return run->problem.tilted ? 2 : 1;
}

static void show_iteration(void *state, int64_t iteration, double residual) {
    const tlrs_marchenko_run *run = state;
    const double by_residual =
        run->options->stop > 0 && residual > 0 ? log(residual) / log(run->options->stop) : 0;
    const double share =
        fmin(1, fmax(by_residual, (double)iteration / (double)run->options->iterations));
    tlrs_job_report(&run->job, 0.9 * (run->turned + share) / (double)solves_a_batch(run), residual);
}

static tlrs_solver_settings settings_of(tlrs_marchenko_run *run) {
    return (tlrs_solver_settings){.method = run->options->method,
                                  .iterations = run->options->iterations,
                                  .stop = run->options->stop,
                                  .monitor = show_iteration,
                                  .monitor_state = run};
}

/* The point that is farthest from some station will have about the longest window. */
static int64_t farthest_point(const tlrs_points *points, const tlrs_stations *stations) {
    double low[3] = {INFINITY, INFINITY, INFINITY}, high[3] = {-INFINITY, -INFINITY, -INFINITY},
           farthest = -1;
    int64_t found = 0;
    for (int64_t i = 0; i < 3 * stations->count; i++)
        low[i % 3] = fmin(low[i % 3], stations->xyz[i]),
                high[i % 3] = fmax(high[i % 3], stations->xyz[i]);
    for (int64_t i = 0; i < tlrs_points_outer_count(points); i++) {
        double xyz[3], squared = 0;
        tlrs_points_outer(points, i, xyz);
        for (int axis = 0; axis < 3; axis++)
            squared += pow(fmax(xyz[axis] - low[axis], high[axis] - xyz[axis]), 2);
        if (squared > farthest) farthest = squared, found = tlrs_points_outer_number(points, i);
    }
    return found;
}

static tlrs_status foresee_spans(tlrs_pool *pool, tlrs_marchenko_run *run, tlrs_error *err) {
    const tlrs_survey *survey = &run->kernel.survey;
    tlrs_focusing_problem *problem = &run->problem;
    tlrs_arrival *arrival;
    const int64_t last =
        run->planes ? run->planes->latest : farthest_point(run->points, &survey->receivers);
    TLRS_TRY(tlrs_arrivals_alloc(pool, problem->direct, 1, &arrival, err));
    TLRS_TRY(tlrs_arrivals_prepare(problem->direct, (tlrs_span){last, 1}, arrival, err));
    const double longest = tlrs_longest_traveltime(arrival, survey->receivers.count);
    problem->window_samples = tlrs_window_span(&survey->sampling, longest, problem->offset).count;
    const tlrs_span own =
        tlrs_clip_span(arrival->samples, 1 - survey->sampling.nt, survey->sampling.nt);
    problem->direct_samples =
        run->points->count == 1
            ? own.count
            : tlrs_max(own.count,
                       own.first + own.count +
                           (run->planes ? run->planes->lead : 0)); /* others may arrive at once */
    return TLRS_OK;
}

static tlrs_status open_inputs(tlrs_pool *pool, tlrs_marchenko_run *run, tlrs_error *err) {
    const tlrs_marchenko_options *options = run->options;
    const tlrs_survey *survey = &run->kernel.survey;
    tlrs_focusing_problem *problem = &run->problem;
    TLRS_TRY(tlrs_kernel_open(pool, options->reflection, false, &run->kernel, err));
    run->needs = (tlrs_job_needs){.kernel = &run->kernel,
                                  .unit = options->direct.levels ? "plane waves" : "focal points",
                                  .tallies = &run->tallies,
                                  .tally_bytes = sizeof run->tallies};
    TLRS_TRY(tlrs_reflection_match(pool, &run->kernel, &run->needs.source_trace, err));
    const tlrs_arrival_survey fit = {
        run->kernel.name, survey->receivers, survey->sampling, run->kernel.dimensions,
        tlrs_bin_frequency(&survey->sampling, survey->bins[survey->bin_count - 1])};
    tlrs_relay_start(run->context, &run->relay);
    TLRS_TRY(tlrs_arrivals_open(pool, &run->relay.context, &options->direct, &fit, &problem->direct,
                                err));
    run->points = tlrs_arrivals_points(problem->direct);
    run->planes = tlrs_arrivals_planes(problem->direct);
    problem->tilted = run->planes && run->planes->tilted;
    run->needs.total = run->points->count;
    const tlrs_wavelet *wavelet = tlrs_arrivals_wavelet(problem->direct);
    problem->offset =
        options->window_offset >= 0 ? options->window_offset : tlrs_wavelet_half_length(wavelet);
    problem->taper = options->window_taper >= 0 ? options->window_taper : problem->offset / 2;
    tlrs_reflection_review(run->context, &run->kernel, wavelet);
    return foresee_spans(pool, run, err);
}

tlrs_status tlrs_marchenko_open(tlrs_pool *pool, tlrs_marchenko_run *run, tlrs_error *err) {
    TLRS_TRY(tlrs_agree(&run->context->ranks, open_inputs(pool, run, err), err));
    const tlrs_solver_settings settings = settings_of(run);
    const tlrs_solver_settings scanning = tlrs_scan_settings(0);
    tlrs_job_needs scan = run->needs;
    tlrs_focusing_add_needs(&run->problem, &settings, &run->needs);
    tlrs_focusing_add_needs(&run->problem, &scanning, &scan);
    if (run->options->scale == 0) tlrs_job_needs_cover(&run->needs, &scan);
    *run->summary = (tlrs_marchenko_summary){.scale = run->options->scale,
                                             .window_offset = run->problem.offset,
                                             .window_taper = run->problem.taper};
    return TLRS_OK;
}

tlrs_status tlrs_marchenko_estimate(tlrs_pool *pool, const tlrs_marchenko_run *run,
                                    int64_t output_values, tlrs_error *err) {
    const tlrs_marchenko_options *options = run->options;
    const int64_t products =
        solves_a_batch(run) * tlrs_focusing_applications(options->method, options->iterations);
    const tlrs_job_effort effort = {.iterations = options->iterations,
                                    .products = products,
                                    .transforms = 2 * products,
                                    .samples = run->problem.window_samples,
                                    .output_values = output_values,
                                    .image = options->direct.grid != NULL};
    return tlrs_job_estimate(pool, run->context, &options->job, &run->needs, effort, err);
}

static tlrs_status find_scale(tlrs_marchenko_run *run, tlrs_error *err) {
    tlrs_scale_scan *scan = &run->tallies.scan;
    TLRS_TRY(tlrs_job_agree(&run->job,
                            run->job.group_index == 0 && run->job.resumed == 0
                                ? tlrs_scale_scan_run(&run->job, &run->problem, scan, err)
                                : TLRS_OK,
                            err));
    tlrs_ranks_broadcast(&run->context->ranks, 0, scan, sizeof *scan);
    run->summary->scale = scan->best;
    run->summary->sharpness = scan->sharpness;
    tlrs_scale_scan_tell(run->context, scan, "|G-| / scale", FAINT_MINIMUM, "deeper points");
    return TLRS_OK;
}

tlrs_status tlrs_marchenko_start(tlrs_pool *pool, tlrs_marchenko_run *run, tlrs_error *err) {
    const tlrs_solver_settings settings = settings_of(run);
    TLRS_TRY(tlrs_job_start(pool, run->context, &run->options->job, &run->needs, &run->job,
                            &run->summary->job, err));
    tlrs_note(run->context, "%d-D, window offset %.4g s and taper %.4g s", run->kernel.dimensions,
              run->problem.offset, run->problem.taper);
    if (run->options->scale == 0) TLRS_TRY(find_scale(run, err));
    TLRS_TRY(tlrs_job_agree(&run->job,
                            tlrs_focusing_make(pool, &run->job, &run->problem, &settings,
                                               run->job.width, &run->focusing, err),
                            err));
    return tlrs_job_agree(&run->job, tlrs_supply_make(pool, &run->focusing, &run->supply, err),
                          err);
}

/* GMRES cannot let its residual grow. Its sign of divergence is a round trip that gains energy. */
static tlrs_status solve(tlrs_marchenko_run *run, tlrs_error *err) {
    tlrs_focusing *f = &run->focusing;
    const tlrs_span batch = tlrs_job_batch(&run->job);
    if (run->turned)
        for (int64_t c = 0; c < batch.count; c++)
            tlrs_arrivals_turn(run->problem.direct, &f->arrivals[c]);
    else
        TLRS_TRY(tlrs_agree(&run->job.group, tlrs_supply_take(&run->supply, err), err));
    TLRS_TRY(tlrs_focusing_load(f, batch.count, err));
    tlrs_supply_look_ahead(&run->supply);
    tlrs_status status = tlrs_focusing_solve(f, run->summary->scale, err);
    for (int64_t c = 0; status == TLRS_OK && c < batch.count; c++) {
        const double *xyz = f->arrivals[c].xyz;
        if (f->solver.outcomes[c].indefinite && f->solver.outcomes[c].active)
            status =
                TLRS_FAIL(err, TLRS_ENUMERIC, "at (%g, %g, %g) a round trip through R gains energy",
                          xyz[0], xyz[1], xyz[2]);
    }
    if (status != TLRS_ENUMERIC) return status;
    return TLRS_FAIL(err, status, "%s: the iteration diverges with scale %g (%s); %s",
                     run->kernel.name, run->summary->scale, err->text,
                     tlrs_spell(TLRS_TOO_STRONG).text);
}

/* An R that is far too weak converges at once, to single scattering. */
static void tally_strength(tlrs_marchenko_run *run) {
    const tlrs_focusing *f = &run->focusing;
    double *strength = &run->tallies.strength, direct[TLRS_WIDEST_BLOCK], echo[TLRS_WIDEST_BLOCK];
    if (*strength >= LEAST_STRENGTH) return;
    tlrs_focusing_dot(f, f->direct, f->direct, direct);
    tlrs_focusing_dot(f, f->f_minus, f->f_minus, echo);
    for (int64_t c = 0; c < f->count; c++)
        *strength = fmax(*strength, sqrt(tlrs_ratio(echo[c], direct[c])));
    tlrs_ranks_max(&run->context->ranks, strength, 1);
}

static void tally(tlrs_marchenko_run *run) {
    const tlrs_job *job = &run->job;
    const tlrs_solver *solver = &run->focusing.solver;
    tlrs_job_summary *summary = &run->summary->job;
    double indefinite = 0;
    run->tallies.unconverged += (double)tlrs_job_tally(job, solver, 0, summary);
    for (int64_t c = 0; c < run->focusing.count; c++) {
        indefinite += job->group.rank == 0 && solver->outcomes[c].indefinite;
        run->tallies.residual = fmax(run->tallies.residual, solver->outcomes[c].residual);
    }
    tlrs_ranks_sum(&run->context->ranks, &indefinite, 1);
    tlrs_ranks_max(&run->context->ranks, &run->tallies.residual, 1);
    run->tallies.indefinite += indefinite;
}

static tlrs_status solve_and_tally(tlrs_marchenko_run *run, bool turned, tlrs_error *err) {
    const double start = tlrs_job_clock(&run->job);
    run->turned = turned;
    const tlrs_status status = tlrs_job_agree(&run->job, solve(run, err), err);
    tlrs_relay_flush(&run->relay);
    TLRS_TRY(status);
    run->job.device->ops->wait(run->job.device);
    run->summary->job.solve_seconds += tlrs_job_clock(&run->job) - start;
    tally(run);
    tally_strength(run);
    return TLRS_OK;
}

tlrs_status tlrs_marchenko_turn(tlrs_marchenko_run *run, tlrs_error *err) {
    return solve_and_tally(run, true, err);
}

tlrs_status tlrs_marchenko_rounds(tlrs_marchenko_run *run,
                                  tlrs_status (*use)(void *state, tlrs_error *err), void *state,
                                  int64_t applications, tlrs_error *err) {
    tlrs_job *job = &run->job;
    tlrs_job_report(job, 0, -1);
    for (; job->round < job->rounds; job->round++) {
        TLRS_TRY(solve_and_tally(run, false, err));
        TLRS_TRY(use(state, err));
        run->summary->job.applications =
            applications +
            solves_a_batch(run) *
                tlrs_focusing_applications(run->options->method, run->summary->job.iterations);
        TLRS_TRY(tlrs_job_end_round(job, &run->summary->job, err));
        tlrs_job_report(job, 1, run->tallies.residual);
    }
    return TLRS_OK;
}

void tlrs_marchenko_conclude(tlrs_marchenko_run *run) {
    const tlrs_marchenko_options *options = run->options;
    const tlrs_arrival_options *direct = &options->direct;
    const char *solved = run->planes ? "solve" : "point";
    run->summary->residual = run->tallies.residual;
    if (run->tallies.unconverged > 0)
        tlrs_warn(run->context,
                  "%.0f %s(s) reached {iterations} with a residual of up to %.2g; raise it, or "
                  "check {scale}",
                  run->tallies.unconverged, solved, run->tallies.residual);
    if (run->tallies.indefinite > 0)
        tlrs_warn(run->context,
                  "at %.0f %s(s) a round trip through R gains energy, so the result is not "
                  "physical; %s",
                  run->tallies.indefinite, solved, tlrs_spell(TLRS_TOO_STRONG).text);
    if (run->tallies.strength < LEAST_STRENGTH)
        tlrs_warn(
            run->context,
            "%s: with scale %g, next to nothing is reflected above any %s (|f-| / |fd| is "
            "at most %.2g), so no multiple was removed; if reflectors lie there, raise {scale} "
            "or try {scale} auto",
            run->kernel.name, run->summary->scale, run->planes ? "level" : "point",
            run->tallies.strength);
    run->curve =
        tlrs_scale_scan_curve(&run->tallies.scan, "|G-| / scale, relative to the first value");
    const tlrs_parameter parameters[TLRS_MARCHENKO_PARAMETERS] = {
        {"scale", .number = run->summary->scale},
        {"window_offset", .number = run->problem.offset},
        {"window_taper", .number = run->problem.taper},
        {"aperture_taper", .number = direct->aperture_taper},
        {"solver", .text = tlrs_method_name(options->method)},
        {"iterations", .number = (double)options->iterations},
        {"stop", .number = options->stop},
        {"velocity", .text = direct->velocity ? direct->velocity : ""},
        {"wavelet", .text = direct->wavelet ? direct->wavelet : ""},
        {"dimensions", .number = run->kernel.dimensions},
        {"kernel_error", .number = run->kernel.error},
        {run->tallies.scan.count ? "scale_scan" : NULL, .curve = &run->curve},
        {"scale_sharpness", .number = run->tallies.scan.sharpness}};
    memcpy(run->parameters, parameters, sizeof parameters);
}
