#ifndef TLRS_BACKEND_CUDA_BLAS_CUH
#define TLRS_BACKEND_CUDA_BLAS_CUH

#include "backend/cuda/runtime.cuh"

#include <cublas_v2.h>

#define TLRS_CUBLAS(device, ...) TLRS_CUDA_CALL(device, "cublas", CUBLAS_VER_MAJOR, __VA_ARGS__)

/* On the device's stream. NULL, with the device failed, if cuBLAS cannot start. */
cublasHandle_t tlrs_cuda_blas(tlrs_device *device);

/* With single-precision products, whatever the last user of the handle chose. NULL on failure. */
static inline cublasHandle_t tlrs_cuda_exact_blas(tlrs_device *device) {
    const cublasHandle_t blas = tlrs_cuda_blas(device);
    return blas && TLRS_CUBLAS(device, cublasSetMathMode, blas, CUBLAS_DEFAULT_MATH) ? blas
                                                                                     : nullptr;
}

#endif
