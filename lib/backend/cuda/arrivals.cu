#include "backend/cuda/runtime.cuh"

#include <cub/block/block_reduce.cuh>

namespace {

constexpr int THREADS = 256, POINT_THREADS = 1024;
constexpr int ROWS = 8; /* A thread takes so many samples of a pulse. */

dim3 grid_for(int64_t signals, int64_t rows) {
    return dim3((unsigned)tlrs_ceil_div(signals, THREADS),
                (unsigned)tlrs_min(65535, tlrs_ceil_div(rows, ROWS)));
}

struct join_times {
    __device__ tlrs_time_summary operator()(tlrs_time_summary a, tlrs_time_summary b) const {
        return tlrs_join_times(a, b);
    }
};

/* A block takes a point. */
__global__ void __launch_bounds__(POINT_THREADS) interpolate_times(const tlrs_interpolation work) {
    using reduction = cub::BlockReduce<tlrs_time_summary, POINT_THREADS>;
    __shared__ reduction::TempStorage storage;
    const int64_t point = blockIdx.x;
    tlrs_time_summary summary = tlrs_no_times();
    for (int64_t station = threadIdx.x; station < work.stations; station += POINT_THREADS)
        summary = tlrs_join_times(summary, tlrs_interpolate_time(&work, point, station));
    summary = reduction(storage).Reduce(summary, join_times());
    if (threadIdx.x == 0) work.summaries[point] = summary;
    __syncthreads();
    for (int64_t i = threadIdx.x; i < work.probe_count; i += POINT_THREADS)
        work.probed[point * work.probe_count + i] =
            work.traveltime[point * work.stations + work.probes[i]];
}

__global__ void tabulate_times(const tlrs_interpolation work) {
    const int64_t signal = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (signal < work.traces.count * work.width)
        tlrs_tabulate_time(&work, signal / work.width, signal % work.width);
}

__global__ void place_pulses(tlrs_pulse pulse, const float *delay, const float *amplitude,
                             int64_t signals, tlrs_block out) {
    const int64_t signal = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    for (int64_t first = blockIdx.y * ROWS; signal < signals && first < out.samples.count;
         first += gridDim.y * ROWS)
        for (int64_t row = first; row < tlrs_min(out.samples.count, first + ROWS); row++)
            out.values[row * signals + signal] =
                amplitude[signal] *
                tlrs_pulse_at(pulse, (float)(int)(out.samples.first + row) - delay[signal]);
}

/* A thread takes all slices of a signal, since its times lie across the warp and are slow to read.
 */
__global__ void shift_times(const tlrs_time_shift shift) {
    const int64_t signal = (int64_t)blockIdx.x * THREADS + threadIdx.x,
                  signals = shift.traces * shift.width, column = signal % shift.width;
    if (signal >= signals) return;
    const float seconds = tlrs_shift_seconds(&shift, signal / shift.width, column),
                a = shift.a[column], b = shift.b[column];
    for (int64_t slice = 0; slice < shift.slices; slice++)
        tlrs_shift_value(&shift, 2 * slice * signals + signal, a, b,
                         shift.frequency[slice] * seconds);
}

} // namespace

void tlrs_cuda_interpolate_times(tlrs_device *device, const tlrs_interpolation *work) {
    tlrs_launch(device, interpolate_times, dim3((unsigned)work->points), POINT_THREADS, 0, *work);
    tlrs_launch(device, tabulate_times, grid_for(work->traces.count * work->width, 1), THREADS, 0,
                *work);
}

void tlrs_cuda_pulses(tlrs_device *device, tlrs_pulse pulse, const float *delay,
                      const float *amplitude, int64_t signals, tlrs_block out) {
    tlrs_launch(device, place_pulses, grid_for(signals, out.samples.count), THREADS, 0, pulse,
                delay, amplitude, signals, out);
}

void tlrs_cuda_shift_times(tlrs_device *device, const tlrs_time_shift *shift) {
    tlrs_launch(device, shift_times, grid_for(shift->traces * shift->width, 1), THREADS, 0, *shift);
}
