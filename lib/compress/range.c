#include "compress/range.h"

#include "compress/storage.h"
#include "compress/thin_product.h"

#include <math.h>
#include <string.h>

enum { BLOCK = 8 };

/* A share of what may be left. Aiming lower spares second rounds, and finds the weakest vectors
 * better. */
static const double AIM = 0.35;
/* Shares of the matrix's energy, set by single precision. */
static const double NOISE = 1e-13;      /* a sample with no more than this left is rounding */
static const double DEEPEST = 1e-9;     /* samples reach no further until the matrix is deflated */
static const double UNCERTAINTY = 3e-7; /* in a difference of energies */

tlrs_status tlrs_range_make(tlrs_pool *pool, int64_t rows, int64_t columns, tlrs_range *range,
                            tlrs_error *err) {
    TLRS_RESERVE(pool, range->basis, tlrs_padded_square(rows) + BLOCK * rows, err);
    TLRS_RESERVE(pool, range->weights, (columns + 8) * (rows + 2), err);
    TLRS_RESERVE(pool, range->overlaps, rows * (BLOCK + 1), err);
    TLRS_RESERVE(pool, range->column_order, columns, err);
    return TLRS_OK;
}

static void shuffle(int64_t *column_order, int64_t count, uint64_t seed) {
    for (int64_t i = 0; i < count; i++) {
        const int64_t j = (int64_t)((tlrs_random_bits(seed, (uint64_t)i) >> 32) * (i + 1) >> 32);
        column_order[i] = i;
        column_order[i] = column_order[j];
        column_order[j] = i;
    }
}

/* Assigns the columns to BLOCK samples, each their sum with random weights. That is one pass over
 * the matrix, where dense samples would take a product. On average, the samples together have the
 * matrix's energy in every direction. */
TLRS_VECTORISED static void draw_samples(const tlrs_svd_problem *problem, const tlrs_range *range) {
    enum { AT_ONCE = 4 };
    const int64_t parts = 2 * problem->rows;
    const uint64_t seed = tlrs_random_bits(problem->seed, (uint64_t)range->rank);
    shuffle(range->column_order, problem->columns, seed);
    for (int64_t k = 0; k < BLOCK; k++) {
        const tlrs_span share = tlrs_share(problem->columns, k, BLOCK);
        float *restrict sample = (float *)range->basis + (range->rank + k) * parts;
        memset(sample, 0, (size_t)parts * sizeof *sample);
        for (int64_t first = 0; first < share.count; first += AT_ONCE) {
            const float *from[AT_ONCE];
            float weight[AT_ONCE];
            for (int64_t c = 0; c < AT_ONCE; c++) {
                const int64_t position = share.first + tlrs_min(first + c, share.count - 1);
                const double draw = tlrs_random_uniform(~seed, (uint64_t)position);
                from[c] = (const float *)problem->matrix + range->column_order[position] * parts;
                weight[c] = first + c < share.count ? (float)(copysign(0.75, draw) + draw / 2) : 0;
            }
            for (int64_t i = 0; i < parts; i++)
                sample[i] += weight[0] * from[0][i] + weight[1] * from[1][i] +
                             weight[2] * from[2][i] + weight[3] * from[3][i];
        }
    }
}

static void remove_basis(const tlrs_range *range, int64_t rows, int64_t count, tlrs_c32 *block) {
    if (range->rank == 0) return;
    tlrs_multiply_thin(CblasConjTrans, CblasNoTrans, range->rank, count, rows, 1, range->basis,
                       block, 0, range->overlaps);
    tlrs_multiply_thin(CblasNoTrans, CblasNoTrans, rows, count, range->rank, -1, range->basis,
                       range->overlaps, 1, block);
}

static void remove_direction(const tlrs_c32 *direction, int64_t rows, tlrs_c32 *column) {
    tlrs_c32 overlap;
    cblas_cdotc_sub((int)rows, direction, 1, column, 1, &overlap);
    overlap = -overlap;
    cblas_caxpy((int)rows, &overlap, direction, 1, column, 1);
}

/* When Gram-Schmidt drops a column and when it stops, by the energy that a column has left. */
typedef struct {
    int64_t most; /* columns in the basis */
    double noise, enough;
    bool met; /* a column that was kept had no more than enough */
} limits;

/* Gives the number of columns kept, which is even where there is a choice, as suits the BLAS. */
TLRS_VECTORISED static int64_t orthonormalise(int64_t rows, int64_t count, int64_t most_kept,
                                              limits *until, tlrs_c32 *block) {
    int64_t kept = 0;
    for (int64_t k = 0; k < count && kept < most_kept && !until->met; k++) {
        tlrs_c32 *column = block + k * rows;
        for (int64_t j = 0; j < kept; j++) remove_direction(block + j * rows, rows, column);
        const double energy = tlrs_energy(column, rows);
        if (!(energy > fmax(until->noise, TLRS_LEAST_ENERGY))) continue;
        const float gain = (float)(1 / sqrt(energy));
        for (int64_t i = 0; i < rows; i++) block[kept * rows + i] = gain * column[i];
        until->met = ++kept % 2 == 0 && energy <= until->enough;
    }
    return kept;
}

/* Takes what is new in the `count` columns behind the basis into it, and says if anything was. */
static bool absorb(tlrs_range *range, int64_t rows, int64_t count, limits *until) {
    tlrs_c32 *block = range->basis + range->rank * rows;
    remove_basis(range, rows, count, block);
    count = orthonormalise(rows, count, until->most - range->rank, until, block);
    remove_basis(range, rows, count, block); /* normalising magnified what rounding had left */
    count = orthonormalise(rows, count, count, &(limits){.noise = 0.25}, block);
    range->rank += count;
    return count > 0;
}

static void absorb_known(const tlrs_svd_problem *problem, int64_t most, tlrs_range *range) {
    const int64_t rows = problem->rows;
    for (int64_t k = 0; k < problem->range_count && range->rank < most; k += BLOCK) {
        const int64_t count = tlrs_min(BLOCK, problem->range_count - k);
        memcpy(range->basis + range->rank * rows, problem->range + k * rows,
               (size_t)(count * rows) * sizeof *range->basis);
        absorb(range, rows, count, &(limits){.most = most, .noise = NOISE});
    }
}

/* Adds samples until they suggest that no more than `goal` lies outside the basis. */
static void absorb_samples(const tlrs_svd_problem *problem, int64_t most, double energy,
                           double goal, tlrs_range *range) {
    limits until = {most, NOISE * energy, fmax(goal, DEEPEST * energy) / BLOCK, false};
    do draw_samples(problem, range);
    while (absorb(range, problem->rows, BLOCK, &until) && !until.met && range->rank < most);
}

bool tlrs_range_find(const tlrs_svd_problem *problem, tlrs_range *range) {
    const int64_t rows = problem->rows, columns = problem->columns, full = tlrs_min(rows, columns);
    const int64_t most = problem->exact ? full : tlrs_min(full, problem->most_rank);
    const double allowed = problem->exact ? 0 : problem->allowed;
    double energy = problem->energy; /* of the matrix, less the columns that it was deflated by */
    range->rank = 0;
    range->residual = energy;
    for (int64_t deflated = 0; range->residual > allowed && range->rank < most;) {
        const int64_t first = range->rank;
        if (first == 0) absorb_known(problem, most, range);
        if (first == range->rank) absorb_samples(problem, most, energy, AIM * allowed, range);
        if (first == range->rank) return true;
        tlrs_multiply_thin(CblasConjTrans, CblasNoTrans, columns, range->rank - first, rows, 1,
                           problem->matrix, range->basis + first * rows, 0,
                           range->weights + first * columns);
        range->residual -=
            tlrs_energy(range->weights + first * columns, columns * (range->rank - first));
        range->residual = fmax(range->residual, 0);
        if (UNCERTAINTY * energy <= allowed / 2) continue;
        /* The difference is too small to trust, so the rest is formed and measured. */
        tlrs_multiply_thin(CblasNoTrans, CblasConjTrans, rows, columns, range->rank - deflated, -1,
                           range->basis + deflated * rows, range->weights + deflated * columns, 1,
                           problem->matrix);
        deflated = range->rank;
        range->residual = energy = tlrs_energy(problem->matrix, rows * columns);
    }
    return range->residual <= allowed || range->rank == full;
}
