/* The focal points of a run: a list, or a regular grid that is never written out. */
#ifndef TLRS_SEISMIC_FOCAL_POINTS_H
#define TLRS_SEISMIC_FOCAL_POINTS_H

#include "core/survey.h"

/* Node (i, j, k) is number (i * count[1] + j) * count[2] + k, as in an image. */
typedef struct {
    int64_t count[3];
    double first[3], step[3];
} tlrs_lattice;

typedef struct {
    const char *name; /* for messages: the file, or the option */
    int64_t count;
    const double *xyz; /* [count][3]; NULL for a grid */
    tlrs_lattice grid;
} tlrs_points;

/* A text file with one `x y z` a line. */
tlrs_status tlrs_points_read(tlrs_pool *pool, const char *path, tlrs_points *points,
                             tlrs_error *err);

/* X0:X1:DX,Y0:Y1:DY,Z0:Z1:DZ with the ends included; a lone number is an axis of one node. Anything
 * else is TLRS_EUSAGE. */
tlrs_status tlrs_points_parse_grid(const char *text, tlrs_points *points, tlrs_error *err);

void tlrs_points_at(const tlrs_points *points, int64_t point, double xyz[3]);

#endif
