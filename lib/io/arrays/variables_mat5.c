/* MAT 5 files, through matio. A variable is loaded whole when it is first read. */
#include "io/arrays/variables.h"

#ifndef TLRS_HAVE_MATIO

tlrs_status tlrs_mat5_variables(tlrs_pool *pool, tlrs_variables *file, tlrs_error *err) {
    (void)pool;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: is a MAT 5 file, and this build lacks matio; install matio and build "
                     "again, or save the file with -v7.3",
                     file->path);
}

#else

#include "io/arrays/mat5_elements.h"

#include <matio.h>

typedef struct {
    tlrs_packed_values packed;
    mat_t *mat;
    matvar_t *info;
    tlrs_mat5_element element;
} entry;

/* matio reports some damage only in its log, and goes on. */
static _Thread_local bool logged_error;

static void note_message(int level, char *message) { // NOLINT(readability-non-const-parameter)
    (void)message;
    logged_error |= level == MATIO_LOG_LEVEL_ERROR || level == MATIO_LOG_LEVEL_CRITICAL;
}

static bool load(const entry *stored) {
    logged_error = false;
    return Mat_VarReadDataAll(stored->mat, stored->info) == 0 && !logged_error &&
           stored->info->data;
}

static tlrs_status load_and_read(const tlrs_variable *variable, const tlrs_span *box, bool as_c32,
                                 void *values, tlrs_error *err) {
    entry *stored = variable->state;
    /* matio loads a variable whole, outside any pool. */
    int64_t bytes = stored->packed.memory ? 0 : variable->value_bytes * (1 + variable->is_complex);
    for (int axis = 0; axis < variable->rank; axis++) bytes *= variable->shape[axis];
    TLRS_TRY(tlrs_memory_check(bytes, err));
    if (!stored->packed.memory) {
        bool intact[2];
#pragma omp parallel for if (stored->element.compressed && stored->element.body.count > 1 << 20)
        for (int task = 0; task < 2; task++)
            intact[task] =
                task ? tlrs_mat5_is_intact(stored->packed.file, stored->element) : load(stored);
        if (!intact[0] || !intact[1]) return tlrs_mat5_refuse(variable->path, err);
        const mat_complex_split_t *parts = stored->info->data;
        stored->packed.memory = variable->is_complex ? parts->Re : stored->info->data;
        stored->packed.imaginary = variable->is_complex ? parts->Im : NULL;
    }
    return tlrs_packed_read(variable, box, as_c32, values, err);
}

static tlrs_status open_variable(tlrs_pool *pool, const tlrs_variables *file, const char *name,
                                 tlrs_variable *variable, tlrs_error *err) {
    (void)pool;
    entry *entries = file->state, *stored = entries;
    while (file->names.items[stored - entries] != name) stored++;
    const matvar_t *info = stored->info;
    const enum matio_classes kind = info->class_type;
    if (kind < MAT_C_DOUBLE || kind > MAT_C_UINT64 || info->rank > TLRS_MOST_AXES)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: %s is not a full numeric array; save it as one",
                         file->path, name);
    stored->packed.format = (tlrs_number_format){.kind = kind <= MAT_C_SINGLE      ? TLRS_IEEE
                                                         : (kind - MAT_C_INT8) % 2 ? TLRS_UNSIGNED
                                                                                   : TLRS_SIGNED,
                                                 .bytes = (int)Mat_SizeOfClass((int)kind),
                                                 .big_endian = TLRS_HOST_IS_BIG_ENDIAN};
    double count = 1;
    for (int axis = 0; axis < info->rank; axis++) {
        variable->shape[info->rank - 1 - axis] = (int64_t)info->dims[axis];
        count *= info->dims[axis] ? (double)info->dims[axis] : 1;
    }
    if (count > TLRS_MOST_INFLATION * (double)stored->packed.file->size)
        return tlrs_mat5_refuse(file->path, err);
    variable->rank = info->rank;
    variable->reversed = true;
    variable->is_complex = info->isComplex;
    variable->value_bytes = stored->packed.format.bytes;
    variable->read = load_and_read;
    variable->state = stored;
    return TLRS_OK;
}

static void close_mat(void *mat) {
    Mat_Close(mat);
}

static void free_info(void *info) {
    Mat_VarFree(info);
}

tlrs_status tlrs_mat5_variables(tlrs_pool *pool, tlrs_variables *file, tlrs_error *err) {
    tlrs_plain_file *plain;
    entry *entries;
    tlrs_mat5_element *elements;
    int64_t count;
    TLRS_TRY(tlrs_plain_file_open(pool, file->path, &plain, err));
    TLRS_TRY(tlrs_mat5_elements(pool, plain, &elements, &count, err));
    Mat_LogInitFunc("tlrseis", note_message);
    mat_t *mat = Mat_Open(file->path, MAT_ACC_RDONLY);
    if (!mat) return tlrs_mat5_refuse(file->path, err);
    TLRS_TRY(tlrs_pool_defer(pool, close_mat, mat, err));
    TLRS_ALLOC(pool, entries, count, err);
    TLRS_ALLOC(pool, file->names.items, count, err);
    for (int64_t i = 0; i < count; i++) {
        matvar_t *info = Mat_VarReadNextInfo(mat);
        if (!info) return tlrs_mat5_refuse(file->path, err);
        TLRS_TRY(tlrs_pool_defer(pool, free_info, info, err));
        if (!info->name) continue;
        entries[file->names.count] = (entry){{.file = plain}, mat, info, elements[i]};
        file->names.items[file->names.count++] = info->name;
    }
    file->open = open_variable;
    file->state = entries;
    return TLRS_OK;
}

#endif
