/* The inner loops of the CPU's product and pruned transform: one body, compiled for each
 * instruction set. */
#ifndef TLRS_BACKEND_CPU_KERNELS_H
#define TLRS_BACKEND_CPU_KERNELS_H

#include "backend/packed.h"

/* The vectors that a thread will read next, and has not yet asked the cache for. */
typedef struct {
    const char *next, *end;
} tlrs_read_ahead;

/* A basis or a stack. */
typedef struct {
    const char *values;
    const int32_t *count; /* by precision */
    int64_t length;       /* padded */
    tlrs_read_ahead *ahead;
} tlrs_stack;

/* Complex [group][row][column], with the kernel's own number of columns to a group. */
typedef struct {
    float *values;
    int64_t group_pitch; /* floats */
    int64_t groups;
} tlrs_operand;

enum { TLRS_DECODED_VECTORS = 96, TLRS_SPARE_ROWS = 16 };

/* Floats of scratch for vectors of up to this length. */
static inline int64_t tlrs_kernel_scratch(int64_t length) {
    return 2 * (length + TLRS_SPARE_ROWS) * (TLRS_DECODED_VECTORS + 1);
}

typedef struct {
    int64_t columns; /* to a group */
    /* Row links[k].target of `out` becomes links[k].scale * (vector k)^T in. */
    void (*project)(const tlrs_stack *stack, const tlrs_operand *in, const tlrs_link *links,
                    const tlrs_operand *out, float *scratch);
    /* out = the sum over k of vector k times row k of `in`. Spare rows of `out` are overwritten. */
    void (*expand)(const tlrs_stack *stack, const tlrs_operand *in, const tlrs_operand *out,
                   float *scratch);
} tlrs_stack_kernels;

/* A transform of a span that is folded about its middle; a lag counts samples from there. */
typedef struct {
    int64_t samples, bins, signals, most_lags;
    /* [bin][lag][cosine, sine] and [lag][bin][cosine, sine], each with TLRS_SPARE_ROWS. */
    const float *by_bin, *by_lag;
    float (*turns)[2][2]; /* [bin][real, imaginary][even, odd]: the gain and the middle's delay */
} tlrs_folded_pass;

/* Takes `count` signals, at most twice the wide kernels' columns. `scratch` has two such rows for
 * each lag or bin. */
typedef void tlrs_folded_kernel(const tlrs_folded_pass *pass, int64_t count, const float *from,
                                float *to, float *scratch);

typedef struct {
    tlrs_stack_kernels narrow; /* one column, straight from memory */
    tlrs_stack_kernels wide;   /* many, from vectors decoded once */
    tlrs_folded_kernel *to_spectrum, *to_time;
} tlrs_cpu_kernels;

extern const tlrs_cpu_kernels tlrs_portable_kernels, tlrs_avx2_kernels, tlrs_avx512_kernels;

/* Those of tlrs_instructions_choose. */
tlrs_status tlrs_cpu_kernels_choose(const tlrs_cpu_kernels **kernels, tlrs_error *err);

#endif
