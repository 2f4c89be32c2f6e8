/* Matches the geophones to the hydrophones. The direct wave gives each node's polarity and gain,
 * and one response for all, rightly if there is water under the nodes. The sea surface's ghost then
 * takes out what a sea bed has added to those. */
#ifndef TLRS_SURVEY_SEPARATION_CALIBRATION_H
#define TLRS_SURVEY_SEPARATION_CALIBRATION_H

#include "survey/separation/surface_ghost.h"

/* The values are stored in the outputs. */
typedef enum { TLRS_NODE_SOUND, TLRS_NODE_ODD, TLRS_NODE_DEAD, TLRS_NODE_UNSEEN } tlrs_node_state;

typedef struct {
    const char *obstacle;  /* why nothing was found, as a cause and its remedy; else NULL */
    bool ghost_found;      /* the data obey the ghost's relation */
    bool ghost_used;       /* and it differs from the direct wave */
    bool fits_as_recorded; /* the data obey that relation about as well uncalibrated */
    /* vz is to be multiplied by gain[node] response[bin] */
    double *gain;
    tlrs_c64 *response;  /* of a typical size of 1 */
    const double *power; /* [bin]: the direct wave's, with a sum of 1 */
    double typical_gain; /* the median size, with the sign of the most */
    double delay;        /* the response's mean advance, which is how late vz is */
    tlrs_node_state *state;

    tlrs_near_traces traces;
    tlrs_surface_ghost ghost;
} tlrs_calibration;

/* Reads all slices twice, lays the components out, and gives them the calibration. */
tlrs_status tlrs_calibrate(tlrs_pool *pool, const tlrs_context *context,
                           tlrs_components *components, tlrs_calibration *calibration,
                           tlrs_error *err);

/* The same estimate from fewer traces, made in passing and not applied: begin once the components
 * are laid out, collect each slice as it is read, and finish. */
tlrs_status tlrs_calibration_begin(tlrs_pool *pool, const tlrs_context *context,
                                   const tlrs_components *components, tlrs_calibration *calibration,
                                   tlrs_error *err);
void tlrs_calibration_collect(const tlrs_calibration *calibration, int64_t index);
tlrs_status tlrs_calibration_finish(tlrs_pool *pool, tlrs_calibration *calibration,
                                    tlrs_error *err);

#endif
