/* What every Marchenko scheme asks of the reflection response. */
#ifndef TLRS_PROBLEMS_MARCHENKO_REFLECTION_H
#define TLRS_PROBLEMS_MARCHENKO_REFLECTION_H

#include "compress/kernel.h"
#include "survey/wavelet.h"

/* The remedy for an iteration that gains energy. */
#define TLRS_TOO_STRONG                                                                            \
    "R is too strong: lower {scale} or try {scale} auto, and check that R holds no wavelet, "      \
    "direct wave or surface multiples"

/* Gives the receiver at each source, and refuses a kernel whose stations do not coincide. */
tlrs_status tlrs_reflection_match(tlrs_pool *pool, const tlrs_kernel *kernel,
                                  const int64_t **source_trace, tlrs_error *err);

/* Warns of a band too narrow for the wavelet, and of a time axis that wraps round. */
void tlrs_reflection_review(const tlrs_context *context, const tlrs_kernel *kernel,
                            const tlrs_wavelet *wavelet);

#endif
