#include "core/survey.h"
#include "support/harness.h"
#include "support/layouts.h"

#include <string.h>

START_TEST(spacing_ignores_repeated_stations) {
    tlrs_stations cables = layout_grid(40, 25, 6, 400);
    memcpy(cables.xyz + 3 * 120, cables.xyz, 3 * 120 * sizeof(double));
    double spacing;
    ASSERT_OK(tlrs_stations_spacing(&cables, &spacing, &err));
    ck_assert_double_eq(spacing, 25);
    tlrs_stations heap = layout_grid(5, 0, 1, 0);
    ASSERT_OK(tlrs_stations_spacing(&heap, &spacing, &err));
    ck_assert_double_eq(spacing, 0);
}
END_TEST

START_TEST(shuffled_and_jittered_stations_are_paired) {
    tlrs_stations wanted = layout_grid(200, 15, 150, 20);
    layout_move_to_map(&wanted, 30);
    int64_t *origin, *index;
    tlrs_stations given = layout_shuffled(&wanted, &origin);
    layout_jitter(&given, 1);
    ASSERT_OK(tlrs_stations_match(&pool, &wanted, "a", &given, "b", "receivers", &index, &err));
    int64_t wrong = 0;
    for (int64_t i = 0; i < wanted.count; i++) wrong += origin[index[i]] != i;
    ck_assert_int_eq(wrong, 0);
}
END_TEST

START_TEST(repeated_stations_pair_one_to_one) {
    tlrs_stations wanted = {3, (double[]){0, 0, 0, 0, 0, 0, 9, 0, 0}};
    tlrs_stations given = {3, (double[]){9, 0, 0, 0, 0, 0, 0, 0, 0}};
    int64_t *index;
    ASSERT_OK(tlrs_stations_match(&pool, &wanted, "a", &given, "b", "sources", &index, &err));
    ck_assert(index[0] == 1 && index[1] == 2 && index[2] == 0);
    given.xyz[3] = 9;
    ck_assert(tlrs_stations_match(&pool, &wanted, "a", &given, "b", "sources", &index, &err));
}
END_TEST

START_TEST(surveys_that_differ_are_refused) {
    tlrs_survey wanted = {.sampling = {0.004, 64, 32},
                          .sources = layout_grid(1, 0, 1, 0),
                          .receivers = layout_grid(5, 10, 3, 10)};
    tlrs_survey given = {.sampling = {0.004F, 64, 20},
                         .sources = layout_grid(1, 0, 1, 0),
                         .receivers = layout_grid(5, 10, 3, 10)};
    tlrs_survey_map map;
    ASSERT_OK(tlrs_survey_match(&pool, &wanted, "a", &given, "b", &map, &err));
    const char *causes[] = {"b: has dt", "b: has nfft", "14 receivers", "number 7", "its sources"};
    if (_i == 0) given.sampling.dt = 0.004001;
    if (_i == 1) given.sampling.nfft++;
    if (_i == 2) given.receivers.count--;
    if (_i == 3) given.receivers.xyz[3 * 7 + 2] += 1.01;
    if (_i == 4) given.sources.xyz[0] += 0.1;
    ck_assert_int_eq(tlrs_survey_match(&pool, &wanted, "a", &given, "b", &map, &err), TLRS_EDATA);
    ck_assert_msg(strstr(err.text, causes[_i]), "%s", err.text);
}
END_TEST

START_TEST(bins_are_found) {
    tlrs_survey survey = {.bin_count = 3, .bins = (int64_t[]){1, 2, 4}};
    int64_t expected[] = {-1, 0, 1, -1, 2, -1};
    for (int bin = 0; bin < 6; bin++)
        ck_assert_int_eq(tlrs_survey_find_bin(&survey, bin), expected[bin]);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("survey");
    TCase *cases = test_case(suite, "survey");
    tcase_add_test(cases, spacing_ignores_repeated_stations);
    tcase_add_test(cases, shuffled_and_jittered_stations_are_paired);
    tcase_add_test(cases, repeated_stations_pair_one_to_one);
    tcase_add_loop_test(cases, surveys_that_differ_are_refused, 0, 5);
    tcase_add_test(cases, bins_are_found);
    return suite;
}
