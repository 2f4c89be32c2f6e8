#include "io/checks.h"
#include "io/hdf5/fields.h"
#include "io/hdf5/gathers.h"

#include <math.h>

struct tlrs_gather_writer {
    tlrs_h5_fields fields;
    int64_t gather_count, trace_count, sample_count;
    double dt;
};

static tlrs_status write_times(const tlrs_gather_writer *writer, const char *name, double start,
                               int64_t count, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    double *times;
    TLRS_ALLOC(scratch, times, count, err);
    /* Counting in samples keeps t = 0 exact. */
    const double steps = writer->dt > 0 ? start / writer->dt : 0.5;
    const bool on_grid = fabs(steps - round(steps)) < 1e-9;
    for (int64_t t = 0; t < count; t++)
        times[t] =
            on_grid ? (round(steps) + (double)t) * writer->dt : start + (double)t * writer->dt;
    const tlrs_h5_label label = {.name = name, .description = "time", .units = "s"};
    return tlrs_h5_write_axis(writer->fields.file, &label, count, times, err);
}

tlrs_status tlrs_gather_writer_create(tlrs_pool *pool, const tlrs_context *context,
                                      const char *path, const tlrs_gather_axes *axes,
                                      tlrs_gather_writer **writer, tlrs_error *err) {
    tlrs_h5 *file;
    TLRS_TRY(tlrs_h5_create(pool, context, path, &file, err));
    TLRS_ALLOC(pool, *writer, 1, err);
    **writer = (tlrs_gather_writer){.fields = {.pool = pool, .file = file},
                                    .gather_count = axes->gathers.count,
                                    .trace_count = axes->traces.count,
                                    .sample_count = axes->sample_count,
                                    .dt = axes->dt};
    TLRS_TRY(tlrs_h5_write_stations(file, "gather", &axes->gathers, err));
    TLRS_TRY(tlrs_h5_write_stations(file, "trace", &axes->traces, err));
    return write_times(*writer, "time", axes->start_time, axes->sample_count, err);
}

tlrs_status tlrs_gather_writer_label(tlrs_gather_writer *writer, const char *name,
                                     const char *description, const char *units,
                                     const double *values, tlrs_error *err) {
    const tlrs_h5 *file = writer->fields.file;
    TLRS_TRY(tlrs_h5_write(file, name, H5T_NATIVE_DOUBLE, 1, &writer->gather_count, values, err));
    return tlrs_h5_describe(file, &(tlrs_h5_label){name, description, units, {"gather"}}, err);
}

tlrs_status tlrs_gather_writer_add(tlrs_gather_writer *writer, const tlrs_field *field,
                                   tlrs_error *err) {
    const tlrs_h5 *file = writer->fields.file;
    tlrs_h5_label label = {field->name, field->description, field->units, {"gather", "trace"}};
    int64_t shape[] = {writer->gather_count, writer->trace_count, writer->sample_count};
    if (field->kind == TLRS_FIELD_TRACES) label.axes[2] = "time";
    if (field->kind == TLRS_FIELD_TWO_SIDED) {
        const int64_t before_zero = field->length / 2;
        label.axes[2] = "time_two_sided";
        shape[2] = field->length;
        if (!tlrs_h5_has_dataset(file, label.axes[2]))
            TLRS_TRY(write_times(writer, label.axes[2], -(double)before_zero * writer->dt,
                                 field->length, err));
    }
    if (field->kind == TLRS_FIELD_HISTORY) {
        const tlrs_h5_label steps = {.name = "iteration", .description = "steps taken"};
        label.axes[1] = steps.name;
        shape[1] = field->length;
        double *numbers;
        TLRS_ALLOC(writer->fields.pool, numbers, field->length, err);
        for (int64_t i = 0; i < field->length; i++) numbers[i] = (double)(i + 1);
        if (!tlrs_h5_has_dataset(file, steps.name))
            TLRS_TRY(tlrs_h5_write_axis(file, &steps, field->length, numbers, err));
    }
    return tlrs_h5_fields_add(&writer->fields, label, shape, field->magnitude, err);
}

static tlrs_status write_scaled(const tlrs_h5_array *field, const tlrs_span *box,
                                const float *values, double scale, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const int64_t count = box[1].count * (field->rank == 3 ? box[2].count : 1);
    const void *stored = values;
    bool finite;
    if (!tlrs_h5_field_is_single(field)) {
        double *wide;
        TLRS_RESERVE(scratch, wide, count, err);
        for (int64_t i = 0; i < count; i++) wide[i] = scale * values[i];
        finite = tlrs_check_finite(wide, count, "", "", err) == TLRS_OK;
        stored = wide;
    } else {
        if (scale != 1) {
            float *narrow;
            TLRS_RESERVE(scratch, narrow, count, err);
#pragma omp parallel for if (count > 1 << 18)
            for (int64_t i = 0; i < count; i++) narrow[i] = (float)(scale * values[i]);
            stored = narrow;
        }
        finite = tlrs_find_non_finite(stored, count) < 0;
    }
    return finite ? tlrs_h5_array_write(field, box, field->type, stored, err)
                  : tlrs_h5_field_refuse(field, err);
}

tlrs_status tlrs_gather_writer_write(tlrs_gather_writer *writer, const char *name, int64_t gather,
                                     tlrs_span rows, const float *values, double scale,
                                     tlrs_error *err) {
    const tlrs_h5_array *field;
    TLRS_TRY(tlrs_h5_fields_find(&writer->fields, name, &field, err));
    if (rows.count == 0) return TLRS_OK;
    const tlrs_span box[] = {{gather, 1}, rows, {0, field->shape[2]}};
    return write_scaled(field, box, values, scale, err);
}

int64_t tlrs_gather_writer_offset(const tlrs_gather_writer *writer, const char *name) {
    const tlrs_h5_array *field;
    tlrs_error ignored;
    if (tlrs_h5_fields_find(&writer->fields, name, &field, &ignored) != TLRS_OK) return 0;
    return tlrs_h5_field_is_single(field) ? field->region : 0;
}

tlrs_status tlrs_gather_writer_record(tlrs_gather_writer *writer, const tlrs_parameter *parameters,
                                      tlrs_error *err) {
    return tlrs_h5_write_parameters(writer->fields.file, parameters, err);
}

tlrs_status tlrs_gather_writer_commit(tlrs_gather_writer *writer, tlrs_error *err) {
    return tlrs_h5_commit(writer->fields.file, err);
}
