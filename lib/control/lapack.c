/* What both back ends share, and the CPU's operations. BLAS is serial, so the threads share out the
 * columns of each result. */
#include "control/lapack.h"

#include "backend/lone_device.h"
#include "core/parallel.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <omp.h>

enum { PANEL = 192, BLOCK = 64, WORTH_THREADS = 1 << 22 /* multiplications */ };

static tlrs_span my_share(int64_t total) {
    return tlrs_share(total, omp_get_thread_num(), omp_get_num_threads());
}

static bool worth_threads(tlrs_doubles result, int64_t inner) {
    return (double)result.rows * (double)result.columns * (double)inner > WORTH_THREADS;
}

static void multiply(const tlrs_lapack *lapack, const tlrs_gemm *product) {
    (void)lapack;
    const tlrs_doubles a = product->a, b = product->b, c = product->c;
    const int64_t inner = product->transpose_a ? a.rows : a.columns;
#pragma omp parallel if (worth_threads(c, inner))
    {
        const tlrs_span mine = my_share(c.columns);
        cblas_dgemm(CblasColMajor, product->transpose_a ? CblasTrans : CblasNoTrans,
                    product->transpose_b ? CblasTrans : CblasNoTrans, (int)c.rows, (int)mine.count,
                    (int)inner, product->alpha, a.at, (int)a.pitch,
                    b.at + mine.first * (product->transpose_b ? 1 : b.pitch), (int)b.pitch,
                    product->beta, c.at + mine.first * c.pitch, (int)c.pitch);
    }
}

static void update(const tlrs_lapack *lapack, const tlrs_update *given) {
    (void)lapack;
    const int64_t rows = given->to.rows, columns = given->to.columns;
#pragma omp parallel for if (rows * columns > TLRS_WORTH_THREADS)
    for (int64_t first = 0; first < rows; first += BLOCK) {
        const tlrs_update work = *given;
        for (int64_t j = 0; j < columns; j++)
            for (int64_t i = first; i < tlrs_min(rows, first + BLOCK); i++)
                tlrs_update_value(&work, i, j);
    }
}

static double norm(const tlrs_lapack *lapack, tlrs_doubles a) {
    (void)lapack;
    double sum = 0;
    for (int64_t j = 0; j < a.columns; j++)
        sum += cblas_ddot((int)a.rows, a.at + j * a.pitch, 1, a.at + j * a.pitch, 1);
    return sqrt(sum);
}

/* Applies the factored panel that starts at (first, first) to some columns outside it. */
static void eliminate(tlrs_doubles a, const lapack_int *pivots, int first, int width,
                      tlrs_span columns) {
    const int pitch = (int)a.pitch, count = (int)columns.count;
    const double *panel = a.at + first * (a.pitch + 1);
    double *top = a.at + columns.first * a.pitch + first;
    if (count == 0) return;
    LAPACKE_dlaswp_work(LAPACK_COL_MAJOR, count, top - first, pitch, first + 1, first + width,
                        pivots, 1);
    if (columns.first < first) return;
    cblas_dtrsm(CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasUnit, width, count, 1,
                panel, pitch, top, pitch);
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, (int)a.rows - first - width, count,
                width, -1, panel + width, pitch, top, pitch, 1, top + width, pitch);
}

static void factor(const tlrs_lapack *lapack, tlrs_doubles a) {
    lapack_int *pivots = lapack->state;
    for (int first = 0; first < a.rows; first += PANEL) {
        const int width = (int)tlrs_min(PANEL, a.rows - first), end = first + width;
        LAPACKE_dgetrf_work(LAPACK_COL_MAJOR, (int)a.rows - first, width,
                            a.at + first * (a.pitch + 1), (int)a.pitch, pivots + first);
        for (int i = first; i < end; i++) pivots[i] += first;
#pragma omp parallel if (a.rows > PANEL)
        {
            const tlrs_span after = my_share(a.rows - end);
            eliminate(a, pivots, first, width, my_share(first));
            eliminate(a, pivots, first, width, (tlrs_span){end + after.first, after.count});
        }
    }
}

static void solve(const tlrs_lapack *lapack, tlrs_doubles lu, tlrs_doubles b) {
#pragma omp parallel if (worth_threads(b, lu.rows))
    {
        const tlrs_span mine = my_share(b.columns);
        LAPACKE_dgetrs_work(LAPACK_COL_MAJOR, 'N', (int)lu.rows, (int)mine.count, lu.at,
                            (int)lu.pitch, lapack->state, b.at + mine.first * b.pitch,
                            (int)b.pitch);
    }
}

tlrs_status tlrs_lapack_open(tlrs_pool *pool, tlrs_device_choice choice, const int64_t *orders,
                             tlrs_lapack *lapack, tlrs_error *err) {
    tlrs_device *device;
    lapack_int *pivots;
    TLRS_TRY(tlrs_lone_device_open(pool, choice, &device, err));
    *lapack = (tlrs_lapack){device, NULL, multiply, update, norm, factor, solve, NULL};
#ifdef TLRS_HAVE_CUDA
    if (tlrs_has_own_memory(device)) return tlrs_cuda_lapack_make(pool, orders, lapack, err);
#endif
    TLRS_ALLOC(pool, pivots, orders ? tlrs_max(orders[0], orders[1]) + 2 : 0, err);
    lapack->state = pivots;
    return TLRS_OK;
}

tlrs_status tlrs_lapack_check(const tlrs_lapack *lapack, tlrs_error *err) {
    return tlrs_device_check(lapack->device, &tlrs_lone_rank, err);
}

tlrs_status tlrs_doubles_make(tlrs_pool *pool, const tlrs_lapack *lapack, int64_t rows,
                              int64_t columns, tlrs_doubles *matrix, tlrs_error *err) {
    *matrix = (tlrs_doubles){NULL, rows, columns, tlrs_doubles_pitch(rows)};
    TLRS_DEVICE_ALLOC(pool, lapack->device, matrix->at, matrix->pitch * (columns + 1), err);
    return TLRS_OK;
}

void tlrs_doubles_transfer(const tlrs_lapack *lapack, tlrs_doubles to, tlrs_doubles from) {
    const int64_t size = sizeof *to.at;
    lapack->device->ops->copy_rows(lapack->device, to.at, to.pitch * size, from.at,
                                   from.pitch * size, from.rows * size, from.columns);
    lapack->device->ops->wait(lapack->device);
}
