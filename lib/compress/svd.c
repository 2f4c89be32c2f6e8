#include "compress/svd.h"

#include "compress/range.h"
#include "compress/small_eigen.h"
#include "compress/thin_product.h"

#include <complex.h>
#include <lapacke.h>
#include <math.h>

struct tlrs_svd_scratch {
    int64_t rows;
    tlrs_range range;
    tlrs_c32 *small;
    tlrs_c64 *gram, *eigen_work;
    double *eigenvalues, *real_work;
    lapack_int *integer_work;
};

tlrs_status tlrs_svd_scratch_make(tlrs_pool *pool, int64_t rows, int64_t columns,
                                  tlrs_svd_scratch **scratch, tlrs_error *err) {
    tlrs_svd_scratch *made;
    const int64_t square = tlrs_padded_square(rows), small = tlrs_min(rows, TLRS_SMALL_ORDER);
    TLRS_ALLOC(pool, made, 1, err);
    made->rows = rows;
    TLRS_RESERVE(pool, made->small, square, err);
    TLRS_RESERVE(pool, made->gram, square, err);
    TLRS_RESERVE(pool, made->eigen_work, 2 * square, err);
    TLRS_RESERVE(pool, made->eigenvalues, rows + 8, err);
    TLRS_RESERVE(pool, made->real_work, tlrs_max(2 * square, 5 * small * small), err);
    TLRS_RESERVE(pool, made->integer_work, 5 * rows + 16, err);
    *scratch = made;
    return tlrs_range_make(pool, rows, columns, &made->range, err);
}

/* The Gram matrix squares the condition number, so it is diagonalised in double precision. Floats
 * can form it, because the weights come roughly by falling size and each entry errs only beside
 * its own two columns. */
static bool diagonalise(tlrs_svd_scratch *scratch, int columns, int rank) {
    cblas_cherk(CblasColMajor, CblasLower, CblasConjTrans, rank, columns, 1, scratch->range.weights,
                columns, 0, scratch->small, rank);
    for (int64_t k = 0; k < rank; k++)
        for (int64_t i = k; i < rank; i++)
            scratch->gram[k * rank + i] = scratch->small[k * rank + i];
    if (rank <= TLRS_SMALL_ORDER)
        return tlrs_small_eigen(rank, scratch->gram, scratch->eigenvalues, scratch->real_work);
    const int square = (int)tlrs_padded_square(scratch->rows);
    return LAPACKE_zheevd_work(LAPACK_COL_MAJOR, 'V', 'L', rank, scratch->gram, rank,
                               scratch->eigenvalues, scratch->eigen_work, square,
                               scratch->real_work, 2 * square, scratch->integer_work,
                               5 * rank + 3) == 0;
}

TLRS_VECTORISED tlrs_status tlrs_svd_compute(tlrs_pool *pool, tlrs_svd_scratch *scratch,
                                             const tlrs_svd_problem *problem, tlrs_svd *svd,
                                             tlrs_error *err) {
    const int64_t rows = problem->rows, columns = problem->columns;
    const int64_t found = tlrs_range_find(problem, &scratch->range) ? scratch->range.rank : -1;
    *svd = (tlrs_svd){.rank = found, .residual = scratch->range.residual};
    if (found <= 0) return TLRS_OK;
    if (!diagonalise(scratch, (int)columns, (int)found))
        return TLRS_FAIL(err, TLRS_ENUMERIC, "the eigenvalue solver failed; try another {seed}");

    for (const double *weakest = scratch->eigenvalues; svd->rank > 0; weakest++, svd->rank--) {
        if (*weakest > TLRS_LEAST_ENERGY && svd->residual + *weakest > problem->allowed) break;
        svd->residual += fmax(*weakest, 0);
    }
    TLRS_ALLOC(pool, svd->energy, svd->rank, err);
    TLRS_RESERVE(pool, svd->left, rows * (svd->rank + 1), err);
    for (int64_t k = 0; k < svd->rank; k++) {
        svd->energy[k] = scratch->eigenvalues[found - 1 - k];
        for (int64_t i = 0; i < found; i++)
            scratch->small[k * found + i] = (tlrs_c32)scratch->gram[(found - 1 - k) * found + i];
    }
    tlrs_multiply_thin(CblasNoTrans, CblasNoTrans, rows, svd->rank, found, 1, scratch->range.basis,
                       scratch->small, 0, svd->left);
    if (problem->left_only) return TLRS_OK;

    TLRS_RESERVE(pool, svd->right, columns * (svd->rank + 1), err);
    tlrs_multiply_thin(CblasNoTrans, CblasNoTrans, columns, svd->rank, found, 1,
                       scratch->range.weights, scratch->small, 0, svd->right);
    for (int64_t k = 0; k < svd->rank; k++) {
        const float gain = (float)(1 / sqrt(svd->energy[k]));
        for (int64_t i = k * columns; i < (k + 1) * columns; i++)
            svd->right[i] = gain * conjf(svd->right[i]);
    }
    return TLRS_OK;
}
