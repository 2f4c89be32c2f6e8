/* Each node's nearest shots, and what their direct wave says of its geophone. While that wave alone
 * passes, density velocity vz is the pressure times the cosine of the ray's angle. */
#ifndef TLRS_SURVEY_SEPARATION_NEAR_TRACES_H
#define TLRS_SURVEY_SEPARATION_NEAR_TRACES_H

#include "survey/separation/components.h"
#include "survey/separation/match.h"

typedef struct {
    const tlrs_components *components;
    int dimensions; /* of the spreading */
    int64_t per_node, pair_count;
    int64_t *source;      /* [pair], the nearest first */
    double *distance;     /* [pair] */
    bool *used;           /* [pair] */
    tlrs_c32 *spectra[2]; /* [pair][bin]: the vz that the pressure implies, and the recorded one */
    tlrs_fourier fourier;

    /* Found by tlrs_near_traces_match. */
    double lag;               /* of the wave's peak, after distance over velocity */
    double half_length;       /* of its wavelet, in seconds */
    double centre, bandwidth; /* the mean and standard deviation of its power spectrum, in hertz */
    double *likeness;         /* [node]: its pressure, projected on that of a typical node */
} tlrs_near_traces;

tlrs_status tlrs_near_traces_make(tlrs_pool *pool, const tlrs_components *components,
                                  int64_t per_node, tlrs_near_traces *traces, tlrs_error *err);

/* Keeps the near traces of the slices that have just been read. */
void tlrs_near_traces_collect(const tlrs_near_traces *traces, int64_t index);

/* After all slices. Leaves *match alone and clears *found if the traces show no direct wave. */
tlrs_status tlrs_near_traces_match(tlrs_pool *pool, tlrs_near_traces *traces, tlrs_match *match,
                                   bool *found, tlrs_error *err);

/* The cosine of the ray's angle from the vertical. */
double tlrs_near_traces_cosine(const tlrs_near_traces *traces, int64_t pair);

/* When the wave's peak reaches the node. */
static inline double tlrs_near_traces_time(const tlrs_near_traces *traces, int64_t pair) {
    return traces->distance[pair] / traces->components->job->velocity + traces->lag;
}

#endif
