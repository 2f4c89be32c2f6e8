/* Traces in time from NumPy's files or a memory file. For the gather reader alone. */
#ifndef TLRS_IO_ARRAYS_ARRAY_GATHERS_H
#define TLRS_IO_ARRAYS_ARRAY_GATHERS_H

#include "io/arrays/variables.h"
#include "io/hdf5/gathers.h"

typedef struct {
    tlrs_gather_axes axes;
    tlrs_variables *file;
    tlrs_variable samples;
    int axis[3]; /* the stored one of the gathers, the traces and the times; -1 if it is absent */
    int64_t cache_bytes; /* The caller may change this limit until the first read. */
    tlrs_pool *pool;
    double *cache;
    tlrs_span cached;
} tlrs_array_gathers;

/* `text` is FILE or FILE:/name. The context may be NULL for a memory file. */
tlrs_status tlrs_array_gathers_open(tlrs_pool *pool, const tlrs_context *context, const char *text,
                                    const tlrs_array_layout *layout, tlrs_array_gathers *gathers,
                                    tlrs_error *err);

/* Fills values[trace][time]. */
tlrs_status tlrs_array_gathers_read(tlrs_array_gathers *gathers, int64_t gather, double *values,
                                    tlrs_error *err);

/* Fills a gather's row of the array `name`, if there is one: a value for each trace, or one. */
tlrs_status tlrs_array_gathers_row(const tlrs_array_gathers *gathers, const char *name,
                                   bool by_trace, int64_t gather, double *values, bool *found,
                                   tlrs_error *err);

#endif
