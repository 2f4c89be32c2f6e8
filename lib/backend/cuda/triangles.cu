/* The small triangles at the ends of the recursions, in single precision. */
#include "backend/cuda/dense.cuh"

namespace {

constexpr int LEAF = TLRS_TRIANGLE_LEAF, WARP = 32, BANDS = LEAF / WARP;
constexpr int WARP_COLUMNS = 2, STAGED = 8, FACTOR_ROWS = 16;

/* Both solves become forward substitution, since r itself is lower once its order is reversed. A
 * small triangle fills the end of the leaf, so that it starts late. Negative before its start. */
__device__ int stored_row(bool adjoint, int64_t rows, int i) {
    const int first = LEAF - (int)rows;
    return i < first ? -1 : adjoint ? i - first : LEAF - 1 - i;
}

__host__ __device__ int steps_for(int64_t rows) {
    return (int)tlrs_round_up(rows, STAGED);
}

/* A block for each column j. It is divided by its diagonal value, and zero but for rows below j. */
__global__ void lay_out_leaf(tlrs_dense r, bool adjoint, float2 *leaf) {
    const int i = threadIdx.x, j = LEAF - 1 - blockIdx.x, across = stored_row(adjoint, r.rows, j);
    const auto lower = [&](int row) {
        const int64_t down = stored_row(adjoint, r.rows, row);
        return adjoint ? cuConjf(tlrs_complex(r)[across + down * r.pitch])
                       : tlrs_complex(r)[down + across * r.pitch];
    };
    const float2 zero = {0, 0}, reciprocal = across >= 0 ? cuCdivf({1, 0}, lower(j)) : zero;
    leaf[j * LEAF + i] = across >= 0 && j < i ? cuCmulf(lower(i), reciprocal) : zero;
    if (i == 0) leaf[LEAF * LEAF + j] = reciprocal;
}

/* A warp keeps a few columns of b in registers, each lane one row of every band. The leaf passes
 * through shared memory, in two buffers by turns, while its next columns are on their way. */
__global__ void __launch_bounds__(LEAF)
    substitute(const float2 *__restrict__ leaf, bool adjoint, tlrs_dense b) {
    __shared__ float2 staged[2][STAGED][LEAF];
    const int lane = threadIdx.x % WARP;
    const int64_t first = ((int64_t)blockIdx.x * BANDS + threadIdx.x / WARP) * WARP_COLUMNS;
    const auto place = [&](int band, int c) -> float2 * {
        const int row = stored_row(adjoint, b.rows, band * WARP + lane);
        return row >= 0 && first + c < b.columns ? tlrs_complex(b) + row + (first + c) * b.pitch
                                                 : nullptr;
    };
    float2 values[BANDS][WARP_COLUMNS], coming[STAGED];
    int step = LEAF - steps_for(b.rows);
    const auto fetch = [&](int from) {
#pragma unroll
        for (int k = 0; k < STAGED; k++) coming[k] = leaf[(from + k) * LEAF + threadIdx.x];
    };
    fetch(step);
#pragma unroll
    for (int band = 0; band < BANDS; band++)
#pragma unroll
        for (int c = 0; c < WARP_COLUMNS; c++)
            values[band][c] = place(band, c) ? *place(band, c) : float2{0, 0};
#pragma unroll
    for (int band = 0; band < BANDS; band++) {
#pragma unroll 1
        for (; step < (band + 1) * WARP; step += STAGED) {
            float2(*columns)[LEAF] = staged[step / STAGED % 2];
#pragma unroll
            for (int k = 0; k < STAGED; k++) columns[k][threadIdx.x] = coming[k];
            if (step + STAGED < LEAF) fetch(step + STAGED);
            __syncthreads();
#pragma unroll 4
            for (int k = 0; k < STAGED; k++)
#pragma unroll
                for (int c = 0; c < WARP_COLUMNS; c++) {
                    const float2 known = {-__shfl_sync(~0U, values[band][c].x, step + k),
                                          -__shfl_sync(~0U, values[band][c].y, step + k)};
#pragma unroll
                    for (int below = band; below < BANDS; below++)
                        values[below][c] =
                            cuCfmaf(columns[k][below * WARP + lane], known, values[below][c]);
                }
        }
    }
#pragma unroll
    for (int band = 0; band < BANDS; band++)
#pragma unroll
        for (int c = 0; c < WARP_COLUMNS; c++)
            if (place(band, c))
                *place(band, c) = cuCmulf(values[band][c], leaf[LEAF * LEAF + band * WARP + lane]);
}

/* Rows are divided by the roots of their pivots only at the end, which saves a barrier a step. */
__global__ void __launch_bounds__(TLRS_FACTOR_LEAF *FACTOR_ROWS) factor(tlrs_dense g) {
    __shared__ float2 upper[TLRS_FACTOR_LEAF][TLRS_FACTOR_LEAF];
    const int j = threadIdx.x, last = j < g.rows ? j : -1;
    for (int i = threadIdx.y; i <= last; i += FACTOR_ROWS)
        upper[i][j] = tlrs_complex(g)[i + j * g.pitch];
    __syncthreads();
    for (int k = 0; k < g.rows - 1; k++) {
        for (int i = k + 1 + threadIdx.y; i <= last; i += FACTOR_ROWS) {
            const float weight = -1 / upper[k][k].x;
            upper[i][j] = cuCfmaf({weight * upper[k][i].x, -weight * upper[k][i].y}, upper[k][j],
                                  upper[i][j]);
        }
        __syncthreads();
    }
    for (int i = threadIdx.y; i <= last; i += FACTOR_ROWS) {
        const float root = sqrtf(upper[i][i].x);
        tlrs_complex(g)[i + j * g.pitch] = {upper[i][j].x / root, i < j ? upper[i][j].y / root : 0};
    }
}

} // namespace

void tlrs_cuda_substitute(const tlrs_algebra *algebra, bool adjoint, tlrs_dense r, tlrs_dense b) {
    float2 *leaf = tlrs_workspace_of(algebra)->leaf;
    tlrs_launch(algebra->device, lay_out_leaf, steps_for(r.rows), LEAF, 0, r, adjoint, leaf);
    tlrs_launch(algebra->device, substitute,
                (unsigned)tlrs_ceil_div(b.columns, BANDS * WARP_COLUMNS), LEAF, 0, leaf, adjoint,
                b);
}

void tlrs_cuda_apply_triangle(const tlrs_algebra *algebra, tlrs_dense r, tlrs_dense b) {
    const cublasHandle_t blas = tlrs_cuda_exact_blas(algebra->device);
    const cuComplex one = {1, 0};
    if (!blas) return;
    TLRS_CUBLAS(algebra->device, cublasCtrmm, blas, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_UPPER,
                CUBLAS_OP_N, CUBLAS_DIAG_NON_UNIT, (int)b.rows, (int)b.columns, &one,
                tlrs_complex(r), (int)r.pitch, tlrs_complex(b), (int)b.pitch, tlrs_complex(b),
                (int)b.pitch);
}

void tlrs_cuda_factor(const tlrs_algebra *algebra, tlrs_dense g) {
    tlrs_launch(algebra->device, factor, 1, dim3(TLRS_FACTOR_LEAF, FACTOR_ROWS), 0, g);
}
