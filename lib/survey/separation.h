/* Splits pressure into its down- and up-going parts. Not collective.
 *     down, up = T(a) (P +- density velocity Vz / cos a) / 2,    sin a = velocity |k| / omega
 * T falls from 1 to 0 as a squared cosine between the two angles. Unless the receivers stand on a
 * level, regular line or grid, a is taken as 0. */
#ifndef TLRS_SURVEY_SEPARATION_H
#define TLRS_SURVEY_SEPARATION_H

#include "core/context.h"

typedef struct {
    const char *pressure, *vz;     /* slices of one survey */
    const char *down, *up;         /* slices to write, with the pressure's stations */
    double velocity, density;      /* at the receivers */
    double vz_scale;               /* makes vz metres a second, positive down */
    double taper_start, taper_end; /* degrees from the vertical */
} tlrs_separation_job;

/* *dimensions is 2 for a line, 3 for a grid, and 0 if normal incidence was assumed. */
tlrs_status tlrs_separate(const tlrs_context *context, const tlrs_separation_job *job,
                          int *dimensions, tlrs_error *err);

#endif
