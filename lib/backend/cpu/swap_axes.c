#include "backend/cpu/parts.h"

#include "backend/cpu/portable.h"
#include "core/parallel.h"

enum { EDGE = 16, MIDDLES = 16 };

INLINE vec low_halves(vec a, vec b) {
    return (vec){a[0], b[0], a[1], b[1]};
}

INLINE vec high_halves(vec a, vec b) {
    return (vec){a[2], b[2], a[3], b[3]};
}

INLINE void transpose_square(const float *from, int64_t from_pitch, float *to, int64_t to_pitch) {
    vec rows[LANES];
    UNROLL for (int i = 0; i < LANES; i++) rows[i] = load(from + i * from_pitch);
    const vec even[] = {low_halves(rows[0], rows[2]), high_halves(rows[0], rows[2])},
              odd[] = {low_halves(rows[1], rows[3]), high_halves(rows[1], rows[3])};
    UNROLL for (int64_t half = 0; half < 2; half++) {
        store(to + 2 * half * to_pitch, low_halves(even[half], odd[half]));
        store(to + (2 * half + 1) * to_pitch, high_halves(even[half], odd[half]));
    }
}

static void transpose(int64_t rows, int64_t columns, const float *from, int64_t from_pitch,
                      float *to, int64_t to_pitch) {
    const int64_t whole_rows = rows - rows % LANES, whole_columns = columns - columns % LANES;
    for (int64_t k = 0; k < whole_columns; k += LANES)
        for (int64_t i = 0; i < whole_rows; i += LANES)
            transpose_square(from + i * from_pitch + k, from_pitch, to + k * to_pitch + i,
                             to_pitch);
    for (int64_t k = whole_columns; k < columns; k++)
        for (int64_t i = 0; i < whole_rows; i++) to[k * to_pitch + i] = from[i * from_pitch + k];
    for (int64_t i = whole_rows; i < rows; i++)
        for (int64_t k = 0; k < columns; k++) to[k * to_pitch + i] = from[i * from_pitch + k];
}

static void swap(int64_t firsts, int64_t middles, int64_t lasts, const float *from,
                 int64_t from_pitch, float *to, int64_t to_pitch) {
    const int64_t widest = (int64_t)EDGE * MIDDLES;
#pragma omp parallel for collapse(3) if (firsts * middles * lasts > TLRS_WORTH_THREADS)
    for (int64_t j0 = 0; j0 < middles; j0 += MIDDLES)
        for (int64_t k = 0; k < lasts; k += widest)
            for (int64_t i = 0; i < firsts; i += EDGE)
                for (int64_t j = j0; j < tlrs_min(middles, j0 + MIDDLES); j++)
                    transpose(tlrs_min(EDGE, firsts - i), tlrs_min(widest, lasts - k),
                              from + (i * middles + j) * from_pitch + k, middles * from_pitch,
                              to + (k * middles + j) * to_pitch + i, middles * to_pitch);
}

void tlrs_cpu_swap_axes(tlrs_device *device, const int64_t shape[3], const float *from,
                        int64_t from_pitch, float *to, int64_t to_pitch) {
    (void)device;
    /* In a block of one column the middle axis is the contiguous one, and takes its place. */
    if (shape[2] == 1 && from_pitch == 1)
        swap(shape[0], 1, shape[1], from, shape[1], to, to_pitch);
    else if (shape[0] == 1 && to_pitch == 1)
        swap(shape[1], 1, shape[2], from, from_pitch, to, shape[1]);
    else
        swap(shape[0], shape[1], shape[2], from, from_pitch, to, to_pitch);
}
