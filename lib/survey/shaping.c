#include "survey/shaping.h"

#include "io/text/grid.h"
#include "survey/fourier.h"
#include "survey/wavelet.h"

#include <complex.h>
#include <math.h>

typedef struct {
    const double *corners; /* NULL for no band-pass */
    const char *wavelet;
    int64_t traces, samples;
    tlrs_fourier fourier;
    double *gain, scale; /* [bin], at most 1; and the factor that it leaves out */
} shaping;

/* A width of 0 gives a step. */
static double ramp(double distance, double width) {
    return distance >= width ? 1 : distance <= 0 ? 0 : pow(sin(M_PI_2 * distance / width), 2);
}

static tlrs_status prepare(void *state, tlrs_pool *pool, const char *file,
                           const tlrs_gather_axes *axes, tlrs_error *err) {
    shaping *filter = state;
    const double *corners = filter->corners;
    const tlrs_sampling sampling = {axes->dt, axes->sample_count, axes->sample_count};
    tlrs_wavelet wavelet = {.sampling.nfft = 2 * axes->sample_count, .scale = 1};
    if (axes->sample_count < 2)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: has one sample a trace; drop {band} and {wavelet}",
                         file);
    if (corners && corners[0] >= 0.5 / axes->dt)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: is sampled only up to %g Hz; lower {band}", file,
                         0.5 / axes->dt);
    if (filter->wavelet)
        TLRS_TRY(tlrs_wavelet_open(pool, filter->wavelet, &sampling, &wavelet, err));
    TLRS_TRY(tlrs_fourier_make(pool, wavelet.sampling.nfft, &filter->fourier, err));
    const int64_t length = filter->fourier.length;
    TLRS_ALLOC(pool, filter->gain, length / 2 + 1, err);
    for (int64_t bin = 0; bin <= length / 2; bin++) {
        const double frequency = (double)bin / ((double)length * axes->dt);
        filter->gain[bin] = wavelet.spectrum ? wavelet.spectrum[bin] : 1;
        if (corners)
            filter->gain[bin] *= ramp(frequency - corners[0], corners[1] - corners[0]) *
                                 ramp(corners[3] - frequency, corners[3] - corners[2]);
    }
    filter->scale = wavelet.scale;
    filter->traces = axes->traces.count;
    filter->samples = axes->sample_count;
    return TLRS_OK;
}

static void apply(const void *state, float *samples, double *scale) {
    const shaping *filter = state;
#pragma omp parallel for schedule(static) num_threads(filter->fourier.threads)
    for (int64_t i = 0; i < filter->traces; i++) {
        float *trace = samples + i * filter->samples;
        tlrs_c64 *buffer = tlrs_fourier_spectrum(&filter->fourier, trace, filter->samples);
        for (int64_t bin = 0; bin <= filter->fourier.length / 2; bin++)
            buffer[bin] *= filter->gain[bin];
        tlrs_fourier_analytic(&filter->fourier, buffer);
        for (int64_t t = 0; t < filter->samples; t++) trace[t] = (float)creal(buffer[t]);
    }
    *scale *= filter->scale;
}

tlrs_status tlrs_shaping_make(tlrs_pool *pool, const char *band, const char *wavelet,
                              tlrs_trace_filter *filter, tlrs_error *err) {
    tlrs_value_list corners = {0};
    shaping *state;
    *filter = (tlrs_trace_filter){0};
    if (!band && !wavelet) return TLRS_OK;
    if (band) {
        TLRS_TRY(tlrs_value_list_parse(pool, tlrs_spell("{band}").text, band, &corners, err));
        const double *at = corners.items;
        if (corners.count != 4 || at[0] < 0 || at[0] > at[1] || at[1] > at[2] || at[2] > at[3] ||
            at[0] == at[3])
            return TLRS_FAIL(
                err, TLRS_EUSAGE,
                "{band}: cannot use '%s'; give four rising frequencies, such as 2,5,30,40", band);
    }
    TLRS_ALLOC(pool, state, 1, err);
    *state = (shaping){.corners = corners.items, .wavelet = wavelet};
    *filter = (tlrs_trace_filter){state, prepare, apply};
    return TLRS_OK;
}
