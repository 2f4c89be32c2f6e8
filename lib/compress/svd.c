#include "compress/svd.h"

#include "compress/blas.h"
#include "compress/storage.h"

#include <complex.h>
#include <lapacke.h>
#include <math.h>

enum { BLOCK = 8, WIDENED_ROWS = 256, QR_WORK_PER_ROW = 64 };

/* The matrix is range * weights^H, plus what is left in the caller's array. */
struct tlrs_svd_scratch {
    int64_t rows;
    tlrs_c32 *range, *weights, *sample, *small, *tau, *qr_work;
    tlrs_c64 *wide_weights, *gram, *eigen_work;
    double *eigenvalues, *real_work;
    lapack_int *integer_work;
};

tlrs_status tlrs_svd_scratch_make(tlrs_pool *pool, int64_t rows, int64_t columns,
                                  tlrs_svd_scratch **scratch, tlrs_error *err) {
    tlrs_svd_scratch *made;
    const int64_t square = tlrs_padded_square(rows), tall = (columns + 8) * (rows + 2);
    TLRS_ALLOC(pool, made, 1, err);
    made->rows = rows;
    TLRS_RESERVE(pool, made->range, square, err);
    TLRS_RESERVE(pool, made->weights, tall, err);
    TLRS_RESERVE(pool, made->sample, columns * (BLOCK + 1), err);
    TLRS_RESERVE(pool, made->small, square, err);
    TLRS_RESERVE(pool, made->tau, rows + 8, err);
    TLRS_RESERVE(pool, made->qr_work, (rows + 2) * (QR_WORK_PER_ROW + 2), err);
    TLRS_RESERVE(pool, made->wide_weights, (WIDENED_ROWS + 8) * (rows + 2), err);
    TLRS_RESERVE(pool, made->gram, square, err);
    TLRS_RESERVE(pool, made->eigen_work, 2 * square, err);
    TLRS_RESERVE(pool, made->eigenvalues, rows + 8, err);
    TLRS_RESERVE(pool, made->real_work, 2 * square, err);
    TLRS_RESERVE(pool, made->integer_work, 5 * rows + 16, err);
    *scratch = made;
    return TLRS_OK;
}

static void orthonormalise(tlrs_svd_scratch *scratch, int rows, int count, tlrs_c32 *block) {
    const int work = QR_WORK_PER_ROW * (int)scratch->rows;
    LAPACKE_cgeqrf_work(LAPACK_COL_MAJOR, rows, count, block, rows, scratch->tau, scratch->qr_work,
                        work);
    LAPACKE_cungqr_work(LAPACK_COL_MAJOR, rows, count, count, block, rows, scratch->tau,
                        scratch->qr_work, work);
}

/* Appends orthonormal columns to the `rank` that the range has, and gives their number. */
static int64_t extend_range(tlrs_svd_scratch *scratch, const tlrs_svd_problem *problem,
                            int64_t rank, int64_t room) {
    const int64_t rows = problem->rows;
    const bool known = rank == 0 && problem->range_count > 0;
    const int64_t count = tlrs_min(room, known ? problem->range_count : BLOCK);
    tlrs_c32 *block = scratch->range + rank * rows;
    if (known) {
        memcpy(block, problem->range, (size_t)(rows * count) * sizeof *block);
    } else {
        for (int64_t i = 0; i < problem->columns * count; i++) {
            const uint64_t bits =
                tlrs_random_bits(problem->seed, (uint64_t)(rank * problem->columns + i));
            scratch->sample[i] =
                0x1p-31F * ((float)(int32_t)bits + I * (float)(int32_t)(bits >> 32));
        }
        tlrs_multiply(CblasNoTrans, CblasNoTrans, rows, count, problem->columns, 1, problem->matrix,
                      scratch->sample, 0, block);
    }
    orthonormalise(scratch, (int)rows, (int)count, block);
    if (rank > 0) { /* normalising magnified whatever rounding had left along the earlier columns */
        tlrs_multiply(CblasConjTrans, CblasNoTrans, rank, count, rows, 1, scratch->range, block, 0,
                      scratch->small);
        tlrs_multiply(CblasNoTrans, CblasNoTrans, rows, count, rank, -1, scratch->range,
                      scratch->small, 1, block);
        orthonormalise(scratch, (int)rows, (int)count, block);
    }
    return count;
}

/* Gives the rank, or -1, and sets *residual. */
static int64_t find_range(tlrs_svd_scratch *scratch, const tlrs_svd_problem *problem,
                          double *residual) {
    const int64_t rows = problem->rows, columns = problem->columns, full = tlrs_min(rows, columns);
    const int64_t most = problem->exact ? full : tlrs_min(full, problem->most_rank);
    const double allowed = problem->exact ? 0 : problem->allowed;
    int64_t rank = 0;
    *residual = problem->energy;
    while (*residual > allowed && rank < most) {
        const int64_t count = extend_range(scratch, problem, rank, most - rank);
        tlrs_c32 *block = scratch->range + rank * rows,
                 *weights = scratch->weights + rank * columns;
        rank += count;
        tlrs_multiply(CblasConjTrans, CblasNoTrans, columns, count, rows, 1, problem->matrix, block,
                      0, weights);
        const double rest = *residual - tlrs_energy(weights, columns * count);
        const double doubt = 1e-6 * *residual; /* what that subtraction cannot resolve */
        if (rest + 10 * doubt <= allowed) {
            *residual = fmax(rest, 0);
            break;
        }
        tlrs_multiply(CblasNoTrans, CblasConjTrans, rows, columns, count, -1, block, weights, 1,
                      problem->matrix);
        *residual = rest > 1e3 * doubt ? rest : tlrs_energy(problem->matrix, rows * columns);
    }
    return *residual > allowed && rank < full ? -1 : rank;
}

/* The Gram matrix squares the condition number, which double precision can afford for floats. */
static bool diagonalise(tlrs_svd_scratch *scratch, int columns, int rank) {
    for (int first = 0; first < columns; first += WIDENED_ROWS) {
        const int count = (int)tlrs_min(WIDENED_ROWS, columns - first);
        for (int64_t k = 0; k < rank; k++)
            for (int64_t i = 0; i < count; i++)
                scratch->wide_weights[k * count + i] = scratch->weights[k * columns + first + i];
        cblas_zherk(CblasColMajor, CblasLower, CblasConjTrans, rank, count, 1,
                    scratch->wide_weights, count, first > 0, scratch->gram, rank);
    }
    const int square = (int)tlrs_padded_square(scratch->rows);
    return LAPACKE_zheevd_work(LAPACK_COL_MAJOR, 'V', 'L', rank, scratch->gram, rank,
                               scratch->eigenvalues, scratch->eigen_work, square,
                               scratch->real_work, 2 * square, scratch->integer_work,
                               5 * rank + 3) == 0;
}

tlrs_status tlrs_svd_compute(tlrs_pool *pool, tlrs_svd_scratch *scratch,
                             const tlrs_svd_problem *problem, tlrs_svd *svd, tlrs_error *err) {
    const int64_t rows = problem->rows, columns = problem->columns;
    *svd = (tlrs_svd){0};
    const int64_t found = find_range(scratch, problem, &svd->residual);
    svd->rank = found;
    if (found <= 0) return TLRS_OK;
    if (!diagonalise(scratch, (int)columns, (int)found))
        return TLRS_FAIL(err, TLRS_ENUMERIC,
                         "LAPACK's eigenvalue solver failed; try another --seed");

    for (const double *weakest = scratch->eigenvalues; svd->rank > 0; weakest++, svd->rank--) {
        if (*weakest > 1e-60 && svd->residual + *weakest > problem->allowed) break;
        svd->residual += fmax(*weakest, 0);
    }
    TLRS_ALLOC(pool, svd->energy, svd->rank, err);
    TLRS_RESERVE(pool, svd->left, rows * (svd->rank + 1), err);
    for (int64_t k = 0; k < svd->rank; k++) {
        svd->energy[k] = scratch->eigenvalues[found - 1 - k];
        for (int64_t i = 0; i < found; i++)
            scratch->small[k * found + i] = (tlrs_c32)scratch->gram[(found - 1 - k) * found + i];
    }
    tlrs_multiply(CblasNoTrans, CblasNoTrans, rows, svd->rank, found, 1, scratch->range,
                  scratch->small, 0, svd->left);
    if (problem->left_only) return TLRS_OK;

    TLRS_RESERVE(pool, svd->right, columns * (svd->rank + 1), err);
    tlrs_multiply(CblasNoTrans, CblasNoTrans, columns, svd->rank, found, 1, scratch->weights,
                  scratch->small, 0, svd->right);
    for (int64_t k = 0; k < svd->rank; k++) {
        const float gain = (float)(1 / sqrt(svd->energy[k]));
        for (int64_t i = k * columns; i < (k + 1) * columns; i++)
            svd->right[i] = gain * conjf(svd->right[i]);
    }
    return TLRS_OK;
}
