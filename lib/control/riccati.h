/* The discrete algebraic Riccati equation, for the public call and the benchmark. */
#ifndef TLRS_CONTROL_RICCATI_H
#define TLRS_CONTROL_RICCATI_H

#include "control/lapack.h"

#define TLRS_RICCATI_TOLERANCE 1e-6

/* The matrices are on the host, and only p is written. */
typedef struct {
    tlrs_doubles a, b, q, r, p;
    bool transposed; /* a and b hold A' and B' */
    double tolerance;
} tlrs_riccati;

typedef enum {
    TLRS_RICCATI_CHECKS, /* with the balancing, on the host */
    TLRS_RICCATI_COPIES,
    TLRS_RICCATI_PRODUCTS,
    TLRS_RICCATI_FACTORS,
    TLRS_RICCATI_SOLVES,
    TLRS_RICCATI_SWEEPS,
    TLRS_RICCATI_PARTS
} tlrs_riccati_part;

typedef struct {
    int64_t doublings, rounds;
    double residual;
    double seconds[TLRS_RICCATI_PARTS], flops[TLRS_RICCATI_PARTS];
} tlrs_riccati_report;

/* Refuses NaN, Inf and a Q or R that is not symmetric. Then gives powers of two, such that the
 * equation is well scaled for states x / state_scale and inputs u / input_scale. */
tlrs_status tlrs_riccati_balance(const tlrs_riccati *equation, double *state_scale,
                                 double *input_scale, tlrs_error *err);

/* The algebra must factor as many rows as P has, and as many as R has. */
tlrs_status tlrs_riccati_solve(const tlrs_lapack *lapack, const tlrs_riccati *equation,
                               tlrs_riccati_report *report, tlrs_error *err);

#endif
