#include "io/arrays/variables.h"

#include "io/checks.h"

#include <string.h>

tlrs_status tlrs_variables_open(tlrs_pool *pool, const char *path, tlrs_variables **file,
                                tlrs_error *err) {
    TLRS_ALLOC(pool, *file, 1, err);
    (*file)->path = path;
    const tlrs_memory_file *memory = tlrs_memory_file_find(path);
    if (memory) {
        tlrs_memory_variables(memory, *file);
        return TLRS_OK;
    }
    TLRS_TRY(tlrs_format_of(path, &(*file)->format, err));
    switch ((*file)->format) {
    case TLRS_FORMAT_MAT5: return tlrs_mat5_variables(pool, *file, err);
    case TLRS_FORMAT_NPY: return tlrs_npy_variables(pool, *file, err);
    case TLRS_FORMAT_ZIP: return tlrs_npz_variables(pool, *file, err);
    default: return tlrs_hdf5_variables(pool, *file, err);
    }
}

const char *tlrs_variables_find(const tlrs_variables *file, const char *name) {
    name += strspn(name, "/");
    const size_t length = strlen(name);
    for (int64_t i = 0; i < file->names.count; i++) {
        const char *entry = file->names.items[i];
        if (strncmp(entry, name, length) != 0) continue;
        if (!entry[length] || strcmp(entry + length, "/value") == 0) return entry; /* Octave's */
    }
    return NULL;
}

tlrs_status tlrs_variable_open(tlrs_pool *pool, const tlrs_variables *file, const char *name,
                               tlrs_quantity quantity, tlrs_variable *variable, tlrs_error *err) {
    const char *entry = tlrs_variables_find(file, name);
    if (!entry)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: has no dataset %s; check the name", file->path,
                         name);
    *variable =
        (tlrs_variable){.path = file->path, .name = entry, .quantity = quantity, .offset = -1};
    for (int axis = 0; axis < TLRS_MOST_AXES; axis++) variable->chunk[axis] = 1;
    return file->open(pool, file, entry, variable, err);
}

tlrs_status tlrs_variables_read(tlrs_pool *pool, const tlrs_variables *file, const char *name,
                                tlrs_quantity quantity, tlrs_small_array *array, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_variable variable;
    TLRS_TRY(tlrs_variable_open(scratch, file, name, quantity, &variable, err));
    if (variable.h5 && quantity == TLRS_LENGTH && variable.rank == 2) {
        TLRS_TRY(tlrs_h5_check_components(variable.h5, err));
        /* Only the axes' names can show that the coordinates of three stations are transposed. */
        variable.reversed |= variable.shape[1] == 3 &&
                             tlrs_h5_axis_order(variable.h5, 2, tlrs_station_roles).is_moved;
    }
    const tlrs_span box[] = {{0, variable.rank > 0 ? variable.shape[0] : 1},
                             {0, variable.rank > 1 ? variable.shape[1] : 1}};
    const int64_t count = tlrs_box_size(2, box);
    if (variable.is_complex || variable.rank > 2 || count < 1 ||
        count > 3 * (int64_t)TLRS_MOST_STATIONS)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: %s is %s with shape %s; it must be a real number, vector or table",
                         variable.path, variable.name, variable.is_complex ? "complex" : "real",
                         tlrs_shape_format(variable.rank, variable.shape).text);
    double *stored;
    TLRS_ALLOC(variable.reversed ? scratch : pool, stored, count, err);
    TLRS_TRY(variable.read(&variable, box, false, stored, err));
    *array = (tlrs_small_array){box[0].count, box[1].count, stored};
    if (variable.reversed) {
        *array = (tlrs_small_array){box[1].count, box[0].count, NULL};
        TLRS_ALLOC(pool, array->values, count, err);
        for (int64_t i = 0; i < count; i++)
            array->values[i] = stored[i % array->columns * array->rows + i / array->columns];
    }
    return tlrs_check_finite(array->values, count, variable.path, variable.name, err);
}
