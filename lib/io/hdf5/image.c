#include "io/hdf5/image.h"

#include "io/checks.h"
#include "io/hdf5/fields.h"

#include <inttypes.h>
#include <math.h>

static const tlrs_h5_label axis_labels[] = {
    {"x", "x", "m", {0}}, {"y", "y", "m", {0}}, {"z", "depth", "m", {0}}};

static void reverse_axis(tlrs_image *image, int axis) {
    const int64_t *count = image->grid.count, length = count[axis];
    const int64_t stride = axis == 2 ? 1 : axis == 1 ? count[2] : count[1] * count[2];
    for (int64_t near = 0; near < tlrs_grid_size(&image->grid); near++) {
        const int64_t far = near + (length - 1 - 2 * (near / stride % length)) * stride;
        if (far <= near) continue;
        const float value = image->values[near];
        image->values[near] = image->values[far];
        image->values[far] = value;
    }
    for (double *low = image->grid.axis[axis], *high = low + length - 1; low < high;) {
        const double coordinate = *low;
        *low++ = *high;
        *high-- = coordinate;
    }
}

static tlrs_status make_rising(tlrs_image *image, int axis, const char *path, tlrs_error *err) {
    const double *along = image->grid.axis[axis];
    if (along[0] > along[image->grid.count[axis] - 1]) reverse_axis(image, axis);
    for (int64_t i = 1; i < image->grid.count[axis]; i++)
        if (along[i] <= along[i - 1])
            return TLRS_FAIL(err, TLRS_EDATA, "%s: /%s is out of order at %g m; sort that axis",
                             path, axis_labels[axis].name, along[i]);
    return TLRS_OK;
}

static bool has_grid(const tlrs_h5 *file) {
    return tlrs_h5_has_dataset(file, "x") && tlrs_h5_has_dataset(file, "y") &&
           tlrs_h5_has_dataset(file, "z");
}

static tlrs_status open_named(tlrs_pool *scratch, const char *text, tlrs_h5 **file,
                              const char **dataset, tlrs_error *err) {
    tlrs_input_name name;
    TLRS_TRY(tlrs_input_name_parse(scratch, text, &name, err));
    *dataset = name.dataset ? name.dataset : "/data";
    return tlrs_h5_open(scratch, name.path, file, err);
}

tlrs_status tlrs_image_read(tlrs_pool *pool, const char *text, tlrs_image *image, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_grid *grid = &image->grid;
    tlrs_h5 *file;
    const char *dataset;
    tlrs_h5_array data;
    TLRS_TRY(open_named(scratch, text, &file, &dataset, err));
    if (!has_grid(file))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: is not an image or a velocity model; give a file with /data, /x, /y "
                         "and /z",
                         file->path);
    TLRS_TRY(tlrs_h5_open_volume(scratch, file, dataset, TLRS_MOST_SAMPLES, &data, err));
    for (int axis = 0; axis < 3; axis++) {
        grid->count[axis] = data.shape[axis];
        TLRS_TRY(tlrs_h5_read_axis(pool, file, axis_labels[axis].name, data.shape[axis],
                                   &grid->axis[axis], err));
    }
    TLRS_ALLOC(pool, image->values, tlrs_grid_size(grid), err);
    TLRS_TRY(tlrs_h5_array_read(&data, NULL, H5T_NATIVE_FLOAT, image->values, err));
    for (int axis = 0; axis < 3; axis++) TLRS_TRY(make_rising(image, axis, file->path, err));
    const int64_t faulty = tlrs_find_non_finite(image->values, tlrs_grid_size(grid));
    if (faulty < 0) return TLRS_OK;
    double xyz[3];
    tlrs_grid_point(grid, faulty, xyz);
    return TLRS_FAIL(err, TLRS_EDATA, "%s: %s has NaN or Inf at (%.10g, %.10g, %.10g); repair it",
                     file->path, dataset, xyz[0], xyz[1], xyz[2]);
}

tlrs_status tlrs_velocity_model_read(tlrs_pool *pool, const char *text, tlrs_image *model,
                                     tlrs_error *err) {
    const float slowest_rock = 20; /* m/s; and faster than any rock in km/s */
    TLRS_TRY(tlrs_image_read(pool, text, model, err));
    for (int64_t i = 0; i < tlrs_grid_size(&model->grid); i++) {
        if (model->values[i] >= slowest_rock) continue;
        double xyz[3];
        tlrs_grid_point(&model->grid, i, xyz);
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: the velocity at (%.10g, %.10g, %.10g) is %g; give velocities in m/s, "
                         "at least %g everywhere",
                         text, xyz[0], xyz[1], xyz[2], model->values[i], slowest_rock);
    }
    return TLRS_OK;
}

bool tlrs_is_image(const char *text) {
    TLRS_SCRATCH(scratch);
    tlrs_error ignored;
    tlrs_h5 *file;
    const char *dataset;
    return open_named(scratch, text, &file, &dataset, &ignored) == TLRS_OK && has_grid(file);
}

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
