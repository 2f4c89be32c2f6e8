/* Undoes the loss and the dispersion of a constant Q, in Kjartansson's model, with a filter that
 * changes with time. With g = atan(1 / Q) / pi, a wave that travels for a time t has the factor
 * exp(-t w0 (i w / w0)^(1 - g) / cos(pi g / 2)), which at w0 is a delay of t and a loss. */
#ifndef TLRS_SURVEY_IMPORT_ATTENUATION_H
#define TLRS_SURVEY_IMPORT_ATTENUATION_H

#include "survey/import/import.h"

typedef struct tlrs_inverse_q tlrs_inverse_q;

/* For traces that end no later than `end` seconds. */
tlrs_status tlrs_inverse_q_make(tlrs_pool *pool, const tlrs_context *context,
                                const tlrs_conditioning *steps, double dt, double end,
                                tlrs_inverse_q **made, tlrs_error *err);

/* Sets out[count] from in[count], whose first sample is at `start`. Thread-safe. */
void tlrs_inverse_q_apply(const tlrs_inverse_q *filter, double start, const double *in,
                          int64_t count, double *out);

#endif
