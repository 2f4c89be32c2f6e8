/* Subnormal floats take x86 a hundred times longer, and mean nothing beside normalised data. */
#ifndef TLRS_CORE_FLUSH_TO_ZERO_H
#define TLRS_CORE_FLUSH_TO_ZERO_H

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

/* For this thread, until the result is given to tlrs_flush_to_zero_end. */
static inline unsigned tlrs_flush_to_zero_begin(void) {
#ifdef __SSE2__
    const unsigned before = _mm_getcsr();
    _mm_setcsr(before | 0x8040);
    return before;
#else
    return 0;
#endif
}

static inline void tlrs_flush_to_zero_end(unsigned before) {
#ifdef __SSE2__
    _mm_setcsr(before);
#else
    (void)before;
#endif
}

#endif
