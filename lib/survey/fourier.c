#include "survey/fourier.h"

#include <complex.h>
#include <fftw3.h>
#include <inttypes.h>
#include <limits.h>
#include <omp.h>
#include <string.h>

int64_t tlrs_fourier_length(int64_t least) {
    int64_t length = 16;
    while (length < least) length *= 2;
    return length;
}

static void destroy_plan(void *plan) {
    fftw_destroy_plan(plan);
}

static tlrs_status make_plan(tlrs_pool *pool, const tlrs_fourier *fourier, int sign, void **plan,
                             tlrs_error *err) {
    *plan = fourier->length > INT_MAX ? NULL
                                      : fftw_plan_dft_1d((int)fourier->length, fourier->buffers,
                                                         fourier->buffers, sign, FFTW_ESTIMATE);
    if (!*plan)
        return TLRS_FAIL(err, TLRS_ENOMEM,
                         "cannot plan a transform of %" PRId64 " samples; use a shorter time axis",
                         fourier->length);
    return tlrs_pool_defer(pool, destroy_plan, *plan, err);
}

tlrs_status tlrs_fourier_make(tlrs_pool *pool, int64_t least, tlrs_fourier *fourier,
                              tlrs_error *err) {
    fourier->length = tlrs_fourier_length(least);
    fourier->threads = omp_get_max_threads();
    TLRS_ALLOC(pool, fourier->buffers, fourier->length * fourier->threads, err);
    TLRS_TRY(make_plan(pool, fourier, FFTW_FORWARD, &fourier->forward, err));
    return make_plan(pool, fourier, FFTW_BACKWARD, &fourier->backward, err);
}

tlrs_c64 *tlrs_fourier_buffer(const tlrs_fourier *fourier) {
    tlrs_c64 *buffer = fourier->buffers + fourier->length * omp_get_thread_num();
    return memset(buffer, 0, (size_t)fourier->length * sizeof *buffer);
}

tlrs_c64 *tlrs_fourier_spectrum(const tlrs_fourier *fourier, const float *trace, int64_t count) {
    tlrs_c64 *buffer = tlrs_fourier_buffer(fourier);
    for (int64_t i = 0; i < count; i++) buffer[i] = trace[i];
    fftw_execute_dft(fourier->forward, buffer, buffer);
    return buffer;
}

void tlrs_fourier_analytic(const tlrs_fourier *fourier, tlrs_c64 *buffer) {
    int64_t half = fourier->length / 2;
    for (int64_t bin = 0; bin <= half; bin++)
        buffer[bin] *= (bin == 0 || bin == half ? 1 : 2) / (double)fourier->length;
    memset(buffer + half + 1, 0, (size_t)(half - 1) * sizeof *buffer);
    fftw_execute_dft(fourier->backward, buffer, buffer);
}
