#include "io/hdf5/image_reader.h"

#include "io/checks.h"
#include "io/hdf5/axes.h"

struct tlrs_image_reader {
    tlrs_h5_array data;
    tlrs_grid grid;
    bool falls[3];
};

static tlrs_status read_rising_axis(tlrs_pool *pool, tlrs_image_reader *reader, int axis,
                                    tlrs_error *err) {
    static const char *const names[] = {"x", "y", "z"};
    const tlrs_h5 *file = reader->data.file;
    const int64_t count = reader->grid.count[axis] = reader->data.shape[axis];
    TLRS_TRY(tlrs_h5_read_axis(pool, file, names[axis], count, &reader->grid.axis[axis], err));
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

tlrs_status tlrs_image_reader_open(tlrs_pool *pool, const char *text, tlrs_grid *grid,
                                   tlrs_image_reader **opened, tlrs_error *err) {
    tlrs_image_reader *reader;
    tlrs_input_name name;
    tlrs_h5 *file;
    TLRS_ALLOC(pool, reader, 1, err);
    TLRS_TRY(tlrs_input_name_parse(pool, text, &name, err));
    TLRS_TRY(tlrs_h5_open(pool, name.path, &file, err));
    TLRS_TRY(tlrs_h5_open_volume(pool, file, name.dataset ? name.dataset : "/data",
                                 TLRS_MOST_SAMPLES, &reader->data, err));
    for (int axis = 0; axis < 3; axis++) TLRS_TRY(read_rising_axis(pool, reader, axis, err));
    *grid = reader->grid;
    *opened = reader;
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

tlrs_status tlrs_image_reader_read(const tlrs_image_reader *reader, const tlrs_span box[3],
                                   float *values, tlrs_error *err) {
    const int64_t strides[] = {box[1].count * box[2].count, box[2].count, 1};
    const int64_t size = box[0].count * strides[0];
    tlrs_span stored[] = {box[0], box[1], box[2]};
    for (int axis = 0; axis < 3; axis++)
        if (reader->falls[axis])
            stored[axis].first = reader->grid.count[axis] - box[axis].first - box[axis].count;
    TLRS_TRY(tlrs_h5_array_read(&reader->data, stored, H5T_NATIVE_FLOAT, values, err));
    for (int axis = 0; axis < 3; axis++)
        if (reader->falls[axis]) reverse_values(values, size, box[axis].count, strides[axis]);
    const int64_t faulty = tlrs_find_non_finite(values, size);
    if (faulty < 0) return TLRS_OK;
    double xyz[3];
    for (int axis = 0; axis < 3; axis++)
        xyz[axis] =
            reader->grid.axis[axis][box[axis].first + faulty / strides[axis] % box[axis].count];
    return TLRS_FAIL(err, TLRS_EDATA, "%s: %s has NaN or Inf at (%.10g, %.10g, %.10g); repair it",
                     reader->data.file->path, reader->data.name, xyz[0], xyz[1], xyz[2]);
}
