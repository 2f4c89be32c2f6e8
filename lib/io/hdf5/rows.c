#include "io/hdf5/rows.h"

enum {
    DEFAULT_CACHE_BYTES = 1 << 28,
    PAGE_VALUES = 1024 /* A shorter run of a file costs as much to read. */
};

tlrs_status tlrs_h5_rows_open(tlrs_pool *pool, const tlrs_h5 *file, const char *name,
                              tlrs_quantity quantity, int rank, const tlrs_axis_role *roles,
                              const int64_t *shape, tlrs_h5_rows *rows, tlrs_error *err) {
    const tlrs_h5_array *array = &rows->array;
    tlrs_axis_order order = {.axis = {0, 1, 2}};
    int64_t stored[3];
    *rows = (tlrs_h5_rows){.cache_bytes = DEFAULT_CACHE_BYTES, .pool = pool};
    TLRS_TRY(tlrs_h5_array_open(pool, file, name, &rows->array, err));
    if (roles && array->rank == rank) order = tlrs_h5_axis_order(array, rank, roles);
    if (order.is_moved && !order.is_named)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: the names of the axes of %s show another order than the usual one, but not which; "
            "name all three as the coordinates' axes are named",
            file->path, name);
    for (int role = 0; role < rank; role++) stored[order.axis[role]] = shape[role];
    TLRS_TRY(tlrs_h5_array_expect(array, rank, stored, err));
    for (int role = 0; role < 3; role++) {
        rows->axis[role] = order.axis[role];
        rows->shape[role] = role < rank ? stored[order.axis[role]] : 1;
    }
    int64_t run = 1;
    for (int axis = order.axis[0] + 1; axis < rank; axis++) run *= tlrs_max(stored[axis], 1);
    const int64_t chunk = array->chunk[order.axis[0]];
    rows->rows_per_chunk = chunk ? chunk : tlrs_ceil_div(PAGE_VALUES, run);
    return tlrs_h5_coding_read(array, H5T_NATIVE_DOUBLE, quantity, &rows->coding, err);
}

/* HDF5 takes several times as long to widen floats as to read them, so they are cached as floats.
 */
static bool holds_floats(const tlrs_h5_rows *rows) {
    return H5Tequal(rows->array.type, H5T_NATIVE_FLOAT) > 0;
}

bool tlrs_h5_rows_are_plain_floats(const tlrs_h5_rows *rows) {
    return holds_floats(rows) && rows->coding.is_plain && rows->rows_per_chunk == 1 &&
           rows->axis[0] == 0 && rows->axis[1] == 1;
}

/* Loads the rows about `row` that share its chunks, or as many of them as the limit allows. */
static tlrs_status load(tlrs_h5_rows *rows, int64_t row, tlrs_error *err) {
    const bool single = holds_floats(rows);
    const size_t value_bytes = single ? sizeof(float) : sizeof(double);
    const int64_t row_values = rows->shape[1] * rows->shape[2];
    const int64_t period = rows->rows_per_chunk;
    const int64_t length =
        tlrs_max(1, tlrs_min(tlrs_min(period, rows->shape[0]),
                             rows->cache_bytes / row_values / (int64_t)value_bytes));
    const int64_t start = row / period * period, first = start + (row - start) / length * length;
    const tlrs_span held = {
        first, tlrs_min(first + length, tlrs_min(start + period, rows->shape[0])) - first};
    tlrs_span box[3];
    for (int role = 0; role < 3; role++)
        box[rows->axis[role]] = role ? (tlrs_span){0, rows->shape[role]} : held;
    if (!rows->cache)
        rows->cache = tlrs_pool_reserve(rows->pool, length * row_values, value_bytes, err);
    if (!rows->cache) return TLRS_ENOMEM;
    rows->cached.count = 0;
    TLRS_TRY(tlrs_h5_array_read(&rows->array, box, single ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE,
                                rows->cache, err));
    rows->cached = held;
    return TLRS_OK;
}

tlrs_status tlrs_h5_rows_read(tlrs_h5_rows *rows, tlrs_span wanted, double *values,
                              tlrs_error *err) {
    const int64_t *shape = rows->shape, row_values = shape[1] * shape[2];
    const bool single = holds_floats(rows);
    for (int64_t row = wanted.first; row < wanted.first + wanted.count; row++) {
        if (row < rows->cached.first || row >= rows->cached.first + rows->cached.count)
            TLRS_TRY(load(rows, row, err));
        int64_t lengths[3];
        for (int role = 0; role < 3; role++)
            lengths[rows->axis[role]] = role ? shape[role] : rows->cached.count;
        const int64_t strides[] = {lengths[1] * lengths[2], lengths[2], 1},
                      step = strides[rows->axis[2]];
        double *out = values + (row - wanted.first) * row_values;
        for (int64_t i = 0; i < shape[1]; i++) {
            const int64_t first =
                (row - rows->cached.first) * strides[rows->axis[0]] + i * strides[rows->axis[1]];
            for (int64_t j = 0; j < shape[2]; j++)
                *out++ = single ? ((const float *)rows->cache)[first + j * step]
                                : ((const double *)rows->cache)[first + j * step];
        }
    }
    tlrs_h5_decode(&rows->coding, values, wanted.count * row_values);
    return TLRS_OK;
}
