/* A section drawn in grey, with axes and a scale. Black is positive. */
#ifndef TLRS_IO_PICTURE_PICTURE_H
#define TLRS_IO_PICTURE_PICTURE_H

#include "io/picture/canvas.h"

#include <stdbool.h>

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

/* The inside of a panel, in pixels. Its title, ticks and labels stand around it. */
typedef struct {
    const tlrs_canvas *canvas;
    int left, top, width, height;
} tlrs_frame;

/* Draws a section as a panel, with white and black at the ends of `range`. */
void tlrs_picture_draw(tlrs_frame frame, const tlrs_picture *picture, const double range[2]);

/* Draws an empty panel with the picture's title and axes. Axes of no samples end at its edges. */
void tlrs_picture_draw_axes(tlrs_frame frame, const tlrs_picture *picture);

/* Marks points on such a panel, with lines between them if `joined`. What is outside goes on its
 * edge. */
void tlrs_picture_plot(tlrs_frame frame, const tlrs_picture *picture, int64_t count,
                       const double *across, const double *down, bool joined, uint8_t grey);

#endif
