/* The image: G- correlated with the direct arrival. Only a few sums a point leave the device. */
#include "io/hdf5/image.h"
#include "problems/marchenko/run.h"

enum { IMAGE, SINGLE_SCATTERING, RESIDUAL, ITERATIONS, FIELDS };

static const char *const fields[FIELDS][2] = {
    {"data", "Marchenko image; an impedance increase is positive"},
    {"single_scattering", "image without the iteration"},
    {"residual", "relative residual at the end"},
    {"iterations_taken", "iterations taken"}};

typedef struct {
    tlrs_marchenko_run run;
    tlrs_image_writer *writer; /* on rank 0 */
    float *weights;            /* of this rank's traces, on the device */
    double *values;            /* [field][group][column] */
    int64_t *places;
} imaging;

static void correlate(const imaging *work, double *values, int64_t field_pitch) {
    const tlrs_focusing *f = &work->run.focusing;
    const tlrs_span samples =
        tlrs_clip_span(f->direct.samples, 0, work->run.kernel.survey.sampling.nt);
    const tlrs_block weighted = tlrs_focusing_block(f, f->scratch[0], samples),
                     field = tlrs_focusing_block(f, f->scratch[1], samples);
    double energy[TLRS_WIDEST_BLOCK], image[TLRS_WIDEST_BLOCK], single[TLRS_WIDEST_BLOCK];
    tlrs_mix_apply(
        f->job->device,
        &(tlrs_mix){f->window, weighted, {{f->direct, .gain = 1}}, work->weights, false});
    TLRS_FOCUSING_MIX(f, field, {f->direct, .gain = 1});
    tlrs_focusing_dot(f, weighted, field, energy);
    tlrs_focusing_green_minus(f, field);
    tlrs_focusing_dot(f, weighted, field, image);
    tlrs_focusing_to_time(f, f->scattered, field);
    tlrs_focusing_dot(f, weighted, field, single);
    for (int64_t c = 0; f->job->group.rank == 0 && c < f->count; c++) {
        values[IMAGE * field_pitch + c] = tlrs_ratio(image[c], energy[c]);
        values[SINGLE_SCATTERING * field_pitch + c] = tlrs_ratio(f->gain * single[c], energy[c]);
        values[RESIDUAL * field_pitch + c] = f->solver.outcomes[c].residual;
        values[ITERATIONS * field_pitch + c] = (double)f->solver.outcomes[c].iterations;
    }
}

static tlrs_status write_round(const imaging *work, int64_t field_pitch, tlrs_error *err) {
    const tlrs_job *job = &work->run.job;
    const int64_t first = tlrs_job_batch_of(job, 0).first,
                  count = tlrs_min(field_pitch, job->needs.total - first);
    for (int64_t i = 0; i < count; i++)
        work->places[i] = tlrs_points_index(work->run.points, first + i);
    for (int field = 0; field < FIELDS; field++)
        TLRS_TRY(tlrs_image_writer_write(work->writer, fields[field][0], work->places,
                                         work->values + field * field_pitch, count, err));
    return TLRS_OK;
}

static tlrs_status image_batch(void *state, tlrs_error *err) {
    const imaging *work = state;
    const tlrs_job *job = &work->run.job;
    const int64_t field_pitch = job->group_count * job->width;
    const double start = tlrs_seconds();
    memset(work->values, 0, (size_t)(FIELDS * field_pitch) * sizeof *work->values);
    correlate(work, work->values + job->group_index * job->width, field_pitch);
    work->run.summary->job.solve_seconds += tlrs_seconds() - start;
    TLRS_TRY(tlrs_device_check(job->device, &job->context->ranks, err));
    tlrs_ranks_sum(&job->context->ranks, work->values, FIELDS * field_pitch);
    return tlrs_job_agree(job, work->writer ? write_round(work, field_pitch, err) : TLRS_OK, err);
}

static tlrs_status create_output(tlrs_pool *pool, imaging *work, tlrs_error *err) {
    const tlrs_marchenko_run *run = &work->run;
    TLRS_TRY(tlrs_image_writer_create(pool, run->context, run->options->output, &run->points->grid,
                                      &work->writer, err));
    for (int field = 0; field < FIELDS; field++)
        TLRS_TRY(tlrs_image_writer_add(work->writer, fields[field][0], fields[field][1], "1", err));
    return TLRS_OK;
}

static tlrs_status make_workspace(tlrs_pool *pool, imaging *work, tlrs_error *err) {
    const tlrs_job *job = &work->run.job;
    const tlrs_span traces = work->run.focusing.traces;
    float *weights;
    TLRS_ALLOC(pool, work->values, FIELDS * job->group_count * job->width, err);
    TLRS_ALLOC(pool, work->places, job->group_count * job->width, err);
    TLRS_ALLOC(pool, weights, traces.count, err);
    for (int64_t i = 0; i < traces.count; i++)
        weights[i] = (float)work->run.kernel.survey.receiver_weight[traces.first + i];
    work->weights =
        tlrs_device_clone(pool, job->device, weights, traces.count * (int64_t)sizeof *weights, err);
    return work->weights ? TLRS_OK : TLRS_ENOMEM;
}

static tlrs_status commit(const imaging *work, tlrs_error *err) {
    TLRS_TRY(tlrs_image_writer_record(work->writer, work->run.parameters, err));
    return tlrs_image_writer_commit(work->writer, err);
}

static tlrs_status make_image(tlrs_pool *pool, imaging *work, tlrs_error *err) {
    tlrs_marchenko_run *run = &work->run;
    const tlrs_ranks *ranks = &run->context->ranks;
    TLRS_TRY(tlrs_marchenko_open(pool, run, err));
    if (run->context->estimate) return tlrs_marchenko_estimate(pool, run, FIELDS, err);
    TLRS_TRY(tlrs_agree(ranks, ranks->rank == 0 ? create_output(pool, work, err) : TLRS_OK, err));
    run->needs.sensitive = tlrs_solves_the_pair(run->options->method);
    TLRS_TRY(tlrs_marchenko_start(pool, run, err));
    TLRS_TRY(tlrs_agree(ranks, make_workspace(pool, work, err), err));
    TLRS_TRY(tlrs_marchenko_rounds(run, image_batch, work, 0, err));
    tlrs_marchenko_conclude(run);
    return tlrs_agree(ranks, work->writer ? commit(work, err) : TLRS_OK, err);
}

tlrs_status tlrs_marchenko_image(const tlrs_context *context, const tlrs_marchenko_options *options,
                                 tlrs_marchenko_summary *summary, tlrs_error *err) {
    tlrs_pool pool = {0};
    imaging work = {.run = {.context = context, .options = options, .summary = summary}};
    return tlrs_pool_finish(&pool, make_image(&pool, &work, err));
}
