/* BLAS is kept serial, so each thread takes a block of the result. */
#include "backend/cpu/parts.h"
#include "core/flush_to_zero.h"
#include "core/parallel.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>

enum { WORTH_A_THREAD = 1 << 18, COPY_TILE = 64 }; /* the first counts multiplications */

static const float one[2] = {1, 0};

static int threads_for(int64_t work) {
    return (int)tlrs_min(tlrs_thread_count(), 1 + work / WORTH_A_THREAD);
}

/* Square blocks pack the least of the factors. */
static int cuts_of_rows(int threads, tlrs_dense c) {
    int best = 1;
    for (int cuts = 2; cuts <= threads; cuts++)
        if (threads % cuts == 0 &&
            c.rows / cuts + c.columns * cuts / threads < c.rows / best + c.columns * best / threads)
            best = cuts;
    return best;
}

static void multiply(const tlrs_algebra *algebra, const tlrs_dense_product *product) {
    (void)algebra;
    const tlrs_dense a = product->a, b = product->b, c = product->c;
    const int64_t inner = product->adjoint_a ? a.rows : a.columns;
    const int threads = threads_for(c.rows * c.columns * inner), cuts = cuts_of_rows(threads, c);
    const float alpha[2] = {product->alpha, 0}, beta[2] = {product->beta, 0};
#pragma omp parallel for if (threads > 1)
    for (int block = 0; block < threads; block++) {
        const tlrs_span rows = tlrs_share(c.rows, block % cuts, cuts),
                        columns = tlrs_share(c.columns, block / cuts, threads / cuts);
        if (rows.count == 0 || columns.count == 0) continue;
        const unsigned mode = tlrs_flush_to_zero_begin();
        cblas_cgemm(CblasColMajor, product->adjoint_a ? CblasConjTrans : CblasNoTrans,
                    product->adjoint_b ? CblasConjTrans : CblasNoTrans, (int)rows.count,
                    (int)columns.count, (int)inner, alpha,
                    a.at + 2 * rows.first * (product->adjoint_a ? a.pitch : 1), (int)a.pitch,
                    b.at + 2 * columns.first * (product->adjoint_b ? 1 : b.pitch), (int)b.pitch,
                    beta, c.at + 2 * (rows.first + columns.first * c.pitch), (int)c.pitch);
        tlrs_flush_to_zero_end(mode);
    }
}

static inline void copy_value(const tlrs_dense_copy *copy, int64_t i, int64_t j) {
    const float *from = tlrs_view_value(&copy->from, i, j);
    float *to = tlrs_view_value(&copy->to, i, j);
    to[0] = (float)(copy->factor * from[0]);
    to[copy->to.imaginary_step] = (float)(copy->factor * from[copy->from.imaginary_step]);
}

static void copy(const tlrs_algebra *algebra, const tlrs_dense_copy *work) {
    (void)algebra;
#pragma omp parallel for collapse(2) if (threads_for(8 * work->rows * work->columns) > 1)
    for (int64_t left = 0; left < work->columns; left += COPY_TILE)
        for (int64_t top = 0; top < work->rows; top += COPY_TILE)
            for (int64_t j = left; j < tlrs_min(left + COPY_TILE, work->columns); j++)
                for (int64_t i = top; i < tlrs_min(top + COPY_TILE, work->rows); i++)
                    copy_value(work, i, j);
}

static void by_columns(__typeof__(cblas_ctrsm) *routine, bool adjoint, tlrs_dense r, tlrs_dense b) {
    const int threads = (int)tlrs_min(b.columns, threads_for(r.rows * r.rows * b.columns));
#pragma omp parallel for if (threads > 1)
    for (int part = 0; part < threads; part++) {
        const tlrs_span columns = tlrs_share(b.columns, part, threads);
        const unsigned mode = tlrs_flush_to_zero_begin();
        routine(CblasColMajor, CblasLeft, CblasUpper, adjoint ? CblasConjTrans : CblasNoTrans,
                CblasNonUnit, (int)r.rows, (int)columns.count, one, r.at, (int)r.pitch,
                b.at + 2 * columns.first * b.pitch, (int)b.pitch);
        tlrs_flush_to_zero_end(mode);
    }
}

static void substitute(const tlrs_algebra *algebra, bool adjoint, tlrs_dense r, tlrs_dense b) {
    (void)algebra;
    by_columns(cblas_ctrsm, adjoint, r, b);
}

static void apply_triangle(const tlrs_algebra *algebra, tlrs_dense r, tlrs_dense b) {
    (void)algebra;
    by_columns(cblas_ctrmm, false, r, b);
}

static void factor(const tlrs_algebra *algebra, tlrs_dense g) {
    (void)algebra;
    if (LAPACKE_cpotrf_work(LAPACK_COL_MAJOR, 'U', (int)g.rows, (tlrs_c32 *)g.at, (int)g.pitch))
        g.at[0] = NAN;
}

tlrs_status tlrs_cpu_algebra_make(tlrs_pool *pool, int64_t fp16_values, tlrs_algebra *algebra,
                                  tlrs_error *err) {
    *algebra = (tlrs_algebra){.device = algebra->device,
                              .gram_leaf = TLRS_TRIANGLE_LEAF,
                              .factor_leaf = TLRS_TRIANGLE_LEAF,
                              .multiply = multiply,
                              .copy = copy,
                              .substitute = substitute,
                              .apply_triangle = apply_triangle,
                              .factor = factor};
    (void)pool, (void)fp16_values, (void)err;
    return TLRS_OK;
}
