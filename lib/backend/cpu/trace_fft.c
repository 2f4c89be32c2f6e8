#include "backend/trace_fft.h"

#include "core/parallel.h"

#include <fftw3.h>
#include <omp.h>
#include <string.h>

/* Each thread copies a trace through two aligned buffers of `pitch` floats. */
typedef struct {
    fftwf_plan forward, backward;
    int64_t pitch;
    float *buffers;
} workspace;

static void transform(const tlrs_trace_fft *fft, bool forward, const float *from, float *to) {
    const workspace *space = fft->state;
    const int64_t sizes[] = {fft->length, 2 * (fft->length / 2 + 1)};
#pragma omp parallel for if (fft->traces * fft->length > TLRS_WORTH_THREADS)
    for (int64_t trace = 0; trace < fft->traces; trace++) {
        float *in = space->buffers + 2 * space->pitch * omp_get_thread_num(),
              *out = in + space->pitch;
        memcpy(in, from + trace * sizes[!forward], (size_t)sizes[!forward] * sizeof *in);
        if (forward)
            fftwf_execute_dft_r2c(space->forward, in, (fftwf_complex *)out);
        else
            fftwf_execute_dft_c2r(space->backward, (fftwf_complex *)in, out);
        memcpy(to + trace * sizes[forward], out, (size_t)sizes[forward] * sizeof *out);
    }
}

static void to_bins(const tlrs_trace_fft *fft, const float *time, float *bins) {
    transform(fft, true, time, bins);
}

static void to_time(const tlrs_trace_fft *fft, float *bins, float *time) {
    transform(fft, false, bins, time);
}

static void destroy_plans(void *state) {
    const workspace *space = state;
    fftwf_destroy_plan(space->forward);
    fftwf_destroy_plan(space->backward);
}

tlrs_status tlrs_trace_fft_make(tlrs_pool *pool, tlrs_trace_fft *fft, tlrs_error *err) {
#ifdef TLRS_HAVE_CUDA
    if (tlrs_has_own_memory(fft->device)) return tlrs_cuda_trace_fft_make(pool, fft, err);
#endif
    workspace *space;
    TLRS_ALLOC(pool, space, 1, err);
    space->pitch = tlrs_round_up(fft->length + 2, 16);
    TLRS_ALLOC(pool, space->buffers, 2 * space->pitch * tlrs_thread_count(), err);
    float *in = space->buffers, *out = in + space->pitch;
    const int length = (int)fft->length;
    space->forward = fftwf_plan_dft_r2c_1d(length, in, (fftwf_complex *)out, FFTW_ESTIMATE);
    space->backward = fftwf_plan_dft_c2r_1d(length, (fftwf_complex *)in, out, FFTW_ESTIMATE);
    TLRS_TRY(tlrs_pool_defer(pool, destroy_plans, space, err));
    if (!space->forward || !space->backward)
        return TLRS_FAIL(err, TLRS_ENOMEM, "FFTW has no plan for %d samples; use another nfft",
                         length);
    fft->to_bins = to_bins;
    fft->to_time = to_time;
    fft->state = space;
    return TLRS_OK;
}
