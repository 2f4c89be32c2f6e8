#include "core/parallel.h"
#include "io/arrays/variables.h"

#include <strings.h>

typedef struct {
    tlrs_h5_array array;
    tlrs_h5_coding coding;
    hid_t wide_type;        /* doubles, under the names that the file gives the parts */
    tlrs_plain_file *plain; /* set if the values lie in this file just as they do in memory */
} dataset;

enum { PIECE_BYTES = 4 << 20 };

typedef struct {
    const tlrs_plain_file *file;
    tlrs_span bytes;
    char *values;
} run;

static tlrs_status read_piece(void *state, int64_t index, int thread, tlrs_error *err) {
    (void)thread;
    const run *whole = state;
    const int64_t first = index * PIECE_BYTES;
    return tlrs_plain_file_read(whole->file, whole->bytes.first + first,
                                tlrs_min(PIECE_BYTES, whole->bytes.count - first),
                                whole->values + first, err);
}

/* The bytes of a box that has no gaps in the file; none for any other box. */
static tlrs_span bytes_of(const tlrs_variable *variable, const tlrs_span *box) {
    int64_t first = 0, count = 1;
    for (int axis = 0; axis < variable->rank; axis++) {
        if (count > 1 && box[axis].count < variable->shape[axis]) return (tlrs_span){0};
        first = first * variable->shape[axis] + box[axis].first;
        count *= box[axis].count;
    }
    return (tlrs_span){variable->offset + first * variable->value_bytes,
                       count * variable->value_bytes};
}

static tlrs_status read_dataset(const tlrs_variable *variable, const tlrs_span *box, bool as_c32,
                                void *values, tlrs_error *err) {
    const dataset *set = variable->state;
    /* HDF5 reads on one thread, which would leave the others idle for much of a compression. */
    run whole = {set->plain, set->plain && as_c32 ? bytes_of(variable, box) : (tlrs_span){0},
                 values};
    if (whole.bytes.count > PIECE_BYTES)
        return tlrs_parallel_for(tlrs_ceil_div(whole.bytes.count, PIECE_BYTES), read_piece, &whole,
                                 err);
    /* Reading through the file's own type spares HDF5's slow conversion of compounds. */
    TLRS_TRY(tlrs_h5_array_read(&set->array, box, as_c32 ? set->array.type : set->wide_type, values,
                                err));
    if (!as_c32)
        tlrs_h5_decode(&set->coding, values,
                       (1 + variable->is_complex) * tlrs_box_size(variable->rank, box));
    return TLRS_OK;
}

static void free_name(void *name) {
    H5free_memory(name);
}

/* Members are matched by name, and reading through the wrong names would succeed and do nothing. */
static tlrs_status understand_compound(tlrs_pool *pool, dataset *set, tlrs_variable *variable,
                                       tlrs_error *err) {
    static const char *const known[][2] = {
        {"r", "i"}, {"re", "im"}, {"real", "imag"}, {"real", "imaginary"}};
    const hid_t type = set->array.type;
    char *names[2];
    for (unsigned member = 0; member < 2; member++) {
        const H5T_class_t kind = H5Tget_member_class(type, member);
        if (kind != H5T_FLOAT && kind != H5T_INTEGER) return TLRS_OK;
        names[member] = H5Tget_member_name(type, member);
        TLRS_TRY(tlrs_pool_defer(pool, free_name, names[member], err));
    }
    for (size_t i = 0; i < 2 * sizeof known / sizeof *known; i++) {
        const char *real = names[i % 2], *imaginary = names[1 - i % 2];
        if (strcasecmp(real, known[i / 2][0]) != 0 || strcasecmp(imaginary, known[i / 2][1]) != 0)
            continue;
        set->wide_type = tlrs_h5_complex_type(pool, H5T_NATIVE_DOUBLE, real, imaginary);
        variable->is_c32 =
            H5Tequal(type, tlrs_h5_complex_type(pool, H5T_NATIVE_FLOAT, real, imaginary)) > 0;
    }
    return TLRS_OK;
}

static tlrs_status understand_type(tlrs_pool *pool, dataset *set, tlrs_variable *variable,
                                   tlrs_error *err) {
    const H5T_class_t kind = H5Tget_class(set->array.type);
    variable->is_complex = kind != H5T_FLOAT && kind != H5T_INTEGER;
    set->wide_type = variable->is_complex ? H5I_INVALID_HID : H5T_NATIVE_DOUBLE;
    if (kind == H5T_COMPOUND && H5Tget_nmembers(set->array.type) == 2)
        TLRS_TRY(understand_compound(pool, set, variable, err));
#if H5_VERSION_GE(2, 0, 0) && defined(H5_HAVE_COMPLEX_NUMBERS)
    if (kind == H5T_COMPLEX) {
        set->wide_type = H5T_NATIVE_DOUBLE_COMPLEX;
        variable->is_c32 = H5Tequal(set->array.type, H5T_NATIVE_FLOAT_COMPLEX) > 0;
    }
#endif
    if (set->wide_type >= 0) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: %s holds neither real nor complex numbers; store complex ones as a "
                     "compound of r and i",
                     variable->path, variable->name);
}

static tlrs_status open_dataset(tlrs_pool *pool, const tlrs_variables *file, const char *name,
                                tlrs_variable *variable, tlrs_error *err) {
    dataset *set;
    TLRS_ALLOC(pool, set, 1, err);
    const tlrs_h5_array *array = &set->array;
    TLRS_TRY(tlrs_h5_array_open(pool, file->h5, name, &set->array, err));
    TLRS_TRY(understand_type(pool, set, variable, err));
    TLRS_TRY(tlrs_h5_coding_read(array, set->wide_type, variable->quantity, &set->coding, err));
    variable->is_c32 &= set->coding.is_plain;
    variable->h5 = array;
    variable->rank = array->rank;
    for (int axis = 0; axis < array->rank; axis++) {
        variable->shape[axis] = array->shape[axis];
        variable->chunk[axis] = tlrs_max(array->chunk[axis], 1);
    }
    variable->offset = tlrs_h5_array_offset(array);
    variable->value_bytes = (int64_t)H5Tget_size(array->type);
    variable->reversed = tlrs_h5_array_is_reversed(array);
    variable->read = read_dataset;
    variable->state = set;
    return variable->is_c32 && variable->offset >= 0
               ? tlrs_plain_file_open(pool, file->path, &set->plain, err)
               : TLRS_OK;
}

typedef struct {
    tlrs_pool *pool;
    tlrs_variables *file;
    int64_t links;
    tlrs_error *err;
} listing;

/* Counts the links on a first visit, and keeps the datasets' names on a second. */
static herr_t visit(hid_t group, const char *name, const H5L_info_t *link, void *state) {
    (void)group, (void)link;
    listing *list = state;
    tlrs_names *names = &list->file->names;
    if (!names->items) list->links++;
    if (!names->items || !tlrs_h5_has_dataset(list->file->h5, name) ||
        tlrs_h5_is_bare_dimension(list->file->h5, name))
        return 0;
    names->items[names->count] = tlrs_pool_format(list->pool, list->err, "%s", name);
    return names->items[names->count++] ? 0 : -1;
}

tlrs_status tlrs_hdf5_variables(tlrs_pool *pool, tlrs_variables *file, tlrs_error *err) {
    tlrs_h5 *h5;
    listing list = {.pool = pool, .file = file, .err = err};
    TLRS_TRY(tlrs_h5_open(pool, file->path, &h5, err));
    file->h5 = h5;
    file->open = open_dataset;
    for (int pass = 0; pass < 2; pass++) {
        if (pass == 1) TLRS_ALLOC(pool, file->names.items, list.links, err);
        if (H5Lvisit(h5->id, H5_INDEX_NAME, H5_ITER_INC, visit, &list) < 0)
            return tlrs_h5_fail(h5, "the list of datasets", err);
    }
    return TLRS_OK;
}
