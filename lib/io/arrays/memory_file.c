#include "io/arrays/memory_file.h"

#include "io/arrays/variables.h"

#include <string.h>

static const tlrs_memory_file *newest;

static void withdraw(void *file) {
    newest = ((const tlrs_memory_file *)file)->older;
}

tlrs_status tlrs_memory_file_add(tlrs_pool *pool, tlrs_memory_file *file, tlrs_error *err) {
    file->older = newest;
    newest = file;
    return tlrs_pool_defer(pool, withdraw, file, err);
}

const tlrs_memory_file *tlrs_memory_file_find(const char *path) {
    const tlrs_memory_file *file = newest;
    while (file && strcmp(file->path, path) != 0) file = file->older;
    return file;
}

const tlrs_array *tlrs_memory_file_array(const tlrs_memory_file *file, const char *name) {
    for (int i = 0; i < file->count; i++)
        if (strcmp(file->names[i], name) == 0) return &file->arrays[i];
    return NULL;
}

/* An array that is read an entry at a time. The last entry of which a part was wanted is kept. */
typedef struct {
    tlrs_packed_values packed;
    const tlrs_array *array;
    char *entry;
    int64_t held;
} entries;

static tlrs_status fetch(const tlrs_variable *variable, int64_t index, void *values,
                         tlrs_error *err) {
    const tlrs_array *array = ((const entries *)variable->state)->array;
    if (array->read(array->state, index, values) == 0) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EIO, "%s: entry %lld of %s could not be read; check its source",
                     variable->path, (long long)index, variable->name);
}

static tlrs_status read_entries(const tlrs_variable *variable, const tlrs_span *box, bool as_c32,
                                void *values, tlrs_error *err) {
    entries *source = variable->state;
    const int64_t size = tlrs_box_size(variable->rank - 1, box + 1),
                  bytes = size * (as_c32 || !variable->is_complex ? 8 : 16);
    tlrs_span within[TLRS_MOST_AXES] = {{0, 1}};
    for (int axis = 1; axis < variable->rank; axis++) within[axis] = box[axis];
    for (int64_t i = 0; i < box[0].count; i++) {
        const int64_t index = box[0].first + i;
        char *out = (char *)values + i * bytes;
        if (as_c32 && size == tlrs_array_size(source->array, 1)) {
            TLRS_TRY(fetch(variable, index, out, err));
            continue;
        }
        if (source->held != index) {
            source->held = -1;
            TLRS_TRY(fetch(variable, index, source->entry, err));
            source->held = index;
        }
        TLRS_TRY(tlrs_packed_read(variable, within, as_c32, out, err));
    }
    return TLRS_OK;
}

static tlrs_status open_array(tlrs_pool *pool, const tlrs_variables *file, const char *name,
                              tlrs_variable *variable, tlrs_error *err) {
    const tlrs_array *array = tlrs_memory_file_array(file->state, name);
    entries *source;
    TLRS_ALLOC(pool, source, 1, err);
    variable->rank = array->rank;
    variable->is_complex = tlrs_array_is_complex(array);
    variable->is_c32 = array->element == TLRS_COMPLEX64;
    variable->value_bytes = tlrs_array_value_bytes(array);
    variable->read = array->read ? read_entries : tlrs_packed_read;
    variable->state = source;
    for (int axis = 0; axis < array->rank; axis++) {
        variable->shape[axis] = array->shape[axis];
        if (array->read && axis > 0) variable->chunk[axis] = array->shape[axis];
    }
    *source = (entries){.array = array, .held = -1};
    if (array->read)
        TLRS_RESERVE(pool, source->entry, tlrs_array_size(array, 1) * variable->value_bytes, err);
    source->packed = (tlrs_packed_values){
        .format = {TLRS_IEEE, (int)variable->value_bytes >> variable->is_complex,
                   TLRS_HOST_IS_BIG_ENDIAN},
        .memory = array->read ? source->entry : array->values};
    return TLRS_OK;
}

void tlrs_memory_variables(const tlrs_memory_file *memory, tlrs_variables *file) {
    file->names = (tlrs_names){memory->count, (const char **)memory->names};
    file->open = open_array;
    file->state = (void *)memory;
}
