/* Brings real operands to the complex kernels, for the paired strips of backend/packed.h. */
#ifndef TLRS_BACKEND_CPU_PAIRED_H
#define TLRS_BACKEND_CPU_PAIRED_H

#include "backend/cpu/kernels.h"

/* Row k becomes the real part of row 2k less i times that of row 2k + 1. Rows beyond the given ones
 * are zero as far as the padding goes, before and after. */
static inline void tlrs_pair_rows(const tlrs_stack_kernels *kernels, const tlrs_operand *operand,
                                  int32_t rows) {
    const int64_t row = 2 * kernels->columns, pairs = tlrs_stored_length(1, rows);
    for (int64_t group = 0; group < operand->groups; group++) {
        float *values = operand->values + group * operand->group_pitch;
        for (int64_t c = 0; c < row; c += 2)
            for (int64_t k = 0; k < pairs; k++) {
                values[k * row + c] = values[2 * k * row + c];
                values[k * row + c + 1] = -values[(2 * k + 1) * row + c];
            }
        for (int64_t i = pairs * row; i < tlrs_padded((int32_t)pairs) * row; i++) values[i] = 0;
    }
}

/* The kernels' expansion into `rows` rows. If it is paired, the weights lose their imaginary parts,
 * and only the real parts of the result count. */
static inline void tlrs_expand_rows(const tlrs_stack_kernels *kernels, bool paired, int32_t rows,
                                    const tlrs_stack *stack, const tlrs_operand *weights,
                                    const tlrs_operand *out, float *scratch) {
    const int64_t row = 2 * kernels->columns, parts = row * tlrs_vector_total(stack->count);
    for (int64_t group = 0; paired && group < weights->groups; group++)
        for (int64_t i = 1; i < parts; i += 2)
            weights->values[group * weights->group_pitch + i] = 0;
    kernels->expand(stack, weights, out, scratch);
    for (int64_t group = 0; paired && group < out->groups; group++) {
        float *values = out->values + group * out->group_pitch;
        for (int64_t c = 0; c < row; c += 2)
            for (int64_t k = rows - 1; k >= 0; k--) {
                values[k * row + c] = values[k / 2 * row + c + k % 2];
                values[k * row + c + 1] = 0;
            }
    }
}

#endif
