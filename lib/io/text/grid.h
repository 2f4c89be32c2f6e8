/* Rectangular grids of points. One that exceeds io/size_limits.h is refused before it is made. */
#ifndef TLRS_IO_TEXT_GRID_H
#define TLRS_IO_TEXT_GRID_H

#include "core/polyline.h"

/* Point (i, j, k) has the linear index (i * count[1] + j) * count[2] + k. */
typedef struct {
    int64_t count[3];
    double *axis[3];           /* x, y and z */
    const tlrs_polyline *line; /* If it is set, x runs along it and y to its left. */
} tlrs_grid;

static inline int64_t tlrs_grid_size(const tlrs_grid *grid) {
    return grid->count[0] * grid->count[1] * grid->count[2];
}

/* The place on the map, whatever the grid's line. */
void tlrs_grid_point(const tlrs_grid *grid, int64_t index, double xyz[3]);

/* From "X0:X1:DX,Y0:Y1:DY,Z0:Z1:DZ", ends included; a range may be a single number.
 * `option`, the setting's name, is for messages. Bad text is TLRS_EUSAGE. */
tlrs_status tlrs_grid_parse(tlrs_pool *pool, const char *option, const char *text, tlrs_grid *grid,
                            tlrs_error *err);

/* The points of such a grid, the last range running fastest. Ranges may be named, to come in
 * another order or to leave one out as 0: "y=0:90:15,x=0:150:15". */
tlrs_status tlrs_grid_stations(tlrs_pool *pool, const char *option, const char *text,
                               tlrs_stations *stations, tlrs_error *err);

typedef struct {
    int64_t count;
    double *items;
} tlrs_value_list;

/* Numbers and such ranges between commas, as listed: "-20:20:10,35". */
tlrs_status tlrs_value_list_parse(tlrs_pool *pool, const char *option, const char *text,
                                  tlrs_value_list *list, tlrs_error *err);

#endif
