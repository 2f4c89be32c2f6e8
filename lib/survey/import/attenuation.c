#include "survey/import/attenuation.h"

#include "core/scratch.h"
#include "survey/fourier.h"

#include <complex.h>
#include <math.h>
#include <string.h>

/* A filter reaches this many periods of the reference frequency to each side, and this many times
 * the longest t / Q. Its tails fall as 1 / lag^2, and matter only far below that frequency. */
static const double REACH_PERIODS = 8, REACH_LOSSES = 8;
static const double FADING_BAND = 0.1; /* the share below Nyquist in which the phase goes to 0 */

struct tlrs_inverse_q {
    double dt;
    int64_t times, reach;
    float *taps; /* [time][2 reach + 1]: what a spike at that time becomes */
};

/* The logarithm of the filter for one second of travel. The data's spectrum at the complex
 * frequency that the earth maps to w is the lossless spectrum at w. */
static tlrs_c64 exponent_at(const tlrs_conditioning *steps, double hertz, double nyquist) {
    const double g = atan(1 / steps->q) / M_PI, reference = 2 * M_PI * steps->q_reference;
    const double omega = 2 * M_PI * hertz;
    if (hertz == 0) return 0;
    const tlrs_c64 exponent =
        I * omega - reference * cpow(I * omega / reference * cos(M_PI * g / 2), 1 / (1 - g));
    const double kept = pow(sin(M_PI / 2 * fmin((1 - hertz / nyquist) / FADING_BAND, 1)), 2);
    return creal(exponent) + I * kept * cimag(exponent);
}

static void tabulate(tlrs_inverse_q *filter, const tlrs_fourier *fourier, const tlrs_c64 *exponent,
                     double most_gain) {
    const int64_t reach = filter->reach;
#pragma omp parallel for num_threads(fourier->threads)
    for (int64_t n = 0; n < filter->times; n++) {
        tlrs_c64 *values = tlrs_fourier_buffer(fourier);
        const double t = (double)n * filter->dt;
        for (int64_t bin = 0; 2 * bin <= fourier->length; bin++) {
            /* The gain passes smoothly from exp(t real part) to its limit, and starts at 1. */
            const double loss = exp(-4 * t * creal(exponent[bin])), least = pow(most_gain, -4);
            values[bin] =
                cexp(I * t * cimag(exponent[bin])) / sqrt(sqrt(least + (1 - least) * loss));
        }
        tlrs_fourier_analytic(fourier, values);
        for (int64_t lag = -reach; lag <= reach; lag++) {
            const double inset = 2 * (1 - fabs((double)lag) / (double)(reach + 1));
            filter->taps[n * (2 * reach + 1) + reach + lag] =
                (float)(creal(values[tlrs_wrap(lag, fourier->length)]) *
                        pow(sin(M_PI / 2 * fmin(inset, 1)), 2));
        }
    }
}

tlrs_status tlrs_inverse_q_make(tlrs_pool *pool, const tlrs_context *context,
                                const tlrs_conditioning *steps, double dt, double end,
                                tlrs_inverse_q **made, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_fourier fourier;
    tlrs_c64 *exponent;
    const double times = ceil(fmax(end, 0) / dt) + 1;
    const double seconds = fmax(REACH_PERIODS / steps->q_reference, REACH_LOSSES * end / steps->q);
    const double reach = fmin(ceil(seconds / dt), times), bytes = 4 * times * (2 * reach + 1);
    if (bytes > (double)tlrs_context_free_memory(context) / 2)
        return TLRS_FAIL(
            err, TLRS_ENOMEM,
            "{q}: its filters for %.0f samples take %.3g MB, which is over half of what "
            "is free; raise {memory}, or shorten the traces",
            times, 1e-6 * bytes);
    TLRS_ALLOC(pool, *made, 1, err);
    tlrs_inverse_q *filter = *made;
    *filter = (tlrs_inverse_q){dt, (int64_t)times, (int64_t)reach, NULL};
    TLRS_ALLOC(pool, filter->taps, filter->times * (2 * filter->reach + 1), err);
    TLRS_TRY(tlrs_fourier_make(scratch, 4 * filter->reach, &fourier, err));
    TLRS_ALLOC(scratch, exponent, fourier.length / 2 + 1, err);
    for (int64_t bin = 0; 2 * bin <= fourier.length; bin++)
        exponent[bin] = exponent_at(steps, (double)bin / ((double)fourier.length * dt), 0.5 / dt);
    tabulate(filter, &fourier, exponent, pow(10, steps->q_limit / 20));
    return TLRS_OK;
}

TLRS_VECTORISED void tlrs_inverse_q_apply(const tlrs_inverse_q *filter, double start,
                                          const double *in, int64_t count, double *out) {
    const int64_t reach = filter->reach, first = llround(start / filter->dt);
    memset(out, 0, (size_t)count * sizeof *out);
    for (int64_t i = 0; i < count; i++) {
        const int64_t time = tlrs_min(tlrs_max(first + i, 0), filter->times - 1);
        const float *taps = filter->taps + time * (2 * reach + 1) + reach;
        const int64_t last = tlrs_min(reach, count - 1 - i);
        const double value = in[i];
#pragma omp simd
        for (int64_t lag = -tlrs_min(reach, i); lag <= last; lag++)
            out[i + lag] += value * taps[lag];
    }
}
