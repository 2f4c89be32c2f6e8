/* What a real-time loop promises and only C can see. test_python_control.py checks the values. */
#include "support/harness.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { ROWS = 45, COLUMNS = 131, PRODUCTS = 200, SWAPS = 10 };

static float x[COLUMNS], y[ROWS];
static atomic_int allocations;

#ifndef __SANITIZE_ADDRESS__ /* which has an allocator of its own */
// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);

void *malloc(size_t bytes) {
    allocations++;
    return __libc_malloc(bytes);
}

void *calloc(size_t count, size_t size) {
    allocations++;
    return __libc_calloc(count, size);
}

// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
#endif

/* Also gives its product with x. */
static tlrs_lowrank *compress(double wavenumber, float *product) {
    static float a[COLUMNS][ROWS];
    const tlrs_setting settings[] = {
        {"real", 1}, {"tile", 16}, {"threads", 2}, {"device", test_wants_gpu() ? 2 : 1}, {0}};
    tlrs_lowrank *matrix;
    for (int j = 0; j < COLUMNS; j++) {
        x[j] = (float)sin(j * j);
        for (int i = 0; i < ROWS; i++) a[j][i] = (float)cos(wavenumber * hypot(3 * i - j, 5));
    }
    ASSERT_OK(
        tlrs_lowrank_compress(ROWS, COLUMNS, a[0], ROWS, NULL, NULL, settings, &matrix, &err));
    ASSERT_OK(tlrs_lowrank_apply(matrix, TLRS_APPLY_FORWARD, 1, x, COLUMNS, product, ROWS, &err));
    return matrix;
}

static bool y_is(const float *wanted) {
    for (int i = 0; i < ROWS; i++)
        if (y[i] != wanted[i]) return false;
    return true;
}

static long sleeps(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

START_TEST(a_product_neither_allocates_nor_wakes) {
    float wanted[ROWS];
    tlrs_realtime *loop;
    tlrs_lowrank *matrix = compress(0.3, wanted);
    ASSERT_OK(tlrs_realtime_start(matrix, NULL, &loop, &err));
    tlrs_lowrank_free(matrix);
    int right = 0;
    const long slept = sleeps();
    allocations = 0;
    for (int i = 0; i < PRODUCTS; i++) {
        memset(y, 0, sizeof y);
        right += tlrs_realtime_apply(loop, x, y, &err) == TLRS_OK && y_is(wanted);
    }
    const int allocated = allocations;
    /* OpenMP's threads may only now be going to sleep, after the compression. */
    ck_assert_int_lt(sleeps() - slept, PRODUCTS / 10);
    ck_assert_int_eq(allocated, 0);
    ck_assert_int_eq(right, PRODUCTS);
    tlrs_realtime_free(loop);
}
END_TEST

/* A GPU waits for the next input only so long, and the pauses span that time. */
START_TEST(a_product_is_of_its_own_input_after_any_pause) {
    float wanted[ROWS];
    tlrs_realtime *loop;
    tlrs_lowrank *matrix = compress(0.3, wanted);
    ASSERT_OK(tlrs_realtime_start(matrix, NULL, &loop, &err));
    for (int pause = 0; pause < 6000; pause += test_wants_gpu() ? 10 : 1000) {
        for (int j = 0; j < COLUMNS; j++) x[j] = -x[j];
        for (int i = 0; i < ROWS; i++) wanted[i] = -wanted[i];
        for (const double end = tlrs_seconds() + 1e-6 * pause; tlrs_seconds() < end;) continue;
        ASSERT_OK(tlrs_realtime_apply(loop, x, y, &err));
        ck_assert(y_is(wanted));
    }
    tlrs_realtime_free(loop);
    tlrs_lowrank_free(matrix);
}
END_TEST

typedef struct {
    tlrs_realtime *loop;
    tlrs_lowrank *matrices[2];
    atomic_int swaps, failures;
} swapping;

static void *swap_by_turns(void *state) {
    swapping *work = state;
    for (; work->swaps < SWAPS; work->swaps++)
        work->failures +=
            tlrs_realtime_swap(work->loop, work->matrices[work->swaps % 2], NULL) != TLRS_OK;
    return NULL;
}

START_TEST(a_product_has_one_matrix_or_the_other) {
    float wanted[2][ROWS];
    swapping work = {.matrices = {compress(0.3, wanted[0]), compress(0.7, wanted[1])}};
    pthread_t other;
    int mixed = 0;
    ASSERT_OK(tlrs_realtime_start(work.matrices[0], NULL, &work.loop, &err));
    ck_assert_int_eq(pthread_create(&other, NULL, swap_by_turns, &work), 0);
    for (bool ended = false; !ended;) {
        ended = work.swaps == SWAPS;
        mixed += tlrs_realtime_apply(work.loop, x, y, &err) != TLRS_OK ||
                 y_is(wanted[0]) == y_is(wanted[1]);
    }
    pthread_join(other, NULL);
    ck_assert_int_eq(mixed + work.failures, 0);
    ck_assert(y_is(wanted[1]));
    tlrs_realtime_free(work.loop);
    for (int i = 0; i < 2; i++) tlrs_lowrank_free(work.matrices[i]);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("realtime");
    TCase *all = test_case(suite, "loop");
    tcase_add_test(all, a_product_neither_allocates_nor_wakes);
    tcase_add_test(all, a_product_is_of_its_own_input_after_any_pause);
    tcase_add_test(all, a_product_has_one_matrix_or_the_other);
    return suite;
}
