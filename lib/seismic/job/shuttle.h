/* Carries a few columns at a time between a block in time, [sample][trace][column] on the device,
 * and the files' order, [column][trace][sample] on the host. */
#ifndef TLRS_SEISMIC_SHUTTLE_H
#define TLRS_SEISMIC_SHUTTLE_H

#include "core/device.h"

enum { TLRS_SHUTTLE_COLUMNS = 16 };

typedef struct {
    tlrs_device *device;
    float *host, *on_device;
    int64_t column_size; /* floats */
} tlrs_shuttle;

typedef struct {
    int64_t samples, traces, width;
} tlrs_time_shape;

/* For blocks of this width, with up to column_size floats to a column. */
tlrs_status tlrs_shuttle_make(tlrs_pool *pool, tlrs_device *device, int64_t column_size,
                              int64_t width, tlrs_shuttle *shuttle, tlrs_error *err);

/* The next columns from `first` on, of `count` in all. */
static inline tlrs_span tlrs_shuttle_load(int64_t first, int64_t count) {
    return (tlrs_span){first, tlrs_max(0, tlrs_min(TLRS_SHUTTLE_COLUMNS, count - first))};
}

void tlrs_shuttle_to_block(const tlrs_shuttle *shuttle, tlrs_time_shape shape, tlrs_span columns,
                           float *block);
void tlrs_shuttle_from_block(const tlrs_shuttle *shuttle, tlrs_time_shape shape, tlrs_span columns,
                             const float *block);

#endif
