/* The kernels of backend/cpu/kernels.h. Include one instruction set of core/cpu first.
 * A precision is always a constant after inlining. */
#include "backend/cpu/kernels.h"

#include <string.h>

enum { GROUP = 2 * LANES }; /* floats in a row of a wide group */

INLINE vec load_stored(int precision, const char *vector, int64_t part) {
    if (precision == TLRS_INT8) return load_int8(vector + part);
    return precision == TLRS_FP16 ? load_fp16(vector + 2 * part)
                                  : load((const float *)vector + part);
}

#include "backend/cpu/narrow_body.h"

/* An odd number of cache lines, so that a column of decoded vectors spreads over the cache. */
INLINE int64_t decoded_pitch(const tlrs_stack *stack) {
    return 2L * TLRS_VECTOR_STEP * (stack->length / TLRS_VECTOR_STEP | 1);
}

static void decode(const tlrs_stack *stack, int64_t first, int64_t count, float *decoded) {
    const char *values = stack->values;
    const int64_t parts = 2 * stack->length, out_pitch = decoded_pitch(stack);
    UNROLL for (int p = 0; p < TLRS_PRECISION_COUNT; p++) {
        const int64_t pitch = stack->length * tlrs_value_bytes(p),
                      end = tlrs_min(first + count, stack->count[p]);
        for (int64_t k = tlrs_max(first, 0); k < end; k++)
            for (int64_t i = 0; i < parts; i += LANES)
                store(decoded + (k - first) * out_pitch + i, load_stored(p, values + k * pitch, i));
        values += stack->count[p] * pitch;
        first -= stack->count[p];
    }
}

/* tile[row] = the sum over k of a(row, k) b[k], for TILE_ROWS rows of one group, in registers. */
INLINE void multiply_tile(int64_t inner, const float *a, int64_t row_step, int64_t inner_step,
                          const float *b, vec tile[TILE_ROWS][2]) {
    vec by_part[TILE_ROWS][2][2] = {0};
    _Pragma("GCC unroll 4") for (int64_t k = 0; k < inner; k++, a += inner_step, b += GROUP) {
        const vec left = load(b), right = load(b + LANES);
        UNROLL for (int row = 0; row < TILE_ROWS; row++)
            UNROLL for (int part = 0; part < 2; part++) {
            by_part[row][part][0] += a[row * row_step + part] * left;
            by_part[row][part][1] += a[row * row_step + part] * right;
        }
    }
    UNROLL for (int row = 0; row < TILE_ROWS; row++) UNROLL for (int half = 0; half < 2; half++)
        tile[row][half] = join(by_part[row][0][half], by_part[row][1][half]);
}

static void project_wide(const tlrs_stack *stack, const tlrs_operand *in, const tlrs_link *links,
                         const tlrs_operand *out, float *scratch) {
    enum { CHUNK = TLRS_DECODED_VECTORS / 2 };
    const int64_t total = tlrs_vector_total(stack->count), pitch = decoded_pitch(stack);
    for (int64_t first = 0; first < total; first += CHUNK) {
        const int64_t count = tlrs_min(CHUNK, total - first);
        decode(stack, first, count, scratch);
        for (int64_t group = 0; group < in->groups; group++)
            for (int64_t k = 0; k < count; k += TILE_ROWS) {
                float *to = out->values + group * out->group_pitch;
                const tlrs_link *link = links + first + k;
                const int64_t rows = tlrs_min(TILE_ROWS, count - k);
                vec tile[TILE_ROWS][2];
                for (int64_t row = 0; row < rows; row++)
                    UNROLL for (int line = 0; line < GROUP; line += 16)
                        __builtin_prefetch(to + (int64_t)link[row].target * GROUP + line, 1);
                multiply_tile(stack->length, scratch + k * pitch, pitch, 2,
                              in->values + group * in->group_pitch, tile);
                UNROLL for (int row = 0; row < TILE_ROWS; row++)
                    UNROLL for (int64_t half = 0; half < 2; half++) if (row < rows)
                        store(to + (int64_t)link[row].target * GROUP + half * LANES,
                              link[row].scale * tile[row][half]);
            }
    }
}

static void expand_wide(const tlrs_stack *stack, const tlrs_operand *in, const tlrs_operand *out,
                        float *scratch) {
    const int64_t total = tlrs_vector_total(stack->count), pitch = decoded_pitch(stack);
    const int64_t chunks = tlrs_max(1, tlrs_ceil_div(total, TLRS_DECODED_VECTORS));
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        const tlrs_span vectors = tlrs_share(total, chunk, chunks);
        decode(stack, vectors.first, vectors.count, scratch);
        for (int64_t group = 0; group < in->groups; group++)
            for (int64_t i = 0; i < stack->length; i += TILE_ROWS) {
                float *to = out->values + group * out->group_pitch + i * GROUP;
                vec tile[TILE_ROWS][2];
                multiply_tile(vectors.count, scratch + 2 * i, 2, pitch,
                              in->values + group * in->group_pitch + vectors.first * GROUP, tile);
                UNROLL for (int row = 0; row < TILE_ROWS; row++)
                    UNROLL for (int half = 0; half < 2; half++, to += LANES)
                        store(to, chunk ? load(to) + tile[row][half] : tile[row][half]);
            }
    }
}

#include "backend/cpu/folded_dft_body.h"

#define KERNELS                                                                                    \
    {                                                                                              \
        {1, project_narrow, expand_narrow}, {LANES, project_wide, expand_wide},                    \
            folded_to_spectrum, folded_to_time                                                     \
    }
