/* The plain real FFT of a gather whose traces lie one after another, as a host program has them. */
#ifndef TLRS_BACKEND_TRACE_FFT_H
#define TLRS_BACKEND_TRACE_FFT_H

#include "backend/device.h"

/* The owner sets the first three members. Arrays are on the device, and aligned to 8 bytes:
 * time[trace][length], and bins[trace][length / 2 + 1][real, imaginary]. */
typedef struct tlrs_trace_fft {
    tlrs_device *device;
    int64_t traces, length;
    void (*to_bins)(const struct tlrs_trace_fft *, const float *time, float *bins);
    /* It lacks the factor 1 / length, and destroys the bins. */
    void (*to_time)(const struct tlrs_trace_fft *, float *bins, float *time);
    void *state;
} tlrs_trace_fft;

tlrs_status tlrs_trace_fft_make(tlrs_pool *pool, tlrs_trace_fft *fft, tlrs_error *err);

/* The back end behind that call on a GPU. */
tlrs_status tlrs_cuda_trace_fft_make(tlrs_pool *pool, tlrs_trace_fft *fft, tlrs_error *err);

#endif
