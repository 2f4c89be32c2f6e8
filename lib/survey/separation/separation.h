/* Splits pressure into its down- and up-going parts. Not collective.
 *     down, up = T(a) (P +- density velocity Vz / cos a) / 2,    sin a = velocity |k| / omega
 * T falls from 1 to 0 as a squared cosine between the two angles. k is the wavenumber along the
 * receivers or along the sources; where those give none, a is taken as 0. */
#ifndef TLRS_SURVEY_SEPARATION_SEPARATION_H
#define TLRS_SURVEY_SEPARATION_SEPARATION_H

#include "core/context.h"

enum { TLRS_PRESSURE, TLRS_VZ };
typedef enum { TLRS_OVER_RECEIVERS, TLRS_OVER_SOURCES } tlrs_separation_axis;

typedef struct {
    const char *pressure, *vz;     /* slices of one survey */
    const char *down, *up;         /* slices to write, with the pressure's stations */
    double velocity, density;      /* at the receivers */
    double vz_scale;               /* makes vz metres a second, positive down */
    double taper_start, taper_end; /* degrees from the vertical */
    tlrs_separation_axis over;
    bool calibrate;       /* match each geophone to its hydrophone first */
    const char *identity; /* of the job, for both outputs to record; may be NULL */
} tlrs_separation_job;

typedef struct {
    int dimensions; /* 2 for a line, 3 for an area, and 0 if normal incidence was assumed */
    /* The rest is set only by a calibration. */
    const char *evidence;        /* "direct arrival" or "surface ghost" */
    double gain, delay;          /* the median size of the factor on vz; how late vz was */
    int64_t reversed, dead, odd; /* counts of nodes */
} tlrs_separation_summary;

tlrs_status tlrs_separate(const tlrs_context *context, const tlrs_separation_job *job,
                          tlrs_separation_summary *summary, tlrs_error *err);

#endif
