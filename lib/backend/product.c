#include "backend/product.h"

#include <stdlib.h>
#include <string.h>

tlrs_status tlrs_product_make(tlrs_pool *pool, const tlrs_packed *packed, int64_t width,
                              tlrs_product *product, tlrs_error *err) {
    *product = (tlrs_product){.packed = packed, .width = width};
    return packed->device->ops->make_product(pool, product, err);
}

static int largest_first(const void *a, const void *b) {
    return (tlrs_strip_bytes(a) < tlrs_strip_bytes(b)) -
           (tlrs_strip_bytes(a) > tlrs_strip_bytes(b));
}

tlrs_status tlrs_waves_make(tlrs_pool *pool, const tlrs_packed *packed, int64_t slots,
                            int64_t least_strips, tlrs_waves *waves, tlrs_error *err) {
    *waves = (tlrs_waves){0};
    TLRS_ALLOC(pool, waves->first_slice, packed->slice_count + 1, err);
    TLRS_ALLOC(pool, waves->first_slot, packed->slice_count, err);
    for (int64_t i = 0, filled = 0; i < packed->slice_count; i++) {
        const tlrs_packed_slice *slice = &packed->slices[i];
        bool starts = i == 0 || slice->on_host || slice[-1].on_host;
        if (!starts && filled + slice->slots > slots)
            starts = tlrs_min(tlrs_wave_strips(packed, waves, 0, waves->count - 1).count,
                              tlrs_wave_strips(packed, waves, 1, waves->count - 1).count) >=
                     least_strips;
        if (starts) filled = 0, waves->count++;
        waves->first_slice[waves->count] = i + 1;
        waves->first_slot[i] = filled;
        filled += slice->slots;
        waves->most_slots = tlrs_max(waves->most_slots, filled);
    }
    for (int side = 0; side < 2; side++) {
        const int64_t count = packed->first_strip[side][packed->slice_count];
        TLRS_ALLOC(pool, waves->strips[side], count, err);
        memcpy(waves->strips[side], packed->strips[side], (size_t)count * sizeof(tlrs_strip));
        for (int64_t wave = 0; wave < waves->count; wave++) {
            const tlrs_span strips = tlrs_wave_strips(packed, waves, side, wave);
            qsort(waves->strips[side] + strips.first, (size_t)strips.count, sizeof(tlrs_strip),
                  largest_first);
        }
    }
    return TLRS_OK;
}
