/* Checks a Riccati equation on the host, and finds units that suit it. Doubling is indifferent to
 * units, but its pivots and its norms are not. */
#include "control/riccati.h"
#include "core/parallel.h"
#include "core/scratch.h"

#include <math.h>

enum { BLOCK = 256, MOST_SWEEPS = 200 };
static const double MOST_ASYMMETRY = 1e-10; /* of the largest value */
static const double BALANCED = 4;           /* the ratio of a row's sum to its column's */

static bool is_large(tlrs_doubles matrix) {
    return matrix.rows * matrix.columns > TLRS_WORTH_THREADS;
}

static double asymmetry(tlrs_doubles matrix) {
    double worst = 0;
#pragma omp parallel for schedule(dynamic) reduction(max : worst) if (is_large(matrix))
    for (int64_t first = 0; first < matrix.rows; first += BLOCK)
        for (int64_t j = first; j < matrix.rows; j++)
            for (int64_t i = first; i < tlrs_min(j, first + BLOCK); i++) {
                const double gap =
                    fabs(matrix.at[j * matrix.pitch + i] - matrix.at[i * matrix.pitch + j]);
                worst = gap > worst ? gap : worst;
            }
    return worst;
}

static tlrs_status check(const char *name, tlrs_doubles matrix, bool symmetric, tlrs_error *err) {
    double largest = 0;
#pragma omp parallel for reduction(max : largest) if (is_large(matrix))
    for (int64_t j = 0; j < matrix.columns; j++)
        for (int64_t i = 0; i < matrix.rows; i++) {
            const double size = fabs(matrix.at[j * matrix.pitch + i]);
            if (!(size <= largest)) largest = isnan(size) ? INFINITY : size;
        }
    if (isinf(largest)) return TLRS_FAIL(err, TLRS_EDATA, "%s: has NaN or Inf; repair it", name);
    if (symmetric && asymmetry(matrix) > MOST_ASYMMETRY * largest)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: is not symmetric; give the mean of it and its transpose", name);
    return TLRS_OK;
}

/* sums = op(m) weights, where m holds the magnitudes of the matrix's values, or their squares. */
static void weigh(tlrs_doubles matrix, bool transpose, bool square, const double *weights,
                  double *sums) {
    const int64_t count = transpose ? matrix.columns : matrix.rows;
#pragma omp parallel for if (is_large(matrix))
    for (int64_t first = 0; first < count; first += BLOCK) {
        const tlrs_span mine = {first, tlrs_min(BLOCK, count - first)},
                        rows = transpose ? (tlrs_span){0, matrix.rows} : mine,
                        columns = transpose ? mine : (tlrs_span){0, matrix.columns};
        double part[BLOCK] = {0};
        for (int64_t j = columns.first; j < columns.first + columns.count; j++)
            for (int64_t i = rows.first; i < rows.first + rows.count; i++) {
                const double size = fabs(matrix.at[j * matrix.pitch + i]);
                part[(transpose ? j : i) - first] +=
                    size * weights[transpose ? i : j] * (square ? size : 1);
            }
        for (int64_t k = 0; k < mine.count; k++) sums[first + k] = part[k];
    }
}

static double diagonal(tlrs_doubles matrix, int64_t i) {
    return fabs(matrix.at[i * (matrix.pitch + 1)]);
}

static double power_of_two_near(double value) {
    return isnormal(value) ? exp2(round(log2(value))) : 1;
}

/* Each state's row of [A G] is brought near its column of [A; Q], where G = B R^-1 B'. Diagonals
 * stand for G, Q and R. All states move at once, so each goes half of the way. */
tlrs_status tlrs_riccati_balance(const tlrs_riccati *equation, double *state_scale,
                                 double *input_scale, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const int64_t n = equation->q.rows, m = equation->r.rows;
    double *g, *inverse, *rows, *columns, *scale = state_scale;
    TLRS_TRY(check("a", equation->a, false, err));
    TLRS_TRY(check("b", equation->b, false, err));
    TLRS_TRY(check("q", equation->q, true, err));
    TLRS_TRY(check("r", equation->r, true, err));
    TLRS_ALLOC(scratch, g, 4 * n, err);
    inverse = g + n, rows = g + 2 * n, columns = g + 3 * n;
    for (int64_t j = 0; j < m; j++)
        input_scale[j] = diagonal(equation->r, j) > 0 ? 1 / diagonal(equation->r, j) : 0;
    weigh(equation->b, equation->transposed, true, input_scale, g);
    for (int64_t j = 0; j < m; j++) input_scale[j] = power_of_two_near(sqrt(input_scale[j]));
    for (int64_t i = 0; i < n; i++) scale[i] = inverse[i] = 1;
    bool balanced = false;
    for (int sweep = 0; !balanced && sweep < MOST_SWEEPS; sweep++) {
        weigh(equation->a, equation->transposed, false, scale, rows);
        weigh(equation->a, !equation->transposed, false, inverse, columns);
        balanced = true;
        for (int64_t i = 0; i < n; i++) {
            const double ratio =
                (1 + (rows[i] + g[i] * inverse[i]) * inverse[i]) /
                (1 + (columns[i] + diagonal(equation->q, i) * scale[i]) * scale[i]);
            balanced = balanced && ratio < BALANCED && ratio > 1 / BALANCED;
            scale[i] *= isnormal(ratio) ? sqrt(sqrt(ratio)) : 1;
            inverse[i] = 1 / scale[i];
        }
    }
    for (int64_t i = 0; i < n; i++) scale[i] = power_of_two_near(scale[i]);
    return TLRS_OK;
}
