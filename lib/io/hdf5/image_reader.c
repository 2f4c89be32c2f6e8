#include "io/hdf5/image_reader.h"

#include "io/checks.h"
#include "io/hdf5/axes.h"
#include "io/hdf5/image.h"

#include <string.h>

struct tlrs_image_reader {
    tlrs_h5_rows data;
    double *plane; /* one x, where the values are not plain floats */
    tlrs_grid grid;
    bool falls[3];
};

static tlrs_status read_rising_axis(tlrs_pool *pool, tlrs_image_reader *reader, int axis,
                                    tlrs_error *err) {
    static const char *const names[] = {"x", "y", "z"};
    const tlrs_h5 *file = reader->data.array.file;
    const int64_t count = reader->grid.count[axis] = reader->data.shape[axis];
    TLRS_TRY(tlrs_h5_read_axis(pool, file, names[axis], axis == 2 ? TLRS_DEPTH : TLRS_LENGTH, count,
                               &reader->grid.axis[axis], err));
    double *along = reader->grid.axis[axis];
    reader->falls[axis] = along[0] > along[count - 1];
    for (int64_t i = 0; reader->falls[axis] && i < count / 2; i++) {
        const double coordinate = along[i];
        along[i] = along[count - 1 - i];
        along[count - 1 - i] = coordinate;
    }
    for (int64_t i = 1; i < count; i++)
        if (along[i] <= along[i - 1])
            return TLRS_FAIL(err, TLRS_EDATA, "%s: /%s is out of order at %g m; sort that axis",
                             file->path, names[axis], along[i]);
    return TLRS_OK;
}

static tlrs_status read_line(tlrs_pool *pool, const tlrs_h5 *file, tlrs_grid *grid,
                             tlrs_error *err) {
    static const char *const names[] = {"line_x", "line_y"};
    TLRS_SCRATCH(scratch);
    tlrs_h5_array array;
    tlrs_stations vertices = {.count = -1};
    tlrs_polyline *line;
    if (!tlrs_h5_has_dataset(file, "line_distance")) return TLRS_OK;
    TLRS_TRY(tlrs_h5_array_open(scratch, file, names[0], &array, err));
    TLRS_TRY(tlrs_h5_array_expect(&array, 1, &vertices.count, err));
    TLRS_ALLOC(scratch, vertices.xyz, 3 * vertices.count, err);
    for (int k = 0; k < 2; k++) {
        double *values;
        TLRS_TRY(
            tlrs_h5_read_axis(scratch, file, names[k], TLRS_LENGTH, vertices.count, &values, err));
        for (int64_t i = 0; i < vertices.count; i++) vertices.xyz[3 * i + k] = values[i];
    }
    TLRS_ALLOC(pool, line, 1, err);
    TLRS_TRY(tlrs_polyline_make(pool, &vertices, line, err));
    grid->line = line;
    if (line->count > 1) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: /line_x and /line_y give no two places; make the image again",
                     file->path);
}

static tlrs_status open_named(tlrs_pool *pool, const char *text, tlrs_h5 **file,
                              const char **dataset, tlrs_error *err) {
    tlrs_input_name name;
    TLRS_TRY(tlrs_input_name_parse(pool, text, &name, err));
    *dataset = name.dataset ? name.dataset : "/data";
    TLRS_TRY(tlrs_h5_open(pool, name.path, file, err));
    if (tlrs_h5_has_dataset(*file, "x") && tlrs_h5_has_dataset(*file, "y") &&
        tlrs_h5_has_dataset(*file, "z"))
        return TLRS_OK;
    return TLRS_FAIL(
        err, TLRS_EDATA,
        "%s: is not an image or a velocity model; give a file with /data, /x, /y and /z",
        name.path);
}

bool tlrs_is_image(const char *text) {
    TLRS_SCRATCH(scratch);
    tlrs_error ignored;
    tlrs_h5 *file;
    const char *dataset;
    return open_named(scratch, text, &file, &dataset, &ignored) == TLRS_OK;
}

static tlrs_status open_reader(tlrs_pool *pool, const char *text, tlrs_quantity quantity,
                               tlrs_image_reader *reader, tlrs_error *err) {
    static const tlrs_axis_role roles[] = {
        {"x", " x easting "}, {"y", " y northing "}, {"z", " z depth "}};
    tlrs_h5 *file;
    const char *dataset;
    TLRS_TRY(open_named(pool, text, &file, &dataset, err));
    TLRS_TRY(tlrs_h5_open_volume(pool, file, dataset, quantity, roles, TLRS_MOST_SAMPLES,
                                 &reader->data, err));
    for (int axis = 0; axis < 3; axis++) TLRS_TRY(read_rising_axis(pool, reader, axis, err));
    TLRS_TRY(read_line(pool, file, &reader->grid, err));
    if (!tlrs_h5_rows_are_plain_floats(&reader->data))
        TLRS_RESERVE(pool, reader->plane, reader->grid.count[1] * reader->grid.count[2], err);
    return TLRS_OK;
}

tlrs_status tlrs_image_reader_open(tlrs_pool *pool, const tlrs_context *context, const char *text,
                                   tlrs_grid *grid, tlrs_image_reader **reader, tlrs_error *err) {
    TLRS_ALLOC(pool, *reader, 1, err);
    TLRS_TRY(open_reader(pool, text, TLRS_AMPLITUDE, *reader, err));
    (*reader)->data.cache_bytes =
        tlrs_min((*reader)->data.cache_bytes, tlrs_context_free_memory(context) / 4);
    *grid = (*reader)->grid;
    return TLRS_OK;
}

static tlrs_status read_stored(tlrs_image_reader *reader, const tlrs_span box[3], float *values,
                               tlrs_error *err) {
    if (!reader->plane)
        return tlrs_h5_array_read(&reader->data.array, box, H5T_NATIVE_FLOAT, values, err);
    for (int64_t x = box[0].first; x < box[0].first + box[0].count; x++) {
        TLRS_TRY(tlrs_h5_rows_read(&reader->data, (tlrs_span){x, 1}, reader->plane, err));
        for (int64_t y = box[1].first; y < box[1].first + box[1].count; y++)
            for (int64_t z = box[2].first; z < box[2].first + box[2].count; z++)
                *values++ = (float)reader->plane[y * reader->grid.count[2] + z];
    }
    return TLRS_OK;
}

static void reverse_values(float *values, int64_t size, int64_t length, int64_t stride) {
    for (int64_t near = 0; near < size; near++) {
        const int64_t far = near + (length - 1 - 2 * (near / stride % length)) * stride;
        if (far <= near) continue;
        const float value = values[near];
        values[near] = values[far];
        values[far] = value;
    }
}

tlrs_status tlrs_image_reader_read(tlrs_image_reader *reader, const tlrs_span box[3], float *values,
                                   tlrs_error *err) {
    const int64_t strides[] = {box[1].count * box[2].count, box[2].count, 1};
    const int64_t size = box[0].count * strides[0];
    tlrs_span stored[] = {box[0], box[1], box[2]};
    for (int axis = 0; axis < 3; axis++)
        if (reader->falls[axis])
            stored[axis].first = reader->grid.count[axis] - box[axis].first - box[axis].count;
    TLRS_TRY(read_stored(reader, stored, values, err));
    for (int axis = 0; axis < 3; axis++)
        if (reader->falls[axis]) reverse_values(values, size, box[axis].count, strides[axis]);
    const int64_t faulty = tlrs_find_non_finite(values, size);
    if (faulty < 0) return TLRS_OK;
    double xyz[3];
    for (int axis = 0; axis < 3; axis++)
        xyz[axis] =
            reader->grid.axis[axis][box[axis].first + faulty / strides[axis] % box[axis].count];
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: %s has a missing value, NaN or Inf at (%.10g, %.10g, %.10g); repair it",
                     reader->data.array.file->path, reader->data.array.name, xyz[0], xyz[1],
                     xyz[2]);
}

static tlrs_status read_image(tlrs_pool *pool, const char *text, tlrs_quantity quantity,
                              tlrs_image *image, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_image_reader reader = {0};
    TLRS_TRY(open_reader(scratch, text, quantity, &reader, err));
    if (reader.grid.line)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: its x runs along a line, but a model's axes must be the map's; export "
            "it to SEG-Y, and import that as a model",
            text);
    const int64_t *count = reader.grid.count;
    image->grid = reader.grid;
    for (int axis = 0; axis < 3; axis++) {
        TLRS_ALLOC(pool, image->grid.axis[axis], count[axis], err);
        memcpy(image->grid.axis[axis], reader.grid.axis[axis],
               (size_t)count[axis] * sizeof(double));
    }
    TLRS_ALLOC(pool, image->values, tlrs_grid_size(&image->grid), err);
    return tlrs_image_reader_read(
        &reader, (tlrs_span[]){{0, count[0]}, {0, count[1]}, {0, count[2]}}, image->values, err);
}

tlrs_status tlrs_image_read(tlrs_pool *pool, const char *text, tlrs_image *image, tlrs_error *err) {
    return read_image(pool, text, TLRS_AMPLITUDE, image, err);
}

tlrs_status tlrs_velocity_model_read(tlrs_pool *pool, const char *text, tlrs_image *model,
                                     tlrs_error *err) {
    const float slowest_rock = 20; /* m/s; and faster than any rock in km/s */
    TLRS_TRY(read_image(pool, text, TLRS_VELOCITY, model, err));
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
