/* The set-up of a run, and its last warnings. */
#include "problems/marchenko/run.h"

#include "io/hdf5/source_filter.h"
#include "problems/marchenko/reflection.h"

static const double FAINT_MINIMUM = 5e-3;

static bool solves_in_band(const tlrs_marchenko_run *run) {
    return run->makes_image && run->options->method == TLRS_GMRES && !run->options->free_surface;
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

/* Makes the latest arrival, to learn what the batches will need. */
static tlrs_status foresee(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    tlrs_marchenko_run *run = state;
    const tlrs_survey *survey = &run->kernel.survey;
    tlrs_focusing_shape *shape = &run->shape;
    tlrs_arrival *arrival;
    const int64_t last =
        run->planes ? run->planes->latest : farthest_point(run->points, &survey->receivers);
    const double free_bytes[] = {tlrs_job_free_memory(job, TLRS_HOST_MEMORY),
                                 tlrs_job_free_memory(job, TLRS_DEVICE_MEMORY)};
    if (run->times)
        TLRS_TRY(tlrs_traveltimes_fit(pool, run->times, job->device, last, free_bytes, err));
    TLRS_TRY(tlrs_arrivals_alloc(pool, shape->direct, 1, &arrival, err));
    const double start = tlrs_seconds();
    TLRS_TRY(tlrs_arrivals_prepare(shape->direct, &last, 1, arrival, err));
    run->arrival_seconds = tlrs_seconds() - start + (run->times ? run->times->sweep_seconds : 0);
    const tlrs_span own =
        tlrs_clip_span(arrival->samples, 1 - survey->sampling.nt, survey->sampling.nt);
    const int64_t from_the_start = own.first + own.count + (run->planes ? run->planes->lead : 0);
    shape->window_samples = tlrs_window_samples(survey, arrival, 1, shape->offset).count;
    shape->direct_samples =
        run->points->count == 1 ? own.count : tlrs_max(own.count, from_the_start);
    run->job = job;
    if (run->source_filter)
        TLRS_TRY(tlrs_reflection_filter(pool, run->options->source_filter, run->source_filter,
                                        &job->loaded, err));
    return tlrs_aliasing_make(pool, job, &run->aliasing, err);
}

static tlrs_status make_review(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    return tlrs_shot_tests_make(pool, job, &((tlrs_marchenko_run *)state)->tests, err);
}

static tlrs_status review(void *state, tlrs_job *job, tlrs_error *err) {
    tlrs_marchenko_run *run = state;
    return tlrs_shot_tests_warn(
        &run->tests, job,
        run->options->free_surface ? TLRS_WITH_SURFACE_MULTIPLES : TLRS_PURE_REFLECTION, err);
}

static tlrs_status make_scanner(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    tlrs_marchenko_run *run = state;
    return tlrs_point_scanner_make(pool, job, &run->shape, &run->scanner, err);
}

static tlrs_status find_scale(void *state, tlrs_job *job, tlrs_error *err) {
    tlrs_marchenko_run *run = state;
    tlrs_scale_scan *scan = &run->tallies.scan;
    const bool scans = job->group_index == 0 && job->resumed == 0;
    TLRS_TRY(tlrs_aliasing_mend(&run->aliasing, job, 0, &(bool){false}, err));
    TLRS_TRY(tlrs_job_agree(job, scans ? tlrs_point_scanner_run(&run->scanner, scan, err) : TLRS_OK,
                            err));
    tlrs_scale_scan_tell(job->context, scan, run->aliasing.level, "|G-| / scale", FAINT_MINIMUM,
                         "deeper points");
    run->summary->scale = scan->best;
    run->summary->sharpness = scan->sharpness;
    return TLRS_OK;
}

static void show_iteration(void *state, int64_t iteration, double residual) {
    const tlrs_marchenko_run *run = state;
    const double by_residual =
        run->options->stop > 0 && residual > 0 ? log(residual) / log(run->options->stop) : 0;
    const double share =
        fmin(1, fmax(by_residual, (double)iteration / (double)run->options->iterations));
    const double of_batch = 0.9 * (run->turned + share) / (double)tlrs_solves_a_batch(run);
    tlrs_job_report(run->job, ((double)run->step + of_batch) / (double)run->steps, residual);
}

/* The tree is small beside the batch until it is granted more, so it keeps no job from running. */
static tlrs_status add_tree(tlrs_pool *pool, tlrs_traveltimes *times, tlrs_job *job,
                            tlrs_error *err) {
    enum { NODES_A_COLUMN = 64 };
    const double most = tlrs_traveltimes_tree_bytes(times),
                 least = fmin(most, (double)(NODES_A_COLUMN * job->width) *
                                        tlrs_traveltime_tree_node_bytes(times->stations));
    if (most == 0) return TLRS_OK;
    return tlrs_traveltimes_add_tree(pool, times, least + tlrs_job_grant_on_host(job, most - least),
                                     job->width, err);
}

tlrs_status tlrs_marchenko_make(tlrs_pool *pool, tlrs_marchenko_run *run, tlrs_job *job,
                                tlrs_error *err) {
    const tlrs_marchenko_options *options = run->options;
    const tlrs_solver_settings settings = {.method = options->method,
                                           .iterations = options->iterations,
                                           .stop = options->stop,
                                           .marks_growth = true,
                                           .monitor = show_iteration,
                                           .monitor_state = run};
    if (run->times) TLRS_TRY(add_tree(pool, run->times, job, err));
    tlrs_focusing_shape shape = run->shape;
    shape.in_band = solves_in_band(run);
    shape.stops_early = !options->stop_is_given;
    shape.guesses = tlrs_segment_length(run->points, 0) > 1;
    return tlrs_focusing_make(pool, job, &shape, &settings, job->width, &run->focusing, err);
}

static tlrs_status finish(void *state, const tlrs_job *job, tlrs_error *err) {
    const tlrs_marchenko_run *run = state;
    const tlrs_marchenko_options *options = run->options;
    const tlrs_arrival_options *direct = &options->direct;
    tlrs_reflection_warn(job->context, run->planes ? "solve" : "point", run->tallies.unconverged,
                         run->tallies.residual, run->tallies.indefinite);
    double solves = run->times ? (double)tlrs_traveltimes_solves(run->times) : 0;
    tlrs_ranks_sum(&job->context->ranks, &solves, 1);
    run->summary->eikonal_solves = (int64_t)solves;
    run->summary->eikonal_seconds = run->times ? run->times->seconds : 0;
    run->summary->diverged = (int64_t)run->tallies.diverged;
    if (run->tallies.diverged > 0)
        tlrs_warn(
            job->context,
            "%s: the iteration diverges at %.0f point(s), which /diverged marks and which hold "
            "single scattering; check the velocity there, or lower {scale}",
            run->kernel.name, run->tallies.diverged);
    if (run->tallies.strength < TLRS_LEAST_STRENGTH)
        tlrs_warn(
            job->context,
            "%s: with scale %g, next to nothing is reflected above any %s (|f-| / |fd| is "
            "at most %.2g), so no multiple was removed; if reflectors lie there, raise {scale} "
            "or try {scale} auto",
            run->kernel.name, run->summary->scale, run->planes ? "level" : "point",
            run->tallies.strength);
    const tlrs_curve curve =
        tlrs_scale_scan_curve(&run->tallies.scan, "|G-| / scale, relative to the first value");
    const tlrs_parameter parameters[] = {
        {"scale", .number = run->summary->scale},
        {"window_offset", .number = run->shape.offset},
        {"window_taper", .number = run->shape.taper},
        {"aperture_taper", .number = direct->aperture_taper},
        {"solver", .text = tlrs_method_name(options->method)},
        {"iterations", .number = (double)options->iterations},
        {"stop", .number = options->stop},
        {"velocity", .text = direct->velocity ? direct->velocity : ""},
        {"wavelet", .text = direct->wavelet ? direct->wavelet : ""},
        {"free_surface", .number = options->free_surface},
        {"source_filter", .text = options->source_filter ? options->source_filter : ""},
        {"dimensions", .number = run->kernel.dimensions},
        {"kernel_error", .number = run->kernel.error},
        {run->tallies.scan.count ? "scale_scan" : NULL, .curve = &curve},
        {"scale_sharpness", .number = run->tallies.scan.sharpness},
        {0}};
    return tlrs_sink_record(&job->sink, parameters, err);
}

static tlrs_status estimate(void *state, const tlrs_job *job, tlrs_effort *effort,
                            tlrs_error *err) {
    (void)err;
    const tlrs_marchenko_run *run = state;
    const int64_t iterations = run->options->iterations,
                  steps = tlrs_segment_length(run->points, 0),
                  products = steps - 1 +
                             steps * tlrs_solves_a_batch(run) *
                                 tlrs_focusing_applications(run->options->method,
                                                            run->shape.free_surface, iterations),
                  turns = job->rounds * steps *
                          tlrs_ceil_div(job->width, tlrs_arrivals_grain(run->shape.direct));
    *effort = (tlrs_effort){
        iterations, products, 2 * products, run->shape.window_samples,
        tlrs_arrivals_are_made(run->shape.direct) ? (double)(turns + 1) * run->arrival_seconds : 0};
    return TLRS_OK;
}

static tlrs_status open_inputs(tlrs_pool *pool, const tlrs_context *context,
                               tlrs_marchenko_run *run, const int64_t **source_trace,
                               tlrs_error *err) {
    const tlrs_marchenko_options *options = run->options;
    const tlrs_survey *survey = &run->kernel.survey;
    tlrs_focusing_shape *shape = &run->shape;
    TLRS_TRY(tlrs_kernel_open(pool, options->reflection, false, &run->kernel, err));
    TLRS_TRY(tlrs_reflection_match(pool, &run->kernel, source_trace, err));
    if (options->source_filter)
        TLRS_TRY(tlrs_source_filter_read(pool, options->source_filter, survey, &run->source_filter,
                                         err));
    shape->free_surface = options->free_surface;
    const tlrs_arrival_survey fit = {
        run->kernel.name, survey->receivers, survey->sampling, run->kernel.dimensions,
        tlrs_bin_frequency(&survey->sampling, survey->bins[survey->bin_count - 1])};
    tlrs_rank_warnings_start(context, &run->warnings);
    tlrs_arrival_options direct = options->direct;
    direct.order = !run->tallies.follows_curve                      ? TLRS_ROW_BY_ROW
                   : solves_in_band(run) && !options->stop_is_given ? TLRS_IN_SEGMENTS
                                                                    : TLRS_ALONG_CURVE;
    TLRS_TRY(tlrs_arrivals_open(pool, &run->warnings.context, &direct, &fit, &shape->direct, err));
    run->points = tlrs_arrivals_points(shape->direct);
    run->planes = tlrs_arrivals_planes(shape->direct);
    run->times = tlrs_arrivals_traveltimes(shape->direct);
    shape->tilted = run->planes && run->planes->tilted;
    const tlrs_wavelet *wavelet = tlrs_arrivals_wavelet(shape->direct);
    shape->offset =
        options->window_offset >= 0 ? options->window_offset : tlrs_wavelet_half_length(wavelet);
    shape->taper = options->window_taper >= 0 ? options->window_taper : shape->offset / 2;
    tlrs_reflection_review(context, &run->kernel, wavelet);
    return TLRS_OK;
}

tlrs_status tlrs_marchenko_open(tlrs_pool *pool, const tlrs_context *context,
                                tlrs_marchenko_run *run, tlrs_problem *problem, tlrs_error *err) {
    const tlrs_marchenko_options *options = run->options;
    const bool scans = options->scale == 0;
    if (scans && options->free_surface)
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "{scale} auto cannot be used with {free-surface}, as G- then keeps multiples at any "
            "scale; give a number, or let seis-srme find the scale and give its output as "
            "{source-filter}");
    *problem = (tlrs_problem){
        .steps = {.load = foresee,
                  .make_preliminary = scans ? make_scanner : NULL,
                  .preliminary = scans ? find_scale : NULL,
                  .finish = finish,
                  .estimate = estimate,
                  .make_review = make_review,
                  .review = review},
        .state = run,
        .kernel = &run->kernel,
        .unit = options->direct.levels ? "plane waves" : "focal points",
        .columns_each = options->free_surface ? 1 : tlrs_equations_columns(options->method),
        .tallies = &run->tallies,
        .tally_bytes = sizeof run->tallies};
    run->tallies.follows_curve = true;
    tlrs_job_peek_tallies(context, problem);
    tlrs_job_start_driver(pool, context, &options->job);
    TLRS_TRY(tlrs_agree(&context->ranks,
                        open_inputs(pool, context, run, &problem->source_trace, err), err));
    problem->total = tlrs_segment_count(run->points);
    *run->summary = (tlrs_marchenko_summary){.scale = options->scale,
                                             .window_offset = run->shape.offset,
                                             .window_taper = run->shape.taper};
    if (!context->estimate)
        tlrs_note(context, "%d-D, window offset %.4g s and taper %.4g s", run->kernel.dimensions,
                  run->shape.offset, run->shape.taper);
    return TLRS_OK;
}
