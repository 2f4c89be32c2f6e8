/* The short filter that matches predicted multiples to the data, in the L1 norm. On the host. */
#ifndef TLRS_PROBLEMS_SRME_MATCHING_H
#define TLRS_PROBLEMS_SRME_MATCHING_H

#include "problems/srme/spectrum.h"

enum { TLRS_MOST_LAGS = 48 };

/* Its taps are at the lags -reach * step to reach * step, in samples. It is plain data. */
typedef struct {
    int64_t reach, step;
    int64_t unused; /* So many of the first taps stay zero. */
    double taps[2 * TLRS_MOST_LAGS + 1];
} tlrs_short_filter;

/* A filter of zeros that reaches about so far either way, with taps as dense as the band needs. */
tlrs_short_filter tlrs_short_filter_for(const tlrs_spectrum *spectrum, double seconds);

/* The same for a filter that must span an unknown wavelet, with its delay and its first bubble. */
tlrs_short_filter tlrs_long_filter_for(const tlrs_spectrum *spectrum);

tlrs_c64 tlrs_short_filter_at(const tlrs_short_filter *filter, const tlrs_sampling *sampling,
                              int64_t bin);

/* Both arrays are [shot][trace][nt]. Only the `fitted` samples of the `used` traces count. */
typedef struct {
    const double *data, *multiples;
    int64_t shots, traces, nt;
    tlrs_span fitted, used;
} tlrs_matching;

/* The number of traces a shot up to the last offset that holds data. */
int64_t tlrs_matching_live_traces(const tlrs_matching *matching);

/* Keeps the filter from advancing the first multiple on to the first primary, which it resembles.
 */
void tlrs_matching_limit_advance(const tlrs_matching *matching, tlrs_short_filter *filter);

/* The fitted sample by which the filtered multiples have half of their L1 norm. */
int64_t tlrs_matching_median_time(const tlrs_matching *matching, const tlrs_short_filter *filter);

/* Takes steps of reweighted least squares from *filter towards the least sum of
 * |data + filter * multiples|. From a filter of zeros, it takes one step of plain least squares. */
tlrs_status tlrs_matching_improve(const tlrs_matching *matching, tlrs_short_filter *filter,
                                  tlrs_error *err);

/* The share of the data's L1 norm that the filter removes. */
double tlrs_matching_drop(const tlrs_matching *matching, const tlrs_short_filter *filter);

#endif
