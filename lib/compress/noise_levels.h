/* Measures a slice's noise; private to lib/compress. Its variance is taken as a factor of the
 * source times a factor of the receiver, and gains that undo both make it even. */
#ifndef TLRS_COMPRESS_NOISE_LEVELS_H
#define TLRS_COMPRESS_NOISE_LEVELS_H

#include "compress/batches.h"
#include "compress/plateau.h"

/* Missing traces look like spare rank, so more than this share of them must be there. */
#define TLRS_NEARLY_WHOLE 0.75

typedef struct {
    tlrs_batches *batches;
    tlrs_tile_source source; /* with the gains */
    float *gains;            /* by station */
    /* From the strips' Gram matrices, as they were last formed. */
    double *diagonal; /* by station; it is 0 for a dead one */
    struct tlrs_strip_noise {
        double stations, values; /* the live ones */
        tlrs_plateau plateau;
    } * strips;
    /* From a sample of the levelled tiles. */
    double typical_variance, mean_variance;
    double allowed_share; /* of the tiles' own variances, by their patches; at most 1 */
    double spread;        /* the ratio of their greatest variance to their least, odd ones aside */
    bool tiles_show_noise;
    double noise_share; /* of their energy */
    /* Whether there can be noise of the energy that was asked about. */
    bool possible;
} tlrs_noise_levels;

/* Finds the gains, and looks at a sample of the tiles. It stops early if the noise must have less
 * energy than `least`. The batches are left with the levelled source. */
tlrs_status tlrs_noise_levels_find(tlrs_pool *pool, tlrs_batches *batches, tlrs_tile_source source,
                                   double least, tlrs_noise_levels *levels, tlrs_error *err);

/* Forms the strips' Gram matrices from up to `tiles` levelled tiles. */
tlrs_status tlrs_noise_form_grams(tlrs_noise_levels *levels, int64_t tiles, tlrs_error *err);

/* Finds and keeps the plateau of the strip that tlrs_strips_factor has in this item. */
tlrs_plateau tlrs_noise_strip_plateau(const tlrs_noise_levels *levels, const tlrs_batch_item *item);

/* The plateau of a levelled tile that has been measured and fully factored. */
tlrs_plateau tlrs_noise_tile_plateau(const tlrs_noise_levels *levels, const tlrs_batch_item *item);

/* Two verdicts, each with a scratch value for each strip. The first is the median variance of the
 * strips that show noise, or 0 unless most do and the tiles agree. The second says whether the
 * tiles show noise that the strips allow. */
double tlrs_noise_by_strips(const tlrs_noise_levels *levels, double *scratch);
bool tlrs_noise_by_tiles(const tlrs_noise_levels *levels, double *scratch);

/* Sorts the values. It is 0 for none. */
double tlrs_median(double *values, int64_t count);

#endif
