/* The image: G- correlated with the direct arrival. Only a few sums a point leave the device. */
#include "problems/marchenko/run.h"

#include <float.h>

enum { IMAGE, SINGLE_SCATTERING, RESIDUAL, ITERATIONS, DIVERGED, FIELDS };

static const tlrs_field fields[FIELDS + 1] = {
    [IMAGE] = {"data", "Marchenko image; an impedance increase is positive", .units = "1"},
    [SINGLE_SCATTERING] = {"single_scattering", "image without the iteration", .units = "1"},
    [RESIDUAL] = {"residual", "relative residual at the end", .units = "1"},
    [ITERATIONS] = {"iterations_taken", "iterations taken", .units = "1"},
    [DIVERGED] = {"diverged", "1 where the iteration diverged, and single scattering stands in",
                  .units = "1"}};

typedef struct {
    tlrs_marchenko_run run;
    float *weights;        /* of this rank's traces, on the device */
    int64_t length;        /* of the longest segment */
    float *values[FIELDS]; /* of a round, [segment][point] */
} imaging;

static tlrs_status make(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    imaging *work = state;
    const tlrs_span traces = tlrs_own_traces(&job->loaded, TLRS_RECEIVERS);
    float *weights;
    TLRS_TRY(tlrs_marchenko_make(pool, &work->run, job, err));
    work->length = tlrs_segment_length(work->run.points, 0);
    for (int field = 0; field < FIELDS; field++)
        TLRS_ALLOC(pool, work->values[field], job->width * work->length, err);
    TLRS_ALLOC(pool, weights, traces.count, err);
    for (int64_t i = 0; i < traces.count; i++)
        weights[i] = (float)work->run.kernel.survey.receiver_weight[traces.first + i];
    work->weights =
        tlrs_device_clone(pool, job->device, weights, traces.count * (int64_t)sizeof *weights, err);
    return work->weights ? TLRS_OK : TLRS_ENOMEM;
}

static void correlate(const imaging *work) {
    const tlrs_focusing *f = &work->run.focusing;
    const tlrs_equations *e = &f->equations;
    const tlrs_span samples =
        tlrs_clip_span(f->direct.block.samples, 0, work->run.kernel.survey.sampling.nt);
    const tlrs_block weighted = tlrs_focusing_block(f, f->scratch[0], samples),
                     field = tlrs_focusing_block(f, f->scratch[1], samples);
    double energy[TLRS_WIDEST_BLOCK], image[TLRS_WIDEST_BLOCK], single[TLRS_WIDEST_BLOCK];
    tlrs_space_mix(&e->space, (tlrs_mix){.out = weighted,
                                         .terms = {{f->direct.block, .gain = 1}},
                                         .trace_weight = work->weights});
    TLRS_SUM(&e->space, field, {f->direct.block, .gain = 1});
    tlrs_block_dot(&e->space, weighted, field, energy);
    tlrs_focusing_green_minus(f, field);
    tlrs_block_dot(&e->space, weighted, field, image);
    tlrs_focusing_to_time(f, f->scattered, field);
    tlrs_block_dot(&e->space, weighted, field, single);
    float *const *values = work->values;
    for (int64_t c = 0; c < f->direct.count; c++) {
        const int64_t at = c * work->length + work->run.step;
        const bool diverged = tlrs_diverges(&e->solver.outcomes[c]);
        values[IMAGE][at] = (float)tlrs_ratio(diverged ? e->gain * single[c] : image[c], energy[c]);
        values[DIVERGED][at] = diverged;
        values[SINGLE_SCATTERING][at] = (float)tlrs_ratio(e->gain * single[c], energy[c]);
        values[RESIDUAL][at] = (float)fmin(e->solver.outcomes[c].residual, FLT_MAX);
        values[ITERATIONS][at] = (float)e->solver.outcomes[c].iterations;
    }
}

static tlrs_status solve_batch(void *state, tlrs_job *job, tlrs_error *err) {
    imaging *work = state;
    for (int64_t step = 0; step == 0 || step < work->run.steps; step++) {
        TLRS_TRY(tlrs_marchenko_solve(&work->run, step, err));
        correlate(work);
    }
    for (int field = 0; field < FIELDS; field++)
        TLRS_TRY(tlrs_job_write_rows(job, field, (tlrs_span){0, work->length}, work->values[field],
                                     err));
    return TLRS_OK;
}

static tlrs_status make_image(tlrs_pool *pool, const tlrs_context *context, tlrs_marchenko_run *run,
                              tlrs_error *err) {
    tlrs_problem problem;
    TLRS_TRY(tlrs_marchenko_open(pool, context, run, &problem, err));
    problem.steps.make = make;
    problem.steps.solve_batch = solve_batch;
    problem.needs_fp32_accuracy = tlrs_needs_adjoint(run->options->method);
    problem.output = (tlrs_layout){.image = run->points, .fields = fields};
    return tlrs_job_run(context, &run->options->job, &problem,
                        (tlrs_destination){.path = run->options->output}, &run->summary->job, err);
}

tlrs_status tlrs_marchenko_image(const tlrs_context *context, const tlrs_marchenko_options *options,
                                 tlrs_marchenko_summary *summary, tlrs_error *err) {
    tlrs_pool pool = {0};
    imaging work = {.run = {.options = options, .summary = summary, .makes_image = true}};
    return tlrs_pool_finish(&pool, make_image(&pool, context, &work.run, err));
}
