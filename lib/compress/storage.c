#include "compress/storage.h"

#include "core/tiling.h"

#include <math.h>

const char *const tlrs_precision_names[TLRS_PRECISION_COUNT] = {"fp32", "fp16", "int8"};

/* int8 and fp16 vectors both peak here, which keeps halves far from their subnormal range. */
static const float PEAK = 127;

/* Rounds to nearest; what would be subnormal becomes zero, since subnormals are slow. */
static uint16_t float_to_half(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const int32_t magnitude = (int32_t)(((bits & 0x7fffffff) + 0x1000) >> 13) - (112 << 10);
    return (uint16_t)((bits >> 16 & 0x8000) | (uint32_t)(magnitude < 0x400 ? 0 : magnitude));
}

/* The bits of positive floats sort as integers, and an integer maximum vectorises. */
static inline float largest_part(const float *parts, int64_t count) {
    int32_t largest = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, &parts[i], sizeof bits);
        bits &= 0x7fffffff;
        largest = bits > largest ? bits : largest;
    }
    float value;
    memcpy(&value, &largest, sizeof value);
    return value;
}

TLRS_VECTORISED float tlrs_encode(tlrs_precision precision, const tlrs_c32 *vector, int64_t length,
                                  void *stored) {
    const float *parts = (const float *)vector;
    if (precision == TLRS_FP32) {
        memcpy(stored, vector, (size_t)length * sizeof *vector);
        return 1;
    }
    const float peak = largest_part(parts, 2 * length);
    const float gain = peak > 1e-30F ? PEAK / peak : 0;
    if (precision == TLRS_FP16)
        for (int64_t i = 0; i < 2 * length; i++)
            ((uint16_t *)stored)[i] = float_to_half(gain * parts[i]);
    else
        for (int64_t i = 0; i < 2 * length; i++)
            ((int8_t *)stored)[i] = (int8_t)((int32_t)(gain * parts[i] + 128.5F) - 128);
    return gain > 0 ? peak / PEAK : 0;
}

TLRS_VECTORISED void tlrs_decode(tlrs_precision precision, const void *stored, int64_t length,
                                 float scale, tlrs_c32 *vector) {
    float *parts = (float *)vector;
    if (precision == TLRS_FP32)
        for (int64_t i = 0; i < 2 * length; i++) parts[i] = scale * ((const float *)stored)[i];
    else if (precision == TLRS_FP16)
        for (int64_t i = 0; i < 2 * length; i++)
            parts[i] = scale * tlrs_half_to_float(((const uint16_t *)stored)[i]);
    else
        for (int64_t i = 0; i < 2 * length; i++)
            parts[i] = scale * (float)((const int8_t *)stored)[i];
}

double tlrs_rounding_energy(tlrs_precision precision, const tlrs_c32 *vector, int64_t length) {
    if (precision == TLRS_FP32) return 0;
    uint16_t stored[2 * TLRS_LARGEST_TILE];
    tlrs_c32 lost[TLRS_LARGEST_TILE];
    tlrs_decode(precision, stored, length, tlrs_encode(precision, vector, length, stored), lost);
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
