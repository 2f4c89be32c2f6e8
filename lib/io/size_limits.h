/* The largest sizes that a file may claim. They are checked before anything is allocated. */
#ifndef TLRS_IO_SIZE_LIMITS_H
#define TLRS_IO_SIZE_LIMITS_H

#include <stdint.h>

enum {
    TLRS_MOST_AXES = 4,
    TLRS_MOST_TEXT_BYTES = 1 << 28,
    TLRS_MOST_SAMPLES = 1 << 24, /* of a trace or a transform, and along an axis of an image */
    TLRS_MOST_STATIONS = 1 << 26 /* sources, receivers, gathers or points */
};

/* The most that a typed range may expand to. One mistyped step easily asks for more. */
enum {
    TLRS_MOST_GRID_POINTS = 1 << 28,   /* of an image */
    TLRS_MOST_GRID_SIDE = 1 << 20,     /* along one axis of any grid */
    TLRS_MOST_GRID_STATIONS = 1 << 21, /* sources or receivers */
    TLRS_MOST_LISTED_VALUES = 1 << 20, /* levels, angles or slownesses */
    TLRS_MOST_PLANE_WAVES = 1 << 16    /* that a job redatums */
};

#define TLRS_MOST_ELEMENTS 0x1p48 /* of one array */
#define TLRS_MOST_METRES 1e9      /* of a coordinate */

#endif
