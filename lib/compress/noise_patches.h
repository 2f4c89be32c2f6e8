/* Bounds a tile's noise by its patches of a few neighbouring stations; private to lib/compress.
 * Independent noise is as strong in a patch as in the tile. A signal that fills the tile's rank
 * still leaves a patch some to spare. */
#ifndef TLRS_COMPRESS_NOISE_PATCHES_H
#define TLRS_COMPRESS_NOISE_PATCHES_H

#include "compress/blas.h"

/* What a station has under the noise's edge, and in how many independent values. */
typedef struct {
    double energy, samples;
} tlrs_remainder;

/* Gives the median variance that the patches allow, or infinity if none can tell. The tile is
 * stored by columns, and zeros are missing traces. Adds to the remainders of its rows and columns.
 */
double tlrs_patches_variance(const tlrs_c32 *tile, int64_t rows, int64_t columns,
                             tlrs_remainder *by_row, tlrs_remainder *by_column);

#endif
