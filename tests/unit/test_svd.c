#include "compress/small_eigen.h"
#include "compress/storage.h"
#include "compress/svd.h"
#include "compress/thin_product.h"
#include "core/tiling.h"
#include "support/harness.h"

#include <complex.h>
#include <float.h>
#include <math.h>
#include <string.h>

static tlrs_c32 *random_values(int64_t count) {
    tlrs_c32 *values = test_alloc(count + TLRS_LARGEST_TILE, sizeof *values);
    for (int64_t i = 0; i < count; i++) values[i] = (tlrs_c32)(test_random() + I * test_random());
    return values;
}

static tlrs_c64 entry(CBLAS_TRANSPOSE op, const tlrs_c32 *matrix, int64_t rows, int64_t columns,
                      int64_t i, int64_t j) {
    if (op == CblasNoTrans) return matrix[i + j * rows];
    return op == CblasTrans ? matrix[j + i * columns] : conjf(matrix[j + i * columns]);
}

static void check_product(const CBLAS_TRANSPOSE op[2], int64_t rows, int64_t columns, int64_t inner,
                          bool keep) {
    const int64_t size = rows * columns;
    const tlrs_c32 *a = random_values(rows * inner), *b = random_values(inner * columns),
                   *before = random_values(size + 1);
    tlrs_c32 *c = random_values(size + 1);
    for (int64_t i = 0; i <= size; i++) c[i] = keep || i == size ? before[i] : NAN;
    tlrs_multiply_thin(op[0], op[1], rows, columns, inner, -1, a, b, keep, c);
    double error = 0;
    for (int64_t i = 0; i < size; i++) {
        tlrs_c64 sum = keep ? before[i] : 0;
        for (int64_t k = 0; k < inner; k++)
            sum -= entry(op[0], a, rows, inner, i % rows, k) *
                   entry(op[1], b, inner, columns, k, i / rows);
        error += cabs(c[i] - sum) / (double)size;
    }
    ck_assert_msg(error < 2e-7 * (double)(inner + 1), "%d x %d x %d errs by %g", (int)rows,
                  (int)columns, (int)inner, error);
    ck_assert(c[size] == before[size]);
}

START_TEST(thin_products_match_their_definition) {
    static const CBLAS_TRANSPOSE ops[][2] = {{CblasNoTrans, CblasNoTrans},
                                             {CblasNoTrans, CblasTrans},
                                             {CblasNoTrans, CblasConjTrans},
                                             {CblasConjTrans, CblasNoTrans}};
    static const int64_t sides[] = {1, 2, 3, 4, 7, 8, 13, 16, 17, 27, 32, 47};
    enum { SIDES = sizeof sides / sizeof *sides };
    for (int i = 0; i < SIDES * SIDES * SIDES; i++)
        check_product(ops[_i / 2], sides[i % SIDES], sides[i / SIDES % SIDES],
                      sides[i / SIDES / SIDES], _i % 2);
    check_product(ops[_i / 2], 260, 257, 258, _i % 2);
}
END_TEST

typedef enum { RANDOM, GRADED, RANK_ONE, DIAGONAL, ZERO, HERMITIAN_KINDS } hermitian_kind;

static tlrs_c64 *hermitian(hermitian_kind kind, int64_t order) {
    tlrs_c64 *matrix = test_alloc(order * order, sizeof *matrix);
    for (int64_t k = 0; k < order; k++)
        for (int64_t i = k; i < order; i++) {
            const tlrs_c64 draw = test_random() + (i == k ? 0 : I * test_random());
            const tlrs_c64 entries[HERMITIAN_KINDS] = {[RANDOM] = 1e30 * draw,
                                                       [GRADED] = draw * pow(0.7, (double)(i + k)),
                                                       [RANK_ONE] = 1e-30,
                                                       [DIAGONAL] = i == k ? (double)(k % 3) : 0};
            matrix[i + k * order] = entries[kind];
            matrix[k + i * order] = conj(entries[kind]);
        }
    return matrix;
}

START_TEST(small_eigenvectors_are_orthonormal_and_diagonalise) {
    static const int64_t orders[] = {1, 2, 3, 17, TLRS_SMALL_ORDER};
    const int64_t order = orders[_i / HERMITIAN_KINDS];
    const tlrs_c64 *matrix = hermitian((hermitian_kind)(_i % HERMITIAN_KINDS), order);
    tlrs_c64 *vectors = test_alloc(order * order, sizeof *vectors);
    double *values = test_alloc(order, sizeof *values),
           *work = test_alloc(5 * order * order, sizeof *work);
    for (int64_t i = 0; i < order * order; i++)
        vectors[i] = i % order < i / order ? NAN : matrix[i];
    ck_assert(tlrs_small_eigen(order, vectors, values, work));
    const double bound = 8 * (double)order * DBL_EPSILON,
                 size = fmax(-values[0], values[order - 1]);
    double skew = 0, miss = 0;
    for (int64_t k = 0; k < order; k++) {
        ck_assert(k == 0 || values[k - 1] <= values[k]);
        for (int64_t i = 0; i < order; i++) {
            tlrs_c64 overlap = -(i == k), image = -values[k] * vectors[i + k * order];
            for (int64_t j = 0; j < order; j++) {
                overlap += conj(vectors[j + i * order]) * vectors[j + k * order];
                image += matrix[i + j * order] * vectors[j + k * order];
            }
            skew += cabs(overlap) / (double)order, miss += cabs(image) / (double)order;
        }
    }
    ck_assert_double_le(skew, bound);
    ck_assert_double_le(miss, bound * size);
    vectors[order - 1] = NAN;
    ck_assert(!tlrs_small_eigen(order, vectors, values, work));
}
END_TEST

enum { RANK = 12 };

/* Has RANK singular values, of which number k is fall^k. Its vectors are DFT columns, or else
 * single entries, which sparse samples miss most easily. */
static tlrs_c32 *known_matrix(int64_t rows, int64_t columns, double fall, bool spiky) {
    tlrs_c32 *matrix = test_alloc(rows * (columns + 1), sizeof *matrix);
    for (int64_t i = 0; i < rows * columns; i++) {
        const int64_t row = i % rows, column = i / rows;
        tlrs_c64 sum = 0;
        for (int64_t k = 0; k < RANK; k++) {
            const double turns =
                (double)(k * row) / (double)rows + (double)(k * column) / (double)columns;
            sum += pow(fall, (double)k) *
                   (spiky ? row == k && column == columns - 1 - k
                          : cexp(2 * M_PI * I * turns) / sqrt((double)(rows * columns)));
        }
        matrix[i] = (tlrs_c32)sum;
    }
    return matrix;
}

static double energy_left(const tlrs_c32 *matrix, int64_t rows, int64_t columns,
                          const tlrs_svd *svd) {
    double left = 0;
    for (int64_t i = 0; i < rows * columns; i++) {
        tlrs_c64 rest = matrix[i];
        for (int64_t k = 0; k < svd->rank; k++)
            rest -= sqrt(svd->energy[k]) * svd->left[k * rows + i % rows] *
                    svd->right[k * columns + i / rows];
        left += pow(cabs(rest), 2);
    }
    return left;
}

START_TEST(the_rank_is_the_least_that_leaves_what_is_allowed) {
    static const int64_t shapes[][2] = {{251, 240}, {70, RANK}, {RANK, 70}};
    static const struct {
        double fall, allowed;
        int64_t rank;
    } spectra[] = {{1, 1e-4, RANK}, {0.1, 5e-4, 2}, {0.1, 5e-10, 5}, {0.5, 3e-6, 10}};
    const int64_t rows = shapes[_i % 3][0], columns = shapes[_i % 3][1];
    const double fall = spectra[_i / 6].fall, allowed = spectra[_i / 6].allowed;
    const tlrs_c32 *original = known_matrix(rows, columns, fall, _i / 3 % 2);
    tlrs_c32 *matrix = random_values(rows * columns);
    tlrs_svd_scratch *scratch;
    ASSERT_OK(tlrs_svd_scratch_make(&pool, rows, columns, &scratch, &err));
    for (uint64_t seed = 0; seed < 20; seed++) {
        memcpy(matrix, original, (size_t)(rows * columns) * sizeof *matrix);
        const tlrs_svd_problem problem = {.rows = rows,
                                          .columns = columns,
                                          .matrix = matrix,
                                          .energy = tlrs_energy(matrix, rows * columns),
                                          .allowed = allowed,
                                          .most_rank = 100,
                                          .seed = seed};
        tlrs_svd svd;
        ASSERT_OK(tlrs_svd_compute(&pool, scratch, &problem, &svd, &err));
        const double left = energy_left(original, rows, columns, &svd);
        ck_assert_int_eq(svd.rank, spectra[_i / 6].rank);
        ck_assert_double_le(left, allowed);
        ck_assert_double_eq_tol(svd.residual, left, 0.2 * allowed);
        for (int64_t k = 0; k < svd.rank; k++)
            ck_assert_double_eq_tol(svd.energy[k], pow(fall, 2 * (double)k),
                                    allowed + 32 * FLT_EPSILON * sqrt(svd.energy[k]));
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("svd");
    TCase *cases = test_case(suite, "svd");
    tcase_add_loop_test(cases, thin_products_match_their_definition, 0, 8);
    tcase_add_loop_test(cases, small_eigenvectors_are_orthonormal_and_diagonalise, 0,
                        5 * HERMITIAN_KINDS);
    tcase_add_loop_test(cases, the_rank_is_the_least_that_leaves_what_is_allowed, 0, 24);
    return suite;
}
