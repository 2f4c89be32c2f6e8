/* The pruned transform on the tensor cores, with each float as two TF32 values. As on the CPU, a
 * span is folded about its middle, so that its even part meets only cosines and its odd part only
 * sines. A block takes 128 signals and one tile of the outputs. Its threads read, fold and split
 * their own inputs in registers, so the signals may lie in any order. */
#include "backend/cuda/hopper/warpgroup.cuh"
#include "backend/cuda/runtime.cuh"

extern "C" {
#include "backend/fft.h"
}

#include <type_traits>

namespace {

using namespace hopper;

constexpr int THREADS = 256, SIGNALS = 128, TILE = 160, STEP = 8;
constexpr int STAGES = 6, BEHIND = 2; /* A stage is filled again so many steps after its use. */
constexpr int AHEAD = 3;              /* steps whose inputs are under way */
constexpr int64_t LEAST_SIDE = 64;    /* With fewer bins' parts or samples, fp32 is as fast. */
/* The tensor cores truncate their sums, which keep to this error over that many inputs. */
constexpr double ERROR = 1e-5;
constexpr int64_t MOST_INPUTS = 1024;

/* One step of a table, as the tensor cores read it. */
struct slab {
    float values[2][2][2][TILE][4]; /* [even, odd][term][run][output] */
};

struct pipeline {
    slab stages[STAGES];
    barrier filled[STAGES], emptied[STAGES];
};

struct launch {
    const slab *table; /* [tile][step] */
    int table_steps, tiles;
    const float4 *turns; /* by bin, the rows of the matrix from (even, odd) to (real, imaginary) */
    int bins, samples;
    int64_t signals;
    int64_t width, gathers; /* A width of 0 has time first. */
    float *time, *spectrum;
};

/* A signal's samples, in pairs at one lag from the middle. */
struct in_time {
    float *late, *early;
    int64_t pitch;
    int count, first_pair;

    __device__ in_time(const launch &work, int64_t signal) {
        const int64_t width = work.width, column = width ? signal % width : 0;
        const bool present = signal < work.signals && (!width || column < work.gathers);
        float *first =
            work.time +
            (width ? (column * (work.signals / width) + signal / width) * work.samples : signal);
        pitch = width ? 1 : work.signals;
        late = first + work.samples / 2 * pitch;
        early = first + (work.samples - 1) / 2 * pitch;
        count = present ? (work.samples + 1) / 2 : 0;
        first_pair = work.samples % 2;
    }
    __device__ float2 load(int lag) const {
        return {lag < count ? __ldg(late + lag * pitch) : 0,
                lag < count && lag >= first_pair ? __ldg(early - lag * pitch) : 0};
    }
    __device__ static float2 to_parts(const launch &, int, float2 pair) {
        return {pair.x + pair.y, pair.x - pair.y};
    }
    __device__ void store(const launch &, int lag, float2 parts) const {
        if (lag < count) late[lag * pitch] = parts.x + parts.y;
        if (lag < count && lag >= first_pair) early[-lag * pitch] = parts.x - parts.y;
    }
};

/* A signal's bins. */
struct in_bins {
    float *real;
    int64_t pitch;
    int count;

    __device__ in_bins(const launch &work, int64_t signal)
        : real(work.spectrum + signal), pitch(work.signals),
          count(signal < work.signals ? work.bins : 0) {
    }
    __device__ float2 load(int bin) const {
        const float *from = real + 2 * bin * pitch;
        return bin < count ? float2{__ldg(from), __ldg(from + pitch)} : float2{};
    }
    __device__ static float2 to_parts(const launch &work, int bin, float2 value) {
        const float4 turn = __ldg(work.turns + min(bin, work.bins - 1));
        return {turn.x * value.x + turn.z * value.y, turn.y * value.x + turn.w * value.y};
    }
    __device__ void store(const launch &work, int bin, float2 parts) const {
        const float4 turn = __ldg(work.turns + min(bin, work.bins - 1));
        if (bin >= count) return;
        real[2 * bin * pitch] = turn.x * parts.x + turn.y * parts.y;
        real[(2 * bin + 1) * pitch] = turn.z * parts.x + turn.w * parts.y;
    }
};

__device__ float leading_term(float value) {
    return __uint_as_float((__float_as_uint(value) + 0x1000) & ~0x1fffU);
}

__device__ void multiply_step(float (&sums)[2][TILE / 2], const float2 (&parts)[4],
                              const slab &table) {
    float terms[2][2][4];
    for (int i = 0; i < 8; i++) {
        const float value = i / 4 ? parts[i % 4].y : parts[i % 4].x;
        terms[i / 4][0][i % 4] = leading_term(value);
        terms[i / 4][1][i % 4] = value - leading_term(value);
    }
#pragma unroll
    for (int i = 0; i < 16; i++) asm volatile("" : "+f"(terms[i / 8][i / 4 % 2][i % 4]));
    begin_products(sums);
#pragma unroll
    for (int i = 0; i < 6; i++) {
        const int part = i % 2, pass = i / 2;
        start_tf32_product(sums[part], terms[part][pass == 0],
                           describe(shared_address(table.values[part][pass == 1]), 16 * TILE, 128));
    }
    finish_products(sums);
}

/* The place in its tile of a thread's sum i. */
__device__ int output_of(int i) {
    return i / 4 * 8 + i % 2 * 4 + threadIdx.x % 4;
}

/* Each warp turns its sums in shared memory, since a thread's own would fill half a sector of a
 * trace. */
__device__ void store_along_traces(const in_time (&to)[2], int first_lag,
                                   const float (&sums)[2][TILE / 2], char *shared) {
    using tile = float[16][TILE + 4];
    static_assert(THREADS / 32 * sizeof(tile) <= STAGES * sizeof(slab));
    tile &rows = reinterpret_cast<tile *>(shared)[threadIdx.x / 32];
    const int lane = threadIdx.x % 32;
    __syncthreads();
#pragma unroll 1
    for (int way = 1; way >= -1; way -= 2) {
#pragma unroll
        for (int i = 0; i < TILE / 2; i++)
            rows[i / 2 % 2 * 8 + lane / 4][output_of(i)] = sums[0][i] + (float)way * sums[1][i];
        __syncwarp();
#pragma unroll
        for (int row = 0; row < 16; row++) {
            const in_time &own = to[row / 8];
            float *middle =
                (float *)__shfl_sync(~0U, (uintptr_t)(way > 0 ? own.late : own.early), row % 8 * 4);
            const int count = __shfl_sync(~0U, own.count, row % 8 * 4);
#pragma unroll
            for (int i = 0; i < TILE; i += 32) {
                const int lag = first_lag + i + lane;
                if (lag < count && (way > 0 || lag >= own.first_pair))
                    middle[way * lag] = rows[row][i + lane];
            }
        }
        __syncwarp();
    }
}

/* A thread has two signals that are eight apart, and of every eight inputs or outputs two that are
 * four apart. */
template <class From, class To>
__global__ void __launch_bounds__(THREADS, 1)
    transform(const __grid_constant__ launch work, int steps) {
    extern __shared__ __align__(128) char shared[];
    auto &pipe = *reinterpret_cast<pipeline *>(shared);
    const int tile = blockIdx.x % work.tiles, own = threadIdx.x % 4;
    const int64_t signal =
        (int64_t)(blockIdx.x / work.tiles) * SIGNALS + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    const auto fetch = [&](int step) {
        barrier &filled = pipe.filled[step % STAGES];
        filled.expect(sizeof(slab));
        filled.copy(pipe.stages + step % STAGES, work.table + tile * work.table_steps + step,
                    sizeof(slab));
    };
    for (int stage = 0; threadIdx.x == 0 && stage < min(steps, STAGES); stage++) {
        pipe.filled[stage].start(1);
        pipe.emptied[stage].start(THREADS / 32);
        fetch(stage);
    }
    const From from[2] = {{work, signal}, {work, signal + 8}};
    float2 waiting[AHEAD][4];
    float sums[2][TILE / 2] = {};
#pragma unroll
    for (int i = 0; i < 4 * AHEAD; i++) waiting[i / 4][i % 4] = from[i % 2].load(i / 2 * 4 + own);
    __syncthreads();
#pragma unroll 1
    for (int first = 0; first < steps; first += AHEAD)
#pragma unroll
        for (int k = 0; k < AHEAD; k++) {
            const int step = first + k, spent = step - BEHIND;
            if (step >= steps) break;
            float2 parts[4];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const int input = step * STEP + i / 2 * 4 + own;
                parts[i] = From::to_parts(work, input, waiting[k][i]);
                waiting[k][i] = from[i % 2].load(input + AHEAD * STEP);
            }
            if (threadIdx.x == 0 && spent >= 0 && spent + STAGES < steps) {
                pipe.emptied[spent % STAGES].wait(spent / STAGES % 2);
                fetch(spent + STAGES);
            }
            pipe.filled[step % STAGES].wait(step / STAGES % 2);
            __syncwarp();
            multiply_step(sums, parts, pipe.stages[step % STAGES]);
            if (threadIdx.x % 32 == 0) pipe.emptied[step % STAGES].arrive();
        }
    const To to[2] = {{work, signal}, {work, signal + 8}};
    if constexpr (std::is_same_v<To, in_time>)
        if (work.width) return store_along_traces(to, tile * TILE, sums, shared);
#pragma unroll
    for (int i = 0; i < TILE / 2; i++)
        to[i / 2 % 2].store(work, tile * TILE + output_of(i), {sums[0][i], sums[1][i]});
}

/* The cosine and the sine of a bin's phase after so many half samples. */
__device__ double2 phase_at(int64_t half_samples, int64_t bin, int64_t length) {
    double2 phase;
    sincospi((double)(half_samples * bin % (2 * length)) / (double)length, &phase.y, &phase.x);
    return phase;
}

/* The grid is steps by tiles, with a thread for each output. */
__global__ void fill_table(slab *table, const tlrs_fft_bin *bins, int bin_count, int64_t length,
                           bool to_time, bool odd) {
    const int column = threadIdx.x,
              output = blockIdx.y * TILE + column / 8 * 8 + column % 2 * 4 + column % 8 / 2;
    slab &own = table[blockIdx.y * gridDim.x + blockIdx.x];
    for (int k = 0; k < STEP; k++) {
        const int input = blockIdx.x * STEP + k, bin = to_time ? input : output,
                  lag = to_time ? output : input;
        const double2 phase =
            bin < bin_count ? phase_at(2 * lag + !odd, bins[bin].bin, length) : double2{};
        for (int part = 0; part < 2; part++) {
            const double value = part ? phase.y : phase.x;
            const float leading = leading_term((float)value);
            own.values[part][0][k / 4][column][k % 4] = leading;
            own.values[part][1][k / 4][column][k % 4] = leading_term((float)(value - leading));
        }
    }
}

__global__ void fill_turns(float4 *turns, const tlrs_fft_bin *bins, int bin_count, int64_t length,
                           int64_t twice_the_middle, double gain) {
    const int k = blockIdx.x * blockDim.x + threadIdx.x;
    if (k >= bin_count) return;
    const double2 phase = phase_at(twice_the_middle, bins[k].bin, length);
    const double real = gain * bins[k].gain[0], imaginary = gain * bins[k].gain[1];
    turns[k] = {(float)(real * phase.x), (float)(-real * phase.y), (float)(-imaginary * phase.y),
                (float)(-imaginary * phase.x)};
}

struct workspace {
    const tlrs_fft_bin *bins;
    float4 *turns;
    slab *tables[2][2]; /* [to time][odd span] */
};

/* The steps and the tiles of a span. */
dim3 shape_of(const tlrs_fft *fft, int64_t samples, bool to_time) {
    const int64_t lags = (samples + 1) / 2;
    return {(unsigned)tlrs_ceil_div(to_time ? fft->bin_count : lags, STEP),
            (unsigned)tlrs_ceil_div(to_time ? lags : fft->bin_count, TILE)};
}

auto kernel_for(bool to_time) {
    return to_time ? transform<in_bins, in_time> : transform<in_time, in_bins>;
}

void run(const tlrs_fft *fft, const tlrs_gather_pass *pass) {
    const workspace *space = static_cast<workspace *>(fft->state);
    const tlrs_span span = pass->samples;
    const dim3 shape = shape_of(fft, span.count, pass->to_time);
    const launch work = {space->tables[pass->to_time][span.count % 2],
                         (int)shape_of(fft, fft->most_samples, pass->to_time).x,
                         (int)shape.y,
                         space->turns,
                         (int)fft->bin_count,
                         (int)span.count,
                         fft->signals,
                         pass->width,
                         pass->gathers,
                         pass->to_time ? pass->to : const_cast<float *>(pass->from),
                         pass->to_time ? const_cast<float *>(pass->from) : pass->to};
    tlrs_launch(fft->device, fill_turns, (unsigned)tlrs_ceil_div(work.bins, 32), 32, 0,
                space->turns, space->bins, work.bins, fft->length, 2 * span.first + span.count - 1,
                pass->gain);
    tlrs_launch(fft->device, kernel_for(pass->to_time),
                (unsigned)tlrs_ceil_div(fft->signals, SIGNALS) * shape.y, THREADS, sizeof(pipeline),
                work, (int)shape.x);
}

template <bool TO_TIME>
void run_time_first(const tlrs_fft *fft, tlrs_span samples, const float *from, float *to) {
    const tlrs_gather_pass pass = {samples, TO_TIME, 0, 0, 1, from, to};
    run(fft, &pass);
}

} // namespace

tlrs_status tlrs_cuda_folded_dft_make(tlrs_pool *pool, tlrs_fft *fft, tlrs_error *err) {
    tlrs_device *device = fft->device;
    if (tlrs_gpu_of(device)->capability != 90 || fft->accuracy < ERROR ||
        fft->accuracy >= TLRS_HALF_ERROR ||
        tlrs_min(2 * fft->bin_count, fft->most_samples) < LEAST_SIDE ||
        tlrs_max(fft->bin_count, fft->most_samples / 2) > MOST_INPUTS * fft->accuracy / ERROR)
        return TLRS_OK;
    workspace *space;
    TLRS_ALLOC(pool, space, 1, err);
    TLRS_DEVICE_ALLOC(pool, device, space->turns, fft->bin_count, err);
    space->bins = static_cast<tlrs_fft_bin *>(tlrs_device_clone(
        pool, device, fft->bins, fft->bin_count * (int64_t)sizeof *fft->bins, err));
    if (!space->bins) return TLRS_ENOMEM;
    for (const bool to_time : {false, true}) {
        const dim3 shape = shape_of(fft, fft->most_samples, to_time);
        for (const bool odd : {false, true}) {
            slab *&table = space->tables[to_time][odd];
            TLRS_DEVICE_ALLOC(pool, device, table, (int64_t)shape.x * shape.y, err);
            if (!pool->count)
                tlrs_launch(device, fill_table, shape, TILE, 0, table, space->bins,
                            (int)fft->bin_count, fft->length, to_time, odd);
        }
        tlrs_cuda_ok(device, cudaFuncSetAttribute(kernel_for(to_time),
                                                  cudaFuncAttributeMaxDynamicSharedMemorySize,
                                                  sizeof(pipeline)));
    }
    fft->to_spectrum = run_time_first<false>;
    fft->to_time = run_time_first<true>;
    fft->convert_gathers = run;
    fft->state = space;
    return TLRS_OK;
}
