#include "synth/relief.h"

#include <math.h>

enum { WAVES = 24 };
static const double SHORTEST_WAVE = 120, LONGEST_WAVE = 800; /* metres */
/* The facets reach this far beyond the stations, and fade out over that distance. */
static const double MARGIN = 160;
static const double MOST_PAIRS = 2e9; /* of a station and a facet, at 8 bytes each */

/* The height above or below the mean depth, and its slopes along x and y. */
static void undulate(uint64_t seed, double rms, double x, double y, double relief[3]) {
    const double amplitude = rms * sqrt(2.0 / WAVES);
    relief[0] = relief[1] = relief[2] = 0;
    for (int i = 0; i < WAVES; i++) {
        const double length = SHORTEST_WAVE * pow(LONGEST_WAVE / SHORTEST_WAVE, (i + 0.5) / WAVES),
                     bearing = M_PI * tlrs_random_uniform(seed, 2 * i),
                     kx = 2 * M_PI / length * cos(bearing), ky = 2 * M_PI / length * sin(bearing),
                     phase = kx * x + ky * y + M_PI * tlrs_random_uniform(seed, 2 * i + 1);
        relief[0] += amplitude * sin(phase);
        relief[1] += amplitude * kx * cos(phase);
        relief[2] += amplitude * ky * cos(phase);
    }
}

static double fade(double position, double half_extent) {
    return pow(cos(M_PI / 2 * fmin(1, fmax(0, fabs(position) - half_extent) / MARGIN)), 2);
}

tlrs_status tlrs_facets_make(tlrs_pool *pool, const tlrs_scene *scene, tlrs_facets *facets,
                             tlrs_error *err) {
    const tlrs_layers *layers = &scene->earth->layers;
    const double step = scene->earth->facet;
    const int64_t nx = (int64_t)(2 * (scene->half_width + MARGIN) / step),
                  ny = (int64_t)(2 * (scene->half_length + MARGIN) / step),
                  stations = scene->survey.sources.count + scene->survey.receivers.count;
    if ((double)nx * (double)ny * layers->interface_count * (double)stations > MOST_PAIRS)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: the survey is too large to model; use fewer stations or a smaller "
                         "--spacing",
                         scene->earth->name);
    facets->centres.count = nx * ny * layers->interface_count;
    TLRS_ALLOC(pool, facets->centres.xyz, 3 * facets->centres.count, err);
    TLRS_ALLOC(pool, facets->normal, 3 * facets->centres.count, err);
    double *centre = facets->centres.xyz, *normal = facets->normal, transmitted = 1;
    for (int layer = 0; layer < layers->interface_count; layer++) {
        const uint64_t seed =
            tlrs_random_bits(tlrs_scene_seed(scene, TLRS_DRAW_DIFFRACTORS), layer);
        const double coefficient = layers->interfaces[layer].coefficient;
        for (int64_t i = 0; i < nx * ny; i++, centre += 3, normal += 3) {
            const int64_t line = i / nx;
            const double x = step * (double)(2 * (i % nx) + 1 - nx) / 2,
                         y = step * (double)(2 * line + 1 - ny) / 2,
                         weight = transmitted * coefficient * step * step *
                                  fade(x, scene->half_width) * fade(y, scene->half_length);
            double relief[3];
            undulate(seed, scene->job.relief, x, y, relief);
            centre[0] = x, centre[1] = y, centre[2] = layers->interfaces[layer].depth + relief[0];
            normal[0] = -weight * relief[1], normal[1] = -weight * relief[2], normal[2] = weight;
        }
        transmitted *= 1 - coefficient * coefficient;
    }
    return TLRS_OK;
}
