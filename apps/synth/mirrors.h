/* Exact wavefields in parallel density layers at constant velocity. Reflection coefficients do not
 * depend on angle there, so every arrival, multiples included, is a mirror source. */
#ifndef TLRS_APPS_SYNTH_MIRRORS_H
#define TLRS_APPS_SYNTH_MIRRORS_H

#include "core/survey.h"

enum { TLRS_MOST_INTERFACES = 8 };

typedef struct {
    double velocity;
    double dip;  /* degrees; the layers deepen towards +x */
    double cell; /* every depth, of stations too, is a whole number of these metres */
    bool free_surface;
    int interface_count;
    struct {
        double depth;       /* from the origin, along the layers' normal */
        double coefficient; /* of pressure, for a wave from above */
    } interfaces[TLRS_MOST_INTERFACES];
} tlrs_layers;

typedef enum {
    TLRS_EMIT_REFLECTION, /* a vertical dipole with the factor 2 and no wavelet */
    TLRS_EMIT_SHOT,       /* that dipole with a Ricker wavelet */
    TLRS_EMIT_WAVELET,    /* a Ricker wavelet over 4 pi distance */
    TLRS_EMIT_VELOCITY,   /* that wave, recorded as vz in water of 1000 kg/m3 */
    TLRS_EMIT_INJECTION   /* its time derivative over 4 pi distance */
} tlrs_emission;

typedef enum { TLRS_DOWNGOING = 1, TLRS_UPGOING = 2, TLRS_BOTH_WAYS = 3 } tlrs_heading;

typedef struct {
    double source_depth, receiver_depth; /* inside layers; both 0 where the layers dip */
    tlrs_emission emission;
    tlrs_heading heading; /* at the receiver */
    double peak_frequency;
    tlrs_sampling sampling;
    double slope; /* receivers, and sources at their depth, are this much deeper for a metre of x */
} tlrs_experiment;

typedef struct {
    tlrs_experiment experiment;
    double velocity, normal_x, normal_z;
    int64_t count;
    double *path; /* ascending: metres travelled across the layers, for stations at x = 0 */
    double *amplitude;
    bool *rises; /* whether it arrives going up */
} tlrs_mirrors;

/* Lists every arrival that can fall within the record for stations with |x| <= half_width. */
tlrs_status tlrs_mirrors_find(tlrs_pool *pool, const tlrs_layers *layers,
                              const tlrs_experiment *experiment, double half_width,
                              tlrs_mirrors *mirrors, tlrs_error *err);

/* Replaces the arrivals of an experiment at the surface by those that were reflected once, with
 * their two-way transmission loss unless `lossless`. */
void tlrs_mirrors_keep_primaries(const tlrs_layers *layers, bool lossless, tlrs_mirrors *mirrors);

/* One bin of the trace's plain DFT. Arrivals fade out over the last tenth of the record. */
tlrs_c32 tlrs_mirrors_sum(const tlrs_mirrors *mirrors, int64_t bin, double source_x,
                          double receiver_x, double y_offset);

/* exp(-i k d) / d and h (1 + i k d) exp(-i k d) / (2 pi d^3), with k = 2 pi cycles_per_metre. */
tlrs_c64 tlrs_monopole(double cycles_per_metre, double distance);
tlrs_c64 tlrs_dipole(double cycles_per_metre, double distance, double height);

#endif
