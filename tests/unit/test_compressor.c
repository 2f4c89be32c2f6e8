/* A device's steps of compression and denoising, beside the host's own and a dense expansion. */
#include "backend/tile_algebra.h"
#include "compress/compress.h"
#include "compress/expand.h"
#include "compress/plateau.h"
#include "reorder/ordering.h"
#include "support/devices.h"
#include "support/harness.h"
#include "support/layouts.h"

#include <complex.h>
#include <math.h>
#include <string.h>

/* Ragged tiles, stations out of order and a survey that is not square expose slips of indexing. */
enum { SOURCES = 13 * 11, RECEIVERS = 15 * 12, VALUES = SOURCES * RECEIVERS, TILE = 50 };

static tlrs_tiling tiling[2];

static double squared(tlrs_c64 value) {
    return creal(value) * creal(value) + cimag(value) * cimag(value);
}

static double distance(const tlrs_c32 *a, const tlrs_c32 *b) {
    double missed = 0, energy = 0;
    for (int i = 0; i < VALUES; i++) missed += squared(a[i] - b[i]), energy += squared(b[i]);
    return sqrt(missed / energy);
}

/* One mirror source at depth, with this many radians between neighbouring stations. */
static tlrs_c32 *wave(double radians) {
    int64_t *origin;
    const tlrs_stations grids[] = {layout_grid(13, 1, 11, 1), layout_grid(15, 1, 12, 1)},
                        sources = layout_shuffled(&grids[0], &origin),
                        receivers = layout_shuffled(&grids[1], &origin);
    ASSERT_OK(tlrs_tiling_make(&pool, &sources, TLRS_ORDER_HILBERT, TILE, &tiling[0], &err));
    ASSERT_OK(tlrs_tiling_make(&pool, &receivers, TLRS_ORDER_HILBERT, TILE, &tiling[1], &err));
    tlrs_c32 *slice = test_alloc(VALUES, sizeof *slice);
    for (int64_t i = 0; i < VALUES; i++) {
        const double *from = sources.xyz + 3 * (i / RECEIVERS),
                     *to = receivers.xyz + 3 * (i % RECEIVERS),
                     path = hypot(hypot(from[0] - to[0], from[1] - to[1]), 8);
        slice[i] = (tlrs_c32)(1e5 * cexp(-I * radians * path) / path);
    }
    return slice;
}

static tlrs_c32 *copy_of(const tlrs_c32 *slice) {
    return memcpy(test_alloc(VALUES, sizeof *slice), slice, VALUES * sizeof *slice);
}

static const tlrs_c32 *expanded(const tlrs_matrix *matrix) {
    tlrs_c32 *slice = test_alloc(VALUES, sizeof *slice);
    ASSERT_OK(tlrs_matrix_expand(matrix, slice, &err));
    return slice;
}

static tlrs_matrix on_device(const tlrs_compression *rule, const tlrs_c32 *slice, int64_t memory) {
    tlrs_compressor *compressor;
    tlrs_matrix matrix;
    ASSERT_OK(tlrs_compressor_make(&pool, test_device(), tiling, memory, &compressor, &err));
    tlrs_c32 *resident = tlrs_compressor_slice(compressor);
    ck_assert((resident != NULL) == (memory > 0));
    if (resident) tlrs_device_transfer(test_device(), resident, slice, VALUES * sizeof *slice);
    ASSERT_OK(tlrs_compressor_try(&pool, compressor, rule, resident ? NULL : slice, &matrix, &err));
    return matrix;
}

/* With the least memory, the tiles are streamed one by one. */
static tlrs_matrix check_device(const tlrs_compression *rule, const tlrs_c32 *slice) {
    const tlrs_matrix whole = on_device(rule, slice, INT64_MAX),
                      streamed = on_device(rule, slice, 0);
    const tlrs_c32 *result = expanded(&whole);
    ck_assert_mem_eq(result, expanded(&streamed), VALUES * sizeof *result);
    ck_assert_double_le(whole.loss, rule->tolerance);
    ck_assert_double_eq_tol(whole.factors.error, distance(result, slice), 3e-7);
    tlrs_matrix host;
    ASSERT_OK(tlrs_matrix_compress(&pool, tiling, rule, copy_of(slice), &host, &err));
    ck_assert_double_le((double)tlrs_factors_bytes(&whole.factors),
                        1.05 * (double)tlrs_factors_bytes(&host.factors));
    return whole;
}

static const struct {
    double radians;
    tlrs_compression rule;
} cases[] = {{0.7, {.tolerance = 1e-2, .precision = TLRS_ANY_PRECISION, .shared_bases = true}},
             {0.7, {.tolerance = 1e-4, .precision = TLRS_ANY_PRECISION, .shared_bases = true}},
             {2.5, {.tolerance = 1e-2, .precision = TLRS_FP16, .shared_bases = true}},
             {0.7, {.tolerance = 1e-3, .precision = TLRS_ANY_PRECISION}},
             {9.0, {.tolerance = 1e-2, .precision = TLRS_ANY_PRECISION, .shared_bases = true}}};

START_TEST(a_device_keeps_the_tolerance_at_the_size_of_the_host) {
    check_device(&cases[_i].rule, wave(cases[_i].radians));
}

START_TEST(a_device_leaves_a_fine_tolerance_to_the_host) {
    const tlrs_compression rule = {.tolerance = 1e-6, .precision = TLRS_ANY_PRECISION};
    const tlrs_c32 *slice = wave(0.7);
    tlrs_compressor *compressor;
    tlrs_matrix matrix;
    ASSERT_OK(tlrs_compressor_make(&pool, test_device(), tiling, INT64_MAX, &compressor, &err));
    ASSERT_OK(tlrs_compressor_run(&pool, compressor, tiling, &rule, copy_of(slice), &matrix, &err));
    ck_assert_double_le(distance(expanded(&matrix), slice), rule.tolerance);
}

START_TEST(an_empty_slice_is_empty) {
    wave(1);
    const tlrs_matrix matrix = on_device(&cases[0].rule, test_alloc(VALUES, sizeof(tlrs_c32)), 0);
    ck_assert_int_eq(matrix.factors.scale_count, 0);
    ck_assert_double_eq(matrix.factors.error, 0);
}

/* The first wave has spare rank in its strips, and the second only in its tiles. */
START_TEST(denoising_finds_uneven_noise_and_nears_the_signal) {
    enum { NOISIEST = 17, DEAD = 40 };
    tlrs_compression rule = cases[0].rule;
    rule.denoise = true;
    tlrs_c32 *clean = wave(_i == 0 ? 0.7 : 4.5), *noisy = copy_of(clean);
    for (int i = 0; i < VALUES; i++) {
        const int source = i / RECEIVERS, receiver = i % RECEIVERS;
        const double size = (receiver == NOISIEST ? 9000 : 600 + 3 * receiver) * (1 + source % 2);
        noisy[i] += (tlrs_c32)(size * (test_random() + I * test_random()));
        if (receiver == DEAD) noisy[i] = clean[i] = 0;
    }
    const tlrs_matrix matrix = check_device(&rule, noisy);
    ck_assert_double_eq_tol(matrix.noise.level / distance(clean, noisy), 1, 0.1);
    ck_assert_double_lt(distance(expanded(&matrix), clean),
                        (_i == 0 ? 0.4 : 0.9) * distance(noisy, clean));
    const float *shares = matrix.noise.shares + SOURCES;
    ck_assert_double_gt(shares[NOISIEST], 30 * shares[RECEIVERS / 2]);
    ck_assert_double_eq(shares[DEAD], 0);
}

START_TEST(a_smooth_decay_is_not_noise) {
    enum { COUNT = 128 };
    double energy[COUNT];
    for (int shape = 0; shape < 6; shape++)
        for (int columns = COUNT; columns <= 64 * COUNT; columns *= 8) {
            for (int k = 0; k < COUNT; k++)
                energy[k] = shape < 3 ? exp(-k / (3.0 * (1 + 3 * shape))) : pow(k + 1, 2.0 - shape);
            ck_assert(!tlrs_plateau_find(energy, COUNT, COUNT, columns).is_noise);
        }
}

/* The orders reach from one warp's rows to more than a GPU's shared memory holds. */
START_TEST(eigenpairs_rebuild_their_matrix) {
    const int64_t order = (int64_t[]){1, 37, test_wants_gpu() ? 300 : 70}[_i], inner = order;
    tlrs_device *device = test_device();
    tlrs_tile_algebra algebra;
    ASSERT_OK(tlrs_tile_algebra_make(&pool, device, order, &algebra, &err));
    const int64_t padded = (order + 8) * (order + 2), numbers = TLRS_SPECTRUM_VALUES + order;
    tlrs_c32 *a = (tlrs_c32 *)test_random_floats(2 * padded);
    for (int64_t k = 0; k < inner; k++)
        for (int64_t i = 0; i < order; i++)
            a[i + k * order] *= (float)pow(1e-4, (double)k / (double)inner);
    const void *zeros = test_alloc(padded, sizeof(tlrs_c64));
    const tlrs_tile_eigen task = {.order = order,
                                  .most_rank = order,
                                  .gram = test_upload(device, zeros, padded, sizeof(tlrs_c64)),
                                  .spectrum = test_upload(device, zeros, numbers, sizeof(double)),
                                  .vectors = test_upload(device, zeros, padded, sizeof *a)};
    const tlrs_tile_gram gram = {order, inner, .a = test_upload(device, a, padded, sizeof *a),
                                 .gram = task.gram};
    algebra.gram(&algebra, &gram, 1);
    algebra.eigen(&algebra, &task, 1);
    const double *spectrum = test_download(device, task.spectrum, numbers, sizeof *spectrum),
                 *values = spectrum + TLRS_SPECTRUM_VALUES;
    const tlrs_c32 *vectors = test_download(device, task.vectors, padded, sizeof *vectors);
    const int64_t rank = (int64_t)spectrum[TLRS_SPECTRUM_RANK];
    double worst_overlap = 0, worst_value = 0;
    for (int64_t k = 0; k < rank; k++) {
        double energy = 0;
        for (int64_t j = 0; j < inner; j++) {
            tlrs_c64 overlap = j == k ? -1 : 0, part = 0;
            for (int64_t i = 0; i < order; i++) {
                overlap += conj(vectors[i + k * order]) * vectors[i + j * order];
                part += conj(vectors[i + k * order]) * a[i + j * order];
            }
            if (j < rank) worst_overlap = fmax(worst_overlap, cabs(overlap));
            energy += squared(part);
        }
        worst_value = fmax(worst_value, fabs(energy - values[k]) / (values[k] + 1e-6 * values[0]));
        ck_assert(k == 0 || values[k] <= values[k - 1]);
    }
    ck_assert_int_ge(rank, order - 1);
    ck_assert_double_lt(worst_overlap, 3e-6);
    ck_assert_double_lt(worst_value, 1e-3);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("compressor");
    TCase *tests = test_case(suite, "compressor");
    tcase_add_loop_test(tests, eigenpairs_rebuild_their_matrix, 0, 3);
    tcase_add_loop_test(tests, a_device_keeps_the_tolerance_at_the_size_of_the_host, 0,
                        sizeof cases / sizeof *cases);
    tcase_add_test(tests, a_device_leaves_a_fine_tolerance_to_the_host);
    tcase_add_test(tests, an_empty_slice_is_empty);
    tcase_add_loop_test(tests, denoising_finds_uneven_noise_and_nears_the_signal, 0, 2);
    tcase_add_test(tests, a_smooth_decay_is_not_noise);
    return suite;
}
