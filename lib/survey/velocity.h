/* The velocity that direct arrivals are made from: a constant, or a gridded model. */
#ifndef TLRS_SURVEY_VELOCITY_H
#define TLRS_SURVEY_VELOCITY_H

#include "survey/focal_points.h"
#include "survey/plane_eikonal.h"

typedef struct {
    const char *name;
    double constant; /* 0 for a model */
    tlrs_velocity_grid model;
} tlrs_velocity;

/* `text` is metres a second, or a file laid out as an image. The velocity is linear between its
 * nodes, and does not change along an axis of one node. */
tlrs_status tlrs_velocity_open(tlrs_pool *pool, const char *text, tlrs_velocity *velocity,
                               tlrs_error *err);

/* Refuses places that lie outside a model. `what` is singular, such as "station". */
tlrs_status tlrs_velocity_check_covers(const tlrs_velocity *velocity, const tlrs_points *places,
                                       const char *what, tlrs_error *err);

/* Fills traveltime[station]. Thread-safe. */
tlrs_status tlrs_velocity_traveltimes(const tlrs_velocity *velocity, const double source[3],
                                      const tlrs_stations *stations, double *traveltime,
                                      tlrs_error *err);

/* Likewise from a level; see tlrs_plane_traveltimes. */
tlrs_status tlrs_velocity_plane_traveltimes(const tlrs_velocity *velocity, const tlrs_plane *plane,
                                            const tlrs_stations *stations, double *traveltime,
                                            double *grazing, tlrs_error *err);

#endif
