#include "io/hdf5/image.h"

#include "io/checks.h"
#include "io/hdf5/fields.h"

#include <inttypes.h>
#include <math.h>

static const tlrs_h5_label axis_labels[] = {
    {"x", "x", "m", {0}}, {"y", "y", "m", {0}}, {"z", "depth", "m", {0}}};

struct tlrs_image_writer {
    tlrs_h5_fields fields;
    int64_t shape[3];
};

tlrs_status tlrs_image_writer_create(tlrs_pool *pool, const tlrs_context *context, const char *path,
                                     const tlrs_grid *grid, tlrs_image_writer **writer,
                                     tlrs_error *err) {
    TLRS_ALLOC(pool, *writer, 1, err);
    tlrs_h5_fields *fields = &(*writer)->fields;
    fields->pool = pool;
    TLRS_TRY(tlrs_h5_create(pool, context, path, &fields->file, err));
    for (int axis = 0; axis < 3; axis++) {
        (*writer)->shape[axis] = grid->count[axis];
        TLRS_TRY(tlrs_h5_write_axis(fields->file, &axis_labels[axis], grid->count[axis],
                                    grid->axis[axis], err));
    }
    return TLRS_OK;
}

tlrs_status tlrs_image_writer_add(tlrs_image_writer *writer, const char *name,
                                  const char *description, const char *units, tlrs_error *err) {
    const tlrs_h5_label label = {name, description, units, {"x", "y", "z"}};
    return tlrs_h5_fields_add(&writer->fields, label, writer->shape, 0, err);
}

/* Points that follow one another down a column are written together. */
tlrs_status tlrs_image_writer_write(tlrs_image_writer *writer, const char *name,
                                    const int64_t *points, const double *values, int64_t count,
                                    tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_h5_array *field;
    TLRS_TRY(tlrs_h5_fields_find(&writer->fields, name, &field, err));
    const int64_t *shape = field->shape;
    float *stored;
    TLRS_ALLOC(scratch, stored, count, err);
    for (int64_t i = 0; i < count; i++) {
        if (points[i] < 0 || points[i] >= shape[0] * shape[1] * shape[2])
            return TLRS_FAIL(err, TLRS_EUSAGE, "%s: has no point %" PRId64 "; count them from 0",
                             field->file->path, points[i]);
        stored[i] = (float)values[i];
        if (!isfinite(stored[i])) return tlrs_h5_field_refuse(field, err);
    }
    for (int64_t i = 0, run; i < count; i += run) {
        const int64_t column = points[i] / shape[2], depth = points[i] % shape[2];
        for (run = 1;
             i + run < count && depth + run < shape[2] && points[i + run] == points[i] + run;)
            run++;
        const tlrs_span box[] = {{column / shape[1], 1}, {column % shape[1], 1}, {depth, run}};
        TLRS_TRY(tlrs_h5_array_write(field, box, H5T_NATIVE_FLOAT, stored + i, err));
    }
    return TLRS_OK;
}

tlrs_status tlrs_image_writer_column(tlrs_image_writer *writer, const char *name, int64_t column,
                                     const float *values, tlrs_error *err) {
    const int64_t *shape = writer->shape;
    const tlrs_span box[] = {{column / shape[1], 1}, {column % shape[1], 1}, {0, shape[2]}};
    const tlrs_h5_array *field;
    TLRS_TRY(tlrs_h5_fields_find(&writer->fields, name, &field, err));
    if (tlrs_find_non_finite(values, shape[2]) >= 0) return tlrs_h5_field_refuse(field, err);
    return tlrs_h5_array_write(field, box, H5T_NATIVE_FLOAT, values, err);
}

tlrs_status tlrs_image_writer_record(tlrs_image_writer *writer, const tlrs_parameter *parameters,
                                     tlrs_error *err) {
    return tlrs_h5_write_parameters(writer->fields.file, parameters, err);
}

tlrs_status tlrs_image_writer_commit(tlrs_image_writer *writer, tlrs_error *err) {
    return tlrs_h5_commit(writer->fields.file, err);
}
