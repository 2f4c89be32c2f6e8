/* What every Marchenko scheme asks of the reflection response. */
#ifndef TLRS_PROBLEMS_MARCHENKO_REFLECTION_H
#define TLRS_PROBLEMS_MARCHENKO_REFLECTION_H

#include "mdc/mdc.h"
#include "survey/wavelet.h"

/* Gives the receiver at each source, and refuses a kernel whose stations do not coincide. */
tlrs_status tlrs_reflection_match(tlrs_pool *pool, const tlrs_kernel *kernel,
                                  const int64_t **source_trace, tlrs_error *err);

/* Multiplies the loaded kernel by a factor for each of its frequencies, which came from `file`. */
tlrs_status tlrs_reflection_filter(tlrs_pool *pool, const char *file, const tlrs_c64 *filter,
                                   tlrs_loaded_kernel *loaded, tlrs_error *err);

/* Warns of a band too narrow for the wavelet, and of a time axis that wraps round. */
void tlrs_reflection_review(const tlrs_context *context, const tlrs_kernel *kernel,
                            const tlrs_wavelet *wavelet);

/* Words the cause in *err as a divergence, with its remedy. Other statuses pass through. */
tlrs_status tlrs_reflection_explain(tlrs_status status, const tlrs_kernel *kernel, double scale,
                                    tlrs_error *err);

/* Warns of so many solves that did not converge, or that gained energy. `noun` is singular. */
void tlrs_reflection_warn(const tlrs_context *context, const char *noun, double unconverged,
                          double residual, double indefinite);

#endif
