#include "survey/wavelet.h"

#include "survey/fourier.h"

#include <complex.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

static const double SIGNIFICANT = 0.1;       /* of the peak, for envelope and spectrum alike */
static const double MOST_PHASE_ERROR = 0.05; /* radians, as a mean weighted by energy */
enum { ESTIMATE_GATHERS = 4, ESTIMATE_TRACES = 512 };

static int64_t bin_count(const tlrs_wavelet *wavelet) {
    return wavelet->sampling.nfft / 2 + 1;
}

static tlrs_status start_wavelet(tlrs_pool *pool, const tlrs_sampling *sampling,
                                 tlrs_wavelet *wavelet, tlrs_error *err) {
    *wavelet = (tlrs_wavelet){.sampling = *sampling, .scale = 1};
    wavelet->sampling.nfft = tlrs_fourier_length(tlrs_max(2 * sampling->nfft, 256));
    TLRS_ALLOC(pool, wavelet->spectrum, bin_count(wavelet), err);
    return TLRS_OK;
}

/* Brings the spectrum's peak to 1, and returns what it was. */
static double normalise(tlrs_wavelet *wavelet) {
    double peak = 0;
    for (int64_t bin = 0; bin < bin_count(wavelet); bin++)
        peak = fmax(peak, wavelet->spectrum[bin]);
    for (int64_t bin = 0; bin < bin_count(wavelet) && peak > 0; bin++)
        wavelet->spectrum[bin] /= peak;
    return peak;
}

static tlrs_status make_ricker(const char *text, const char *number, tlrs_wavelet *wavelet,
                               tlrs_error *err) {
    const tlrs_sampling *sampling = &wavelet->sampling;
    char *end;
    double peak = strtod(number, &end);
    if (*end || !(peak > 0) || isinf(peak))
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "{wavelet} %s: the peak frequency must be a number above 0, as in ricker:20", text);
    /* The spectrum falls to 10 % at 2.21 times the peak frequency. */
    double lowest = 2 / ((double)sampling->nt * sampling->dt), highest = 0.5 / sampling->dt / 2.21;
    if (peak < lowest || peak > highest)
        return TLRS_FAIL(
            err, TLRS_EDATA, "{wavelet} %s: %s; choose a peak frequency from %.3g to %.3g Hz", text,
            peak < lowest ? "is longer than the record" : "would be aliased at the survey's dt",
            lowest, highest);
    for (int64_t bin = 0; bin < bin_count(wavelet); bin++) {
        double ratio = tlrs_bin_frequency(sampling, bin) / peak;
        wavelet->spectrum[bin] = M_2_SQRTPI / peak * ratio * ratio * exp(-ratio * ratio);
    }
    wavelet->scale = normalise(wavelet);
    return TLRS_OK;
}

static tlrs_c64 fourier_integral(const tlrs_gather_axes *axes, const float *trace,
                                 double frequency) {
    if (frequency * axes->dt > 0.5 + 1e-6) return 0;
    tlrs_c64 step = cexp(-2 * M_PI * I * frequency * axes->dt), sum = 0;
    for (int64_t i = axes->sample_count - 1; i >= 0; i--) sum = sum * step + trace[i];
    return axes->dt * sum * cexp(-2 * M_PI * I * frequency * axes->start_time);
}

/* The delay that best explains the phase, if it is under a sample; otherwise 0. A wavelet of an
 * even length, or one cut from a longer trace, is seldom centred on a sample. */
static double small_delay(const tlrs_gather_axes *axes, const float *trace,
                          const tlrs_wavelet *wavelet) {
    double moment = 0, weight = 0;
    for (int64_t bin = 0; bin < bin_count(wavelet); bin++) {
        const double frequency = tlrs_bin_frequency(&wavelet->sampling, bin),
                     omega = 2 * M_PI * frequency;
        const tlrs_c64 value = fourier_integral(axes, trace, frequency);
        moment -= pow(cabs(value), 2) * omega * carg(value);
        weight += pow(cabs(value) * omega, 2);
    }
    return fabs(moment) < 0.95 * axes->dt * weight ? moment / weight : 0;
}

static tlrs_status take_spectrum(const char *file, const tlrs_gather_axes *axes, const float *trace,
                                 tlrs_wavelet *wavelet, tlrs_error *err) {
    double whole = 0, kept = 0, misfit = 0;
    for (int64_t i = 0; i < axes->sample_count; i++) whole += axes->dt * trace[i] * trace[i];
    if (whole == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: the wavelet is zero or a single sample; give a sampled waveform",
                         file);
    tlrs_gather_axes centred = *axes;
    centred.start_time -= small_delay(axes, trace, wavelet);
    for (int64_t bin = 0; bin < bin_count(wavelet); bin++) {
        tlrs_c64 value =
            fourier_integral(&centred, trace, tlrs_bin_frequency(&wavelet->sampling, bin));
        double width = tlrs_bin_frequency(&wavelet->sampling,
                                          tlrs_bin_is_real(&wavelet->sampling, bin) ? 1 : 2);
        wavelet->spectrum[bin] = creal(value);
        kept += width * pow(cabs(value), 2);
        misfit += width * pow(cabs(value - cabs(value)), 2);
    }
    if (misfit > MOST_PHASE_ERROR * MOST_PHASE_ERROR * kept)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: the wavelet is not zero-phase about t = 0; give one that is symmetric and "
            "positive at its centre, with /time running from below 0 to above",
            file);
    if (kept < (1 - SIGNIFICANT * SIGNIFICANT) * whole)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: the wavelet would be aliased at the survey's dt; filter it to below %.4g Hz", file,
            0.5 / wavelet->sampling.dt);
    wavelet->scale *= normalise(wavelet);
    return TLRS_OK;
}

static tlrs_status read_wavelet(tlrs_pool *scratch, const char *file, tlrs_wavelet *wavelet,
                                tlrs_error *err) {
    tlrs_gather_reader *reader;
    TLRS_TRY(tlrs_gather_reader_open(scratch, (tlrs_names){1, &file}, &reader, err));
    const tlrs_gather_axes *axes = tlrs_gather_reader_axes(reader);
    int64_t traces = axes->gathers.count * axes->traces.count;
    if (traces != 1)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: holds %" PRId64
                         " traces, but a wavelet is one; give a file of one trace, or ricker:HZ",
                         file, traces);
    float *trace;
    TLRS_ALLOC(scratch, trace, axes->sample_count, err);
    TLRS_TRY(tlrs_gather_reader_read(reader, 0, trace, &wavelet->scale, err));
    return take_spectrum(file, axes, trace, wavelet, err);
}

tlrs_status tlrs_wavelet_open(tlrs_pool *pool, const char *text, const tlrs_sampling *sampling,
                              tlrs_wavelet *wavelet, tlrs_error *err) {
    static const char prefix[] = "ricker:";
    TLRS_TRY(start_wavelet(pool, sampling, wavelet, err));
    if (strncasecmp(text, prefix, sizeof prefix - 1) == 0)
        return make_ricker(text, text + sizeof prefix - 1, wavelet, err);
    tlrs_pool scratch = {0};
    return tlrs_pool_finish(&scratch, read_wavelet(&scratch, text, wavelet, err));
}

/* Adds up the power of a spread of traces from the first few gathers that have any. */
static tlrs_status sum_power(tlrs_pool *scratch, tlrs_gather_reader *reader, tlrs_wavelet *wavelet,
                             tlrs_error *err) {
    const tlrs_gather_axes *axes = tlrs_gather_reader_axes(reader);
    int64_t nt = axes->sample_count, stride = tlrs_ceil_div(axes->traces.count, ESTIMATE_TRACES);
    tlrs_fourier fourier;
    float *samples;
    TLRS_TRY(tlrs_fourier_make(scratch, wavelet->sampling.nfft, &fourier, err));
    TLRS_ALLOC(scratch, samples, axes->traces.count * nt, err);
    for (int64_t gather = 0, used = 0; gather < axes->gathers.count && used < ESTIMATE_GATHERS;
         gather++) {
        double scale;
        TLRS_TRY(tlrs_gather_reader_read(reader, gather, samples, &scale, err));
        int64_t live = 0;
        for (int64_t trace = 0; trace < axes->traces.count; trace++) {
            const float *values = samples + trace * nt;
            int64_t zeros = 0;
            while (zeros < nt && values[zeros] == 0) zeros++;
            if (zeros == nt || live++ % stride != 0) continue;
            const tlrs_c64 *spectrum = tlrs_fourier_spectrum(&fourier, values, nt);
            for (int64_t bin = 0; bin < bin_count(wavelet); bin++)
                wavelet->spectrum[bin] += creal(spectrum[bin] * conj(spectrum[bin]));
        }
        used += live > 0;
    }
    return TLRS_OK;
}

tlrs_status tlrs_wavelet_estimate(tlrs_pool *pool, tlrs_gather_reader *reader, const char *file,
                                  const tlrs_sampling *sampling, tlrs_wavelet *wavelet,
                                  tlrs_error *err) {
    const tlrs_gather_axes *axes = tlrs_gather_reader_axes(reader);
    if (!tlrs_same_interval(axes->dt, sampling->dt))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has dt = %.8g s, but the kernel has %.8g s; resample it", file,
                         axes->dt, sampling->dt);
    if (axes->sample_count > sampling->nfft)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has %" PRId64
                         " samples a trace, more than the kernel's nfft = %" PRId64
                         "; cut the traces, or import the kernel's data with a larger {nfft}",
                         file, axes->sample_count, sampling->nfft);
    TLRS_TRY(start_wavelet(pool, sampling, wavelet, err));
    tlrs_pool scratch = {0};
    TLRS_TRY(tlrs_pool_finish(&scratch, sum_power(&scratch, reader, wavelet, err)));
    for (int64_t bin = 0; bin < bin_count(wavelet); bin++)
        wavelet->spectrum[bin] = sqrt(wavelet->spectrum[bin]);
    if (normalise(wavelet) == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: every sample is zero; check the file and the dataset", file);
    return TLRS_OK;
}

static double envelope(const tlrs_wavelet *wavelet, double time) {
    tlrs_c64 step = cexp(2 * M_PI * I * tlrs_bin_frequency(&wavelet->sampling, 1) * time), sum = 0;
    for (int64_t bin = bin_count(wavelet) - 1; bin >= 0; bin--)
        sum = sum * step +
              wavelet->spectrum[bin] * (tlrs_bin_is_real(&wavelet->sampling, bin) ? 1 : 2);
    return cabs(sum);
}

double tlrs_wavelet_half_length(const tlrs_wavelet *wavelet) {
    enum { STEPS_A_SAMPLE = 16 };
    double step = wavelet->sampling.dt / STEPS_A_SAMPLE;
    double before = envelope(wavelet, 0), level = SIGNIFICANT * before;
    int64_t last = wavelet->sampling.nfft / 2 * STEPS_A_SAMPLE;
    for (int64_t i = 1; i <= last; i++) {
        double now = envelope(wavelet, (double)i * step);
        if (now <= level) return step * ((double)i - (level - now) / (before - now));
        before = now;
    }
    return step * (double)last;
}

double tlrs_wavelet_top_frequency(const tlrs_wavelet *wavelet) {
    int64_t bin = bin_count(wavelet) - 1;
    while (bin > 0 && wavelet->spectrum[bin] < SIGNIFICANT) bin--;
    return tlrs_bin_frequency(&wavelet->sampling, bin);
}
