#include "backend/fft.h"

#include <math.h>

/* The table has a row for each sample, over enough turns of the circle that any span is one run. */
typedef struct {
    float *table; /* [length + fft->most_samples][bin][real, imaginary] */
} workspace;

static void multiply(const tlrs_fft *fft, tlrs_span samples, bool forward, const float *from,
                     float *to) {
    const workspace *space = fft->state;
    const int64_t parts = 2 * fft->bin_count;
    if (samples.count == 0 && forward)
        fft->device->ops->zero(fft->device, to, parts * fft->signals * (int64_t)sizeof *to);
    if (samples.count == 0) return;
    const tlrs_matrix_product product = {.rows = forward ? parts : samples.count,
                                         .columns = fft->signals,
                                         .inner = forward ? samples.count : parts,
                                         .transposed = forward,
                                         .accuracy = fft->accuracy,
                                         .a = space->table +
                                              tlrs_wrap(samples.first, fft->length) * parts,
                                         .b = from,
                                         .c = to};
    fft->device->ops->multiply(fft->device, &product);
}

static void to_spectrum(const tlrs_fft *fft, tlrs_span samples, const float *time,
                        float *spectrum) {
    multiply(fft, samples, true, time, spectrum);
}

static void to_time(const tlrs_fft *fft, tlrs_span samples, const float *spectrum, float *time) {
    multiply(fft, samples, false, spectrum, time);
}

static tlrs_status fill_table(tlrs_pool *pool, tlrs_pool *scratch, const tlrs_fft *fft,
                              int64_t rows, workspace *space, tlrs_error *err) {
    double(*turn)[2];
    float(*table)[2];
    TLRS_ALLOC(scratch, turn, fft->length, err);
    TLRS_ALLOC(scratch, table, rows * fft->bin_count, err);
    for (int64_t i = 0; i < fft->length; i++) {
        turn[i][0] = cos(2 * M_PI * (double)i / (double)fft->length);
        turn[i][1] = -sin(2 * M_PI * (double)i / (double)fft->length);
    }
    for (int64_t t = 0; t < rows; t++)
        for (int64_t k = 0; k < fft->bin_count; k++)
            for (int part = 0; part < 2; part++)
                table[t * fft->bin_count + k][part] =
                    (float)(fft->bins[k].gain[part] *
                            turn[t * fft->bins[k].bin % fft->length][part]);
    space->table = tlrs_device_clone(pool, fft->device, table,
                                     rows * fft->bin_count * (int64_t)sizeof *table, err);
    return space->table ? TLRS_OK : TLRS_ENOMEM;
}

tlrs_status tlrs_matrix_dft_make(tlrs_pool *pool, tlrs_fft *fft, tlrs_error *err) {
    tlrs_pool scratch = {.count = pool->count};
    workspace *space;
    TLRS_ALLOC(pool, space, 1, err);
    fft->to_spectrum = to_spectrum;
    fft->to_time = to_time;
    fft->state = space;
    return tlrs_pool_finish(
        &scratch, fill_table(pool, &scratch, fft, fft->length + fft->most_samples, space, err));
}
