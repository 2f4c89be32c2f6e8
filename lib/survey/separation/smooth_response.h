/* Fits a geophone response of few parameters. A long gate after a strong wave needs that: a free
 * response can fit there by growing echoes of the wave. */
#ifndef TLRS_SURVEY_SEPARATION_SMOOTH_RESPONSE_H
#define TLRS_SURVEY_SEPARATION_SMOOTH_RESPONSE_H

#include "survey/separation/match.h"

typedef struct {
    tlrs_c64 *response; /* [bin] */
    double misfit;      /* the residual's energy over the two sensors', from 0 to 2 */
} tlrs_fitted_response;

/* Tries a gain and a delay, and then polynomials in log frequency, both alone and on top of
 * `guess`. Keeps the simplest that fits about as well as any. Delays are sought up to `most_delay`.
 */
tlrs_status tlrs_smooth_response_fit(tlrs_pool *pool, const tlrs_trace_pairs *pairs,
                                     const tlrs_c64 *guess, double most_delay,
                                     tlrs_fitted_response *fitted, tlrs_error *err);

/* The misfit of a response as it is, and the least that one complex factor on it could give. */
tlrs_status tlrs_response_misfit(const tlrs_trace_pairs *pairs, const tlrs_c64 *response,
                                 double *misfit, double *least, tlrs_error *err);

#endif
