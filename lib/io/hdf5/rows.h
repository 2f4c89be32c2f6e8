/* A user's real dataset of up to three axes, read by rows in our order of axes and in our units.
 * For lib/io alone. */
#ifndef TLRS_IO_HDF5_ROWS_H
#define TLRS_IO_HDF5_ROWS_H

#include "io/hdf5/axis_names.h"
#include "io/hdf5/coding.h"

typedef struct {
    tlrs_h5_array array;
    int axis[3];      /* of each role, as stored */
    int64_t shape[3]; /* by role; 1 beyond the rank */
    tlrs_h5_coding coding;
    int64_t rows_per_chunk; /* So many rows cost no more to read than one. */
    int64_t cache_bytes;    /* The caller may change this limit until the first read. */
    tlrs_pool *pool;
    void *cache;
    tlrs_span cached;
} tlrs_h5_rows;

/* A row is one place along the first role. An entry of `shape`, which is by role, is required if it
 * is 0 or more. `roles` may be NULL for one axis. The pool closes the dataset and owns the cache.
 */
tlrs_status tlrs_h5_rows_open(tlrs_pool *pool, const tlrs_h5 *file, const char *name,
                              tlrs_quantity quantity, int rank, const tlrs_axis_role *roles,
                              const int64_t *shape, tlrs_h5_rows *rows, tlrs_error *err);

/* Fills the values of those rows, with NaN for missing ones. Reading the rows in turn inflates each
 * chunk once, if the rows that it spans fit in the cache. */
tlrs_status tlrs_h5_rows_read(tlrs_h5_rows *rows, tlrs_span wanted, double *values,
                              tlrs_error *err);

/* Whether the dataset holds floats that are best read just as they lie. */
bool tlrs_h5_rows_are_plain_floats(const tlrs_h5_rows *rows);

#endif
