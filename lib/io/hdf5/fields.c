#include "io/hdf5/fields.h"

#include <string.h>

tlrs_status tlrs_h5_fields_add(tlrs_h5_fields *fields, tlrs_h5_label label, const int64_t *shape,
                               double magnitude, tlrs_error *err) {
    if (fields->count == TLRS_MOST_FIELDS)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: cannot hold %s as well; write at most %d fields",
                         fields->file->path, label.name, TLRS_MOST_FIELDS);
    int rank = 0;
    int64_t single_bytes = sizeof(float);
    while (label.axes[rank]) single_bytes *= shape[rank++];
    /* A resumed job sees other values first, and must choose as its first run did. */
    const int64_t saved_bytes = tlrs_checkpoint_next_region(fields->file->checkpoint);
    const bool ordinary = saved_bytes ? saved_bytes == single_bytes
                                      : magnitude == 0 || (magnitude >= 1e-25 && magnitude <= 1e25);
    if (!label.units) label.units = "arbitrary";
    TLRS_TRY(tlrs_h5_array_create(fields->pool, fields->file, label.name,
                                  ordinary ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE, rank, shape,
                                  &fields->arrays[fields->count], err));
    TLRS_TRY(tlrs_h5_array_keep(&fields->arrays[fields->count++], err));
    return tlrs_h5_describe(fields->file, &label, err);
}

tlrs_status tlrs_h5_fields_find(const tlrs_h5_fields *fields, const char *name,
                                const tlrs_h5_array **field, tlrs_error *err) {
    for (*field = fields->arrays; *field < fields->arrays + fields->count; ++*field)
        if (strcmp((*field)->name, name) == 0) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EUSAGE, "%s: has no field %s; add it first", fields->file->path,
                     name);
}

tlrs_status tlrs_h5_field_refuse(const tlrs_h5_array *field, tlrs_error *err) {
    return tlrs_output_refuse_values(field->file->path, field->name, err);
}
