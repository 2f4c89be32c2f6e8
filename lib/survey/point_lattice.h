/* Gives each focal point three whole coordinates: its place in a grid, or in a fine lattice over
 * the box of a list. */
#ifndef TLRS_SURVEY_POINT_LATTICE_H
#define TLRS_SURVEY_POINT_LATTICE_H

#include "survey/eikonal.h"
#include "survey/focal_points.h"

enum { TLRS_LATTICE_BITS = 21 }; /* hold any coordinate */

/* Both ends belong to it. */
typedef struct {
    int32_t low[3], high[3];
} tlrs_box;

typedef struct {
    const tlrs_points *points;
    tlrs_box whole;
    double first[3], step[3]; /* for a list */
    int32_t stride[3];        /* Coordinates this far apart miss no feature of the model. */
} tlrs_point_lattice;

tlrs_point_lattice tlrs_point_lattice_over(const tlrs_points *points, const tlrs_lattice *model);

void tlrs_point_lattice_find(const tlrs_point_lattice *lattice, int64_t point, int32_t at[3]);
void tlrs_point_lattice_place(const tlrs_point_lattice *lattice, const int32_t at[3],
                              double xyz[3]);

#endif
