#include "operator/space.h"

tlrs_status tlrs_block_make(tlrs_pool *pool, const tlrs_space *space, tlrs_span samples,
                            tlrs_block *block, tlrs_error *err) {
    *block = tlrs_block_on(tlrs_block_in(space, NULL), samples);
    TLRS_DEVICE_ALLOC(pool, space->device, block->values,
                      samples.count * space->traces * space->width, err);
    return TLRS_OK;
}

void tlrs_space_mix(const tlrs_space *space, tlrs_mix mix) {
    mix.traces = space->traces;
    mix.width = space->width;
    space->device->ops->mix(space->device, &mix);
}

static void fetch_sums(const tlrs_space *space, double *sums) {
    tlrs_device_transfer(space->device, sums, space->device->scalars,
                         space->width * (int64_t)sizeof *sums);
    tlrs_ranks_sum(space->ranks, sums, space->width);
}

void tlrs_block_dot(const tlrs_space *space, tlrs_block x, tlrs_block y, double *sums) {
    tlrs_device_dot(space->device, x.samples.count * space->traces, space->width, x.values,
                    y.values, space->device->scalars);
    fetch_sums(space, sums);
}

void tlrs_block_combine(const tlrs_space *space, const double *a, tlrs_block x, const double *b,
                        tlrs_block y, double *energy) {
    tlrs_device *device = space->device;
    double *a_there = device->scalars + space->width, *b_there = a_there + space->width;
    tlrs_device_copy(device, a_there, a, space->width * (int64_t)sizeof *a);
    tlrs_device_transfer(device, b_there, b, space->width * (int64_t)sizeof *b);
    tlrs_device_combine(device, x.samples.count * space->traces, space->width, a_there, x.values,
                        b_there, y.values, energy ? device->scalars : NULL);
    if (energy) fetch_sums(space, energy);
}
