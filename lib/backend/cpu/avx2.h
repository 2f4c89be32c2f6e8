/* 256-bit vectors, for files that are compiled with AVX2, FMA and F16C. */
#ifndef TLRS_BACKEND_CPU_AVX2_H
#define TLRS_BACKEND_CPU_AVX2_H

#define LANES 8
#define TILE_ROWS 3
#include "backend/cpu/sum_avx.h"
#include "backend/cpu/vector.h"

INLINE vec load_int8(const char *from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)from)));
}

INLINE vec load_fp16(const char *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from));
}

INLINE vec swap_parts(vec v) {
    return _mm256_permute_ps(v, 0xb1);
}

INLINE void sum_each(const vec *eight, float *sums) {
    sum_each_avx((const __m256 *)eight, sums);
}

#endif
