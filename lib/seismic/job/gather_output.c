#include "seismic/job/gather_output.h"

/* values[gathers.count][rows.count][row_length] */
typedef struct {
    tlrs_span gathers, rows;
    int64_t row_length;
    double scales[TLRS_SHUTTLE_COLUMNS];
} piece;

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

static int64_t gather_size(const piece *part) {
    return part->rows.count * part->row_length;
}

/* Collective. Adds the field in round 0, and makes room for the largest gather of any rank. */
static tlrs_status prepare(tlrs_gather_output *output, const tlrs_job *job, const tlrs_field *field,
                           int64_t size, const double *scales, tlrs_error *err) {
    if (job->round > 0) return TLRS_OK;
    double largest[2] = {(double)size, 0};
    for (int64_t column = 0; scales && column < tlrs_job_batch(job).count; column++)
        largest[1] = fmax(largest[1], fabs(scales[column]));
    tlrs_ranks_max(&job->context->ranks, largest, 2);
    tlrs_status status = TLRS_OK;
    if (output->writer) {
        tlrs_field sized = *field;
        sized.magnitude = largest[1];
        status = tlrs_gather_writer_add(output->writer, &sized, err);
    }
    if (output->writer && status == TLRS_OK && job->context->ranks.size > 1 &&
        (int64_t)largest[0] > output->received_size) {
        output->received_size = (int64_t)largest[0];
        output->received = tlrs_pool_alloc(output->pool, output->received_size, sizeof(float), err);
        if (!output->received) status = TLRS_ENOMEM;
    }
    return tlrs_job_agree(job, status, err);
}

/* Collective. Rank 0 goes on receiving after a failed write, so that no sender is left waiting. */
static tlrs_status funnel(const tlrs_gather_output *output, const tlrs_job *job, const char *name,
                          piece part, const float *values, tlrs_error *err) {
    const tlrs_ranks *world = &job->context->ranks;
    tlrs_status status = TLRS_OK;
    if (world->rank > 0) {
        tlrs_ranks_send(world, 0, &part, sizeof part);
        for (int64_t i = 0; i < part.gathers.count; i++)
            tlrs_ranks_send(world, 0, values + i * gather_size(&part),
                            gather_size(&part) * (int64_t)sizeof *values);
    }
    for (int rank = 0; world->rank == 0 && rank < world->size; rank++) {
        if (rank > 0) tlrs_ranks_receive(world, rank, &part, sizeof part);
        for (int64_t i = 0; i < part.gathers.count; i++) {
            if (rank > 0)
                tlrs_ranks_receive(world, rank, output->received,
                                   gather_size(&part) * (int64_t)sizeof *values);
            if (status == TLRS_OK && gather_size(&part) > 0)
                status = tlrs_gather_writer_write(
                    output->writer, name, part.gathers.first + i, part.rows,
                    rank > 0 ? output->received : values + i * gather_size(&part), part.scales[i],
                    err);
        }
    }
    return tlrs_agree(world, status, err);
}

tlrs_status tlrs_gather_output_traces(tlrs_gather_output *output, const tlrs_job *job,
                                      const tlrs_shuttle *shuttle, const tlrs_field *field,
                                      int64_t samples, const float *block, const double *scales,
                                      tlrs_error *err) {
    const tlrs_span batch = tlrs_job_batch(job), traces = tlrs_job_traces(job, output->traces);
    TLRS_TRY(prepare(output, job, field, traces.count * samples, scales, err));
    for (int64_t first = 0; first < tlrs_job_batch_of(job, 0).count;
         first += TLRS_SHUTTLE_COLUMNS) {
        const tlrs_span columns = tlrs_shuttle_load(first, batch.count);
        piece part = {
            .gathers = {batch.first + first, columns.count}, .rows = traces, .row_length = samples};
        for (int64_t i = 0; i < columns.count; i++) part.scales[i] = scales[first + i];
        tlrs_shuttle_from_block(shuttle, (tlrs_time_shape){samples, traces.count, job->width},
                                columns, block);
        TLRS_TRY(tlrs_device_check(job->device, &job->context->ranks, err));
        TLRS_TRY(funnel(output, job, field->name, part, shuttle->host, err));
    }
    return TLRS_OK;
}

tlrs_status tlrs_gather_output_rows(tlrs_gather_output *output, const tlrs_job *job,
                                    const tlrs_field *field, int64_t length, const float *values,
                                    tlrs_error *err) {
    const tlrs_span batch = tlrs_job_batch(job);
    TLRS_TRY(prepare(output, job, field, length, NULL, err));
    for (int64_t first = 0; first < tlrs_job_batch_of(job, 0).count;
         first += TLRS_SHUTTLE_COLUMNS) {
        const int64_t count =
            job->group.rank == 0 ? tlrs_shuttle_load(first, batch.count).count : 0;
        piece part = {
            .gathers = {batch.first + first, count}, .rows = {0, length}, .row_length = 1};
        for (int64_t i = 0; i < count; i++) part.scales[i] = 1;
        TLRS_TRY(funnel(output, job, field->name, part, values + first * length, err));
    }
    return TLRS_OK;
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
