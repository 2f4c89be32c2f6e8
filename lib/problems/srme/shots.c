#include "problems/srme/shots.h"

#include <math.h>
#include <string.h>

/* A spike of this height gives gathers of a size near 1. */
static double spike_height(const tlrs_loaded_kernel *loaded) {
    return sqrt((double)loaded->kernel->survey.receivers.count);
}

static tlrs_status make_weights(tlrs_pool *pool, const tlrs_loaded_kernel *loaded,
                                tlrs_shots *shots, tlrs_error *err) {
    const tlrs_survey *survey = &loaded->kernel->survey;
    const tlrs_span own = tlrs_own_traces(loaded, TLRS_RECEIVERS);
    const double usual =
        tlrs_pack_unit(loaded->kernel, true) / tlrs_pack_unit(loaded->kernel, false);
    float *unweight;
    TLRS_ALLOC(pool, unweight, own.count, err);
    for (int64_t i = 0; i < own.count; i++)
        unweight[i] = (float)tlrs_ratio(usual, survey->receiver_weight[own.first + i]);
    shots->scale = loaded->unit / (survey->sampling.dt * usual * spike_height(loaded));
    shots->unweight = tlrs_device_clone(pool, loaded->packed.device, unweight,
                                        own.count * (int64_t)sizeof *unweight, err);
    return shots->unweight ? TLRS_OK : TLRS_ENOMEM;
}

tlrs_status tlrs_shots_make(tlrs_pool *pool, const tlrs_loaded_kernel *loaded, int64_t width,
                            tlrs_shots *shots, tlrs_error *err) {
    const tlrs_span record = {0, loaded->kernel->survey.sampling.nt};
    *shots = (tlrs_shots){.space = tlrs_time_space(loaded, TLRS_RECEIVERS, width, record)};
    const tlrs_space *space = &shots->space;
    TLRS_ALLOC(pool, shots->factors, loaded->packed.slice_count, err);
    const tlrs_mdc_shape shape = {.domain = space, .range = space, .filter = shots->factors};
    TLRS_TRY(tlrs_mdc_make(pool, loaded, &shape, &shots->mdc, err));
    shots->mdc.filter = loaded->filter;
    shots->predict = tlrs_op_adjoint(pool, tlrs_op_conjugate(pool, &shots->mdc.op));
    TLRS_TRY(tlrs_op_check(shots->predict, err));
    TLRS_TRY(tlrs_block_make(pool, space, record, &shots->data, err));
    TLRS_TRY(tlrs_mirror_make(pool, space->device, space->traces * width, &shots->spikes, err));
    return make_weights(pool, loaded, shots, err);
}

void tlrs_shots_use_filter(tlrs_shots *shots, const tlrs_c64 *filter) {
    const tlrs_loaded_kernel *loaded = shots->mdc.loaded;
    for (int64_t i = 0; filter && i < loaded->packed.slice_count; i++)
        shots->factors[i] =
            (tlrs_c32)filter[loaded->slices[i]] * (loaded->filter ? loaded->filter[i] : 1);
    shots->mdc.filter = filter ? shots->factors : loaded->filter;
}

tlrs_block tlrs_shots_load(const tlrs_shots *shots, const int64_t *stations, int64_t count,
                           bool reciprocal) {
    const tlrs_mdc *mdc = &shots->mdc;
    const tlrs_span own = tlrs_own_traces(mdc->loaded, TLRS_RECEIVERS);
    const int64_t width = shots->space.width, bytes = own.count * width * (int64_t)sizeof(float);
    const tlrs_block spikes = mdc->spectrum[TLRS_RECEIVERS], gathers = mdc->spectrum[TLRS_SOURCES];
    memset(shots->spikes.host, 0, (size_t)bytes);
    for (int64_t c = 0; c < count; c++)
        if (stations[c] >= own.first && stations[c] < own.first + own.count)
            shots->spikes.host[(stations[c] - own.first) * width + c] =
                (float)spike_height(mdc->loaded);
    tlrs_device_transfer(shots->space.device, shots->spikes.device, shots->spikes.host, bytes);
    tlrs_transform_to_spectrum(mdc->transform[0], (tlrs_span){0, 1}, shots->spikes.device,
                               spikes.values);
    tlrs_op_apply(reciprocal ? &mdc->op : shots->predict, spikes, gathers);
    tlrs_transform_to_time(mdc->transform[0], shots->data.samples, gathers.values,
                           shots->data.values);
    return gathers;
}
