/* Finds the regular line or grid on which stations stand, whatever their order and its bearing. */
#ifndef TLRS_SURVEY_LATTICE_H
#define TLRS_SURVEY_LATTICE_H

#include "core/survey.h"

typedef struct {
    int dimensions;     /* 2 for a line, 3 for a grid, 0 if the stations are on neither */
    int64_t count[2];   /* nodes along each step; the second is 1 for a line */
    double step[2][2];  /* each as (x, y) */
    int64_t (*node)[2]; /* [station] */
} tlrs_lattice;

/* Stations must stand level, one to a node, within a tenth of a step of it, and on at least three
 * quarters of the nodes. */
tlrs_status tlrs_lattice_find(tlrs_pool *pool, const tlrs_stations *stations, tlrs_lattice *lattice,
                              tlrs_error *err);

#endif
