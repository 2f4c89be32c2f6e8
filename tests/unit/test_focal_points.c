/* The order in which a grid's points are taken. */
#include "core/hilbert.h"
#include "support/harness.h"
#include "survey/focal_points.h"

#include <stdlib.h>

START_TEST(the_curve_fills_a_square_in_unit_steps) {
    const int64_t count[] = {32, 32};
    int64_t before[2] = {0}, at[2];
    for (int64_t number = 1; number < count[0] * count[1]; number++) {
        tlrs_hilbert_place(count, number, at);
        ck_assert_int_eq(labs(at[0] - before[0]) + labs(at[1] - before[1]), 1);
        before[0] = at[0];
        before[1] = at[1];
    }
    ck_assert(at[0] == 31 && at[1] == 0);
}
END_TEST

START_TEST(a_line_keeps_its_order) {
    const int64_t count[] = {_i ? 1 : 77, _i ? 77 : 1};
    for (int64_t number = 0, at[2]; number < 77; number++) {
        tlrs_hilbert_place(count, number, at);
        ck_assert_int_eq(at[_i], number);
    }
}
END_TEST

/* Row by row, each of these batches would touch at least 25 cells. */
START_TEST(a_batch_touches_few_cells) {
    enum { WIDTH = 128, CELL = 4, SIDE = 100, CELLS = SIDE / CELL };
    for (int64_t first = 0; first + WIDTH <= (int64_t)SIDE * SIDE; first += WIDTH) {
        bool seen[CELLS][CELLS] = {0};
        int64_t touched = 0, at[2];
        for (int64_t number = first; number < first + WIDTH; number++) {
            tlrs_hilbert_place((int64_t[]){SIDE, SIDE}, number, at);
            touched += !seen[at[0] / CELL][at[1] / CELL];
            seen[at[0] / CELL][at[1] / CELL] = true;
        }
        ck_assert_int_eq(touched, WIDTH / CELL / CELL);
    }
}
END_TEST

START_TEST(segments_hold_each_point_once) {
    static const struct {
        int64_t count[3], longest;
    } grids[] = {{{1, 1, 1}, 1},   {{7, 5, 29}, 1},   {{13, 3, 41}, 3}, {{40, 30, 1}, 1},
                 {{50, 40, 3}, 3}, {{19, 23, 50}, 8}, {{1, 1, 5000}, 8}};
    const int64_t *count = grids[_i].count;
    tlrs_points points = {.grid.count = {count[0], count[1], count[2]}, .order = TLRS_IN_SEGMENTS};
    points.count = tlrs_grid_size(&points.grid);
    bool *seen = test_alloc(points.count, sizeof *seen), sound = true;
    int64_t point = 0, at[3];
    ck_assert_int_eq(tlrs_segment_length(&points, 0), grids[_i].longest);
    for (int64_t segment = 0; segment < tlrs_segment_count(&points); segment++) {
        const int64_t length = tlrs_segment_length(&points, segment),
                      top = tlrs_points_index(&points, point);
        sound &=
            tlrs_points_before(&points, segment) == point && top % count[2] + length <= count[2];
        sound &= segment == 0 || length <= tlrs_segment_length(&points, segment - 1);
        for (int64_t step = 0; step < length; step++, point++) {
            tlrs_points_place(&points, point, at);
            sound &= tlrs_points_index(&points, point) == top + step && !seen[top + step];
            sound &= tlrs_points_number(&points, at) == point &&
                     tlrs_segment_of(&points, point) == segment;
            seen[top + step] = true;
        }
    }
    ck_assert(sound);
    ck_assert_int_eq(point, points.count);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("focal_points");
    TCase *cases = test_case(suite, "focal_points");
    tcase_add_test(cases, the_curve_fills_a_square_in_unit_steps);
    tcase_add_loop_test(cases, a_line_keeps_its_order, 0, 2);
    tcase_add_test(cases, a_batch_touches_few_cells);
    tcase_add_loop_test(cases, segments_hold_each_point_once, 0, 7);
    return suite;
}
