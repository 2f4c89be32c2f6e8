/* The leading eigenpairs of many Gram matrices, with one block of threads for each.
 *
 * Cholesky's method with pivoting, in double precision, gives G = L L^H plus a small rest, and
 * stops at the rank that matters. Jacobi's rotations then make the columns of L orthogonal, which
 * leaves the eigenvectors. They need only single precision, because the columns fall in size and a
 * rotation errs only beside its own two. */
#include "backend/cuda/tile_algebra.cuh"

namespace {

enum { FACTOR_THREADS = 256, ROTATE_THREADS = 1024, MOST_SWEEPS = 30 };
enum { OWN_SHARED_BYTES = 2 * TLRS_LARGEST_TILE * sizeof(float) }; /* beside the columns */

/* Of what may be left. Aiming lower finds the weakest vectors better. */
constexpr double AIM = 0.35;
/* Cosines between columns: one that is left alone, and one that never calls for another sweep. */
constexpr float NEGLIGIBLE = 2e-7F, SETTLED = 3e-6F;

struct pivot {
    double value, rest; /* the largest of the remaining diagonal, and its sum */
    int row;
};

__device__ inline pivot combine(const pivot &a, const pivot &b) {
    const bool first = a.value > b.value || (a.value == b.value && a.row < b.row);
    return {first ? a.value : b.value, a.rest + b.rest, first ? a.row : b.row};
}

/* Every thread gets the same answer. A row that has been a pivot has a negative diagonal. */
__device__ pivot find_pivot(const double *diagonal, int order) {
    __shared__ pivot partial[FACTOR_THREADS / 32];
    pivot best = {0, 0, 0};
    for (int i = threadIdx.x; i < order; i += FACTOR_THREADS)
        if (diagonal[i] > 0) best = combine(best, {diagonal[i], diagonal[i], i});
    for (int distance = 16; distance > 0; distance /= 2)
        best = combine(best, {__shfl_xor_sync(~0U, best.value, distance),
                              __shfl_xor_sync(~0U, best.rest, distance),
                              __shfl_xor_sync(~0U, best.row, distance)});
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = best;
    __syncthreads();
    best = partial[0];
    for (int warp = 1; warp < FACTOR_THREADS / 32; warp++) best = combine(best, partial[warp]);
    return best;
}

/* Each column of L replaces its pivot's column of G. The vectors get L / sqrt(trace). */
__global__ void __launch_bounds__(FACTOR_THREADS) factor_grams(const tlrs_tile_eigen *tasks) {
    __shared__ double diagonal[TLRS_LARGEST_TILE];
    __shared__ double2 pivot_row[TLRS_LARGEST_TILE];
    __shared__ int column_start[TLRS_LARGEST_TILE];
    const tlrs_tile_eigen task = tasks[blockIdx.x];
    const int order = (int)task.order;
    double2 *gram = reinterpret_cast<double2 *>(task.gram);
    for (int i = threadIdx.x; i < order; i += FACTOR_THREADS)
        diagonal[i] = fmax(0.0, gram[i * (order + 1)].x);
    pivot next = find_pivot(diagonal, order);
    const double trace = next.rest, least = TLRS_SPECTRUM_FLOOR * trace, shrink = rsqrt(trace);
    int rank = 0;
    for (; rank < task.most_rank && next.rest > AIM * task.allowed && next.value > least; rank++) {
        const int p = next.row;
        const double gain = rsqrt(next.value);
        for (int k = threadIdx.x; k < rank; k += FACTOR_THREADS)
            pivot_row[k] = gram[p + column_start[k]];
        if (threadIdx.x == 0) column_start[rank] = p * order;
        __syncthreads();
        for (int i = threadIdx.x; i < order; i += FACTOR_THREADS) {
            double2 value = {0, 0};
            if (diagonal[i] >= 0) {
                value = gram[i >= p ? i + p * order : p + i * order];
                if (i < p) value.y = -value.y;
#pragma unroll 8
                for (int k = 0; k < rank; k++) {
                    const double2 x = gram[i + column_start[k]], y = pivot_row[k];
                    value.x -= x.x * y.x + x.y * y.y;
                    value.y -= x.y * y.x - x.x * y.y;
                }
                value = {gain * value.x, gain * value.y};
                diagonal[i] =
                    i == p ? -1 : fmax(0.0, diagonal[i] - value.x * value.x - value.y * value.y);
            }
            gram[i + p * order] = value;
            reinterpret_cast<float2 *>(task.vectors)[i + rank * order] = {
                (float)(shrink * value.x), (float)(shrink * value.y)};
        }
        next = find_pivot(diagonal, order);
    }
    if (threadIdx.x > 0) return;
    task.spectrum[TLRS_SPECTRUM_RANK] = next.rest > task.allowed && next.value > least ? -1 : rank;
    task.spectrum[TLRS_SPECTRUM_REST] = next.rest;
    task.spectrum[TLRS_SPECTRUM_TRACE] = trace;
}

/* A warp makes two columns orthogonal, and says whether they were far from it. */
__device__ inline bool rotate(float2 *first, float2 *second, int order, float settled) {
    float xx = 0, yy = 0, real = 0, imaginary = 0;
#pragma unroll 4
    for (int i = threadIdx.x % 32; i < order; i += 32) {
        const float2 x = first[i], y = second[i];
        xx += x.x * x.x + x.y * x.y;
        yy += y.x * y.x + y.y * y.y;
        real += x.x * y.x + x.y * y.y;
        imaginary += x.x * y.y - x.y * y.x;
    }
    xx = tlrs_warp_total(xx), yy = tlrs_warp_total(yy);
    const float inverse = rsqrtf(xx) * rsqrtf(yy);
    real = inverse * tlrs_warp_total(real), imaginary = inverse * tlrs_warp_total(imaginary);
    const float square = real * real + imaginary * imaginary;
    if (!(square > NEGLIGIBLE * NEGLIGIBLE)) return false;
    const float to_unit = rsqrtf(square), ratio = 0.5F * (yy - xx) * inverse * to_unit,
                tangent = copysignf(1, ratio) / (fabsf(ratio) + sqrtf(1 + ratio * ratio)),
                cosine = rsqrtf(1 + tangent * tangent), size = cosine * tangent * to_unit;
    const float2 sine = {size * real, size * imaginary};
#pragma unroll 4
    for (int i = threadIdx.x % 32; i < order; i += 32) {
        const float2 x = first[i], y = second[i];
        first[i] = {cosine * x.x - sine.x * y.x - sine.y * y.y,
                    cosine * x.y - sine.x * y.y + sine.y * y.x};
        second[i] = {cosine * y.x + sine.x * x.x - sine.y * x.y,
                     cosine * y.y + sine.x * x.y + sine.y * x.x};
    }
    return square > settled * settled;
}

/* The columns meet as in a round-robin tournament, so that the pairs of a round are apart. */
__device__ inline void orthogonalise(float2 *columns, int order, int rank, float settled) {
    const int rounds = rank - 1 + rank % 2;
    bool unsettled = true;
    for (int sweep = 0; sweep < MOST_SWEEPS && __syncthreads_or(unsettled); sweep++) {
        unsettled = false;
        for (int round = 0; round < rounds; round++) {
            for (int pair = threadIdx.x / 32; 2 * pair < rounds; pair += ROTATE_THREADS / 32) {
                const int a = round + pair - (round + pair < rounds ? 0 : rounds),
                          b = pair == 0 ? rounds : round - pair + (round < pair ? rounds : 0);
                if (b < rank)
                    unsettled |= rotate(columns + a * order, columns + b * order, order, settled);
            }
            __syncthreads();
        }
    }
}

__device__ inline void diagonalise(const tlrs_tile_eigen &task, int rank, float2 *columns,
                                   float *energies) {
    const int order = (int)task.order, lane = threadIdx.x % 32;
    float2 *vectors = reinterpret_cast<float2 *>(task.vectors);
    for (int i = threadIdx.x; i < order * rank; i += ROTATE_THREADS) columns[i] = vectors[i];
    orthogonalise(columns, order, rank, fmaxf(SETTLED, (float)task.overlap));
    for (int k = threadIdx.x / 32; k < rank; k += ROTATE_THREADS / 32) {
        float sum = 0;
        for (int i = k * order + lane; i < (k + 1) * order; i += 32)
            sum += columns[i].x * columns[i].x + columns[i].y * columns[i].y;
        sum = tlrs_warp_total(sum);
        if (lane == 0) energies[k] = sum;
    }
    __syncthreads();
    for (int k = threadIdx.x / 32; k < rank; k += ROTATE_THREADS / 32) {
        int place = 0;
        for (int j = lane; j < rank; j += 32)
            place += energies[j] > energies[k] || (energies[j] == energies[k] && j < k);
        place = tlrs_warp_total(place);
        const float gain = energies[k] > 0 ? 1 / sqrtf(energies[k]) : 0;
        for (int i = lane; i < order; i += 32)
            vectors[place * order + i] = {gain * columns[k * order + i].x,
                                          gain * columns[k * order + i].y};
        if (lane == 0)
            task.spectrum[TLRS_SPECTRUM_VALUES + place] =
                energies[k] * task.spectrum[TLRS_SPECTRUM_TRACE];
    }
}

/* Columns that shared memory cannot hold are rotated where the Gram matrix was. The two calls let
 * the compiler know which memory each one addresses. */
__global__ void __launch_bounds__(ROTATE_THREADS)
    rotate_factors(const tlrs_tile_eigen *tasks, int shared_values) {
    extern __shared__ float2 shared_columns[];
    __shared__ float energies[TLRS_LARGEST_TILE];
    const tlrs_tile_eigen task = tasks[blockIdx.x];
    const int rank = (int)task.spectrum[TLRS_SPECTRUM_RANK];
    if (rank <= 0) return;
    if (task.order * rank <= shared_values)
        diagonalise(task, rank, shared_columns, energies);
    else
        diagonalise(task, rank, reinterpret_cast<float2 *>(task.gram), energies);
}

} // namespace

void tlrs_cuda_tile_eigen(const tlrs_tile_algebra *algebra, const tlrs_tile_eigen *tasks,
                          int64_t count) {
    tlrs_device *device = algebra->device;
    const int bytes = (int)tlrs_gpu_of(device)->shared_bytes - OWN_SHARED_BYTES;
    tlrs_cuda_ok(device, cudaFuncSetAttribute(rotate_factors,
                                              cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    tlrs_queue_tasks(algebra, tasks, count, [&](const tlrs_tile_eigen *list, unsigned some) {
        tlrs_launch(device, factor_grams, some, FACTOR_THREADS, 0, list);
        tlrs_launch(device, rotate_factors, some, ROTATE_THREADS, (size_t)bytes, list,
                    bytes / (int)sizeof(float2));
    });
}
