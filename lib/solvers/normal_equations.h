/* Damped least squares with one dense matrix: x = (a^H a + damp^2)^-1 a^H b, by Cholesky and
 * iterative refinement. The matrices of a solve are aligned and have no gaps between columns. */
#ifndef TLRS_SOLVERS_NORMAL_EQUATIONS_H
#define TLRS_SOLVERS_NORMAL_EQUATIONS_H

#include "backend/dense.h"

/* What solves share. */
typedef struct {
    const tlrs_algebra *algebra;
    double damp, norm;      /* the second is at least that of any a */
    float *misfit, *change; /* as large as b and as x */
    float *one;
    double *scalars;
    int64_t fallbacks; /* factors that were made again in single precision */
} tlrs_refiner;

/* For matrices of up to rows x columns, and up to `width` right-hand sides. */
tlrs_status tlrs_refiner_make(tlrs_pool *pool, const tlrs_algebra *algebra, double damp,
                              double norm, const int64_t shape[2], int64_t width,
                              tlrs_refiner *refiner, tlrs_error *err);

typedef struct {
    tlrs_dense a, factor; /* the second is square, with a's columns */
    tlrs_arithmetic arithmetic;
} tlrs_normal_equations;

/* Whether a factor of this order gains more from fp16 products than its refinement costs. */
bool tlrs_fp16_pays(int64_t columns);

/* Fills the factor, from fp16 products where the algebra has them and they pay. */
void tlrs_normal_equations_factor(const tlrs_refiner *refiner, tlrs_normal_equations *equations);

/* Refines x to a few parts in 10^4. If a factor from fp16 cannot do that, it is made again in
 * single precision. False if that cannot either: the damping is too small. */
bool tlrs_normal_equations_solve(tlrs_refiner *refiner, tlrs_normal_equations *equations,
                                 tlrs_dense b, tlrs_dense x);

/* |b - a x|^2 */
double tlrs_normal_equations_misfit(const tlrs_refiner *refiner,
                                    const tlrs_normal_equations *equations, tlrs_dense b,
                                    tlrs_dense x);

/* The squared norm; this waits for the device. */
double tlrs_dense_energy(const tlrs_refiner *refiner, tlrs_dense matrix);

#endif
