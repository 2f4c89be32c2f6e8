/* Dense complex matrices on a GPU: products and copies. */
#include "backend/cuda/dense.cuh"

namespace {

void multiply(const tlrs_algebra *algebra, const tlrs_dense_product *product) {
    tlrs_device *device = algebra->device;
    const tlrs_dense &a = product->a, &b = product->b, &c = product->c;
    const cublasHandle_t blas = tlrs_cuda_exact_blas(device);
    if (!blas || c.rows == 0 || c.columns == 0) return;
    if (tlrs_fp16_multiply(device, blas, tlrs_workspace_of(algebra)->fp16, *product)) return;
    const cuComplex alpha = {product->alpha, 0}, beta = {product->beta, 0};
    TLRS_CUBLAS(device, cublasCgemm, blas, product->adjoint_a ? CUBLAS_OP_C : CUBLAS_OP_N,
                product->adjoint_b ? CUBLAS_OP_C : CUBLAS_OP_N, (int)c.rows, (int)c.columns,
                (int)(product->adjoint_a ? a.rows : a.columns), &alpha, tlrs_complex(a),
                (int)a.pitch, tlrs_complex(b), (int)b.pitch, &beta, tlrs_complex(c), (int)c.pitch);
}

/* PAIRED views have each value in eight aligned bytes. */
template <bool PAIRED> __global__ void copy_values(tlrs_dense_copy work) {
    const int64_t row = (int64_t)blockIdx.x * TLRS_SWEEP_THREADS + threadIdx.x;
    const tlrs_span mine = tlrs_share(work.columns, blockIdx.y, gridDim.y);
    const int64_t end = row < work.rows ? mine.first + mine.count : 0;
    for (int64_t first = mine.first; first < end; first += TLRS_SWEEP_COLUMNS) {
        float2 values[TLRS_SWEEP_COLUMNS];
#pragma unroll
        for (int k = 0; k < TLRS_SWEEP_COLUMNS; k++) {
            const float *from = tlrs_view_value(&work.from, row, tlrs_min(first + k, end - 1));
            values[k] = PAIRED ? *reinterpret_cast<const float2 *>(from)
                               : float2{from[0], from[work.from.imaginary_step]};
        }
#pragma unroll
        for (int k = 0; k < TLRS_SWEEP_COLUMNS; k++) {
            if (first + k >= end) break;
            float *to = tlrs_view_value(&work.to, row, first + k);
            const float2 value = {(float)(work.factor * values[k].x),
                                  (float)(work.factor * values[k].y)};
            if (PAIRED)
                *reinterpret_cast<float2 *>(to) = value;
            else
                to[0] = value.x, to[work.to.imaginary_step] = value.y;
        }
    }
}

bool is_paired(const tlrs_view &view) {
    return view.imaginary_step == 1 && (view.row_step | view.column_step) % 2 == 0 &&
           (uintptr_t)view.at % sizeof(float2) == 0;
}

void copy(const tlrs_algebra *algebra, const tlrs_dense_copy *work) {
    tlrs_launch(
        algebra->device,
        is_paired(work->from) && is_paired(work->to) ? copy_values<true> : copy_values<false>,
        tlrs_sweep_grid(algebra->device, work->rows, work->columns), TLRS_SWEEP_THREADS, 0, *work);
}

} // namespace

tlrs_status tlrs_cuda_algebra_make(tlrs_pool *pool, int64_t values, tlrs_algebra *algebra,
                                   tlrs_error *err) {
    tlrs_device *device = algebra->device;
    tlrs_dense_workspace *space;
    TLRS_ALLOC(pool, space, 1, err);
    TLRS_TRY(tlrs_fp16_workspace_make(pool, device, values, &space->fp16, err));
    TLRS_DEVICE_ALLOC(pool, device, space->leaf, TLRS_TRIANGLE_LEAF * (TLRS_TRIANGLE_LEAF + 1),
                      err);
    algebra->has_fp16 = values > 0;
    algebra->gram_leaf = 512; /* a smaller block leaves most of the GPU idle */
    algebra->factor_leaf = TLRS_FACTOR_LEAF;
    algebra->multiply = multiply;
    algebra->copy = copy;
    algebra->substitute = tlrs_cuda_substitute;
    algebra->apply_triangle = tlrs_cuda_apply_triangle;
    algebra->factor = tlrs_cuda_factor;
    algebra->state = space;
    return TLRS_OK;
}
