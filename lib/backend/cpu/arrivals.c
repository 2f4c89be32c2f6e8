#include "backend/cpu/parts.h"
#include "core/parallel.h"

void tlrs_cpu_interpolate_times(tlrs_device *device, const tlrs_interpolation *work) {
    (void)device;
#pragma omp parallel if (work->width * work->stations > TLRS_WORTH_THREADS)
    {
#pragma omp for
        for (int64_t point = 0; point < work->points; point++) {
            tlrs_time_summary summary = tlrs_no_times();
            for (int64_t station = 0; station < work->stations; station++)
                summary = tlrs_join_times(summary, tlrs_interpolate_time(work, point, station));
            work->summaries[point] = summary;
            for (int64_t i = 0; i < work->probe_count; i++)
                work->probed[point * work->probe_count + i] =
                    work->traveltime[point * work->stations + work->probes[i]];
        }
#pragma omp for
        for (int64_t trace = 0; trace < work->traces.count; trace++)
            for (int64_t column = 0; column < work->width; column++)
                tlrs_tabulate_time(work, trace, column);
    }
}

void tlrs_cpu_pulses(tlrs_device *device, tlrs_pulse pulse, const float *delay,
                     const float *amplitude, int64_t signals, tlrs_block out) {
    (void)device;
#pragma omp parallel for if (signals * out.samples.count > TLRS_WORTH_THREADS)
    for (int64_t row = 0; row < out.samples.count; row++)
        for (int64_t i = 0; i < signals; i++)
            out.values[row * signals + i] =
                amplitude[i] * tlrs_pulse_at(pulse, (float)(out.samples.first + row) - delay[i]);
}

TLRS_VECTORISED static void shift_trace(const tlrs_time_shift shift, int64_t trace) {
    float seconds[TLRS_WIDEST_BLOCK];
    for (int64_t c = 0; c < shift.width; c++) seconds[c] = tlrs_shift_seconds(&shift, trace, c);
    for (int64_t slice = 0; slice < shift.slices; slice++) {
        const int64_t first = (2 * slice * shift.traces + trace) * shift.width;
        const float frequency = shift.frequency[slice];
#pragma omp simd
        for (int64_t c = 0; c < shift.width; c++)
            tlrs_shift_value(&shift, first + c, shift.a[c], shift.b[c], frequency * seconds[c]);
    }
}

void tlrs_cpu_shift_times(tlrs_device *device, const tlrs_time_shift *shift) {
    (void)device;
#pragma omp parallel for if (shift->slices * shift->traces * shift->width > TLRS_WORTH_THREADS)
    for (int64_t trace = 0; trace < shift->traces; trace++) shift_trace(*shift, trace);
}
