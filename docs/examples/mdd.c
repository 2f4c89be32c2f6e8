/* Compresses slices that a function makes, convolves a spike with them, and deconvolves it. */
#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tlrseis.h>

enum { STATIONS = 200, NFFT = 64, SLICES = 20, SPIKE = 90 * NFFT + 5 };
static const double DT = 0.004, SPACING = 5, DEPTH = 10, VELOCITY = 1500, PI = 3.141592653589793;

static int make_slice(void *state, int64_t bin, void *entry) {
    const double wavenumber = 2 * PI * (double)bin / (NFFT * DT) / VELOCITY;
    float complex *slice = entry;
    (void)state;
    for (int s = 0; s < STATIONS; s++)
        for (int r = 0; r < STATIONS; r++) {
            const double distance = hypot(SPACING * (s - r), DEPTH);
            *slice++ = (float complex)(cexp(-I * wavenumber * distance) / pow(distance, 2));
        }
    return 0;
}

/* Of the result's datasets, only one is given memory. */
static int keep_data(void *state, const char *name, tlrs_array *array) {
    if (strcmp(name, "data") != 0) return 0;
    array->on_device = 0;
    array->values = calloc((size_t)(array->shape[0] * array->shape[1] * array->shape[2]), 4);
    *(tlrs_array *)state = *array;
    return !array->values;
}

int main(void) {
    static float spike[STATIONS * NFFT] = {[SPIKE] = 1}, up[STATIONS * NFFT];
    const tlrs_array slices = {.element = TLRS_COMPLEX64,
                               .rank = 3,
                               .shape = {SLICES, STATIONS, STATIONS},
                               .read = make_slice},
                     x = {.values = spike, .rank = 3, .shape = {1, STATIONS, NFFT}},
                     y = {.values = up, .rank = 3, .shape = {1, STATIONS, NFFT}};
    const tlrs_argument survey[] = {{"slices", .array = &slices},
                                    {"sources", .text = "0:995:5,0,0"},
                                    {"receivers", .text = "0:995:5,0,10"},
                                    {"dt", .text = "0.004"},
                                    {"nfft", .text = "64"},
                                    {0}},
                        job[] = {{"up", .array = &y}, {"iterations", .text = "20"}, {0}};
    tlrs_array data = {0};
    const tlrs_callbacks callbacks = {.state = &data, .result = keep_data};
    tlrs_tlr *kernel;
    tlrs_error err;
    const int failed = tlrs_tlr_compress(survey, NULL, &kernel, &err) ||
                       tlrs_tlr_apply(kernel, &x, &y, NULL, NULL, &err) ||
                       tlrs_tlr_mdd(kernel, job, &callbacks, &err);
    const float *found = data.values;
    int64_t peak = 0;
    for (int64_t i = 0; !failed && i < data.shape[1] * data.shape[2]; i++)
        if (found[i] > found[peak]) peak = i;
    if (failed)
        fprintf(stderr, "%s\n", err.text);
    else
        printf("the spike is at receiver %d, sample %d\n", (int)(peak / data.shape[2]),
               (int)(peak % data.shape[2]));
    free(data.values);
    tlrs_tlr_close(kernel);
    return failed;
}
