/* A few shots from the middle of a survey, and some traces of each, on which filters are fitted and
 * tests are made. The choice depends on the stations alone. */
#ifndef TLRS_PROBLEMS_SRME_SAMPLE_H
#define TLRS_PROBLEMS_SRME_SAMPLE_H

#include "problems/srme/matching.h"
#include "problems/srme/shots.h"

enum { TLRS_SAMPLE_SHOTS = 6, TLRS_LEAST_STEPS = 6 };

typedef struct {
    int64_t shots, traces;               /* The second is for each shot. */
    int64_t stations[TLRS_SAMPLE_SHOTS]; /* from the middle outwards */
    int64_t *receivers;                  /* [shot][trace], by rising offset */
    double *offsets;                     /* likewise */
} tlrs_sample_choice;

/* Takes up to `shots`, which is at most TLRS_SAMPLE_SHOTS. */
tlrs_status tlrs_sample_choose(tlrs_pool *pool, const tlrs_stations *stations, int64_t shots,
                               tlrs_sample_choice *choice, tlrs_error *err);

/* It must not move. */
typedef struct {
    tlrs_sample_choice choice;
    tlrs_shots shots;
    tlrs_block primaries, predicted;
    float *host;              /* the host's view of `predicted` */
    double *data, *multiples; /* [shot][trace][nt] */
} tlrs_sample;

/* Its blocks hold up to `width` of the shots at a time. Not collective. The rest is collective over
 * the kernel's group. */
tlrs_status tlrs_sample_make(tlrs_pool *pool, const tlrs_loaded_kernel *loaded, int64_t shots,
                             int64_t width, tlrs_sample *sample, tlrs_error *err);

/* The block holds these of the shots. Every rank gets their chosen traces, without the weights, at
 * their places in traces[shot][trace][nt]. It overwrites `predicted`. */
void tlrs_sample_fetch(const tlrs_sample *sample, tlrs_block block, tlrs_span shots,
                       double *traces);

/* Refers to all traces of the sample's arrays, and to the times at which this filter can be fitted.
 */
tlrs_matching tlrs_sample_matching(const tlrs_sample *sample, const tlrs_short_filter *filter);

/* Runs SRME on the kernel times `base`, which is NULL if the wavelet is unknown, and fits *filter
 * anew in each step, until it has settled after TLRS_LEAST_STEPS or more. The blocks must hold all
 * the shots. Gives the last matching. */
tlrs_status tlrs_sample_fit(tlrs_sample *sample, const tlrs_c64 *base, int64_t most_steps,
                            tlrs_short_filter *filter, tlrs_matching *matching, tlrs_error *err);

/* How much one more iteration of SRME with this filter would change the shots, relative to their
 * norm. */
double tlrs_sample_next_change(tlrs_sample *sample, const tlrs_c64 *filter, int64_t iterations);

#endif
