/* What the sea surface says of the geophones. Once the direct wave has passed, the down-going field
 * is the up-going one sent back by the surface: down = -Z up, where Z carries a wave from the nodes
 * to z = 0 and back. With S = down + up and D = down - up, that is (1 + Z) S = (Z - 1) D. It holds
 * whatever lies under the nodes, and so on the sea bed too. */
#ifndef TLRS_SURVEY_SEPARATION_SURFACE_GHOST_H
#define TLRS_SURVEY_SEPARATION_SURFACE_GHOST_H

#include "survey/separation/near_traces.h"

typedef struct {
    const tlrs_near_traces *traces; /* whose pairs these are */
    bool *used;                     /* [pair] */
    int64_t *first, *next; /* [gather] and [pair]: lists of a gather's pairs, ending in -1 */
    tlrs_c32 *fields[2], *ghosts[2]; /* [pair][bin]: S and D, and Z times each */
} tlrs_surface_ghost;

/* Takes the pairs of about `most_gathers` gathers, and none if the spread gives no angles. */
tlrs_status tlrs_surface_ghost_make(tlrs_pool *pool, const tlrs_near_traces *traces,
                                    int64_t most_gathers, tlrs_surface_ghost *ghost,
                                    tlrs_error *err);

/* Keeps the near traces of the slices that have just been read, with the gains so far. */
void tlrs_surface_ghost_collect(const tlrs_surface_ghost *ghost, int64_t index);

/* All are false unless some response makes the data obey the relation. */
typedef struct {
    bool improves; /* it does so much better than the guess */
    bool seen;     /* the surface shows in the down-going field, or the fit is too close to doubt */
    bool as_recorded; /* a response of 1 does about as well */
    tlrs_match match;
} tlrs_ghost_fit;

/* After all slices, and after the direct wave's match, which gives guess[bin]: what it would
 * multiply the collected vz by. */
tlrs_status tlrs_surface_ghost_match(tlrs_pool *pool, const tlrs_surface_ghost *ghost,
                                     const tlrs_c64 *guess, tlrs_ghost_fit *fit, tlrs_error *err);

#endif
