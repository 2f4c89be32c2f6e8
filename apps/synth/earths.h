/* The earths that can be modelled, and a job's survey laid out over one of them. */
#ifndef TLRS_APPS_SYNTH_EARTHS_H
#define TLRS_APPS_SYNTH_EARTHS_H

#include "synth/mirrors.h"
#include "synth/synth.h"

enum { TLRS_MOST_SLICE_FILES = 2 };

typedef struct {
    const char *name;
    tlrs_layers layers;
    struct {
        int64_t count;
        double top, bottom, strength;
    } diffractors;
    /* Where the interfaces are curved: their rms relief, and the side of a facet. */
    double relief, facet;
    tlrs_sampling sampling;
    double fmin, fmax;
    double peak_frequency; /* 0 where no file carries a wavelet */
    tlrs_station_counts sources, receivers;
    double spacing, source_depth, receiver_depth;
    double focal_depth; /* 0 where there is no focal point */
    int slice_file_count;
    struct tlrs_slice_file {
        const char *name;
        tlrs_emission emission;
        tlrs_heading heading;
    } slice_files[TLRS_MOST_SLICE_FILES];
} tlrs_earth;

/* Independent sequences of random numbers under one seed; each slice file's noise takes one. */
enum { TLRS_DRAW_SOURCES, TLRS_DRAW_RECEIVERS, TLRS_DRAW_DIFFRACTORS, TLRS_DRAW_NOISE };
enum { TLRS_DRAW_NOISE_SPREAD = -1 };

typedef struct {
    tlrs_synth_job job; /* with the earth's defaults filled in */
    const tlrs_earth *earth;
    tlrs_survey survey;             /* with this part's bins */
    tlrs_span band;                 /* every bin from fmin to fmax */
    double half_width, half_length; /* the stations' extent along x and y, jitter aside */
    int64_t central_receiver;
    tlrs_stations shots; /* that have gathers of their own, in an earth with a focal point */
} tlrs_scene;

/* Anything wrong with the job is TLRS_EUSAGE. */
tlrs_status tlrs_scene_lay_out(tlrs_pool *pool, const tlrs_synth_job *job, tlrs_scene *scene,
                               tlrs_error *err);

/* Completes `experiment` with the scene's wavelet and sampling, and finds its arrivals. */
tlrs_status tlrs_scene_mirrors(tlrs_pool *pool, const tlrs_scene *scene, const tlrs_layers *layers,
                               tlrs_experiment experiment, tlrs_mirrors *mirrors, tlrs_error *err);

static inline uint64_t tlrs_scene_seed(const tlrs_scene *scene, int draw) {
    return tlrs_random_bits((uint64_t)scene->job.seed, (uint64_t)draw);
}

#endif
