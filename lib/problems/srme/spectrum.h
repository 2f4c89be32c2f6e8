/* What the norms of a kernel's slices tell of its wavelet. */
#ifndef TLRS_PROBLEMS_SRME_SPECTRUM_H
#define TLRS_PROBLEMS_SRME_SPECTRUM_H

#include "compress/kernel.h"

typedef struct {
    const tlrs_survey *survey;
    /* For each slice, at most 1: its energy over the number of plane waves that travel at its
     * frequency. That is about level for a reflection response without a wavelet. */
    double *power;
    double *hertz;
    double low, high; /* in hertz, between which the power is within 40 dB of its peak */
} tlrs_spectrum;

tlrs_status tlrs_spectrum_measure(tlrs_pool *pool, const tlrs_kernel *kernel,
                                  tlrs_spectrum *spectrum, tlrs_error *err);

/* The inverse of the wavelet's amplitude, up to a factor, and tapered at the ends of the band. */
tlrs_status tlrs_spectrum_whitener(tlrs_pool *pool, const tlrs_spectrum *spectrum,
                                   tlrs_c64 **filter, tlrs_error *err);

/* The damped inverse of a signature, up to a factor. `text` is spike, ricker:HZ or a gathers file
 * of one trace, with any phase and dt. */
tlrs_status tlrs_signature_inverse(tlrs_pool *pool, const char *text, const tlrs_spectrum *spectrum,
                                   tlrs_c64 **filter, tlrs_error *err);

/* Rises from 0 at 0 Hz to 1, and falls back to 0 at the top of the band. Its pulse does not ring.
 */
double tlrs_smooth_band(const tlrs_spectrum *spectrum, double hertz);

#endif
