#include "compress/storage.h"

#include "core/tiling.h"

void tlrs_round_vector(tlrs_precision precision, const tlrs_c32 *vector, int64_t length,
                       tlrs_c32 *rounded) {
    tlrs_c32 stored[TLRS_LARGEST_TILE];
    const tlrs_storage_type *type = &tlrs_storage_types[precision];
    type->decode(stored, length, type->encode(vector, length, stored), rounded);
}

double tlrs_rounding_energy(tlrs_precision precision, const tlrs_c32 *vector, int64_t length) {
    tlrs_c32 lost[TLRS_LARGEST_TILE];
    tlrs_round_vector(precision, vector, length, lost);
    for (int64_t i = 0; i < length; i++) lost[i] -= vector[i];
    return tlrs_energy(lost, length);
}

TLRS_VECTORISED double tlrs_energy(const tlrs_c32 *values, int64_t count) {
    enum { LANES = 16 };
    const float *parts = (const float *)values;
    double lanes[LANES] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + LANES <= 2 * count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += (double)parts[i + lane] * parts[i + lane];
    for (; i < 2 * count; i++) sum += (double)parts[i] * parts[i];
    for (int lane = 0; lane < LANES; lane++) sum += lanes[lane];
    return sum;
}
