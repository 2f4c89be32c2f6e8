#include "mdc/slice_filter.h"

#include <complex.h>

enum { MOST_ROWS = 8 }; /* A GPU's thread takes this many of a mix's samples. */

void tlrs_filter_slices(const tlrs_packed *packed, tlrs_filter_pass pass) {
    tlrs_device *device = packed->device;
    const int64_t plane = pass.traces * pass.pitch;
    int64_t rows = 1;
    if (pass.pitch == pass.width) {
        while (rows < MOST_ROWS && plane % (2 * rows) == 0) rows *= 2;
        pass.traces = 1;
        pass.pitch = pass.width = plane / rows;
    }
    for (int64_t i = 0; i < packed->slice_count; i++) {
        const float a = crealf(pass.factors[i]), b = packed->slices[i].is_real ? 0
                                                     : pass.conjugate ? -cimagf(pass.factors[i])
                                                                      : cimagf(pass.factors[i]);
        const tlrs_block real = {pass.spectrum + 2 * i * plane, {0, rows}, pass.pitch, true},
                         imaginary = {real.values + plane, {0, rows}, pass.pitch, true},
                         spare = {pass.spare, {0, rows}, pass.width, true};
        tlrs_mix steps[] = {
            {.out = spare, .terms = {{real, .gain = b}}},
            {.out = real, .terms = {{real, .gain = a}, {imaginary, .gain = -b}}},
            {.out = imaginary, .terms = {{imaginary, .gain = a}, {spare, .gain = 1}}}};
        for (int step = 0; step < 3; step++) {
            steps[step].traces = pass.traces;
            steps[step].width = pass.width;
            device->ops->mix(device, &steps[step]);
        }
    }
}
