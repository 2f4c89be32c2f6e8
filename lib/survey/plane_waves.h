/* Depth levels as focal sources. Each point of a level fires once, with a delay that grows along
 * the azimuth and is 0 under the middle of the stations. */
#ifndef TLRS_SURVEY_PLANE_WAVES_H
#define TLRS_SURVEY_PLANE_WAVES_H

#include "survey/direct_arrival.h"
#include "survey/velocity.h"

/* The arrays are [level][azimuth][angle]. */
struct tlrs_plane_waves {
    const tlrs_arrival_survey *survey;
    const tlrs_velocity *velocity;
    tlrs_points points;      /* where each level fires at t = 0 */
    double *angle, *azimuth; /* degrees: from the vertical, and from +x towards +y */
    double *level_velocity;  /* the harmonic mean under the stations */
    double *slowness;        /* s/km: sin(angle) / level_velocity */
    bool tilted;             /* any of them */
    int64_t lead;            /* no level fires under a station more than this many samples early */
    int64_t latest;          /* the wave that is likely to arrive last */
};

/* The survey and the velocity must outlive the waves. Warns of a tilt too steep for the aperture.
 */
tlrs_status tlrs_plane_waves_open(tlrs_pool *pool, const tlrs_context *context,
                                  const tlrs_arrival_options *options,
                                  const tlrs_arrival_survey *survey, const tlrs_velocity *velocity,
                                  tlrs_plane_waves *waves, tlrs_error *err);

/* Fills the traveltimes of wave arrival->point, both ways, and arrival->grazing. A wave that cannot
 * reach the stations is TLRS_EDATA. Thread-safe. */
tlrs_status tlrs_plane_waves_times(const tlrs_plane_waves *waves, tlrs_arrival *arrival,
                                   tlrs_error *err);

/* The pressure that a level sends up, over its wavelet. */
double tlrs_plane_waves_strength(const tlrs_plane_waves *waves, int64_t wave);

#endif
