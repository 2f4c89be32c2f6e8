/* Products that have a side of a few dozen, and operands that lie in the cache. OpenBLAS copies
 * both operands and takes a lock that all threads share, which so short a product cannot repay. */
#ifndef TLRS_COMPRESS_THIN_PRODUCT_H
#define TLRS_COMPRESS_THIN_PRODUCT_H

#include "compress/blas.h"

#include <stdbool.h>

/* As tlrs_multiply, to which it leaves the shapes that do not suit it. `keep` is 0 or 1. */
void tlrs_multiply_thin(CBLAS_TRANSPOSE op_a, CBLAS_TRANSPOSE op_b, int64_t rows, int64_t columns,
                        int64_t inner, float sign, const tlrs_c32 *a, const tlrs_c32 *b, float keep,
                        tlrs_c32 *c);

typedef struct {
    CBLAS_TRANSPOSE op_a, op_b;
    int64_t rows, columns, inner;
    float sign;
    bool keep;
    const float *a, *b;
    float *c;
} tlrs_thin_product;

/* One body for each instruction set. False, with nothing done, for a shape that it leaves. */
typedef bool tlrs_thin_kernel(const tlrs_thin_product *product);
tlrs_thin_kernel tlrs_thin_portable, tlrs_thin_avx2, tlrs_thin_avx512;

#endif
