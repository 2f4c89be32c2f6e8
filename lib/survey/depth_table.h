/* Traveltimes where the velocity depends on depth alone. One solve in a vertical plane gives a
 * table by offset and by the station's depth, which serves every point at the same depth. */
#ifndef TLRS_SURVEY_DEPTH_TABLE_H
#define TLRS_SURVEY_DEPTH_TABLE_H

#include "survey/eikonal.h"
#include "survey/focal_points.h"

typedef struct {
    const tlrs_velocity_grid *model;
    const tlrs_stations *stations;
    tlrs_lattice grid;    /* by offset along x, and by depth */
    tlrs_stations places; /* its nodes */
    double depth;         /* of the source; NaN at first */
    double *mean_slowness;
    int64_t solves;
} tlrs_depth_table;

/* The table reaches from any of the points to any of the stations. */
tlrs_status tlrs_depth_table_make(tlrs_pool *pool, const tlrs_velocity_grid *model,
                                  const tlrs_stations *stations, const tlrs_points *points,
                                  tlrs_depth_table *table, tlrs_error *err);

/* Fills traveltime[station]. A table serves one thread. */
tlrs_status tlrs_depth_table_look_up(tlrs_depth_table *table, const double source[3],
                                     double *traveltime, tlrs_error *err);

#endif
