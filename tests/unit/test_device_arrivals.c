/* Arrivals whose traveltimes a device interpolates, against those that the host makes. */
#include "support/devices.h"
#include "support/harness.h"
#include "support/layouts.h"
#include "survey/direct_arrival.h"

#include <complex.h>
#include <stdlib.h>

enum { WIDTH = 40, FIRST_TRACE = 3, TRACES = 20, NODES = 21 };
static const double DT = 0.004, OFFSET = 0.05, STEP = 25;

static tlrs_arrivals *direct;
static tlrs_device_times times;
static tlrs_arrival *on_host;

/* The arrivals are opened for a constant velocity, which then gives way to a smooth model. */
static tlrs_traveltimes *open_arrivals(const char *grid, bool in_model, double nodes) {
    static tlrs_velocity velocity;
    const tlrs_arrival_survey survey = {"R.tlr", layout_grid(6, 80, 5, 80), {DT, 512, 256}, 3, 0};
    const tlrs_arrival_options options = {.grid = grid,
                                          .velocity = "2400",
                                          .wavelet = "ricker:5",
                                          .aperture_taper = 100,
                                          .order = TLRS_IN_SEGMENTS};
    tlrs_device *device = test_device();
    ASSERT_OK(tlrs_arrivals_open(&pool, &context, &options, &survey, &direct, &err));
    tlrs_traveltimes *source = tlrs_arrivals_traveltimes(direct);
    float *speed = test_alloc((int64_t)NODES * NODES * NODES, sizeof *speed);
    for (int x = 0, i = 0; x < NODES; x++)
        for (int rest = 0; rest < NODES * NODES; rest++)
            speed[i++] =
                (float)(1800 + 4 * x + 15 * (rest % NODES) + 60 * sin(0.3 * (rest % NODES)));
    velocity = (tlrs_velocity){.model = {{{NODES, NODES, NODES}, {0}, {STEP, STEP, STEP}}, speed}};
    if (in_model) source->velocity = &velocity;
    ASSERT_OK(tlrs_traveltimes_fit(&pool, source, device, 0, (double[]){1e9, 1e9}, &err));
    const double bytes = nodes * tlrs_traveltime_tree_node_bytes(source->stations);
    if (in_model) ASSERT_OK(tlrs_traveltimes_add_tree(&pool, source, bytes, WIDTH, &err));
    const int64_t signals = (int64_t)TRACES * WIDTH;
    float *tables =
        test_upload(device, test_random_floats(3 * signals), 3 * signals, sizeof *tables);
    times = (tlrs_device_times){.device = device,
                                .work = {.traces = {FIRST_TRACE, TRACES},
                                         .width = WIDTH,
                                         .window_offset = OFFSET,
                                         .delay = tables,
                                         .amplitude = tables + signals,
                                         .edge = tables + 2 * signals}};
    ASSERT_OK(tlrs_arrivals_on_device(&pool, direct, &times, &err));
    ASSERT_OK(tlrs_arrivals_alloc(&pool, direct, WIDTH, &on_host, &err));
    return source;
}

static void keep_worst(double *worst, double found, double wanted) {
    if (!(fabs(found - wanted) <= *worst)) *worst = fabs(found - wanted);
}

/* Stages the points in two pieces, as an idle task would. Times are compared in seconds. */
static void check_batch(const int64_t *points, int64_t count) {
    static float tables[3][TRACES][WIDTH];
    tlrs_arrival arrivals[WIDTH];
    double worst = 0;
    ASSERT_OK(tlrs_device_times_stage(&times, points, (tlrs_span){0, count / 2}, &err));
    ASSERT_OK(
        tlrs_device_times_stage(&times, points, (tlrs_span){count / 2, count - count / 2}, &err));
    ASSERT_OK(tlrs_arrivals_take_from_device(direct, &times, points, count, arrivals, &err));
    ASSERT_OK(tlrs_arrivals_prepare(direct, points, count, on_host, &err));
    tlrs_device_transfer(times.device, tables, times.work.delay, sizeof tables);
    for (int64_t c = 0; c < WIDTH; c++)
        for (int64_t i = 0; i < TRACES; i++) {
            const double time = c < count ? on_host[c].traveltime[FIRST_TRACE + i] : 0;
            keep_worst(&worst, tables[0][i][c] * DT, time);
            keep_worst(&worst, tables[1][i][c],
                       c < count ? on_host[c].amplitude[FIRST_TRACE + i] : 0);
            keep_worst(&worst, tables[2][i][c] * DT, time - OFFSET);
        }
    for (int64_t c = 0; c < count; c++) {
        keep_worst(&worst, arrivals[c].scale / on_host[c].scale, 1);
        keep_worst(&worst, arrivals[c].latest, on_host[c].latest);
        for (int64_t i = 0; i < times.work.probe_count; i += 3) /* Every station is a probe. */
            keep_worst(&worst, times.probed[c * times.work.probe_count + i],
                       on_host[c].traveltime[i / 3]);
        if (labs(arrivals[c].samples.first - on_host[c].samples.first) > 1 ||
            labs(arrivals[c].samples.count - on_host[c].samples.count) > 1)
            worst = INFINITY;
    }
    ck_assert_double_lt(worst, 1e-6);
}

/* Goes through the segments as a job does. */
static void check_all(tlrs_traveltimes *source) {
    const tlrs_points *grid = source->points;
    const int64_t segments = tlrs_segment_count(grid);
    for (tlrs_span batch = {0, tlrs_min(WIDTH, segments)}, next; batch.count > 0; batch = next) {
        next.first = batch.first + batch.count;
        next.count = tlrs_min(WIDTH, segments - next.first);
        const tlrs_point_rounds rounds = {{batch.first, batch.count + next.count}, batch, next};
        ASSERT_OK(tlrs_traveltimes_share(source, &context.ranks, rounds, &err));
        for (int64_t step = 0; step < tlrs_segment_length(grid, batch.first); step++) {
            int64_t points[WIDTH], count = 0;
            for (int64_t segment = batch.first; segment < next.first; segment++)
                if (step < tlrs_segment_length(grid, segment))
                    points[count++] = tlrs_points_before(grid, segment) + step;
            check_batch(points, count);
        }
    }
}

/* Some points stand on stations. */
START_TEST(a_constant_velocity_sends_no_rows) {
    check_all(open_arrivals("0:400:80,0:320:40,0:300:100", false, 0));
    ck_assert_int_eq(times.rows_sent, 0);
}
END_TEST

START_TEST(a_volume_reuses_its_nodes) {
    tlrs_traveltimes *source = open_arrivals("100:290:10,100:260:10,200:450:10", true, 1e4);
    check_all(source);
    ck_assert_int_lt(times.rows_sent, source->points->count / 8);
}
END_TEST

START_TEST(the_device_forgets_with_the_tree) {
    tlrs_traveltimes *source = open_arrivals("100:200:10,100:200:10,20:480:5", true, 400);
    check_all(source);
    ck_assert_int_gt(source->tree->forgotten, 0);
    ck_assert_int_lt(times.rows_sent, source->points->count / 2);
}
END_TEST

START_TEST(points_without_room_for_their_nodes_send_their_own_rows) {
    tlrs_traveltimes *source = open_arrivals("0:400:20,0:320:20,20:480:20", true, 1e4);
    int64_t points[WIDTH];
    ASSERT_OK(tlrs_traveltime_tree_grow(source->tree, &context.ranks,
                                        (tlrs_span){0, source->points->count}, &err));
    for (int64_t c = 0, point = 0; c < WIDTH; point = (point + 1237) % source->points->count)
        if (tlrs_traveltime_tree_serves(source->tree, point)) points[c++] = point;
    check_batch(points, WIDTH);
    ck_assert_int_gt(times.rows_sent, times.most_staged - TLRS_STENCIL_NODES);
    ck_assert_int_le(times.rows_sent, times.most_staged);
}
END_TEST

/* Column 0 must ignore its x, and column 1 its y. */
START_TEST(a_shift_is_a_phase_for_each_trace) {
    enum { SLICES = 7, COLUMNS = 11, SIGNALS = TRACES * COLUMNS, SIZE = 2 * SLICES * SIGNALS };
    tlrs_device *device = test_device();
    float *x = test_random_floats(SIZE), *y = test_random_floats(SIZE),
          *a = test_random_floats(COLUMNS), *b = test_random_floats(COLUMNS),
          *before = test_random_floats(SIGNALS), *now = test_random_floats(SIGNALS),
          frequency[SLICES] = {0, 0.3F, 1, 2.5F, 3, 4, 7};
    a[0] = b[1] = 0;
    x[0] = y[1] = NAN;
    const tlrs_time_shift shift = {SLICES,
                                   TRACES,
                                   COLUMNS,
                                   test_upload(device, frequency, SLICES, sizeof *x),
                                   test_upload(device, before, SIGNALS, sizeof *x),
                                   test_upload(device, now, SIGNALS, sizeof *x),
                                   test_upload(device, a, COLUMNS, sizeof *x),
                                   test_upload(device, b, COLUMNS, sizeof *x),
                                   test_upload(device, x, SIZE, sizeof *x),
                                   test_upload(device, y, SIZE, sizeof *x)};
    device->ops->shift_times(device, &shift);
    const float *found = test_download(device, shift.y, SIZE, sizeof *found);
    double worst = 0;
    x[0] = y[1] = 0;
    for (int slice = 0; slice < SLICES; slice++)
        for (int signal = 0; signal < SIGNALS; signal++) {
            const int re = 2 * slice * SIGNALS + signal, im = re + SIGNALS, c = signal % COLUMNS,
                      entry = c * TRACES + signal / COLUMNS;
            const double complex wanted =
                (a[c] * (x[re] + I * x[im]) + b[c] * (y[re] + I * y[im])) *
                cexp(2 * M_PI * I * frequency[slice] * ((double)now[entry] - before[entry]));
            keep_worst(&worst, cabs(found[re] + I * found[im] - wanted), 0);
        }
    ck_assert_double_lt(worst, 2e-5);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("device_arrivals");
    TCase *cases = test_case(suite, "device_arrivals");
    tcase_add_test(cases, a_constant_velocity_sends_no_rows);
    tcase_add_test(cases, a_volume_reuses_its_nodes);
    tcase_add_test(cases, the_device_forgets_with_the_tree);
    tcase_add_test(cases, points_without_room_for_their_nodes_send_their_own_rows);
    tcase_add_test(cases, a_shift_is_a_phase_for_each_trace);
    return suite;
}
