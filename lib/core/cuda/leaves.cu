/* The small triangles at the ends of the recursions, in single precision. */
#include "core/cuda/dense.cuh"

namespace {

constexpr int LEAF = TLRS_TRIANGLE_LEAF, WARP = 32, BANDS = LEAF / WARP;
constexpr int WARP_COLUMNS = 4, WARPS = 8, FACTOR_ROWS = 16;

/* Both solves become forward substitution: r itself is lower once its order is reversed. */
__device__ int stored_row(bool adjoint, int64_t rows, int i) {
    return adjoint ? i : (int)rows - 1 - i;
}

/* A block for each column j. It is divided by its diagonal value, and zero but for rows below j. */
__global__ void lay_out_leaf(tlrs_dense r, bool adjoint, float2 *leaf) {
    const int i = threadIdx.x, j = blockIdx.x;
    const auto lower = [&](int row) {
        const int64_t down = stored_row(adjoint, r.rows, row),
                      across = stored_row(adjoint, r.rows, j);
        return adjoint ? cuConjf(tlrs_complex(r)[across + down * r.pitch])
                       : tlrs_complex(r)[down + across * r.pitch];
    };
    const float2 zero = {0, 0}, reciprocal = j < r.rows ? cuCdivf({1, 0}, lower(j)) : zero;
    leaf[j * LEAF + i] = j < i && i < r.rows ? cuCmulf(lower(i), reciprocal) : zero;
    if (i == 0) leaf[LEAF * LEAF + j] = reciprocal;
}

/* A warp keeps a few columns of b in registers, each lane one row of every band. */
__global__ void __launch_bounds__(WARPS *WARP)
    substitute(const float2 *__restrict__ leaf, bool adjoint, tlrs_dense b) {
    const int lane = threadIdx.x % WARP;
    const int64_t first = ((int64_t)blockIdx.x * WARPS + threadIdx.x / WARP) * WARP_COLUMNS;
    if (first >= b.columns) return;
    const auto place = [&](int band, int c) -> float2 * {
        const int i = band * WARP + lane;
        return i < b.rows && first + c < b.columns
                   ? tlrs_complex(b) + stored_row(adjoint, b.rows, i) + (first + c) * b.pitch
                   : nullptr;
    };
    float2 values[BANDS][WARP_COLUMNS];
#pragma unroll
    for (int band = 0; band < BANDS; band++)
#pragma unroll
        for (int c = 0; c < WARP_COLUMNS; c++)
            values[band][c] = place(band, c) ? *place(band, c) : float2{0, 0};
#pragma unroll
    for (int band = 0; band < BANDS; band++) {
        const int steps = band * WARP < b.rows ? WARP : 0;
#pragma unroll 4
        for (int j = 0; j < steps; j++) {
            const float2 *column = leaf + (band * WARP + j) * LEAF + lane;
#pragma unroll
            for (int c = 0; c < WARP_COLUMNS; c++) {
                const float2 known = {-__shfl_sync(~0U, values[band][c].x, j),
                                      -__shfl_sync(~0U, values[band][c].y, j)};
#pragma unroll
                for (int below = band; below < BANDS; below++)
                    values[below][c] = cuCfmaf(column[below * WARP], known, values[below][c]);
            }
        }
#pragma unroll
        for (int c = 0; c < WARP_COLUMNS; c++)
            if (place(band, c))
                *place(band, c) = cuCmulf(values[band][c], leaf[LEAF * LEAF + band * WARP + lane]);
    }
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
    tlrs_launch(algebra->device, lay_out_leaf, LEAF, LEAF, 0, r, adjoint, leaf);
    tlrs_launch(algebra->device, substitute,
                (unsigned)tlrs_ceil_div(b.columns, WARPS * WARP_COLUMNS), WARPS * WARP, 0, leaf,
                adjoint, b);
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
