/* NumPy's .npy: a signature, a Python dictionary as text, then the values. */
#include "io/arrays/variables.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_HEADER = 4096, SHORTEST_FILE = 12 };

/* The text after 'key': in the dictionary, or "" if it has no such key. */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

/* From text such as "<c8'". */
static bool parse_type(const char *text, tlrs_number_format *format, tlrs_variable *variable) {
    if (!text[0] || !strchr("<>|=", text[0]) || !text[1] || !strchr("fciu", text[1])) return false;
    const long size = strtol(text + 2, NULL, 10);
    variable->is_complex = text[1] == 'c';
    variable->value_bytes = size;
    if (size < 1 || size > 16 || (size & (size - 1))) return false;
    *format = (tlrs_number_format){.kind = text[1] == 'i'   ? TLRS_SIGNED
                                           : text[1] == 'u' ? TLRS_UNSIGNED
                                                            : TLRS_IEEE,
                                   .bytes = (int)(variable->is_complex ? size / 2 : size),
                                   .big_endian = text[0] == '>'};
    variable->is_c32 =
        variable->is_complex && size == 8 && format->big_endian == TLRS_HOST_IS_BIG_ENDIAN;
    return format->bytes <= 8 && (format->kind != TLRS_IEEE || format->bytes >= 4);
}

static bool parse_shape(const char *text, tlrs_variable *variable) {
    int64_t shown[TLRS_MOST_AXES];
    int rank = 0;
    if (*text++ != '(') return false;
    while (*text != ')') {
        char *end;
        if (rank == TLRS_MOST_AXES) return false;
        shown[rank] = strtoll(text, &end, 10);
        if (end == text || shown[rank++] < 0) return false;
        text = end + strspn(end, "L, ");
    }
    variable->rank = rank;
    for (int axis = 0; axis < rank; axis++)
        variable->shape[axis] = shown[variable->reversed ? rank - 1 - axis : axis];
    return true;
}

static tlrs_status parse_header(const char *header, tlrs_number_format *format,
                                tlrs_variable *variable, tlrs_error *err) {
    const char *order = value_of(header, "fortran_order");
    variable->reversed = strncmp(order, "True", 4) == 0;
    if ((!variable->reversed && strncmp(order, "False", 5) != 0) ||
        !parse_shape(value_of(header, "shape"), variable))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: %s has a damaged header or more than %d axes; save it again",
                         variable->path, variable->name, TLRS_MOST_AXES);
    if (!parse_type(value_of(header, "descr"), format, variable))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: %s has a type that cannot be read; save it as complex64, complex128, "
                         "float32 or float64",
                         variable->path, variable->name);
    return TLRS_OK;
}

tlrs_status tlrs_npy_open(tlrs_pool *pool, tlrs_packed_values source, int64_t size,
                          tlrs_variable *variable, tlrs_error *err) {
    char start[LONGEST_HEADER + 1] = "";
    const int64_t available = tlrs_min(size, LONGEST_HEADER);
    if (source.memory)
        memcpy(start, source.memory, (size_t)available);
    else
        TLRS_TRY(tlrs_plain_file_read(source.file, 0, available, start, err));
    const int length_bytes = start[6] == 1 ? 2 : 4; /* by the format's version */
    const int64_t end =
        8 + length_bytes + (int64_t)tlrs_load_unsigned(start + 8, length_bytes, false);
    if (memcmp(start, "\223NUMPY", 6) != 0 || end < SHORTEST_FILE || end > available)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: %s has a damaged header; save it again",
                         variable->path, variable->name);
    start[end] = '\0';
    TLRS_TRY(parse_header(start + 8 + length_bytes, &source.format, variable, err));
    double bytes = (double)variable->value_bytes;
    for (int axis = 0; axis < variable->rank; axis++)
        bytes *= (double)tlrs_max(variable->shape[axis], 1);
    if (bytes > (double)(size - end))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: %s is empty, or cut short of the %.6g bytes it claims; save it again",
                         variable->path, variable->name, bytes);
    if (source.memory)
        source.memory += end;
    else
        variable->offset = end;
    tlrs_packed_values *kept;
    TLRS_ALLOC(pool, kept, 1, err);
    *kept = source;
    variable->state = kept;
    variable->read = tlrs_packed_read;
    return TLRS_OK;
}

static tlrs_status open_array(tlrs_pool *pool, const tlrs_variables *file, const char *name,
                              tlrs_variable *variable, tlrs_error *err) {
    (void)name;
    const tlrs_plain_file *plain = file->state;
    return tlrs_npy_open(pool, (tlrs_packed_values){.file = plain}, plain->size, variable, err);
}

tlrs_status tlrs_npy_variables(tlrs_pool *pool, tlrs_variables *file, tlrs_error *err) {
    static const char *only_name[] = {"the array"};
    tlrs_plain_file *plain;
    TLRS_TRY(tlrs_plain_file_open(pool, file->path, &plain, err));
    file->names = (tlrs_names){1, only_name};
    file->open = open_array;
    file->state = plain;
    return TLRS_OK;
}
