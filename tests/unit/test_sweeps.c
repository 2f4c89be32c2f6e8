/* Fast sweeping on the test's device, against the marching. */
#include "core/neighbours.h"
#include "support/devices.h"
#include "support/harness.h"
#include "support/layouts.h"
#include "survey/eikonal_batch.h"

#include <string.h>

enum { SOURCES = 21 }; /* The last team is not full. */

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

START_TEST(a_section_or_long_cells_are_left_to_the_marching) {
    const tlrs_lattice grids[] = {{{9, 1, 9}, {0, 0, 0}, {40, 40, 40}},
                                  {{9, 9, 9}, {0, 0, 0}, {40, 40, 4}}};
    const tlrs_velocity_grid model = {grids[_i], NULL};
    const tlrs_stations stations = uneven_stations();
    const tlrs_eikonal_batch batch = {&model, &stations, .threads = 1};
    ck_assert_double_infinite(tlrs_eikonal_batch_bytes(&batch, 1));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("sweeps");
    TCase *cases = test_case(suite, "sweeps");
    tcase_add_loop_test(cases, sweeps_agree_with_the_marching, 0, 5);
    tcase_add_test(cases, a_result_does_not_depend_on_the_team);
    tcase_add_test(cases, the_planned_bytes_are_those_taken);
    tcase_add_loop_test(cases, a_section_or_long_cells_are_left_to_the_marching, 0, 2);
    return suite;
}
