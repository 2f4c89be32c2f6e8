/* A window in time as an operator on spectra: the transform to time, the window, and the transform
 * back. The MDC sees nothing beyond its band, so a solver can keep its vectors as spectra. Those
 * are shorter than the samples, and a GPU then needs only one pass between two products. */
#ifndef TLRS_MDC_BAND_WINDOW_H
#define TLRS_MDC_BAND_WINDOW_H

#include "mdc/transform.h"
#include "operator/window.h"

/* Its address must not change. */
typedef struct {
    tlrs_op op;
    const tlrs_window *window;
    const tlrs_transform *transform;
    float *time; /* The owner gives it a block of the window's space. */
} tlrs_band_window;

/* The window must have no centres, and its space's samples must lie evenly about t = 0. */
tlrs_status tlrs_band_window_make(tlrs_pool *pool, const tlrs_space *spectra,
                                  const tlrs_window *window, tlrs_transform *transform,
                                  tlrs_band_window *band, tlrs_error *err);

#endif
