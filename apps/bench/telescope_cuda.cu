#include "backend/cuda/runtime.cuh"

extern "C" {
#include "bench/telescope.h"
}

#include <cstring>

enum { THREADS = 128 };

__global__ static void find_residuals(const __grid_constant__ tlrs_profiling work,
                                      const __grid_constant__ tlrs_layers layers,
                                      tlrs_fit_sample sample, double *residuals) {
    const int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (i < sample.count) residuals[i] = tlrs_profile_residual(&work, &layers, &sample, i);
}

int tlrs_cuda_profile_residuals(void *state, const double *x, const tlrs_fit_sample *sample,
                                double *residuals) {
    tlrs_layers layers;
    memcpy(&layers, x, sizeof layers);
    find_residuals<<<(unsigned)tlrs_ceil_div(sample->count, THREADS), THREADS, 0,
                     static_cast<cudaStream_t>(sample->stream)>>>(
        *static_cast<tlrs_profiling *>(state), layers, *sample, residuals);
    return cudaGetLastError();
}
