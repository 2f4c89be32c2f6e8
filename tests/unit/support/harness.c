#include "harness.h"

#include "backend/cpu/kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

tlrs_context context;
tlrs_pool pool;
tlrs_error err;
static uint64_t random_state;

static void set_up(void) {
    random_state = 1;
    err = (tlrs_error){0};
}

static void tear_down(void) {
    tlrs_pool_release(&pool);
}

TCase *test_case(Suite *suite, const char *name) {
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    suite_add_tcase(suite, tests);
    return tests;
}

void *test_alloc(int64_t count, size_t size) {
    void *memory = tlrs_pool_alloc(&pool, count, size, &err);
    if (!memory) abort();
    return memory;
}

double test_random(void) {
    random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
    return ((double)(random_state >> 11) + 0.5) * 0x1p-52 - 1;
}

bool test_wants_gpu(void) {
    const char *device = getenv("TLRS_TEST_DEVICE");
    return device && strcmp(device, "cuda") == 0;
}

static bool back_end_is_here(void) {
    const tlrs_cpu_kernels *kernels;
    tlrs_device *device;
    const tlrs_status status =
        test_wants_gpu() ? tlrs_device_open(&pool, &context, TLRS_DEVICE_CUDA, &device, &err)
                         : tlrs_cpu_kernels_choose(&kernels, &err);
    if (status != TLRS_OK) printf("Skipped: %s\n", err.text);
    return tlrs_pool_finish(&pool, status) == TLRS_OK;
}

int main(void) {
    enum { SKIPPED = 77 };
    if (tlrs_ranks_start(&context.ranks, &err) != TLRS_OK) return EXIT_FAILURE;
    tlrs_context_use_threads(&context, 0);
    if (!back_end_is_here()) {
        tlrs_ranks_stop(&context.ranks);
        return SKIPPED;
    }
    SRunner *runner = srunner_create(test_suite());
    srunner_set_fork_status(runner, CK_NOFORK); /* MPI, OpenMP and CUDA do not survive a fork */
    srunner_run_all(runner, CK_ENV);
    int failures = srunner_ntests_failed(runner);
    srunner_free(runner);
    tlrs_ranks_stop(&context.ranks);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
