/* Eigenvectors of a small Hermitian matrix. A slice needs thousands of these. LAPACK spends most of
 * its time on them in calls, and its threads queue for OpenBLAS's lock. */
#ifndef TLRS_COMPRESS_SMALL_EIGEN_H
#define TLRS_COMPRESS_SMALL_EIGEN_H

#include "core/numeric.h"

#include <stdbool.h>

enum { TLRS_SMALL_ORDER = 96 };

/* Takes the lower triangle of a column-major matrix of at most that order, whose entries are within
 * the range of a float. Replaces the matrix by its eigenvectors, with the values rising. `work` has
 * 5 order^2 doubles. False if an entry is not finite. */
bool tlrs_small_eigen(int64_t order, tlrs_c64 *matrix, double *values, double *work);

#endif
