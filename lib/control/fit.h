/* Stochastic Levenberg-Marquardt, for the public call and the benchmark. */
#ifndef TLRS_CONTROL_FIT_H
#define TLRS_CONTROL_FIT_H

#include "control/lapack.h"

/* The members are the arguments and the settings of tlrs_fit_stochastic. */
typedef struct {
    int64_t parameters, count;
    tlrs_residual_function *function;
    void *state;
    double fraction, block, iterations, stop, difference, seed;
} tlrs_fit;

#define TLRS_FIT_DEFAULTS .fraction = 1e-3, .iterations = 200, .stop = 1e-10, .difference = 1e-6

tlrs_status tlrs_fit_run(const tlrs_lapack *lapack, const tlrs_fit *fit, double *x,
                         tlrs_fit_summary *summary, tlrs_error *err);

#endif
