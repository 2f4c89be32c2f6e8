#include "devices.h"

#include "harness.h"

#include <stdlib.h>

tlrs_device *test_device(void) {
    tlrs_device *device = NULL;
    ASSERT_OK(tlrs_device_open(
        &pool, &context, test_wants_gpu() ? TLRS_DEVICE_CUDA : TLRS_DEVICE_CPU, &device, &err));
    return device;
}

void *test_upload(tlrs_device *device, const void *host, int64_t count, size_t size) {
    void *copy = tlrs_device_clone(&pool, device, host, count * (int64_t)size, &err);
    if (!copy) abort();
    return copy;
}

void *test_download(tlrs_device *device, const void *values, int64_t count, size_t size) {
    void *host = test_alloc(count, size);
    tlrs_device_copy(device, host, values, count * (int64_t)size);
    ASSERT_OK(tlrs_device_check(device, &context.ranks, &err));
    return host;
}

float *test_random_floats(int64_t count) {
    float *values = test_alloc(count, sizeof *values);
    for (int64_t i = 0; i < count; i++) values[i] = (float)test_random();
    return values;
}
