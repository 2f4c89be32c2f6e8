/* Green's functions and focusing functions, written batch by batch. */
#include "problems/marchenko/run.h"
#include "run/gather_output.h"

typedef struct {
    tlrs_marchenko_run run;
    tlrs_gather_output output;
    tlrs_span samples; /* of the Green's functions; a tilted wave starts them before t = 0 */
    float *two_sided, *one_sided;
    float *traveltimes;
    float *kept_direct, *kept_history; /* from the first of a tilted batch's two solves */
} inversion;

static tlrs_status write_field(inversion *work, const char *name, const char *description,
                               tlrs_field_kind kind, tlrs_block block, tlrs_error *err) {
    const tlrs_focusing *f = &work->run.focusing;
    const tlrs_field field = {
        .name = name, .description = description, .kind = kind, .length = block.samples.count};
    double scales[TLRS_WIDEST_BLOCK];
    for (int64_t c = 0; c < f->count; c++) scales[c] = f->arrivals[c].scale;
    return tlrs_gather_output_traces(&work->output, &work->run.job, &field, block.samples.count,
                                     block.values, scales, err);
}

static tlrs_status write_times(inversion *work, const char *name, const char *description,
                               const double *times, tlrs_error *err) {
    const tlrs_field field = {
        .name = name, .description = description, .units = "s", .kind = TLRS_FIELD_PER_TRACE};
    const int64_t stations = work->run.kernel.survey.receivers.count;
    for (int64_t i = 0; i < work->run.focusing.count * stations; i++)
        work->traveltimes[i] = (float)times[i];
    return tlrs_gather_output_rows(&work->output, &work->run.job, &field, stations,
                                   work->traveltimes, err);
}

/* Into the first half of two_sided. */
static void find_green_plus(const inversion *work) {
    const tlrs_focusing *f = &work->run.focusing;
    tlrs_focusing_green_plus(f, tlrs_focusing_block(f, work->two_sided, work->samples),
                             work->two_sided +
                                 work->samples.count * f->traces.count * f->window.width);
}

/* Keeps G+ and the direct arrival of the tilts asked for. Their other fields come from the
 * opposite arrivals, and the history becomes the worse of the two solves'. */
static tlrs_status solve_other_way(inversion *work, tlrs_block direct, tlrs_error *err) {
    const tlrs_focusing *f = &work->run.focusing;
    const int64_t steps = f->count * f->settings.iterations;
    find_green_plus(work);
    TLRS_FOCUSING_MIX(f, direct, {f->direct, .gain = 1});
    memcpy(work->kept_history, f->solver.history, (size_t)steps * sizeof *work->kept_history);
    TLRS_TRY(tlrs_marchenko_turn(&work->run, err));
    for (int64_t i = 0; i < steps; i++)
        f->solver.history[i] = fmaxf(f->solver.history[i], work->kept_history[i]);
    return TLRS_OK;
}

static tlrs_status write_green(inversion *work, tlrs_error *err) {
    const tlrs_focusing *f = &work->run.focusing;
    const bool tilted = f->problem.tilted;
    const tlrs_field_kind kind = TLRS_FIELD_TRACES;
    const tlrs_block minus = tlrs_focusing_block(f, work->one_sided, work->samples),
                     other = tlrs_focusing_block(f, work->two_sided, work->samples),
                     direct = tilted ? tlrs_focusing_block(f, work->kept_direct, work->samples)
                                     : f->direct;
    if (tilted) TLRS_TRY(solve_other_way(work, direct, err));
    tlrs_focusing_green_minus(f, minus);
    TLRS_TRY(write_field(work, "green_minus", "up-going Green's function", kind, minus, err));
    if (!tilted) find_green_plus(work);
    tlrs_focusing_mute(f, other);
    TLRS_TRY(write_field(work, "green_plus", "down-going Green's function", kind, other, err));
    TLRS_FOCUSING_MIX(f, other, {other, .gain = 1}, {minus, .gain = 1});
    TLRS_TRY(write_field(work, "data", "Green's function", kind, other, err));

    tlrs_focusing_to_time(f, f->scattered, other);
    TLRS_FOCUSING_MIX(f, other, {direct, .gain = 1},
                      {other, .gain = f->gain, .window_gain = -f->gain});
    tlrs_focusing_mute(f, other);
    return write_field(work, "single_scattering", "Green's function without the iteration", kind,
                       other, err);
}

static tlrs_status write_batch(void *state, tlrs_error *err) {
    inversion *work = state;
    const tlrs_focusing *f = &work->run.focusing;
    const int64_t nt = work->run.kernel.survey.sampling.nt;
    const tlrs_field_kind kind = TLRS_FIELD_TWO_SIDED;
    const tlrs_block both_sides =
        tlrs_focusing_block(f, work->two_sided, (tlrs_span){1 - nt, 2 * nt - 1});
    TLRS_TRY(write_green(work, err));
    TLRS_FOCUSING_MIX(f, both_sides, {f->f_minus, .gain = 1});
    TLRS_TRY(write_field(work, "f_minus", "up-going focusing function", kind, both_sides, err));
    TLRS_FOCUSING_MIX(f, both_sides, {f->direct, .gain = 1, .reversed = true},
                      {f->coda, .gain = 1});
    TLRS_TRY(write_field(work, "f_plus", "down-going focusing function", kind, both_sides, err));

    const tlrs_arrival *solved = f->arrivals;
    TLRS_TRY(write_times(work, "traveltime", "of the direct arrival",
                         f->problem.tilted ? solved->opposite : solved->traveltime, err));
    if (f->problem.tilted)
        TLRS_TRY(write_times(work, "opposite_traveltime", "of the wave with the opposite tilt",
                             solved->traveltime, err));
    return tlrs_gather_output_history(&work->output, &work->run.job, &f->solver, err);
}

static tlrs_status make_workspace(tlrs_pool *pool, inversion *work, tlrs_error *err) {
    tlrs_job *job = &work->run.job;
    const tlrs_survey *survey = &work->run.kernel.survey;
    TLRS_TRY(tlrs_gather_output_prepare(&work->output, job, err));
    const int64_t size = work->samples.count * work->run.focusing.traces.count * job->width;
    TLRS_DEVICE_ALLOC(pool, job->device, work->one_sided, size, err);
    TLRS_DEVICE_ALLOC(pool, job->device, work->two_sided, 2 * size, err);
    TLRS_ALLOC(pool, work->traveltimes, survey->receivers.count * job->width, err);
    if (!work->run.problem.tilted) return TLRS_OK;
    TLRS_DEVICE_ALLOC(pool, job->device, work->kept_direct, size, err);
    TLRS_ALLOC(pool, work->kept_history, work->run.options->iterations * job->width, err);
    return TLRS_OK;
}

static tlrs_status label_waves(tlrs_gather_writer *writer, const tlrs_plane_waves *waves,
                               tlrs_error *err) {
    if (!writer || !waves) return TLRS_OK;
    TLRS_TRY(tlrs_gather_writer_label(writer, "angle", "from the vertical, at the level", "degrees",
                                      waves->angle, err));
    TLRS_TRY(tlrs_gather_writer_label(writer, "azimuth", "from +x towards +y", "degrees",
                                      waves->azimuth, err));
    return tlrs_gather_writer_label(writer, "slowness", "of the firing times, along the azimuth",
                                    "s/km", waves->slowness, err);
}

static tlrs_status list_points(tlrs_pool *pool, const tlrs_points *points, tlrs_stations *list,
                               tlrs_error *err) {
    list->count = points->count;
    TLRS_ALLOC(pool, list->xyz, 3 * points->count, err);
    for (int64_t i = 0; i < points->count; i++) tlrs_points_at(points, i, list->xyz + 3 * i);
    return TLRS_OK;
}

static tlrs_status invert(tlrs_pool *pool, inversion *work, tlrs_error *err) {
    tlrs_marchenko_run *run = &work->run;
    const tlrs_survey *survey = &run->kernel.survey;
    TLRS_TRY(tlrs_marchenko_open(pool, run, err));
    run->needs.sensitive = true; /* the files take far longer than the products */
    const int64_t lead = run->planes ? run->planes->lead : 0, tilted = run->problem.tilted;
    work->samples = (tlrs_span){-lead, lead + survey->sampling.nt};
    const int64_t two_sided = 2 * survey->sampling.nt - 1;
    run->needs.longest_trace = tlrs_max(two_sided, work->samples.count);
    run->needs.output_fields = 6;
    run->needs.device.time_samples += (3 + tilted) * work->samples.count * survey->receivers.count;
    /* Four fields are one-sided, two are two-sided, and a traveltime is one value. */
    const int64_t trace_values = 4 * work->samples.count + 2 * two_sided + 1 + tilted;
    if (run->context->estimate)
        return tlrs_marchenko_estimate(
            pool, run, trace_values * survey->receivers.count + run->options->iterations, err);
    tlrs_gather_axes axes = {.traces = survey->receivers,
                             .dt = survey->sampling.dt,
                             .start_time = (double)work->samples.first * survey->sampling.dt,
                             .sample_count = work->samples.count};
    TLRS_TRY(
        tlrs_agree(&run->context->ranks, list_points(pool, run->points, &axes.gathers, err), err));
    TLRS_TRY(tlrs_gather_output_create(pool, run->context, run->options->output, &axes,
                                       &work->output, err));
    TLRS_TRY(
        tlrs_agree(&run->context->ranks, label_waves(work->output.writer, run->planes, err), err));
    TLRS_TRY(tlrs_marchenko_start(pool, run, err));
    TLRS_TRY(tlrs_job_agree(&run->job, make_workspace(pool, work, err), err));
    TLRS_TRY(tlrs_marchenko_rounds(run, write_batch, work, 1, err));
    tlrs_marchenko_conclude(run);
    return tlrs_gather_output_commit(&work->output, run->context, run->parameters, err);
}

tlrs_status tlrs_marchenko_invert(const tlrs_context *context,
                                  const tlrs_marchenko_options *options,
                                  tlrs_marchenko_summary *summary, tlrs_error *err) {
    tlrs_pool pool = {0};
    inversion work = {.run = {.context = context, .options = options, .summary = summary}};
    return tlrs_pool_finish(&pool, invert(&pool, &work, err));
}
