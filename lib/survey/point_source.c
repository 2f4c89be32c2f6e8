#include "survey/point_source.h"

#include "core/neighbours.h"

#include <complex.h>
#include <math.h>

static const double EMPTY_BIN = 1e-8; /* of the wavelet's peak */

/* Far away, the pressure is the wavelet in 1-D, and half a derivative more for each further one.
 * Fills pulse[sample][fraction of a sample], by one short transform for each fraction. */
static tlrs_status oversample(tlrs_pool *scratch, const tlrs_point_source *source, double *pulse,
                              tlrs_error *err) {
    const tlrs_sampling *sampling = &source->wavelet->sampling;
    const int64_t bins = sampling->nfft / 2 + 1;
    tlrs_fourier fourier;
    tlrs_c64 *spectrum, *advance;
    TLRS_TRY(tlrs_fourier_make(scratch, sampling->nfft, &fourier, err));
    TLRS_ALLOC(scratch, spectrum, bins, err);
    TLRS_ALLOC(scratch, advance, bins, err);
    for (int64_t bin = 0; bin < bins; bin++) {
        const tlrs_c64 derivative = 2 * M_PI * I * tlrs_bin_frequency(sampling, bin);
        advance[bin] = cexp(derivative * sampling->dt / TLRS_PULSE_OVERSAMPLING);
        spectrum[bin] =
            source->wavelet->spectrum[bin] * (source->dimensions == 3   ? derivative
                                              : source->dimensions == 2 ? csqrt(derivative)
                                                                        : 1);
    }
    for (int64_t fraction = 0; fraction < TLRS_PULSE_OVERSAMPLING; fraction++) {
        tlrs_c64 *wave = tlrs_fourier_buffer(&fourier);
        for (int64_t bin = 0; bin < bins; bin++)
            wave[bin] = spectrum[bin], spectrum[bin] *= advance[bin];
        tlrs_fourier_analytic(&fourier, wave);
        for (int64_t i = 0; i < sampling->nfft; i++)
            pulse[i * TLRS_PULSE_OVERSAMPLING + fraction] = creal(wave[i]);
    }
    return TLRS_OK;
}

static tlrs_status tabulate_pulse(tlrs_pool *pool, tlrs_pool *scratch, tlrs_point_source *source,
                                  tlrs_error *err) {
    const tlrs_sampling *sampling = &source->wavelet->sampling;
    const int64_t length = sampling->nfft * TLRS_PULSE_OVERSAMPLING;
    double *wave, peak = 0;
    TLRS_ALLOC(scratch, wave, length, err);
    TLRS_TRY(oversample(scratch, source, wave, err));
    for (int64_t i = 0; i < length; i++) peak = fabs(wave[i]) > peak ? fabs(wave[i]) : peak;
    /* Close to a line source the tail is somewhat stronger than far away. */
    double level = TLRS_NEGLIGIBLE * peak / 2;
    int64_t last = length / 2 - 2 * (int64_t)TLRS_PULSE_OVERSAMPLING;
    while (last > 1 && fmax(fabs(wave[last]), fabs(wave[length - last])) < level) last--;
    int64_t reach = last / TLRS_PULSE_OVERSAMPLING + 1, centre = reach * TLRS_PULSE_OVERSAMPLING;
    float *values;
    TLRS_ALLOC(pool, values, 2 * centre + 1, err);
    for (int64_t i = -centre; i <= centre; i++)
        values[centre + i] = (float)(wave[tlrs_wrap(i, length)] / peak);
    source->pulse = (tlrs_pulse){reach, 2 * centre + 1, values};
    source->pulse_scale = peak / sampling->dt;
    return TLRS_OK;
}

tlrs_status tlrs_point_source_make(tlrs_pool *pool, const tlrs_wavelet *wavelet, int dimensions,
                                   tlrs_point_source *source, tlrs_error *err) {
    *source = (tlrs_point_source){.wavelet = wavelet, .dimensions = dimensions};
    tlrs_pool scratch = {0};
    TLRS_TRY(tlrs_pool_finish(&scratch, tabulate_pulse(pool, &scratch, source, err)));
    return tlrs_fourier_make(pool, 2 * source->pulse.reach + 2, &source->fourier, err);
}

/* H0^(2)(x) exp(i x), which varies slowly. Far away its asymptotic series is good to 1e-8. */
static tlrs_c64 hankel_envelope(double x) {
    if (x < 12) return (j0(x) - I * y0(x)) * cexp(I * x);
    const double u = 1 / x, v = u * u;
    const double p = 1 + v * (-9. / 128 +
                              v * (3675. / 32768 + v * (-2401245. / 4194304 + v * 6.074042))),
                 q = u * (1. / 8 + v * (-75. / 1024 + v * (59535. / 262144 + v * -1.7277275)));
    return sqrt(u / M_PI) * (p - q + I * (p + q));
}

static double bin_omega(const tlrs_point_source *source, int64_t bin) {
    return 2 * M_PI * (double)bin / ((double)source->fourier.length * source->wavelet->sampling.dt);
}

/* A bin of i omega wavelet (-i/4) H0^(2)(omega T) on the short axis, as the DFT of its samples from
 * T on, and without the wavelet's scale. */
static tlrs_c64 line_source_bin(const tlrs_point_source *source, int64_t bin, double traveltime) {
    const tlrs_sampling *sampling = &source->wavelet->sampling;
    const double wavelet =
                     source->wavelet->spectrum[bin * (sampling->nfft / source->fourier.length)],
                 omega = bin_omega(source, bin);
    if (fabs(wavelet) < EMPTY_BIN) return 0;
    return omega * wavelet / (4 * sampling->dt) * hankel_envelope(omega * traveltime);
}

/* No sample at this or a later traveltime is larger. */
static double line_source_bound(const tlrs_point_source *source, double traveltime) {
    double sum = 0;
    for (int64_t bin = 1; 2 * bin <= source->fourier.length; bin++)
        sum += cabs(line_source_bin(source, bin, traveltime));
    return 2 * sum / (double)source->fourier.length;
}

/* The samples that a pulse centred on this time can touch. */
static tlrs_span pulse_span(const tlrs_point_source *source, double time) {
    int64_t before = (int64_t)floor(fmin(time / source->wavelet->sampling.dt, 0x1p52));
    return (tlrs_span){before - source->pulse.reach + 1, 2 * source->pulse.reach};
}

void tlrs_point_source_bound(const tlrs_point_source *source, tlrs_time_summary times,
                             tlrs_arrival *arrival) {
    arrival->scale = source->wavelet->scale;
    arrival->samples = (tlrs_span){0, 0};
    if (times.strongest == 0) return;
    arrival->scale *= source->dimensions == 3   ? times.strongest * source->pulse_scale / (4 * M_PI)
                      : source->dimensions == 2 ? line_source_bound(source, times.earliest)
                                                : source->pulse_scale;
    arrival->samples = pulse_span(source, times.earliest);
    arrival->samples.count += pulse_span(source, times.latest).first - arrival->samples.first;
}

TLRS_VECTORISED void tlrs_point_source_describe(const tlrs_point_source *source,
                                                const tlrs_stations *stations,
                                                tlrs_arrival *arrival) {
    const double xyz[] = {arrival->xyz[0], arrival->xyz[1], arrival->xyz[2]},
                 *places = stations->xyz, *traveltime = arrival->traveltime,
                 least = source->dimensions > 1 ? TLRS_LEAST_DISTANCE : 0,
                 spreads_from = source->dimensions == 3 ? 0 : INFINITY;
    const int64_t count = stations->count;
    float *amplitude = arrival->amplitude;
    double earliest = INFINITY, latest = 0, largest = 0;
#pragma omp simd reduction(min : earliest) reduction(max : latest, largest)
    for (int64_t i = 0; i < count; i++) {
        const double distance = tlrs_distance(xyz, places + 3 * i), time = traveltime[i],
                     divisor = distance < least           ? INFINITY
                               : distance >= spreads_from ? distance
                                                          : 1,
                     early = distance < least ? INFINITY : time, late = distance < least ? 0 : time;
        const double own = amplitude[i] /= (float)divisor;
        largest = own > largest ? own : largest;
        earliest = early < earliest ? early : earliest;
        latest = late > latest ? late : latest;
    }
    if (source->dimensions == 3 && largest > 0)
        for (int64_t i = 0; i < count; i++) amplitude[i] /= (float)largest;
    tlrs_point_source_bound(source, (tlrs_time_summary){earliest, latest, largest}, arrival);
}

static void fill_trace(const tlrs_point_source *source, const tlrs_arrival *arrival,
                       int64_t station, tlrs_span samples, float *trace) {
    double traveltime = arrival->traveltime[station], dt = source->wavelet->sampling.dt;
    float amplitude = arrival->amplitude[station];
    tlrs_span pulse = pulse_span(source, traveltime);
    int64_t first = tlrs_max(pulse.first, samples.first);
    int64_t end = tlrs_min(pulse.first + pulse.count, samples.first + samples.count);
    if (first >= end || amplitude == 0) return;
    if (source->dimensions != 2) {
        for (int64_t n = first; n < end; n++)
            trace[n - samples.first] =
                amplitude * tlrs_pulse_at(source->pulse, (float)((double)n - traveltime / dt));
        return;
    }
    tlrs_c64 *wave = tlrs_fourier_buffer(&source->fourier);
    const tlrs_c64 turn = cexp(I * bin_omega(source, 1) * ((double)pulse.first * dt - traveltime));
    tlrs_c64 shift = turn;
    for (int64_t bin = 1; 2 * bin <= source->fourier.length; bin++, shift *= turn)
        wave[bin] = shift * line_source_bin(source, bin, traveltime);
    tlrs_fourier_analytic(&source->fourier, wave);
    double gain = amplitude * source->wavelet->scale / arrival->scale;
    for (int64_t n = first; n < end; n++)
        trace[n - samples.first] = (float)(gain * creal(wave[n - pulse.first]));
}

void tlrs_point_source_samples(const tlrs_point_source *source, const tlrs_arrival *arrival,
                               tlrs_span stations, tlrs_span samples, float *out) {
#pragma omp parallel for num_threads(source->fourier.threads)
    for (int64_t i = 0; i < stations.count; i++)
        fill_trace(source, arrival, stations.first + i, samples, out + i * samples.count);
}
