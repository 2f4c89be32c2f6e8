/* Complex products on the tensor cores, which know only real halves. The left factor is written
 * out as a real matrix, each value x + iy as the block [x -y; y x], so that its transpose is the
 * adjoint. The right factor and the result are real matrices as they lie. */
#include "core/cuda/dense.cuh"

namespace {

constexpr int THREADS = 256, COLUMNS_AT_ONCE = 4, ALIGNMENT = 8;

/* Enough blocks to fill the card; each takes THREADS rows of every so many columns. */
dim3 grid_for(const tlrs_device *device, int64_t rows, int64_t columns) {
    const int64_t down = tlrs_ceil_div(rows, THREADS),
                  most = tlrs_ceil_div(16 * tlrs_gpu_of(device)->processors, tlrs_max(1, down));
    return {(unsigned)down, (unsigned)tlrs_min(most, tlrs_ceil_div(columns, COLUMNS_AT_ONCE))};
}

template <class Visit> __device__ void for_my_values(const tlrs_dense &matrix, Visit visit) {
    const int64_t row = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    for (int64_t first = blockIdx.y * COLUMNS_AT_ONCE; row < matrix.rows && first < matrix.columns;
         first += gridDim.y * COLUMNS_AT_ONCE) {
        float2 values[COLUMNS_AT_ONCE];
#pragma unroll
        for (int k = 0; k < COLUMNS_AT_ONCE; k++)
            values[k] =
                tlrs_complex(matrix)[row + tlrs_min(first + k, matrix.columns - 1) * matrix.pitch];
#pragma unroll
        for (int k = 0; k < COLUMNS_AT_ONCE; k++)
            if (first + k < matrix.columns) visit(row, first + k, values[k]);
    }
}

__global__ void find_largest(tlrs_dense matrix, unsigned *largest) {
    __shared__ unsigned of_block;
    if (threadIdx.x == 0) of_block = 0;
    __syncthreads();
    float mine = 0;
    for_my_values(matrix, [&](int64_t, int64_t, float2 value) {
        mine = fmaxf(mine, fmaxf(fabsf(value.x), fabsf(value.y)));
    });
    for (int apart = 16; apart > 0; apart /= 2)
        mine = fmaxf(mine, __shfl_xor_sync(~0U, mine, apart));
    if (threadIdx.x % 32 == 0) atomicMax(&of_block, __float_as_uint(mine));
    __syncthreads();
    if (threadIdx.x == 0) atomicMax(largest, of_block);
}

/* Dividing by this power of two brings the largest value near the top of a half's range. A value
 * then rounds alike in every product, so a Gram matrix stays positive semi-definite. */
__device__ float unit_of(unsigned largest) {
    return __uint_as_float((max(largest >> 23, 32U) - 14) << 23);
}

struct rounding {
    tlrs_dense from;
    __half2 *high, *low; /* the second may be NULL */
    int64_t pitch;
    const unsigned *largest; /* of both factors */
    float alpha, beta, *scalars;
};

template <bool LEFT> __global__ void round_to_halves(rounding work) {
    const float scale = 1 / unit_of(work.largest[LEFT ? 0 : 1]);
    if (LEFT && blockIdx.x + blockIdx.y + threadIdx.x == 0) {
        work.scalars[0] = work.alpha * unit_of(work.largest[0]) * unit_of(work.largest[1]);
        work.scalars[1] = work.beta;
        work.scalars[2] = 1;
    }
    for_my_values(work.from, [&](int64_t row, int64_t column, float2 value) {
        const auto store = [&](__half2 *to, float x, float y) {
            to += row + (LEFT ? 2 : 1) * column * work.pitch;
            to[0] = __floats2half2_rn(x, y);
            if (LEFT) to[work.pitch] = __floats2half2_rn(-y, x);
        };
        const float x = scale * value.x, y = scale * value.y;
        const float2 kept = __half22float2(__floats2half2_rn(x, y));
        store(work.high, x, y);
        if (work.low) store(work.low, x - kept.x, y - kept.y);
    });
}

int64_t pitch_of(const tlrs_dense &factor) {
    return tlrs_round_up(factor.rows, ALIGNMENT);
}

void round_factors(tlrs_device *device, const tlrs_dense_workspace &room,
                   const tlrs_dense_product &product) {
    const tlrs_dense factors[2] = {product.a, product.b};
    device->ops->zero(device, room.largest, 2 * sizeof *room.largest);
    for (int i = 0; i < 2; i++)
        tlrs_launch(device, find_largest, grid_for(device, factors[i].rows, factors[i].columns),
                    THREADS, 0, factors[i], room.largest + i);
    for (int i = 0; i < 2; i++)
        tlrs_launch(device, i == 0 ? round_to_halves<true> : round_to_halves<false>,
                    grid_for(device, factors[i].rows, factors[i].columns), THREADS, 0,
                    rounding{factors[i], room.high[i],
                             product.arithmetic == TLRS_TWO_HALVES ? room.low[i] : nullptr,
                             pitch_of(factors[i]), room.largest, product.alpha, product.beta,
                             room.scalars});
}

/* The header overloads this name, so its type must be spelled out. */
using gemm_ex = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                               const void *, const void *, cudaDataType, int, const void *,
                               cudaDataType, int, const void *, void *, cudaDataType, int,
                               cublasComputeType_t, cublasGemmAlgo_t);

void multiply_halves(tlrs_device *device, cublasHandle_t blas, const tlrs_dense_workspace &room,
                     const tlrs_dense_product &product) {
    static gemm_ex *gemm;
    if (!gemm)
        gemm = (gemm_ex *)tlrs_cuda_symbol(device, "cublas", CUBLAS_VER_MAJOR, "cublasGemmEx");
    if (!gemm) return;
    round_factors(device, room, product);
    const __half2 *terms[3][2] = {
        {room.high[0], room.high[1]}, {room.low[0], room.high[1]}, {room.high[0], room.low[1]}};
    TLRS_CUBLAS(device, cublasSetPointerMode, blas, CUBLAS_POINTER_MODE_DEVICE);
    for (int term = 0; term < (product.arithmetic == TLRS_TWO_HALVES ? 3 : 1); term++)
        tlrs_cuda_library_ok(device, "cublas",
                             gemm(blas, product.adjoint_a ? CUBLAS_OP_T : CUBLAS_OP_N, CUBLAS_OP_N,
                                  2 * (int)product.c.rows, (int)product.c.columns,
                                  2 * (int)product.b.rows, room.scalars, terms[term][0], CUDA_R_16F,
                                  2 * (int)pitch_of(product.a), terms[term][1], CUDA_R_16F,
                                  2 * (int)pitch_of(product.b), room.scalars + (term == 0 ? 1 : 2),
                                  product.c.at, CUDA_R_32F, 2 * (int)product.c.pitch,
                                  CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    TLRS_CUBLAS(device, cublasSetPointerMode, blas, CUBLAS_POINTER_MODE_HOST);
}

void multiply(const tlrs_algebra *algebra, const tlrs_dense_product *product) {
    tlrs_device *device = algebra->device;
    const tlrs_dense_workspace &room = *tlrs_workspace_of(algebra);
    const tlrs_dense &a = product->a, &b = product->b, &c = product->c;
    const cublasHandle_t blas = tlrs_cuda_exact_blas(device);
    if (!blas || c.rows == 0 || c.columns == 0) return;
    if (product->arithmetic != TLRS_SINGLE && !product->adjoint_b &&
        tlrs_max(pitch_of(a) * a.columns, pitch_of(b) * b.columns) <= room.values)
        return multiply_halves(device, blas, room, *product);
    const cuComplex alpha = {product->alpha, 0}, beta = {product->beta, 0};
    TLRS_CUBLAS(device, cublasCgemm, blas, product->adjoint_a ? CUBLAS_OP_C : CUBLAS_OP_N,
                product->adjoint_b ? CUBLAS_OP_C : CUBLAS_OP_N, (int)c.rows, (int)c.columns,
                (int)(product->adjoint_a ? a.rows : a.columns), &alpha, tlrs_complex(a),
                (int)a.pitch, tlrs_complex(b), (int)b.pitch, &beta, tlrs_complex(c), (int)c.pitch);
}

__global__ void copy_values(tlrs_dense_copy work) {
    const int64_t row = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    const tlrs_span mine = tlrs_share(work.columns, blockIdx.y, gridDim.y);
    for (int64_t j = 0; row < work.rows && j < mine.count; j++)
        tlrs_copy_value(&work, row, mine.first + j);
}

void copy(const tlrs_algebra *algebra, const tlrs_dense_copy *work) {
    tlrs_launch(algebra->device, copy_values, grid_for(algebra->device, work->rows, work->columns),
                THREADS, 0, *work);
}

} // namespace

tlrs_status tlrs_cuda_algebra_make(tlrs_pool *pool, int64_t values, tlrs_algebra *algebra,
                                   tlrs_error *err) {
    tlrs_device *device = algebra->device;
    tlrs_dense_workspace *room;
    TLRS_ALLOC(pool, room, 1, err);
    room->values = values;
    for (int i = 0; i < 2; i++) {
        TLRS_DEVICE_ALLOC(pool, device, room->high[i], (2 - i) * values, err);
        TLRS_DEVICE_ALLOC(pool, device, room->low[i], (2 - i) * values, err);
    }
    TLRS_DEVICE_ALLOC(pool, device, room->largest, 2, err);
    TLRS_DEVICE_ALLOC(pool, device, room->scalars, 3, err);
    TLRS_DEVICE_ALLOC(pool, device, room->leaf, TLRS_TRIANGLE_LEAF * (TLRS_TRIANGLE_LEAF + 1), err);
    algebra->has_halves = values > 0;
    algebra->gram_leaf = 512; /* a smaller block leaves most of the card idle */
    algebra->factor_leaf = TLRS_FACTOR_LEAF;
    algebra->multiply = multiply;
    algebra->copy = copy;
    algebra->substitute = tlrs_cuda_substitute;
    algebra->apply_triangle = tlrs_cuda_apply_triangle;
    algebra->factor = tlrs_cuda_factor;
    algebra->state = room;
    return TLRS_OK;
}
