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

/* One virtual source's result at some of the times outside the record, summed a frequency at a
 * time. It gives slices and kernels the symptom that gathers get from their transform. */
typedef struct {
    const tlrs_survey *survey;
    int64_t source; /* the survey's most central one */
    int64_t times;
    tlrs_c32 *answer; /* [receiver], for the caller to fill */
    double *sums;     /* [time][receiver], then the energy at all times, then the count of slices */
} tlrs_time_probe;

/* The survey is the result's. */
tlrs_status tlrs_time_probe_make(tlrs_pool *pool, const tlrs_survey *survey, tlrs_time_probe *probe,
                                 tlrs_error *err);

/* Adds probe->answer as that slice. */
void tlrs_time_probe_add(const tlrs_time_probe *probe, int64_t index);

/* Collective. The share of the energy within the recorded times, or 1 if a slice was not added. */
double tlrs_time_probe_recorded(const tlrs_time_probe *probe, const tlrs_ranks *ranks);

/* Reads at most one slice. Not collective. */
tlrs_status tlrs_warn_of_sparse_receivers(const tlrs_context *context,
                                          const tlrs_deconvolution *mdd, tlrs_error *err);

#endif
