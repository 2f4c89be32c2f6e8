/* MDD's equations between the kernel's orthonormal bases. With K = Q C P', the solver gets
 *
 *     C z = Q' up,   x = P z
 *
 * which has the same iterates, in far shorter vectors. One more row of the data holds the norm of
 * what Q cannot reach, so the residuals are the same too. Nothing here is collective. */
#ifndef TLRS_PROBLEMS_MDD_BETWEEN_BASES_H
#define TLRS_PROBLEMS_MDD_BETWEEN_BASES_H

#include "backend/product.h"
#include "operator/operator.h"

/* Its address must not change. */
typedef struct {
    tlrs_op cores;
    const tlrs_product *product; /* It must have phases. */
    const tlrs_space *data;
    tlrs_space spaces[2];
} tlrs_between_bases;

void tlrs_between_bases_make(const tlrs_product *product, const tlrs_space *data,
                             tlrs_between_bases *reduced);

/* Fills the right-hand side from the data. `spare` is another block of their space. */
void tlrs_between_bases_load(const tlrs_between_bases *reduced, tlrs_block up, tlrs_block spare,
                             float *rhs);

/* x = P z */
static inline void tlrs_between_bases_expand(const tlrs_between_bases *reduced, const float *z,
                                             tlrs_block x) {
    reduced->product->phases.expand(reduced->product, TLRS_ADJOINT, z, x.values);
}

#endif
