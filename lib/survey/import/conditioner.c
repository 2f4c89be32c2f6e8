#include "survey/import/conditioner.h"

#include "core/neighbours.h"
#include "core/parallel.h"
#include "survey/import/attenuation.h"

#include <complex.h>
#include <fftw3.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct tlrs_conditioner {
    tlrs_conditioning steps;
    tlrs_trace_target target;
    int64_t sample_count;
    tlrs_c64 *inverse; /* [nfft / 2 + 1]: of the wavelet; NULL without one */
    double *wavelet_size;
    tlrs_inverse_q *inverse_q; /* NULL without a Q */
    double **time;             /* [thread][nfft] */
    tlrs_c64 **spectrum;
    fftw_plan forward, backward;
};

static double frequency_of(const tlrs_trace_target *target, int64_t bin) {
    return (double)bin / ((double)target->nfft * target->dt);
}

static tlrs_status ricker_spectrum(const char *text, const tlrs_trace_target *target,
                                   tlrs_c64 *spectrum, tlrs_error *err) {
    char *end;
    const double peak = strtod(strchr(text, ':') + 1, &end);
    if (*end || !(peak > 0 && peak < 0.5 / target->dt))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{deconvolve}: cannot use '%s'; give a peak frequency between 0 and %g Hz",
                         text, 0.5 / target->dt);
    for (int64_t bin = 0; bin <= target->nfft / 2; bin++) {
        const double square = pow(frequency_of(target, bin) / peak, 2);
        spectrum[bin] = M_2_SQRTPI / peak * square * exp(-square);
    }
    return TLRS_OK;
}

/* The Fourier integral of a file's one trace, which may have any phase, start and dt. */
static tlrs_status recorded_spectrum(tlrs_pool *scratch, const tlrs_context *context,
                                     const char *path, const tlrs_trace_target *target,
                                     tlrs_c64 *spectrum, tlrs_error *err) {
    tlrs_trace_reader *reader;
    tlrs_trace_header header;
    double *samples;
    TLRS_TRY(tlrs_trace_reader_open(scratch, context, (tlrs_names){1, &path},
                                    &(tlrs_segy_options){0}, NULL, &reader, err));
    const tlrs_trace_set *set = tlrs_trace_reader_set(reader);
    if (set->trace_count != 1 || set->dt == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has %" PRId64 " traces with dt = %g s; give one trace with its dt",
                         path, set->trace_count, set->dt);
    TLRS_ALLOC(scratch, samples, set->sample_count, err);
    TLRS_TRY(tlrs_trace_reader_read(reader, &(int64_t){0}, 1, &header, samples, err));
    for (int64_t bin = 0; bin <= target->nfft / 2; bin++) {
        const double omega = 2 * M_PI * frequency_of(target, bin);
        if (omega * set->dt > M_PI * (1 + 1e-6)) break;
        const tlrs_c64 turn = cexp(-I * omega * set->dt);
        for (int64_t t = set->sample_count - 1; t >= 0; t--)
            spectrum[bin] = spectrum[bin] * turn + samples[t];
        spectrum[bin] *= set->dt * cexp(-I * omega * header.start_time);
    }
    return TLRS_OK;
}

static tlrs_status invert_wavelet(tlrs_pool *pool, const tlrs_context *context,
                                  tlrs_conditioner *made, tlrs_error *err) {
    const char *text = made->steps.wavelet;
    const int64_t count = made->target.nfft / 2 + 1;
    tlrs_pool scratch = {0};
    TLRS_ALLOC(pool, made->inverse, count, err);
    tlrs_c64 *values = made->inverse;
    TLRS_TRY(tlrs_pool_finish(
        &scratch, strncmp(text, "ricker:", 7) == 0
                      ? ricker_spectrum(text, &made->target, values, err)
                      : recorded_spectrum(&scratch, context, text, &made->target, values, err)));
    double peak = 0;
    for (int64_t bin = 0; bin < count; bin++) peak = fmax(peak, cabs(values[bin]));
    if (peak == 0)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: is zero throughout; give a wavelet", text);
    TLRS_ALLOC(pool, made->wavelet_size, count, err);
    for (int64_t bin = 0; bin < count; bin++) {
        const double size = made->wavelet_size[bin] = cabs(values[bin]) / peak;
        values[bin] = conj(values[bin] / peak) / peak / pow(fmax(size, made->steps.water_level), 2);
    }
    return TLRS_OK;
}

static void destroy_plans(void *object) {
    const tlrs_conditioner *conditioner = object;
    fftw_destroy_plan(conditioner->forward);
    fftw_destroy_plan(conditioner->backward);
}

tlrs_status tlrs_conditioner_make(tlrs_pool *pool, const tlrs_context *context,
                                  const tlrs_conditioning *steps, int64_t sample_count,
                                  const tlrs_trace_target *target, tlrs_conditioner **conditioner,
                                  tlrs_error *err) {
    const int threads = tlrs_thread_count(), length = (int)target->nfft;
    tlrs_conditioner *made;
    TLRS_ALLOC(pool, made, 1, err);
    *made = (tlrs_conditioner){.steps = *steps, .target = *target, .sample_count = sample_count};
    *conditioner = made;
    if (steps->wavelet) TLRS_TRY(invert_wavelet(pool, context, made, err));
    if (steps->q > 0)
        TLRS_TRY(tlrs_inverse_q_make(pool, context, steps, target->dt,
                                     target->origin + (double)target->recorded * target->dt,
                                     &made->inverse_q, err));
    TLRS_ALLOC(pool, made->time, threads, err);
    TLRS_ALLOC(pool, made->spectrum, threads, err);
    for (int thread = 0; thread < threads; thread++) {
        TLRS_ALLOC(pool, made->time[thread], length, err);
        TLRS_ALLOC(pool, made->spectrum[thread], length / 2 + 1, err);
    }
    made->forward = fftw_plan_dft_r2c_1d(length, *made->time, *made->spectrum, FFTW_ESTIMATE);
    made->backward = fftw_plan_dft_c2r_1d(length, *made->spectrum, *made->time, FFTW_ESTIMATE);
    return tlrs_pool_defer(pool, destroy_plans, made, err);
}

const double *tlrs_conditioner_wavelet(const tlrs_conditioner *conditioner) {
    return conditioner->wavelet_size;
}

static void weigh_samples(const tlrs_conditioner *conditioner, const tlrs_trace_header *header,
                          double start, double *samples) {
    const tlrs_conditioning *steps = &conditioner->steps;
    const int64_t count = conditioner->sample_count;
    const double dt = conditioner->target.dt;
    if (steps->mute_velocity > 0) {
        const double end = tlrs_distance(header->source, header->receiver) / steps->mute_velocity +
                           steps->mute_delay;
        for (int64_t i = 0; i < count; i++) {
            const double late = start + (double)i * dt - end;
            if (late > steps->mute_taper) break;
            samples[i] *= late <= 0 ? 0 : pow(sin(M_PI / 2 * late / steps->mute_taper), 2);
        }
    }
    for (int64_t i = 0; steps->gain != 1 && i < count; i++) samples[i] *= steps->gain;
    for (int64_t i = 0; steps->gain_power != 0 && i < count; i++)
        samples[i] *= pow(fmax(start + (double)i * dt, 0), steps->gain_power);
}

/* Delays the bins by a fraction of a sample, and divides out the wavelet. */
static void filter(const tlrs_conditioner *conditioner, tlrs_span bins, double fraction,
                   tlrs_c64 *spectrum) {
    const tlrs_trace_target *target = &conditioner->target;
    const int64_t first = bins.first, end = first + bins.count;
    if (fraction != 0) {
        const double angle = -2 * M_PI * fraction / (double)target->nfft;
        const tlrs_c64 turn = cexp(I * angle);
        tlrs_c64 phase = cexp(I * angle * (double)first);
        for (int64_t bin = first; bin < end; bin++, phase *= turn) spectrum[bin] *= phase;
    }
    for (int64_t bin = first; conditioner->inverse && bin < end; bin++)
        spectrum[bin] *= conditioner->inverse[bin];
    if (target->nfft % 2 == 0) spectrum[target->nfft / 2] = creal(spectrum[target->nfft / 2]);
}

const double *tlrs_conditioner_apply(const tlrs_conditioner *conditioner, int thread,
                                     const tlrs_trace_header *header, double *samples) {
    const tlrs_trace_target *target = &conditioner->target;
    const double start = header->start_time + conditioner->steps.shift;
    const double steps = (start - target->origin) / target->dt, whole = round(steps);
    const double fraction = fabs(steps - whole) < 1e-4 ? 0 : steps - whole;
    const int64_t count = conditioner->sample_count, at = tlrs_wrap((int64_t)whole, target->nfft);
    const int64_t before_wrap = tlrs_min(count, target->nfft - at);
    double *time = conditioner->time[thread];
    tlrs_c64 *spectrum = conditioner->spectrum[thread];
    weigh_samples(conditioner, header, start, samples);
    memset(time, 0, (size_t)target->nfft * sizeof *time);
    memcpy(time + at, samples, (size_t)before_wrap * sizeof *time);
    memcpy(time, samples + before_wrap, (size_t)(count - before_wrap) * sizeof *time);
    const bool ends_in_time = target->length || conditioner->inverse_q;
    if (!ends_in_time || fraction != 0 || conditioner->inverse) {
        fftw_execute_dft_r2c(conditioner->forward, time, spectrum);
        filter(conditioner, ends_in_time ? (tlrs_span){0, target->nfft / 2 + 1} : target->bins,
               fraction, spectrum);
        if (!ends_in_time) return (const double *)(spectrum + target->bins.first);
        fftw_execute_dft_c2r(conditioner->backward, spectrum, time);
        for (int64_t t = 0; t < target->nfft; t++) time[t] /= (double)target->nfft;
    }
    if (conditioner->inverse_q) { /* It comes last, when an event's time is its traveltime. */
        double *lossy = memcpy(spectrum, time, (size_t)target->recorded * sizeof *time);
        tlrs_inverse_q_apply(conditioner->inverse_q, target->origin, lossy, target->recorded, time);
    }
    if (target->length) return time;
    fftw_execute_dft_r2c(conditioner->forward, time, spectrum);
    return (const double *)(spectrum + target->bins.first);
}
