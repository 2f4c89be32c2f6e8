/* The kernels of backend/cpu/kernels.h. Include one instruction set of core/cpu first.
 * A precision is always a constant after inlining. */
#include "backend/cpu/kernels.h"

#include <string.h>

enum {
    AT_ONCE = 4,       /* vectors that share each load of a single column */
    READ_AHEAD = 4096, /* bytes */
    LINKS_AHEAD = 64,
    GROUP = 2 * LANES /* floats in a row of a wide group */
};

INLINE vec load_stored(int precision, const char *vector, int64_t part) {
    if (precision == TLRS_INT8) return load_int8(vector + part);
    return precision == TLRS_FP16 ? load_fp16(vector + 2 * part)
                                  : load((const float *)vector + part);
}

/* The last vector stands in for any that a final, short set lacks. */
INLINE void point_at(const char *values, int64_t pitch, int64_t first, int64_t count,
                     const char **vectors) {
    UNROLL for (int v = 0; v < AT_ONCE; v++) vectors[v] =
        values + tlrs_min(first + v, count - 1) * pitch;
}

/* Short vectors read side by side defeat the hardware's prefetcher. */
INLINE void read_ahead(int precision, const char *set, int64_t part) {
    const int64_t part_bytes = tlrs_value_bytes(precision) / 2;
    UNROLL for (int64_t line = 0; line < part_bytes * AT_ONCE * LANES; line += 64)
        __builtin_prefetch(set + READ_AHEAD + part * part_bytes * AT_ONCE + line);
}

INLINE void project_run(int precision, const char *values, int64_t count, int64_t parts,
                        const float *for_real, const float *for_imaginary, const tlrs_link *links,
                        float *out) {
    for (int64_t first = 0; first < count; first += AT_ONCE) {
        const char *vectors[AT_ONCE];
        vec sums[2 * AT_ONCE] = {0};
        __builtin_prefetch(links + first + LINKS_AHEAD);
        point_at(values, parts * tlrs_value_bytes(precision) / 2, first, count, vectors);
        for (int64_t i = 0; i < parts; i += LANES) {
            const vec real = load(for_real + i), imaginary = load(for_imaginary + i);
            read_ahead(precision, vectors[0], i);
            UNROLL for (int64_t v = 0; v < AT_ONCE; v++) {
                const vec stored = load_stored(precision, vectors[v], i);
                sums[2 * v] += stored * real;
                sums[2 * v + 1] += stored * imaginary;
            }
        }
        float results[2 * AT_ONCE];
        sum_each(sums, results);
        for (int64_t v = 0; v < tlrs_min(AT_ONCE, count - first); v++) {
            const tlrs_link link = links[first + v];
            out[2 * (int64_t)link.target] = link.scale * results[2 * v];
            out[2 * (int64_t)link.target + 1] = link.scale * results[2 * v + 1];
        }
    }
}

static void project_narrow(const tlrs_stack *stack, const tlrs_operand *in, const tlrs_link *links,
                           const tlrs_operand *out, float *scratch) {
    const int64_t parts = 2 * stack->length;
    float *for_real = scratch, *for_imaginary = scratch + parts;
    for (int64_t i = 0; i < parts; i += LANES) {
        store(for_real + i, load(in->values + i) * alternate(1, -1));
        store(for_imaginary + i, swap_parts(load(in->values + i)));
    }
    const char *values = stack->values;
    UNROLL for (int p = 0; p < TLRS_PRECISION_COUNT; p++) {
        project_run(p, values, stack->count[p], parts, for_real, for_imaginary, links, out->values);
        values += stack->count[p] * stack->length * tlrs_value_bytes(p);
        links += stack->count[p];
    }
}

INLINE void expand_run(int precision, const char *values, int64_t count, int64_t parts,
                       const float *weights, float *by_real, float *by_imaginary) {
    for (int64_t first = 0; first < count; first += AT_ONCE) {
        const char *vectors[AT_ONCE];
        float weight[2 * AT_ONCE];
        point_at(values, parts * tlrs_value_bytes(precision) / 2, first, count, vectors);
        UNROLL for (int64_t i = 0; i < 2L * AT_ONCE; i++) weight[i] =
            first + i / 2 < count ? weights[2 * first + i] : 0;
        for (int64_t i = 0; i < parts; i += LANES) {
            vec real = load(by_real + i), imaginary = load(by_imaginary + i);
            read_ahead(precision, vectors[0], i);
            UNROLL for (int64_t v = 0; v < AT_ONCE; v++) {
                const vec stored = load_stored(precision, vectors[v], i);
                real += stored * weight[2 * v];
                imaginary += stored * weight[2 * v + 1];
            }
            store(by_real + i, real);
            store(by_imaginary + i, imaginary);
        }
    }
}

static void expand_narrow(const tlrs_stack *stack, const tlrs_operand *in, const tlrs_operand *out,
                          float *scratch) {
    const int64_t parts = 2 * stack->length;
    const char *values = stack->values;
    const float *weights = in->values;
    memset(scratch, 0, 2 * (size_t)parts * sizeof *scratch);
    UNROLL for (int p = 0; p < TLRS_PRECISION_COUNT; p++) {
        expand_run(p, values, stack->count[p], parts, weights, scratch, scratch + parts);
        values += stack->count[p] * stack->length * tlrs_value_bytes(p);
        weights += 2L * stack->count[p];
    }
    for (int64_t i = 0; i < parts; i += LANES)
        store(out->values + i, join(load(scratch + i), load(scratch + parts + i)));
}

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
