#include "problems/marchenko/first_guess.h"

enum { LEAST_ITERATIONS = 2 };

tlrs_status tlrs_first_guess_make(tlrs_pool *pool, const tlrs_loaded_kernel *loaded,
                                  const tlrs_space *spectra, tlrs_first_guess *guess,
                                  tlrs_error *err) {
    const tlrs_survey *survey = &loaded->kernel->survey;
    const int64_t slices = loaded->packed.slice_count, signals = spectra->traces * spectra->width;
    tlrs_device *device = spectra->device;
    float *frequency;
    guess->spectra = spectra;
    TLRS_TRY(tlrs_block_make(pool, spectra, spectra->samples, &guess->coda, err));
    TLRS_TRY(tlrs_mirror_make(pool, device, signals, &guess->before, err));
    TLRS_TRY(tlrs_mirror_make(pool, device, signals, &guess->now, err));
    TLRS_TRY(tlrs_mirror_make(pool, device, 2 * spectra->width, &guess->factors, err));
    TLRS_ALLOC(pool, frequency, slices, err);
    for (int64_t i = 0; i < slices; i++)
        frequency[i] =
            (float)tlrs_bin_frequency(&survey->sampling, survey->bins[loaded->slices[i]]);
    guess->frequency =
        tlrs_device_clone(pool, device, frequency, slices * (int64_t)sizeof *frequency, err);
    return guess->frequency ? TLRS_OK : TLRS_ENOMEM;
}

/* A solve that is unfinished or has gained energy passes nothing on. */
static bool is_worth_passing_on(const tlrs_outcome *outcome, bool had_guess) {
    return !outcome->active && !outcome->indefinite &&
           (had_guess || outcome->iterations >= LEAST_ITERATIONS);
}

void tlrs_first_guess_update(tlrs_first_guess *guess, const tlrs_arrival_loader *direct,
                             const double *energy, const tlrs_solver *last) {
    const tlrs_space *space = guess->spectra;
    const tlrs_mirror before = guess->now;
    const bool had_any = guess->any;
    float *a = guess->factors.host, *b = a + space->width;
    guess->now = guess->before;
    guess->before = before;
    tlrs_arrival_loader_copy_times(direct, guess->now);
    guess->any = false;
    for (int64_t c = 0; c < space->width; c++) {
        guess->made[c] =
            last && c < direct->count && is_worth_passing_on(last->outcomes + c, guess->made[c]);
        guess->any |= guess->made[c];
        const float gain =
            guess->made[c] ? (float)sqrt(tlrs_ratio(energy[c], guess->energy[c])) : 0;
        a[c] = had_any ? -gain : gain;
        b[c] = had_any ? gain : 0;
        guess->energy[c] = energy[c];
    }
    if (!last || !guess->any) return;
    tlrs_device_transfer(space->device, guess->factors.device, a,
                         2 * space->width * (int64_t)sizeof *a);
    const tlrs_time_shift shift = {.slices = space->samples.count / 2,
                                   .traces = space->traces,
                                   .width = space->width,
                                   .frequency = guess->frequency,
                                   .before = guess->before.device,
                                   .now = guess->now.device,
                                   .a = guess->factors.device,
                                   .b = guess->factors.device + space->width,
                                   .x = last->solution,
                                   .y = guess->coda.values};
    space->device->ops->shift_times(space->device, &shift);
}
