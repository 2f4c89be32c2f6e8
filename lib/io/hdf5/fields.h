/* The real fields of an output of gathers or of an image. For lib/io alone. */
#ifndef TLRS_IO_HDF5_FIELDS_H
#define TLRS_IO_HDF5_FIELDS_H

#include "io/hdf5/axes.h"

enum { TLRS_MOST_FIELDS = 16 };

typedef struct {
    tlrs_pool *pool;
    tlrs_h5 *file;
    int count;
    tlrs_h5_array arrays[TLRS_MOST_FIELDS];
} tlrs_h5_fields;

/* Its rank is the number of the label's axes. `magnitude` is as in tlrs_field. */
tlrs_status tlrs_h5_fields_add(tlrs_h5_fields *fields, tlrs_h5_label label, const int64_t *shape,
                               double magnitude, tlrs_error *err);

tlrs_status tlrs_h5_fields_find(const tlrs_h5_fields *fields, const char *name,
                                const tlrs_h5_array **field, tlrs_error *err);

/* Reports a value that the field cannot hold, which is TLRS_ENUMERIC. */
tlrs_status tlrs_h5_field_refuse(const tlrs_h5_array *field, tlrs_error *err);

static inline bool tlrs_h5_field_is_single(const tlrs_h5_array *field) {
    return H5Tget_size(field->type) == sizeof(float);
}

#endif
