/* Finds A, which undoes the wavelet and the scale, as the filter that leaves the primaries
 * sparsest.
 *
 * A is a base times a short filter. With a signature, the base is its damped inverse. Without one,
 * a long filter is fitted first. Its phase is good but its amplitude is not, so the base takes that
 * from the data's spectrum. */
#ifndef TLRS_PROBLEMS_SRME_ESTIMATE_H
#define TLRS_PROBLEMS_SRME_ESTIMATE_H

#include "problems/srme/sample.h"

/* Beyond these, a filter is poorly determined. The long one's amplitude is not used, so it may
 * drift more. */
#define TLRS_MOST_DRIFT 0.25
#define TLRS_MOST_LONG_DRIFT 0.5

/* It is plain data, and with the inputs it fixes A to the last bit. */
typedef struct {
    tlrs_short_filter phase, last; /* The first is unused with a signature. */
    double drop;                   /* the share of the sample's L1 norm that is removed */
    double long_drop;              /* the same for the long filter, if there is one */
    double spread; /* between the last filters of the near and the far offsets, over their mean */
    /* The same between the early and the late multiples. It is that of the longest filter fitted,
     * since a few taps can agree and be wrong. */
    double drift;
    double zones;  /* Fresnel zones of a typical multiple that the stations cover */
    int64_t empty; /* samples at the end of deconvolved data; see record_end.h */
} tlrs_filter_estimate;

typedef struct {
    tlrs_spectrum spectrum;
    bool has_signature, is_deconvolved;
    int64_t most_steps; /* of the short filter's fit */
    tlrs_c64 *base;     /* without the phase that is still to be found */
    tlrs_c64 *filter;   /* A times the loaded kernel's unit, for each of the kernel's frequencies */
} tlrs_source_filter;

/* `signature` may be NULL. `iterations` are those of the solve. Not collective. */
tlrs_status tlrs_source_filter_open(tlrs_pool *pool, const tlrs_kernel *kernel,
                                    const char *signature, int64_t iterations,
                                    tlrs_source_filter *source, tlrs_error *err);

/* Collective over the kernel's group. */
tlrs_status tlrs_source_filter_estimate(const tlrs_source_filter *source, tlrs_sample *sample,
                                        tlrs_filter_estimate *estimate, tlrs_error *err);

/* Fills source->filter. */
void tlrs_source_filter_build(const tlrs_source_filter *source,
                              const tlrs_filter_estimate *estimate);

#endif
