#include "backend/cuda/blas.cuh"

cublasHandle_t tlrs_cuda_blas(tlrs_device *device) {
    tlrs_gpu *gpu = tlrs_gpu_of(device);
    cublasHandle_t handle = static_cast<cublasHandle_t>(gpu->blas);
    if (handle || !TLRS_CUBLAS(device, cublasCreate, &handle)) return handle;
    gpu->blas = handle;
    TLRS_CUBLAS(device, cublasSetStream, handle, gpu->stream);
    return handle;
}

/* A failure is left for the first real product to meet, if there is one. */
void tlrs_cuda_warm_up(tlrs_device *device) {
    constexpr int SIDE = 256;
    if (tlrs_gpu_of(device)->blas) return;
    tlrs_device trial = *device;
    float *unused = reinterpret_cast<float *>(tlrs_gpu_of(device)->partial_sums);
    tlrs_matrix_product product = {SIDE, SIDE,   SIDE,   false,
                                   0,    unused, unused, unused + SIDE * SIDE};
    trial.ops->attach(&trial);
    for (double accuracy : {0, 1}) {
        product.accuracy = accuracy;
        tlrs_cuda_multiply(&trial, &product);
    }
}

void tlrs_cuda_close_blas(tlrs_device *device) {
    if (tlrs_gpu_of(device)->blas) TLRS_CUBLAS(device, cublasDestroy, tlrs_cuda_blas(device));
}
