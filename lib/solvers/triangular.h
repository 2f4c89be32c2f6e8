/* HERK, TRSM, TRMM and Cholesky by halving, so that nearly all the work is in a few large products.
 * Those use the given arithmetic. Triangles are upper; below the diagonal nothing is used, and
 * anything may be written. */
#ifndef TLRS_SOLVERS_TRIANGULAR_H
#define TLRS_SOLVERS_TRIANGULAR_H

#include "backend/dense.h"

/* g += alpha a^H a */
void tlrs_herk(const tlrs_algebra *algebra, tlrs_arithmetic arithmetic, float alpha, tlrs_dense a,
               tlrs_dense g);

/* b = r^-1 b, or r^-H b */
void tlrs_trsm(const tlrs_algebra *algebra, tlrs_arithmetic arithmetic, bool adjoint, tlrs_dense r,
               tlrs_dense b);

/* b = r b */
void tlrs_trmm(const tlrs_algebra *algebra, tlrs_arithmetic arithmetic, tlrs_dense r, tlrs_dense b);

/* Replaces g by r, with g = r^H r. Unless g is positive definite, solves with r give NaN. */
void tlrs_cholesky(const tlrs_algebra *algebra, tlrs_arithmetic arithmetic, tlrs_dense g);

#endif
