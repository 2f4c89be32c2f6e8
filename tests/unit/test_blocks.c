/* Operations on blocks, and the solvers, on the chosen device and on any number of ranks. */
#include "run/job.h"
#include "solvers/solver.h"
#include "support/devices.h"
#include "support/harness.h"

static const int64_t widths[] = {1, 3, 8, 130, 1027, TLRS_WIDEST_BLOCK};

START_TEST(combine_and_dot_work_by_column) {
    const int64_t width = widths[_i], rows = 700001 / width;
    tlrs_device *device = test_device();
    float *x = test_random_floats(rows * width), *y = test_random_floats(rows * width);
    double *a = test_alloc(width, sizeof *a), *b = test_alloc(width, sizeof *b);
    for (int64_t c = 0; c < width; c++) a[c] = test_random(), b[c] = c == 2 ? 0 : test_random();
    if (width > 2) y[2] = NAN; /* under a b of 0 */
    float *x_there = test_upload(device, x, rows * width, sizeof *x),
          *y_there = test_upload(device, y, rows * width, sizeof *y);
    double *energy = test_upload(device, a, width, sizeof *a),
           *dots = test_upload(device, a, width, sizeof *a);
    tlrs_device_combine(device, rows, width, test_upload(device, a, width, sizeof *a), x_there,
                        test_upload(device, b, width, sizeof *b), y_there, energy);
    tlrs_device_dot(device, rows, width, x_there, y_there, dots);
    const float *result = test_download(device, y_there, rows * width, sizeof *y);
    energy = test_download(device, energy, width, sizeof *energy);
    dots = test_download(device, dots, width, sizeof *dots);
    for (int64_t c = 0; c < width; c++) {
        double wanted_energy = 0, wanted_dot = 0, missed = 0;
        for (int64_t i = c; i < rows * width; i += width) {
            const double value = a[c] * x[i] + (b[c] != 0 ? b[c] * y[i] : 0);
            missed += fabs(result[i] - value);
            wanted_energy += value * value;
            wanted_dot += value * x[i];
        }
        ck_assert_double_lt(missed / (double)rows, 1e-7);
        ck_assert_double_eq_tol(energy[c], wanted_energy, 1e-6 * wanted_energy);
        ck_assert_double_eq_tol(dots[c], wanted_dot, 1e-6 * (double)rows);
    }
}

START_TEST(a_sweep_takes_several_blocks) {
    enum { ROWS = 3001, COLUMNS = 7, VALUES = ROWS * COLUMNS };
    tlrs_device *device = test_device();
    tlrs_arrays x = {.count = _i};
    const float *host[TLRS_MOST_ARRAYS], *y = test_random_floats(VALUES);
    double a[TLRS_MOST_ARRAYS * COLUMNS], wanted[TLRS_MOST_ARRAYS * COLUMNS] = {0};
    for (int i = 0; i < TLRS_MOST_ARRAYS * COLUMNS; i++) a[i] = test_random();
    for (int k = 0; k < x.count; k++)
        x.at[k] = test_upload(device, host[k] = test_random_floats(VALUES), VALUES, sizeof *y);
    float *result = test_upload(device, y, VALUES, sizeof *y);
    double *weights = test_upload(device, a, 1, sizeof a),
           *dots = test_upload(device, a, 1, sizeof a);
    device->ops->dot(device, ROWS, COLUMNS, x, result, dots);
    device->ops->combine(device, ROWS, COLUMNS, weights, x, weights + COLUMNS, result, NULL);
    result = test_download(device, result, VALUES, sizeof *y);
    dots = test_download(device, dots, 1, sizeof a);
    for (int i = 0; i < VALUES; i++) {
        double sum = a[COLUMNS + i % COLUMNS] * y[i];
        for (int k = 0; k < x.count; k++) {
            sum += a[k * COLUMNS + i % COLUMNS] * host[k][i];
            wanted[k * COLUMNS + i % COLUMNS] += (double)host[k][i] * y[i];
        }
        ck_assert_double_eq_tol(result[i], sum, 1e-6);
    }
    for (int i = 0; i < x.count * COLUMNS; i++) ck_assert_double_eq_tol(dots[i], wanted[i], 1e-4);
}

static const int64_t swapped_shapes[][3] = {{70, 37, 1},  {1, 37, 70},  {16, 5, 33},  {45, 3, 16},
                                            {70, 601, 1}, {1, 70, 601}, {7, 19, 261}, {1, 9, 1}};
enum { SWAPPED_SHAPES = sizeof swapped_shapes / sizeof *swapped_shapes };

/* Each shape with padded rows, then with none. */
START_TEST(axes_are_swapped) {
    const bool padded = _i < SWAPPED_SHAPES;
    const int64_t *shape = swapped_shapes[_i % SWAPPED_SHAPES],
                  from_pitch = shape[2] + (padded ? 3 : 0), to_pitch = shape[0] + (padded ? 2 : 0),
                  size = shape[2] * shape[1] * to_pitch;
    tlrs_device *device = test_device();
    const float *from = test_random_floats(shape[0] * shape[1] * from_pitch),
                *before = test_random_floats(size);
    float *to = test_upload(device, before, size, sizeof *to);
    device->ops->swap_axes(
        device, shape, test_upload(device, from, shape[0] * shape[1] * from_pitch, sizeof *from),
        from_pitch, to, to_pitch);
    to = test_download(device, to, size, sizeof *to);
    for (int64_t at = 0; at < size; at++) {
        const int64_t i = at % to_pitch, j = at / to_pitch % shape[1], k = at / to_pitch / shape[1];
        ck_assert_float_eq(to[at],
                           i < shape[0] ? from[(i * shape[1] + j) * from_pitch + k] : before[at]);
    }
}

/* Each rank has one diagonal block of the operator: I - M, with M random and of a chosen size. */
enum { SIZE = 40, WIDTH = 3 };

typedef struct {
    tlrs_op op;
    tlrs_space space;
    float *matrix, *matrix_there;
} square;

static void apply_square(const tlrs_op *op, tlrs_call call) {
    tlrs_device *device = op->domain->device;
    device->ops->multiply(device, &(tlrs_matrix_product){SIZE, WIDTH, SIZE, call.adjoint, 0,
                                                         ((const square *)op)->matrix_there,
                                                         call.x.values, call.y.values});
}

START_TEST(a_matrix_product_keeps_its_accuracy) {
    enum { ROWS = 67, INNER = 70, COLUMNS = 4099 };
    tlrs_device *device = test_device();
    const float *a = test_random_floats((int64_t)ROWS * INNER),
                *b = test_random_floats((int64_t)INNER * COLUMNS);
    const tlrs_matrix_product product = {
        ROWS,
        COLUMNS,
        INNER,
        _i,
        1e-5,
        test_upload(device, a, (int64_t)ROWS * INNER, sizeof *a),
        test_upload(device, b, (int64_t)INNER * COLUMNS, sizeof *b),
        test_upload(device, b, (int64_t)ROWS * COLUMNS, sizeof *b)};
    device->ops->multiply(device, &product);
    const float *c = test_download(device, product.c, (int64_t)ROWS * COLUMNS, sizeof *c);
    for (int64_t j = 0; j < COLUMNS; j += 3) {
        double energy = 0, missed = 0;
        for (int64_t i = 0; i < ROWS; i++) {
            double wanted = 0;
            for (int64_t k = 0; k < INNER; k++)
                wanted += (double)a[_i ? k * ROWS + i : i * INNER + k] * b[k * COLUMNS + j];
            energy += wanted * wanted, missed += pow(wanted - c[i * COLUMNS + j], 2);
        }
        if (!(sqrt(missed / energy) < product.accuracy)) ck_abort_msg("column %d is off", (int)j);
    }
}

/* Column 0 is random, column 1 zero and column 2 tiny. A zeroed solver is made, and another used
 * again, with a new matrix in a new place. */
static tlrs_status solve_square(tlrs_method method, double radius, int64_t iterations, double stop,
                                tlrs_solver *solver, float miss[SIZE * WIDTH]) {
    static square op;
    tlrs_device *device = solver->rhs ? op.space.device : test_device();
    op = (square){.op = {&op.space, &op.space, .apply = apply_square},
                  .space = {device, &context.ranks, SIZE, WIDTH, {0, 1}, 1, false},
                  .matrix = test_random_floats(SIZE * SIZE)};
    for (int i = 0; i < SIZE * SIZE; i++)
        op.matrix[i] = (float)((i % (SIZE + 1) == 0) - radius * sqrt(3.0 / SIZE) * op.matrix[i]);
    op.matrix_there = test_upload(device, op.matrix, SIZE * SIZE, sizeof(float));
    float *x = test_random_floats(SIZE * WIDTH), b[SIZE * WIDTH] = {0};
    for (int i = 0; i < SIZE * WIDTH; i++)
        x[i] *= i % WIDTH == 0 ? (float)(1 + context.ranks.rank) : i % WIDTH == 1 ? 0 : 1e-6F;
    for (int i = 0; i < SIZE * WIDTH; i++)
        for (int j = 0; j < SIZE; j++)
            b[i] += op.matrix[i / WIDTH * SIZE + j] * x[j * WIDTH + i % WIDTH];
    const tlrs_solver_settings settings = {
        .method = method, .iterations = iterations, .stop = stop, .stop_on_residual = true};
    if (!solver->rhs) ASSERT_OK(tlrs_solver_make(&pool, &op.op, &settings, solver, &err));
    tlrs_device_transfer(device, solver->rhs, b, sizeof b);
    const tlrs_status status = tlrs_solver_run(solver, &err);
    const float *found = test_download(device, solver->solution, SIZE * WIDTH, sizeof(float));
    for (int i = 0; i < SIZE * WIDTH; i++) miss[i] = found[i] - x[i];
    return status;
}

START_TEST(every_method_finds_one_solution_after_another) {
    tlrs_solver solver = {0};
    float miss[SIZE * WIDTH];
    for (int solve = 0; solve < 3; solve++) {
        ASSERT_OK(solve_square(_i, 0.45, 100, 1e-6, &solver, miss));
        for (int i = 0; i < SIZE * WIDTH; i++)
            ck_assert_float_eq_tol(miss[i], 0, i % WIDTH ? 1e-10F : 1e-4F);
        ck_assert_int_gt(solver.outcomes[0].iterations, TLRS_GMRES_RESTART);
        ck_assert_int_eq(solver.outcomes[1].iterations, 0);
        for (int c = 0; c < WIDTH; c++)
            ck_assert(!solver.outcomes[c].active && !solver.outcomes[c].indefinite &&
                      solver.history[100 * c + 99] <= 1e-6F);
    }
}

/* These run without a stop, far beyond what single precision resolves. */
START_TEST(rounding_is_no_sign_of_divergence) {
    tlrs_solver solver = {0};
    float miss[SIZE * WIDTH];
    ASSERT_OK(solve_square(TLRS_GMRES, 0.3 * pow(10, -0.5 * _i), 40, 0, &solver, miss));
    for (int c = 0; c < WIDTH; c++) ck_assert(!solver.outcomes[c].indefinite);
    for (int i = 0; i < SIZE * WIDTH; i++)
        ck_assert_float_eq_tol(miss[i], 0, i % WIDTH ? 1e-11F : 1e-5F);
}

START_TEST(new_memory_keeps_what_is_copied_beside_a_long_queue) {
    tlrs_device *device = test_device();
    const int64_t bytes = tlrs_has_own_memory(device) ? 1 << 29 : 64;
    void *busy = tlrs_device_alloc(&pool, device, bytes, false, &err);
    float *staging = tlrs_device_alloc(&pool, device, sizeof *staging, true, &err);
    ck_assert(busy && staging);
    *staging = 7;
    for (int i = 0; i < 200; i++) device->ops->zero(device, busy, bytes);
    float *fresh = tlrs_device_alloc(&pool, device, sizeof *fresh, false, &err);
    ck_assert_ptr_nonnull(fresh);
    device->ops->copy_beside(device, fresh, staging, sizeof *fresh);
    ck_assert_float_eq(*(float *)test_download(device, fresh, 1, sizeof *fresh), 7);
}
END_TEST

START_TEST(the_limit_is_no_error_but_growth_is) {
    tlrs_solver solver = {0};
    float miss[SIZE * WIDTH];
    ASSERT_OK(solve_square(TLRS_GMRES, 3, 12, 1e-6, &solver, miss));
    ck_assert(solver.outcomes[0].active && solver.outcomes[0].indefinite);
    ck_assert_int_eq(solver.outcomes[0].iterations, 12);
    solver = (tlrs_solver){0};
    ck_assert_int_eq(solve_square(TLRS_NEUMANN, 3, 12, 1e-6, &solver, miss), TLRS_ENUMERIC);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("blocks");
    TCase *tests = test_case(suite, "blocks");
    tcase_add_loop_test(tests, combine_and_dot_work_by_column, 0, sizeof widths / sizeof *widths);
    tcase_add_loop_test(tests, a_sweep_takes_several_blocks, 2, TLRS_MOST_ARRAYS + 1);
    tcase_add_loop_test(tests, axes_are_swapped, 0, 2 * SWAPPED_SHAPES);
    tcase_add_loop_test(tests, a_matrix_product_keeps_its_accuracy, 0, 2);
    tcase_add_loop_test(tests, every_method_finds_one_solution_after_another, TLRS_LSQR,
                        TLRS_NEUMANN + 1);
    tcase_add_loop_test(tests, rounding_is_no_sign_of_divergence, 0, 16);
    tcase_add_test(tests, new_memory_keeps_what_is_copied_beside_a_long_queue);
    tcase_add_test(tests, the_limit_is_no_error_but_growth_is);
    return suite;
}
