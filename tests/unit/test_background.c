/* Work beside the caller's own thread, which only a GPU's jobs use. */
#include "core/background.h"
#include "core/parallel.h"
#include "support/harness.h"

#include <omp.h>
#include <semaphore.h>
#include <unistd.h>

typedef struct {
    sem_t allowed;
    int runs, threads;
} errand;

static void run(void *state) {
    errand *work = state;
    sem_wait(&work->allowed);
    usleep(20000);
    work->threads = tlrs_thread_count();
    work->runs++;
}

START_TEST(work_runs_beside_the_caller_and_is_waited_for) {
    tlrs_pool own = {0};
    tlrs_background *background;
    errand work = {0};
    sem_init(&work.allowed, 0, 0);
    omp_set_num_threads(5);
    ASSERT_OK(tlrs_background_make(&own, &background, &err));
    tlrs_background_wait(background);
    for (int round = 1; round <= 3; round++) {
        tlrs_background_start(background, run, &work);
        ck_assert_int_eq(work.runs, round - 1);
        sem_post(&work.allowed);
        if (round == 2) tlrs_background_wait(background); /* the others end with the next call */
        if (round == 2) ck_assert_int_eq(work.runs, 2);
    }
    tlrs_pool_release(&own);
    ck_assert_int_eq(work.runs, 3);
    ck_assert_int_eq(work.threads, 4);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("background");
    tcase_add_test(test_case(suite, "background"), work_runs_beside_the_caller_and_is_waited_for);
    return suite;
}
