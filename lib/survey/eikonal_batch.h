/* Eikonal solves for a list of sources: by fast sweeping on a device where one has been given, and
 * otherwise by marching on the host's threads. Nothing here is collective. */
#ifndef TLRS_SURVEY_EIKONAL_BATCH_H
#define TLRS_SURVEY_EIKONAL_BATCH_H

#include "backend/device.h"
#include "survey/eikonal.h"

typedef struct {
    double xyz[3];
    float *mean_slowness; /* gets the traveltime over the distance, for each station */
} tlrs_eikonal_source;

typedef struct {
    /* The owner sets these three. */
    const tlrs_velocity_grid *model;
    const tlrs_stations *stations;
    int threads; /* that may march at once */

    tlrs_device *device; /* NULL without sweeps */
    tlrs_eikonal_sweeps sweeps;
    tlrs_eikonal_team *teams; /* the host's copies of those of the sweeps */
    tlrs_eikonal_seed *seeds;
    tlrs_mirror results;
    double corners[2][3]; /* of the stations' box */
    int64_t solves, marched;
} tlrs_eikonal_batch;

typedef enum {
    TLRS_SWEEPABLE,
    TLRS_WRONG_SHAPE, /* It lacks an axis, or has a billion nodes. */
    TLRS_TOO_ROUGH    /* Sweeps would not be sure to agree with the marching. */
} tlrs_sweep_verdict;

tlrs_sweep_verdict tlrs_eikonal_sweep_verdict(const tlrs_velocity_grid *model);

/* The device's memory that so many workers take. */
double tlrs_eikonal_batch_bytes(const tlrs_eikonal_batch *batch, int64_t workers);

/* Has the device sweep from now on. A counting pool only counts. */
tlrs_status tlrs_eikonal_batch_use(tlrs_pool *pool, tlrs_eikonal_batch *batch, tlrs_device *device,
                                   int64_t workers, tlrs_error *err);

/* The number of sources that keeps so many workers busy. */
int64_t tlrs_eikonal_batch_width(int64_t workers);

/* It waits for the device. A source's result does not depend on the others. */
tlrs_status tlrs_eikonal_batch_solve(tlrs_eikonal_batch *batch, const tlrs_eikonal_source *sources,
                                     int64_t count, tlrs_error *err);

#endif
