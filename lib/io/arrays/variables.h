/* The named arrays of an HDF5, MAT 5, .npy or .npz file, behind one interface. For lib/io alone. */
#ifndef TLRS_IO_ARRAYS_VARIABLES_H
#define TLRS_IO_ARRAYS_VARIABLES_H

#include "io/arrays/memory_file.h"
#include "io/hdf5/axis_names.h"
#include "io/hdf5/coding.h"
#include "io/number_format.h"
#include "io/plain_file.h"

typedef struct tlrs_variable {
    const char *path, *name;
    tlrs_quantity quantity;  /* Only HDF5 has attributes that name a unit. */
    const tlrs_h5_array *h5; /* NULL in other formats */
    int rank;
    int64_t shape[TLRS_MOST_AXES]; /* as stored: the last axis runs fastest */
    int64_t chunk[TLRS_MOST_AXES]; /* the shape of a chunk, which can only be read whole; or 1s */
    bool reversed;                 /* the program that saved it shows the axes in reverse */
    bool is_complex;
    bool is_c32;                 /* stored exactly as tlrs_c32 is in memory */
    int64_t offset, value_bytes; /* where the values lie in the file; the offset may be -1 */
    /* Fills doubles, two a value if complex; or, with `as_c32`, copies values that are is_c32. */
    tlrs_status (*read)(const struct tlrs_variable *variable, const tlrs_span *box, bool as_c32,
                        void *values, tlrs_error *err);
    void *state;
} tlrs_variable;

typedef struct tlrs_variables {
    const char *path;
    tlrs_format format;
    const tlrs_h5 *h5; /* NULL in other formats */
    tlrs_names names;  /* without a leading slash */
    tlrs_status (*open)(tlrs_pool *pool, const struct tlrs_variables *file, const char *name,
                        tlrs_variable *variable, tlrs_error *err);
    void *state;
} tlrs_variables;

tlrs_status tlrs_variables_open(tlrs_pool *pool, const char *path, tlrs_variables **file,
                                tlrs_error *err);

/* The entry of file->names that a user's name means, or NULL. */
const char *tlrs_variables_find(const tlrs_variables *file, const char *name);

/* Refuses what is missing or holds no numbers. Values are read in our units, and missing ones as
 * NaN. */
tlrs_status tlrs_variable_open(tlrs_pool *pool, const tlrs_variables *file, const char *name,
                               tlrs_quantity quantity, tlrs_variable *variable, tlrs_error *err);

/* A whole real scalar, vector or matrix, in the order that the program that saved it shows. */
typedef struct {
    int64_t rows, columns;
    double *values;
} tlrs_small_array;
tlrs_status tlrs_variables_read(tlrs_pool *pool, const tlrs_variables *file, const char *name,
                                tlrs_quantity quantity, tlrs_small_array *array, tlrs_error *err);

static inline int64_t tlrs_box_size(int rank, const tlrs_span *box) {
    int64_t size = 1;
    for (int axis = 0; axis < rank; axis++) size *= box[axis].count;
    return size;
}

/* The formats. Each fills names, open and state. */
tlrs_status tlrs_hdf5_variables(tlrs_pool *pool, tlrs_variables *file, tlrs_error *err);
tlrs_status tlrs_mat5_variables(tlrs_pool *pool, tlrs_variables *file, tlrs_error *err);
tlrs_status tlrs_npy_variables(tlrs_pool *pool, tlrs_variables *file, tlrs_error *err);
tlrs_status tlrs_npz_variables(tlrs_pool *pool, tlrs_variables *file, tlrs_error *err);
void tlrs_memory_variables(const tlrs_memory_file *memory, tlrs_variables *file);

/* Values packed in a file or in memory, as in every format but HDF5. */
typedef struct {
    tlrs_number_format format;
    const tlrs_plain_file *file; /* read at the variable's offset, unless `memory` is set */
    const char *memory;
    const char *imaginary; /* set if these parts lie apart from the real ones in `memory` */
} tlrs_packed_values;

/* Reads a variable whose state begins with such values. */
tlrs_status tlrs_packed_read(const tlrs_variable *variable, const tlrs_span *box, bool as_c32,
                             void *values, tlrs_error *err);

/* Reads the .npy image of `size` bytes that `source` holds; its format is filled in. */
tlrs_status tlrs_npy_open(tlrs_pool *pool, tlrs_packed_values source, int64_t size,
                          tlrs_variable *variable, tlrs_error *err);

/* No deflated stream unpacks to more than this many times its size. */
enum { TLRS_MOST_INFLATION = 1040 };

#endif
