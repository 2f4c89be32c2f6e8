#include "core/storage_type.h"

#include <string.h>

/* int8 and fp16 vectors both peak here, which keeps fp16 far from its subnormal range. */
static const float PEAK = 127;

/* Rounds to nearest; what would be subnormal becomes zero, since subnormals are slow. */
static uint16_t float_to_fp16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const int32_t magnitude = (int32_t)(((bits & 0x7fffffff) + 0x1000) >> 13) - (112 << 10);
    return (uint16_t)((bits >> 16 & 0x8000) | (uint32_t)(magnitude < 0x400 ? 0 : magnitude));
}

/* The value must be finite. */
static inline float fp16_to_float(uint16_t stored) {
    const uint32_t bits = (uint32_t)(stored & 0x8000) << 16 | (uint32_t)(stored & 0x7fff) << 13;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value * 0x1p112F;
}

/* The bits of positive floats sort as integers, and an integer maximum vectorises. A peak too
 * small to divide by counts as 0. */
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
    return value > 1e-30F ? value : 0;
}

float tlrs_encode_fp32(const tlrs_c32 *vector, int64_t length, void *stored) {
    memcpy(stored, vector, (size_t)length * sizeof *vector);
    return 1;
}

TLRS_VECTORISED float tlrs_encode_fp16(const tlrs_c32 *vector, int64_t length, void *stored) {
    const float *parts = (const float *)vector;
    const float peak = largest_part(parts, 2 * length), gain = peak > 0 ? PEAK / peak : 0;
    for (int64_t i = 0; i < 2 * length; i++)
        ((uint16_t *)stored)[i] = float_to_fp16(gain * parts[i]);
    return peak / PEAK;
}

TLRS_VECTORISED float tlrs_encode_int8(const tlrs_c32 *vector, int64_t length, void *stored) {
    const float *parts = (const float *)vector;
    const float peak = largest_part(parts, 2 * length), gain = peak > 0 ? PEAK / peak : 0;
    for (int64_t i = 0; i < 2 * length; i++)
        ((int8_t *)stored)[i] = (int8_t)((int32_t)(gain * parts[i] + 128.5F) - 128);
    return peak / PEAK;
}

TLRS_VECTORISED void tlrs_decode_fp32(const void *stored, int64_t length, float scale,
                                      tlrs_c32 *vector) {
    for (int64_t i = 0; i < 2 * length; i++)
        ((float *)vector)[i] = scale * ((const float *)stored)[i];
}

TLRS_VECTORISED void tlrs_decode_fp16(const void *stored, int64_t length, float scale,
                                      tlrs_c32 *vector) {
    for (int64_t i = 0; i < 2 * length; i++)
        ((float *)vector)[i] = scale * fp16_to_float(((const uint16_t *)stored)[i]);
}

TLRS_VECTORISED void tlrs_decode_int8(const void *stored, int64_t length, float scale,
                                      tlrs_c32 *vector) {
    for (int64_t i = 0; i < 2 * length; i++)
        ((float *)vector)[i] = scale * (float)((const int8_t *)stored)[i];
}
