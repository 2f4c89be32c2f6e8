#ifndef TESTS_DOT_TEST_H
#define TESTS_DOT_TEST_H

#include "operator/operator.h"

/* Noise on the space's present samples, different on each rank. */
tlrs_block test_random_block(const tlrs_space *space);

/* Collective. The largest |x - wanted| / |wanted| of any column. */
double test_block_misfit(const tlrs_space *space, tlrs_block x, tlrs_block wanted);

/* Collective. The largest |<A x, z> - <x, A' z>| / (|A x| |z|) of any column. */
double test_adjoint_mismatch(const tlrs_op *op);

/* Collective. Asserts all that operator.h promises: the dot test, also for the conjugate; the gain
 * and the added block; work in place; and the fused paths. */
void test_operator(const tlrs_op *op);

#endif
