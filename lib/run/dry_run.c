#include "run/dry_run.h"

#include "io/output/checkpoint.h"

#include <stdio.h>

enum { MOST_SLICES = 8, SAMPLE_BYTES = 64 << 20, SAMPLE_TRACES = 64, REPEATS = 3 };

typedef struct {
    tlrs_job job; /* its packed slices are the sample */
    tlrs_job_effort effort;
    double sample_bytes;
} rehearsal;

static tlrs_status load_sample(tlrs_pool *pool, rehearsal *work, tlrs_error *err) {
    const tlrs_kernel *kernel = work->job.needs.kernel;
    const int64_t all = kernel->survey.bin_count,
                  fitting = SAMPLE_BYTES / (kernel->stored_bytes / all + 1),
                  count = tlrs_max(1, tlrs_min(fitting, tlrs_min(all, MOST_SLICES)));
    int64_t slices[MOST_SLICES];
    for (int64_t i = 0; i < count; i++) {
        slices[i] = tlrs_estimate_pick(i, count, all);
        work->sample_bytes += (double)tlrs_pack_estimate(kernel, slices[i]);
    }
    const tlrs_pack_request request = {
        .kernel = kernel, .count = count, .slices = slices, .device_budget = INT64_MAX};
    return tlrs_pack(pool, work->job.device, &request, &work->job.packed, err);
}

/* A product's workspace depends on how many slices there are, so the plan sees tables in which the
 * sample repeats to the kernel's length. */
static tlrs_status plan(tlrs_pool *pool, const tlrs_job_options *options, tlrs_job *job,
                        tlrs_error *err) {
    const tlrs_packed sample = job->packed;
    const int64_t all = job->needs.kernel->survey.bin_count;
    tlrs_packed *whole = &job->packed;
    TLRS_ALLOC(pool, whole->slices, all, err);
    for (int side = 0; side < 2; side++) {
        TLRS_ALLOC(pool, whole->first_strip[side], all + 1, err);
        for (int64_t i = 0; i <= all; i++)
            whole->first_strip[side][i] = i * sample.first_strip[side][1];
    }
    for (int64_t i = 0; i < all; i++) whole->slices[i] = sample.slices[i % sample.slice_count];
    TLRS_TRY(tlrs_job_plan(pool, options, job, err));
    job->packed = sample;
    return TLRS_OK;
}

static tlrs_status make_block(tlrs_pool *pool, int64_t size, float **block, tlrs_error *err) {
    TLRS_ALLOC(pool, *block, size, err);
    for (int64_t i = 0; i < size; i++) (*block)[i] = 1;
    return TLRS_OK;
}

/* Seconds for a rank's part of one product with a batch. */
static tlrs_status time_product(tlrs_pool *scratch, const rehearsal *work, double *seconds,
                                tlrs_error *err) {
    const tlrs_job *job = &work->job;
    const int64_t width = job->width * tlrs_job_solves_each(job);
    float *block[2];
    tlrs_product product;
    for (int side = 0; side < 2; side++)
        TLRS_TRY(make_block(scratch,
                            2 * job->packed.slice_count * job->packed.trace_count[side] * width,
                            &block[side], err));
    TLRS_TRY(tlrs_product_make(scratch, &job->packed, width, &product, err));
    *seconds = INFINITY;
    for (int i = 0; i < REPEATS; i++) {
        const double start = tlrs_seconds();
        product.apply(&product, TLRS_FORWARD, block[TLRS_RECEIVERS], block[TLRS_SOURCES]);
        *seconds = fmin(*seconds, tlrs_seconds() - start);
    }
    *seconds *= (double)job->assignment.bytes[0] / work->sample_bytes;
    return TLRS_OK;
}

/* Likewise for one transform. */
static tlrs_status time_transform(tlrs_pool *scratch, const rehearsal *work, double *seconds,
                                  tlrs_error *err) {
    const tlrs_survey *survey = &work->job.needs.kernel->survey;
    const int64_t traces = tlrs_min(SAMPLE_TRACES, survey->receivers.count),
                  width = work->job.width * tlrs_job_solves_each(&work->job),
                  samples = work->effort.samples;
    tlrs_job alone = work->job;
    tlrs_transform *transform;
    float *time, *spectrum;
    alone.group = alone.context->ranks;
    TLRS_TRY(tlrs_zigzag_assign(scratch, alone.needs.kernel, 1, &alone.assignment, err));
    TLRS_TRY(tlrs_job_transform(scratch, &alone, traces, width, samples, samples, &transform, err));
    TLRS_TRY(make_block(scratch, samples * traces * width, &time, err));
    TLRS_TRY(make_block(scratch, 2 * survey->bin_count * traces * width, &spectrum, err));
    *seconds = INFINITY;
    for (int i = 0; i < REPEATS; i++) {
        const double start = tlrs_seconds();
        tlrs_transform_to_time(transform, (tlrs_span){0, samples}, spectrum, time);
        *seconds = fmin(*seconds, tlrs_seconds() - start);
    }
    *seconds *= (double)survey->receivers.count / (double)(traces * work->job.group.size);
    return TLRS_OK;
}

static void describe(const rehearsal *work, tlrs_estimate *estimate) {
    char iterations[64] = "";
    if (work->effort.iterations > 0)
        snprintf(iterations, sizeof iterations, ", all %lld iterations",
                 (long long)work->effort.iterations);
    snprintf(estimate->basis, sizeof estimate->basis,
             "timing products with %lld of %lld slices%s, and %.60s",
             (long long)work->job.packed.slice_count,
             (long long)work->job.needs.kernel->survey.bin_count, iterations,
             work->job.context->memory_limit > 0 ? tlrs_spell("a plan that fits {memory}").text
                                                 : "a plan for ample memory");
}

tlrs_status tlrs_job_estimate(tlrs_pool *pool, const tlrs_context *context,
                              const tlrs_job_options *options, const tlrs_job_needs *needs,
                              tlrs_job_effort effort, tlrs_error *err) {
    if (options->device == TLRS_DEVICE_CUDA)
        return TLRS_FAIL(err, TLRS_EUSAGE, "{dry-run} sizes jobs for the CPU; leave out {device}");
    const tlrs_survey *survey = &needs->kernel->survey;
    tlrs_estimate *estimate = context->estimate;
    rehearsal work = {.job = {.context = context, .needs = *needs}, .effort = effort};
    tlrs_job *job = &work.job;
    tlrs_pool scratch = {0};
    double product = 0, transform = 0;
    estimate->memory = (double)tlrs_resident_memory();
    TLRS_TRY(tlrs_device_open(pool, context, TLRS_DEVICE_CPU, &job->device, err));
    TLRS_TRY(load_sample(pool, &work, err));
    TLRS_TRY(plan(pool, options, job, err));
    TLRS_TRY(tlrs_pool_finish(&scratch, time_product(&scratch, &work, &product, err)));
    TLRS_TRY(tlrs_pool_finish(&scratch, time_transform(&scratch, &work, &transform, err)));
    const double each = sizeof(float) * (double)effort.output_values;
    estimate->output =
        each * (double)needs->total +
        tlrs_estimate_header(effort.image ? 0 : survey->receivers.count + needs->total);
    estimate->memory += fmin(each * (double)(job->width * job->group_count),
                             (double)tlrs_checkpoint_queue_bytes((int64_t)tlrs_job_room(job)));
    estimate->seconds = (double)job->rounds *
                        ((double)effort.products * product + (double)effort.transforms * transform);
    estimate->batch = job->width;
    estimate->groups = job->group_count;
    describe(&work, estimate);
    return TLRS_OK;
}
