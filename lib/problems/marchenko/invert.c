/* Green's functions and focusing functions, written batch by batch. */
#include "problems/marchenko/run.h"

#include <string.h>

enum { G_MINUS, G_PLUS, GREEN, SINGLE_SCATTERING, F_MINUS, F_PLUS, TIME, RESIDUAL, OPPOSITE_TIME };

typedef struct {
    tlrs_marchenko_run run;
    tlrs_span samples;       /* of the Green's functions, which a tilted wave starts before t = 0 */
    tlrs_block minus, other; /* The second has the memory for two, or for a two-sided field. */
    float *traveltimes;
    tlrs_block kept_direct; /* These are from the first of a tilted batch's two solves. */
    float *kept_history;
} inversion;

static tlrs_status make(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    inversion *work = state;
    const tlrs_space *space = &work->run.focusing.equations.space;
    TLRS_TRY(tlrs_marchenko_make(pool, &work->run, job, err));
    TLRS_TRY(tlrs_block_make(pool, space, work->samples, &work->minus, err));
    TLRS_TRY(
        tlrs_block_make(pool, space, (tlrs_span){0, 2 * work->samples.count}, &work->other, err));
    work->other.samples = work->samples;
    TLRS_RESERVE(pool, work->traveltimes, work->run.kernel.survey.receivers.count * job->width,
                 err);
    if (!work->run.shape.tilted) return TLRS_OK;
    TLRS_RESERVE(pool, work->kept_history, work->run.options->iterations * job->width, err);
    return tlrs_block_make(pool, space, work->samples, &work->kept_direct, err);
}

static tlrs_status write_field(const inversion *work, tlrs_job *job, int field, tlrs_block block,
                               tlrs_error *err) {
    const tlrs_arrival_loader *direct = &work->run.focusing.direct;
    double scales[TLRS_WIDEST_BLOCK];
    for (int64_t c = 0; c < direct->count; c++) scales[c] = direct->arrivals[c].scale;
    return tlrs_job_write(job, field, block, scales, err);
}

static tlrs_status write_times(const inversion *work, tlrs_job *job, int field, const double *times,
                               tlrs_error *err) {
    const tlrs_arrival_loader *direct = &work->run.focusing.direct;
    const int64_t stations = work->run.kernel.survey.receivers.count;
    if (direct->on_device)
        return tlrs_job_write_rows(job, field, (tlrs_span){0, stations},
                                   direct->times.work.traveltime, err);
    for (int64_t i = 0; i < direct->count * stations; i++) work->traveltimes[i] = (float)times[i];
    return tlrs_job_write_rows(job, field, (tlrs_span){0, stations}, work->traveltimes, err);
}

static void find_green_plus(const inversion *work) {
    const tlrs_focusing *f = &work->run.focusing;
    tlrs_focusing_green_plus(f, work->other,
                             work->other.values + work->samples.count * f->direct.space.traces *
                                                      f->direct.space.width);
}

/* Keeps G+ and the direct arrival of the tilts asked for. Their other fields come from the
 * opposite arrivals, and the history becomes the worse of the two solves'. */
static tlrs_status solve_other_way(inversion *work, tlrs_error *err) {
    const tlrs_focusing *f = &work->run.focusing;
    const tlrs_solver *solver = &f->equations.solver;
    const int64_t steps = f->direct.count * solver->settings.iterations;
    find_green_plus(work);
    TLRS_FOCUSING_SUM(f, work->kept_direct, {f->direct.block, .gain = 1});
    memcpy(work->kept_history, solver->history, (size_t)steps * sizeof *work->kept_history);
    TLRS_TRY(tlrs_marchenko_solve_turned(&work->run, err));
    for (int64_t i = 0; i < steps; i++)
        solver->history[i] = fmaxf(solver->history[i], work->kept_history[i]);
    return TLRS_OK;
}

static tlrs_status write_green(const inversion *work, tlrs_job *job, tlrs_error *err) {
    const tlrs_focusing *f = &work->run.focusing;
    const tlrs_block other = work->other,
                     direct = f->shape.tilted ? work->kept_direct : f->direct.block;
    const float gain = f->equations.gain;
    tlrs_focusing_green_minus(f, work->minus);
    TLRS_TRY(write_field(work, job, G_MINUS, work->minus, err));
    if (!f->shape.tilted) find_green_plus(work);
    tlrs_focusing_mute(f, other);
    TLRS_TRY(write_field(work, job, G_PLUS, other, err));
    TLRS_FOCUSING_SUM(f, other, {other, .gain = 1}, {work->minus, .gain = 1});
    TLRS_TRY(write_field(work, job, GREEN, other, err));
    tlrs_focusing_to_time(f, f->scattered, other);
    TLRS_FOCUSING_SUM(f, other, {direct, .gain = 1}, {other, .gain = gain, .window_gain = -gain});
    tlrs_focusing_mute(f, other);
    return write_field(work, job, SINGLE_SCATTERING, other, err);
}

static tlrs_status solve_batch(void *state, tlrs_job *job, tlrs_error *err) {
    inversion *work = state;
    const tlrs_focusing *f = &work->run.focusing;
    const int64_t nt = work->run.kernel.survey.sampling.nt;
    const tlrs_block two_sided = tlrs_block_on(work->other, (tlrs_span){1 - nt, 2 * nt - 1});
    TLRS_TRY(tlrs_marchenko_solve(&work->run, 0, err));
    if (f->shape.tilted) TLRS_TRY(solve_other_way(work, err));
    job->summary->applications += 1 + f->shape.free_surface; /* for G+ */
    TLRS_TRY(write_green(work, job, err));
    TLRS_FOCUSING_SUM(f, two_sided, {f->f_minus, .gain = 1});
    TLRS_TRY(write_field(work, job, F_MINUS, two_sided, err));
    TLRS_FOCUSING_SUM(f, two_sided, {f->direct.block, .gain = 1, .reversed = true},
                      {f->coda, .gain = 1});
    TLRS_TRY(write_field(work, job, F_PLUS, two_sided, err));
    const tlrs_arrival *solved = f->direct.arrivals;
    TLRS_TRY(
        write_times(work, job, TIME, f->shape.tilted ? solved->opposite : solved->traveltime, err));
    if (f->shape.tilted) TLRS_TRY(write_times(work, job, OPPOSITE_TIME, solved->traveltime, err));
    return tlrs_job_write_rows(job, RESIDUAL, (tlrs_span){0, work->run.options->iterations},
                               f->equations.solver.history, err);
}

static tlrs_status invert(tlrs_pool *pool, const tlrs_context *context, inversion *work,
                          tlrs_error *err) {
    tlrs_marchenko_run *run = &work->run;
    tlrs_problem problem;
    TLRS_TRY(tlrs_marchenko_open(pool, context, run, &problem, err));
    const tlrs_survey *survey = &run->kernel.survey;
    const tlrs_plane_waves *waves = run->planes ? run->planes : &(tlrs_plane_waves){0};
    const int64_t two_sided = 2 * survey->sampling.nt - 1;
    work->samples = (tlrs_span){-waves->lead, waves->lead + survey->sampling.nt};
    const tlrs_gather_axes axes = {
        .gathers = {.count = run->points->count, .xyz = run->points->xyz},
        .traces = survey->receivers,
        .dt = survey->sampling.dt,
        .start_time = (double)work->samples.first * survey->sampling.dt,
        .sample_count = work->samples.count};
    const tlrs_field fields[] = {
        [G_MINUS] = {"green_minus", .description = "up-going Green's function"},
        [G_PLUS] = {"green_plus", .description = "down-going Green's function"},
        [GREEN] = {"data", .description = "Green's function"},
        [SINGLE_SCATTERING] = {"single_scattering",
                               .description = "Green's function without the iteration"},
        [F_MINUS] = {"f_minus", "up-going focusing function", .kind = TLRS_FIELD_TWO_SIDED,
                     .length = two_sided},
        [F_PLUS] = {"f_plus", "down-going focusing function", .kind = TLRS_FIELD_TWO_SIDED,
                    .length = two_sided},
        [TIME] = {"traveltime", "of the direct arrival", "s", .kind = TLRS_FIELD_PER_TRACE},
        [RESIDUAL] = TLRS_RESIDUAL_FIELD(run->options->iterations),
        [OPPOSITE_TIME] = {waves->tilted ? "opposite_traveltime" : NULL,
                           "of the wave with the opposite tilt", "s", .kind = TLRS_FIELD_PER_TRACE},
        {0}};
    const tlrs_gather_label labels[] = {
        {"angle", "from the vertical, at the level", "degrees", waves->angle},
        {"azimuth", "from +x towards +y", "degrees", waves->azimuth},
        {"slowness", "of the firing times, along the azimuth", "s/km", waves->slowness},
        {0}};
    problem.steps.make = make;
    problem.steps.solve_batch = solve_batch;
    problem.needs_fp32_accuracy = true; /* The files take far longer than the products. */
    problem.output =
        (tlrs_layout){.gathers = &axes, .fields = fields, .labels = run->planes ? labels : NULL};
    return tlrs_job_run(context, &run->options->job, &problem,
                        (tlrs_destination){.path = run->options->output}, &run->summary->job, err);
}

tlrs_status tlrs_marchenko_invert(const tlrs_context *context,
                                  const tlrs_marchenko_options *options,
                                  tlrs_marchenko_summary *summary, tlrs_error *err) {
    tlrs_pool pool = {0};
    inversion work = {.run = {.options = options, .summary = summary}};
    return tlrs_pool_finish(&pool, invert(&pool, context, &work, err));
}
