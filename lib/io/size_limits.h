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

#define TLRS_MOST_ELEMENTS 0x1p48 /* of one array */
#define TLRS_MOST_METRES 1e9      /* of a coordinate */

#endif
