/* 128-bit vectors in the compiler's own notation, which suit NEON and SSE2 alike. */
#ifndef TLRS_BACKEND_CPU_PORTABLE_H
#define TLRS_BACKEND_CPU_PORTABLE_H

#define LANES 4
#define TILE_ROWS 3
#include "backend/cpu/vector.h"

typedef uint32_t words __attribute__((vector_size(16)));

INLINE vec load_int8(const char *from) {
    const int8_t *bytes = (const int8_t *)from;
    return (vec){bytes[0], bytes[1], bytes[2], bytes[3]};
}

INLINE vec load_fp16(const char *from) {
    const uint16_t *fp16 = (const uint16_t *)from;
    const words bits = {fp16[0], fp16[1], fp16[2], fp16[3]};
    return (vec)((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * 0x1p112F;
}

INLINE vec swap_parts(vec v) {
    return (vec){v[1], v[0], v[3], v[2]};
}

INLINE void sum_each(const vec *eight, float *sums) {
    for (int i = 0; i < 8; i++) sums[i] = (eight[i][0] + eight[i][2]) + (eight[i][1] + eight[i][3]);
}

#endif
