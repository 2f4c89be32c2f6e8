#include "problems/srme/matching.h"

#include "core/scratch.h"

#include <cblas.h>
#include <complex.h>
#include <lapacke.h>
#include <math.h>

enum { REWEIGHTINGS = 3 };
static const double NYQUIST_SHARE = 0.8; /* that the band may fill, at the taps' interval */
static const double CORNER = 0.05;       /* of the rms residual, below which the norm is L2 */
static const double RIDGE = 1e-5;
static const double MOST_ADVANCE = 0.6; /* of the time of the first arrival */
static const double LIVE = 1e-3;        /* of the energy at the strongest offset */
static const double ONSET = 0.1;        /* of the near traces' peak power */
/* In seconds, and in periods of the band's highest frequency. */
static const double BUBBLE = 0.16, LONG_REACH = 7;

tlrs_short_filter tlrs_short_filter_for(const tlrs_spectrum *spectrum, double seconds) {
    const tlrs_sampling *sampling = &spectrum->survey->sampling;
    const double step = fmax(1, floor(NYQUIST_SHARE / (2 * spectrum->high * sampling->dt))),
                 samples = fmin(seconds / sampling->dt, (double)sampling->nt / 6);
    return (tlrs_short_filter){.reach =
                                   (int64_t)fmax(1, fmin(TLRS_MOST_LAGS, round(samples / step))),
                               .step = (int64_t)step};
}

tlrs_short_filter tlrs_long_filter_for(const tlrs_spectrum *spectrum) {
    return tlrs_short_filter_for(spectrum, fmax(BUBBLE, LONG_REACH / spectrum->high));
}

tlrs_c64 tlrs_short_filter_at(const tlrs_short_filter *filter, const tlrs_sampling *sampling,
                              int64_t bin) {
    tlrs_c64 sum = 0;
    for (int64_t k = -filter->reach; k <= filter->reach; k++)
        sum += filter->taps[filter->reach + k] *
               cexp(-2 * M_PI * I * (double)(k * filter->step * bin) / (double)sampling->nfft);
    return tlrs_bin_is_real(sampling, bin) ? creal(sum) : sum;
}

static int64_t end_of(tlrs_span span) {
    return span.first + span.count;
}

/* Where one of the used traces starts. */
static int64_t start_of(const tlrs_matching *m, int64_t trace) {
    return (trace / m->used.count * m->traces + m->used.first + trace % m->used.count) * m->nt;
}

/* Fills row[tap] with the delayed multiples at one sample, and gives the residual there. */
static double residual_at(const tlrs_matching *m, const tlrs_short_filter *filter, int64_t start,
                          int64_t t, double *row) {
    double sum = m->data[start + t];
    for (int64_t k = 0; k <= 2 * filter->reach; k++) {
        const int64_t from = t - (k - filter->reach) * filter->step;
        row[k] = k >= filter->unused && from >= 0 && from < m->nt ? m->multiples[start + from] : 0;
        sum += filter->taps[k] * row[k];
    }
    return sum;
}

/* The residual's mean magnitude and its rms. */
static void residual_norms(const tlrs_matching *m, const tlrs_short_filter *filter, double *mean,
                           double *rms) {
    double row[2 * TLRS_MOST_LAGS + 1], count = 0;
    *mean = *rms = 0;
    for (int64_t trace = 0; trace < m->shots * m->used.count; trace++)
        for (int64_t t = m->fitted.first, start = start_of(m, trace); t < end_of(m->fitted);
             t += filter->step) {
            const double residual = residual_at(m, filter, start, t, row);
            *mean += fabs(residual);
            *rms += residual * residual;
            count++;
        }
    *mean /= fmax(1, count);
    *rms = sqrt(*rms / fmax(1, count));
}

/* The data are a last column of the rows, so one product gives both sides of the normal equations.
 */
static tlrs_status fit(const tlrs_matching *m, bool reweighted, tlrs_short_filter *filter,
                       tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const int taps = (int)(2 * filter->reach + 1), size = taps + 1,
              count = (int)tlrs_ceil_div(m->fitted.count, filter->step);
    double *rows, *gram, mean, rms = 0;
    TLRS_ALLOC(scratch, rows, (int64_t)count * size, err);
    TLRS_ALLOC(scratch, gram, (int64_t)size * size, err);
    if (reweighted) residual_norms(m, filter, &mean, &rms);
    for (int64_t trace = 0; trace < m->shots * m->used.count; trace++) {
        for (int64_t i = 0, start = start_of(m, trace); i < count; i++) {
            double *row = rows + i * size;
            const int64_t t = m->fitted.first + i * filter->step;
            const double residual = residual_at(m, filter, start, t, row),
                         weight =
                             rms > 0 ? 1 / sqrt(sqrt(pow(residual / rms, 2) + CORNER * CORNER)) : 1;
            row[taps] = -m->data[start + t];
            for (int k = 0; k < size; k++) row[k] *= weight;
        }
        cblas_dsyrk(CblasColMajor, CblasUpper, CblasNoTrans, size, count, 1, rows, size, 1, gram,
                    size);
    }
    double *solution = gram + (int64_t)taps * size;
    const double ridge = RIDGE * gram[filter->reach * (size + 1)];
    for (int64_t k = 0; k < taps; k++) gram[k * (size + 1)] += ridge;
    const bool solved =
        LAPACKE_dposv(LAPACK_COL_MAJOR, 'U', taps, 1, gram, size, solution, size) == 0;
    for (int k = 0; k < taps; k++) filter->taps[k] = solved ? solution[k] : 0;
    return TLRS_OK;
}

static double offset_energy(const tlrs_matching *m, int64_t trace) {
    double sum = 0;
    for (int64_t shot = 0; shot < m->shots; shot++)
        for (int64_t t = 0; t < m->nt; t++)
            sum += pow(m->data[(shot * m->traces + trace) * m->nt + t], 2);
    return sum;
}

int64_t tlrs_matching_live_traces(const tlrs_matching *matching) {
    double peak = 0;
    int64_t count = matching->traces;
    for (int64_t i = 0; i < count; i++) peak = fmax(peak, offset_energy(matching, i));
    while (offset_energy(matching, count - 1) < LIVE * peak) count--;
    return count;
}

static double near_power(const tlrs_matching *m, int64_t t) {
    double sum = 0;
    for (int64_t shot = 0; shot < m->shots; shot++)
        for (int64_t i = 0; i < tlrs_ceil_div(m->used.count, 4); i++)
            sum += pow(m->data[(shot * m->traces + i) * m->nt + t], 2);
    return sum;
}

void tlrs_matching_limit_advance(const tlrs_matching *matching, tlrs_short_filter *filter) {
    double peak = 0;
    int64_t onset = 0;
    for (int64_t t = 0; t < matching->nt; t++) peak = fmax(peak, near_power(matching, t));
    while (near_power(matching, onset) < ONSET * peak) onset++;
    const int64_t allowed = (int64_t)(MOST_ADVANCE * (double)onset) / filter->step;
    filter->unused = tlrs_max(0, filter->reach - allowed);
}

static double multiples_size(const tlrs_matching *m, const tlrs_short_filter *filter, int64_t t) {
    double row[2 * TLRS_MOST_LAGS + 1], sum = 0;
    for (int64_t trace = 0; trace < m->shots * m->used.count; trace++) {
        const int64_t start = start_of(m, trace);
        sum += fabs(residual_at(m, filter, start, t, row) - m->data[start + t]);
    }
    return sum;
}

int64_t tlrs_matching_median_time(const tlrs_matching *matching, const tlrs_short_filter *filter) {
    const int64_t end = end_of(matching->fitted);
    double left = 0;
    int64_t t;
    for (t = matching->fitted.first; t < end; t += filter->step)
        left += multiples_size(matching, filter, t) / 2;
    for (t = matching->fitted.first; t < end && left > 0; t += filter->step)
        left -= multiples_size(matching, filter, t);
    return tlrs_min(t, end);
}

tlrs_status tlrs_matching_improve(const tlrs_matching *matching, tlrs_short_filter *filter,
                                  tlrs_error *err) {
    const bool started = filter->taps[filter->reach] != 0;
    for (int i = 0; i < (started ? REWEIGHTINGS : 1); i++)
        TLRS_TRY(fit(matching, started, filter, err));
    return TLRS_OK;
}

double tlrs_matching_drop(const tlrs_matching *matching, const tlrs_short_filter *filter) {
    double before, after, rms;
    residual_norms(matching, &(tlrs_short_filter){.step = filter->step}, &before, &rms);
    residual_norms(matching, filter, &after, &rms);
    return before > 0 ? 1 - after / before : 0;
}
