/* Column-major complex matrices with no gap between columns. */
#ifndef TLRS_COMPRESS_BLAS_H
#define TLRS_COMPRESS_BLAS_H

#include "core/numeric.h"

#include <cblas.h>

/* Elements to allocate for up to side x side. OpenBLAS 0.3.21 reads a column past the end. */
static inline int64_t tlrs_padded_square(int64_t side) {
    return (side + 2) * (side + 8);
}

/* c[rows x columns] = sign * op(a) op(b) + keep * c */
static inline void tlrs_multiply(CBLAS_TRANSPOSE op_a, CBLAS_TRANSPOSE op_b, int64_t rows,
                                 int64_t columns, int64_t inner, float sign, const tlrs_c32 *a,
                                 const tlrs_c32 *b, float keep, tlrs_c32 *c) {
    if (rows == 0 || columns == 0) return;
    const tlrs_c32 alpha = sign, beta = keep;
    cblas_cgemm(CblasColMajor, op_a, op_b, (int)rows, (int)columns, (int)inner, &alpha, a,
                (int)tlrs_max(1, op_a == CblasNoTrans ? rows : inner), b,
                (int)tlrs_max(1, op_b == CblasNoTrans ? inner : columns), &beta, c, (int)rows);
}

#endif
