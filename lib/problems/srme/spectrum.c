#include "problems/srme/spectrum.h"

#include "backend/mix.h"
#include "core/scratch.h"
#include "io/hdf5/gathers.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

static const double BAND_EDGE = 1e-4, POWER_FLOOR = 1e-3; /* of the peak power */
static const double DAMPING = 0.02;                       /* of a signature's peak amplitude */
/* These are shares of the band. Below the first, the near field keeps the power from falling. */
static const double NEAR_FIELD = 0.045, LOW_TAPER = 0.1, HIGH_TAPER = 0.15;
/* Ripples in a spectrum are taken for the wavelet's if they come from lags up to the first of these
 * times, such as a bubble's, and for the earth's beyond the second. */
static const double WAVELET_LAG = 0.09, EARTH_LAG = 0.165;

static double ramp(double u) {
    return tlrs_window_at((float)u, 1, 0);
}

static void find_band(tlrs_spectrum *spectrum) {
    const int64_t count = spectrum->survey->bin_count;
    double peak = 0;
    int64_t low = 0, high = count - 1;
    for (int64_t i = 0; i < count; i++) peak = fmax(peak, spectrum->power[i]);
    for (int64_t i = 0; peak > 0 && i < count; i++) spectrum->power[i] /= peak;
    while (low < high && spectrum->power[low] < BAND_EDGE) low++;
    while (low < high && spectrum->power[high] < BAND_EDGE) high--;
    spectrum->low = spectrum->hertz[low];
    spectrum->high =
        fmax(spectrum->hertz[high], tlrs_bin_frequency(&spectrum->survey->sampling, 1));
}

tlrs_status tlrs_spectrum_measure(tlrs_pool *pool, const tlrs_kernel *kernel,
                                  tlrs_spectrum *spectrum, tlrs_error *err) {
    const tlrs_survey *survey = spectrum->survey = &kernel->survey;
    TLRS_ALLOC(pool, spectrum->power, survey->bin_count, err);
    TLRS_ALLOC(pool, spectrum->hertz, survey->bin_count, err);
    for (int64_t i = 0; i < survey->bin_count; i++) {
        spectrum->hertz[i] = tlrs_bin_frequency(&survey->sampling, survey->bins[i]);
        spectrum->power[i] = kernel->norm > 0 ? pow(kernel->slices[i].norm / kernel->norm, 2) : 0;
    }
    find_band(spectrum);
    for (int64_t i = 0; i < survey->bin_count; i++)
        spectrum->power[i] /=
            pow(fmax(spectrum->hertz[i] / spectrum->high, NEAR_FIELD), kernel->dimensions - 1);
    find_band(spectrum);
    return TLRS_OK;
}

/* The logarithm of the amplitude is smoothed by keeping only the short lags of its cepstrum. */
tlrs_status tlrs_spectrum_whitener(tlrs_pool *pool, const tlrs_spectrum *spectrum,
                                   tlrs_c64 **filter, tlrs_error *err) {
    const tlrs_survey *survey = spectrum->survey;
    const int64_t nfft = survey->sampling.nfft, count = survey->bin_count;
    const double dt = survey->sampling.dt,
                 width = spectrum->high - spectrum->low + tlrs_bin_frequency(&survey->sampling, 1);
    TLRS_ALLOC(pool, *filter, count, err);
    for (int64_t lag = 0; (double)lag * dt < EARTH_LAG && 2 * lag < nfft; lag++) {
        const double turn = 2 * M_PI * (double)lag / (double)nfft;
        double cepstrum = 0;
        for (int64_t bin = 0, i = 0; 2 * bin <= nfft; bin++) {
            i += i + 1 < count && survey->bins[i + 1] <= bin;
            cepstrum += (tlrs_bin_is_real(&survey->sampling, bin) ? 0.5 : 1) *
                        log(spectrum->power[i] + POWER_FLOOR) * cos(turn * (double)bin);
        }
        cepstrum *= (lag ? 2 : 1) *
                    ramp((EARTH_LAG - (double)lag * dt) / (EARTH_LAG - WAVELET_LAG)) / (double)nfft;
        for (int64_t i = 0; i < count; i++)
            (*filter)[i] += cepstrum * cos(turn * (double)survey->bins[i]);
    }
    for (int64_t i = 0; i < count; i++)
        (*filter)[i] = exp(-creal((*filter)[i])) *
                       ramp((spectrum->hertz[i] - spectrum->low) / (LOW_TAPER * width)) *
                       ramp((spectrum->high - spectrum->hertz[i]) / (HIGH_TAPER * width));
    return TLRS_OK;
}

double tlrs_smooth_band(const tlrs_spectrum *spectrum, double hertz) {
    return hertz < spectrum->high ? pow(sin(M_PI * hertz / spectrum->high), 2) : 0;
}

static double ricker_spectrum(double hertz, double peak) {
    const double squared = pow(hertz / peak, 2);
    return squared * exp(1 - squared);
}

static tlrs_status read_signature(const char *file, const tlrs_spectrum *spectrum, tlrs_c64 *values,
                                  tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_gather_reader *reader;
    float *trace;
    double scale;
    TLRS_TRY(tlrs_gather_reader_open(scratch, (tlrs_names){1, &file}, &reader, err));
    const tlrs_gather_axes *axes = tlrs_gather_reader_axes(reader);
    if (axes->gathers.count * axes->traces.count != 1)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: holds %lld traces, but a signature is one; give a file of one trace, "
                         "ricker:HZ or spike",
                         file, (long long)(axes->gathers.count * axes->traces.count));
    TLRS_ALLOC(scratch, trace, axes->sample_count, err);
    TLRS_TRY(tlrs_gather_reader_read(reader, 0, trace, &scale, err));
    for (int64_t i = 0;
         i < spectrum->survey->bin_count && spectrum->hertz[i] * axes->dt < 0.5 + 1e-6; i++) {
        const tlrs_c64 turn = -2 * M_PI * I * spectrum->hertz[i], step = cexp(turn * axes->dt);
        for (int64_t t = axes->sample_count - 1; t >= 0; t--)
            values[i] = values[i] * step + trace[t];
        values[i] *= cexp(turn * axes->start_time);
    }
    return TLRS_OK;
}

static tlrs_status make_signature(const char *text, const tlrs_spectrum *spectrum, tlrs_c64 *values,
                                  tlrs_error *err) {
    static const char prefix[] = "ricker:";
    const bool is_spike = strcasecmp(text, "spike") == 0;
    if (!is_spike && strncasecmp(text, prefix, sizeof prefix - 1) != 0)
        return read_signature(text, spectrum, values, err);
    char *end = "";
    const double peak = is_spike ? 1 : strtod(text + sizeof prefix - 1, &end);
    if (*end || !(peak > 0) ||
        (!is_spike && (peak < spectrum->low / 2 || peak > 2 * spectrum->high)))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{signature} %s: the peak frequency must be a number in or near the "
                         "data's band, %.3g to %.3g Hz",
                         text, spectrum->low, spectrum->high);
    for (int64_t i = 0; i < spectrum->survey->bin_count; i++)
        values[i] = is_spike ? 1 : ricker_spectrum(spectrum->hertz[i], peak);
    return TLRS_OK;
}

tlrs_status tlrs_signature_inverse(tlrs_pool *pool, const char *text, const tlrs_spectrum *spectrum,
                                   tlrs_c64 **filter, tlrs_error *err) {
    const int64_t count = spectrum->survey->bin_count;
    double peak = 0;
    TLRS_ALLOC(pool, *filter, count, err);
    TLRS_TRY(make_signature(text, spectrum, *filter, err));
    for (int64_t i = 0; i < count; i++) peak = fmax(peak, cabs((*filter)[i]));
    if (!(peak > 0))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: the signature is zero in the kernel's band; check the file, or leave "
                         "out {signature}",
                         text);
    for (int64_t i = 0; i < count; i++) {
        const tlrs_c64 value = (*filter)[i] / peak;
        (*filter)[i] = conj(value) / (creal(value * conj(value)) + DAMPING * DAMPING);
    }
    return TLRS_OK;
}
