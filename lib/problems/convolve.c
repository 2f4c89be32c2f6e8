#include "problems/convolve.h"

#include "run/gather_source.h"

typedef struct {
    const tlrs_convolve_options *options;
    tlrs_kernel kernel;
    tlrs_gather_source input;
    tlrs_gather_loader loader;
    tlrs_space output;
    tlrs_block result;
    tlrs_mdc mdc;
    const tlrs_op *op;
} convolution;

static tlrs_status make(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    convolution *work = state;
    const bool adjoint = work->options->adjoint;
    const tlrs_space *input = &work->loader.space;
    TLRS_TRY(
        tlrs_gather_loader_make(pool, job, &work->input, job->width, NULL, &work->loader, err));
    work->output = tlrs_time_space(&job->loaded, !work->input.side, job->width, input->samples);
    TLRS_TRY(tlrs_block_make(pool, &work->output, input->samples, &work->result, err));
    const tlrs_mdc_shape shape = {.domain = adjoint ? &work->output : input,
                                  .range = adjoint ? input : &work->output};
    TLRS_TRY(tlrs_mdc_make(pool, &job->loaded, &shape, &work->mdc, err));
    work->op = &work->mdc.op;
    if (work->options->conjugate) work->op = tlrs_op_conjugate(pool, work->op);
    if (adjoint) work->op = tlrs_op_adjoint(pool, work->op);
    return tlrs_op_check(work->op, err);
}

static tlrs_status solve_batch(void *state, tlrs_job *job, tlrs_error *err) {
    convolution *work = state;
    TLRS_TRY(tlrs_gather_loader_next(&work->loader, job, err));
    tlrs_op_apply(work->op, work->loader.block, work->result);
    job->summary->applications = 1;
    for (int64_t c = 0; c < job->width; c++) work->loader.scales[c] *= job->loaded.unit;
    return tlrs_job_write(job, 0, work->result, work->loader.scales, err);
}

static tlrs_status finish(void *state, const tlrs_job *job, tlrs_error *err) {
    const convolution *work = state;
    const tlrs_parameter parameters[] = {{"adjoint", .number = work->options->adjoint},
                                         {"conjugate", .number = work->options->conjugate},
                                         {"kernel_error", .number = work->kernel.error},
                                         {0}};
    return tlrs_sink_record(&job->sink, parameters, err);
}

static tlrs_status open_inputs(tlrs_pool *pool, convolution *work, tlrs_error *err) {
    const tlrs_convolve_options *options = work->options;
    const char *path = options->input;
    TLRS_TRY(tlrs_kernel_open(pool, options->kernel, false, &work->kernel, err));
    return tlrs_gather_source_open(pool, (tlrs_gathers){.files = {1, &path}}, &work->kernel,
                                   options->adjoint ? TLRS_SOURCES : TLRS_RECEIVERS, &work->input,
                                   err);
}

static tlrs_status run(tlrs_pool *pool, const tlrs_context *context, convolution *work,
                       tlrs_job_summary *summary, tlrs_error *err) {
    static const tlrs_field fields[] = {{.name = "data", .description = "the convolved gathers"},
                                        {0}};
    const tlrs_convolve_options *options = work->options;
    const tlrs_survey *survey = &work->kernel.survey;
    TLRS_TRY(tlrs_agree(&context->ranks, open_inputs(pool, work, err), err));
    tlrs_gather_axes axes = *work->input.axes;
    axes.dt = survey->sampling.dt;
    axes.traces = options->adjoint ? survey->receivers : survey->sources;
    const tlrs_problem problem = {
        .steps = {.make = make, .solve_batch = solve_batch, .finish = finish},
        .state = work,
        .kernel = &work->kernel,
        .needs_fp32_accuracy = true,
        .total = axes.gathers.count,
        .unit = "gathers",
        .output = {.gathers = &axes, .fields = fields},
        .effort = {.products = 1, .transforms = 2, .samples = axes.sample_count}};
    return tlrs_job_run(context, &options->job, &problem,
                        (tlrs_destination){.path = options->output}, summary, err);
}

tlrs_status tlrs_convolve(const tlrs_context *context, const tlrs_convolve_options *options,
                          tlrs_job_summary *summary, tlrs_error *err) {
    tlrs_pool pool = {0};
    convolution work = {.options = options};
    return tlrs_pool_finish(&pool, run(&pool, context, &work, summary, err));
}
