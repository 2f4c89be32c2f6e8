/* Green's functions and focusing functions, written batch by batch. */
#include "seismic/job/gather_output.h"
#include "seismic/marchenko/run.h"

typedef struct {
    tlrs_marchenko_run run;
    tlrs_gather_output output;
    float *two_sided, *one_sided;
    float *traveltimes;
} inversion;

static tlrs_status write_field(inversion *work, const char *name, const char *description,
                               tlrs_traces block, tlrs_error *err) {
    const tlrs_focusing *f = &work->run.focusing;
    const tlrs_field field = {.name = name,
                              .description = description,
                              .kind = block.samples.first < 0 ? TLRS_FIELD_TWO_SIDED
                                                              : TLRS_FIELD_TRACES,
                              .length = block.samples.count};
    double scales[TLRS_WIDEST_BLOCK];
    for (int64_t c = 0; c < f->count; c++) scales[c] = f->arrivals[c].scale;
    return tlrs_gather_output_traces(&work->output, &work->run.job, &f->shuttle, &field,
                                     block.samples.count, block.values, scales, err);
}

static tlrs_status write_batch(void *state, tlrs_error *err) {
    static const tlrs_field traveltime = {.name = "traveltime",
                                          .description = "of the direct arrival",
                                          .units = "s",
                                          .kind = TLRS_FIELD_PER_TRACE};
    inversion *work = state;
    const tlrs_focusing *f = &work->run.focusing;
    const int64_t nt = work->run.kernel.survey.sampling.nt,
                  stations = work->run.kernel.survey.receivers.count;
    const tlrs_traces minus = tlrs_focusing_block(f, work->one_sided, (tlrs_span){0, nt}),
                      other = tlrs_focusing_block(f, work->two_sided, minus.samples);
    const tlrs_traces both_sides =
        tlrs_focusing_block(f, work->two_sided, (tlrs_span){1 - nt, 2 * nt - 1});

    tlrs_focusing_green_minus(f, minus);
    TLRS_TRY(write_field(work, "green_minus", "up-going Green's function", minus, err));
    tlrs_focusing_green_plus(f, other, work->two_sided + nt * f->traces.count * f->window.width);
    TLRS_TRY(write_field(work, "green_plus", "down-going Green's function", other, err));
    TLRS_FOCUSING_MIX(f, other, {other, .gain = 1}, {minus, .gain = 1});
    TLRS_TRY(write_field(work, "data", "Green's function", other, err));

    tlrs_focusing_to_time(f, f->scattered, other);
    TLRS_FOCUSING_MIX(f, other, {f->direct, .gain = 1},
                      {other, .gain = f->gain, .window_gain = -f->gain});
    TLRS_TRY(write_field(work, "single_scattering", "Green's function without the iteration", other,
                         err));
    TLRS_FOCUSING_MIX(f, both_sides, {f->f_minus, .gain = 1});
    TLRS_TRY(write_field(work, "f_minus", "up-going focusing function", both_sides, err));
    TLRS_FOCUSING_MIX(f, both_sides, {f->direct, .gain = 1, .reversed = true},
                      {f->coda, .gain = 1});
    TLRS_TRY(write_field(work, "f_plus", "down-going focusing function", both_sides, err));

    for (int64_t i = 0; i < f->count * stations; i++)
        work->traveltimes[i] = (float)f->arrivals[0].traveltime[i];
    TLRS_TRY(tlrs_gather_output_rows(&work->output, &work->run.job, &traveltime, stations,
                                     work->traveltimes, err));
    return tlrs_gather_output_history(&work->output, &work->run.job, &f->solver, err);
}

static tlrs_status make_room(tlrs_pool *pool, inversion *work, tlrs_error *err) {
    const tlrs_job *job = &work->run.job;
    const tlrs_survey *survey = &work->run.kernel.survey;
    const int64_t size = survey->sampling.nt * work->run.focusing.traces.count * job->width;
    TLRS_DEVICE_ALLOC(pool, job->device, work->one_sided, size, err);
    TLRS_DEVICE_ALLOC(pool, job->device, work->two_sided, 2 * size, err);
    TLRS_ALLOC(pool, work->traveltimes, survey->receivers.count * job->width, err);
    return TLRS_OK;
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
    run->needs.longest_trace = 2 * survey->sampling.nt - 1;
    run->needs.device.time_samples += 3 * survey->sampling.nt * survey->receivers.count;
    /* Four fields are one-sided, two are two-sided, and the traveltime is one value. */
    const int64_t trace_values = 4 * survey->sampling.nt + 2 * run->needs.longest_trace + 1;
    if (run->context->estimate)
        return tlrs_marchenko_estimate(
            pool, run, trace_values * survey->receivers.count + run->options->iterations, err);
    tlrs_gather_axes axes = {.traces = survey->receivers,
                             .dt = survey->sampling.dt,
                             .sample_count = survey->sampling.nt};
    TLRS_TRY(
        tlrs_agree(&run->context->ranks, list_points(pool, run->points, &axes.gathers, err), err));
    TLRS_TRY(tlrs_gather_output_create(pool, run->context, run->options->output, &axes,
                                       &work->output, err));
    TLRS_TRY(tlrs_marchenko_start(pool, run, err));
    TLRS_TRY(tlrs_job_agree(&run->job, make_room(pool, work, err), err));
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
