/* Takes a recorded trace to its place on the output's time axis, or to its spectrum. */
#ifndef TLRS_SURVEY_IMPORT_CONDITIONER_H
#define TLRS_SURVEY_IMPORT_CONDITIONER_H

#include "core/survey.h"
#include "survey/import/import.h"

typedef struct {
    double dt, origin; /* the time of the output's first sample */
    int64_t nfft;
    tlrs_span bins;
    int64_t length;   /* samples to give, or 0 for the bins */
    int64_t recorded; /* samples from the origin to the end of the latest trace */
} tlrs_trace_target;

typedef struct tlrs_conditioner tlrs_conditioner;

tlrs_status tlrs_conditioner_make(tlrs_pool *pool, const tlrs_context *context,
                                  const tlrs_conditioning *steps, int64_t sample_count,
                                  const tlrs_trace_target *target, tlrs_conditioner **conditioner,
                                  tlrs_error *err);

/* The wavelet's amplitude over its peak, at bins 0 to nfft / 2; NULL if none is deconvolved. */
const double *tlrs_conditioner_wavelet(const tlrs_conditioner *conditioner);

/* Gives `length` samples, or the bins as real and imaginary parts, in memory of the thread's own.
 * `samples` is overwritten. */
const double *tlrs_conditioner_apply(const tlrs_conditioner *conditioner, int thread,
                                     const tlrs_trace_header *header, double *samples);

#endif
