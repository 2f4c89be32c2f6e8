/* A zero-phase wavelet, held as its spectrum. */
#ifndef TLRS_SURVEY_WAVELET_H
#define TLRS_SURVEY_WAVELET_H

#include "io/hdf5/gathers.h"

typedef struct {
    tlrs_sampling
        sampling;     /* the survey's dt; nfft is a power of two, at least twice the survey's */
    double *spectrum; /* [nfft / 2 + 1]: the Fourier integral, over `scale`; its peak is 1 */
    double scale;
} tlrs_wavelet;

/* `text` is ricker:HZ, whose peak is 1, or a gathers file of one trace, at any dt. A trace that is
 * not zero-phase within a sample of t = 0 is refused, as is a wavelet that the survey's dt would
 * alias. */
tlrs_status tlrs_wavelet_open(tlrs_pool *pool, const char *text, const tlrs_sampling *sampling,
                              tlrs_wavelet *wavelet, tlrs_error *err);

/* The wavelet with the mean amplitude spectrum of a few of a file's gathers, for window defaults;
 * its `scale` is 1. Traces with another dt than the survey's, or more than nfft samples, are
 * refused. `file` is for messages. */
tlrs_status tlrs_wavelet_estimate(tlrs_pool *pool, tlrs_gather_reader *reader, const char *file,
                                  const tlrs_sampling *sampling, tlrs_wavelet *wavelet,
                                  tlrs_error *err);

/* The time at which the envelope first falls to 10 % of its peak: the default window offset. */
double tlrs_wavelet_half_length(const tlrs_wavelet *wavelet);

/* The highest frequency at which the spectrum has 10 % of its peak. */
double tlrs_wavelet_top_frequency(const tlrs_wavelet *wavelet);

#endif
