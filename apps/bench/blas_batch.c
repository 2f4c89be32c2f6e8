#include "bench/blas_batch.h"

#include "compress/blas.h"

#include <omp.h>
#include <string.h>

static const float one[2] = {1, 0}, zero[2] = {0, 0};

static void run(const tlrs_blas_runner *runner, const tlrs_blas_call *calls, int64_t count) {
    (void)runner;
#pragma omp parallel for schedule(dynamic)
    for (int64_t i = 0; i < count; i++) {
        const tlrs_blas_call *call = &calls[i];
        const CBLAS_TRANSPOSE op = call->transposed ? CblasTrans : CblasNoTrans;
        if (call->width == 1)
            cblas_cgemv(CblasColMajor, op, call->rows, call->columns, one, call->a, call->rows,
                        call->x, 1, zero, call->y, 1);
        else
            tlrs_multiply(op, CblasNoTrans, call->transposed ? call->columns : call->rows,
                          call->width, call->transposed ? call->rows : call->columns, 1,
                          (const tlrs_c32 *)call->a, (const tlrs_c32 *)call->x, 0,
                          (tlrs_c32 *)call->y);
    }
}

static void shuffle(const tlrs_blas_runner *runner, const int64_t *index, int64_t count,
                    const float *from, float *to) {
    (void)runner;
#pragma omp parallel for
    for (int64_t i = 0; i < count; i++) memcpy(to + 2 * i, from + 2 * index[i], 2 * sizeof *to);
}

/* Two streams a thread, through BLAS's own vector loop. */
static void read_all(const tlrs_blas_runner *runner, const float *values, int64_t count) {
    (void)runner;
    enum { RUN = 1 << 20 };
#pragma omp parallel for schedule(dynamic)
    for (int64_t first = 0; first < count; first += RUN) {
        const int half = (int)tlrs_min(RUN, count - first) / 2;
        cblas_sdot(half, values + first, 1, values + first + half, 1);
    }
}

static void triangular(const tlrs_blas_runner *runner, tlrs_routine routine, int n, const float *r,
                       const float *a, float *result) {
    (void)runner;
    if (routine == TLRS_HERK)
        cblas_cherk(CblasColMajor, CblasUpper, CblasConjTrans, n, n, 1, a, n, 0, result, n);
    else
        (routine == TLRS_TRSM ? cblas_ctrsm : cblas_ctrmm)(CblasColMajor, CblasLeft, CblasUpper,
                                                           CblasNoTrans, CblasNonUnit, n, n, one, r,
                                                           n, result, n);
}

static void real_product(const tlrs_blas_runner *runner, const tlrs_blas_call *call) {
    (void)runner;
    const bool turned = call->transposed;
#pragma omp parallel
    {
        const tlrs_span mine = tlrs_share(turned ? call->columns : call->rows, omp_get_thread_num(),
                                          omp_get_num_threads());
        cblas_sgemv(CblasColMajor, turned ? CblasTrans : CblasNoTrans,
                    turned ? call->rows : (int)mine.count, turned ? (int)mine.count : call->columns,
                    1, call->a + mine.first * (turned ? call->rows : 1), call->rows, call->x, 1, 0,
                    call->y + mine.first, 1);
    }
}

static void repeat(const tlrs_blas_runner *runner, void (*work)(void *), void *state) {
    (void)runner;
    work(state);
}

tlrs_status tlrs_blas_runner_make(tlrs_pool *pool, tlrs_device *device, tlrs_blas_runner *runner,
                                  tlrs_error *err) {
    *runner =
        (tlrs_blas_runner){device, run, shuffle, read_all, triangular, real_product, repeat, NULL};
#ifdef TLRS_HAVE_CUDA
    if (tlrs_has_own_memory(device)) return tlrs_cuda_blas_runner_make(pool, runner, err);
#endif
    (void)pool, (void)err;
    return TLRS_OK;
}
