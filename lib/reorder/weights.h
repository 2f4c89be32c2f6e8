/* The length or area that each receiver stands for in a sum over the survey. */
#ifndef TLRS_REORDER_WEIGHTS_H
#define TLRS_REORDER_WEIGHTS_H

#include "core/survey.h"

/* Gives 2 if the stations lie along one line, straight or crooked, and otherwise 3. */
tlrs_status tlrs_stations_dimensions(const tlrs_stations *stations, int *dimensions,
                                     tlrs_error *err);

/* Fills weight[count] with lengths (dimensions = 2) or areas (3). On a regular line or grid that
 * is dx or dx dy at every station, edges too. Stations that coincide share one weight, and a lone
 * station gets 1. Asking for the areas of a straight line is TLRS_EDATA; the caller adds the
 * file's name to the message. */
tlrs_status tlrs_stations_weights(const tlrs_stations *stations, int dimensions, double *weight,
                                  tlrs_error *err);

#endif
