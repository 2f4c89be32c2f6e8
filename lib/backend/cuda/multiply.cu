/* Real matrix products by cuBLAS, in TF32 if the accuracy allows. */
#include "backend/cuda/blas.cuh"

/* cuBLAS is column-major, so it forms the transposed product. */
void tlrs_cuda_multiply(tlrs_device *device, const tlrs_matrix_product *product) {
    const cublasHandle_t blas = tlrs_cuda_blas(device);
    const int rows = (int)product->rows, columns = (int)product->columns,
              inner = (int)product->inner;
    const float one = 1, zero = 0;
    if (!blas) return;
    TLRS_CUBLAS(device, cublasSetMathMode, blas,
                product->accuracy >= TLRS_HALF_ERROR ? CUBLAS_TF32_TENSOR_OP_MATH
                                                     : CUBLAS_DEFAULT_MATH);
    TLRS_CUBLAS(device, cublasSgemm, blas, CUBLAS_OP_N,
                product->transposed ? CUBLAS_OP_T : CUBLAS_OP_N, columns, rows, inner, &one,
                product->b, columns, product->a, product->transposed ? rows : inner, &zero,
                product->c, columns);
}
