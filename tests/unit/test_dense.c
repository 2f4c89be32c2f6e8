/* The recursive routines and the normal equations on the chosen device, against plain loops. */
#include "solvers/normal_equations.h"
#include "solvers/triangular.h"
#include "support/devices.h"
#include "support/harness.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_VALUES = 1 << 20 };

static tlrs_algebra algebra, unrounded;

static float to_half_precision(float value) {
    int exponent;
    const float fraction = frexpf(value, &exponent);
    return ldexpf(rintf(fraction * 2048), exponent - 11);
}

static tlrs_dense rounded(tlrs_dense matrix) {
    float *values = test_alloc(tlrs_dense_floats(matrix.rows, matrix.columns), sizeof *values);
    for (int64_t j = 0; j < matrix.columns; j++)
        for (int64_t i = 0; i < 2 * matrix.rows; i++)
            values[i + 2 * j * matrix.rows] =
                to_half_precision(matrix.at[i + 2 * j * matrix.pitch]);
    return tlrs_dense_at(values, matrix.rows, matrix.columns);
}

static void multiply_like_a_gpu(const tlrs_algebra *self, const tlrs_dense_product *product) {
    tlrs_dense_product copy = *product;
    if (copy.arithmetic == TLRS_PLAIN_FP16) copy.a = rounded(copy.a), copy.b = rounded(copy.b);
    unrounded.multiply(self, &copy);
}

/* The CPU is made to round as a GPU does, so that refinement is tested everywhere. */
static void open_algebra(void) {
    ASSERT_OK(tlrs_algebra_make(&pool, test_device(), MOST_VALUES, &algebra, &err));
    unrounded = algebra;
    if (!algebra.has_fp16) algebra.multiply = multiply_like_a_gpu, algebra.has_fp16 = true;
}

static tlrs_c32 *random_matrix(int64_t rows, int64_t columns, double size) {
    tlrs_c32 *values = (tlrs_c32 *)test_random_floats(tlrs_dense_floats(rows, columns));
    for (int64_t i = 0; i < rows * columns; i++) values[i] *= (float)size;
    return values;
}

static tlrs_dense upload(const tlrs_c32 *values, int64_t rows, int64_t columns) {
    return tlrs_dense_at(
        test_upload(algebra.device, values, tlrs_dense_floats(rows, columns), sizeof(float)), rows,
        columns);
}

static tlrs_c32 *download(tlrs_dense matrix) {
    return test_download(algebra.device, matrix.at, matrix.rows * matrix.columns, sizeof(tlrs_c32));
}

/* With NaN below the diagonal, which nothing may use. */
static tlrs_c32 *random_triangle(int64_t n) {
    tlrs_c32 *r = random_matrix(n, n, 0.5 / sqrt((double)n));
    for (int64_t j = 0; j < n; j++) {
        r[j + j * n] += 1 + 0.5F * I;
        for (int64_t i = j + 1; i < n; i++) r[i + j * n] = NAN;
    }
    return r;
}

static double squared(tlrs_c64 value) {
    return creal(value) * creal(value) + cimag(value) * cimag(value);
}

/* Of op(r) x from y, relative. */
static double triangle_misfit(const tlrs_c32 *r, bool adjoint, const tlrs_c32 *x, const tlrs_c32 *y,
                              int64_t n, int64_t width) {
    double missed = 0, energy = 0;
    for (int64_t c = 0; c < width; c++)
        for (int64_t i = 0; i < n; i++) {
            tlrs_c64 sum = 0;
            for (int64_t k = adjoint ? 0 : i; k < (adjoint ? i + 1 : n); k++)
                sum += (adjoint ? conj(r[k + i * n]) : (tlrs_c64)r[i + k * n]) * x[k + c * n];
            missed += squared(sum - y[i + c * n]), energy += squared(sum);
        }
    return sqrt(missed / energy);
}

static const struct {
    int64_t n;
    tlrs_arithmetic arithmetic;
    double size, bound;
} cases[] = {{1, TLRS_SINGLE, 1, 1e-6},          {67, TLRS_SINGLE, 1, 2e-6},
             {256, TLRS_SINGLE, 1, 2e-6},        {601, TLRS_SINGLE, 1, 2e-6},
             {600, TLRS_SPLIT_FP16, 1e-9, 2e-5}, {601, TLRS_PLAIN_FP16, 1e9, 6e-4},
             {600, TLRS_PLAIN_FP16, 1e9, 6e-4},  {520, TLRS_PLAIN_FP16, 1e-9, 6e-4},
             {300, TLRS_PLAIN_FP16, 1, 6e-4}};

START_TEST(triangles_multiply_and_divide) {
    const int64_t n = cases[_i].n, width = 37;
    open_algebra();
    const tlrs_c32 *r = random_triangle(n), *b = random_matrix(n, width, cases[_i].size);
    const tlrs_dense triangle = upload(r, n, n), product = upload(b, n, width);
    tlrs_trmm(&algebra, cases[_i].arithmetic, triangle, product);
    ck_assert_double_lt(triangle_misfit(r, false, b, download(product), n, width), cases[_i].bound);
    for (int adjoint = 0; adjoint < 2; adjoint++) {
        const tlrs_dense x = upload(b, n, width);
        tlrs_trsm(&algebra, cases[_i].arithmetic, adjoint, triangle, x);
        ck_assert_double_lt(triangle_misfit(r, adjoint, download(x), b, n, width), cases[_i].bound);
    }
}

/* Of the upper triangle of g from a^H a + shift, in every seventh column; a may be a triangle. */
static double gram_misfit(const tlrs_c32 *a, int64_t rows, bool triangle, double shift,
                          const tlrs_c32 *g, int64_t n) {
    double missed = 0, energy = 0;
    for (int64_t j = n - 1; j >= 0; j -= 7)
        for (int64_t i = 0; i <= j; i++) {
            tlrs_c64 sum = i == j ? shift : 0;
            for (int64_t k = 0; k < (triangle ? i + 1 : rows); k++)
                sum += conj(a[k + i * rows]) * a[k + j * rows];
            missed += squared(sum - g[i + j * n]), energy += squared(sum);
        }
    return sqrt(missed / energy);
}

START_TEST(a_gram_matrix_is_made_and_factored) {
    const int64_t n = cases[_i].n, rows = n % 2 ? 203 : 204;
    const double shift = (double)rows * pow(cases[_i].size, 2);
    open_algebra();
    const tlrs_c32 *a = random_matrix(rows, n, cases[_i].size);
    tlrs_c32 *diagonal = random_matrix(n, n, 0);
    for (int64_t i = 0; i < n; i++) diagonal[i + i * n] = (float)shift;
    const tlrs_dense g = upload(diagonal, n, n);
    tlrs_herk(&algebra, cases[_i].arithmetic, 1, upload(a, rows, n), g);
    const tlrs_c32 *gram = memcpy(diagonal, download(g), (size_t)(n * n) * sizeof *diagonal);
    ck_assert_double_lt(gram_misfit(a, rows, false, shift, gram, n), cases[_i].bound);
    tlrs_cholesky(&algebra, cases[_i].arithmetic, g);
    ck_assert_double_lt(gram_misfit(download(g), n, true, 0, gram, n), cases[_i].bound);
}

static tlrs_c64 fourier(int64_t i, int64_t k, int64_t n) {
    return cexp(2 * M_PI * I * (double)(i * k % n) / (double)n) / sqrt((double)n);
}

static const struct {
    double damp;
    bool solved;
    int64_t fallbacks;
} dampings[] = {{0.3, true, 0}, {0.03, true, 0}, {2e-3, true, 1}, {1e-6, false, 1}};

/* A circulant matrix, whose singular values fall from 1 to 1e-6, has a known answer. */
START_TEST(refinement_reaches_the_answer_or_says_that_it_cannot) {
    enum { N = 384, WIDTH = 3 };
    const double damp = dampings[_i].damp;
    open_algebra();
    tlrs_c32 *a = random_matrix(N, N, 0);
    const tlrs_c32 *b = random_matrix(N, WIDTH, 1);
    tlrs_c64 forward[N] = {0}, inverse[N] = {0};
    for (int k = 0; k < N; k++) {
        const double size = pow(1e-6, (double)(k * 157 % N) / N);
        const tlrs_c64 value = size * cexp(I * M_PI * test_random()) / sqrt(N);
        for (int i = 0; i < N; i++) {
            forward[i] += value * fourier(i, k, N);
            inverse[i] += conj(value) / (size * size + damp * damp) * fourier(i, k, N);
        }
    }
    for (int i = 0; i < N * N; i++) a[i] = (tlrs_c32)forward[tlrs_wrap(i % N - i / N, N)];
    tlrs_refiner refiner;
    ASSERT_OK(
        tlrs_refiner_make(&pool, &algebra, damp, 1, (int64_t[]){N, N}, WIDTH, &refiner, &err));
    tlrs_normal_equations equations = {.a = upload(a, N, N), .factor = upload(a, N, N)};
    const tlrs_dense x = upload(b, N, WIDTH);
    tlrs_normal_equations_factor(&refiner, &equations);
    ck_assert_int_eq(equations.arithmetic, TLRS_PLAIN_FP16);
    ck_assert_int_eq(tlrs_normal_equations_solve(&refiner, &equations, upload(b, N, WIDTH), x),
                     dampings[_i].solved);
    ck_assert_int_eq(refiner.fallbacks, dampings[_i].fallbacks);
    const tlrs_c32 *found = download(x);
    double missed = 0, energy = 0;
    for (int i = 0; i < N * WIDTH; i++) {
        tlrs_c64 sum = 0;
        for (int k = 0; k < N; k++) sum += inverse[tlrs_wrap(i % N - k, N)] * b[i / N * N + k];
        missed += squared(sum - found[i]), energy += squared(sum);
    }
    ck_assert_int_eq(sqrt(missed / energy) < 1e-3, dampings[_i].solved);
}

Suite *test_suite(void) {
    setenv("TLRS_FP16_COLUMNS", "257", 1);
    Suite *suite = suite_create("dense");
    TCase *tests = test_case(suite, "dense");
    tcase_add_loop_test(tests, triangles_multiply_and_divide, 0, sizeof cases / sizeof *cases);
    tcase_add_loop_test(tests, a_gram_matrix_is_made_and_factored, 0, sizeof cases / sizeof *cases);
    tcase_add_loop_test(tests, refinement_reaches_the_answer_or_says_that_it_cannot, 0,
                        sizeof dampings / sizeof *dampings);
    return suite;
}
