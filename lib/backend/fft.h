/* Real FFTs of many signals, of which some samples go in and some bins come out, or the reverse. */
#ifndef TLRS_BACKEND_FFT_H
#define TLRS_BACKEND_FFT_H

#include "backend/device.h"

typedef struct {
    int32_t bin;
    float gain[2]; /* on the real and imaginary parts, going to the spectrum */
} tlrs_fft_bin;

/* y = gain to_spectrum(W to_time(x)) + add, on the samples from -reach to reach. The window has no
 * centres, `add` may be NULL, and y may be x. */
typedef struct {
    int64_t reach;
    tlrs_window_tables window;
    float gain;
    const float *x, *add;
    float *y;
} tlrs_window_pass;

/* A transform in which time is [gather][trace][sample]. The spectrum's signals are [trace][column],
 * and its first columns are the gathers. */
typedef struct {
    tlrs_span samples;
    bool to_time;
    int64_t width, gathers;
    double gain;
    const float *from;
    float *to;
} tlrs_gather_pass;

/* Time is [sample][signal] and a spectrum [bin][real, imaginary][signal]. Samples are counted
 * modulo the length. to_time is the transpose of to_spectrum. */
typedef struct tlrs_fft {
    tlrs_device *device;
    int64_t length, signals, bin_count;
    const tlrs_fft_bin *bins; /* on the host */
    int64_t most_samples;     /* of a span */
    double accuracy;          /* the relative error that may be traded for speed */
    /* The back end sets the rest. */
    void (*to_spectrum)(const struct tlrs_fft *, tlrs_span samples, const float *time,
                        float *spectrum);
    void (*to_time)(const struct tlrs_fft *, tlrs_span samples, const float *spectrum, float *time);
    void (*convert_gathers)(const struct tlrs_fft *,
                            const tlrs_gather_pass *); /* try_tensor_dft alone sets it. */
    void *state;
    /* The device's add_band_window may set these, for passes of at most that reach. */
    void (*window)(const struct tlrs_fft *, const tlrs_window_pass *pass);
    int64_t window_reach;
    void *window_state;
} tlrs_fft;

/* Makes the same sums as one product of the device's `multiply`, which skips the samples and bins
 * that are not wanted and does not mind a prime length. */
tlrs_status tlrs_matrix_dft_make(tlrs_pool *pool, tlrs_fft *fft, tlrs_error *err);

#endif
