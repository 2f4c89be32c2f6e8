/* Compression of one slice to unit * Q C P^T: shared bases Q and P about a tile low-rank core. */
#ifndef TLRS_COMPRESS_COMPRESS_H
#define TLRS_COMPRESS_COMPRESS_H

#include "compress/matrix.h"

#include <stdbool.h>

enum { TLRS_ANY_PRECISION = -1 };

typedef struct {
    double tolerance;
    int precision; /* a tlrs_precision, or TLRS_ANY_PRECISION */
    bool shared_bases;
    uint64_t seed;
    bool exact_svd; /* far slower; shows what the randomized one gives away */
} tlrs_compression;

/* Compresses slice[source][receiver], which must be finite and is left scrambled. Threaded; the
 * result does not depend on the threads. matrix->factors.error is measured against the slice,
 * rounding included. It exceeds the tolerance only if a forced precision can do no better. */
tlrs_status tlrs_matrix_compress(tlrs_pool *pool, const tlrs_tiling *tiling,
                                 const tlrs_compression *rule, tlrs_c32 *slice, tlrs_matrix *matrix,
                                 tlrs_error *err);

#endif
