/* Carries a gather from a spread's stations to its grid, and back. Uneven stations are kriged on to
 * the grid, and the grid is read at them with a windowed sinc. Both are sparse and the same at
 * every frequency. Threads may share a gridding. */
#ifndef TLRS_SURVEY_SEPARATION_GRIDDING_H
#define TLRS_SURVEY_SEPARATION_GRIDDING_H

#include "survey/separation/spread.h"

typedef struct tlrs_gridding tlrs_gridding;

/* The grid lies in the corner of a plane whose rows are `width` long. The spread must outlive the
 * gridding. */
tlrs_status tlrs_gridding_make(tlrs_pool *pool, const tlrs_spread *spread, int64_t width,
                               tlrs_gridding **gridding, tlrs_error *err);

/* The plane must be zero beforehand. */
void tlrs_gridding_to_plane(const tlrs_gridding *gridding, const tlrs_c64 *values, tlrs_c64 *plane);

void tlrs_gridding_to_stations(const tlrs_gridding *gridding, const tlrs_c64 *plane,
                               tlrs_c64 *values);

#endif
