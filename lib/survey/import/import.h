/* Turns SEG-Y, SU or gathers into slices, gathers or a velocity model, and slices or a kernel into
 * gathers. Not collective. */
#ifndef TLRS_SURVEY_IMPORT_IMPORT_H
#define TLRS_SURVEY_IMPORT_IMPORT_H

#include "core/outliers.h"
#include "io/segy/traces.h"

typedef enum { TLRS_TO_SLICES, TLRS_TO_GATHERS, TLRS_TO_MODEL } tlrs_import_target;
typedef enum { TLRS_BY_SOURCE, TLRS_BY_RECEIVER } tlrs_gather_key;

/* What is done to each trace, in this order. Times are those after the shift. */
typedef struct {
    double shift;                                 /* seconds later */
    double mute_velocity, mute_delay, mute_taper; /* no mute if the velocity is 0 */
    double gain, gain_power;                      /* gain * t^gain_power */
    const char *wavelet;                          /* to deconvolve: ricker:HZ, a file or NULL */
    double water_level;
    double q, q_reference, q_limit; /* no compensation if q is 0; hertz; decibels */
} tlrs_conditioning;

/* What puts sources and receivers on one set of stations, and makes their table whole. */
typedef struct {
    const char *stations;         /* FILE, GRID or STEP */
    const char *infill, *moveout; /* M/S or FILE */
    bool deghost;
    double source_depth, receiver_depth; /* 0 for those of the headers */
    double water_velocity;
} tlrs_regular_options;

static inline bool tlrs_is_regularised(const tlrs_regular_options *options) {
    return options->stations || options->infill || options->deghost;
}

/* A pair is a source station and a receiver station. */
typedef struct {
    int64_t dropped;  /* These traces lie too far from every station. */
    int64_t recorded; /* These pairs have a trace of their own. */
    int64_t infilled;
    int64_t holes; /* These pairs lie within the recorded offsets, and stay zero. */
    int64_t largest_fold;
    double mean_fold, largest_move;
    double moveout_velocity; /* It is 0 unless it was estimated. */
} tlrs_regular_summary;

/* Members are as the options of seis-import; one that is not given is 0 or NULL, except that
 * fmax is then DBL_MAX, z0 and the azimuth NaN, and the gain 1. */
typedef struct {
    tlrs_names inputs;
    const char *output; /* NULL to inspect */
    tlrs_import_target target;
    tlrs_segy_options reading;
    tlrs_conditioning conditioning;
    tlrs_regular_options regular;
    int64_t trace_code;
    double snap;
    bool stack, reciprocity;
    bool two_sided;
    double fmin, fmax;
    int64_t nfft;
    int64_t batch; /* most gathers at a time; 0 to choose */
    tlrs_gather_key gather_by;
    const char *shots, *traveltime;
    const char *slowness;
    double azimuth, aperture_taper;
    double x0, dx, z0, dz;
} tlrs_import_job;

typedef struct {
    int64_t traces, samples;
    double dt;
    const char *format;
    int64_t sources, receivers;
    int64_t dead, repeated; /* Dead traces are marked so, or are all zero. */
    tlrs_station_names dead_sources, dead_receivers; /* These have no other traces. */
    int64_t missing; /* These pairs have no trace, or one that is marked dead. */
    int64_t filled;  /* Reciprocity supplied these. */
    int64_t nfft, frequencies;
    double start_time[2]; /* This and the boxes hold the least and the greatest. */
    double source_box[2][3], receiver_box[2][3];
    int64_t resumed; /* Earlier runs saved so many gathers. */
    tlrs_regular_summary regular;
} tlrs_import_summary;

/* The pool owns the summary's text. */
tlrs_status tlrs_import(tlrs_pool *pool, const tlrs_context *context, const tlrs_import_job *job,
                        tlrs_import_summary *summary, tlrs_error *err);

#endif
