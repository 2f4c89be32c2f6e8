#ifndef TLRS_BACKEND_CPU_SWAP_AXES_H
#define TLRS_BACKEND_CPU_SWAP_AXES_H

#include "backend/device.h"

/* The swap_axes of tlrs_device_ops, in host memory. */
void tlrs_cpu_swap_axes(tlrs_device *device, const int64_t shape[3], const float *from,
                        int64_t from_pitch, float *to, int64_t to_pitch);

#endif
