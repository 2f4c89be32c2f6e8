/* The public API, against dense sums in double precision. */
#include "support/harness.h"

#include <cblas.h>
#include <complex.h>
#include <math.h>
#include <omp.h>
#include <string.h>

enum { ROWS = 75, COLUMNS = 41, STRIDE = 80, COUNT = 67 };

static tlrs_c32 a[COLUMNS][STRIDE], x[COUNT][STRIDE], y[COUNT][STRIDE];
static double row_xyz[ROWS][3];

/* The rows' positions are scrambled, so that tiles need the ordering. */
static void fill(double size) {
    for (int row = 0; row < ROWS; row++) row_xyz[row][0] = row * 31 % ROWS;
    for (int column = 0; column < COLUMNS; column++)
        for (int row = 0; row < ROWS; row++) {
            const double distance = hypot(row_xyz[row][0] - 1.8 * column, 1);
            a[column][row] = (tlrs_c32)(size * cexp(-0.5 * I * distance) / distance);
        }
    for (int i = 0; i < COUNT; i++)
        for (int j = 0; j < ROWS; j++) x[i][j] = (tlrs_c32)(test_random() + I * test_random());
}

static tlrs_status compress(const tlrs_setting *settings, tlrs_lowrank **matrix) {
    return tlrs_lowrank_compress(ROWS, COLUMNS, (float *)a, STRIDE, row_xyz[0], NULL, settings,
                                 matrix, &err);
}

static tlrs_c64 dense_product(bool adjoint, const tlrs_c32 *vector, int i) {
    tlrs_c64 sum = 0;
    for (int j = 0; j < (adjoint ? ROWS : COLUMNS); j++)
        sum += (adjoint ? conj(a[i][j]) : a[j][i]) * (tlrs_c64)vector[j];
    return sum;
}

static const tlrs_setting accurate[] = {{"tolerance", 1e-5}, {"tile", 16}, {0}};
static const double sizes[] = {1, 1e-20, 1e20};

START_TEST(products_match_dense_ones) {
    const bool adjoint = _i % 2;
    tlrs_lowrank *matrix;
    fill(sizes[_i / 2]);
    ASSERT_OK(compress(accurate, &matrix));
    ASSERT_OK(tlrs_lowrank_apply(matrix, adjoint ? TLRS_APPLY_ADJOINT : TLRS_APPLY_FORWARD, COUNT,
                                 (float *)x, STRIDE, (float *)y, STRIDE, &err));
    double error = 0, norm = 0;
    for (int column = 0; column < COUNT; column++)
        for (int i = 0; i < (adjoint ? COLUMNS : ROWS); i++) {
            const tlrs_c64 wanted = dense_product(adjoint, x[column], i);
            error = hypot(error, cabs(y[column][i] - wanted));
            norm = hypot(norm, cabs(wanted));
        }
    ck_assert_double_lt(error / norm, 2e-5);
    tlrs_lowrank_free(matrix);
}
END_TEST

START_TEST(solutions_satisfy_the_normal_equations) {
    const double size = sizes[_i], damp = 0.5 * size;
    const tlrs_setting settings[] = {{"iterations", 200}, {"damp", damp}, {0}};
    double residuals[COUNT];
    int64_t iterations[COUNT];
    tlrs_lowrank *matrix;
    fill(size);
    ASSERT_OK(compress(accurate, &matrix));
    ASSERT_OK(tlrs_lowrank_solve(matrix, COUNT, (float *)x, STRIDE, (float *)y, STRIDE, settings,
                                 residuals, iterations, &err));
    for (int column = 0; column < COUNT; column++) {
        tlrs_c32 residual[ROWS];
        double left = 0, data = 0;
        for (int i = 0; i < ROWS; i++) {
            residual[i] = (tlrs_c32)(dense_product(false, y[column], i) - x[column][i]);
            left = hypot(left, cabsf(residual[i]));
            data = hypot(data, cabsf(x[column][i]));
        }
        for (int i = 0; i < COLUMNS; i++)
            ck_assert_double_lt(cabs(dense_product(true, residual, i) + damp * damp * y[column][i]),
                                1e-4 * size * data);
        ck_assert_double_eq_tol(residuals[column], left / data, 1e-3);
        ck_assert(iterations[column] > 3 && iterations[column] < 200);
    }
    tlrs_lowrank_free(matrix);
}
END_TEST

START_TEST(zeros_give_zeros) {
    tlrs_lowrank *matrix;
    fill(0);
    y[0][0] = 1;
    ASSERT_OK(compress(NULL, &matrix));
    ASSERT_OK(tlrs_lowrank_solve(matrix, 1, (float *)x, STRIDE, (float *)y, STRIDE, NULL, NULL,
                                 NULL, &err));
    ck_assert(y[0][0] == 0);
    ASSERT_OK(tlrs_lowrank_apply(matrix, TLRS_APPLY_FORWARD, 0, NULL, STRIDE, NULL, STRIDE, &err));
    tlrs_lowrank_free(matrix);
}
END_TEST

START_TEST(the_hosts_threads_are_left_as_they_were) {
    const tlrs_setting settings[] = {{"threads", 2}, {0}};
    tlrs_lowrank *matrix;
    openblas_set_num_threads(2);
    omp_set_num_threads(5);
    const int blas_threads = openblas_get_num_threads();
    fill(1);
    ASSERT_OK(compress(settings, &matrix));
    ASSERT_OK(tlrs_lowrank_solve(matrix, 1, (float *)x, STRIDE, (float *)y, STRIDE, NULL, NULL,
                                 NULL, &err));
    ck_assert_int_eq(omp_get_max_threads(), 5);
    ck_assert_int_eq(openblas_get_num_threads(), blas_threads);
    tlrs_lowrank_free(matrix);
}
END_TEST

START_TEST(mistakes_are_refused) {
    const tlrs_setting wrong[][2] = {{{"tol", 0.1}}, {{"tile", 1.5}}, {{"tolerance", NAN}}};
    tlrs_lowrank *matrix;
    double value;
    fill(1);
    for (int i = 0; i < 3; i++) {
        ck_assert_int_eq(compress(wrong[i], &matrix), TLRS_EUSAGE);
        ck_assert(!matrix && strstr(err.text, wrong[i][0].name));
    }
    ASSERT_OK(compress(NULL, &matrix));
    ASSERT_OK(tlrs_lowrank_query(matrix, "error", &value, &err));
    ck_assert(value > 1e-4 && value <= 1e-2);
    ck_assert_int_eq(tlrs_lowrank_query(matrix, "rank", &value, NULL), TLRS_EUSAGE);
    ck_assert_int_eq(tlrs_lowrank_apply(matrix, TLRS_APPLY_FORWARD, 1, (float *)x, STRIDE,
                                        (float *)y, ROWS - 1, NULL),
                     TLRS_EUSAGE);
    x[0][3] = a[2][2] = INFINITY;
    ck_assert_int_eq(tlrs_lowrank_solve(matrix, 1, (float *)x, STRIDE, (float *)y, STRIDE, NULL,
                                        NULL, NULL, NULL),
                     TLRS_EDATA);
    tlrs_lowrank_free(matrix);
    ck_assert_int_eq(compress(NULL, &matrix), TLRS_EDATA);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("api");
    TCase *cases = test_case(suite, "api");
    tcase_add_loop_test(cases, products_match_dense_ones, 0, 6);
    tcase_add_loop_test(cases, solutions_satisfy_the_normal_equations, 0, 3);
    tcase_add_test(cases, zeros_give_zeros);
    tcase_add_test(cases, the_hosts_threads_are_left_as_they_were);
    tcase_add_test(cases, mistakes_are_refused);
    return suite;
}
