/* Runs the solvers' scalar recurrences on the GPU, a thread for each column. */
#include "backend/cuda/runtime.cuh"

__global__ static void step_columns(tlrs_recurrence recurrence, tlrs_step step) {
    const int64_t column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column < recurrence.width) tlrs_recurrence_step(&recurrence, step, column);
}

void tlrs_cuda_step(tlrs_device *device, const tlrs_recurrence *recurrence, tlrs_step step) {
    tlrs_launch(device, step_columns, (unsigned)tlrs_ceil_div(recurrence->width, 32), 32, 0,
                *recurrence, step);
}
