#include "io/hdf5/axes.h"

#include "io/checks.h"

#include <hdf5_hl.h>
#include <inttypes.h>
#include <stdio.h>

static hid_t open_dataset(tlrs_pool *pool, const tlrs_h5 *file, const char *name) {
    return tlrs_h5_own(pool, H5Dopen2(file->id, name, H5P_DEFAULT));
}

tlrs_status tlrs_h5_describe(const tlrs_h5 *file, const tlrs_h5_label *label, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    if (label->description)
        TLRS_TRY(tlrs_h5_annotate(file, label->name, "long_name", label->description, err));
    if (label->units) TLRS_TRY(tlrs_h5_annotate(file, label->name, "units", label->units, err));
    const hid_t dataset = open_dataset(scratch, file, label->name);
    for (unsigned axis = 0; axis < TLRS_MOST_AXES && label->axes[axis]; axis++)
        if (H5DSattach_scale(dataset, open_dataset(scratch, file, label->axes[axis]), axis) < 0 ||
            H5DSset_label(dataset, axis, label->axes[axis]) < 0)
            return tlrs_h5_fail(file, label->name, err);
    return TLRS_OK;
}

static tlrs_status write_scale(const tlrs_h5 *file, const char *name, int64_t count,
                               const double *values, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    if (values) {
        TLRS_TRY(tlrs_h5_write(file, name, H5T_NATIVE_DOUBLE, 1, &count, values, err));
    } else {
        int32_t *numbers;
        TLRS_ALLOC(scratch, numbers, count, err);
        for (int32_t i = 0; i < count; i++) numbers[i] = i;
        TLRS_TRY(tlrs_h5_write(file, name, H5T_NATIVE_INT32, 1, &count, numbers, err));
    }
    return H5DSset_scale(open_dataset(scratch, file, name), name) < 0
               ? tlrs_h5_fail(file, name, err)
               : TLRS_OK;
}

tlrs_status tlrs_h5_write_axis(const tlrs_h5 *file, const tlrs_h5_label *label, int64_t count,
                               const double *values, tlrs_error *err) {
    TLRS_TRY(write_scale(file, label->name, count, values, err));
    return tlrs_h5_describe(file, label, err);
}

tlrs_status tlrs_h5_write_stations(const tlrs_h5 *file, const char *noun,
                                   const tlrs_stations *stations, tlrs_error *err) {
    static const tlrs_h5_label components = {.name = "xyz", .description = "x, y, z (down)"};
    const int64_t shape[] = {stations->count, 3};
    char name[64];
    snprintf(name, sizeof name, "%s_xyz", noun);
    if (!tlrs_h5_has_dataset(file, components.name))
        TLRS_TRY(tlrs_h5_write_axis(file, &components, 3, NULL, err));
    TLRS_TRY(tlrs_h5_write_axis(file, &(tlrs_h5_label){.name = noun}, stations->count, NULL, err));
    TLRS_TRY(tlrs_h5_write(file, name, H5T_NATIVE_DOUBLE, 2, shape, stations->xyz, err));
    return tlrs_h5_describe(file, &(tlrs_h5_label){name, "position", "m", {noun, "xyz"}}, err);
}

tlrs_status tlrs_h5_read_stations(tlrs_pool *pool, const tlrs_h5 *file, const char *name,
                                  int64_t count, tlrs_stations *stations, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_h5_rows table;
    TLRS_TRY(tlrs_h5_rows_open(scratch, file, name, TLRS_LENGTH, 2, tlrs_station_roles,
                               (int64_t[]){count, 3}, &table, err));
    TLRS_TRY(tlrs_h5_check_components(&table.array, err));
    stations->count = count;
    TLRS_ALLOC(pool, stations->xyz, 3 * count, err);
    TLRS_TRY(tlrs_h5_rows_read(&table, (tlrs_span){0, count}, stations->xyz, err));
    return tlrs_check_stations(stations, file->path, name, err);
}

tlrs_status tlrs_h5_read_axis(tlrs_pool *pool, const tlrs_h5 *file, const char *name,
                              tlrs_quantity quantity, int64_t count, double **values,
                              tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_h5_rows axis;
    TLRS_TRY(tlrs_h5_rows_open(scratch, file, name, quantity, 1, NULL, &count, &axis, err));
    TLRS_ALLOC(pool, *values, count, err);
    TLRS_TRY(tlrs_h5_rows_read(&axis, (tlrs_span){0, count}, *values, err));
    return tlrs_check_finite(*values, count, file->path, name, err);
}

tlrs_status tlrs_h5_open_volume(tlrs_pool *pool, const tlrs_h5 *file, const char *name,
                                tlrs_quantity quantity, const tlrs_axis_role roles[3], int64_t most,
                                tlrs_h5_rows *volume, tlrs_error *err) {
    const int64_t *shape = volume->array.shape;
    TLRS_TRY(tlrs_h5_rows_open(pool, file, name, quantity, 3, roles, (int64_t[]){-1, -1, -1},
                               volume, err));
    if (tlrs_h5_array_is_reversed(&volume->array))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: MATLAB or Octave saved %s, so the order of its axes is in doubt; "
                         "write it with h5write, its axes reversed",
                         file->path, name);
    for (int axis = 0; axis < 3; axis++)
        if (shape[axis] < 1 || shape[axis] > most)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: %s has shape %s; each length must be from 1 to %" PRId64,
                             file->path, name, tlrs_shape_format(3, shape).text, most);
    return TLRS_OK;
}

static tlrs_status write_curve(const tlrs_h5 *file, const char *name, const tlrs_curve *curve,
                               tlrs_error *err) {
    const tlrs_h5_label axis = {.name = curve->axis_name, .description = curve->axis_name};
    if (curve->axis) TLRS_TRY(tlrs_h5_write_axis(file, &axis, curve->count, curve->axis, err));
    TLRS_TRY(tlrs_h5_write(file, name, H5T_NATIVE_DOUBLE, 1, &curve->count, curve->values, err));
    return tlrs_h5_describe(
        file, &(tlrs_h5_label){name, curve->description, NULL, {curve->axis_name}}, err);
}

static tlrs_status write_spectrum(const tlrs_h5 *file, const char *name, const tlrs_curve *curve,
                                  tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_h5_label axis = {curve->axis_name, "frequency", "Hz", {0}},
                        label = {name, curve->description, "arbitrary", {curve->axis_name}};
    if (!tlrs_h5_has_dataset(file, axis.name))
        TLRS_TRY(tlrs_h5_write_axis(file, &axis, curve->count, curve->axis, err));
    const hid_t type = tlrs_h5_complex_type(scratch, H5T_NATIVE_DOUBLE, "r", "i");
    if (H5Tcommit2(file->id, "complex128", type, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT) < 0)
        return tlrs_h5_fail(file, name, err);
    TLRS_TRY(tlrs_h5_write(file, name, type, 1, &curve->count, curve->values, err));
    return tlrs_h5_describe(file, &label, err);
}

tlrs_status tlrs_h5_write_parameters(const tlrs_h5 *file, const tlrs_parameter *parameters,
                                     tlrs_error *err) {
    for (const tlrs_parameter *item = parameters; item->name; item++)
        TLRS_TRY(item->curve ? (item->curve->is_spectrum ? write_spectrum : write_curve)(
                                   file, item->name, item->curve, err)
                 : item->text ? tlrs_h5_write_text(file, item->name, item->text, err)
                              : tlrs_h5_write_number(file, item->name, item->number, err));
    return TLRS_OK;
}
