/* An orthonormal basis for most of a matrix's range, from random samples; private to svd.c. The
 * samples suggest when to stop. What is then left of the matrix is computed, not estimated. */
#ifndef TLRS_COMPRESS_RANGE_H
#define TLRS_COMPRESS_RANGE_H

#include "compress/svd.h"

/* The inverse root of a smaller energy could overflow a float. */
#define TLRS_LEAST_ENERGY 1e-60

/* matrix = basis weights^H + a rest that has the residual as its squared norm. */
typedef struct {
    int64_t rank;
    tlrs_c32 *basis, *weights;
    double residual;
    tlrs_c32 *overlaps; /* This and the order are workspace. */
    int64_t *column_order;
} tlrs_range;

/* Allocates the workspace for matrices of up to rows x columns. */
tlrs_status tlrs_range_make(tlrs_pool *pool, int64_t rows, int64_t columns, tlrs_range *range,
                            tlrs_error *err);

/* Returns false if the problem's most_rank is not enough. */
bool tlrs_range_find(const tlrs_svd_problem *problem, tlrs_range *range);

#endif
