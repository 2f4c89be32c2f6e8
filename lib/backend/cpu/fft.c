/* The transform by FFTW, vectorised across neighbouring signals so that no block is transposed.
 * Only complex transforms work that way, so at an even length the odd samples go in as imaginary
 * parts, and two terms of that half-length transform give each bin. */
#include "backend/cpu/parts.h"
#include "core/parallel.h"

#include <complex.h>
#include <fftw3.h>
#include <math.h>
#include <omp.h>
#include <string.h>

/* In signals. LINES fill a cache line, and the padded PITCH keeps rows from sharing cache sets. */
enum { LINES = 16, PITCH = LINES + 4, AHEAD = 32 };

#define EACH_LINE _Pragma("omp simd") for (int line = 0; line < LINES; line++)

typedef float real_row[LINES];
typedef float complex_row[PITCH][2];

typedef struct {
    int64_t term[2];
    float weight[2][2][2]; /* [bin's part][term][term's part] */
} recipe;

typedef struct {
    fftwf_plan forward, backward;
    int64_t terms;
    bool paired;
    recipe *recipes; /* by bin */
    complex_row *buffers;
} workspace;

/* The real samples share their memory with the terms. */
typedef struct {
    complex_row *packed, *terms;
    real_row *samples;
} buffers;

static buffers my_buffers(const workspace *space) {
    complex_row *mine = space->buffers + 2 * space->terms * omp_get_thread_num();
    return (buffers){mine, mine + space->terms, (real_row *)(mine + space->terms)};
}

static inline void load_row(const float *from, int64_t count, real_row row) {
    __builtin_prefetch(from + AHEAD, 0, 2);
    if (count == LINES) {
        memcpy(row, from, sizeof(real_row));
        return;
    }
    memset(row, 0, sizeof(real_row));
    memcpy(row, from, (size_t)count * sizeof *row);
}

static inline void store_row(float *to, int64_t count, const real_row row) {
    __builtin_prefetch(to + AHEAD, 1, 2);
    if (count == LINES)
        memcpy(to, row, sizeof(real_row));
    else
        memcpy(to, row, (size_t)count * sizeof *row);
}

TLRS_VECTORISED static void lines_to_spectrum(const tlrs_fft *fft, tlrs_span samples, int64_t count,
                                              const float *time, float *spectrum) {
    const workspace *space = fft->state;
    const buffers in = my_buffers(space);
    const int64_t pitch = fft->signals, length = fft->length;
    real_row row[2];
    memset(in.samples, 0, (size_t)length * sizeof *in.samples);
    for (int64_t i = 0, t = tlrs_wrap(samples.first, length); i < samples.count;
         i++, t = t + 1 < length ? t + 1 : 0) {
        load_row(time + i * pitch, count, row[0]);
        EACH_LINE in.samples[t][line] += row[0][line];
    }
    for (int64_t n = 0; n < space->terms; n++) {
        static const real_row zero = {0};
        const float *real = in.samples[space->paired ? 2 * n : n],
                    *imaginary = space->paired ? real + LINES : zero;
        EACH_LINE in.packed[n][line][0] = real[line], in.packed[n][line][1] = imaginary[line];
    }
    fftwf_execute_dft(space->forward, (fftwf_complex *)in.packed, (fftwf_complex *)in.terms);
    for (int64_t bin = 0; bin < fft->bin_count; bin++, spectrum += 2 * pitch) {
        const recipe r = space->recipes[bin];
        float(*a)[2] = in.terms[r.term[0]], (*b)[2] = in.terms[r.term[1]];
        EACH_LINE {
            const float ar = a[line][0], ai = a[line][1], br = b[line][0], bi = b[line][1];
            row[0][line] = r.weight[0][0][0] * ar + r.weight[0][0][1] * ai +
                           r.weight[0][1][0] * br + r.weight[0][1][1] * bi;
            row[1][line] = r.weight[1][0][0] * ar + r.weight[1][0][1] * ai +
                           r.weight[1][1][0] * br + r.weight[1][1][1] * bi;
        }
        store_row(spectrum, count, row[0]);
        store_row(spectrum + pitch, count, row[1]);
    }
}

TLRS_VECTORISED static void lines_to_time(const tlrs_fft *fft, tlrs_span samples, int64_t count,
                                          const float *spectrum, float *time) {
    const workspace *space = fft->state;
    const buffers in = my_buffers(space);
    const int64_t pitch = fft->signals, length = fft->length;
    real_row row[2];
    memset(in.terms, 0, (size_t)space->terms * sizeof *in.terms);
    for (int64_t bin = 0; bin < fft->bin_count; bin++, spectrum += 2 * pitch) {
        const recipe r = space->recipes[bin];
        load_row(spectrum, count, row[0]);
        load_row(spectrum + pitch, count, row[1]);
        for (int k = 0; k < 2; k++) {
            float(*term)[2] = in.terms[r.term[k]];
            EACH_LINE {
                term[line][0] +=
                    r.weight[0][k][0] * row[0][line] + r.weight[1][k][0] * row[1][line];
                term[line][1] +=
                    r.weight[0][k][1] * row[0][line] + r.weight[1][k][1] * row[1][line];
            }
        }
    }
    fftwf_execute_dft(space->backward, (fftwf_complex *)in.terms, (fftwf_complex *)in.packed);
    for (int64_t i = 0, t = tlrs_wrap(samples.first, length); i < samples.count;
         i++, t = t + 1 < length ? t + 1 : 0) {
        float(*packed)[2] = in.packed[space->paired ? t / 2 : t];
        EACH_LINE row[0][line] = packed[line][0], row[1][line] = packed[line][1];
        store_row(time + i * pitch, count, row[space->paired && t % 2]);
    }
}

static void transform(const tlrs_fft *fft, tlrs_span samples, __typeof__(lines_to_time) *lines,
                      const float *from, float *to) {
#pragma omp parallel for schedule(static) if (fft->signals > 2L * LINES)
    for (int64_t first = 0; first < fft->signals; first += LINES)
        lines(fft, samples, tlrs_min(LINES, fft->signals - first), from + first, to + first);
}

static void to_spectrum(const tlrs_fft *fft, tlrs_span samples, const float *time,
                        float *spectrum) {
    transform(fft, samples, lines_to_spectrum, time, spectrum);
}

static void to_time(const tlrs_fft *fft, tlrs_span samples, const float *spectrum, float *time) {
    transform(fft, samples, lines_to_time, spectrum, time);
}

/* Bin k of M pairs is a Z[k] + (1 - a) conj(Z[M - k]), with a = (1 - i exp(-pi i k / M)) / 2. */
static recipe recipe_for(const workspace *space, const tlrs_fft_bin *bin) {
    const int64_t terms = space->terms;
    const tlrs_c64 a = space->paired ? (1 - I * cexp(-M_PI * I * bin->bin / (double)terms)) / 2 : 1;
    const tlrs_c64 factors[2][2] = {{a, I * a}, {1 - a, -I * (1 - a)}};
    recipe made = {.term = {bin->bin % terms, (terms - bin->bin) % terms}};
    for (int k = 0; k < 2; k++)
        for (int part = 0; part < 2; part++) {
            made.weight[0][k][part] = (float)(bin->gain[0] * creal(factors[k][part]));
            made.weight[1][k][part] = (float)(bin->gain[1] * cimag(factors[k][part]));
        }
    return made;
}

static void destroy_plans(void *state) {
    workspace *space = state;
    fftwf_destroy_plan(space->forward);
    fftwf_destroy_plan(space->backward);
}

static fftwf_plan plan(int terms, complex_row *from, complex_row *to, int sign) {
    return fftwf_plan_many_dft(1, &terms, LINES, (fftwf_complex *)from, NULL, PITCH, 1,
                               (fftwf_complex *)to, NULL, PITCH, 1, sign,
                               FFTW_ESTIMATE | FFTW_DESTROY_INPUT);
}

tlrs_status tlrs_fftw_make(tlrs_pool *pool, tlrs_fft *fft, tlrs_error *err) {
    workspace *space;
    TLRS_ALLOC(pool, space, 1, err);
    space->paired = fft->length % 2 == 0;
    space->terms = space->paired ? fft->length / 2 : fft->length;
    TLRS_ALLOC(pool, space->buffers, 2 * space->terms * tlrs_thread_count(), err);
    TLRS_ALLOC(pool, space->recipes, fft->bin_count, err);
    for (int64_t bin = 0; bin < fft->bin_count; bin++)
        space->recipes[bin] = recipe_for(space, &fft->bins[bin]);
    complex_row *packed = space->buffers, *terms = packed + space->terms;
    space->forward = plan((int)space->terms, packed, terms, FFTW_FORWARD);
    space->backward = plan((int)space->terms, terms, packed, FFTW_BACKWARD);
    TLRS_TRY(tlrs_pool_defer(pool, destroy_plans, space, err));
    if (!space->forward || !space->backward)
        return TLRS_FAIL(err, TLRS_ENOMEM, "FFTW has no plan for %lld samples; use another nfft",
                         (long long)fft->length);
    fft->to_spectrum = to_spectrum;
    fft->to_time = to_time;
    fft->state = space;
    return TLRS_OK;
}
