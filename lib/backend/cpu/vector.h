/* A vector of LANES floats: complex numbers with their real and imaginary parts in turn. */
#ifndef TLRS_BACKEND_CPU_VECTOR_H
#define TLRS_BACKEND_CPU_VECTOR_H

#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef float loose_vec __attribute__((vector_size(4 * LANES), may_alias, aligned(4)));

INLINE vec load(const float *from) {
    return *(const loose_vec *)from;
}

INLINE void store(float *to, vec value) {
    *(loose_vec *)to = value;
}

INLINE vec alternate(float real, float imaginary) {
    vec pattern = {0};
    UNROLL for (int lane = 0; lane < LANES; lane++) pattern[lane] = lane % 2 ? imaginary : real;
    return pattern;
}

INLINE vec swap_parts(vec v);

/* a + i b */
INLINE vec join(vec a, vec b) {
    return a + swap_parts(b) * alternate(-1, 1);
}

#endif
