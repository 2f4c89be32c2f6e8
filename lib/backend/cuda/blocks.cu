/* Sweeps over blocks of vectors. Sums are made in a fixed order, so a run repeats exactly. */
#include "backend/cuda/runtime.cuh"

#include <numeric>

namespace {

constexpr int THREADS = 256, SEGMENT = 4 * THREADS;

/* The array is cut into runs of whole rows and whole float4s, so that a thread keeps its four
 * columns. A block takes one segment (its y) of every so many runs (its x). */
struct sweep {
    int64_t length;
    int width, run;
    tlrs_arrays x;
    const float *other;
    float *y;
    const double *a, *b;
    double *partial; /* [result][segment][block][SEGMENT]; NULL if no sums are wanted */
};

__device__ float4 load(const float *values, int64_t at, int64_t length) {
    if (at + 4 <= length) return *reinterpret_cast<const float4 *>(values + at);
    return {at < length ? values[at] : 0, at + 1 < length ? values[at + 1] : 0,
            at + 2 < length ? values[at + 2] : 0, 0};
}

__device__ void store(float *values, int64_t at, int64_t length, const float (&four)[4]) {
    if (at + 4 <= length)
        *reinterpret_cast<float4 *>(values + at) = {four[0], four[1], four[2], four[3]};
    else
        for (int i = 0; i < 3; i++)
            if (at + i < length) values[at + i] = four[i];
}

/* Folds values[count] down to values[period], adding entries that are a multiple of it apart. */
__device__ void fold(double *values, int count, int period) {
    for (__syncthreads(); count > period; __syncthreads()) {
        const int half = ((count + period - 1) / period + 1) / 2 * period;
        for (int i = threadIdx.x; i + half < count; i += blockDim.x) values[i] += values[i + half];
        count = half;
    }
}

template <bool COMBINE, int COUNT>
__global__ void __launch_bounds__(THREADS, COUNT == 1 ? 4 : 2) sweep_runs(sweep work) {
    constexpr int IN_FLIGHT = COUNT <= 2 ? 4 : 2, RESULTS = COMBINE ? 1 : COUNT;
    __shared__ double totals[SEGMENT];
    const int position = blockIdx.y * SEGMENT + 4 * threadIdx.x;
    const int64_t stride = (int64_t)gridDim.x * work.run,
                  length = position < work.run ? work.length : 0;
    float a[COUNT][4], b[4];
    double total[RESULTS][4] = {};
    for (int i = 0; COMBINE && i < 4; i++) {
        b[i] = (float)work.b[(position + i) % work.width];
        for (int j = 0; j < COUNT; j++)
            a[j][i] = (float)work.a[j * work.width + (position + i) % work.width];
    }
    for (int64_t first = (int64_t)blockIdx.x * work.run + position; first < length;
         first += IN_FLIGHT * stride) {
        float4 xs[IN_FLIGHT][COUNT], ys[IN_FLIGHT];
        float recent[RESULTS][4] = {};
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++) {
            for (int j = 0; j < COUNT; j++)
                xs[k][j] = load(work.x.at[j], first + k * stride, length);
            ys[k] = load(work.other, first + k * stride, length);
        }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++) {
            float y[4] = {ys[k].x, ys[k].y, ys[k].z, ys[k].w};
            for (int i = 0; COMBINE && i < 4; i++) y[i] = b[i] != 0 ? b[i] * y[i] : 0;
            for (int j = 0; j < COUNT; j++) {
                const float x[4] = {xs[k][j].x, xs[k][j].y, xs[k][j].z, xs[k][j].w};
                for (int i = 0; i < 4; i++)
                    if constexpr (COMBINE)
                        y[i] += a[j][i] * x[i];
                    else
                        recent[j][i] += x[i] * y[i];
            }
            for (int i = 0; COMBINE && i < 4; i++) recent[0][i] += y[i] * y[i];
            if (COMBINE) store(work.y, first + k * stride, length, y);
        }
        for (int i = 0; i < 4 * RESULTS; i++) total[i / 4][i % 4] += recent[i / 4][i % 4];
    }
    if (!work.partial) return;
#pragma unroll
    for (int j = 0; j < RESULTS; j++) {
        double *partial =
            work.partial + ((j * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * SEGMENT;
        for (int i = 0; i < 4; i++) totals[4 * threadIdx.x + i] = total[j][i];
        fold(totals, SEGMENT, work.width);
        for (int i = threadIdx.x; i < min(work.width, SEGMENT); i += THREADS)
            partial[i] = totals[i];
        __syncthreads();
    }
}

/* A block for each column (its x) of each result (its y). */
__global__ void sum_partials(const double *partial, dim3 blocks, int width, double *sums) {
    __shared__ double totals[THREADS];
    double total = 0;
    for (unsigned segment = 0; segment < blocks.y; segment++) {
        const int64_t position = tlrs_wrap((int64_t)blockIdx.x - segment * SEGMENT, width);
        for (unsigned block = threadIdx.x; position < SEGMENT && block < blocks.x; block += THREADS)
            total += partial[((blockIdx.y * blocks.y + segment) * blocks.x + block) * SEGMENT +
                             position];
    }
    totals[threadIdx.x] = total;
    fold(totals, THREADS, 1);
    if (threadIdx.x == 0) sums[blockIdx.y * width + blockIdx.x] = totals[0];
}

template <bool COMBINE>
void run_sweep(tlrs_device *device, cudaStream_t stream, sweep work, double *sums) {
    void (*const kernels[TLRS_MOST_ARRAYS])(sweep) = {
        sweep_runs<COMBINE, 1>, sweep_runs<COMBINE, 2>, sweep_runs<COMBINE, 3>,
        sweep_runs<COMBINE, 4>};
    const tlrs_gpu *gpu = tlrs_gpu_of(device);
    const int period = std::lcm(work.width, 4), results = COMBINE ? 1 : work.x.count;
    work.run = period <= SEGMENT ? SEGMENT / period * period : period;
    work.partial = sums ? gpu->partial_sums : nullptr;
    const int64_t segments = tlrs_ceil_div(work.run, SEGMENT);
    const int64_t most = tlrs_min(TLRS_PARTIAL_SUMS / SEGMENT / results,
                                  (work.x.count == 1 ? 4 : 2) * gpu->processors) /
                         segments;
    const dim3 grid((unsigned)tlrs_max(1, tlrs_min(most, tlrs_ceil_div(work.length, 4 * work.run))),
                    (unsigned)segments);
    tlrs_launch_on(device, stream, kernels[work.x.count - 1], grid, THREADS, 0, work);
    if (sums)
        tlrs_launch_on(device, stream, sum_partials, dim3(work.width, results), THREADS, 0,
                       work.partial, grid, work.width, sums);
}

/* One array is [long][middle][short] and the other [short][middle][long]. A tile spans 32 of the
 * long axis and 32 of the other two together, so it is full even if the short axis is 1. */
struct turn {
    int64_t longs, middles, shorts, short_pitch, long_pitch;
    const float *from;
    float *to;
};

template <bool FROM_SHORT> __global__ void __launch_bounds__(THREADS) turn_tiles(turn work) {
    constexpr int ROWS = THREADS / 32;
    __shared__ float tile[32][33];
    __shared__ int64_t starts[2][32]; /* of the tile's pairs, in the long and in the short array */
    const int64_t first_pair = 32 * (int64_t)blockIdx.x;
    const int pairs = (int)min((int64_t)32, work.middles * work.shorts - first_pair);
    if (threadIdx.y == 0) {
        const int64_t j = (first_pair + threadIdx.x) / work.shorts,
                      k = first_pair + threadIdx.x - j * work.shorts;
        starts[0][threadIdx.x] = (k * work.middles + j) * work.long_pitch;
        starts[1][threadIdx.x] = j * work.short_pitch + k;
    }
    __syncthreads();
    for (int64_t first_long = 32 * blockIdx.y; first_long < work.longs;
         first_long += 32 * gridDim.y)
#pragma unroll
        for (int writing = 0; writing < 2; writing++) {
            const bool on_short = FROM_SHORT != (writing == 1);
#pragma unroll
            for (int first_row = 0; first_row < 32; first_row += ROWS) {
                const int row = first_row + threadIdx.y, across = on_short ? threadIdx.x : row,
                          along = on_short ? row : threadIdx.x;
                const int64_t i = first_long + along,
                              at = starts[on_short][across] +
                                   (on_short ? i * work.middles * work.short_pitch : i);
                const bool inside = across < pairs && i < work.longs;
                if (!writing) tile[along][across] = inside ? __ldg(work.from + at) : 0;
                if (writing && inside) work.to[at] = tile[along][across];
            }
            __syncthreads();
        }
}

} // namespace

void tlrs_cuda_combine(tlrs_device *device, int64_t rows, int64_t width, const double *a,
                       tlrs_arrays x, const double *b, float *y, double *energy) {
    run_sweep<true>(device, tlrs_stream(device),
                    {rows * width, (int)width, 0, x, y, y, a, b, nullptr}, energy);
}

void tlrs_cuda_dot(tlrs_device *device, int64_t rows, int64_t width, tlrs_arrays x, const float *y,
                   double *sums) {
    run_sweep<false>(device, tlrs_stream(device),
                     {rows * width, (int)width, 0, x, y, nullptr, nullptr, nullptr, nullptr}, sums);
}

void tlrs_cuda_energy_beside(tlrs_device *device, int64_t rows, int64_t width, const float *x,
                             double *energy) {
    tlrs_gpu *gpu = tlrs_gpu_of(device);
    tlrs_cuda_ok(device, cudaEventRecord(gpu->forked, gpu->stream));
    tlrs_cuda_ok(device, cudaStreamWaitEvent(gpu->beside, gpu->forked));
    gpu->has_forked = true;
    run_sweep<false>(device, gpu->beside,
                     {rows * width, (int)width, 0, {1, {x}}, x, nullptr, nullptr, nullptr, nullptr},
                     energy);
}

void tlrs_cuda_swap_axes(tlrs_device *device, const int64_t shape[3], const float *from,
                         int64_t from_pitch, float *to, int64_t to_pitch) {
    const bool from_short = shape[2] <= shape[0];
    const turn work = from_short
                          ? turn{shape[0], shape[1], shape[2], from_pitch, to_pitch, from, to}
                          : turn{shape[2], shape[1], shape[0], to_pitch, from_pitch, from, to};
    const dim3 grid((unsigned)tlrs_ceil_div(work.middles * work.shorts, 32),
                    (unsigned)tlrs_min(1024, tlrs_ceil_div(work.longs, 128)));
    tlrs_launch(device, from_short ? turn_tiles<true> : turn_tiles<false>, grid, dim3(32, 8), 0,
                work);
}
