/* 512-bit vectors, for files that are compiled with AVX-512F and FMA. */
#ifndef TLRS_BACKEND_CPU_AVX512_H
#define TLRS_BACKEND_CPU_AVX512_H

#define LANES 16
#define TILE_ROWS 6
#include "backend/cpu/sum_avx.h"
#include "backend/cpu/vector.h"

INLINE vec load_int8(const char *from) {
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)from)));
}

INLINE vec load_fp16(const char *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from));
}

INLINE vec swap_parts(vec v) {
    return _mm512_permute_ps(v, 0xb1);
}

INLINE void sum_each(const vec *eight, float *sums) {
    __m256 halves[8];
    UNROLL for (int i = 0; i < 8; i++) halves[i] =
        _mm512_castps512_ps256(eight[i]) + (__m256)_mm512_extractf64x4_pd((__m512d)eight[i], 1);
    sum_each_avx(halves, sums);
}

#endif
