#ifndef TLRS_BACKEND_CPU_SUM_AVX_H
#define TLRS_BACKEND_CPU_SUM_AVX_H

#include <immintrin.h>

/* sums[i] = the sum of the lanes of v[i], for eight vectors. */
static inline void sum_each_avx(const __m256 *v, float *sums) {
    const __m256 low = _mm256_hadd_ps(_mm256_hadd_ps(v[0], v[1]), _mm256_hadd_ps(v[2], v[3]));
    const __m256 high = _mm256_hadd_ps(_mm256_hadd_ps(v[4], v[5]), _mm256_hadd_ps(v[6], v[7]));
    _mm256_storeu_ps(sums, _mm256_add_ps(_mm256_blend_ps(low, high, 0xf0),
                                         _mm256_permute2f128_ps(low, high, 0x21)));
}

#endif
