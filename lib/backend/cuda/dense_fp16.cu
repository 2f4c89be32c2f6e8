/* Complex products on the tensor cores, which know only real fp16. The left factor is written
 * out as a real matrix, each value x + iy as the block [x -y; y x], so that its transpose is the
 * adjoint. The right factor and the result are real matrices as they lie. */
#include "backend/cuda/dense.cuh"

#include <cublasLt.h>
#include <cuda_fp16.h>
#include <initializer_list>

#define TLRS_LT(device, ...) TLRS_CUDA_CALL(device, "cublasLt", CUBLAS_VER_MAJOR, __VA_ARGS__)
#define TLRS_LT_STATUS(device, ...)                                                                \
    TLRS_CUDA_STATUS(device, "cublasLt", CUBLAS_VER_MAJOR, __VA_ARGS__)

/* Left to itself, cuBLAS picks a kernel for each shape, and takes longer to prepare one than a
 * whole slice takes to solve. So a few are picked once, for results of these sides. */
constexpr int TYPICAL_SIDES[] = {512, 2048, 8192}, SIZES = sizeof TYPICAL_SIDES / sizeof(int);

struct tlrs_fp16_workspace {
    int64_t values;            /* the most in a rounded factor */
    __half2 *high[2], *low[2]; /* the left factor and the right one, and what rounding left over */
    unsigned *largest;         /* [2]: the bits of each factor's largest magnitude */
    float *scalars;            /* alpha, beta and 1, for cuBLAS */
    cublasLtMatmulHeuristicResult_t kernels[2][SIZES]; /* by adjoint_a; on the host */
    int found[2][SIZES];
};

namespace {

constexpr int THREADS = TLRS_SWEEP_THREADS, COLUMNS_AT_ONCE = TLRS_SWEEP_COLUMNS, ALIGNMENT = 8;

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

/* Dividing by this power of two brings the largest value near the top of fp16's range. A value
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

template <bool LEFT> __global__ void round_to_fp16(rounding work) {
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

void round_factors(tlrs_device *device, const tlrs_fp16_workspace &space,
                   const tlrs_dense_product &product) {
    const tlrs_dense factors[2] = {product.a, product.b};
    device->ops->zero(device, space.largest, 2 * sizeof *space.largest);
    for (int i = 0; i < 2; i++)
        tlrs_launch(device, find_largest,
                    tlrs_sweep_grid(device, factors[i].rows, factors[i].columns), THREADS, 0,
                    factors[i], space.largest + i);
    for (int i = 0; i < 2; i++)
        tlrs_launch(device, i == 0 ? round_to_fp16<true> : round_to_fp16<false>,
                    tlrs_sweep_grid(device, factors[i].rows, factors[i].columns), THREADS, 0,
                    rounding{factors[i], space.high[i],
                             product.arithmetic == TLRS_SPLIT_FP16 ? space.low[i] : nullptr,
                             pitch_of(factors[i]), space.largest, product.alpha, product.beta,
                             space.scalars});
}

/* The real product c = op(a) b, as cuBLAS wants it described. */
struct description {
    tlrs_device *device;
    cublasLtMatmulDesc_t product = nullptr;
    cublasLtMatrixLayout_t layouts[3] = {};

    description(tlrs_device *device, bool adjoint, const tlrs_dense &a, const tlrs_dense &b,
                const tlrs_dense &c)
        : device(device) {
        const int32_t op = adjoint ? CUBLAS_OP_T : CUBLAS_OP_N, mode = CUBLASLT_POINTER_MODE_DEVICE;
        TLRS_LT(device, cublasLtMatmulDescCreate, &product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
        TLRS_LT(device, cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_TRANSA, &op,
                sizeof op);
        TLRS_LT(device, cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_POINTER_MODE,
                &mode, sizeof mode);
        const int64_t shapes[3][3] = {{a.rows, 2 * a.columns, pitch_of(a)},
                                      {b.rows, b.columns, pitch_of(b)},
                                      {c.rows, c.columns, c.pitch}};
        for (int i = 0; i < 3; i++)
            TLRS_LT(device, cublasLtMatrixLayoutCreate, &layouts[i],
                    i < 2 ? CUDA_R_16F : CUDA_R_32F, 2 * shapes[i][0], shapes[i][1],
                    2 * shapes[i][2]);
    }

    ~description() {
        for (cublasLtMatrixLayout_t layout : layouts)
            if (layout) TLRS_LT(device, cublasLtMatrixLayoutDestroy, layout);
        if (product) TLRS_LT(device, cublasLtMatmulDescDestroy, product);
    }
};

void find_kernel(tlrs_device *device, cublasLtHandle_t blas, bool adjoint, int size,
                 tlrs_fp16_workspace &space) {
    const int side = TYPICAL_SIDES[size];
    const tlrs_dense wide = tlrs_dense_at(nullptr, side / 2, side),
                     square = tlrs_dense_at(nullptr, side / 2, side / 2);
    const description typical(device, adjoint, square, wide, wide);
    const uint32_t bytes = 16;
    cublasLtMatmulPreference_t limits;
    if (!TLRS_LT(device, cublasLtMatmulPreferenceCreate, &limits)) return;
    for (auto which :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
        TLRS_LT(device, cublasLtMatmulPreferenceSetAttribute, limits, which, &bytes, sizeof bytes);
    if (TLRS_LT_STATUS(device, cublasLtMatmulAlgoGetHeuristic, blas, typical.product,
                       typical.layouts[0], typical.layouts[1], typical.layouts[2],
                       typical.layouts[2], limits, 1, &space.kernels[adjoint][size],
                       &space.found[adjoint][size]) != CUBLAS_STATUS_SUCCESS)
        space.found[adjoint][size] = 0;
    TLRS_LT(device, cublasLtMatmulPreferenceDestroy, limits);
}

/* NULL leaves the choice to cuBLAS. */
const cublasLtMatmulAlgo_t *kernel_for(tlrs_device *device, cublasLtHandle_t blas,
                                       tlrs_fp16_workspace &space,
                                       const tlrs_dense_product &product) {
    const tlrs_dense &c = product.c;
    int size = 0;
    while (size + 1 < SIZES &&
           2 * c.rows * c.columns > (int64_t)TYPICAL_SIDES[size] * TYPICAL_SIDES[size + 1])
        size++;
    if (!space.found[product.adjoint_a][size])
        find_kernel(device, blas, product.adjoint_a, size, space);
    return space.found[product.adjoint_a][size] ? &space.kernels[product.adjoint_a][size].algo
                                                : nullptr;
}

/* The fast kernels move 16 bytes at a time. */
bool is_aligned(const tlrs_dense_product &product) {
    const tlrs_dense &c = product.c;
    return (uintptr_t)c.at % 16 == 0 && c.pitch % 2 == 0 && c.rows % 4 == 0 &&
           product.b.rows % 4 == 0;
}

} // namespace

bool tlrs_fp16_multiply(tlrs_device *device, cublasHandle_t handle, tlrs_fp16_workspace *space,
                        const tlrs_dense_product &product) {
    const tlrs_dense &a = product.a, &b = product.b, &c = product.c;
    if (product.arithmetic == TLRS_SINGLE || product.adjoint_b || !is_aligned(product) ||
        tlrs_max(pitch_of(a) * a.columns, pitch_of(b) * b.columns) > space->values)
        return false;
    const auto blas = reinterpret_cast<cublasLtHandle_t>(handle); /* the one contains the other */
    const description real(device, product.adjoint_a, a, b, c);
    const cublasLtMatmulAlgo_t *kernel = kernel_for(device, blas, *space, product);
    round_factors(device, *space, product);
    const __half2 *terms[3][2] = {{space->high[0], space->high[1]},
                                  {space->low[0], space->high[1]},
                                  {space->high[0], space->low[1]}};
    const auto add_term = [&](int term, const cublasLtMatmulAlgo_t *with) {
        return TLRS_LT_STATUS(device, cublasLtMatmul, blas, real.product, space->scalars,
                              terms[term][0], real.layouts[0], terms[term][1], real.layouts[1],
                              space->scalars + (term == 0 ? 1 : 2), c.at, real.layouts[2], c.at,
                              real.layouts[2], with, nullptr, 0, tlrs_stream(device));
    };
    for (int term = 0; term < (product.arithmetic == TLRS_SPLIT_FP16 ? 3 : 1); term++) {
        int status = add_term(term, kernel);
        if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE)
            status = add_term(term, nullptr); /* that kernel refused the shape, and did nothing */
        tlrs_cuda_library_ok(device, "cublasLt", status);
    }
    return true;
}

tlrs_status tlrs_fp16_workspace_make(tlrs_pool *pool, tlrs_device *device, int64_t values,
                                     tlrs_fp16_workspace **fp16, tlrs_error *err) {
    tlrs_fp16_workspace *space;
    TLRS_ALLOC(pool, space, 1, err);
    space->values = values;
    for (int i = 0; i < 2; i++) {
        TLRS_DEVICE_ALLOC(pool, device, space->high[i], (2 - i) * values, err);
        TLRS_DEVICE_ALLOC(pool, device, space->low[i], (2 - i) * values, err);
    }
    TLRS_DEVICE_ALLOC(pool, device, space->largest, 2, err);
    TLRS_DEVICE_ALLOC(pool, device, space->scalars, 3, err);
    *fp16 = space;
    return TLRS_OK;
}
