/* Traveltimes of a plane wave that rises from a depth level through a gridded velocity model. */
#ifndef TLRS_SURVEY_PLANE_EIKONAL_H
#define TLRS_SURVEY_PLANE_EIKONAL_H

#include "survey/eikonal.h"

/* The level z = origin[2] fires at the times slowness . ((x, y) - origin). */
typedef struct {
    double origin[3], slowness[2];
} tlrs_plane;

static inline double tlrs_plane_delay(const tlrs_plane *plane, const double xyz[3]) {
    return plane->slowness[0] * (xyz[0] - plane->origin[0]) +
           plane->slowness[1] * (xyz[1] - plane->origin[1]);
}

/* Fills traveltime[station], for stations in the model and above the level. Beyond its sides the
 * model stays as it is on them. Rays are held within 80 degrees of the vertical; *grazing is the
 * largest share of any one depth at which they would go flatter. Thread-safe. */
tlrs_status tlrs_plane_traveltimes(const tlrs_velocity_grid *model, const tlrs_plane *plane,
                                   const tlrs_stations *stations, double *traveltime,
                                   double *grazing, tlrs_error *err);

#endif
