/* The estimate of a job's memory, output and time. */
#include "run/driver.h"

#include <stdio.h>

enum { SAMPLE_TRACES = 64, REPEATS = 3 };

static tlrs_status make_ones(tlrs_pool *pool, int64_t size, float **block, tlrs_error *err) {
    TLRS_ALLOC(pool, *block, size, err);
    for (int64_t i = 0; i < size; i++) (*block)[i] = 1;
    return TLRS_OK;
}

static int64_t columns_of(const tlrs_job *job) {
    return job->width * tlrs_max(1, job->problem->solves_each);
}

/* Gives the seconds for a rank's part of one product with a batch. */
static tlrs_status time_product(tlrs_pool *scratch, const tlrs_job *job, double *seconds,
                                tlrs_error *err) {
    tlrs_packed sample = job->loaded.packed;
    tlrs_product product;
    float *block[2];
    double bytes = 0;
    sample.slice_count = job->sampled;
    for (int64_t i = 0; i < job->sampled; i++)
        bytes += (double)tlrs_pack_estimate(
            job->problem->kernel,
            job->loaded
                .slices[tlrs_estimate_pick(i, job->sampled, job->loaded.packed.slice_count)]);
    for (int side = 0; side < 2; side++)
        TLRS_TRY(make_ones(scratch, 2 * job->sampled * sample.trace_count[side] * columns_of(job),
                           &block[side], err));
    TLRS_TRY(tlrs_product_make(scratch, &sample, columns_of(job), &product, err));
    *seconds = INFINITY;
    for (int i = 0; i < REPEATS; i++) {
        const double start = tlrs_seconds();
        product.apply(&product, TLRS_FORWARD, block[TLRS_RECEIVERS], block[TLRS_SOURCES]);
        *seconds = fmin(*seconds, tlrs_seconds() - start);
    }
    *seconds *= (double)job->loaded.assignment.bytes[0] / bytes;
    return TLRS_OK;
}

/* Likewise for one transform, which is timed on a few traces of a group of one rank. */
static tlrs_status time_transform(tlrs_pool *scratch, const tlrs_job *job, int64_t samples,
                                  double *seconds, tlrs_error *err) {
    const tlrs_survey *survey = &job->problem->kernel->survey;
    const int64_t traces = tlrs_min(SAMPLE_TRACES, survey->receivers.count),
                  signals = traces * columns_of(job);
    tlrs_loaded_kernel alone = job->loaded;
    tlrs_transform *transform;
    float *time, *spectrum;
    alone.group = job->context->ranks;
    alone.packed.trace_count[TLRS_RECEIVERS] = traces;
    TLRS_TRY(tlrs_zigzag_assign(scratch, alone.kernel, 1, &alone.assignment, err));
    TLRS_TRY(tlrs_kernel_transform(scratch, &alone, TLRS_RECEIVERS, columns_of(job), samples,
                                   samples, &transform, err));
    TLRS_TRY(make_ones(scratch, samples * signals, &time, err));
    TLRS_TRY(make_ones(scratch, 2 * survey->bin_count * signals, &spectrum, err));
    *seconds = INFINITY;
    for (int i = 0; i < REPEATS; i++) {
        const double start = tlrs_seconds();
        tlrs_transform_to_time(transform, (tlrs_span){0, samples}, spectrum, time);
        *seconds = fmin(*seconds, tlrs_seconds() - start);
    }
    *seconds *= (double)survey->receivers.count / (double)(traces * job->loaded.group.size);
    return TLRS_OK;
}

static double bytes_a_unit(const tlrs_job *job) {
    const tlrs_layout *output = &job->problem->output;
    double bytes = 0;
    for (int field = 0; output->fields[field].name; field++) {
        const tlrs_field_shape shape = tlrs_layout_shape(output, field);
        if (tlrs_job_wants(job, field))
            bytes +=
                sizeof(float) * (output->image ? 1 : (double)shape.rows * (double)shape.length);
    }
    return bytes;
}

static void describe(const tlrs_job *job, const tlrs_effort *effort, tlrs_estimate *estimate) {
    char iterations[64] = "";
    if (effort->iterations > 0)
        snprintf(iterations, sizeof iterations, ", all %lld iterations",
                 (long long)effort->iterations);
    snprintf(estimate->basis, sizeof estimate->basis,
             "timing products with %lld of %lld slices%s, and a plan %.40s",
             (long long)job->sampled, (long long)job->problem->kernel->survey.bin_count, iterations,
             tlrs_spell(job->context->memory_limit > 0 ? "that fits {memory}" : "for ample memory")
                 .text);
}

tlrs_status tlrs_job_estimate(tlrs_job *job, tlrs_error *err) {
    const tlrs_problem *problem = job->problem;
    tlrs_estimate *estimate = job->context->estimate;
    tlrs_pool scratch = {0};
    tlrs_usage usage;
    tlrs_effort effort = problem->effort;
    double product = 0, transform = 0;
    TLRS_TRY(tlrs_job_count(job, &usage, err));
    if (problem->steps.estimate)
        TLRS_TRY(problem->steps.estimate(problem->state, job, &effort, err));
    if (effort.products > 0)
        TLRS_TRY(tlrs_pool_finish(&scratch, time_product(&scratch, job, &product, err)));
    if (effort.transforms > 0)
        TLRS_TRY(tlrs_pool_finish(&scratch,
                                  time_transform(&scratch, job, effort.samples, &transform, err)));
    const double each = bytes_a_unit(job);
    const int64_t stations =
        problem->output.image ? 0 : problem->kernel->survey.receivers.count + problem->total;
    estimate->output = each * (double)tlrs_layout_units(&problem->output, problem->total) +
                       tlrs_estimate_header(stations);
    estimate->memory += usage.peak[TLRS_HOST_MEMORY];
    estimate->seconds =
        effort.other_seconds + (double)job->rounds * ((double)effort.products * product +
                                                      (double)effort.transforms * transform);
    estimate->batch = job->width;
    estimate->groups = job->group_count;
    describe(job, &effort, estimate);
    return TLRS_OK;
}
