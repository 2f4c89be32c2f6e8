/* Endless flat layers under water, with contrasts of velocity and density. Each plane wave is
 * exact, and a sum over wavenumbers gives the trace at any offset, of a line source or a point. */
#ifndef TLRS_APPS_SYNTH_STRATA_H
#define TLRS_APPS_SYNTH_STRATA_H

#include "core/survey.h"

enum { TLRS_STRATA = 5 };

/* The first layer is the water and the last is endless. The focal point is in the last but one. */
typedef struct {
    double velocity[TLRS_STRATA], density[TLRS_STRATA], thickness[TLRS_STRATA - 1];
    double focal_depth;
} tlrs_strata;

typedef enum {
    /* These carry the gun's signature. */
    TLRS_STRATA_PRESSURE,   /* from a point source, with both ghosts and the surface's multiples */
    TLRS_STRATA_RECORDED,   /* the reflection response at z = 0, with the surface's multiples */
    TLRS_STRATA_REFLECTION, /* the same without them */
    /* These are the pressure from a Ricker wavelet of volume injection at the focal point. */
    TLRS_STRATA_DIRECT,
    TLRS_STRATA_GREEN,
    TLRS_STRATA_GREEN_RECORDED /* with the surface's multiples */
} tlrs_strata_field;

typedef struct {
    const tlrs_strata *strata;
    int dimensions;
    double dt;
    int64_t nt;
    double peak_frequency;
    double source_depth, cable_depth;
    double q; /* of every layer at 25 Hz; 0 for no loss */
} tlrs_strata_setting;

/* Fills traces[count][nt]. */
tlrs_status tlrs_strata_traces(const tlrs_strata_setting *setting, tlrs_strata_field field,
                               const double *offsets, int64_t count, float *traces,
                               tlrs_error *err);

/* The gun's signature at a time. It is late, lopsided, and followed by a bubble. */
double tlrs_gun_signature(double peak_frequency, double t);

/* From the focal point to the surface. */
double tlrs_strata_traveltime(const tlrs_strata *strata, double offset);

/* At a two-way vertical time above 0. */
double tlrs_strata_rms_velocity(const tlrs_strata *strata, double t);

#endif
