/* The warnings that tell a result which cannot be trusted from a sound one. */
#ifndef TLRS_PROBLEMS_MDD_DIAGNOSIS_H
#define TLRS_PROBLEMS_MDD_DIAGNOSIS_H

#include "problems/mdd/deconvolution.h"

/* Sums over the virtual sources that this run has solved and that have data. */
typedef struct {
    double count;
    double misfit;   /* the squared relative residual inside the band */
    double onset;    /* the share of the result's energy at tlrs_onset_samples */
    double recorded; /* and its share within the recorded times */
} tlrs_symptoms;

/* Where an arrival at t = 0 shows: just before it, or for a causal x at it. */
tlrs_span tlrs_onset_samples(const tlrs_deconvolution *mdd);

void tlrs_warn_of_symptoms(const tlrs_context *context, const tlrs_deconvolution *mdd,
                           tlrs_symptoms symptoms);

/* Reads at most one slice. Not collective. */
tlrs_status tlrs_warn_of_sparse_receivers(const tlrs_context *context,
                                          const tlrs_deconvolution *mdd, tlrs_error *err);

#endif
