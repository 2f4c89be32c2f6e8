#include "seismic/job/shuttle.h"

tlrs_status tlrs_shuttle_make(tlrs_pool *pool, tlrs_device *device, int64_t column_size,
                              int64_t width, tlrs_shuttle *shuttle, tlrs_error *err) {
    const int64_t size = column_size * tlrs_min(width, TLRS_SHUTTLE_COLUMNS);
    *shuttle = (tlrs_shuttle){.device = device, .column_size = column_size};
    TLRS_STAGING_ALLOC(pool, device, shuttle->host, size, err);
    shuttle->on_device = shuttle->host;
    if (device->is_gpu) TLRS_DEVICE_ALLOC(pool, device, shuttle->on_device, size, err);
    return TLRS_OK;
}

static int64_t bytes_of(tlrs_time_shape shape, tlrs_span columns) {
    return columns.count * shape.traces * shape.samples * (int64_t)sizeof(float);
}

void tlrs_shuttle_to_block(const tlrs_shuttle *shuttle, tlrs_time_shape shape, tlrs_span columns,
                           float *block) {
    tlrs_device *device = shuttle->device;
    if (device->is_gpu)
        tlrs_device_transfer(device, shuttle->on_device, shuttle->host, bytes_of(shape, columns));
    device->ops->swap_axes(device, (int64_t[]){columns.count, shape.traces, shape.samples},
                           shuttle->on_device, shape.samples, block + columns.first, shape.width);
}

void tlrs_shuttle_from_block(const tlrs_shuttle *shuttle, tlrs_time_shape shape, tlrs_span columns,
                             const float *block) {
    tlrs_device *device = shuttle->device;
    device->ops->swap_axes(device, (int64_t[]){shape.samples, shape.traces, columns.count},
                           block + columns.first, shape.width, shuttle->on_device, shape.samples);
    if (device->is_gpu)
        tlrs_device_transfer(device, shuttle->host, shuttle->on_device, bytes_of(shape, columns));
}
