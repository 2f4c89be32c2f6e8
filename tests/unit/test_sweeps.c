/* Fast sweeping on the test's device, against the marching. */
#include "core/neighbours.h"
#include "support/devices.h"
#include "support/harness.h"
#include "support/layouts.h"
#include "survey/traveltimes.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { SOURCES = 11 }; /* The last team is not full. */

static double gradient(const double xyz[3]) {
    return 1800 + 1.5 * xyz[2] + 0.9 * xyz[0] - 0.3 * xyz[1];
}

static double sharp_lens(const double xyz[3]) {
    const double radius = hypot(hypot(xyz[0] - 170, xyz[1] - 150) / 110, (xyz[2] - 120) / 45);
    return (2000 + 0.8 * xyz[2]) * (radius < 1 ? 1.2 : 1);
}

/* The stations in the middle are reached long after those at the corners. */
static double slow_hollow(const double xyz[3]) {
    return hypot(hypot(xyz[0] - 160, xyz[1] - 160), xyz[2]) < 70 ? 300 : 2500;
}

static tlrs_velocity_grid model_of(double (*speed)(const double xyz[3]), tlrs_lattice grid) {
    float *values = test_alloc(grid.count[0] * grid.count[1] * grid.count[2], sizeof *values);
    for (int64_t i = 0, node = 0; i < grid.count[0]; i++)
        for (int64_t j = 0; j < grid.count[1]; j++)
            for (int64_t k = 0; k < grid.count[2]; k++)
                values[node++] = (float)speed((double[]){
                    grid.step[0] * (double)i, grid.step[1] * (double)j, grid.step[2] * (double)k});
    return (tlrs_velocity_grid){grid, values};
}

static const tlrs_lattice BOX = {{29, 21, 23}, {0, 0, 0}, {12, 17, 10}};

/* The first two lie on the model's first and last nodes. */
static tlrs_eikonal_source *sources_in(const tlrs_lattice *grid) {
    tlrs_eikonal_source *sources = test_alloc(SOURCES, sizeof *sources);
    for (int i = 0; i < SOURCES; i++)
        for (int axis = 0; axis < 3; axis++)
            sources[i].xyz[axis] =
                (i < 2 ? i : 0.5 + test_random() * (axis == 2 && i % 2 ? 0.02 : 0.5)) *
                (double)(grid->count[axis] - 1) * grid->step[axis];
    return sources;
}

static tlrs_stations uneven_stations(void) {
    tlrs_stations stations = layout_grid(9, 40, 9, 40);
    for (int64_t i = 0; i < stations.count; i++) stations.xyz[3 * i + 2] = 7.0 * (double)(i % 4);
    return stations;
}

/* Gives [source][station]. Without workers it marches. */
static float *solve(const tlrs_velocity_grid *model, tlrs_eikonal_source *sources, int64_t count,
                    int64_t workers) {
    const tlrs_stations stations = uneven_stations();
    tlrs_eikonal_batch batch = {model, &stations, .threads = 1};
    float *mean_slowness = test_alloc(count * stations.count, sizeof *mean_slowness);
    for (int64_t i = 0; i < count; i++)
        sources[i].mean_slowness = mean_slowness + i * stations.count;
    if (workers) ASSERT_OK(tlrs_eikonal_batch_use(&pool, &batch, test_device(), workers, &err));
    ASSERT_OK(tlrs_eikonal_batch_solve(&batch, sources, count, &err));
    ck_assert_int_eq(batch.marched, workers ? 0 : count);
    return mean_slowness;
}

START_TEST(sweeps_agree_with_the_marching) {
    /* A GPU takes a level in patches, of which the last two grids have several. */
    const struct {
        double (*speed)(const double xyz[3]);
        tlrs_lattice grid;
        double seconds;
    } cases[] = {{gradient, BOX, 2e-5},
                 {sharp_lens, BOX, 1e-4},
                 {slow_hollow, BOX, 5e-4},
                 {gradient, {{9, 171, 5}, {0, 0, 0}, {40, 7, 20}}, 1e-4},
                 {gradient, {{9, 9, 150}, {0, 0, 0}, {40, 40, 7}}, 1e-4}};
    const tlrs_stations stations = uneven_stations();
    const tlrs_velocity_grid model = model_of(cases[_i].speed, cases[_i].grid);
    tlrs_eikonal_source *sources = sources_in(&model.grid);
    const float *marched = solve(&model, sources, SOURCES, 0),
                *swept = solve(&model, sources, SOURCES, 2);
    double worst = 0;
    for (int64_t i = 0; i < SOURCES * stations.count; i++) {
        const double miss =
            fabsf(swept[i] - marched[i]) *
            tlrs_distance(sources[i / stations.count].xyz, stations.xyz + 3 * (i % stations.count));
        if (!(miss <= worst)) worst = miss;
    }
    ck_assert_msg(worst < cases[_i].seconds, "they differ by %g s", worst);
}
END_TEST

/* A resumed job forms other teams, and must get the same bits. */
START_TEST(a_result_does_not_depend_on_the_team) {
    const tlrs_velocity_grid model = model_of(sharp_lens, BOX);
    tlrs_eikonal_source *sources = sources_in(&model.grid);
    const float *together = solve(&model, sources, SOURCES, 1),
                *alone = solve(&model, sources, SOURCES, SOURCES);
    ck_assert_mem_eq(together, alone, SOURCES * uneven_stations().count * sizeof *alone);
}
END_TEST

START_TEST(the_planned_bytes_are_those_taken) {
    const tlrs_velocity_grid model = model_of(gradient, BOX);
    const tlrs_stations stations = uneven_stations();
    tlrs_eikonal_batch batch = {&model, &stations, .threads = 1};
    tlrs_device *device = test_device();
    tlrs_usage usage = {0};
    tlrs_pool counting = {.count = &usage};
    ASSERT_OK(
        tlrs_pool_finish(&counting, tlrs_eikonal_batch_use(&counting, &batch, device, 3, &err)));
    ck_assert_ptr_null(batch.device);
    ck_assert_double_eq_tol(usage.peak[device->ops->memory], tlrs_eikonal_batch_bytes(&batch, 3),
                            1e3);
}
END_TEST

START_TEST(sections_long_cells_and_violent_contrasts_are_left_to_the_marching) {
    const struct {
        double (*speed)(const double xyz[3]);
        tlrs_lattice grid;
        tlrs_sweep_verdict verdict;
    } cases[] = {{sharp_lens, BOX, TLRS_SWEEPABLE},
                 {sharp_lens, {{9, 9, 9}, {0, 0, 0}, {40, 40, 40}}, TLRS_TOO_ROUGH},
                 {slow_hollow, BOX, TLRS_TOO_ROUGH},
                 {gradient, {{9, 9, 9}, {0, 0, 0}, {40, 40, 3}}, TLRS_TOO_ROUGH},
                 {gradient, {{9, 1, 9}, {0, 0, 0}, {40, 40, 40}}, TLRS_WRONG_SHAPE}};
    const tlrs_velocity_grid model = model_of(cases[_i].speed, cases[_i].grid);
    ck_assert_int_eq(tlrs_eikonal_sweep_verdict(&model), cases[_i].verdict);
}
END_TEST

/* The largest difference between a job's times at every so many points and their own solves. */
static double worst_miss(tlrs_eikonal_batch *solver, const tlrs_points *points, const double *times,
                         int64_t kept_every, int64_t every) {
    const tlrs_stations *stations = solver->stations;
    const int64_t count = tlrs_ceil_div(points->count, kept_every * every);
    tlrs_eikonal_source *sources = test_alloc(count, sizeof *sources);
    double worst = 0;
    for (int64_t i = 0; i < count; i++) {
        tlrs_points_at(points, i * every * kept_every, sources[i].xyz);
        sources[i].mean_slowness = test_alloc(stations->count, sizeof(float));
    }
    ASSERT_OK(tlrs_eikonal_batch_solve(solver, sources, count, &err));
    for (int64_t i = 0; i < count; i++)
        for (int64_t k = 0; k < stations->count; k++) {
            const double miss = fabs(times[i * every * stations->count + k] -
                                     sources[i].mean_slowness[k] *
                                         tlrs_distance(sources[i].xyz, stations->xyz + 3 * k));
            if (!(miss <= worst)) worst = miss;
        }
    return worst;
}

/* Goes through the points as a job does, and gives the times of every so many. */
static double *job_times(tlrs_traveltimes *times, int64_t every) {
    enum { WIDTH = 128 };
    const int64_t total = times->points->count, stations = times->stations->count;
    double *kept = test_alloc(tlrs_ceil_div(total, every) * stations, sizeof *kept),
           *spare = test_alloc(times->threads * stations, sizeof *spare);
    ASSERT_OK(tlrs_traveltimes_fit(&pool, times, test_device(), 0, (double[]){2e10, 6e10}, &err));
    ASSERT_OK(
        tlrs_traveltimes_add_tree(&pool, times, tlrs_traveltimes_tree_bytes(times), WIDTH, &err));
    for (tlrs_span batch = {0, tlrs_min(WIDTH, total)}, next; batch.count > 0; batch = next) {
        next.first = batch.first + batch.count;
        next.count = tlrs_min(WIDTH, total - next.first);
        const tlrs_point_rounds rounds = {{batch.first, batch.count + next.count}, batch, next};
        ASSERT_OK(tlrs_traveltimes_share(times, &context.ranks, rounds, &err));
#pragma omp parallel for num_threads(times->threads)
        for (int64_t point = batch.first; point < next.first; point++) {
            const int thread = omp_get_thread_num();
            double *time =
                point % every ? spare + thread * stations : kept + point / every * stations;
            if (tlrs_traveltimes_of(times, point, thread, time, &err) != TLRS_OK) abort();
        }
    }
    return kept;
}

/* For the benchmark: the points of TLRS_TEST_GRID under carpet's stations, in TLRS_TEST_MODEL. */
START_TEST(a_whole_volume_keeps_the_promise) {
    enum { KEPT_EVERY = 47, MARCHED = 32 };
    tlrs_stations stations = layout_grid(99, 20, 99, 20);
    tlrs_points points = {0};
    tlrs_velocity velocity;
    for (int64_t i = 0; i < 3 * stations.count; i++) stations.xyz[i] -= i % 3 < 2 ? 980 : 0;
    ASSERT_OK(tlrs_velocity_open(&pool, getenv("TLRS_TEST_MODEL"), &velocity, &err));
    ASSERT_OK(tlrs_grid_parse(&pool, "grid", getenv("TLRS_TEST_GRID"), &points.grid, &err));
    points.count = tlrs_grid_size(&points.grid);
    tlrs_traveltimes times = {&velocity, &stations, &points, .threads = omp_get_max_threads()};
    const double start = tlrs_seconds(), *kept = job_times(&times, KEPT_EVERY);
    printf("%ld points in %.2f s: %ld solves, %ld unsettled, and the tree take %.2f s\n",
           (long)points.count, tlrs_seconds() - start, (long)tlrs_traveltimes_solves(&times),
           (long)times.solver.marched, times.seconds);
    fflush(stdout);
    tlrs_eikonal_batch marching = {&velocity.model, &stations, .threads = times.threads};
    const double swept = worst_miss(&times.solver, &points, kept, KEPT_EVERY, 1),
                 marched = worst_miss(&marching, &points, kept, KEPT_EVERY,
                                      points.count / KEPT_EVERY / MARCHED + 1);
    printf("most ms from a point's own sweeps %.3f, and from its marching %.3f\n", 1e3 * swept,
           1e3 * marched);
    ck_assert_double_lt(fmax(swept, marched), 5e-4);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("sweeps");
    TCase *cases = test_case(suite, "sweeps");
    tcase_add_loop_test(cases, sweeps_agree_with_the_marching, 0, test_wants_gpu() ? 5 : 3);
    tcase_add_test(cases, a_result_does_not_depend_on_the_team);
    tcase_add_test(cases, the_planned_bytes_are_those_taken);
    tcase_add_loop_test(cases, sections_long_cells_and_violent_contrasts_are_left_to_the_marching,
                        0, 5);
    if (getenv("TLRS_TEST_MODEL") && getenv("TLRS_TEST_GRID"))
        tcase_add_test(test_case(suite, "volume"), a_whole_volume_keeps_the_promise);
    return suite;
}
