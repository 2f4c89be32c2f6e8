/* Arrays of a host program that stand in for an input file, so that they meet the readers and the
 * checks that a file does. Their names are those of the file's datasets. */
#ifndef TLRS_IO_ARRAYS_MEMORY_FILE_H
#define TLRS_IO_ARRAYS_MEMORY_FILE_H

#include "io/input_name.h"

enum { TLRS_MOST_MEMORY_ARRAYS = 16 };

typedef struct tlrs_memory_file {
    const char *path;
    tlrs_file_kind kind;
    const struct tlrs_kernel *kernel; /* of a file of that kind, which has no arrays */
    int count;
    const char *names[TLRS_MOST_MEMORY_ARRAYS];
    /* Only the samples of gathers and slices may have a `read`, and those on a device must. */
    tlrs_array arrays[TLRS_MOST_MEMORY_ARRAYS];
    const struct tlrs_memory_file *older;
} tlrs_memory_file;

/* Readers find the file by its path until the pool is released. The list is the whole process's, so
 * one job at a time may use it. */
tlrs_status tlrs_memory_file_add(tlrs_pool *pool, tlrs_memory_file *file, tlrs_error *err);

/* Both give NULL if there is none. */
const tlrs_memory_file *tlrs_memory_file_find(const char *path);
const tlrs_array *tlrs_memory_file_array(const tlrs_memory_file *file, const char *name);

static inline bool tlrs_array_is_complex(const tlrs_array *array) {
    return array->element == TLRS_COMPLEX64 || array->element == TLRS_COMPLEX128;
}

static inline int64_t tlrs_array_value_bytes(const tlrs_array *array) {
    return array->element == TLRS_FLOAT32 ? 4 : array->element == TLRS_COMPLEX128 ? 16 : 8;
}

/* The values from that axis on: of the whole array for 0, and of one entry for 1. */
static inline int64_t tlrs_array_size(const tlrs_array *array, int first_axis) {
    int64_t size = 1;
    for (int axis = first_axis; axis < array->rank; axis++) size *= array->shape[axis];
    return size;
}

#endif
