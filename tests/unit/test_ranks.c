/* The build runs this suite with OMP_PROC_BIND set, on one rank and on several. */
#include "support/harness.h"

#include <omp.h>

START_TEST(pinned_threads_hide_no_cores) {
    ck_assert_int_eq(context.ranks.node_cores, omp_get_num_procs());
}
END_TEST

START_TEST(ranks_find_those_with_their_key) {
    const tlrs_ranks *ranks = &context.ranks;
    const int parity = ranks->rank % 2;
    tlrs_rank_set alike;
    ASSERT_OK(tlrs_ranks_with_key(ranks, (uint64_t)parity << 40, &alike, &err));
    ck_assert_int_eq(alike.first, parity);
    ck_assert_int_eq(alike.count, (ranks->size + 1 - parity) / 2);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("ranks");
    TCase *cases = test_case(suite, "ranks");
    tcase_add_test(cases, pinned_threads_hide_no_cores);
    tcase_add_test(cases, ranks_find_those_with_their_key);
    return suite;
}
