/* Finds where the direct wave of a down-going field ends, from the field itself. The speed and the
 * wavelet's delay are those along which the envelopes stack best. The direct wave and its ghost
 * are followed by a quiet time before the first multiple, and the cut takes the quietest. */
#ifndef TLRS_PROBLEMS_MDD_DIRECT_WAVE_H
#define TLRS_PROBLEMS_MDD_DIRECT_WAVE_H

#include "core/pool.h"

#include <stdbool.h>

/* A node and a source below a sea surface at z = 0. */
typedef struct {
    double offset, node_depth, source_depth;
} tlrs_ray;

/* Times are in samples. */
typedef struct {
    double step;    /* metres a sample */
    double delay;   /* of the wavelet's peak */
    double share;   /* of the way from the ghost to the earliest multiple that there can be */
    double overlap; /* the energy along the cut, relative to that along the direct wave */
    bool may_cut_multiple; /* The earliest multiple's time is loud, and lies before the cut. */
} tlrs_direct_wave;

/* envelopes[ray][sample] start at t = 0. The period is that of the wavelet, in samples. */
tlrs_direct_wave tlrs_direct_wave_fit(const tlrs_ray *rays, const float *envelopes, int64_t count,
                                      int64_t samples, double dt, double period);

double tlrs_direct_wave_end(const tlrs_direct_wave *wave, tlrs_ray ray);

#endif
