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

/* Writes the line, from which readers place the grid, and for the user each column's place. */
static tlrs_status write_line(const tlrs_h5 *file, const tlrs_grid *grid, tlrs_error *err) {
    static const tlrs_h5_label vertices = {"line_distance", "x of the line's vertices", "m", {0}};
    static const tlrs_h5_label line[] = {{"line_x", "the line on the map", "m", {"line_distance"}},
                                         {"line_y", "the line on the map", "m", {"line_distance"}}};
    static const tlrs_h5_label map[] = {{"map_x", "each column on the map", "m", {"x", "y"}},
                                        {"map_y", "each column on the map", "m", {"x", "y"}}};
    TLRS_SCRATCH(scratch);
    const int64_t count = grid->line->count;
    double *values, xyz[3];
    TLRS_ALLOC(scratch, values, tlrs_max(count, grid->count[1]), err);
    TLRS_TRY(tlrs_h5_write_axis(file, &vertices, count, grid->line->distance, err));
    for (int k = 0; k < 2; k++) {
        tlrs_h5_array columns;
        for (int64_t i = 0; i < count; i++) values[i] = grid->line->xy[i][k];
        TLRS_TRY(tlrs_h5_write(file, line[k].name, H5T_NATIVE_DOUBLE, 1, &count, values, err));
        TLRS_TRY(tlrs_h5_describe(file, &line[k], err));
        TLRS_TRY(tlrs_h5_array_create(scratch, file, map[k].name, H5T_NATIVE_DOUBLE, 2, grid->count,
                                      &columns, err));
        for (int64_t i = 0; i < grid->count[0]; i++) {
            for (int64_t j = 0; j < grid->count[1]; j++) {
                tlrs_grid_point(grid, (i * grid->count[1] + j) * grid->count[2], xyz);
                values[j] = xyz[k];
            }
            TLRS_TRY(tlrs_h5_array_write(&columns, (tlrs_span[]){{i, 1}, {0, grid->count[1]}},
                                         H5T_NATIVE_DOUBLE, values, err));
        }
        TLRS_TRY(tlrs_h5_describe(file, &map[k], err));
    }
    return TLRS_OK;
}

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
    return grid->line ? write_line(fields->file, grid, err) : TLRS_OK;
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
