#include "mdc/fft.h"
#include "core/parallel.h"

#include <fftw3.h>
#include <omp.h>
#include <string.h>

enum { LINES = 16 }; /* signals at a time: one cache line of each sample */

typedef struct {
    fftwf_plan forward, backward;
    int64_t time_pitch, bin_pitch; /* floats */
    float *buffers;
} workspace;

static float *my_time(const workspace *space) {
    return space->buffers + (space->time_pitch + space->bin_pitch) * LINES * omp_get_thread_num();
}

static void to_spectrum(const tlrs_fft *fft, tlrs_span samples, const float *time,
                        float *spectrum) {
    const workspace *space = fft->state;
#pragma omp parallel for if (fft->signals > LINES)
    for (int64_t first = 0; first < fft->signals; first += LINES) {
        const int64_t count = tlrs_min(LINES, fft->signals - first);
        float *traces = my_time(space), *bins = traces + LINES * space->time_pitch;
        memset(traces, 0, LINES * (size_t)space->time_pitch * sizeof *traces);
        for (int64_t i = 0, t = tlrs_wrap(samples.first, fft->length); i < samples.count;
             i++, t = t + 1 < fft->length ? t + 1 : 0)
            for (int64_t line = 0; line < count; line++)
                traces[line * space->time_pitch + t] += time[i * fft->signals + first + line];
        fftwf_execute_dft_r2c(space->forward, traces, (fftwf_complex *)bins);
        for (int64_t row = 0; row < 2 * fft->bin_count; row++) {
            const tlrs_fft_bin *bin = &fft->bins[row / 2];
            for (int64_t line = 0; line < count; line++)
                spectrum[row * fft->signals + first + line] =
                    bin->gain[row % 2] * bins[line * space->bin_pitch + 2L * bin->bin + row % 2];
        }
    }
}

static void to_time(const tlrs_fft *fft, tlrs_span samples, const float *spectrum, float *time) {
    const workspace *space = fft->state;
#pragma omp parallel for if (fft->signals > LINES)
    for (int64_t first = 0; first < fft->signals; first += LINES) {
        const int64_t count = tlrs_min(LINES, fft->signals - first);
        float *traces = my_time(space), *bins = traces + LINES * space->time_pitch;
        memset(bins, 0, LINES * (size_t)space->bin_pitch * sizeof *bins);
        for (int64_t row = 0; row < 2 * fft->bin_count; row++) {
            const tlrs_fft_bin *bin = &fft->bins[row / 2];
            const float gain =
                bin->gain[row % 2] * (bin->gain[1] == 0 ? 1 : 0.5F); /* FFTW adds the mirror bin */
            for (int64_t line = 0; line < count; line++)
                bins[line * space->bin_pitch + 2L * bin->bin + row % 2] =
                    gain * spectrum[row * fft->signals + first + line];
        }
        fftwf_execute_dft_c2r(space->backward, (fftwf_complex *)bins, traces);
        for (int64_t i = 0, t = tlrs_wrap(samples.first, fft->length); i < samples.count;
             i++, t = t + 1 < fft->length ? t + 1 : 0)
            for (int64_t line = 0; line < count; line++)
                time[i * fft->signals + first + line] = traces[line * space->time_pitch + t];
    }
}

static void destroy_plans(void *state) {
    workspace *space = state;
    fftwf_destroy_plan(space->forward);
    fftwf_destroy_plan(space->backward);
}

/* An odd number of cache lines, so that the lines do not evict each other. */
static int64_t pitch_for(int64_t floats) {
    return 16 * (tlrs_ceil_div(floats, 16) | 1);
}

tlrs_status tlrs_fftw_make(tlrs_pool *pool, tlrs_fft *fft, tlrs_error *err) {
    workspace *space;
    TLRS_ALLOC(pool, space, 1, err);
    space->time_pitch = pitch_for(fft->length);
    space->bin_pitch = pitch_for(fft->length + 2);
    TLRS_ALLOC(pool, space->buffers,
               (space->time_pitch + space->bin_pitch) * LINES * tlrs_thread_count(), err);
    const int length = (int)fft->length, time_pitch = (int)space->time_pitch,
              bin_pitch = (int)space->bin_pitch / 2;
    fftwf_complex *bins = (fftwf_complex *)(space->buffers + LINES * space->time_pitch);
    space->forward = fftwf_plan_many_dft_r2c(1, &length, LINES, space->buffers, NULL, 1, time_pitch,
                                             bins, NULL, 1, bin_pitch, FFTW_ESTIMATE);
    space->backward = fftwf_plan_many_dft_c2r(1, &length, LINES, bins, NULL, 1, bin_pitch,
                                              space->buffers, NULL, 1, time_pitch, FFTW_ESTIMATE);
    TLRS_TRY(tlrs_pool_defer(pool, destroy_plans, space, err));
    if (!space->forward || !space->backward)
        return TLRS_FAIL(err, TLRS_ENOMEM, "FFTW has no plan for %d samples; use another nfft",
                         length);
    fft->to_spectrum = to_spectrum;
    fft->to_time = to_time;
    fft->state = space;
    return TLRS_OK;
}
