/* Shared traveltimes against a solve for each point, on any number of ranks. */
#include "support/devices.h"
#include "support/harness.h"
#include "support/layouts.h"
#include "survey/traveltimes.h"

#include <math.h>

static const double PROMISED = 0.5e-3, STEP = 20;

static double lens_radius(double x, double z) {
    return hypot((x - 430) / 220, (z - 230) / 90);
}

static double smooth_lens(double x, double z) {
    return 1800 + 0.6 * z + 100 * exp(-pow(lens_radius(x, z), 2));
}

static double sharp_lens(double x, double z) {
    return 1800 + 0.6 * z + (lens_radius(x, z) < 1 ? -500 : 0);
}

static double fast_lens(double x, double z) {
    return 1800 + 0.6 * z + (lens_radius(x, z) < 1 ? 400 : 0);
}

/* One node of the model is slow, and lies between those of the first cells. */
static double small_body(double x, double z) {
    return x == 500 && z == 480 ? 1800 : 2200;
}

static double layers(double x, double z) {
    (void)x;
    return 1600 + 500 * floor(z / 130);
}

static tlrs_velocity model_of(double (*speed)(double x, double z), int64_t nx, int64_t ny) {
    const tlrs_lattice grid = {{nx, ny, 26}, {0, 0, 0}, {STEP, STEP, STEP}};
    float *values = test_alloc(nx * ny * 26, sizeof *values);
    for (int64_t i = 0; i < nx * ny * 26; i++) {
        const int64_t ix = i / 26 / ny, iy = i / 26 % ny;
        values[i] = (float)(speed(STEP * (double)ix, STEP * (double)(i % 26)) + (double)iy);
    }
    return (tlrs_velocity){.model = {grid, values}};
}

static tlrs_points grid_of(const char *text) {
    tlrs_points points = {0};
    ASSERT_OK(tlrs_grid_parse(&pool, "grid", text, &points.grid, &err));
    points.count = tlrs_grid_size(&points.grid);
    return points;
}

static tlrs_points scattered(int64_t count) {
    tlrs_points points = {.count = count, .xyz = test_alloc(3 * count, sizeof(double))};
    for (int64_t i = 0; i < count; i++) {
        points.xyz[3 * i] = 400 + 300 * test_random();
        points.xyz[3 * i + 2] = 380 + 100 * test_random();
    }
    return points;
}

static tlrs_span span_of(const tlrs_points *points, int64_t first, int64_t count) {
    first = tlrs_min(first, points->count);
    return (tlrs_span){first, tlrs_min(count, points->count - first)};
}

/* Goes through the points as a job does, with a batch for each rank in a round, and checks every
 * `every`th. Gives the solves of all ranks, less the one with which sweeps start. */
static int64_t solves_for(tlrs_velocity velocity, tlrs_points points, int64_t rows, int64_t every,
                          double nodes) {
    enum { WIDTH = 12 };
    const int64_t period = WIDTH * context.ranks.size;
    tlrs_stations stations = layout_grid(21, 40, rows, 40);
    for (int64_t i = 0; i < stations.count; i++) stations.xyz[3 * i + 2] = 7.0 * (double)(i % 5);
    tlrs_traveltimes times = {&velocity, &stations, &points, .threads = 1};
    double *shared = test_alloc(stations.count, sizeof *shared),
           *own = test_alloc(stations.count, sizeof *own), xyz[3], worst = 0;
    ASSERT_OK(tlrs_traveltimes_fit(&pool, &times, test_device(), 0, (double[]){1e9, 1e9}, &err));
    const int64_t first_solves = tlrs_traveltimes_solves(&times);
    const double bytes =
        fmin(tlrs_traveltimes_tree_bytes(&times),
             (nodes + context.ranks.rank) * tlrs_traveltime_tree_node_bytes(&stations));
    if (bytes > 0) ASSERT_OK(tlrs_traveltimes_add_tree(&pool, &times, bytes, WIDTH, &err));
    for (int64_t first = 0; first < points.count; first += period) {
        const int64_t start = first + WIDTH * context.ranks.rank;
        const tlrs_point_rounds rounds = {span_of(&points, first, 2 * period),
                                          span_of(&points, start, WIDTH),
                                          span_of(&points, start + period, WIDTH)};
        ASSERT_OK(tlrs_traveltimes_share(&times, &context.ranks, rounds, &err));
        for (int64_t point = start; point < start + rounds.batch.count; point++) {
            const int64_t lone = times.lone_solves;
            if (tlrs_traveltimes_of(&times, point, 0, shared, &err) != TLRS_OK) ck_abort();
            if (point % every != 0 || times.lone_solves > lone) continue;
            tlrs_points_at(&points, point, xyz);
            ASSERT_OK(tlrs_velocity_traveltimes(&velocity, xyz, &stations, own, &err));
            for (int64_t i = 0; i < stations.count; i++)
                if (!(fabs(shared[i] - own[i]) <= worst)) worst = fabs(shared[i] - own[i]);
        }
    }
    ck_assert_double_lt(worst, PROMISED);
    ck_assert_int_eq(times.workers > 0, velocity.model.grid.count[1] > 1);
    if (times.workers > 0) ck_assert_int_eq(times.lone_solves + times.solver.marched, first_solves);
    double solves = (double)(tlrs_traveltimes_solves(&times) - first_solves);
    if (times.tables) return (int64_t)solves;
    tlrs_ranks_sum(&context.ranks, &solves, 1);
    return (int64_t)solves;
}

START_TEST(a_smooth_model_takes_few_solves) {
    const tlrs_points points = _i ? scattered(3000) : grid_of("100:700:10,0,0:480:10");
    ck_assert_int_lt(solves_for(model_of(smooth_lens, 41, 1), points, 1, 7, 1e6), points.count / 5);
}
END_TEST

START_TEST(a_volume_takes_few_solves) {
    const tlrs_points points = grid_of("300:500:10,0:80:5,380:480:5");
    ck_assert_int_lt(solves_for(model_of(smooth_lens, 41, 5), points, 3, 199, 1e6),
                     points.count / 20);
}
END_TEST

START_TEST(a_sharp_lens_is_met_with_no_more_solves_than_points) {
    const tlrs_points points = grid_of("200:600:10,0,20:420:10");
    ck_assert_int_le(solves_for(model_of(sharp_lens, 41, 1), points, 1, 1, 1e6), points.count);
}
END_TEST

START_TEST(points_in_a_sharp_volume_are_swept_once_each) {
    const tlrs_points points = grid_of("200:360:20,10:70:20,120:240:20");
    ck_assert_int_le(solves_for(model_of(fast_lens, 41, 5), points, 3, 23, _i ? 0.5 : 1e6),
                     points.count);
}
END_TEST

START_TEST(a_body_between_the_nodes_is_found) {
    solves_for(model_of(small_body, 41, 1), grid_of("0:800:20,0,160:480:20"), 1, 1, 1e6);
}
END_TEST

START_TEST(a_small_tree_forgets_the_depths_that_are_done) {
    const tlrs_velocity velocity = model_of(smooth_lens, 41, 1);
    const tlrs_points points = grid_of("100:700:10,0,0:480:5");
    const int64_t ample = solves_for(velocity, points, 1, 1000, 1e6);
    ck_assert_int_eq(solves_for(velocity, points, 1, 13, 0.9 * (double)ample), ample);
}
END_TEST

START_TEST(without_memory_each_point_is_solved_alone) {
    const tlrs_points points = grid_of("100:700:50,0,100:400:50");
    ck_assert_int_eq(solves_for(model_of(smooth_lens, 41, 1), points, 1, 1, 20), points.count);
}
END_TEST

START_TEST(a_few_points_cost_a_solve_each) {
    ck_assert_int_eq(solves_for(model_of(sharp_lens, 41, 1), scattered(60), 1, 1, 1e6), 60);
}
END_TEST

START_TEST(a_profile_takes_one_solve_for_each_depth) {
    const tlrs_points points = grid_of("0:805:115,-100:100:50,0:480:30");
    ck_assert_int_eq(solves_for(model_of(layers, 1, 1), points, 3, 3, 1e6), 17);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("traveltime_tree");
    TCase *cases = test_case(suite, "traveltime_tree");
    tcase_add_loop_test(cases, a_smooth_model_takes_few_solves, 0, 2);
    tcase_add_test(cases, a_volume_takes_few_solves);
    tcase_add_test(cases, a_sharp_lens_is_met_with_no_more_solves_than_points);
    tcase_add_loop_test(cases, points_in_a_sharp_volume_are_swept_once_each, 0, 2);
    tcase_add_test(cases, a_body_between_the_nodes_is_found);
    tcase_add_test(cases, a_small_tree_forgets_the_depths_that_are_done);
    tcase_add_test(cases, without_memory_each_point_is_solved_alone);
    tcase_add_test(cases, a_few_points_cost_a_solve_each);
    tcase_add_test(cases, a_profile_takes_one_solve_for_each_depth);
    return suite;
}
