/* Every operator, through the one dot test, on the chosen back end and on any number of ranks. */
#include "mdc/to_spectrum.h"
#include "operator/columns.h"
#include "operator/trace_weights.h"
#include "problems/marchenko/equations.h"
#include "support/devices.h"
#include "support/dot_test.h"
#include "support/harness.h"
#include "support/kernels.h"

#include <complex.h>

enum { STATIONS = 19, WIDTHS = 2 };
static const int64_t widths[WIDTHS] = {1, 9};
static const tlrs_span SAMPLES = {-3, 7};
static const float GAIN = 0.7F;

static void set_windows(const tlrs_window *window, bool steps) {
    const tlrs_space *space = window->op.domain;
    for (int64_t i = 0; i < space->traces; i++)
        for (int64_t c = 0; c < space->width; c++)
            tlrs_window_set(window, i, c, (double)(i % 3 - 1),
                            steps ? (double)(2 + c % 2) : 2.3 + 0.1 * (double)(i + c));
    tlrs_window_upload(window);
}

typedef struct {
    tlrs_space space, shorter, pairs;
    tlrs_window window;
    tlrs_mdc mdc;
    const tlrs_op *w, *r;
} parts;

static parts *make_parts(int64_t width) {
    const tlrs_loaded_kernel *loaded = test_loaded_kernel(STATIONS, STATIONS);
    parts *p = test_alloc(1, sizeof *p);
    p->space = tlrs_time_space(loaded, TLRS_RECEIVERS, width, SAMPLES);
    p->shorter = tlrs_time_space(loaded, TLRS_RECEIVERS, width, (tlrs_span){1, 5});
    p->pairs = tlrs_space_of_pairs(p->space);
    ASSERT_OK(tlrs_window_make(&pool, &p->space, 1.5, true, &p->window, &err));
    ASSERT_OK(tlrs_mdc_make(
        &pool, loaded, &(tlrs_mdc_shape){.domain = &p->space, .range = &p->space}, &p->mdc, &err));
    set_windows(&p->window, false);
    p->w = &p->window.op;
    p->r = &p->mdc.op;
    return p;
}

START_TEST(the_algebra_keeps_its_contract) {
    const parts *p = make_parts(widths[_i]);
    const tlrs_op *w = p->w, *r = p->r, *zero = TLRS_ZERO_OP,
                  *identity = tlrs_op_identity(&pool, &p->space),
                  *cut = tlrs_op_restriction(&pool, &p->space, &p->shorter),
                  *cut_r = TLRS_CHAIN(&pool, cut, r);
    const tlrs_op *const all[] = {
        identity,
        cut,
        w,
        cut_r,
        tlrs_op_adjoint(&pool, cut_r),
        tlrs_op_scaled(&pool, &GAIN, r),
        TLRS_CHAIN(&pool, w, tlrs_op_conjugate(&pool, r), w, r),
        tlrs_op_sum(&pool, cut, cut_r),
        tlrs_op_sum(&pool, identity, r),
        tlrs_op_difference(&pool, r, w),
        tlrs_op_block(&pool, &p->pairs, w, zero, zero, identity),
        tlrs_op_block(&pool, &p->pairs, zero, w, identity, zero),
        tlrs_op_block(&pool, &p->pairs, r, w, zero, tlrs_op_adjoint(&pool, r))};
    for (size_t i = 0; i < sizeof all / sizeof(const tlrs_op *); i++) test_operator(all[i]);
}

/* Each side is in time or in frequency, and the kernel is not square. */
START_TEST(the_mdc_keeps_its_contract) {
    const tlrs_loaded_kernel *loaded = test_loaded_kernel(STATIONS + 4, STATIONS);
    const int64_t width = widths[_i % WIDTHS];
    tlrs_space spaces[2];
    tlrs_mdc mdc;
    for (int side = 0; side < 2; side++)
        spaces[side] = _i / WIDTHS >> side & 1
                           ? tlrs_spectrum_space(loaded, side, width)
                           : tlrs_time_space(loaded, side, width, (tlrs_span){-side, 5 + side});
    ASSERT_OK(tlrs_mdc_make(
        &pool, loaded,
        &(tlrs_mdc_shape){.domain = &spaces[TLRS_RECEIVERS], .range = &spaces[TLRS_SOURCES]}, &mdc,
        &err));
    test_operator(&mdc.op);
}

/* The factors of reciprocal MDD with a mute and held-out sources, and their product. Those that mix
 * the columns pass the dot test only when joined. */
START_TEST(the_factors_of_mdd_keep_their_contract) {
    const parts *p = make_parts(STATIONS);
    const tlrs_space spectra = tlrs_spectrum_space(p->mdc.loaded, TLRS_RECEIVERS, STATIONS);
    double weights[STATIONS];
    for (int i = 0; i < STATIONS; i++) weights[i] = i % 4 / 3.0;
    const tlrs_op *symmetric = tlrs_op_symmetric_part(&pool, &spectra),
                  *weighted = tlrs_op_trace_weights(&pool, &spectra, weights),
                  *transform = tlrs_op_to_spectrum(&pool, p->mdc.transform[TLRS_RECEIVERS],
                                                   &p->space, &spectra),
                  *product = TLRS_CHAIN(&pool, weighted, symmetric, transform, p->w);
    const tlrs_op *const all[] = {weighted, transform, tlrs_op_joined(&pool, symmetric),
                                  tlrs_op_joined(&pool, product)};
    for (size_t i = 0; i < sizeof all / sizeof(const tlrs_op *); i++) test_operator(all[i]);

    const tlrs_block x = test_random_block(&spectra), y = test_random_block(&spectra);
    const int64_t size = tlrs_space_size(&spectra);
    tlrs_op_apply(TLRS_CHAIN(&pool, weighted, symmetric), x, y);
    const float *given = test_download(spectra.device, x.values, size, sizeof(float)),
                *found = test_download(spectra.device, y.values, size, sizeof(float));
    for (int64_t i = 0; i < size; i++) {
        const int64_t trace = i / STATIONS % STATIONS, column = i % STATIONS;
        ck_assert_double_eq_tol(
            found[i],
            weights[trace] * (given[i] + given[i + (column - trace) * (STATIONS - 1)]) / 2, 1e-6);
    }
}

START_TEST(a_filtered_mdc_keeps_its_contract) {
    tlrs_loaded_kernel *loaded = test_alloc(1, sizeof *loaded);
    *loaded = *test_loaded_kernel(STATIONS, STATIONS);
    tlrs_c32 *factors = test_alloc(loaded->packed.slice_count, sizeof *factors);
    for (int64_t i = 0; i < loaded->packed.slice_count; i++)
        factors[i] = cexpf(I * (float)(1 + loaded->slices[i]));
    loaded->filter = factors;
    const bool paired = _i / WIDTHS;
    tlrs_space space = tlrs_time_space(loaded, TLRS_RECEIVERS, widths[_i % WIDTHS], SAMPLES);
    tlrs_mdc mdc;
    if (paired) space = tlrs_space_of_pairs(space);
    ASSERT_OK(tlrs_mdc_make(&pool, loaded,
                            &(tlrs_mdc_shape){.domain = &space, .range = &space, .paired = paired},
                            &mdc, &err));
    test_operator(&mdc.op);
}

/* to = x - W R y, or the same with R*. */
static void subtract_echo(tlrs_equations *e, bool conjugate, tlrs_block x, tlrs_block y,
                          tlrs_block to) {
    const tlrs_block echo = test_random_block(&e->space);
    TLRS_WINDOWED_SUM(&e->window, echo,
                      {y, .gain = e->confined ? 0 : 1, .window_gain = e->confined ? 1 : 0});
    e->r.op.apply(&e->r.op, (tlrs_call){.conjugate = conjugate, .gain = 1, .x = echo, .y = echo});
    TLRS_WINDOWED_SUM(&e->window, to, {x, .gain = 1}, {echo, .window_gain = -GAIN});
}

/* The reduced system, the pair, and the pair within step windows. */
START_TEST(the_marchenko_systems_are_their_equations) {
    const int kind = _i / WIDTHS;
    const tlrs_equations_shape shape = {
        widths[_i % WIDTHS], SAMPLES.count, SAMPLES.count, kind == 2 ? 1 : 1.5, true,
        kind == 2,           false,         false};
    const tlrs_solver_settings settings = {.method = kind ? TLRS_LSQR : TLRS_GMRES,
                                           .iterations = 1};
    tlrs_equations *e = test_alloc(1, sizeof *e);
    ASSERT_OK(tlrs_equations_make(&pool, test_loaded_kernel(STATIONS, STATIONS), &shape, &settings,
                                  e, &err));
    ASSERT_OK(tlrs_equations_size(e, SAMPLES.count + 2, &err));
    set_windows(&e->window, kind == 2);
    tlrs_equations_use_windows(e, SAMPLES);
    e->gain = GAIN;
    const tlrs_op *system = e->solver.op;
    test_operator(system);
    if (kind) test_operator(&e->r_and_r_star.op);

    const tlrs_block x = test_random_block(system->domain), y = test_random_block(system->domain),
                     wanted = test_random_block(system->domain),
                     plus = tlrs_equations_part(e, x.values, TLRS_PLUS),
                     minus = kind ? tlrs_equations_part(e, x.values, TLRS_MINUS)
                                  : test_random_block(&e->space);
    tlrs_op_apply(system, x, y);
    if (kind) {
        subtract_echo(e, false, minus, plus, tlrs_equations_part(e, wanted.values, TLRS_MINUS));
    } else {
        TLRS_SUM(&e->space, minus, {.gain = 0});
        subtract_echo(e, false, minus, plus, minus);
        TLRS_SUM(&e->space, minus, {minus, .gain = -1});
    }
    subtract_echo(e, true, plus, minus, tlrs_equations_part(e, wanted.values, TLRS_PLUS));
    ck_assert_double_lt(test_block_misfit(system->domain, y, wanted), 1e-6);
}

START_TEST(the_system_in_the_band_is_the_spectrum_of_that_in_time) {
    const tlrs_span samples = {-3, 7};
    const tlrs_loaded_kernel *loaded = test_loaded_kernel(STATIONS, STATIONS);
    const tlrs_solver_settings settings = {.method = TLRS_GMRES, .iterations = 1};
    tlrs_equations *both = test_alloc(2, sizeof *both), *in_time = both, *in_band = both + 1;
    for (tlrs_equations *e = both; e < both + 2; e++) {
        const tlrs_equations_shape shape = {widths[_i], samples.count, samples.count, 1.5,
                                            .in_band = e == in_band};
        ASSERT_OK(tlrs_equations_make(&pool, loaded, &shape, &settings, e, &err));
        ASSERT_OK(tlrs_equations_size(e, samples.count, &err));
        set_windows(&e->window, false);
        tlrs_equations_use_windows(e, samples);
        e->gain = GAIN;
    }
    in_band->band.time = test_random_block(&in_band->space).values;
    test_operator(in_band->solver.op);
    const tlrs_op *spectrum_of =
        tlrs_op_to_spectrum(&pool, in_time->transform, &in_time->space, &in_band->spectra);
    const tlrs_block x = test_random_block(&in_time->space),
                     found = test_random_block(&in_band->spectra),
                     wanted = test_random_block(&in_band->spectra);
    tlrs_op_apply(TLRS_CHAIN(&pool, in_band->solver.op, spectrum_of), x, found);
    tlrs_op_apply(TLRS_CHAIN(&pool, spectrum_of, in_time->solver.op), x, wanted);
    ck_assert_double_lt(test_block_misfit(&in_band->spectra, found, wanted), 1e-6);
}

START_TEST(a_window_follows_its_formula) {
    const parts *p = make_parts(widths[_i]);
    const int64_t width = p->space.width, traces = p->space.traces,
                  size = tlrs_space_size(&p->space);
    const tlrs_block x = test_random_block(&p->space), y = test_random_block(&p->space);
    tlrs_op_apply(p->w, x, y);
    const float *given = test_download(p->space.device, x.values, size, sizeof(float)),
                *found = test_download(p->space.device, y.values, size, sizeof(float));
    for (int64_t i = 0; i < size; i++) {
        const int64_t t = SAMPLES.first + i / width / traces, trace = i / width % traces;
        const double u =
            (2.3 + 0.1 * (double)(trace + i % width) - fabs((double)(t - (trace % 3 - 1)))) / 1.5;
        ck_assert_double_eq_tol(found[i], given[i] * pow(sin(M_PI / 2 * fmax(0, fmin(1, u))), 2),
                                1e-6);
    }
}

static void apply_one_way(const tlrs_op *op, tlrs_call call) {
    TLRS_SUM(op->domain, call.y, {call.x, .gain = 1, .reversed = call.adjoint});
}

START_TEST(the_dot_test_finds_a_wrong_adjoint) {
    const parts *p = make_parts(widths[1]);
    ck_assert_double_gt(
        test_adjoint_mismatch(&(tlrs_op){&p->space, &p->space, .apply = apply_one_way}), 1e-2);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("operators");
    TCase *tests = test_case(suite, "operators");
    tcase_add_loop_test(tests, the_algebra_keeps_its_contract, 0, WIDTHS);
    tcase_add_loop_test(tests, the_mdc_keeps_its_contract, 0, 4 * WIDTHS);
    tcase_add_test(tests, the_factors_of_mdd_keep_their_contract);
    tcase_add_loop_test(tests, a_filtered_mdc_keeps_its_contract, 0, 2 * WIDTHS);
    tcase_add_loop_test(tests, the_marchenko_systems_are_their_equations, 0, 3 * WIDTHS);
    tcase_add_loop_test(tests, the_system_in_the_band_is_the_spectrum_of_that_in_time, 0, WIDTHS);
    tcase_add_loop_test(tests, a_window_follows_its_formula, 0, WIDTHS);
    tcase_add_test(tests, the_dot_test_finds_a_wrong_adjoint);
    return suite;
}
