/* The telescope and the atmosphere of the control benchmarks; docs/control.md describes them.
 * Lengths are in metres, and phases in radians. */
#ifndef TLRS_APPS_BENCH_TELESCOPE_H
#define TLRS_APPS_BENCH_TELESCOPE_H

#include "control/riccati.h"

#include <math.h>

enum { TLRS_LAYERS = 10, TLRS_STARS = 8, TLRS_TARGETS = 4, TLRS_KARMAN_PIECES = 512 };
#define TLRS_SUBAPERTURE 0.2
#define TLRS_KARMAN_STEP (1.0 / 64) /* in the square root of the distance */
#define TLRS_LAYER_SPACING 1500.0

typedef struct {
    double strength, wind[2];
} tlrs_layer;

typedef struct {
    tlrs_layer at[TLRS_LAYERS];
} tlrs_layers;

extern const tlrs_layers tlrs_true_layers;

/* Slope number (2 star + axis) points + point is the phase's change across that subaperture. */
typedef struct {
    int64_t points;
    double (*centre)[2];
    double (*karman)[4]; /* the phase's covariance, in cubic pieces */
    double direction[TLRS_STARS + TLRS_TARGETS][2];
} tlrs_telescope;

tlrs_status tlrs_telescope_make(tlrs_pool *pool, int64_t slopes, tlrs_telescope *telescope,
                                tlrs_error *err);

TLRS_INLINE double tlrs_phase_covariance(const tlrs_telescope *telescope, double x, double y) {
    const double place = sqrt(sqrt(x * x + y * y)) * (1 / TLRS_KARMAN_STEP),
                 within = place < TLRS_KARMAN_PIECES - 1 ? place : TLRS_KARMAN_PIECES - 1,
                 t = within - (int)within, *cubic = telescope->karman[(int)within];
    return cubic[0] + t * (cubic[1] + t * (cubic[2] + t * cubic[3]));
}

/* The covariance of a slope with what is seen (x, y) before it, `lag` seconds later. A kind is
 * 2 direction + axis, and the second is a phase if its direction is a target's. */
TLRS_INLINE double tlrs_slope_covariance(const tlrs_telescope *telescope, const tlrs_layers *layers,
                                         int kind, int other, double x, double y, double lag) {
    const double *first = telescope->direction[kind / 2], *second = telescope->direction[other / 2];
    const double half = TLRS_SUBAPERTURE / 2, ax = kind % 2 ? 0 : half, ay = half - ax,
                 bx = other % 2 ? 0 : half, by = half - bx;
    double sum = 0;
    for (int l = 0; l < TLRS_LAYERS; l++) {
        const tlrs_layer layer = layers->at[l];
        const double u = x + l * TLRS_LAYER_SPACING * (first[0] - second[0]) + lag * layer.wind[0],
                     v = y + l * TLRS_LAYER_SPACING * (first[1] - second[1]) + lag * layer.wind[1];
        if (other / 2 >= TLRS_STARS)
            sum += layer.strength * (tlrs_phase_covariance(telescope, u + ax, v + ay) -
                                     tlrs_phase_covariance(telescope, u - ax, v - ay));
        else
            sum += layer.strength * (tlrs_phase_covariance(telescope, u + ax - bx, v + ay - by) -
                                     tlrs_phase_covariance(telescope, u - ax - bx, v - ay - by) -
                                     tlrs_phase_covariance(telescope, u + ax + bx, v + ay + by) +
                                     tlrs_phase_covariance(telescope, u - ax + bx, v - ay + by));
    }
    return sum;
}

/* The fit's residuals, with the tables and `measured` on its device. */
typedef struct {
    tlrs_telescope telescope;
    tlrs_layers truth;
    double *measured; /* the data of the last sample */
} tlrs_profiling;

/* Value `index` of the slopes' covariance between two times, row by row. */
TLRS_INLINE double tlrs_lagged_covariance(const tlrs_telescope *telescope,
                                          const tlrs_layers *layers, int64_t index) {
    const double lag = 5e-3;
    const int points = (int)telescope->points, slopes = 2 * TLRS_STARS * points,
              row = (int)(index / slopes), column = (int)(index - (int64_t)row * slopes);
    const double *a = telescope->centre[row % points], *b = telescope->centre[column % points];
    return tlrs_slope_covariance(telescope, layers, row / points, column / points, a[0] - b[0],
                                 a[1] - b[1], lag);
}

TLRS_INLINE double tlrs_profile_residual(const tlrs_profiling *work, const tlrs_layers *layers,
                                         const tlrs_fit_sample *sample, int64_t i) {
    const double noise = 0.1 * sqrt(3.0); /* It is uniform, with a deviation of 0.1. */
    const int64_t index = sample->indices[i];
    if (sample->is_new)
        work->measured[i] = tlrs_lagged_covariance(&work->telescope, &work->truth, index) +
                            noise * tlrs_random_uniform(1, (uint64_t)index);
    return tlrs_lagged_covariance(&work->telescope, layers, index) - work->measured[i];
}

/* That for a whole sample on a GPU. The state is a tlrs_profiling, and x is a tlrs_layers. */
tlrs_residual_function tlrs_cuda_profile_residuals;

/* Gives a[TLRS_TARGETS points x slopes], column-major and on the host. */
tlrs_status tlrs_telescope_reconstructor(tlrs_pool *pool, const tlrs_telescope *telescope,
                                         tlrs_device_choice device, float **a, tlrs_error *err);

/* The Kalman filter's equation for the layers' phases at this many nodes, from as many slopes. */
tlrs_status tlrs_telescope_filter(tlrs_pool *pool, int64_t states, int64_t slopes,
                                  tlrs_riccati *equation, tlrs_error *err);

#endif
