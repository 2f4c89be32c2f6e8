/* What a dataset's stored numbers mean under netCDF's and the CF conventions: packing, missing
 * values, units and the vertical's direction. For lib/io alone. */
#ifndef TLRS_IO_HDF5_CODING_H
#define TLRS_IO_HDF5_CODING_H

#include "io/hdf5/array.h"
#include "io/units.h"

enum { TLRS_MOST_MISSING_VALUES = 16 };

typedef struct {
    bool is_plain;        /* The stored numbers are the values. */
    double scale, offset; /* A value is its number times the scale, plus the offset. */
    double lowest, span;  /* Integers marked with another signedness wrap into this range. */
    double valid[2];      /* the least and the largest number that is not missing */
    int missing_count;
    double missing[TLRS_MOST_MISSING_VALUES];
} tlrs_h5_coding;

/* Reads the attributes that turn numbers into values of that quantity in our units. `wide_type` is
 * a double, or a pair of them for complex values. Refuses attributes that it cannot follow. */
tlrs_status tlrs_h5_coding_read(const tlrs_h5_array *array, hid_t wide_type, tlrs_quantity quantity,
                                tlrs_h5_coding *coding, tlrs_error *err);

/* Turns numbers into values in place. A missing one becomes NaN, which every reader refuses. */
void tlrs_h5_decode(const tlrs_h5_coding *coding, double *values, int64_t count);

#endif
