#ifndef TLRS_CORE_CUDA_DENSE_CUH
#define TLRS_CORE_CUDA_DENSE_CUH

#include "core/cuda/blas.cuh"

#include <cuda_fp16.h>

extern "C" {
#include "core/dense.h"
}

enum { TLRS_FACTOR_LEAF = 64 };

/* The state of an algebra; its pointers are to the device. */
struct tlrs_dense_workspace {
    int64_t values;            /* the most in a rounded factor */
    __half2 *high[2], *low[2]; /* the left factor and the right one, and what rounding left over */
    unsigned *largest;         /* [2]: the bits of each factor's largest magnitude */
    float *scalars;            /* alpha, beta and 1, for cuBLAS */
    float2 *leaf;              /* a triangle as the substitution wants it, then 1 / its diagonal */
};

static inline tlrs_dense_workspace *tlrs_workspace_of(const tlrs_algebra *algebra) {
    return static_cast<tlrs_dense_workspace *>(algebra->state);
}

__host__ __device__ static inline float2 *tlrs_complex(const tlrs_dense &matrix) {
    return reinterpret_cast<float2 *>(matrix.at);
}

/* leaves.cu */
void tlrs_cuda_substitute(const tlrs_algebra *algebra, bool adjoint, tlrs_dense r, tlrs_dense b);
void tlrs_cuda_apply_triangle(const tlrs_algebra *algebra, tlrs_dense r, tlrs_dense b);
void tlrs_cuda_factor(const tlrs_algebra *algebra, tlrs_dense g);

#endif
