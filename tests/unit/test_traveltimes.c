#include "support/harness.h"
#include "support/input_files.h"
#include "support/layouts.h"
#include "survey/velocity.h"

#include <math.h>
#include <string.h>

static const double HALF_SAMPLE = 0.5e-3; /* of the finest sampling in common use */
static double gradient[3];

static double graded(const double xyz[3]) {
    return 1600 + gradient[0] * xyz[0] + gradient[1] * xyz[1] + gradient[2] * xyz[2];
}

static double separation(const double a[3], const double b[3]) {
    return hypot(hypot(a[0] - b[0], a[1] - b[1]), a[2] - b[2]);
}

static double graded_time(const double a[3], const double b[3]) {
    double slope = separation(gradient, (double[3]){0});
    return acosh(1 + pow(slope * separation(a, b), 2) / (2 * graded(a) * graded(b))) / slope;
}

static tlrs_grid grid_of(const char *text) {
    tlrs_grid grid;
    ASSERT_OK(tlrs_grid_parse(&pool, "grid", text, &grid, &err));
    return grid;
}

static double *times_in(const tlrs_grid *grid, double (*speed)(const double[3]),
                        const double source[3], const tlrs_stations *stations) {
    tlrs_velocity velocity;
    double *times = test_alloc(stations->count, sizeof *times);
    ASSERT_OK(tlrs_velocity_open(&pool, input_model(grid, speed), &velocity, &err));
    ASSERT_OK(tlrs_velocity_traveltimes(&velocity, source, stations, times, &err));
    return times;
}

static const struct {
    const char *grid;
    int rows; /* of stations */
    double gradient[3], source[3];
} models[] = {
    {"0:2000:10,0,0:1500:10", 1, {0, 0, 0.8}, {1000, 0, 900}},
    {"0:2000:25,0,0:1500:5", 1, {0.2, 0, 0.8}, {313.7, 0, 871.3}},
    {"0:2000:20,0,0:1500:20", 1, {0.1, 0, 1.2}, {50, 0, 33}}, /* diving waves */
    {"0:2000:40,0:1200:40,0:1200:40", 9, {0.2, -0.15, 0.8}, {713, 488, 871}},
    {"0:2000:2000,0:1200:1200,0:1200:1200", 9, {0, 0, 0.8}, {1990, 20, 700}}, /* corners only */
    {"0:2000:40,0,0:1200:40", 9, {0.2, 0, 0.8}, {713, 488, 871}}, /* a section under an area */
    {"0,0,0:1500:10", 1, {0, 0, 0.8}, {400, 0, 905}},             /* a profile */
};

START_TEST(a_constant_gradient_is_met_within_half_a_sample) {
    memcpy(gradient, models[_i].gradient, sizeof gradient);
    tlrs_grid grid = grid_of(models[_i].grid);
    if (_i == 1) grid.axis[0][7] += 11;
    tlrs_stations stations = layout_grid(55, 37, models[_i].rows, 147);
    double *times = times_in(&grid, graded, models[_i].source, &stations), worst = 0;
    for (int64_t i = 0; i < stations.count; i++)
        worst = fmax(worst, fabs(times[i] - graded_time(models[_i].source, stations.xyz + 3 * i)));
    ck_assert_double_lt(worst, HALF_SAMPLE);
}
END_TEST

/* Rays that leave level with the source run between two rows of nodes for a long way. */
START_TEST(times_do_not_jitter_as_the_source_crosses_a_cell) {
    memcpy(gradient, (double[]){0.1, 0, 0.6}, sizeof gradient);
    tlrs_grid grid = grid_of(_i < 8 ? "0:2000:20,0,0:1200:20" : "0,0,0:1200:20");
    tlrs_stations stations = layout_grid(55, 37, 1, 0);
    gradient[0] *= _i < 8;
    const double source[] = {_i < 8 ? 200 : 209, 0, 100 + 2.5 * _i},
                 *times = times_in(&grid, graded, source, &stations);
    for (int64_t i = 0; i < stations.count; i++)
        ck_assert_double_eq_tol(times[i], graded_time(source, stations.xyz + 3 * i), 5e-5);
}
END_TEST

START_TEST(a_uniform_model_is_exact) {
    memset(gradient, 0, sizeof gradient);
    tlrs_grid grid = grid_of("0:500:10,0:300:10,0:200:4");
    tlrs_stations stations = layout_grid(14, 37, 7, 47);
    double source[] = {123.4, 77.7, 151.1}, *times = times_in(&grid, graded, source, &stations);
    for (int64_t i = 0; i < stations.count; i++)
        ck_assert_double_eq_tol(times[i], separation(source, stations.xyz + 3 * i) / 1600, 1e-6);
}
END_TEST

static double salt_below(const double xyz[3]) {
    return xyz[2] < 402.5 ? 1500 : 4500;
}

/* The interface is known to half a cell, which is worth 1.6 ms down and up again. */
START_TEST(a_sharp_contrast_gives_the_head_wave) {
    tlrs_grid grid = grid_of("0:3000:5,0,0:600:5");
    tlrs_stations stations = layout_grid(31, 100, 1, 0);
    double *times = times_in(&grid, salt_below, (double[]){0, 0, 200}, &stations);
    for (int i = 0; i < 31; i++) {
        double head = 100.0 * i / 4500 + (402.5 + 202.5) * sqrt(8.0 / 9) / 1500;
        ck_assert_double_eq_tol(times[i], fmin(head, hypot(100.0 * i, 200) / 1500), 3.2e-3);
    }
}
END_TEST

static double rubble(const double xyz[3]) {
    (void)xyz;
    return test_random() > 0 ? 340 : 6000;
}

START_TEST(a_rough_model_stays_between_its_extremes) {
    tlrs_grid grid = grid_of(_i ? "0:1000:20,0:100:20,0:200:2" : "0:1000:10,0,0:500:10");
    tlrs_stations stations = layout_grid(27, 37, 1, 0);
    double source[] = {503, 0, 187}, *times = times_in(&grid, rubble, source, &stations);
    for (int64_t i = 0; i < stations.count; i++) {
        double distance = separation(source, stations.xyz + 3 * i);
        ck_assert(times[i] > distance / 6000 && times[i] < distance / 340);
    }
}
END_TEST

START_TEST(places_outside_the_model_are_refused) {
    tlrs_grid grid = grid_of("0:100:10,0,0:100:10");
    tlrs_velocity velocity;
    ASSERT_OK(tlrs_velocity_open(&pool, input_model(&grid, salt_below), &velocity, &err));
    tlrs_points places = {.name = "--grid", .grid = grid_of("0:100:50,30,0:100:50")};
    ASSERT_OK(tlrs_velocity_check_covers(&velocity, &places, "point", &err));
    places.grid = grid_of("0:100:50,0,1:101:50");
    ck_assert_int_eq(tlrs_velocity_check_covers(&velocity, &places, "point", &err), TLRS_EDATA);
    ck_assert_ptr_nonnull(strstr(err.text, "z runs from 0 to 100 m"));
}
END_TEST

/* By Huygens' principle, from a wide patch of the level; the search closes in on the best point. */
static double graded_plane_time(const tlrs_plane *plane, const double station[3]) {
    double best[] = {station[0], station[1], plane->origin[2]}, least = INFINITY;
    for (int halving = 0; halving < 14; halving++) {
        const double step = ldexp(200, -halving), middle[] = {best[0], best[1]};
        for (int i = -3; i <= 3; i++)
            for (int j = -3; j <= 3; j++) {
                const double at[] = {middle[0] + i * step, middle[1] + j * step, best[2]};
                const double time = plane->slowness[0] * (at[0] - plane->origin[0]) +
                                    plane->slowness[1] * (at[1] - plane->origin[1]) +
                                    graded_time(at, station);
                if (time < least) least = time, memcpy(best, at, sizeof at);
            }
    }
    return least;
}

static double *plane_times_in(const char *nodes, double (*speed)(const double[3]),
                              const tlrs_plane *plane, const tlrs_stations *stations,
                              double *grazing) {
    const tlrs_grid grid = grid_of(nodes);
    tlrs_velocity velocity;
    double *times = test_alloc(stations->count, sizeof *times);
    ASSERT_OK(tlrs_velocity_open(&pool, input_model(&grid, speed), &velocity, &err));
    ASSERT_OK(tlrs_velocity_plane_traveltimes(&velocity, plane, stations, times, grazing, &err));
    return times;
}

static const struct {
    const char *grid;
    int rows;
    double gradient[3], slowness[2];
} rising[] = {
    {"-1000:2000:20,0,0:1000:20", 1, {0.3, 0, 0.8}, {2e-4, 0}},
    {"-1000:2000:25,0,0:1000:5", 1, {0.3, 0, 0.8}, {-2e-4, 0}},
    {"-1000:2000:50,-800:1400:50,0:1000:50", 5, {0.2, -0.25, 0.8}, {-1e-4, 1.5e-4}},
    {"-1000:2000:40,0,0:1000:40", 5, {0.3, 0, 0.8}, {1e-4, -2e-4}}, /* a section under an area */
    {"0:900:20,0,0:1000:20", 1, {0, 0, 0.8}, {3e-4, 0}}, /* rays enter through the model's side */
    {"0,0,0:1000:10", 5, {0, 0, 0.8}, {2e-4, 2e-4}},
    {"-1000:2000:20,0,0", 1, {0.3, 0, 0}, {2e-4, 0}},
};

START_TEST(a_plane_wave_in_a_gradient_is_met_within_half_a_sample) {
    memcpy(gradient, rising[_i].gradient, sizeof gradient);
    const tlrs_plane plane = {{450, 100, 811}, {rising[_i].slowness[0], rising[_i].slowness[1]}};
    tlrs_stations stations = layout_grid(13, 73, rising[_i].rows, 147);
    for (int64_t i = 0; i < stations.count; i++) stations.xyz[3 * i + 2] = 17.0 * (double)(i % 4);
    double grazing, *times = plane_times_in(rising[_i].grid, graded, &plane, &stations, &grazing);
    for (int64_t i = 0; i < stations.count; i++)
        ck_assert_double_eq_tol(times[i], graded_plane_time(&plane, stations.xyz + 3 * i),
                                HALF_SAMPLE);
    ck_assert_double_eq(grazing, 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("traveltimes");
    TCase *cases = test_case(suite, "traveltimes");
    tcase_add_loop_test(cases, a_constant_gradient_is_met_within_half_a_sample, 0,
                        sizeof models / sizeof *models);
    tcase_add_loop_test(cases, a_plane_wave_in_a_gradient_is_met_within_half_a_sample, 0,
                        sizeof rising / sizeof *rising);
    tcase_add_loop_test(cases, times_do_not_jitter_as_the_source_crosses_a_cell, 0, 9);
    tcase_add_test(cases, a_uniform_model_is_exact);
    tcase_add_test(cases, a_sharp_contrast_gives_the_head_wave);
    tcase_add_loop_test(cases, a_rough_model_stays_between_its_extremes, 0, 2);
    tcase_add_test(cases, places_outside_the_model_are_refused);
    return suite;
}
