/* A few shots from the middle of a survey, and some traces of each, on which filters are fitted and
 * tests are made. The choice depends on the stations alone. */
#ifndef TLRS_PROBLEMS_SRME_SAMPLE_H
#define TLRS_PROBLEMS_SRME_SAMPLE_H

#include "problems/srme/matching.h"
#include "problems/srme/shots.h"

enum { TLRS_SAMPLE_SHOTS = 6 };

typedef struct {
    int64_t shots, traces;               /* The second is for each shot. */
    int64_t stations[TLRS_SAMPLE_SHOTS]; /* from the middle outwards */
    int64_t *receivers;                  /* [shot][trace], by rising offset */
    double *offsets;                     /* likewise */
} tlrs_sample_choice;

tlrs_status tlrs_sample_choose(tlrs_pool *pool, const tlrs_stations *stations,
                               tlrs_sample_choice *choice, tlrs_error *err);

/* It must not move. */
typedef struct {
    tlrs_sample_choice choice;
    tlrs_shots shots;
    tlrs_block primaries, predicted;
    float *host;              /* the host's view of `predicted` */
    double *data, *multiples; /* [shot][trace][nt] */
} tlrs_sample;

/* Not collective. The rest is collective over the kernel's group. */
tlrs_status tlrs_sample_make(tlrs_pool *pool, const tlrs_loaded_kernel *loaded, tlrs_sample *sample,
                             tlrs_error *err);

/* Gives every rank the chosen traces of a block, without their weights. It overwrites `predicted`.
 */
void tlrs_sample_fetch(const tlrs_sample *sample, tlrs_block block, double *traces);

/* Runs SRME on the kernel times `base`, which may be NULL, and fits *filter anew in each step.
 * Gives the last matching, which refers to the sample's arrays. */
tlrs_status tlrs_sample_fit(tlrs_sample *sample, const tlrs_c64 *base, int steps,
                            tlrs_short_filter *filter, tlrs_matching *matching, tlrs_error *err);

#endif
