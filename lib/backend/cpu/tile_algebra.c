/* BLAS is kept serial, so each thread takes whole tasks. */
#include "backend/tile_algebra.h"

#include "backend/cpu/parts.h"
#include "core/parallel.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <omp.h>
#include <string.h>

enum { TILES_A_THREAD = 2, LEAST_SIDE = 128 };

typedef struct {
    int64_t square; /* complex values in a padded matrix */
    tlrs_c64 *wide;
    double *real, *eigenvalues;
    lapack_int *integers;
} thread_scratch;

static const thread_scratch *own_scratch(const tlrs_tile_algebra *algebra) {
    return (const thread_scratch *)algebra->state + omp_get_thread_num();
}

static void copy(const tlrs_tile_algebra *algebra, const tlrs_tile_copy *tasks, int64_t count) {
    (void)algebra;
#pragma omp parallel for schedule(dynamic) if (count > 1)
    for (int64_t t = 0; t < count; t++) {
        const tlrs_tile_copy task = tasks[t];
        for (int64_t j = 0; j < task.columns; j++)
            for (int64_t i = 0; i < task.rows; i++) tlrs_tile_copy_value(&task, i, j);
    }
}

static void energy(const tlrs_tile_algebra *algebra, const tlrs_tile_energy *tasks, int64_t count) {
    (void)algebra;
#pragma omp parallel for schedule(dynamic) if (count > 1)
    for (int64_t t = 0; t < count; t++) {
        const float *parts = tasks[t].values;
        double sum = 0;
        int64_t live = 0;
        for (int64_t i = 0; i < 2 * tasks[t].count; i += 2) {
            const double square = (double)parts[i] * parts[i] + (double)parts[i + 1] * parts[i + 1];
            sum += square;
            live += square > 0;
        }
        tasks[t].sums[0] = sum;
        tasks[t].sums[1] = (double)live;
    }
}

static void multiply(const tlrs_tile_algebra *algebra, const tlrs_tile_product *tasks,
                     int64_t count) {
    (void)algebra;
#pragma omp parallel for schedule(dynamic) if (count > 1)
    for (int64_t t = 0; t < count; t++) {
        const tlrs_tile_product *task = &tasks[t];
        const int rows = (int)task->rows, columns = (int)task->columns, inner = (int)task->inner;
        const tlrs_c32 alpha = task->subtract ? -1 : 1, beta = task->subtract ? 1 : 0;
        if (inner == 0 && !task->subtract)
            memset(task->c, 0, (size_t)(task->rows * task->columns) * sizeof(tlrs_c32));
        if (rows == 0 || columns == 0 || inner == 0) continue;
        cblas_cgemm(CblasColMajor, task->adjoint_a ? CblasConjTrans : CblasNoTrans,
                    task->transposed_b ? CblasTrans : CblasNoTrans, rows, columns, inner, &alpha,
                    task->a, task->adjoint_a ? inner : rows, task->b,
                    task->transposed_b ? columns : inner, &beta, task->c, rows);
    }
}

/* A transposed matrix is conjugated as it is widened, since BLAS then forms x^H x. */
static void add_to_gram(const tlrs_tile_gram *task, tlrs_c64 *wide) {
    const int64_t order = task->order, inner = task->inner, rows = task->transposed ? inner : order;
    const double sign = task->transposed ? -1 : 1;
    double *parts = (double *)wide;
    if (!task->add) memset(task->gram, 0, (size_t)(order * order) * sizeof *wide);
    if (order == 0 || inner == 0) return;
    for (int64_t i = 0; i < 2 * order * inner; i += 2)
        parts[i] = task->a[i], parts[i + 1] = sign * task->a[i + 1];
    for (int64_t i = 0; task->weights && i < order * inner; i++)
        wide[i] *= sqrt(task->weights[task->transposed ? i % rows : i / rows]);
    cblas_zherk(CblasColMajor, CblasLower, task->transposed ? CblasConjTrans : CblasNoTrans,
                (int)order, (int)inner, 1, wide, (int)rows, 1, task->gram, (int)order);
}

static void gram(const tlrs_tile_algebra *algebra, const tlrs_tile_gram *tasks, int64_t count) {
#pragma omp parallel for schedule(dynamic) if (count > 1)
    for (int64_t first = 0; first < count; first++) {
        if (first > 0 && tasks[first - 1].gram == tasks[first].gram) continue;
        for (int64_t t = first; t < count && tasks[t].gram == tasks[first].gram; t++)
            add_to_gram(&tasks[t], own_scratch(algebra)->wide);
    }
}

static bool diagonalise(const tlrs_tile_eigen *task, const thread_scratch *scratch) {
    const int order = (int)task->order, square = (int)scratch->square;
    const tlrs_c64 *vectors = (tlrs_c64 *)task->gram;
    double trace = 0, rest = 0;
    for (int64_t i = 0; i < order; i++) trace += task->gram[2 * i * (order + 1)];
    if (trace > 0 &&
        LAPACKE_zheevd_work(LAPACK_COL_MAJOR, 'V', 'L', order, (tlrs_c64 *)task->gram, order,
                            scratch->eigenvalues, scratch->wide, 2 * square, scratch->real,
                            2 * square, scratch->integers, 5 * order + 3) != 0)
        return false;
    int64_t rank = trace > 0 ? order : 0;
    for (const double *weakest = scratch->eigenvalues; rank > 0; weakest++, rank--) {
        if (*weakest > TLRS_SPECTRUM_FLOOR * trace && rest + *weakest > task->allowed) break;
        rest += fmax(*weakest, 0);
    }
    if (rank > task->most_rank) rank = -1;
    task->spectrum[TLRS_SPECTRUM_RANK] = (double)rank;
    task->spectrum[TLRS_SPECTRUM_REST] = rest;
    task->spectrum[TLRS_SPECTRUM_TRACE] = trace;
    for (int64_t k = 0; k < rank; k++) {
        task->spectrum[TLRS_SPECTRUM_VALUES + k] = scratch->eigenvalues[order - 1 - k];
        for (int64_t i = 0; i < order; i++)
            ((tlrs_c32 *)task->vectors)[k * order + i] =
                (tlrs_c32)vectors[(order - 1 - k) * order + i];
    }
    return true;
}

static void eigen(const tlrs_tile_algebra *algebra, const tlrs_tile_eigen *tasks, int64_t count) {
    int failed = 0;
#pragma omp parallel for schedule(dynamic) reduction(| : failed) if (count > 1)
    for (int64_t t = 0; t < count; t++) failed |= !diagonalise(&tasks[t], own_scratch(algebra));
    if (failed)
        tlrs_error_set(&algebra->device->failure, TLRS_ENUMERIC,
                       "LAPACK's eigenvalue solver failed; try another {tile}");
}

tlrs_status tlrs_cpu_tile_algebra_make(tlrs_pool *pool, int64_t side, tlrs_tile_algebra *algebra,
                                       tlrs_error *err) {
    const int64_t square = (side + 2) * (side + 8), usual = tlrs_max(side, LEAST_SIDE);
    thread_scratch *scratch;
    TLRS_ALLOC(pool, scratch, tlrs_thread_count(), err);
    for (thread_scratch *own = scratch; own < scratch + tlrs_thread_count(); own++) {
        own->square = square;
        TLRS_RESERVE(pool, own->wide, 2 * square, err);
        TLRS_RESERVE(pool, own->real, 2 * square, err);
        TLRS_RESERVE(pool, own->eigenvalues, side + 8, err);
        TLRS_RESERVE(pool, own->integers, 5 * side + 16, err);
    }
    *algebra =
        (tlrs_tile_algebra){.device = algebra->device,
                            .usual_values = usual * usual * TILES_A_THREAD * tlrs_thread_count(),
                            .copy = copy,
                            .energy = energy,
                            .multiply = multiply,
                            .gram = gram,
                            .eigen = eigen,
                            .state = scratch};
    return TLRS_OK;
}
