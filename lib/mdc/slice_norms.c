#include "mdc/slice_norms.h"

#include <string.h>

enum { STEPS = 12 };

typedef struct {
    tlrs_space spaces[2];
    tlrs_block blocks[2];
    tlrs_mdc mdc;
    float *host;
} iteration;

static tlrs_status make(tlrs_pool *pool, const tlrs_loaded_kernel *loaded, iteration *work,
                        tlrs_error *err) {
    for (int side = 0; side < 2; side++) {
        work->spaces[side] = tlrs_spectrum_space(loaded, side, 1);
        TLRS_TRY(tlrs_block_make(pool, &work->spaces[side], work->spaces[side].samples,
                                 &work->blocks[side], err));
    }
    const tlrs_mdc_shape shape = {.domain = &work->spaces[TLRS_RECEIVERS],
                                  .range = &work->spaces[TLRS_SOURCES]};
    TLRS_ALLOC(pool, work->host, tlrs_space_size(shape.domain), err);
    return tlrs_mdc_make(pool, loaded, &shape, &work->mdc, err);
}

/* Gives a vector a length of 1, and returns the one that it had. */
static double normalise(float *values, int64_t count) {
    double energy = 0;
    for (int64_t i = 0; i < count; i++) energy += (double)values[i] * values[i];
    const double factor = tlrs_ratio(1, sqrt(energy));
    for (int64_t i = 0; i < count; i++) values[i] = (float)(factor * values[i]);
    return sqrt(energy);
}

static tlrs_status iterate(tlrs_pool *scratch, const tlrs_loaded_kernel *loaded, double *norms,
                           tlrs_error *err) {
    const tlrs_survey *survey = &loaded->kernel->survey;
    tlrs_device *device = loaded->packed.device;
    iteration work;
    TLRS_TRY(tlrs_agree(&loaded->group, make(scratch, loaded, &work, err), err));
    const int64_t size = 2 * survey->receivers.count, slices = loaded->packed.slice_count,
                  bytes = slices * size * (int64_t)sizeof *work.host;
    const tlrs_block x = work.blocks[TLRS_RECEIVERS], y = work.blocks[TLRS_SOURCES];
    memset(norms, 0, (size_t)survey->bin_count * sizeof *norms);
    for (int64_t i = 0; i < slices * size; i++)
        work.host[i] = (float)tlrs_random_uniform(
            0, (uint64_t)(survey->bins[loaded->slices[i / size]] * size + i % size));
    for (int step = 0; step < STEPS; step++) {
        tlrs_device_transfer(device, x.values, work.host, bytes);
        tlrs_op_apply(&work.mdc.op, x, y);
        tlrs_op_apply_adjoint(&work.mdc.op, y, x);
        tlrs_device_transfer(device, work.host, x.values, bytes);
        for (int64_t i = 0; i < slices; i++)
            norms[loaded->slices[i]] = loaded->unit * sqrt(normalise(work.host + i * size, size));
    }
    tlrs_ranks_max(&loaded->group, norms, survey->bin_count);
    return tlrs_device_check(device, &loaded->group, err);
}

tlrs_status tlrs_slice_norms(const tlrs_loaded_kernel *loaded, double *norms, tlrs_error *err) {
    tlrs_pool scratch = {0};
    return tlrs_pool_finish(&scratch, iterate(&scratch, loaded, norms, err));
}
