/* Lays a grid along x and y over a model's traces, and tells which traces make each of its columns.
 * The traces may follow a rotated grid or an oblique or crooked line, and may leave holes. */
#ifndef TLRS_SURVEY_IMPORT_MODEL_GRID_H
#define TLRS_SURVEY_IMPORT_MODEL_GRID_H

#include "core/neighbours.h"
#include "io/text/grid.h"

typedef struct {
    tlrs_grid grid; /* The caller sets the depths. */
    tlrs_neighbours traces;
    double spacing; /* This is the usual distance from a trace to the nearest. */
    double step;    /* It is 0 if the axes are the traces' own coordinates. */
} tlrs_model_grid;

/* The positions must be distinct and have z = 0. They are borrowed. */
tlrs_status tlrs_model_grid_make(tlrs_pool *pool, const tlrs_stations *positions,
                                 tlrs_model_grid *model, tlrs_error *err);

enum { TLRS_STENCIL_TRACES = 3 };

/* The weights sum to 1. Unused places repeat the first position, with weight 0. */
typedef struct {
    int64_t position[TLRS_STENCIL_TRACES];
    double weight[TLRS_STENCIL_TRACES];
} tlrs_stencil;

/* Interpolates linearly between the nearest traces. Beyond their edge, and to either side of a
 * line, the values stay those of the nearest point on it. `column` is i * count[1] + j. */
tlrs_stencil tlrs_model_grid_stencil(const tlrs_model_grid *model, int64_t column);

#endif
