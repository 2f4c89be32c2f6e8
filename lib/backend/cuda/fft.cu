/* cuFFT on a chunk of the signals at a time, which keep their order: the signal is the fast axis.
 */
#include "backend/cuda/runtime.cuh"

extern "C" {
#include "backend/fft.h"
}

#include <cufft.h>

#define CUFFT(device, ...) TLRS_CUDA_CALL(device, "cufft", CUFFT_VER_MAJOR, __VA_ARGS__)

namespace {

constexpr int THREADS = 256, MOST_ROWS = 4096;
constexpr int64_t CHUNK_VALUES = 1 << 22;

struct chunk {
    int64_t length, signals, bin_count, size; /* size is the signals in a chunk */
    const tlrs_fft_bin *bins;
    float *traces;
    float2 *spectra;
    int64_t first; /* signal */
    tlrs_span samples;
};

struct workspace {
    tlrs_device *device;
    chunk shape;
    cufftHandle plans[2];
    int plan_count;
};

template <bool FORWARD> __global__ void move_samples(chunk work, float *time) {
    const int64_t line = blockIdx.x * THREADS + threadIdx.x, signal = work.first + line;
    for (int64_t i = blockIdx.y; line < work.size && i < work.length; i += gridDim.y) {
        float *slot =
                  work.traces + tlrs_wrap(work.samples.first + i, work.length) * work.size + line,
              sum = 0;
        for (int64_t sample = i; signal < work.signals && sample < work.samples.count;
             sample += work.length)
            if (FORWARD)
                sum += time[sample * work.signals + signal];
            else
                time[sample * work.signals + signal] = *slot;
        if (FORWARD) *slot = sum;
    }
}

template <bool FORWARD> __global__ void move_bins(chunk work, float *spectrum) {
    const int64_t line = blockIdx.x * THREADS + threadIdx.x, signal = work.first + line;
    for (int64_t i = blockIdx.y; line < work.size && signal < work.signals && i < work.bin_count;
         i += gridDim.y) {
        const tlrs_fft_bin bin = work.bins[i];
        float2 *slot = work.spectra + bin.bin * work.size + line;
        float *real = spectrum + 2 * i * work.signals + signal, *imaginary = real + work.signals;
        const float mirrored = bin.gain[1] == 0 ? 1 : 0.5F; /* cuFFT adds the mirror bin */
        if (FORWARD)
            *real = bin.gain[0] * slot->x, *imaginary = bin.gain[1] * slot->y;
        else
            *slot = {mirrored * bin.gain[0] * *real, mirrored * bin.gain[1] * *imaginary};
    }
}

dim3 grid_for(const chunk &work, int64_t rows) {
    return dim3((unsigned)tlrs_ceil_div(work.size, THREADS), (unsigned)tlrs_min(rows, MOST_ROWS));
}

void to_spectrum(const tlrs_fft *fft, tlrs_span samples, const float *time, float *spectrum) {
    const workspace *space = static_cast<workspace *>(fft->state);
    chunk work = space->shape;
    for (work.samples = samples; work.first < work.signals; work.first += work.size) {
        tlrs_launch(fft->device, move_samples<true>, grid_for(work, work.length), THREADS, 0, work,
                    const_cast<float *>(time));
        CUFFT(fft->device, cufftExecR2C, space->plans[0], work.traces, work.spectra);
        tlrs_launch(fft->device, move_bins<true>, grid_for(work, work.bin_count), THREADS, 0, work,
                    spectrum);
    }
}

void to_time(const tlrs_fft *fft, tlrs_span samples, const float *spectrum, float *time) {
    const workspace *space = static_cast<workspace *>(fft->state);
    chunk work = space->shape;
    for (work.samples = samples; work.first < work.signals; work.first += work.size) {
        fft->device->ops->zero(fft->device, work.spectra,
                               (work.length / 2 + 1) * work.size * (int64_t)sizeof(float2));
        tlrs_launch(fft->device, move_bins<false>, grid_for(work, work.bin_count), THREADS, 0, work,
                    const_cast<float *>(spectrum));
        CUFFT(fft->device, cufftExecC2R, space->plans[1], work.spectra, work.traces);
        tlrs_launch(fft->device, move_samples<false>, grid_for(work, work.length), THREADS, 0, work,
                    time);
    }
}

void destroy_plans(void *state) {
    workspace *space = static_cast<workspace *>(state);
    for (int i = 0; i < space->plan_count; i++) CUFFT(space->device, cufftDestroy, space->plans[i]);
}

} // namespace

tlrs_status tlrs_cufft_make(tlrs_pool *pool, tlrs_fft *fft, tlrs_error *err) {
    tlrs_device *device = fft->device;
    workspace *space;
    TLRS_ALLOC(pool, space, 1, err);
    space->device = device;
    chunk &shape = space->shape;
    shape.length = fft->length;
    shape.signals = fft->signals;
    shape.bin_count = fft->bin_count;
    shape.size = tlrs_ceil_div(fft->signals, tlrs_ceil_div(fft->signals * fft->length,
                                                           tlrs_max(CHUNK_VALUES, fft->length)));
    shape.bins = static_cast<tlrs_fft_bin *>(tlrs_device_clone(
        pool, device, fft->bins, fft->bin_count * (int64_t)sizeof *fft->bins, err));
    if (!shape.bins) return TLRS_ENOMEM;
    TLRS_DEVICE_ALLOC(pool, device, shape.traces, fft->length * shape.size, err);
    TLRS_DEVICE_ALLOC(pool, device, shape.spectra, (fft->length / 2 + 1) * shape.size, err);
    if (pool->count) /* The two plans take about as much again. */
        return tlrs_pool_count(pool, TLRS_DEVICE_MEMORY, 8.0 * fft->length * shape.size, err)
                   ? TLRS_OK
                   : TLRS_ENOMEM;
    TLRS_TRY(tlrs_pool_defer(pool, destroy_plans, space, err));
    int length = (int)fft->length, embedded[2] = {length, length / 2 + 1};
    for (int i = 0, size = (int)shape.size; i < 2; i++) {
        space->plan_count +=
            CUFFT(device, cufftPlanMany, &space->plans[i], 1, &length, &embedded[i], size, 1,
                  &embedded[1 - i], size, 1, i ? CUFFT_C2R : CUFFT_R2C, size);
        if (space->plan_count > i &&
            CUFFT(device, cufftSetStream, space->plans[i], tlrs_stream(device)))
            continue;
        *err = device->failure;
        return err->status;
    }
    fft->to_spectrum = to_spectrum;
    fft->to_time = to_time;
    fft->state = space;
    return TLRS_OK;
}
