#include "backend/cuda/runtime.cuh"

namespace {

constexpr int THREADS = 256, SAMPLES = 8; /* a thread takes that many of one signal */

/* What the window shuts out is not even read. Without centres, fewer registers are needed. */
template <bool HAS_CENTRES>
__global__ void __launch_bounds__(THREADS) mix_signals(const tlrs_mix mix) {
    const int64_t signal = (int64_t)blockIdx.x * THREADS + threadIdx.x, traces = mix.traces;
    if (signal >= traces * mix.width) return;
    const int64_t trace = signal / mix.width, column = signal - trace * mix.width;
    const float edge = mix.window.edge ? mix.window.edge[signal] : 0,
                centre = HAS_CENTRES ? mix.window.centre[signal] : 0,
                weight = mix.trace_weight ? mix.trace_weight[trace] : 1;
    const int count = (int)mix.out.samples.count;
    for (int row = blockIdx.y * SAMPLES; row < count; row += gridDim.y * SAMPLES) {
        const int t = (int)mix.out.samples.first + row;
        float window[SAMPLES], sums[SAMPLES] = {};
#pragma unroll
        for (int i = 0; i < SAMPLES; i++)
            window[i] = tlrs_window_at(edge, mix.window.steepness, fabsf((float)(t + i) - centre));
#pragma unroll
        for (const tlrs_term &term : mix.terms) {
            if (!term.of.values) break;
            const int direction = term.reversed ? -1 : 1,
                      first = direction * t - (int)term.of.samples.first;
            const int64_t step = direction * traces * term.of.pitch;
            const float *from = term.of.values + (first * traces + trace) * term.of.pitch + column;
#pragma unroll
            for (int i = 0; i < SAMPLES; i++) {
                const float gain = term.gain + term.window_gain * window[i];
                sums[i] += gain * (gain != 0 && (unsigned)(first + direction * i) <
                                                    (unsigned)term.of.samples.count
                                       ? from[i * step]
                                       : 0);
            }
        }
        float *to = mix.out.values + (row * traces + trace) * mix.out.pitch + column;
#pragma unroll
        for (int i = 0; i < SAMPLES; i++)
            if (row + i < count)
                to[i * traces * mix.out.pitch] =
                    HAS_CENTRES && mix.from_centre && tlrs_precedes((float)(t + i), centre)
                        ? 0
                        : weight * sums[i];
    }
}

} // namespace

void tlrs_cuda_mix(tlrs_device *device, const tlrs_mix *mix) {
    const dim3 grid((unsigned)tlrs_ceil_div(mix->traces * mix->width, THREADS),
                    (unsigned)tlrs_min(65535, tlrs_ceil_div(mix->out.samples.count, SAMPLES)));
    tlrs_launch(device, mix->window.centre ? mix_signals<true> : mix_signals<false>, grid, THREADS,
                0, *mix);
}
