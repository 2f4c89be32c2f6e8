/* Compression of a slice that is known as B0 core B1^T, where each B is block diagonal with
 * orthonormal columns. Only the smaller core is compressed, and the slice is never formed. */
#ifndef TLRS_COMPRESS_IN_BASES_H
#define TLRS_COMPRESS_IN_BASES_H

#include "compress/compress.h"

typedef struct {
    const tlrs_tiling *tiling; /* [2], of the slice */
    /* The columns of each strip's block, which is the identity if it is square. */
    const int64_t *lengths[2];
    const tlrs_c32 *bases[2]; /* block after block, column-major, with a spare column */
    tlrs_c32 *core;           /* [the sources' columns][the receivers'], without gaps */
    double factor;            /* on the core */
} tlrs_slice_in_bases;

/* As tlrs_matrix_compress, with any precision allowed. The error is measured likewise, except that
 * what rounding moves out of the bases' span, under a hundredth of the tolerance, is bounded from
 * above. */
tlrs_status tlrs_matrix_compress_in_bases(tlrs_pool *pool, const tlrs_compression *rule,
                                          const tlrs_slice_in_bases *slice, tlrs_matrix *matrix,
                                          tlrs_error *err);

#endif
