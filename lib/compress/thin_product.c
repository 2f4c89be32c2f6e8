#include "compress/thin_product.h"

#include "backend/cpu/instructions.h"

#include <pthread.h>

static tlrs_thin_kernel *const kernels[TLRS_INSTRUCTION_SETS] = {tlrs_thin_portable,
#ifdef __x86_64__
                                                                 tlrs_thin_avx2, tlrs_thin_avx512
#endif
};
static tlrs_instructions widest;

static void choose_instructions(void) {
    tlrs_error ignored; /* tlrs_matrix_compress reports it */
    tlrs_instructions_choose(&widest, &ignored);
}

void tlrs_multiply_thin(CBLAS_TRANSPOSE op_a, CBLAS_TRANSPOSE op_b, int64_t rows, int64_t columns,
                        int64_t inner, float sign, const tlrs_c32 *a, const tlrs_c32 *b, float keep,
                        tlrs_c32 *c) {
    static pthread_once_t chosen = PTHREAD_ONCE_INIT;
    pthread_once(&chosen, choose_instructions);
    const tlrs_thin_product product = {
        op_a,      op_b, rows, columns, inner, sign, keep != 0, (const float *)a, (const float *)b,
        (float *)c};
    for (int set = (int)widest; set >= 0; set--) /* a short side may suit narrower vectors */
        if (kernels[set](&product)) return;
    tlrs_multiply(op_a, op_b, rows, columns, inner, sign, a, b, keep, c);
}
