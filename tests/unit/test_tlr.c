/* The public API of whole kernels, on each back end and on several ranks. */
#include "support/devices.h"
#include "support/harness.h"

#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SOURCES = 11, RECEIVERS = 7, NFFT = 15, BINS = 8, GATHERS = 5 };
static const double DT = 0.004, SPACING = 10;

static tlrs_c32 slices[BINS][SOURCES][RECEIVERS];
static double xyz[SOURCES][3];

static int read_slice(void *state, int64_t index, void *entry) {
    memcpy(entry, slices[index], sizeof slices[index]);
    return state && index == 3;
}

static const char *device_name(void) {
    return test_wants_gpu() ? "cuda" : "cpu";
}

static void close_kernel(void *kernel) {
    tlrs_tlr_close(kernel);
}

static tlrs_status compress(bool fails, tlrs_tlr **kernel) {
    const tlrs_array values = {.element = TLRS_COMPLEX64,
                               .rank = 3,
                               .shape = {BINS, SOURCES, RECEIVERS},
                               .read = read_slice,
                               .state = fails ? slices : NULL},
                     sources = {xyz, TLRS_FLOAT64, 2, .shape = {SOURCES, 3}},
                     receivers = {xyz, TLRS_FLOAT64, 2, .shape = {RECEIVERS, 3}};
    const tlrs_argument arguments[] = {{"slices", .array = &values},
                                       {"slices/source_xyz", .array = &sources},
                                       {"slices/receiver_xyz", .array = &receivers},
                                       {"dt", .text = "0.004"},
                                       {"nfft", .text = "15"},
                                       {"tol", .text = "1e-7"},
                                       {"tile", .text = "4"},
                                       {"device", .text = device_name()},
                                       {0}};
    return tlrs_tlr_compress(arguments, NULL, kernel, &err);
}

/* Each rank has a file of its own with the same kernel, which they open alone or together. */
static tlrs_tlr *make_kernel(bool shared) {
    char path[] = "/tmp/tlrseis-test-XXXXXX", handle[32];
    tlrs_tlr *kernel;
    for (int s = 0; s < SOURCES; s++) xyz[s][0] = SPACING * s;
    for (int i = 0; i < BINS * SOURCES * RECEIVERS; i++)
        ((tlrs_c32 *)slices)[i] = (tlrs_c32)(sin(i * i) + I * cos(0.3 * i * i));
    fclose(fdopen(mkstemp(path), "w"));
    ASSERT_OK(compress(false, &kernel));
    ASSERT_OK(tlrs_tlr_save(kernel, path, NULL, &err));
    tlrs_tlr_close(kernel);
    snprintf(handle, sizeof handle, "%lld", (long long)context.ranks.handle);
    const tlrs_argument arguments[] = {
        {"kernel", .text = path},
        {"device", .text = device_name()},
        {shared && context.ranks.size > 1 ? "communicator" : NULL, .text = handle},
        {0}};
    ASSERT_OK(tlrs_tlr_open(arguments, NULL, &kernel, &err));
    ASSERT_OK(tlrs_pool_defer(&pool, close_kernel, kernel, &err));
    remove(path);
    return kernel;
}

static double kernel_at(int s, int r, int lag) {
    double sum = crealf(slices[0][s][r]);
    for (int k = 1; k < BINS; k++)
        sum += 2 * creal(slices[k][s][r] * cexp(2 * M_PI * I * k * lag / NFFT));
    return sum / NFFT;
}

static tlrs_array gathers(float *values, int traces, bool time_first, bool on_device) {
    return (tlrs_array){values,
                        TLRS_FLOAT32,
                        3,
                        {time_first ? NFFT : GATHERS, traces, time_first ? GATHERS : NFFT},
                        .on_device = on_device};
}

static int64_t place(bool time_first, int traces, int g, int trace, int t) {
    return time_first ? (t * traces + trace) * GATHERS + g : (g * traces + trace) * NFFT + t;
}

START_TEST(the_product_is_the_convolution) {
    const bool time_first = _i & 1, on_device = _i & 2 && test_wants_gpu();
    const int start = time_first ? -4 : 0;
    tlrs_tlr *kernel = make_kernel(true);
    tlrs_device *device = test_device();
    float *x = test_random_floats(GATHERS * RECEIVERS * NFFT), y[GATHERS * SOURCES * NFFT] = {0};
    const tlrs_array from = gathers(
                         on_device ? test_upload(device, x, GATHERS * RECEIVERS * NFFT, sizeof *x)
                                   : x,
                         RECEIVERS, time_first, on_device),
                     to = gathers(on_device ? test_upload(device, y, sizeof y, 1) : y, SOURCES,
                                  time_first, on_device);
    const tlrs_setting settings[] = {{"time_first", time_first},
                                     {"receiver_start", start},
                                     {"batch", _i & 4 ? 2 : GATHERS},
                                     {"gain", 3},
                                     {0}};
    ASSERT_OK(tlrs_tlr_apply(kernel, &from, &to, settings, NULL, &err));
    const float *found = on_device ? test_download(device, to.values, sizeof y, 1) : y;
    for (int i = 0; i < GATHERS * SOURCES * NFFT; i += 7) {
        const int g = i / (SOURCES * NFFT), s = i / NFFT % SOURCES, t = i % NFFT;
        double sum = 0;
        for (int r = 0; r < RECEIVERS; r++)
            for (int n = 0; n < NFFT; n++)
                sum += kernel_at(s, r, t - n - start) * x[place(time_first, RECEIVERS, g, r, n)];
        ck_assert_double_eq_tol(found[place(time_first, SOURCES, g, s, t)], 3 * DT * SPACING * sum,
                                1e-5);
    }
}

typedef struct {
    bool on_device, cancels;
    float *data;
    int progress, ranks;
} listener;

enum { ANSWER = GATHERS * RECEIVERS * (NFFT + 1) / 2 };

static int take_data(void *state, const char *name, tlrs_array *array) {
    listener *self = state;
    if (strcmp(name, "data") != 0) return 0;
    ck_assert_int_eq(array->shape[0] * array->shape[1] * array->shape[2], ANSWER);
    self->data = test_random_floats(ANSWER);
    if (self->on_device) self->data = test_upload(test_device(), self->data, ANSWER, sizeof(float));
    array->values = self->data;
    array->on_device = self->on_device;
    return 0;
}

static void count_progress(void *state, const char *unit, double done, double total,
                           double residual) {
    (void)unit, (void)residual;
    ((listener *)state)->progress += done == total;
}

static void note_ranks(void *state, const char *key, const char *json) {
    if (strcmp(key, "ranks") == 0) ((listener *)state)->ranks = (int)strtol(json, NULL, 10);
}

static int cancel(void *state) {
    return ((listener *)state)->cancels;
}

static tlrs_status deconvolve(tlrs_tlr *kernel, float *up, const char *groups, listener *self) {
    const tlrs_array array = gathers(
        self->on_device ? test_upload(test_device(), up, GATHERS * SOURCES * NFFT, sizeof *up) : up,
        SOURCES, false, self->on_device);
    const tlrs_argument arguments[] = {{"up", .array = &array},
                                       {"iterations", .text = "4"},
                                       {"batch", .text = "2"},
                                       {"groups", .text = groups},
                                       {0}};
    const tlrs_callbacks callbacks = {self, NULL, count_progress, cancel, take_data, note_ranks};
    return tlrs_tlr_mdd(kernel, arguments, &callbacks, &err);
}

START_TEST(every_rank_gets_the_whole_result_in_its_own_memory) {
    float *up = test_random_floats(GATHERS * SOURCES * NFFT);
    tlrs_tlr *kernel = make_kernel(true);
    listener alone = {0}, shared = {.on_device = test_wants_gpu()},
             cancelling = {.cancels = context.ranks.rank == context.ranks.size - 1};
    ASSERT_OK(deconvolve(make_kernel(false), up, "1", &alone));
    ck_assert_int_eq(deconvolve(kernel, up, "1", &cancelling), TLRS_ESTOPPED);
    ASSERT_OK(deconvolve(kernel, up, _i && context.ranks.size > 1 ? "2" : "1", &shared));
    ck_assert_int_eq(shared.ranks, context.ranks.size);
    ck_assert_int_eq(shared.progress > 0, context.ranks.rank == 0);
    const float *found = test_download(test_device(), shared.data, ANSWER, sizeof *found);
    double error = 0, size = 0;
    for (int i = 0; i < ANSWER; i++)
        error += pow(found[i] - alone.data[i], 2), size += pow(alone.data[i], 2);
    ck_assert_double_lt(sqrt(error / size), 1e-4);
}

START_TEST(misuse_is_refused) {
    tlrs_tlr *kernel = make_kernel(false), *failed = kernel;
    float values[2][GATHERS * SOURCES * NFFT] = {{0}};
    const tlrs_array x = gathers(values[0], RECEIVERS, false, false),
                     y = gathers(values[1], SOURCES, false, false),
                     over_x = gathers(values[0], SOURCES, false, false),
                     not_on_gpu = gathers(values[0], RECEIVERS, false, true);
    double number;
    ck_assert_int_eq(compress(true, &failed), TLRS_EIO);
    ck_assert_ptr_null(failed);
    ck_assert_int_eq(tlrs_tlr_open(NULL, NULL, &failed, NULL), TLRS_EUSAGE);
    ck_assert_int_eq(tlrs_tlr_apply(NULL, &x, &y, NULL, NULL, NULL), TLRS_EUSAGE);
    ck_assert_int_eq(tlrs_tlr_apply(kernel, NULL, &y, NULL, NULL, NULL), TLRS_EUSAGE);
    ck_assert_int_eq(tlrs_tlr_apply(kernel, &x, &over_x, NULL, NULL, NULL), TLRS_EUSAGE);
    ck_assert_int_eq(tlrs_tlr_apply(kernel, &not_on_gpu, &y, NULL, NULL, NULL), TLRS_EUSAGE);
    ck_assert_int_eq(tlrs_tlr_apply(kernel, &y, &x, NULL, NULL, NULL), TLRS_EDATA);
    ck_assert_int_eq(tlrs_tlr_mdd(kernel, NULL, NULL, NULL), TLRS_EUSAGE);
    ck_assert_int_eq(tlrs_tlr_image(kernel, NULL, NULL, NULL), TLRS_EUSAGE);
    ck_assert_int_eq(tlrs_tlr_query(kernel, "source_xyz", &number, 1, NULL), TLRS_EUSAGE);
    ck_assert_int_eq(tlrs_tlr_expand(kernel, BINS, values[0], NULL), TLRS_EUSAGE);
    ASSERT_OK(tlrs_tlr_apply(kernel, &x, &y, NULL, NULL, &err));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("tlr");
    TCase *cases = test_case(suite, "api");
    tcase_add_loop_test(cases, the_product_is_the_convolution, 0, 8);
    tcase_add_loop_test(cases, every_rank_gets_the_whole_result_in_its_own_memory, 0, 2);
    tcase_add_test(cases, misuse_is_refused);
    return suite;
}
