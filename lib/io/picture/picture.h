/* A section drawn in grey, with axes and a scale. Black is positive. */
#ifndef TLRS_IO_PICTURE_PICTURE_H
#define TLRS_IO_PICTURE_PICTURE_H

#include "core/pool.h"

typedef struct {
    const char *label;
    int64_t count;
    double first, last; /* evenly spaced between them */
} tlrs_picture_axis;

typedef struct {
    const char *title;
    tlrs_picture_axis across, down;
    const float *values; /* [across][down] */
    double scale;        /* on the values */
    double percentile;   /* of the sizes that are not 0, at which the grey scale ends */
} tlrs_picture;

/* *clip is the size at that percentile. */
tlrs_status tlrs_picture_save(const tlrs_picture *picture, const char *path, double *clip,
                              tlrs_error *err);

#endif
