#include "run/gather_output.h"

#include "run/boxes.h"

tlrs_status tlrs_gather_output_create(tlrs_pool *pool, const tlrs_context *context,
                                      const char *path, const tlrs_gather_axes *axes,
                                      tlrs_gather_output *output, tlrs_error *err) {
    *output = (tlrs_gather_output){.pool = pool, .traces = axes->traces.count};
    const tlrs_status status =
        context->ranks.rank == 0
            ? tlrs_gather_writer_create(pool, context, path, axes, &output->writer, err)
            : TLRS_OK;
    return tlrs_agree(&context->ranks, status, err);
}

tlrs_status tlrs_gather_output_prepare(const tlrs_gather_output *output, tlrs_job *job,
                                       tlrs_error *err) {
    return tlrs_job_outbox(output->pool, job, output->writer, output->traces, err);
}

/* Collective. */
static tlrs_status add_field(const tlrs_gather_output *output, const tlrs_job *job,
                             const tlrs_field *field, const double *scales, tlrs_error *err) {
    tlrs_field sized = *field;
    sized.magnitude = 0;
    for (int64_t column = 0; scales && column < tlrs_job_batch(job).count; column++)
        sized.magnitude = fmax(sized.magnitude, fabs(scales[column]));
    tlrs_ranks_max(&job->context->ranks, &sized.magnitude, 1);
    return tlrs_job_agree(
        job, output->writer ? tlrs_gather_writer_add(output->writer, &sized, err) : TLRS_OK, err);
}

tlrs_status tlrs_gather_output_traces(tlrs_gather_output *output, const tlrs_job *job,
                                      const tlrs_field *field, int64_t samples, const float *block,
                                      const double *scales, tlrs_error *err) {
    const tlrs_span batch = tlrs_job_batch(job);
    if (job->round == 0) TLRS_TRY(add_field(output, job, field, scales, err));
    for (int64_t first = 0; first < tlrs_job_batch_of(job, 0).count; first += TLRS_PARCEL_COLUMNS) {
        const int64_t count = tlrs_max(0, tlrs_min(TLRS_PARCEL_COLUMNS, batch.count - first));
        tlrs_parcel parcel = {.field = field->name,
                              .gathers = {batch.first + first, count},
                              .traces = tlrs_job_traces(job, output->traces),
                              .samples = samples};
        for (int64_t i = 0; i < count; i++) parcel.scales[i] = scales[first + i];
        TLRS_TRY(tlrs_outbox_post(job->outbox, &parcel, block + first, job->width, err));
    }
    return TLRS_OK;
}

/* Rank 0 goes on receiving after a failed write, so that no sender is left waiting. */
static tlrs_status funnel_rows(tlrs_pool *scratch, const tlrs_gather_output *output,
                               const tlrs_job *job, const char *name, int64_t length,
                               const float *values, tlrs_error *err) {
    const tlrs_ranks *world = &job->context->ranks;
    const int64_t bytes = length * (int64_t)sizeof *values;
    tlrs_span gathers = job->group.rank == 0 ? tlrs_job_batch(job) : (tlrs_span){0};
    float *received = tlrs_pool_alloc(scratch, length, sizeof *received, err);
    TLRS_TRY(tlrs_agree(world, received ? TLRS_OK : TLRS_ENOMEM, err));
    tlrs_status status = TLRS_OK;
    if (world->rank > 0) {
        tlrs_ranks_send(world, 0, &gathers, sizeof gathers);
        for (int64_t i = 0; i < gathers.count; i++)
            tlrs_ranks_send(world, 0, values + i * length, bytes);
    }
    for (int rank = 0; world->rank == 0 && rank < world->size; rank++) {
        if (rank > 0) tlrs_ranks_receive(world, rank, &gathers, sizeof gathers);
        for (int64_t i = 0; i < gathers.count; i++) {
            if (rank > 0) tlrs_ranks_receive(world, rank, received, bytes);
            if (status == TLRS_OK)
                status = tlrs_gather_writer_write(
                    output->writer, name, gathers.first + i, (tlrs_span){0, length},
                    rank > 0 ? received : values + i * length, 1, err);
        }
    }
    return tlrs_agree(world, status, err);
}

tlrs_status tlrs_gather_output_rows(tlrs_gather_output *output, const tlrs_job *job,
                                    const tlrs_field *field, int64_t length, const float *values,
                                    tlrs_error *err) {
    tlrs_pool scratch = {0};
    if (job->round == 0) TLRS_TRY(add_field(output, job, field, NULL, err));
    return tlrs_pool_finish(&scratch,
                            funnel_rows(&scratch, output, job, field->name, length, values, err));
}

tlrs_status tlrs_gather_output_history(tlrs_gather_output *output, const tlrs_job *job,
                                       const tlrs_solver *solver, tlrs_error *err) {
    const tlrs_field field = {.name = "residual",
                              .description = "relative residual after each iteration",
                              .units = "1",
                              .kind = TLRS_FIELD_HISTORY,
                              .length = solver->settings.iterations};
    return tlrs_gather_output_rows(output, job, &field, field.length, solver->history, err);
}

static tlrs_status finish(tlrs_gather_writer *writer, const tlrs_parameter *parameters,
                          tlrs_error *err) {
    TLRS_TRY(tlrs_gather_writer_record(writer, parameters, err));
    return tlrs_gather_writer_commit(writer, err);
}

tlrs_status tlrs_gather_output_commit(tlrs_gather_output *output, const tlrs_context *context,
                                      const tlrs_parameter *parameters, tlrs_error *err) {
    return tlrs_agree(&context->ranks,
                      output->writer ? finish(output->writer, parameters, err) : TLRS_OK, err);
}
