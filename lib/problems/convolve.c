#include "problems/convolve.h"

#include "run/dry_run.h"
#include "run/gather_input.h"
#include "run/gather_output.h"

typedef struct {
    const tlrs_convolve_options *options;
    tlrs_kernel kernel;
    tlrs_gather_input input;
    tlrs_gather_axes axes; /* of the output */
    tlrs_gather_output output;
    tlrs_job job;
    tlrs_product product;
    tlrs_gather_loader loader;
    tlrs_transform *transform[2]; /* these are for the input and the output */
    float *spectrum[2], *time;
    double *scales;
} convolution;

static tlrs_status open_inputs(tlrs_pool *pool, convolution *work, tlrs_error *err) {
    const tlrs_convolve_options *options = work->options;
    const tlrs_survey *survey = &work->kernel.survey;
    const char *path = options->input;
    TLRS_TRY(tlrs_kernel_open(pool, options->kernel, false, &work->kernel, err));
    TLRS_TRY(tlrs_gather_input_open(pool, (tlrs_names){1, &path}, &work->kernel,
                                    options->adjoint ? TLRS_SOURCES : TLRS_RECEIVERS, &work->input,
                                    err));
    work->axes = *work->input.axes;
    work->axes.dt = survey->sampling.dt;
    work->axes.traces = options->adjoint ? survey->receivers : survey->sources;
    return TLRS_OK;
}

static tlrs_status make_workspace(tlrs_pool *pool, convolution *work, tlrs_error *err) {
    tlrs_job *job = &work->job;
    const int64_t samples = work->axes.sample_count,
                  traces[2] = {work->input.axes->traces.count, work->axes.traces.count};
    const int64_t column_size = samples * tlrs_max(tlrs_job_traces(job, traces[0]).count,
                                                   tlrs_job_traces(job, traces[1]).count);
    for (int i = 0; i < 2; i++) {
        TLRS_TRY(tlrs_job_transform(pool, job, traces[i], job->width, samples, samples,
                                    &work->transform[i], err));
        TLRS_DEVICE_ALLOC(pool, job->device, work->spectrum[i],
                          tlrs_job_spectrum_rows(job, traces[i]) * job->width, err);
    }
    TLRS_DEVICE_ALLOC(pool, job->device, work->time, column_size * job->width, err);
    TLRS_ALLOC(pool, work->scales, job->width, err);
    TLRS_TRY(tlrs_gather_loader_make(pool, &work->input, job, NULL, &work->loader, err));
    TLRS_TRY(tlrs_gather_output_prepare(&work->output, job, err));
    return tlrs_product_make(pool, &job->packed, job->width, &work->product, err);
}

static tlrs_status run_round(convolution *work, tlrs_job_summary *summary, tlrs_error *err) {
    static const tlrs_field field = {.name = "data", .description = "the convolved gathers"};
    const tlrs_job *job = &work->job;
    const tlrs_span samples = {
        0, work->axes.sample_count}; /* a convolution does not mind where the axis starts */
    TLRS_TRY(tlrs_job_agree(
        job, tlrs_gather_loader_load(&work->loader, work->time, work->scales, err), err));
    const double start = tlrs_job_clock(job);
    tlrs_transform_to_spectrum(work->transform[0], samples, work->time, work->spectrum[0]);
    work->product.apply(
        &work->product,
        (tlrs_product_mode){work->options->adjoint, work->options->conjugate ? job->width : 0},
        work->spectrum[0], work->spectrum[1]);
    tlrs_transform_to_time(work->transform[1], samples, work->spectrum[1], work->time);
    job->device->ops->wait(job->device);
    summary->solve_seconds += tlrs_job_clock(job) - start;
    for (int64_t column = 0; column < job->width; column++) work->scales[column] *= job->unit;
    return tlrs_gather_output_traces(&work->output, job, &field, samples.count, work->time,
                                     work->scales, err);
}

static tlrs_status run(tlrs_pool *pool, const tlrs_context *context, convolution *work,
                       tlrs_job_summary *summary, tlrs_error *err) {
    const tlrs_convolve_options *options = work->options;
    const tlrs_survey *survey = &work->kernel.survey;
    tlrs_job *job = &work->job;
    TLRS_TRY(tlrs_agree(&context->ranks, open_inputs(pool, work, err), err));
    tlrs_job_needs needs = {
        .kernel = &work->kernel,
        .total = work->axes.gathers.count,
        .unit = "gathers",
        .sensitive = true,
        .longest_trace = work->axes.sample_count,
        .output_fields = 1,
        .device = {survey->sources.count + survey->receivers.count,
                   work->axes.sample_count *
                       tlrs_max(survey->sources.count, survey->receivers.count)}};
    tlrs_gather_input_add_needs(&work->input, &needs);
    const tlrs_job_effort effort = {.products = 1,
                                    .transforms = 2,
                                    .samples = work->axes.sample_count,
                                    .output_values =
                                        work->axes.sample_count * work->axes.traces.count};
    if (context->estimate)
        return tlrs_job_estimate(pool, context, &options->job, &needs, effort, err);
    TLRS_TRY(
        tlrs_gather_output_create(pool, context, options->output, &work->axes, &work->output, err));
    TLRS_TRY(tlrs_job_start(pool, context, &options->job, &needs, job, summary, err));
    TLRS_TRY(tlrs_job_agree(job, make_workspace(pool, work, err), err));
    tlrs_job_report(job, 0, -1);
    for (; job->round < job->rounds; job->round++) {
        TLRS_TRY(run_round(work, summary, err));
        TLRS_TRY(tlrs_job_end_round(job, summary, err));
        tlrs_job_report(job, 1, -1);
    }
    summary->applications = 1;
    const tlrs_parameter parameters[] = {{"adjoint", .number = options->adjoint},
                                         {"conjugate", .number = options->conjugate},
                                         {"kernel_error", .number = work->kernel.error},
                                         {0}};
    return tlrs_gather_output_commit(&work->output, context, parameters, err);
}

tlrs_status tlrs_convolve(const tlrs_context *context, const tlrs_convolve_options *options,
                          tlrs_job_summary *summary, tlrs_error *err) {
    tlrs_pool pool = {0};
    convolution work = {.options = options};
    return tlrs_pool_finish(&pool, run(&pool, context, &work, summary, err));
}
