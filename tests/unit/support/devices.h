#ifndef TESTS_DEVICES_H
#define TESTS_DEVICES_H

#include "backend/device.h"

/* The device that TLRS_TEST_DEVICE names (cpu or cuda), or the CPU. */
tlrs_device *test_device(void);

/* A host array on the device, and the reverse; both last until the end of the test. */
void *test_upload(tlrs_device *device, const void *host, int64_t count, size_t size);
void *test_download(tlrs_device *device, const void *values, int64_t count, size_t size);

float *test_random_floats(int64_t count);

#endif
