#include "backend/cuda/blas.cuh"

static const double TF32_ERROR = 9e-4; /* a safe bound; it is typically 3e-4 */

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
    tlrs_device trial = *device;
    float *unused = reinterpret_cast<float *>(tlrs_gpu_of(device)->partial_sums);
    const tlrs_matrix_product product = {SIDE, SIDE,   SIDE,   false,
                                         0,    unused, unused, unused + SIDE * SIDE};
    trial.ops->attach(&trial);
    tlrs_cuda_multiply(&trial, &product);
}

void tlrs_cuda_close_blas(tlrs_device *device) {
    if (tlrs_gpu_of(device)->blas) TLRS_CUBLAS(device, cublasDestroy, tlrs_cuda_blas(device));
}

/* cuBLAS is column-major, so it forms the transposed product. */
void tlrs_cuda_multiply(tlrs_device *device, const tlrs_matrix_product *product) {
    const cublasHandle_t blas = tlrs_cuda_blas(device);
    const int rows = (int)product->rows, columns = (int)product->columns,
              inner = (int)product->inner;
    const float one = 1, zero = 0;
    if (!blas) return;
    TLRS_CUBLAS(device, cublasSetMathMode, blas,
                product->accuracy >= TF32_ERROR ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH);
    TLRS_CUBLAS(device, cublasSgemm, blas, CUBLAS_OP_N,
                product->transposed ? CUBLAS_OP_T : CUBLAS_OP_N, columns, rows, inner, &one,
                product->b, columns, product->a, product->transposed ? rows : inner, &zero,
                product->c, columns);
}
