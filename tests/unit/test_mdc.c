/* The MDC operator against its definition, in doubles and with neither FFT nor BLAS. The device,
 * the CPU kernels and the ranks come from the environment; see tests/CMakeLists.txt. */
#include "backend/cpu/parts.h"
#include "compress/compress.h"
#include "mdc/pack.h"
#include "mdc/transform.h"
#include "reorder/ordering.h"
#include "support/devices.h"
#include "support/harness.h"

#include <complex.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SOURCES = 161, RECEIVERS = 131, BINS = 4, SAMPLES = 5, FIRST_SAMPLE = -2 };
static const double DT = 0.004;

typedef struct {
    int precision;
    double tolerance;
    int64_t tile, nfft, width;
    tlrs_transform_method transform;
    bool streamed;
    enum { STACKS, DENSE, ORTHONORMAL } cores;
} variant;

/* A tile of 80 leaves the sources an edge tile of one row. */
static const variant variants[] = {
    {TLRS_ANY_PRECISION, 1e-2, 80, 8, 1, TLRS_TRANSFORM_FFT, false, STACKS},
    {TLRS_ANY_PRECISION, 1e-2, 80, 9, 131, TLRS_TRANSFORM_MATRIX, false, STACKS},
    {TLRS_ANY_PRECISION, 3e-4, 80, 8, 12, TLRS_TRANSFORM_MATRIX, true, STACKS},
    {TLRS_ANY_PRECISION, 1e-4, 256, 9, 3, TLRS_TRANSFORM_FFT, true, STACKS},
    {TLRS_INT8, 2e-2, 50, 8, 9, TLRS_TRANSFORM_FFT, false, STACKS},
    {TLRS_INT8, 2e-2, 50, 9, 2, TLRS_TRANSFORM_MATRIX, false, STACKS},
    {TLRS_FP16, 1e-3, 80, 9, 1, TLRS_TRANSFORM_MATRIX, false, STACKS},
    {TLRS_FP16, 1e-3, 80, 8, 17, TLRS_TRANSFORM_FFT, false, STACKS},
    {TLRS_FP32, 1e-2, 80, 8, 10, TLRS_TRANSFORM_FFT, false, STACKS},
    {TLRS_FP32, 1e-5, 7, 9, 10, TLRS_TRANSFORM_FFT, false, STACKS},
    {TLRS_ANY_PRECISION, 1e-2, 80, 8, 4, TLRS_TRANSFORM_FFT, false, STACKS},
    {TLRS_ANY_PRECISION, 3e-4, 80, 8, 131, TLRS_TRANSFORM_FFT, false, ORTHONORMAL},
    {TLRS_FP16, 1e-3, 256, 9, 36, TLRS_TRANSFORM_FFT, false, ORTHONORMAL},
    {TLRS_ANY_PRECISION, 1e-2, 50, 8, 5, TLRS_TRANSFORM_FFT, false, ORTHONORMAL},
    {TLRS_ANY_PRECISION, 1e-2, 80, 9, 128, TLRS_TRANSFORM_MATRIX, false, DENSE},
    {TLRS_INT8, 2e-2, 7, 8, 9, TLRS_TRANSFORM_FFT, false, DENSE},
    {TLRS_FP32, 3e-4, 256, 8, 70, TLRS_TRANSFORM_FFT, false, DENSE}};
enum { ALL_VARIANTS = sizeof variants / sizeof *variants, STACKED_VARIANTS = 11 };

typedef struct {
    variant is;
    tlrs_survey survey;
    tlrs_c32 (*slices)[SOURCES][RECEIVERS];
    tlrs_kernel kernel;
    tlrs_device *device;
    tlrs_assignment assignment;
    tlrs_packed packed;
    tlrs_product product;
    tlrs_transform *transforms[2];
} fixture;

static tlrs_stations scattered(int64_t count) {
    tlrs_stations stations = {count, test_alloc(3 * count, sizeof(double))};
    for (int64_t i = 0; i < 3 * count; i++) stations.xyz[i] = i % 3 == 2 ? 0 : 100 * test_random();
    return stations;
}

/* Slice 1 is noise, for dense tiles, and slice 2 is half empty. The others are a few plane waves
 * of falling strength, which all tiles of a strip have in common. */
static tlrs_c64 invent_value(int slice, const double *source, const double *receiver) {
    if (slice == 1) return test_random() + I * test_random();
    tlrs_c64 sum = 0;
    for (int wave = 0; wave < 8 && (slice != 2 || source[0] < -20); wave++)
        sum += pow(0.4, wave) *
               cexp(0.1 * I * (wave + 1) * (source[wave % 2] - receiver[wave / 4] + slice));
    return sum;
}

static void invent_survey(fixture *f) {
    static int64_t bins[BINS] = {0, 1, 3, 4};
    f->survey = (tlrs_survey){{DT, f->is.nfft, 4},
                              scattered(SOURCES),
                              scattered(RECEIVERS),
                              test_alloc(RECEIVERS, sizeof(double)),
                              BINS,
                              bins};
    f->slices = test_alloc(BINS, sizeof *f->slices);
    for (int r = 0; r < RECEIVERS; r++) f->survey.receiver_weight[r] = 100 + 30 * test_random();
    for (int k = 0; k < BINS; k++)
        for (int s = 0; s < SOURCES; s++)
            for (int r = 0; r < RECEIVERS; r++)
                f->slices[k][s][r] = (tlrs_c32)invent_value(k, f->survey.sources.xyz + 3 * s,
                                                            f->survey.receivers.xyz + 3 * r);
}

static void compress_survey(fixture *f) {
    char path[] = "/tmp/tlrseis-test-XXXXXX";
    tlrs_kernel_header header = {
        .survey = f->survey, .dimensions = 3, .tolerance = f->is.tolerance, .part_count = 1};
    tlrs_kernel_file file;
    close(mkstemp(path));
    ASSERT_OK(tlrs_tiling_make(&pool, &f->survey.sources, TLRS_ORDER_HILBERT, f->is.tile,
                               &header.tiling[TLRS_SOURCES], &err));
    ASSERT_OK(tlrs_tiling_make(&pool, &f->survey.receivers, TLRS_ORDER_HILBERT, f->is.tile,
                               &header.tiling[TLRS_RECEIVERS], &err));
    ASSERT_OK(
        tlrs_kernel_file_create(&pool, &context, path, &header, "hilbert", "any", &file, &err));
    for (int k = 0; k < BINS; k++) {
        tlrs_matrix matrix;
        tlrs_c32 *copy = memcpy(test_alloc(1, sizeof *f->slices), f->slices[k], sizeof *f->slices);
        ASSERT_OK(tlrs_matrix_compress(&pool, header.tiling,
                                       &(tlrs_compression){.tolerance = f->is.tolerance,
                                                           .precision = f->is.precision,
                                                           .shared_bases = true,
                                                           .seed = 1},
                                       copy, &matrix, &err));
        ASSERT_OK(tlrs_kernel_file_append(&file, &matrix.factors, &err));
    }
    ASSERT_OK(tlrs_kernel_file_commit(&file, &err));
    ASSERT_OK(
        tlrs_kernel_open(&pool, (tlrs_names){1, (const char *[]){path}}, false, &f->kernel, &err));
    unlink(path);
}

static void set_up(fixture *f, int index) {
    *f = (fixture){.is = variants[index], .device = test_device()};
    invent_survey(f);
    compress_survey(f);
    ASSERT_OK(tlrs_zigzag_assign(&pool, &f->kernel, context.ranks.size, &f->assignment, &err));
    const tlrs_span own = tlrs_assigned_slices(&f->assignment, context.ranks.rank);
    const tlrs_pack_request request = {
        .kernel = &f->kernel,
        .count = own.count,
        .slices = f->assignment.slices + own.first,
        .weighted = true,
        .device_budget = f->is.streamed ? tlrs_pack_estimate(&f->kernel, 0) : INT64_MAX,
        .spare_accuracy = tlrs_spare_accuracy(&f->kernel)};
    ASSERT_OK(tlrs_pack(&pool, f->device, &request, &f->packed, &err));
    const tlrs_core_request cores = {f->is.width, f->is.cores == ORTHONORMAL, INFINITY, 0};
    if (f->is.cores && f->device->ops->expand_cores)
        ASSERT_OK(f->device->ops->expand_cores(&pool, &f->packed, &cores, &err));
    ASSERT_OK(tlrs_product_make(&pool, &f->packed, f->is.width, &f->product, &err));
    for (int side = 0; side < 2; side++) {
        const tlrs_transform_shape shape = {f->device,
                                            &context.ranks,
                                            &f->survey,
                                            &f->assignment,
                                            f->packed.trace_count[side],
                                            f->is.width,
                                            SAMPLES,
                                            SAMPLES,
                                            0,
                                            f->is.transform};
        ASSERT_OK(tlrs_transform_make(&pool, &shape, &f->transforms[side], &err));
    }
}

/* From and to whole host blocks, [sample][trace][column]; the other ranks' traces are summed in. */
static double *apply(const fixture *f, tlrs_product_mode mode, const float *x) {
    const int in = tlrs_input_side(mode);
    const int64_t width = f->is.width, *traces = f->packed.trace_count, most = SOURCES * width;
    const tlrs_span samples = {FIRST_SAMPLE, SAMPLES};
    const tlrs_span taken = tlrs_share(traces[in], context.ranks.rank, context.ranks.size),
                    given = tlrs_share(traces[!in], context.ranks.rank, context.ranks.size);
    float *time = test_alloc(SAMPLES * most, sizeof *time),
          *poison = test_alloc(2 * BINS * most, sizeof *poison);
    for (int64_t i = 0; i < 2 * BINS * most; i++) poison[i] = NAN;
    for (int t = 0; t < SAMPLES; t++)
        memcpy(time + t * taken.count * width, x + (t * traces[in] + taken.first) * width,
               (size_t)(taken.count * width) * sizeof *x);
    time = test_upload(f->device, time, SAMPLES * most, sizeof *time);
    float *before = test_upload(f->device, poison, 2 * BINS * most, sizeof *poison),
          *after = test_upload(f->device, poison, 2 * BINS * most, sizeof *poison);
    tlrs_transform_to_spectrum(f->transforms[in], samples, time, before);
    f->product.apply(&f->product, mode, before, after);
    tlrs_transform_to_time(f->transforms[!in], samples, after, time);
    time = test_download(f->device, time, SAMPLES * most, sizeof *time);
    double *y = test_alloc(SAMPLES * most, sizeof *y);
    const double unit = DT * tlrs_pack_unit(&f->kernel, true);
    for (int t = 0; t < SAMPLES; t++)
        for (int64_t i = 0; i < given.count * width; i++)
            y[(t * traces[!in] + given.first) * width + i] =
                unit * time[t * given.count * width + i];
    tlrs_ranks_sum(&context.ranks, y, SAMPLES * most);
    return y;
}

/* The relative error of one column of y = K x or K* x. */
static double misfit(const fixture *f, bool conjugate, int64_t column, const float *x,
                     const double *y) {
    const int64_t nfft = f->is.nfft, width = f->is.width;
    double energy = 0, missed = 0, wanted[SAMPLES][SOURCES] = {0};
    for (int lag = 1 - SAMPLES; lag < SAMPLES; lag++)
        for (int k = 0; k < BINS; k++) {
            const int64_t bin = f->survey.bins[k];
            const double phase = 2 * M_PI * (double)bin * (conjugate ? -lag : lag) / (double)nfft;
            const tlrs_c64 turn =
                (bin == 0 || 2 * bin == nfft ? 1 : 2) * cexp(I * phase) / (double)nfft;
            for (int64_t t = tlrs_max(0, lag); t < tlrs_min(SAMPLES, SAMPLES + lag); t++)
                for (int s = 0; s < SOURCES; s++)
                    for (int r = 0; r < RECEIVERS; r++)
                        wanted[t][s] += DT * f->survey.receiver_weight[r] *
                                        creal(f->slices[k][s][r] * turn) *
                                        x[((t - lag) * RECEIVERS + r) * width + column];
        }
    for (int i = 0; i < SAMPLES * SOURCES; i++) {
        energy += pow(wanted[i / SOURCES][i % SOURCES], 2);
        missed += pow(wanted[i / SOURCES][i % SOURCES] - y[i * width + column], 2);
    }
    return sqrt(missed / energy);
}

START_TEST(mdc_matches_its_definition_and_its_adjoint) {
    fixture f;
    set_up(&f, _i);
    const int64_t width = f.is.width;
    const double rounding = 2e-6 + (test_wants_gpu() && width > 4 ? f.is.tolerance / 10 : 0);
    float *x = test_random_floats(SAMPLES * RECEIVERS * width);
    const float *z = test_random_floats(SAMPLES * SOURCES * width);
    for (int64_t i = 0; i < SAMPLES * RECEIVERS * width; i++)
        x[i] *= i % width == 0 ? 1e-12F : 1e12F; /* far beyond fp16 */
    for (int64_t conjugated = 0; conjugated <= 1; conjugated++) {
        const double *y = apply(&f, (tlrs_product_mode){false, conjugated}, x),
                     *back = apply(&f, (tlrs_product_mode){true, conjugated}, z);
        const int64_t checked = conjugated ? width - 1 : 0;
        /* On random input the error is the Frobenius one, give or take the luck of the draw. */
        ck_assert_double_lt(misfit(&f, conjugated, checked, x, y), 1.5 * f.is.tolerance + rounding);
        for (int64_t column = 0; column < width; column++) {
            double gap = 0, energy = 0;
            for (int64_t i = column; i < SAMPLES * SOURCES * width; i += width)
                gap += y[i] * z[i], energy += y[i] * y[i];
            for (int64_t i = column; i < SAMPLES * RECEIVERS * width; i += width)
                gap -= back[i] * x[i];
            ck_assert_double_lt(fabs(gap),
                                2 * rounding * sqrt(energy)); /* truncation is no excuse */
        }
    }
}

/* A b of zero must not let the old values through, whatever they are. */
START_TEST(an_update_is_a_product_and_a_combination) {
    fixture f;
    set_up(&f, _i);
    ck_assert_int_eq(f.product.update != NULL, f.is.width > 4 && f.is.tolerance >= 2.5e-4);
    const int64_t width = f.is.width, planes = 2 * f.packed.slice_count;
    double *scalars = test_alloc(3 * width, sizeof *scalars);
    for (int64_t c = 0; c < width; c++)
        scalars[c] = test_random(), scalars[width + c] = c == 1 ? 0 : test_random();
    double *a = test_upload(f.device, scalars, 3 * width, sizeof *a), *b = a + width;
    for (int adjoint = 0; f.product.update && adjoint < 2; adjoint++) {
        const tlrs_product_mode mode = {adjoint, 1};
        const int in = tlrs_input_side(mode);
        const int64_t taken = planes * f.packed.trace_count[in] * width,
                      given = planes * f.packed.trace_count[!in] * width;
        float *old = test_random_floats(given);
        for (int64_t i = 1; i < given; i += width) old[i] = NAN;
        const float *x = test_upload(f.device, test_random_floats(taken), taken, sizeof *x);
        float *plain = test_upload(f.device, old, given, sizeof *x),
              *y = test_upload(f.device, old, given, sizeof *x);
        f.product.apply(&f.product, mode, x, plain);
        f.product.update(&f.product, mode, a, x, b, y, b + width);
        plain = test_download(f.device, plain, given, sizeof *x);
        y = test_download(f.device, y, given, sizeof *x);
        const double *found = test_download(f.device, b + width, width, sizeof *found);
        for (int64_t c = 0; c < width; c++) {
            double energy = 0, missed = 0;
            for (int64_t i = c; i < given; i += width) {
                const double wanted =
                    scalars[c] * plain[i] + (c == 1 ? 0 : scalars[width + c] * old[i]);
                energy += wanted * wanted, missed += pow(wanted - y[i], 2);
            }
            ck_assert_double_le(missed, 1e-13 * energy);
            ck_assert_double_le(fabs(found[c] - energy), 1e-6 * energy);
        }
    }
}

/* One thread takes whole slices, and more threads than slices take strips. The variants have one
 * column and two. */
START_TEST(the_threads_change_no_bit_of_a_narrow_product) {
    fixture f;
    if (context.ranks.size > 1) return;
    set_up(&f, _i ? 5 : 0);
    const int threads = omp_get_max_threads();
    const int64_t floats = 2 * f.packed.slice_count * SOURCES * f.is.width;
    const float *x = test_random_floats(floats);
    float *results[2];
    for (int way = 0; way < 2; way++) {
        float *y = results[way] = test_alloc(3 * floats, sizeof *y);
        omp_set_num_threads(way ? BINS + 1 : 1);
        ASSERT_OK(tlrs_product_make(&pool, &f.packed, f.is.width, &f.product, &err));
        f.product.apply(&f.product, TLRS_ADJOINT, x, y);
        memcpy(y + floats, x, (size_t)floats * sizeof *x);
        if (f.product.round_trip)
            f.product.round_trip(&f.product, (double[]){1, 2}, x, (double[]){-1, 0}, y + floats,
                                 y + 2 * floats);
    }
    omp_set_num_threads(threads);
    ck_assert(memcmp(results[0], results[1], 3 * (size_t)floats * sizeof *x) == 0);
}

static double *result_of(const fixture *f, const tlrs_product *product, tlrs_product_phase *phase,
                         tlrs_product_mode mode, const float *x, int64_t rows, float **there) {
    const int64_t count = rows * product->width;
    double *result = test_alloc(count, sizeof *result);
    *there = test_upload(f->device, test_random_floats(count), count, sizeof *x);
    phase(product, mode, x, *there);
    const float *values = test_download(f->device, *there, count, sizeof *x);
    for (int64_t i = 0; i < count; i++) result[i] = values[i];
    return result;
}

/* Like the tolerance, the bound is on the whole; one column has the luck of its draw. */
static void assert_columns_near(const double *found, const double *wanted, int64_t rows,
                                int64_t width, double bound) {
    double mean_square = 0;
    for (int64_t c = 0; c < width; c++) {
        double energy = 0, missed = 0;
        for (int64_t i = c; i < rows * width; i += width)
            energy += wanted[i] * wanted[i], missed += pow(found[i] - wanted[i], 2);
        ck_assert_double_le(sqrt(missed / energy), 2 * bound);
        mean_square += missed / energy / (double)width;
    }
    ck_assert_double_le(sqrt(mean_square), bound);
}

/* The reference is the product in fp32. Only Hopper has dense cores. */
START_TEST(dense_cores_add_no_more_than_the_spare_accuracy) {
    fixture f;
    set_up(&f, _i);
    if (!strstr(f.device->name, "H100") && !strstr(f.device->name, "H200")) return;
    ck_assert_ptr_nonnull(f.packed.dense_cores);
    tlrs_packed exact = f.packed;
    tlrs_product plain;
    const tlrs_product *dense = &f.product;
    const int64_t width = f.is.width;
    const double bound = f.packed.spare_accuracy < 9e-4 ? 2.5e-5 : 9e-4;
    exact.spare_accuracy = 0;
    ASSERT_OK(tlrs_product_make(&pool, &exact, width, &plain, &err));
    for (int adjoint = 0; adjoint < 2; adjoint++) {
        const tlrs_product_mode mode = {adjoint, 2}, back = {!adjoint, 2};
        const int in = tlrs_input_side(mode);
        const int64_t taken = 2 * exact.slice_count * exact.trace_count[in],
                      given = 2 * exact.slice_count * exact.trace_count[!in];
        float *x = test_upload(f.device, test_random_floats(taken * width), taken * width,
                               sizeof *x),
              *y, *z;
        const double *wanted = result_of(&f, &plain, plain.apply, mode, x, given, &y);
        assert_columns_near(result_of(&f, dense, dense->apply, mode, x, given, &y), wanted, given,
                            width, bound);
        if (f.is.cores != ORTHONORMAL) continue;
        const tlrs_product_phases *phases = &dense->phases;
        result_of(&f, dense, phases->project, mode, x, phases->rows[in], &y);
        const double *core =
            result_of(&f, dense, phases->multiply_cores, mode, y, phases->rows[!in], &z);
        assert_columns_near(result_of(&f, dense, phases->expand, mode, z, given, &y), wanted, given,
                            width, bound);
        assert_columns_near(result_of(&f, dense, phases->project, back, y, phases->rows[!in], &z),
                            core, phases->rows[!in], width, bound);
    }
}

enum { SPANS = 6, LENGTHS = 3, CPU_TRANSFORMS = 2 };

/* Spans of both parities, an empty one, and one that laps the circle; ragged in every direction.
 * The lengths are odd, and twice an odd and an even number. */
START_TEST(cpu_transforms_match_their_definition) {
    enum { COUNT = 13, SIGNALS = 37, MOST = 29 };
    static const tlrs_span spans[SPANS] = {{3, 0}, {5, 1}, {-9, 2}, {0, 14}, {-30, 15}, {7, MOST}};
    const tlrs_span span = spans[_i % SPANS];
    const int length = 24 + _i / SPANS % LENGTHS;
    tlrs_fft_bin bins[COUNT];
    for (int k = 0; k < COUNT; k++) bins[k] = (tlrs_fft_bin){5 * k % COUNT, {0.5F, k % 3 ? 2 : 0}};
    tlrs_fft fft = {.length = length,
                    .signals = SIGNALS,
                    .bin_count = COUNT,
                    .bins = bins,
                    .most_samples = MOST};
    ASSERT_OK(_i < SPANS * LENGTHS ? tlrs_folded_dft_make(&pool, &fft, &err)
                                   : tlrs_fftw_make(&pool, &fft, &err));
    const float *x = test_random_floats((int64_t)MOST * SIGNALS),
                *z = test_random_floats(2L * COUNT * SIGNALS);
    float *spectrum = test_random_floats(2L * COUNT * SIGNALS),
          *time = test_alloc(span.count * SIGNALS, sizeof *time);
    fft.to_spectrum(&fft, span, x, spectrum);
    fft.to_time(&fft, span, z, time);
    for (int64_t i = 0; i < SIGNALS; i++) {
        double forth[2 * COUNT] = {0}, back[MOST] = {0};
        for (int64_t row = 0; row < 2L * COUNT; row++) {
            const tlrs_fft_bin bin = bins[row / 2];
            for (int64_t t = 0; t < span.count; t++) {
                const double phase = 2 * M_PI * bin.bin * (double)(span.first + t) / length,
                             entry = bin.gain[row % 2] * (row % 2 ? -sin(phase) : cos(phase));
                forth[row] += entry * x[t * SIGNALS + i];
                back[t] += entry * z[row * SIGNALS + i];
            }
            ck_assert_double_eq_tol(spectrum[row * SIGNALS + i], forth[row], 1e-5);
        }
        for (int64_t t = 0; t < span.count; t++)
            ck_assert_double_eq_tol(time[t * SIGNALS + i], back[t], 1e-5);
    }
}

/* Both layouts, with spans of both parities up to the longest that the accuracy allows. Signal 0 is
 * a constant, whose sums grow steadily and so lose the most. The last column has no gather. Where a
 * short sum cancels, its terms are the measure. */
START_TEST(a_tensor_transform_keeps_its_accuracy) {
    enum {
        TRACES = 27,
        WIDTH = 5,
        SIGNALS = TRACES * WIDTH,
        COUNT = 171,
        MOST = 2048,
        LENGTH = 2053
    };
    static const tlrs_span spans[] = {{3, 0}, {5, 1}, {-40, 81}, {-2100, 322}, {0, MOST}};
    const tlrs_span span = spans[_i % 5];
    const bool by_gather = _i >= 5;
    tlrs_device *device = test_device();
    tlrs_fft_bin bins[COUNT];
    for (int k = 0; k < COUNT; k++) bins[k] = (tlrs_fft_bin){5 * k % COUNT, {0.5F, k % 3 ? 2 : 0}};
    tlrs_fft fft = {device, LENGTH, SIGNALS, COUNT, bins, MOST, .accuracy = 1e-5};
    if (device->ops->try_tensor_dft) ASSERT_OK(device->ops->try_tensor_dft(&pool, &fft, &err));
    if (!fft.to_time) ASSERT_OK(device->ops->make_matrix_dft(&pool, &fft, &err));
    if (by_gather && !fft.convert_gathers) return; /* Only Hopper has that layout. */
    const int64_t sizes[] = {(int64_t)MOST * SIGNALS, 2L * COUNT * SIGNALS},
                  pitch = by_gather ? 1 : SIGNALS;
    const double gain = by_gather ? 3 : 1;
    float *x = test_random_floats(sizes[0]), *z = test_random_floats(sizes[1]);
    for (int64_t t = 0; t < span.count; t++) x[t * pitch] = 0.7F;
    float *time = test_upload(device, x, sizes[0], sizeof *x),
          *spectrum = test_upload(device, z, sizes[1], sizeof *z);
    const float *from[] = {test_upload(device, x, sizes[0], sizeof *x),
                           test_upload(device, z, sizes[1], sizeof *z)};
    for (int back = 0; back < 2; back++) {
        float *to = back ? time : spectrum;
        if (by_gather)
            fft.convert_gathers(
                &fft, &(tlrs_gather_pass){span, back, WIDTH, WIDTH - 1, gain, from[back], to});
        else
            (back ? fft.to_time : fft.to_spectrum)(&fft, span, from[back], to);
    }
    time = test_download(device, time, sizes[0], sizeof *x);
    spectrum = test_download(device, spectrum, sizes[1], sizeof *z);
    double(*circle)[2] = test_alloc(LENGTH, sizeof *circle);
    for (int i = 0; i < LENGTH; i++)
        circle[i][0] = cos(2 * M_PI * i / LENGTH), circle[i][1] = -sin(2 * M_PI * i / LENGTH);
    for (int64_t i = 0; i < SIGNALS; i++) {
        const int64_t first = by_gather ? (i % WIDTH * TRACES + i / WIDTH) * span.count : i;
        const bool absent = by_gather && i % WIDTH == WIDTH - 1;
        double back[MOST] = {0}, energy[2] = {0}, missed[2] = {0}, terms[2] = {0};
        for (int64_t row = 0; !absent && row < 2L * COUNT; row++) {
            const tlrs_fft_bin bin = bins[row / 2];
            double forth = 0;
            for (int64_t t = 0; t < span.count; t++) {
                const double entry = gain * bin.gain[row % 2] *
                                     circle[tlrs_wrap(bin.bin * (span.first + t), LENGTH)][row % 2];
                forth += entry * x[first + t * pitch];
                back[t] += entry * z[row * SIGNALS + i];
                terms[0] += pow(entry * x[first + t * pitch], 2);
                terms[1] += pow(entry * z[row * SIGNALS + i], 2);
            }
            energy[0] += forth * forth, missed[0] += pow(forth - spectrum[row * SIGNALS + i], 2);
        }
        for (int64_t t = 0; t < span.count; t++) {
            const double wanted = absent ? x[first + t * pitch] : back[t];
            energy[1] += wanted * wanted, missed[1] += pow(wanted - time[first + t * pitch], 2);
        }
        for (int way = 0; way < 2; way++)
            ck_assert_double_le(sqrt(missed[way]),
                                fft.accuracy * sqrt(fmax(energy[way], terms[way])));
    }
}

/* Each size of the kernel, with windows that are shut, stepped, tapered and cut by the reach. */
START_TEST(a_band_window_matches_its_definition) {
    enum { LENGTH = 600, SIGNALS = 202, REACH = 90 };
    const int64_t count = (int64_t[]){13, 150, 256}[_i], size = 2 * count * SIGNALS;
    tlrs_fft_bin *bins = test_alloc(count, sizeof *bins);
    float *x = test_random_floats(size), *add = test_random_floats(size), edge[SIGNALS];
    for (int k = 0; k < count; k++) bins[k] = (tlrs_fft_bin){k, {k ? 0.06F : 0.04F, k ? 0.06F : 0}};
    for (int i = 0; i < SIGNALS; i++) edge[i] = 0.55F * (float)i - 3;
    for (int64_t i = 0; i < size; i += 2) x[i] *= 1e-20F, add[i] *= 1e-20F;
    tlrs_device *device = test_device();
    tlrs_fft fft = {device, LENGTH, SIGNALS, count, bins, .accuracy = 1e-3};
    ASSERT_OK(device->ops->add_band_window(&pool, &fft, &err));
    ck_assert_int_ge(fft.window_reach, REACH);
    float *y = test_upload(device, x, size, sizeof *x);
    const tlrs_window_pass pass = {
        REACH,
        {test_upload(device, edge, SIGNALS, sizeof *edge), NULL, _i ? 0.1F : 1e30F},
        -2,
        y,
        _i == 1 ? NULL : test_upload(device, add, size, sizeof *add),
        y};
    fft.window(&fft, &pass);
    y = test_download(device, y, size, sizeof *y);
    for (int i = 0; i < SIGNALS; i++) {
        double wanted[2 * 256] = {0}, entries[2 * 256], energy = 0, missed = 0;
        for (int t = -REACH; t <= REACH; t++) {
            double sample = 0;
            for (int64_t row = 0; row < 2 * count; row++) {
                const tlrs_fft_bin bin = bins[row / 2];
                const double phase = 2 * M_PI * bin.bin * t / LENGTH;
                entries[row] = bin.gain[row % 2] * (row % 2 ? -sin(phase) : cos(phase));
                sample += entries[row] * x[row * SIGNALS + i];
            }
            sample *= pass.gain * tlrs_window_at(edge[i], pass.window.steepness, (float)abs(t));
            for (int64_t row = 0; row < 2 * count; row++) wanted[row] += entries[row] * sample;
        }
        for (int64_t row = 0, at = i; row < 2 * count; row++, at += SIGNALS) {
            energy += pow(x[at], 2);
            missed += pow(wanted[row] + (pass.add ? add[at] : 0) - y[at], 2);
        }
        ck_assert_double_lt(sqrt(missed / energy), 9e-4 * fabsf(pass.gain));
    }
}

START_TEST(the_variants_hold_every_kind_of_panel) {
    fixture f;
    set_up(&f, _i);
    int64_t bases = 0, kinds[3] = {0}, values[TLRS_PRECISION_COUNT] = {0};
    for (int k = 0; k < BINS; k++) {
        tlrs_matrix matrix;
        ASSERT_OK(tlrs_kernel_load(&pool, &f.kernel, k, &matrix, &err));
        for (int64_t i = 0; i < matrix.factors.panel_count; i++)
            if (i < tlrs_tile_panel(matrix.tiling, 0, 0))
                bases += matrix.factors.panels[i].kind == TLRS_PANEL_VECTORS;
            else
                kinds[matrix.factors.panels[i].kind]++;
        for (int p = 0; p < TLRS_PRECISION_COUNT; p++) values[p] += matrix.factors.value_count[p];
    }
    ck_assert_int_gt(bases, 0);
    for (int i = 0; i < 3; i++)
        ck_assert(kinds[i] > 0 && (values[i] > 0 || (i == TLRS_FP32 && f.is.tolerance > 1e-3)));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("mdc");
    TCase *tests = test_case(suite, "mdc");
    tcase_add_loop_test(tests, mdc_matches_its_definition_and_its_adjoint, 0,
                        test_wants_gpu() ? ALL_VARIANTS : STACKED_VARIANTS);
    if (test_wants_gpu()) {
        tcase_add_loop_test(tests, a_tensor_transform_keeps_its_accuracy, 0,
                            test_wants_gpu() ? 10 : 5);
        tcase_add_loop_test(tests, a_band_window_matches_its_definition, 0, 3);
        tcase_add_loop_test(tests, an_update_is_a_product_and_a_combination, 0, STACKED_VARIANTS);
    }
    if (test_wants_gpu() && context.ranks.size == 1) /* Some ranks' shares are left as stacks. */
        tcase_add_loop_test(tests, dense_cores_add_no_more_than_the_spare_accuracy,
                            STACKED_VARIANTS, ALL_VARIANTS);
    else {
        tcase_add_loop_test(tests, the_threads_change_no_bit_of_a_narrow_product, 0, 2);
    }
    tcase_add_loop_test(tests, cpu_transforms_match_their_definition, 0,
                        SPANS * LENGTHS * CPU_TRANSFORMS);
    tcase_add_loop_test(tests, the_variants_hold_every_kind_of_panel, 1, 3);
    return suite;
}
