/* HDF5 datasets, read and written a box at a time. For lib/io alone. */
#ifndef TLRS_IO_HDF5_ARRAY_H
#define TLRS_IO_HDF5_ARRAY_H

#include "io/hdf5/file.h"
#include "io/input_name.h"
#include "io/size_limits.h"

typedef struct {
    const tlrs_h5 *file;
    const char *name; /* must outlive the array */
    hid_t id, type, creation;
    int rank;
    int64_t shape[TLRS_MOST_AXES];
    int64_t chunk[TLRS_MOST_AXES]; /* its own, or the largest of its virtual sources; else zeros */
    int64_t region;                /* its offset, if it is a region of a checkpoint; else 0 */
} tlrs_h5_array;

/* Refuses an absurd size, a missing filter, and parts that were never written or cannot be found,
 * which HDF5 would read as zeros. The pool closes it. */
tlrs_status tlrs_h5_array_open(tlrs_pool *pool, const tlrs_h5 *file, const char *name,
                               tlrs_h5_array *array, tlrs_error *err);

/* Refuses anything but plain numbers of that shape, given as to tlrs_h5_read. */
tlrs_status tlrs_h5_array_expect(const tlrs_h5_array *array, int rank, int64_t *shape,
                                 tlrs_error *err);

/* Contiguous, and zero where nothing is written. */
tlrs_status tlrs_h5_array_create(tlrs_pool *pool, const tlrs_h5 *file, const char *name, hid_t type,
                                 int rank, const int64_t *shape, tlrs_h5_array *array,
                                 tlrs_error *err);

/* Whether the dataset lies in another file, behind a link. */
bool tlrs_h5_array_is_linked(const tlrs_h5_array *array);

/* Returns where the values begin in the file, or -1 if they do not lie there in one piece. */
int64_t tlrs_h5_array_offset(const tlrs_h5_array *array);

/* Marks a new array as one whose values a resumed job need not write again. From then on a box
 * must be one run of the array, and the values must have the array's own type. */
tlrs_status tlrs_h5_array_keep(tlrs_h5_array *array, tlrs_error *err);

/* `box` has a span for each axis, or is NULL for the whole array. Values are dense, of `type`. */
tlrs_status tlrs_h5_array_read(const tlrs_h5_array *array, const tlrs_span *box, hid_t type,
                               void *values, tlrs_error *err);
tlrs_status tlrs_h5_array_write(const tlrs_h5_array *array, const tlrs_span *box, hid_t type,
                                const void *values, tlrs_error *err);

/* A compound of two `part`s with these names, which the pool closes. */
hid_t tlrs_h5_complex_type(tlrs_pool *pool, hid_t part, const char *real, const char *imaginary);

/* True if MATLAB or Octave saved it, so that its axes are stored in reverse. */
bool tlrs_h5_array_is_reversed(const tlrs_h5_array *array);

/* As tlrs_file_kind_of; `dataset` is NULL for the default one. */
tlrs_file_kind tlrs_h5_kind(const tlrs_h5 *file, const char *dataset);

/* A shape as text, such as "(3, 4)"; a negative length shows as "n". */
typedef struct {
    char text[24 * TLRS_MOST_AXES];
} tlrs_shape_text;
tlrs_shape_text tlrs_shape_format(int rank, const int64_t *shape);

#endif
