#include "synth/strata.h"

#include "core/fast_length.h"
#include "core/scratch.h"

#include <complex.h>
#include <fftw3.h>
#include <math.h>

enum { FOCAL = TLRS_STRATA - 2 };

/* The gun's pulse is a Ricker wavelet plus a share of its derivative. Times are in periods. */
static const double GUN_SKEW = 0.7, GUN_DELAY = 1.25, BUBBLE_DELAY = 3, BUBBLE = 0.3;
static const double Q_REFERENCE = 25; /* hertz */
static const double TOP = 4;          /* times the peak frequency, where the pulse is below 1e-4 */
/* The frequency is complex, so that what outlasts the transform returns this much weaker. */
static const double WRAPPED = 1e-4;
static const double EVANESCENT = 12; /* e-foldings on the way through the water */

double tlrs_gun_signature(double peak_frequency, double t) {
    double sum = 0;
    for (int bubble = 0; bubble < 2; bubble++) {
        const double u = M_PI * (peak_frequency * t - (bubble ? BUBBLE_DELAY : GUN_DELAY));
        sum +=
            (bubble ? BUBBLE : 1) * (1 - 2 * u * u + GUN_SKEW * u * (2 * u * u - 3)) * exp(-u * u);
    }
    return sum;
}

/* The Fourier integral of the field's wavelet. */
static tlrs_c64 wavelet_at(double peak_frequency, tlrs_strata_field field, tlrs_c64 omega) {
    const tlrs_c64 ratio = omega / (2 * M_PI * peak_frequency), turn = -2 * M_PI * I * ratio;
    const tlrs_c64 ricker = M_2_SQRTPI / peak_frequency * ratio * ratio * cexp(-ratio * ratio);
    if (field >= TLRS_STRATA_DIRECT) return ricker;
    return ricker * (1 + I * GUN_SKEW * ratio) *
           (cexp(turn * GUN_DELAY) + BUBBLE * cexp(turn * BUBBLE_DELAY));
}

static double focal_inset(const tlrs_strata *strata) {
    double inset = strata->focal_depth;
    for (int layer = 0; layer < FOCAL; layer++) inset -= strata->thickness[layer];
    return inset;
}

/* Works up from the deepest interface, carrying the response of all that lies below. */
static tlrs_c64 plane_wave(const tlrs_strata_setting *setting, tlrs_strata_field field,
                           tlrs_c64 omega, double k) {
    const tlrs_strata *strata = setting->strata;
    const double inset = focal_inset(strata);
    tlrs_c64 kz[TLRS_STRATA], response = 0;
    for (int layer = 0; layer < TLRS_STRATA; layer++)
        kz[layer] = -I * csqrt(k * k - omega * omega / pow(strata->velocity[layer], 2));
    tlrs_c64 direct = omega / (2 * kz[FOCAL]) * cexp(-I * kz[FOCAL] * inset), green = direct;
    for (int layer = FOCAL; layer >= 0; layer--) {
        const tlrs_c64 above = kz[layer] * strata->density[layer + 1],
                       below = kz[layer + 1] * strata->density[layer];
        const tlrs_c64 r = (above - below) / (above + below),
                       reverberation = 1 / (1 + r * response);
        const tlrs_c64 across = cexp(-I * kz[layer] * strata->thickness[layer]);
        if (layer == FOCAL) {
            green *= 1 + r * cexp(-2 * I * kz[layer] * (strata->thickness[layer] - inset));
        } else {
            direct *= (1 - r) * across;
            green *= (1 - r) * across * reverberation;
        }
        response = (r + response) * reverberation * across * across;
    }
    switch (field) {
    case TLRS_STRATA_PRESSURE:
        return -4 * csin(kz[0] * setting->source_depth) * csin(kz[0] * setting->cable_depth) *
               omega / (kz[0] * strata->velocity[0]) * response / (1 + response);
    case TLRS_STRATA_RECORDED: return response / (1 + response);
    case TLRS_STRATA_REFLECTION: return response;
    case TLRS_STRATA_DIRECT: return direct;
    case TLRS_STRATA_GREEN: return green;
    default: return green / (1 + response);
    }
}

/* A constant Q is a lossless earth at another frequency, in Kjartansson's model. */
static tlrs_c64 lossy(double q, tlrs_c64 omega) {
    if (q == 0) return omega;
    const double g = atan(1 / q) / M_PI, reference = 2 * M_PI * Q_REFERENCE;
    return -I * reference * cpow(I * omega / reference, 1 - g) / cos(M_PI * g / 2);
}

typedef struct {
    int64_t nfft, bins, wavenumbers;
    double damping, dk;
    tlrs_c64 *waves; /* [wavenumber][bin] */
} wave_table;

/* A sum over wavenumbers repeats the source, so its step puts the copies out of the record's reach.
 */
static tlrs_status tabulate(tlrs_pool *pool, const tlrs_strata_setting *setting,
                            tlrs_strata_field field, double farthest, wave_table *table,
                            tlrs_error *err) {
    const tlrs_strata *strata = setting->strata;
    const int64_t nfft = table->nfft = tlrs_fast_length(2 * setting->nt);
    const double period = (double)nfft * setting->dt, step = 2 * M_PI / period;
    const double margin = EVANESCENT / strata->thickness[0];
    table->bins = tlrs_min((int64_t)(TOP * setting->peak_frequency * period), nfft / 2);
    table->damping = -log(WRAPPED) / period;
    table->dk = 2 * M_PI / (2 * farthest + strata->velocity[TLRS_STRATA - 1] * period);
    table->wavenumbers =
        (int64_t)(((double)table->bins * step / strata->velocity[0] + margin) / table->dk);
    TLRS_ALLOC(pool, table->waves, table->wavenumbers * table->bins, err);
#pragma omp parallel for schedule(dynamic)
    for (int64_t bin = 0; bin < table->bins; bin++) {
        const tlrs_c64 omega = (double)bin * step - I * table->damping,
                       seen = lossy(setting->q, omega);
        const tlrs_c64 wavelet = wavelet_at(setting->peak_frequency, field, omega);
        for (int64_t i = 0; i < table->wavenumbers &&
                            (double)i * table->dk < creal(omega) / strata->velocity[0] + margin;
             i++)
            table->waves[i * table->bins + bin] =
                wavelet * plane_wave(setting, field, seen, (double)i * table->dk);
    }
    return TLRS_OK;
}

/* The trapezoidal rule for a cosine or a Hankel transform, the second with its end correction. */
static double weight_of(int dimensions, double dk, int64_t i, double offset) {
    const double k = (double)i * dk;
    if (dimensions == 2) return (i ? 1 : 0.5) * cos(k * offset) * dk / M_PI;
    return (i ? k * j0(k * offset) : dk / 12) * dk / (2 * M_PI);
}

tlrs_status tlrs_strata_traces(const tlrs_strata_setting *setting, tlrs_strata_field field,
                               const double *offsets, int64_t count, float *traces,
                               tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    wave_table table;
    tlrs_c64 *spectra;
    double farthest = 0, *period;
    for (int64_t i = 0; i < count; i++) farthest = fmax(farthest, offsets[i]);
    TLRS_TRY(tabulate(scratch, setting, field, farthest, &table, err));
    const int64_t half = table.nfft / 2 + 1;
    TLRS_ALLOC(scratch, spectra, count * half, err);
    TLRS_ALLOC(scratch, period, table.nfft, err);
#pragma omp parallel for
    for (int64_t trace = 0; trace < count; trace++)
        for (int64_t i = 0; i < table.wavenumbers; i++) {
            const double weight = weight_of(setting->dimensions, table.dk, i, offsets[trace]);
            for (int64_t bin = 0; bin < table.bins; bin++)
                spectra[trace * half + bin] += weight * table.waves[i * table.bins + bin];
        }
    fftw_plan plan =
        fftw_plan_dft_c2r_1d((int)table.nfft, spectra, period, FFTW_ESTIMATE | FFTW_UNALIGNED);
    for (int64_t trace = 0; trace < count; trace++) {
        fftw_execute_dft_c2r(plan, spectra + trace * half, period);
        for (int64_t t = 0; t < setting->nt; t++)
            *traces++ = (float)(period[t] * exp(table.damping * setting->dt * (double)t) /
                                ((double)table.nfft * setting->dt));
    }
    fftw_destroy_plan(plan);
    return TLRS_OK;
}

/* Bisects for the ray's horizontal slowness. The time is stationary in it. */
double tlrs_strata_traveltime(const tlrs_strata *strata, double offset) {
    double low = 0, high = INFINITY, time = 0;
    for (int layer = 0; layer <= FOCAL; layer++) high = fmin(high, 1 / strata->velocity[layer]);
    for (int step = 0; step < 40; step++) {
        const double p = (low + high) / 2;
        double reach = 0;
        time = p * offset;
        for (int layer = 0; layer <= FOCAL; layer++) {
            const double height = layer < FOCAL ? strata->thickness[layer] : focal_inset(strata);
            const double vertical = sqrt(pow(strata->velocity[layer], -2) - p * p);
            reach += height * p / vertical;
            time += height * vertical;
        }
        *(reach < offset ? &low : &high) = p;
    }
    return time;
}

double tlrs_strata_rms_velocity(const tlrs_strata *strata, double t) {
    double sum = 0, left = t;
    for (int layer = 0; layer < TLRS_STRATA; layer++) {
        const double speed = strata->velocity[layer];
        const double spent =
            layer <= FOCAL ? fmin(left, 2 * strata->thickness[layer] / speed) : left;
        sum += spent * speed * speed;
        left -= spent;
    }
    return sqrt(sum / t);
}
