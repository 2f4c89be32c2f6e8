/* A compressed slice, times its receivers' weights, as Y M Z^H. M is dense. Y and Z are block
 * diagonal with exactly orthonormal columns, which the stored bases, rounded and unweighted, lack.
 * A least-squares problem with the slice is then the same problem with the smaller M. */
#ifndef TLRS_COMPRESS_ORTHONORMAL_H
#define TLRS_COMPRESS_ORTHONORMAL_H

#include "compress/matrix.h"

#include <stdbool.h>

/* By side. M is padded with zeros to a multiple of 8, and is never empty. */
typedef struct {
    int64_t size[2], basis_values[2];
} tlrs_extent;

/* Counts the columns of a strip's block, which are twice its rank if only the real part counts. */
int64_t tlrs_orthonormal_length(const tlrs_matrix *matrix, bool real, tlrs_side side,
                                int64_t strip);

tlrs_extent tlrs_orthonormal_extent(const tlrs_matrix *matrix, bool real);

typedef struct {
    const tlrs_matrix *matrix;
    bool real;
    const double *weights;        /* in the user's order; NULL for none */
    const double *source_weights; /* likewise, and at most 1 */
    double factor;                /* on M, beside the matrix's unit */
    /* The caller's, column-major and with a spare column: Y and Z block after block, and M. */
    tlrs_c32 *bases[2], *core;
} tlrs_orthonormal_form;

tlrs_status tlrs_orthonormal_fill(const tlrs_orthonormal_form *form, tlrs_error *err);

#endif
