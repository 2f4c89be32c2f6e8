/* The kernels for one column, which decode the vectors as they read them. For kernels_body.h. */

enum {
    AT_ONCE = 4,                       /* vectors that share each load of the column */
    STEP_PARTS = 2 * TLRS_VECTOR_STEP, /* real and imaginary parts */
    LINE = 64,
    LEAST_LEAD = 6 << 10, /* bytes, by which the second cache is ahead */
    MOST_LEAD = 128 << 10,
    GAINED_LINES = 3,
    NEAR_LEAD = 2 << 10, /* of the first cache */
    LINKS_AHEAD = 128
};

/* Decoding bounds the int8 vectors, and memory the others. So each step asks for one line whatever
 * its precision, and each set for a few more: the lead grows among the first, and is spent among
 * the second. Gives the bytes by which a step of the set at `values` moves on. */
INLINE int64_t keep_lead(tlrs_read_ahead *ahead, const char *values) {
    if (ahead->next >= ahead->end || ahead->next - values > MOST_LEAD) return 0;
    do {
        UNROLL for (int i = 0; i < GAINED_LINES; i++, ahead->next += LINE)
            __builtin_prefetch(ahead->next, 0, 2);
    } while (ahead->next - values < LEAST_LEAD);
    return LINE;
}

/* Short vectors read side by side defeat the hardware's prefetchers. */
INLINE void read_ahead(int precision, int count, const char *values, int64_t part, int64_t pace,
                       tlrs_read_ahead *ahead) {
    const int64_t bytes = count * tlrs_value_bytes(precision) / 2;
    __builtin_prefetch(ahead->next, 0, 2);
    ahead->next += pace;
    UNROLL for (int64_t line = 0; line < bytes * STEP_PARTS; line += LINE)
        __builtin_prefetch(values + part * bytes + line + NEAR_LEAD);
}

/* `column` has two registers for each of the vectors': the factors of the real result, and those of
 * the imaginary one. */
INLINE void project_set(int precision, int count, const char *values, int64_t parts,
                        const float *column, const tlrs_link *links, float *restrict out,
                        tlrs_read_ahead *ahead) {
    const int64_t pitch = parts * tlrs_value_bytes(precision) / 2, pace = keep_lead(ahead, values);
    vec sums[2 * AT_ONCE] = {0};
    for (int64_t step = 0; step < parts; step += STEP_PARTS) {
        read_ahead(precision, count, values, step, pace, ahead);
        UNROLL for (int64_t i = step; i < step + STEP_PARTS; i += LANES) {
            const vec real = load(column + 2 * i), imaginary = load(column + 2 * i + LANES);
            UNROLL for (int64_t v = 0; v < count; v++) {
                const vec stored = load_stored(precision, values + v * pitch, i);
                sums[2 * v] += stored * real;
                sums[2 * v + 1] += stored * imaginary;
            }
        }
    }
    float results[2 * AT_ONCE];
    sum_each(sums, results);
    UNROLL for (int64_t v = 0; v < count; v++) {
        typedef float pair __attribute__((vector_size(8), may_alias, aligned(4)));
        *(pair *)(out + 2 * (int64_t)links[v].target) = links[v].scale * *(pair *)(results + 2 * v);
    }
}

static void project_narrow(const tlrs_stack *stack, const tlrs_operand *in, const tlrs_link *links,
                           const tlrs_operand *out, float *scratch) {
    const int64_t parts = 2 * stack->length;
    const char *values = stack->values;
    tlrs_read_ahead ahead = *stack->ahead;
    float *results = out->values;
    for (int64_t i = 0; i < parts; i += LANES) {
        store(scratch + 2 * i, load(in->values + i) * alternate(1, -1));
        store(scratch + 2 * i + LANES, swap_parts(load(in->values + i)));
    }
    UNROLL for (int p = 0; p < TLRS_PRECISION_COUNT; p++) {
        const int64_t pitch = stack->length * tlrs_value_bytes(p);
        int64_t left = stack->count[p];
        for (; left >= AT_ONCE; left -= AT_ONCE, links += AT_ONCE, values += AT_ONCE * pitch) {
            __builtin_prefetch(links + LINKS_AHEAD);
            project_set(p, AT_ONCE, values, parts, scratch, links, results, &ahead);
        }
        for (; left > 0; left--, links++, values += pitch)
            project_set(p, 1, values, parts, scratch, links, results, &ahead);
    }
    *stack->ahead = ahead;
}

/* `sums` has two registers for each of the vectors': by the weights' real parts, and by their
 * imaginary ones. */
INLINE void expand_set(int precision, int count, const char *values, int64_t parts,
                       const float *restrict weights, float *restrict sums,
                       tlrs_read_ahead *ahead) {
    const int64_t pitch = parts * tlrs_value_bytes(precision) / 2, pace = keep_lead(ahead, values);
    for (int64_t step = 0; step < parts; step += STEP_PARTS) {
        read_ahead(precision, count, values, step, pace, ahead);
        UNROLL for (int64_t i = step; i < step + STEP_PARTS; i += LANES) {
            vec real = load(sums + 2 * i), imaginary = load(sums + 2 * i + LANES);
            UNROLL for (int64_t v = 0; v < count; v++) {
                const vec stored = load_stored(precision, values + v * pitch, i);
                real += stored * weights[2 * v];
                imaginary += stored * weights[2 * v + 1];
            }
            store(sums + 2 * i, real);
            store(sums + 2 * i + LANES, imaginary);
        }
    }
}

static void expand_narrow(const tlrs_stack *stack, const tlrs_operand *in, const tlrs_operand *out,
                          float *scratch) {
    const int64_t parts = 2 * stack->length;
    const char *values = stack->values;
    tlrs_read_ahead ahead = *stack->ahead;
    const float *weights = in->values;
    memset(scratch, 0, 2 * (size_t)parts * sizeof *scratch);
    UNROLL for (int p = 0; p < TLRS_PRECISION_COUNT; p++) {
        const int64_t pitch = stack->length * tlrs_value_bytes(p);
        int64_t left = stack->count[p];
        for (; left >= AT_ONCE; left -= AT_ONCE, weights += 2L * AT_ONCE, values += AT_ONCE * pitch)
            expand_set(p, AT_ONCE, values, parts, weights, scratch, &ahead);
        for (; left > 0; left--, weights += 2, values += pitch)
            expand_set(p, 1, values, parts, weights, scratch, &ahead);
    }
    *stack->ahead = ahead;
    for (int64_t i = 0; i < parts; i += LANES)
        store(out->values + i, join(load(scratch + 2 * i), load(scratch + 2 * i + LANES)));
}
