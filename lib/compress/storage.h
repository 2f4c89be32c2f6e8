/* Complex vectors rounded to a storage precision, each with a scale of its own. */
#ifndef TLRS_COMPRESS_STORAGE_H
#define TLRS_COMPRESS_STORAGE_H

#include "core/factors.h"

#include <string.h>

extern const char *const tlrs_precision_names[TLRS_PRECISION_COUNT];

/* For finite halves. */
static inline float tlrs_half_to_float(uint16_t half) {
    const uint32_t bits = (uint32_t)(half & 0x8000) << 16 | (uint32_t)(half & 0x7fff) << 13;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value * 0x1p112F;
}

/* Gives the scale by which the stored values approximate the vector. fp32 is exact. */
float tlrs_encode(tlrs_precision precision, const tlrs_c32 *vector, int64_t length, void *stored);

void tlrs_decode(tlrs_precision precision, const void *stored, int64_t length, float scale,
                 tlrs_c32 *vector);

/* The squared norm of what encoding would lose; length is at most TLRS_LARGEST_TILE. */
double tlrs_rounding_energy(tlrs_precision precision, const tlrs_c32 *vector, int64_t length);

/* The squared norm. */
double tlrs_energy(const tlrs_c32 *values, int64_t count);

#endif
