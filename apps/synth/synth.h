/* Exact synthetic surveys; docs/synthetic-earths.md describes the earths and their files. */
#ifndef TLRS_APPS_SYNTH_SYNTH_H
#define TLRS_APPS_SYNTH_SYNTH_H

#include "core/context.h"

typedef enum {
    TLRS_EARTH_SEABED,
    TLRS_EARTH_LAYERS,
    TLRS_EARTH_CARPET,
    TLRS_EARTH_ROUGH,
    TLRS_EARTH_STREAMER
} tlrs_earth_name;

/* Stations on a grid centred on the origin, numbered along x first. */
typedef struct {
    int64_t nx, ny;
} tlrs_station_counts;

/* As the options of seis-synth; those that are not given are 0 or NULL, and the two gains 1. */
typedef struct {
    bool sensors, on_sea_bed;
    double spacing, slope;
    double vz_gain, vz_spread, vz_reversed, vz_delay, geophone;
    const char *dead, *bad_shots;
} tlrs_node_options;

static inline bool tlrs_has_sensor_faults(const tlrs_node_options *nodes) {
    return nodes->vz_gain != 1 || nodes->vz_spread != 1 || nodes->vz_reversed > 0 ||
           nodes->vz_delay != 0 || nodes->geophone > 0 || nodes->dead;
}

/* Likewise, except that the near offset is negative if it is not given. */
typedef struct {
    double near_offset, source_depth, cable_depth, feather, azimuth, shot_shift, q;
    int64_t samples, cables, shot_every;
    const char *missed;
    bool no_ghosts;
} tlrs_streamer_options;

typedef struct {
    tlrs_earth_name earth;
    const char *folder;
    tlrs_station_counts sources, receivers; /* zeros take the earth's own */
    double spacing, peak_frequency;         /* likewise */
    double fmin, fmax;   /* below 0, the earth's own; if equal, the nearest bin */
    double jitter;       /* most shift of a station along x and y, in spacings */
    double noise;        /* rms, relative to each source's row of each slice */
    double noise_spread; /* the factor between the quietest and the noisiest receiver */
    double relief;       /* rms, of curved interfaces; below 0, the earth's own */
    int64_t seed;
    const char *shots;   /* a LIST of stations; NULL for the central one */
    int64_t every;       /* keeps the band's first bin and every such one after it */
    int64_t part, parts; /* of those, the zigzag share `part` of `parts` */
    tlrs_node_options nodes;
    tlrs_streamer_options streamer;
} tlrs_synth_job;

typedef struct {
    int64_t sources, receivers, frequencies;
    int64_t central_receiver; /* the truth's virtual source, or the station over its focal point */
    int64_t dense_bytes;      /* of one file's slices */
} tlrs_synth_summary;

/* Collective; rank 0 makes the folder and writes. No value depends on threads, ranks or parts. */
tlrs_status tlrs_synthesize(const tlrs_context *context, const tlrs_synth_job *job,
                            tlrs_synth_summary *summary, tlrs_error *err);

#endif
