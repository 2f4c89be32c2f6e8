/* The pruned transform on the CPU. A span is folded about its middle, so that its even part meets
 * only cosines and its odd part only sines, which halves the work. */
#include "backend/cpu/kernels.h"
#include "backend/cpu/parts.h"
#include "core/flush_to_zero.h"
#include "core/parallel.h"

#include <math.h>
#include <omp.h>

typedef struct {
    const tlrs_cpu_kernels *kernels;
    int64_t most_lags, scratch_size;
    double (*circle)[2];          /* the cosine and sine of pi i / length */
    float *by_bin[2], *by_lag[2]; /* for spans of an even and of an odd length */
    float (*turns)[2][2];
    float *scratch;
} workspace;

static const double *phase_at(const tlrs_fft *fft, int64_t half_samples, int64_t bin) {
    const workspace *space = fft->state;
    return space->circle[tlrs_wrap(half_samples * fft->bins[bin].bin, 2 * fft->length)];
}

static void transform(const tlrs_fft *fft, tlrs_span samples, tlrs_folded_kernel *kernel,
                      const float *from, float *to) {
    const workspace *space = fft->state;
    const int64_t group = 2 * space->kernels->wide.columns;
    for (int64_t k = 0; k < fft->bin_count; k++) {
        const double *middle = phase_at(fft, 2 * samples.first + samples.count - 1, k);
        const float *gain = fft->bins[k].gain, cosine = (float)middle[0], sine = (float)middle[1];
        space->turns[k][0][0] = gain[0] * cosine, space->turns[k][0][1] = -gain[0] * sine;
        space->turns[k][1][0] = -gain[1] * sine, space->turns[k][1][1] = -gain[1] * cosine;
    }
    const tlrs_folded_pass pass = {.samples = samples.count,
                                   .bins = fft->bin_count,
                                   .signals = fft->signals,
                                   .most_lags = space->most_lags,
                                   .by_bin = space->by_bin[samples.count % 2],
                                   .by_lag = space->by_lag[samples.count % 2],
                                   .turns = space->turns};
#pragma omp parallel if (fft->signals > 4 * group)
    {
        const unsigned mode = tlrs_flush_to_zero_begin();
        float *scratch = space->scratch + omp_get_thread_num() * space->scratch_size;
/* A host program's own threads may hold some of the cores. */
#pragma omp for schedule(dynamic, 4) nowait
        for (int64_t first = 0; first < fft->signals; first += group)
            kernel(&pass, tlrs_min(group, fft->signals - first), from + first, to + first, scratch);
        tlrs_flush_to_zero_end(mode);
    }
}

static void to_spectrum(const tlrs_fft *fft, tlrs_span samples, const float *time,
                        float *spectrum) {
    const workspace *space = fft->state;
    transform(fft, samples, space->kernels->to_spectrum, time, spectrum);
}

static void to_time(const tlrs_fft *fft, tlrs_span samples, const float *spectrum, float *time) {
    const workspace *space = fft->state;
    transform(fft, samples, space->kernels->to_time, spectrum, time);
}

static tlrs_status fill_tables(tlrs_pool *pool, const tlrs_fft *fft, int odd, tlrs_error *err) {
    workspace *space = fft->state;
    const int64_t lags = space->most_lags, bins = fft->bin_count;
    TLRS_ALLOC(pool, space->by_bin[odd], 2 * (bins + TLRS_SPARE_ROWS) * lags, err);
    TLRS_ALLOC(pool, space->by_lag[odd], 2 * (lags + TLRS_SPARE_ROWS) * bins, err);
    for (int64_t j = 0; j < lags; j++)
        for (int64_t k = 0; k < bins; k++) {
            const double *phase = phase_at(fft, 2 * j + !odd, k);
            for (int part = 0; part < 2; part++)
                space->by_bin[odd][2 * (k * lags + j) + part] =
                    space->by_lag[odd][2 * (j * bins + k) + part] = (float)phase[part];
        }
    return TLRS_OK;
}

tlrs_status tlrs_folded_dft_make(tlrs_pool *pool, tlrs_fft *fft, tlrs_error *err) {
    workspace *space;
    TLRS_ALLOC(pool, space, 1, err);
    TLRS_TRY(tlrs_cpu_kernels_choose(&space->kernels, err));
    space->most_lags = (fft->most_samples + 1) / 2;
    space->scratch_size =
        4 * space->kernels->wide.columns * tlrs_max(space->most_lags, fft->bin_count);
    TLRS_ALLOC(pool, space->scratch, space->scratch_size * tlrs_thread_count(), err);
    TLRS_ALLOC(pool, space->turns, fft->bin_count, err);
    TLRS_ALLOC(pool, space->circle, 2 * fft->length, err);
    for (int64_t i = 0; i < 2 * fft->length; i++) {
        space->circle[i][0] = cos(M_PI * (double)i / (double)fft->length);
        space->circle[i][1] = sin(M_PI * (double)i / (double)fft->length);
    }
    fft->to_spectrum = to_spectrum;
    fft->to_time = to_time;
    fft->state = space;
    TLRS_TRY(fill_tables(pool, fft, 0, err));
    return fill_tables(pool, fft, 1, err);
}
