#include "reorder/ordering.h"
#include "support/harness.h"
#include "support/layouts.h"

#include <math.h>
#include <string.h>

static tlrs_tiling tiled(const tlrs_stations *stations, tlrs_order order, int64_t tile) {
    tlrs_tiling tiling;
    ASSERT_OK(tlrs_tiling_make(&pool, stations, order, tile, &tiling, &err));
    int64_t count = stations->count, distinct = 0;
    bool *seen = test_alloc(count, sizeof *seen);
    for (int64_t i = 0; i < count; i++) {
        distinct += !seen[tiling.station[i]];
        seen[tiling.station[i]] = true;
    }
    ck_assert_int_eq(distinct, count);
    ck_assert_int_eq(tiling.tile_start[tiling.tile_count], count);
    for (int64_t i = 0; i + 1 < tiling.tile_count; i++)
        ck_assert_int_eq(tlrs_tile_size(&tiling, i), tile);
    return tiling;
}

static double apart(const tlrs_stations *stations, int64_t i, int64_t j) {
    const double *a = stations->xyz + 3 * i, *b = stations->xyz + 3 * j;
    return hypot(a[0] - b[0], a[1] - b[1]);
}

START_TEST(hilbert_steps_to_a_neighbour) {
    tlrs_stations grid = layout_grid(32, 10, 32, 10);
    if (_i % 2) layout_move_to_map(&grid, 33);
    tlrs_tiling tiling = tiled(&grid, TLRS_ORDER_HILBERT, 16 << _i);
    for (int64_t i = 1; i < grid.count; i++)
        ck_assert_double_eq_tol(apart(&grid, tiling.station[i - 1], tiling.station[i]), 10, 1e-6);
}
END_TEST

START_TEST(morton_interleaves_the_bits) {
    tlrs_stations grid = layout_grid(16, 10, 16, 10);
    tlrs_tiling tiling = tiled(&grid, TLRS_ORDER_MORTON, 64);
    for (int i = 0; i < 256; i++) {
        int x = 0, y = 0;
        for (int bit = 0; bit < 4; bit++) {
            x |= (i >> (2 * bit + 1) & 1) << bit;
            y |= (i >> (2 * bit) & 1) << bit;
        }
        ck_assert_int_eq(tiling.station[i], 16 * y + x);
    }
}
END_TEST

/* A square tile's diameter is sqrt(2 area); that of a 2 x 1 tile is 1.12 times as much, and that of
 * a 3 x 1 tile 1.29 times. */
START_TEST(tiles_are_compact) {
    double dy = _i == 3 ? 120 : 15;
    tlrs_stations grid = layout_grid(_i == 3 ? 400 : 121, 15, _i == 3 ? 24 : 81, dy);
    if (_i > 0) layout_move_to_map(&grid, 40);
    if (_i == 2) layout_jitter(&grid, 3);
    tlrs_tiling tiling = tiled(&grid, TLRS_ORDER_HILBERT, 256);
    double square = sqrt(2 * 256 * 15 * dy), sum = 0;
    for (int64_t tile = 0; tile < tiling.tile_count; tile++) {
        double diameter = 0;
        for (int64_t i = tiling.tile_start[tile]; i < tiling.tile_start[tile + 1]; i++)
            for (int64_t j = tiling.tile_start[tile]; j < i; j++)
                diameter = fmax(diameter, apart(&grid, tiling.station[i], tiling.station[j]));
        ck_assert_double_lt(diameter, 1.29 * square);
        sum += diameter;
    }
    ck_assert_double_lt(sum / (double)tiling.tile_count, 1.06 * square);
}
END_TEST

START_TEST(the_listing_does_not_matter) {
    tlrs_stations grid = layout_grid(37, 25, 19, 40);
    layout_move_to_map(&grid, 71);
    memcpy(grid.xyz, grid.xyz + 300, 90 * sizeof(double));
    int64_t *origin;
    tlrs_stations shuffled = layout_shuffled(&grid, &origin);
    tlrs_tiling first = tiled(&grid, _i, 50), second = tiled(&shuffled, _i, 50);
    for (int64_t i = 0; i < grid.count; i++)
        ck_assert_mem_eq(grid.xyz + 3 * first.station[i], shuffled.xyz + 3 * second.station[i],
                         3 * sizeof(double));
}
END_TEST

START_TEST(a_line_comes_out_in_order) {
    tlrs_stations line = layout_grid(300, _i == 2 ? 0 : 10, 1, 0);
    for (int i = 0; i < 300; i++) {
        if (_i == 1) line.xyz[3 * i + 1] = 300 * sin(i / 30.0);
        if (_i == 2) line.xyz[3 * i + 2] = 5 * i;
    }
    layout_move_to_map(&line, 20);
    int64_t *origin;
    tlrs_stations shuffled = layout_shuffled(&line, &origin);
    tlrs_tiling tiling = tiled(&shuffled, TLRS_ORDER_HILBERT, 64);
    for (int64_t i = 0; i < 300; i++) ck_assert_int_eq(origin[tiling.station[i]], i);
}
END_TEST

START_TEST(tiny_and_heaped_surveys_are_tiled) {
    tlrs_stations few = layout_grid(1 + _i / 2, _i % 2, 1, 0);
    ck_assert_int_eq(tiled(&few, TLRS_ORDER_HILBERT, 2).tile_count, (few.count + 1) / 2);
    ck_assert_int_eq(tiled(&few, TLRS_ORDER_NONE, INT64_MAX).station[few.count - 1], few.count - 1);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("ordering");
    TCase *cases = test_case(suite, "ordering");
    tcase_add_loop_test(cases, hilbert_steps_to_a_neighbour, 0, 7);
    tcase_add_test(cases, morton_interleaves_the_bits);
    tcase_add_loop_test(cases, tiles_are_compact, 0, 4);
    tcase_add_loop_test(cases, the_listing_does_not_matter, TLRS_ORDER_HILBERT, TLRS_ORDER_NONE);
    tcase_add_loop_test(cases, a_line_comes_out_in_order, 0, 3);
    tcase_add_loop_test(cases, tiny_and_heaped_surveys_are_tiled, 0, 8);
    return suite;
}
