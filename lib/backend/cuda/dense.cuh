#ifndef TLRS_BACKEND_CUDA_DENSE_CUH
#define TLRS_BACKEND_CUDA_DENSE_CUH

#include "backend/cuda/blas.cuh"

extern "C" {
#include "backend/dense.h"
}

enum { TLRS_FACTOR_LEAF = 64, TLRS_SWEEP_THREADS = 256, TLRS_SWEEP_COLUMNS = 4 };

struct tlrs_fp16_workspace;

/* The state of an algebra. */
struct tlrs_dense_workspace {
    tlrs_fp16_workspace *fp16;
    float2
        *leaf; /* on the device: a triangle as the substitution wants it, then 1 / its diagonal */
};

static inline tlrs_dense_workspace *tlrs_workspace_of(const tlrs_algebra *algebra) {
    return static_cast<tlrs_dense_workspace *>(algebra->state);
}

__host__ __device__ static inline float2 *tlrs_complex(const tlrs_dense &matrix) {
    return reinterpret_cast<float2 *>(matrix.at);
}

/* Enough blocks to fill the GPU. A thread takes a row, and a few of its columns at once. */
static inline dim3 tlrs_sweep_grid(const tlrs_device *device, int64_t rows, int64_t columns) {
    const int64_t down = tlrs_ceil_div(rows, TLRS_SWEEP_THREADS),
                  most = tlrs_ceil_div(16 * tlrs_gpu_of(device)->processors, tlrs_max(1, down));
    return {(unsigned)down, (unsigned)tlrs_min(most, tlrs_ceil_div(columns, TLRS_SWEEP_COLUMNS))};
}

/* dense_fp16.cu. A product that fp16 does not suit gives false, with nothing done. */
tlrs_status tlrs_fp16_workspace_make(tlrs_pool *pool, tlrs_device *device, int64_t values,
                                     tlrs_fp16_workspace **fp16, tlrs_error *err);
bool tlrs_fp16_multiply(tlrs_device *device, cublasHandle_t handle, tlrs_fp16_workspace *space,
                        const tlrs_dense_product &product);

/* triangles.cu */
void tlrs_cuda_substitute(const tlrs_algebra *algebra, bool adjoint, tlrs_dense r, tlrs_dense b);
void tlrs_cuda_apply_triangle(const tlrs_algebra *algebra, tlrs_dense r, tlrs_dense b);
void tlrs_cuda_factor(const tlrs_algebra *algebra, tlrs_dense g);

#endif
