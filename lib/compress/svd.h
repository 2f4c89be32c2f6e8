/* Randomized SVD with an adaptive rank, which grows until what is left of the matrix is small
 * enough. */
#ifndef TLRS_COMPRESS_SVD_H
#define TLRS_COMPRESS_SVD_H

#include "core/numeric.h"
#include "core/pool.h"

#include <stdbool.h>

typedef struct tlrs_svd_scratch tlrs_svd_scratch;

/* Allocates one thread's workspace for matrices of up to rows x columns. */
tlrs_status tlrs_svd_scratch_make(tlrs_pool *pool, int64_t rows, int64_t columns,
                                  tlrs_svd_scratch **scratch, tlrs_error *err);

typedef struct {
    int64_t rows, columns;
    tlrs_c32 *matrix; /* column-major, with a spare column; may be destroyed */
    double energy;    /* its squared norm */
    double allowed;   /* squared norm that may be left */
    int64_t most_rank;
    uint64_t seed;
    const tlrs_c32 *range; /* optional: range_count columns known to span the matrix */
    int64_t range_count;
    bool left_only;
    bool exact; /* samples the whole range before anything is left out */
} tlrs_svd_problem;

/* matrix ~ sum over k of sqrt(energy[k]) left_k right_k^T, with vectors of norm 1. */
typedef struct {
    int64_t rank; /* -1 if most_rank was not enough */
    tlrs_c32 *left, *right;
    double *energy;  /* squared singular values, descending */
    double residual; /* squared norm of the rest */
} tlrs_svd;

tlrs_status tlrs_svd_compute(tlrs_pool *pool, tlrs_svd_scratch *scratch,
                             const tlrs_svd_problem *problem, tlrs_svd *svd, tlrs_error *err);

#endif
