#include "support/harness.h"
#include "support/input_files.h"
#include "support/layouts.h"
#include "survey/direct_arrival.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double DT = 0.004, PEAK = 20, SPEED = 2400;
static const tlrs_span RECORD = {-40, 296};
static tlrs_arrival_survey survey;
static tlrs_arrival_options options;
static tlrs_arrivals *direct;
static char warning[1024];
static int warning_count;

static void keep_warning(void *state, bool is_warning, const char *text) {
    (void)state;
    warning_count += is_warning;
    snprintf(warning, sizeof warning, "%s", text);
}

static void use_survey(tlrs_stations stations, int dimensions, const char *grid) {
    survey = (tlrs_arrival_survey){"R.tlr", stations, {DT, 512, 256}, dimensions, 0};
    options = (tlrs_arrival_options){.grid = grid, .velocity = "2400", .wavelet = "ricker:20"};
    context.listener.message = keep_warning;
    warning_count = 0;
    warning[0] = 0;
}

static tlrs_status try_all(tlrs_arrival **arrivals) {
    TLRS_TRY(tlrs_arrivals_open(&pool, &context, &options, &survey, &direct, &err));
    const int64_t count = tlrs_arrivals_points(direct)->count;
    int64_t *all = test_alloc(count, sizeof *all);
    for (int64_t i = 0; i < count; i++) all[i] = i;
    TLRS_TRY(tlrs_arrivals_alloc(&pool, direct, count, arrivals, &err));
    return tlrs_arrivals_prepare(direct, all, count, *arrivals, &err);
}

static tlrs_arrival *prepare_all(void) {
    tlrs_arrival *arrivals = NULL;
    ASSERT_OK(try_all(&arrivals));
    return arrivals;
}

static void assert_refused(tlrs_status status, const char *words) {
    tlrs_arrival *arrivals;
    ck_assert_int_eq(try_all(&arrivals), status);
    ck_assert_msg(strstr(err.text, words), "%s", err.text);
}

static void assert_one_warning(const char *words) {
    ck_assert_msg(warning_count == 1 && strstr(warning, words), "%d: %s", warning_count, warning);
}

static float *samples_of(const tlrs_arrival *arrival, tlrs_span times) {
    int64_t count = survey.stations.count, half = count / 2;
    float *out = test_alloc(count * times.count, sizeof *out);
    for (int64_t i = 0; i < count * times.count; i++) out[i] = NAN;
    ASSERT_OK(tlrs_arrivals_samples(direct, arrival, (tlrs_span){0, half}, times, out, &err));
    ASSERT_OK(tlrs_arrivals_samples(direct, arrival, (tlrs_span){half, count - half}, times,
                                    out + half * times.count, &err));
    return out;
}

static double ricker(double time) {
    double square = pow(M_PI * PEAK * time, 2);
    return (1 - 2 * square) * exp(-square);
}

static double ricker_slope(double time) {
    return (ricker(time + 1e-6) - ricker(time - 1e-6)) / 2e-6;
}

/* In 2-D, the derivative convolved with 1 / (2 pi sqrt(t^2 - T^2)), through t = T cosh u. */
static double exact_pressure(double distance, double time) {
    double traveltime = distance / SPEED, sum = 0, step = 4e-3;
    if (survey.dimensions == 3) return ricker_slope(time - traveltime) / (4 * M_PI * distance);
    for (int i = 0; traveltime * cosh(i * step) < time + 0.1; i++)
        sum += (i ? 1 : 0.5) * ricker_slope(time - traveltime * cosh(i * step));
    return sum * step / (2 * M_PI);
}

static double distance_to(const double xyz[3], int64_t station) {
    const double *at = survey.stations.xyz + 3 * station;
    return hypot(hypot(at[0] - xyz[0], at[1] - xyz[1]), at[2] - xyz[2]);
}

/* The pulse table is interpolated, and cut at 1e-4 of its peak. */
static void assert_exact(const tlrs_arrival *arrival, const double xyz[3], double gain) {
    float *samples = samples_of(arrival, RECORD);
    double peak = 0, worst = 0, outside = 0, largest = 0;
    for (int64_t i = 0; i < survey.stations.count * RECORD.count; i++) {
        int64_t n = RECORD.first + i % RECORD.count, inside = n - arrival->samples.first;
        double exact = gain * exact_pressure(distance_to(xyz, i / RECORD.count), (double)n * DT);
        double error = fabs(arrival->scale * samples[i] - exact);
        if (!(error <= worst)) worst = isnan(error) ? INFINITY : error;
        peak = fmax(peak, fabs(exact));
        largest = fmax(largest, fabsf(samples[i]));
        if (inside < 0 || inside >= arrival->samples.count) outside = fmax(outside, fabs(exact));
    }
    ck_assert_double_lt(worst, 3e-4 * peak);
    ck_assert_double_lt(outside, 1e-4 * peak);
    ck_assert(largest > 0.4 && largest < 1.1);
}

START_TEST(made_arrivals_are_the_exact_pressure) {
    use_survey(_i == 2 ? layout_grid(6, 20, 1, 0) : layout_grid(7, 20, 5, 20), _i,
               "13:93:80,0,11:811:800");
    tlrs_arrival *arrivals = prepare_all();
    for (int i = 0; i < 4; i++) {
        double xyz[] = {i % 2 ? 93 : 13, 0, i < 2 ? 11 : 811}; /* depth by depth */
        for (int axis = 0; axis < 3; axis++) ck_assert_double_eq(arrivals[i].xyz[axis], xyz[axis]);
        ck_assert_double_eq_tol(arrivals[i].traveltime[5], distance_to(xyz, 5) / SPEED, 1e-12);
        assert_exact(&arrivals[i], xyz, 1);
    }
    ck_assert_int_eq(warning_count, 0);
    ck_assert((tlrs_arrivals_pulse(direct) != NULL) == (_i == 3));
}
END_TEST

START_TEST(the_compact_form_expands_to_the_pressure) {
    use_survey(layout_grid(7, 20, 5, 20), 3, NULL);
    options.points = input_text("x,y,z\r\n1,2,300\r\n50,40,600\r\n");
    tlrs_arrival *arrivals = prepare_all();
    double distance = distance_to((double[]){50, 40, 600}, 9),
           peak = exact_pressure(distance, distance / SPEED - 0.008);
    for (int n = 40; n < 90; n++) {
        float lag = (float)(n - arrivals[0].traveltime[35 + 9] / DT);
        double value = arrivals[1].scale * arrivals[0].amplitude[35 + 9] *
                       tlrs_pulse_at(*tlrs_arrivals_pulse(direct), lag);
        ck_assert_double_eq_tol(value, exact_pressure(distance, n * DT), 3e-4 * peak);
    }
}
END_TEST

START_TEST(a_point_on_a_station_stays_finite) {
    use_survey(layout_grid(4, 20, _i == 2 ? 1 : 3, 20), _i, "20,0,0");
    float *samples = samples_of(prepare_all(), RECORD);
    double energy[12] = {0};
    for (int64_t i = 0; i < survey.stations.count * RECORD.count; i++)
        energy[i / RECORD.count] += samples[i] * samples[i];
    ck_assert(energy[1] == 0 && energy[0] > 0.1 && energy[0] < 10);
}
END_TEST

static const char *wavelet_file(double dt, double start, double delay, double gain) {
    float trace[200];
    for (int i = 0; i < 200; i++) trace[i] = (float)(gain * ricker(start + i * dt - delay));
    tlrs_stations one = layout_grid(1, 0, 1, 0);
    return input_gather(&one, dt, start, 200, trace, NULL);
}

START_TEST(a_wavelet_file_keeps_its_size_at_any_sampling) {
    use_survey(layout_grid(3, 20, 3, 20), 3, "20,20,500");
    options.wavelet = wavelet_file(_i ? 0.001 : DT, -0.0903, 0, 1e-20);
    assert_exact(prepare_all(), (double[]){20, 20, 500}, 1e-20);
}
END_TEST

START_TEST(other_wavelets_are_refused) {
    use_survey(layout_grid(3, 20, 3, 20), 3, "20,20,500");
    const char *not_zero_phase[] = {wavelet_file(DT, 0, 0.1, 1),
                                    wavelet_file(DT, -0.2, 1.5 * DT, 1),
                                    wavelet_file(DT, -0.2, 0, -1), wavelet_file(DT, 0, 0, 1)};
    for (int i = 0; i < 4; i++) {
        options.wavelet = not_zero_phase[i];
        assert_refused(TLRS_EDATA, "not zero-phase");
    }
    options.wavelet = wavelet_file(DT, -0.2, 0, 0);
    assert_refused(TLRS_EDATA, "is zero");
    options.wavelet = input_gather(&survey.stations, DT, 0, 2, (float[18]){1}, NULL);
    assert_refused(TLRS_EDATA, "holds 9 traces");
    options.wavelet = "ricker:20Hz";
    assert_refused(TLRS_EUSAGE, "must be a number");
    options.wavelet = "ricker:70";
    assert_refused(TLRS_EDATA, "aliased");
    options.wavelet = wavelet_file(DT, -0.2, 0, 1);
    survey.sampling.dt = 0.016;
    assert_refused(TLRS_EDATA, "aliased");
}
END_TEST

/* The Ricker's Hilbert transform, by the principal value. */
static double ricker_envelope(double time) {
    double sum = 0, step = 1e-5;
    for (int i = 0; i < 40000; i++)
        sum += (ricker(time - (i + 0.5) * step) - ricker(time + (i + 0.5) * step)) / (i + 0.5);
    return hypot(ricker(time), sum / M_PI);
}

START_TEST(the_defaults_are_the_wavelets_tenth_points) {
    use_survey(layout_grid(3, 20, 1, 0), 2, "20,0,500");
    prepare_all();
    const tlrs_wavelet *wavelet = tlrs_arrivals_wavelet(direct);
    ck_assert_double_eq_tol(ricker_envelope(tlrs_wavelet_half_length(wavelet)), 0.1, 1e-4);
    ck_assert_double_eq_tol(tlrs_wavelet_top_frequency(wavelet), 2.211 * PEAK, 0.25);
}
END_TEST

/* A 3-D arrival from DEEP, with its traces in random order. */
static const double DEEP[] = {50, 30, 700};
static void use_recording(double start, double time_error, bool with_times) {
    use_survey(layout_grid(7, 20, 5, 20), 3, NULL);
    int64_t *origin;
    tlrs_stations traces = layout_shuffled(&survey.stations, &origin);
    float *samples = test_alloc(traces.count * 200, sizeof *samples), times[35];
    for (int i = 0; i < 35; i++) {
        double distance = distance_to(DEEP, origin[i]);
        times[i] = (float)(distance / SPEED + time_error);
        for (int n = 0; n < 200; n++)
            samples[200 * i + n] = (float)exact_pressure(distance, start + n * DT);
    }
    options = (tlrs_arrival_options){
        .gathers = input_gather(&traces, DT, start, 200, samples, with_times ? times : NULL)};
}

START_TEST(recorded_arrivals_are_matched_moved_and_picked) {
    double starts[] = {0, -0.1, 0.0813};
    use_recording(starts[_i / 2], 0, _i % 2);
    tlrs_arrival *arrival = prepare_all();
    assert_exact(arrival, DEEP, 1);
    for (int i = 0; i < 35; i++)
        ck_assert_double_eq_tol(arrival->traveltime[i], distance_to(DEEP, i) / SPEED, DT / 100);
    ck_assert_int_eq(warning_count, 0);
    ck_assert_int_lt(arrival->samples.count, 40);
}
END_TEST

START_TEST(recordings_that_do_not_fit_are_refused) {
    use_recording(0, -1, true);
    assert_refused(TLRS_EDATA, "/traveltime is -0.7");
    survey.sampling.nfft = 199;
    assert_refused(TLRS_EDATA, "200 samples");
    survey.sampling.dt = 0.002;
    assert_refused(TLRS_EDATA, "has dt");
    survey.stations.xyz[2] = 5;
    assert_refused(TLRS_EDATA, "none of its traces");
    options.velocity = "2400";
    assert_refused(TLRS_EUSAGE, "leave out");
    use_survey(layout_grid(1, 0, 1, 0), 2, NULL);
    options = (tlrs_arrival_options){.gathers = wavelet_file(DT, -0.6, -0.3, 1)};
    assert_refused(TLRS_EDATA, "time reverse");
    options.gathers = wavelet_file(DT, 0, 0.3, 0);
    assert_refused(TLRS_EDATA, "every sample is zero");
}
END_TEST

START_TEST(each_doubt_is_one_warning) {
    use_recording(0, 0.025, true);
    prepare_all();
    assert_one_warning("misses its traveltimes by up to 0.025");
    use_survey(layout_grid(40, 20, 5, 200), 3, "300:400:50,400,400");
    prepare_all();
    assert_one_warning("too sparse");
    use_survey(layout_grid(40, 20, 1, 0), 2, "0:900:50,0,400");
    prepare_all();
    assert_one_warning("(900, 0, 400) lies outside");
    use_survey(layout_grid(20, 20, 20, 20), 3, "512345.6,6712500:6712600:100,400");
    layout_move_to_map(&survey.stations, 45);
    prepare_all();
    ck_assert_int_eq(warning_count, 0);
    options.grid = "512500,6712400,400";
    prepare_all();
    assert_one_warning("lies outside");
    use_survey(layout_grid(40, 20, 1, 0), 2, "400,0,1000:1500:100");
    prepare_all();
    assert_one_warning("(400, 0, 1300) has a two-way time");
}
END_TEST

START_TEST(the_taper_fades_towards_the_edge) {
    int rows = _i == 2 ? 1 : 11, middle = rows / 2 * 11;
    use_survey(layout_grid(11, 20, rows, 20), _i, "100,0,500");
    tlrs_span time = {54, 1};
    tlrs_arrival *plain = prepare_all();
    float *whole = samples_of(plain, time);
    options.aperture_taper = 40;
    tlrs_arrival *arrival = prepare_all();
    float *tapered = samples_of(arrival, time);
    double expected[] = {0.25, 0.75, 1, 1, 1, 1, 1, 1, 1, 0.75, 0.25};
    for (int i = 0; i < 11; i++)
        ck_assert_double_eq_tol(arrival->scale * tapered[middle + i] /
                                    (plain->scale * whole[middle + i]),
                                expected[i], 1e-5);
}
END_TEST

/* The finite-difference arrival of the syncline model: 101 traces of 60 header words and 256
 * samples. */
static float *use_syncline(double times[101]) {
    use_survey(layout_grid(101, 25, 1, 0), 2, "1250,0,920");
    survey.sampling.dt = 0.008;
    options.wavelet = "ricker:15";
    float *samples = test_alloc(101, 256 * sizeof *samples);
    FILE *file = fopen(TEST_DATA "/syncline/direct.su", "rb");
    ck_assert_ptr_nonnull(file);
    for (int64_t i = 0; i < 101; i++) {
        ck_assert(fseek(file, 240, SEEK_CUR) == 0 && fread(samples + 256 * i, 4, 256, file) == 256);
        times[i] = hypot(25.0 * (double)i - 1250, 920) / SPEED;
    }
    fclose(file);
    return samples;
}

START_TEST(a_modelled_arrival_is_picked_and_matched) {
    double times[101], both = 0, modelled_energy = 0, made_energy = 0;
    float *modelled = use_syncline(times), *made = samples_of(prepare_all(), (tlrs_span){0, 256});
    double offset = tlrs_wavelet_half_length(tlrs_arrivals_wavelet(direct));
    for (int i = 0; i < 101 * 256; i++) {
        both += modelled[i] * made[i];
        modelled_energy += modelled[i] * modelled[i];
        made_energy += made[i] * made[i];
    }
    ck_assert_double_gt(both / sqrt(modelled_energy * made_energy), 0.98);

    options = (tlrs_arrival_options){
        .gathers = input_gather(&survey.stations, 0.008, 0, 256, modelled, NULL)};
    tlrs_arrival *picked = prepare_all();
    for (int i = 0; i < 101; i++) ck_assert_double_eq_tol(picked->traveltime[i], times[i], 0.004);
    ck_assert_double_eq_tol(tlrs_wavelet_half_length(tlrs_arrivals_wavelet(direct)), offset, 0.008);
    ck_assert_msg(warning_count == 0, "%s", warning);

    use_survey(layout_grid(34, 75, 1, 0), 2, "1250,0,920");
    options.wavelet = "ricker:15";
    prepare_all();
    assert_one_warning("too sparse");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("direct arrival");
    TCase *cases = test_case(suite, "direct arrival");
    tcase_add_loop_test(cases, made_arrivals_are_the_exact_pressure, 2, 4);
    tcase_add_test(cases, the_compact_form_expands_to_the_pressure);
    tcase_add_loop_test(cases, a_point_on_a_station_stays_finite, 2, 4);
    tcase_add_loop_test(cases, a_wavelet_file_keeps_its_size_at_any_sampling, 0, 2);
    tcase_add_test(cases, other_wavelets_are_refused);
    tcase_add_test(cases, the_defaults_are_the_wavelets_tenth_points);
    tcase_add_loop_test(cases, recorded_arrivals_are_matched_moved_and_picked, 0, 6);
    tcase_add_test(cases, recordings_that_do_not_fit_are_refused);
    tcase_add_test(cases, each_doubt_is_one_warning);
    tcase_add_loop_test(cases, the_taper_fades_towards_the_edge, 2, 4);
    tcase_add_test(cases, a_modelled_arrival_is_picked_and_matched);
    return suite;
}
