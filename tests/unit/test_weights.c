#include "core/neighbours.h"
#include "reorder/spanning_tree.h"
#include "reorder/weights.h"
#include "support/harness.h"
#include "support/layouts.h"

#include <math.h>
#include <string.h>

static double *weights_of(const tlrs_stations *stations, int expected_dimensions) {
    int dimensions;
    ASSERT_OK(tlrs_stations_dimensions(stations, &dimensions, &err));
    ck_assert_int_eq(dimensions, expected_dimensions);
    double *weight = test_alloc(stations->count, sizeof *weight);
    ASSERT_OK(tlrs_stations_weights(stations, dimensions, weight, &err));
    return weight;
}

static void assert_all_near(const double *weight, int64_t count, double expected, double share) {
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(weight[i] - expected) <= share * expected))
            ck_abort_msg("station %d has %.9g, not %.9g", (int)i, weight[i], expected);
}

static void add_hills(tlrs_stations *stations) {
    for (int64_t i = 0; i < stations->count; i++)
        stations->xyz[3 * i + 2] = 40 * sin(stations->xyz[3 * i] / 200);
}

static const struct {
    int nx, ny;
    double dx, dy;
} grids[] = {{200, 150, 15, 15}, {240, 12, 25, 400}, {2, 2, 30, 10}, {8, 2, 25, 400},
             {100, 2, 25, 25},   {3, 40, 10, 50},    {3, 3, 5, 5}};

START_TEST(a_grid_has_dx_dy_everywhere) {
    int k = _i / 2;
    tlrs_stations grid = layout_grid(grids[k].nx, grids[k].dx, grids[k].ny, grids[k].dy);
    add_hills(&grid);
    if (_i % 2) layout_move_to_map(&grid, 25);
    assert_all_near(weights_of(&grid, 3), grid.count, grids[k].dx * grids[k].dy, 1e-5);
}
END_TEST

START_TEST(an_outline_or_a_hole_changes_nothing) {
    tlrs_stations grid = layout_grid(40, 10, 30, 20), kept = {0, grid.xyz};
    for (int i = 0; i < 1200; i++) {
        int x = i % 40, y = i / 40;
        if ((x > 25 && y > 12) || (x > 5 && x < 14 && y > 8 && y < 20)) continue;
        memmove(kept.xyz + 3 * kept.count++, grid.xyz + 3 * i, 3 * sizeof(double));
    }
    layout_move_to_map(&kept, 10);
    assert_all_near(weights_of(&kept, 3), kept.count, 200, 1e-5);
}
END_TEST

START_TEST(neighbours_make_up_for_a_missing_station) {
    tlrs_stations grid = layout_grid(9, 10, 9, 10);
    memcpy(grid.xyz + 3 * 40, grid.xyz + 3 * --grid.count, 3 * sizeof(double));
    double *weight = weights_of(&grid, 3);
    ck_assert_double_eq_tol(weight[39], 125, 1e-6);
    ck_assert_double_eq_tol(weight[49], 125, 1e-6);
}
END_TEST

/* Scatter of 2 m changes the distance between a station's two neighbours by 8 % at most. */
START_TEST(scattered_cables_keep_even_weights) {
    tlrs_stations cables = layout_grid(120, 25, 8, _i ? 400 : 25);
    layout_jitter(&cables, 2);
    layout_move_to_map(&cables, 60);
    double *weight = weights_of(&cables, 3), nominal = _i ? 10000 : 625, sum = 0;
    assert_all_near(weight, cables.count, nominal, 0.35);
    for (int64_t i = 0; i < cables.count; i++) sum += weight[i];
    ck_assert_double_eq_tol(sum / (double)cables.count, nominal, 0.01 * nominal);
}
END_TEST

START_TEST(random_stations_share_out_the_area) {
    tlrs_stations cloud = layout_grid(4000, 0, 1, 0);
    layout_jitter(&cloud, 500);
    double *weight = weights_of(&cloud, 3), sum = 0;
    for (int64_t i = 0; i < cloud.count; i++) sum += weight[i];
    ck_assert_double_eq_tol(sum, 1e6, 0.04e6);
}
END_TEST

START_TEST(a_stray_station_gets_an_ordinary_weight) {
    tlrs_stations grid = layout_grid(20, 10, 20, 10);
    layout_move_to_map(&grid, 0);
    grid.xyz[0] -= 5000;
    assert_all_near(weights_of(&grid, 3), grid.count, 100, 0.3);
}
END_TEST

START_TEST(a_line_has_its_step_everywhere) {
    enum { HILLY, CROOKED, VERTICAL, SLANTED_WELL, PAIR };
    tlrs_stations line = layout_grid(_i == PAIR ? 2 : 400, 10, 1, 0);
    if (_i == HILLY) add_hills(&line);
    for (int i = 1; i < line.count; i++) {
        double *xyz = line.xyz + 3 * i, angle = _i == CROOKED ? sin(i / 25.0) : 0;
        if (_i == VERTICAL) angle = M_PI / 2;
        if (_i == SLANTED_WELL) angle = 1.2;
        xyz[0] = xyz[-3] + 10 * cos(angle);
        if (angle != 0) xyz[_i == CROOKED ? 1 : 2] = xyz[_i == CROOKED ? -2 : -1] + 10 * sin(angle);
    }
    layout_move_to_map(&line, 115);
    int64_t *origin;
    line = layout_shuffled(&line, &origin);
    assert_all_near(weights_of(&line, 2), line.count, 10, 1e-5);
}
END_TEST

/* Comparing all pairs of these stations would take minutes. */
START_TEST(a_very_long_crooked_line) {
    tlrs_stations line = layout_grid(100000, 10, 1, 0);
    for (int i = 1; i < line.count; i++) {
        double *xyz = line.xyz + 3 * i;
        xyz[0] = xyz[-3] + 10 * cos(sin(i / 2500.0));
        xyz[1] = xyz[-2] + 10 * sin(sin(i / 2500.0));
    }
    double *weight = test_alloc(line.count, sizeof *weight);
    ASSERT_OK(tlrs_stations_weights(&line, 2, weight, &err));
    assert_all_near(weight, line.count, 10, 1e-5);
}
END_TEST

/* A tree is the shortest if each site joined it by the shortest link that there was. */
START_TEST(the_spanning_tree_is_the_shortest) {
    tlrs_stations stations = layout_grid(20, 10, 6, _i == 2 ? 900 : 10);
    layout_jitter(&stations, _i ? 30 : 0);
    tlrs_plan plan;
    tlrs_spanning_tree tree;
    ASSERT_OK(tlrs_plan_make(&pool, &stations, &plan, &err));
    ASSERT_OK(tlrs_spanning_tree_make(&pool, &plan, &tree, &err));
    for (int64_t size = 1; size < plan.sites.count; size++) {
        double least = INFINITY;
        for (int64_t in = 0; in < size; in++)
            for (int64_t out = size; out < plan.sites.count; out++)
                least = fmin(least, tlrs_distance(tlrs_plan_site(&plan, tree.joined[in]),
                                                  tlrs_plan_site(&plan, tree.joined[out])));
        const int64_t site = tree.joined[size];
        ck_assert_double_gt(least, 0);
        ck_assert_double_eq_tol(
            tlrs_distance(tlrs_plan_site(&plan, site), tlrs_plan_site(&plan, tree.parent[site])),
            least, 1e-9);
    }
}
END_TEST

START_TEST(a_scattered_line_is_still_a_line) {
    tlrs_stations line = layout_grid(200, 10, 1, 0);
    layout_jitter(&line, 3);
    assert_all_near(weights_of(&line, 2), line.count, 10, 0.7);
}
END_TEST

START_TEST(gaps_and_repeats_are_shared) {
    tlrs_stations line = {5, (double[]){0, 0, 0, 40, 0, 0, 10, 0, 0, 10, 0, 0, 50, 0, 0}};
    double expected[] = {10, 20, 10, 10, 10}, *weight = weights_of(&line, 2);
    for (int i = 0; i < 5; i++) ck_assert_double_eq_tol(weight[i], expected[i], 1e-9);
    ck_assert_int_eq(tlrs_stations_weights(&line, 3, weight, &err), TLRS_EDATA);
    line.count = 1;
    ck_assert_double_eq(weights_of(&line, 2)[0], 1);

    tlrs_stations twice = layout_grid(6, 10, 10, 10);
    memcpy(twice.xyz + 90, twice.xyz, 90 * sizeof(double));
    assert_all_near(weights_of(&twice, 3), 60, 50, 1e-9);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("weights");
    TCase *cases = test_case(suite, "weights");
    tcase_add_loop_test(cases, a_grid_has_dx_dy_everywhere, 0, 2 * sizeof grids / sizeof *grids);
    tcase_add_test(cases, an_outline_or_a_hole_changes_nothing);
    tcase_add_test(cases, neighbours_make_up_for_a_missing_station);
    tcase_add_loop_test(cases, scattered_cables_keep_even_weights, 0, 2);
    tcase_add_test(cases, random_stations_share_out_the_area);
    tcase_add_test(cases, a_stray_station_gets_an_ordinary_weight);
    tcase_add_loop_test(cases, a_line_has_its_step_everywhere, 0, 5);
    tcase_add_test(cases, a_very_long_crooked_line);
    tcase_add_loop_test(cases, the_spanning_tree_is_the_shortest, 0, 3);
    tcase_add_test(cases, a_scattered_line_is_still_a_line);
    tcase_add_test(cases, gaps_and_repeats_are_shared);
    return suite;
}
