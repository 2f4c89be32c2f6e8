/* A window in time, applied to spectra in one pass on the tensor cores. A window that is even keeps
 * the real parts apart from the imaginary ones, and needs only the samples from t = 0 on.
 *
 * A warp holds one part of all bins of 16 signals in its registers. It makes 16 samples at a time,
 * weighs them, and adds them to the result, until all of its windows have closed. */
#include "backend/cuda/tensor_tile.cuh"

extern "C" {
#include "backend/fft.h"
}

namespace {

constexpr int STEP = 16, MOST_BINS = 256;
constexpr int INPUT_EXPONENT = 7; /* A sum over the most bins then stays within fp16. */

struct launch {
    const uint4 *table; /* fp16, [part][sample][pitch], without the largest of the bins' gains */
    int table_samples, bins, reach;
    int64_t signals;
    tlrs_window_tables window;
    float gain;
    const float *x, *add;
    float *y;
};

/* In fp16 values. An odd number of 16 bytes keeps the reads free of conflicts. */
constexpr __host__ __device__ int pitch_for(int bins) {
    return bins + 8;
}

constexpr __host__ __device__ int threads_for(int bins) {
    return bins <= 160 ? 384 : 256;
}

template <bool TRANSPOSED> __device__ void load_squares(uint32_t (&squares)[4], uint32_t address) {
    if constexpr (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(squares[0]), "=r"(squares[1]), "=r"(squares[2]), "=r"(squares[3])
                     : "r"(address));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(squares[0]), "=r"(squares[1]), "=r"(squares[2]), "=r"(squares[3])
                     : "r"(address));
}

/* In memory, a thread has two neighbouring signals, and two bins out of every eight. */
struct walk {
    const float *at;
    int64_t pitch;
    int bins; /* from the thread's first on */

    /* Calls must come in order of i. */
    __device__ float2 *next(int i) {
        const float *own = at;
        at += i % 2 ? 7 * pitch : pitch;
        return reinterpret_cast<float2 *>(const_cast<float *>(own));
    }
    __device__ bool has(int i) const {
        return i / 2 * 8 + i % 2 < bins;
    }
    __device__ float2 load(int i) {
        const float2 *own = next(i);
        return has(i) ? __ldcs(own) : float2{};
    }
};

/* Gives the factor that the rounded values lack. */
template <int BINS> __device__ float2 load_spectra(walk from, uint32_t (&rounded)[BINS / STEP][4]) {
    float2 values[BINS / 4], peak = {};
#pragma unroll
    for (int i = 0; i < BINS / 4; i++) values[i] = from.load(i);
#pragma unroll
    for (float2 value : values)
        peak = {fmaxf(peak.x, fabsf(value.x)), fmaxf(peak.y, fabsf(value.y))};
    for (int apart = 8; apart < 32; apart *= 2)
        peak = {fmaxf(peak.x, __shfl_xor_sync(~0U, peak.x, apart)),
                fmaxf(peak.y, __shfl_xor_sync(~0U, peak.y, apart))};
    const float2 gain = {tensor::gain_for(peak.x, INPUT_EXPONENT),
                         tensor::gain_for(peak.y, INPUT_EXPONENT)};
#pragma unroll
    for (int i = 0; i < BINS / 4; i += 2) {
        rounded[i / 4][i % 4] = tensor::to_fragment_order(
            tensor::to_word({gain.x * values[i].x, gain.x * values[i + 1].x}));
        rounded[i / 4][i % 4 + 1] = tensor::to_fragment_order(
            tensor::to_word({gain.y * values[i].y, gain.y * values[i + 1].y}));
    }
    return {tensor::inverse_gain_for(peak.x, INPUT_EXPONENT),
            tensor::inverse_gain_for(peak.y, INPUT_EXPONENT)};
}

/* Sample 0 counts half, as all others also stand for their mirror image. */
__device__ void weigh(const launch &work, float2 edge, int first, bool is_open,
                      float (&samples)[2][4]) {
    if (first == 0 && threadIdx.x % 4 == 0) samples[0][0] /= 2, samples[0][2] /= 2;
    if (is_open) return;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int t = first + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
        const float weight =
            tlrs_window_at(i & 2 ? edge.y : edge.x, work.window.steepness, (float)t);
        samples[i / 4][i % 4] *= t <= work.reach ? weight : 0;
    }
}

template <int BINS>
__device__ void window_signals(const launch &work, uint32_t table, int64_t signal) {
    const bool present = signal < work.signals;
    const int own_bin = threadIdx.x % 32 / 8 * 2, bins = present ? work.bins - own_bin : 0;
    const int64_t pitch = 2 * work.signals,
                  first = own_bin * pitch + blockIdx.y * work.signals + signal;
    float2 edge = present ? *reinterpret_cast<const float2 *>(work.window.edge + signal) : float2{};
    uint32_t spectra[BINS / STEP][4], squares[4];
    const float2 unscale = load_spectra<BINS>({work.x + first, pitch, bins}, spectra);
    edge = {tensor::to_fragment_order(edge.x), tensor::to_fragment_order(edge.y)};
    float sums[BINS / 8][4] = {};
#pragma unroll 1
    for (int t = 0; t <= work.reach && __any_sync(~0U, (float)t < fmaxf(edge.x, edge.y));
         t += STEP, table += 2 * STEP * pitch_for(BINS)) {
        float samples[2][4] = {}, more[2][4] = {};
#pragma unroll
        for (int k = 0; k < BINS / STEP; k++) {
            load_squares<false>(squares, table + 2 * STEP * k);
            tensor::mma(k % 2 ? more[0] : samples[0], spectra[k], squares[0], squares[1]);
            tensor::mma(k % 2 ? more[1] : samples[1], spectra[k], squares[2], squares[3]);
        }
        for (int i = 0; i < 8; i++) samples[i / 4][i % 4] += more[i / 4][i % 4];
        const float left = fminf(edge.x, edge.y) - (float)(t + STEP - 1);
        weigh(work, edge, t,
              __all_sync(~0U, t + STEP - 1 <= work.reach && left * work.window.steepness >= 1),
              samples);
        uint32_t weighed[4];
        for (int i = 0; i < 4; i++)
            weighed[i] =
                tensor::to_word({samples[i / 2][i % 2 * 2], samples[i / 2][i % 2 * 2 + 1]});
#pragma unroll
        for (int k = 0; k < BINS / STEP; k++) {
            load_squares<true>(squares, table + 2 * STEP * k);
            tensor::mma(sums[2 * k], weighed, squares[0], squares[2]);
            tensor::mma(sums[2 * k + 1], weighed, squares[1], squares[3]);
        }
    }
    walk add = {work.add + first, pitch, work.add ? bins : 0}, to = {work.y + first, pitch, bins};
    float2 added[BINS / 8];
#pragma unroll
    for (int i = 0; i < BINS / 4; i++) {
#pragma unroll
        for (int j = 0; j < BINS / 8; j++)
            if (i % (BINS / 8) == 0) added[j] = add.load(i + j);
        const float2 result = {work.gain * tensor::to_memory_order(sums[i / 2][i % 2]) * unscale.x +
                                   added[i % (BINS / 8)].x,
                               work.gain * tensor::to_memory_order(sums[i / 2][2 + i % 2]) *
                                       unscale.y +
                                   added[i % (BINS / 8)].y};
        float2 *place = to.next(i);
        if (to.has(i)) __stwb(place, result);
    }
}

/* The block's y is the part. */
template <int BINS>
__global__ void __launch_bounds__(threads_for(BINS), 1) window_spectra(const launch work) {
    extern __shared__ uint4 table[];
    constexpr int ROW = pitch_for(BINS) / 8, SIGNALS = threads_for(BINS) / 2;
    for (int i = threadIdx.x; i < (work.reach / STEP + 1) * STEP * ROW; i += blockDim.x)
        table[i] = work.table[blockIdx.y * work.table_samples * ROW + i];
    __syncthreads();
    const int lane = threadIdx.x % 32;
    const uint32_t own =
        (uint32_t)__cvta_generic_to_shared(table + (lane / 16 * 8 + lane % 8) * ROW + lane / 8 % 2);
    for (int64_t first = (int64_t)blockIdx.x * SIGNALS; first < work.signals;
         first += gridDim.x * SIGNALS)
        window_signals<BINS>(work, own, first + threadIdx.x / 32 * 16 + lane % 8 * 2);
}

struct workspace {
    launch base;
    int padded_bins;
    void (*body)(launch);
};

int bytes_for(int padded_bins, int samples) {
    return samples * pitch_for(padded_bins) * (int)sizeof(__half);
}

void apply(const tlrs_fft *fft, const tlrs_window_pass *pass) {
    const workspace *space = static_cast<workspace *>(fft->window_state);
    launch work = space->base;
    work.reach = (int)pass->reach;
    work.window = pass->window;
    work.gain *= pass->gain;
    work.x = pass->x, work.add = pass->add, work.y = pass->y;
    tlrs_launch(fft->device, space->body, dim3((tlrs_gpu_of(fft->device)->processors + 1) / 2, 2),
                threads_for(space->padded_bins),
                bytes_for(space->padded_bins, (work.reach / STEP + 1) * STEP), work);
}

tlrs_status fill_table(tlrs_pool *pool, tlrs_pool *scratch, const tlrs_fft *fft, workspace *space,
                       tlrs_error *err) {
    const int samples = space->base.table_samples, pitch = pitch_for(space->padded_bins);
    __half *table;
    float largest = 0;
    TLRS_ALLOC(scratch, table, 2 * samples * pitch, err);
    for (int64_t k = 0; k < fft->bin_count; k++) largest = fmaxf(largest, fft->bins[k].gain[0]);
    for (int64_t t = 0; !pool->count && t < samples; t++)
        for (int64_t k = 0; k < fft->bin_count; k++) {
            const tlrs_fft_bin bin = fft->bins[k];
            const double phase =
                2 * M_PI * (double)(t * bin.bin % fft->length) / (double)fft->length;
            table[t * pitch + k] = __double2half(bin.gain[0] / largest * cos(phase));
            table[(samples + t) * pitch + k] = __double2half(bin.gain[1] / largest * sin(phase));
        }
    space->base.gain = 2 * largest * largest;
    space->base.table = static_cast<uint4 *>(tlrs_device_clone(
        pool, fft->device, table, 2 * bytes_for(space->padded_bins, samples), err));
    return space->base.table ? TLRS_OK : TLRS_ENOMEM;
}

} // namespace

tlrs_status tlrs_cuda_band_window_make(tlrs_pool *pool, tlrs_fft *fft, tlrs_error *err) {
    if (fft->accuracy < TLRS_HALF_ERROR || fft->bin_count > MOST_BINS || fft->signals % 2)
        return TLRS_OK;
    workspace *space;
    tlrs_pool scratch = {};
    TLRS_ALLOC(pool, space, 1, err);
    const int bins = space->padded_bins = fft->bin_count <= 96    ? 96
                                          : fft->bin_count <= 160 ? 160
                                                                  : MOST_BINS,
              shared_bytes = (int)tlrs_gpu_of(fft->device)->shared_bytes;
    space->body = bins == 96    ? window_spectra<96>
                  : bins == 160 ? window_spectra<160>
                                : window_spectra<MOST_BINS>;
    space->base.table_samples =
        STEP * (int)tlrs_min(shared_bytes / bytes_for(bins, STEP), fft->length / 2 / STEP + 1);
    space->base.bins = (int)fft->bin_count;
    space->base.signals = fft->signals;
    tlrs_cuda_ok(fft->device,
                 cudaFuncSetAttribute(space->body, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      shared_bytes));
    fft->window = apply;
    fft->window_reach = space->base.table_samples - 1;
    fft->window_state = space;
    return tlrs_pool_finish(&scratch, fill_table(pool, &scratch, fft, space, err));
}
