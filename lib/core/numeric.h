/* Small arithmetic that every layer needs. */
#ifndef TLRS_CORE_NUMERIC_H
#define TLRS_CORE_NUMERIC_H

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define TLRS_INLINE __host__ __device__ static inline
#else
#define TLRS_INLINE static inline
#endif

/* A signal that dies away may pass through this size, so its product may vanish without an error.
 */
#define TLRS_FAINT_INPUT 1e-30

/* A plain loop that is also compiled for wider vectors, chosen when the program starts. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define TLRS_VECTORISED __attribute__((target_clones("default", "avx2")))
#else
#define TLRS_VECTORISED
#endif

#ifndef __cplusplus
typedef float _Complex tlrs_c32;
typedef double _Complex tlrs_c64;
#endif

TLRS_INLINE int64_t tlrs_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

TLRS_INLINE int64_t tlrs_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

TLRS_INLINE double tlrs_distance(const double a[3], const double b[3]) {
    double x = a[0] - b[0], y = a[1] - b[1], z = a[2] - b[2];
    return sqrt(x * x + y * y + z * z);
}

TLRS_INLINE int64_t tlrs_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

TLRS_INLINE int64_t tlrs_round_up(int64_t a, int64_t multiple) {
    return tlrs_ceil_div(a, multiple) * multiple;
}

/* a modulo n, in [0, n) also for a negative a. */
TLRS_INLINE int64_t tlrs_wrap(int64_t a, int64_t n) {
    return (a % n + n) % n;
}

/* The integers first, first + 1, ..., first + count - 1. */
typedef struct {
    int64_t first, count;
} tlrs_span;

/* The same integers with their signs changed. */
TLRS_INLINE tlrs_span tlrs_reversed(tlrs_span span) {
    const tlrs_span reversed = {1 - span.first - span.count, span.count};
    return reversed;
}

/* The part of a span from `first` to before `end`, and at least one integer. */
TLRS_INLINE tlrs_span tlrs_clip_span(tlrs_span span, int64_t first, int64_t end) {
    tlrs_span clipped = {tlrs_min(tlrs_max(span.first, first), end - 1), 0};
    clipped.count = tlrs_max(1, tlrs_min(span.first + span.count, end) - clipped.first);
    return clipped;
}

/* Share `index` when 0 .. total - 1 is cut into `shares` runs of nearly equal length. */
TLRS_INLINE tlrs_span tlrs_share(int64_t total, int64_t index, int64_t shares) {
    tlrs_span share = {total * index / shares, 0};
    share.count = total * (index + 1) / shares - share.first;
    return share;
}

/* The owner of item `position` in the order 0 1 2 2 1 0 0 1 ..., which evens out a steady growth.
 */
TLRS_INLINE int64_t tlrs_zigzag(int64_t position, int64_t owners) {
    int64_t step = position % (2 * owners);
    return step < owners ? step : 2 * owners - 1 - step;
}

/* Well-mixed bits that depend on the seed and the counter alone, so threads cannot change them. */
TLRS_INLINE uint64_t tlrs_random_bits(uint64_t seed, uint64_t counter) {
    uint64_t bits = seed + (counter + 1) * 0x9e3779b97f4a7c15ULL;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
    return bits ^ (bits >> 31);
}

/* The same, as a number uniform in (-1, 1). */
TLRS_INLINE double tlrs_random_uniform(uint64_t seed, uint64_t counter) {
    return ((double)(tlrs_random_bits(seed, counter) >> 12) + 0.5) * 0x1p-51 - 1;
}

#endif
