/* The public calls of the fit and of the Riccati equation: their arguments and their settings. */
#include "api/lowrank.h"
#include "control/fit.h"
#include "control/riccati.h"
#include "core/parallel.h"
#include "core/scratch.h"
#include "io/checks.h"
#include "io/size_limits.h"

enum { MOST_PARAMETERS = 1000, MOST_THREADS = 4096, MOST_STATES = 1 << 20 };
enum { STATES_WORTH_A_GPU = 1000 }; /* Starting its libraries takes as long as solving for these. */

tlrs_status tlrs_fit_stochastic(int64_t parameters, double *x, int64_t count,
                                tlrs_residual_function *residual, void *state,
                                const tlrs_setting *settings, tlrs_fit_summary *summary,
                                tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_fit fit = {parameters, count, residual, state, TLRS_FIT_DEFAULTS};
    double device = TLRS_DEVICE_CPU;
    const tlrs_known_setting known[] = {
        {"fraction", &fit.fraction, 1e-15, 1, false},
        {"block", &fit.block, 1, 1 << 30, true},
        {"iterations", &fit.iterations, 1, 100000, true},
        {"stop", &fit.stop, 0, 1, false},
        {"difference", &fit.difference, 1e-12, 0.1, false},
        {"seed", &fit.seed, 0, 0x1p53, true},
        {"device", &device, TLRS_DEVICE_CPU, TLRS_DEVICE_CUDA, true},
        {0}};
    tlrs_lapack lapack;
    tlrs_fit_summary unwanted;
    tlrs_error unread;
    if (!err) err = &unread;
    if (!x || !residual) return TLRS_FAIL(err, TLRS_EUSAGE, "x or residual: is NULL; give both");
    if (parameters < 1 || parameters > MOST_PARAMETERS)
        return TLRS_FAIL(err, TLRS_EUSAGE, "x: cannot have %lld parameters; give from 1 to %d",
                         (long long)parameters, MOST_PARAMETERS);
    if (count < 1 || (double)count > TLRS_MOST_ELEMENTS)
        return TLRS_FAIL(err, TLRS_EUSAGE, "count: cannot be %lld; give from 1 to 2^48 residuals",
                         (long long)count);
    TLRS_TRY(tlrs_settings_read(settings, known, err));
    TLRS_TRY(tlrs_check_finite(x, parameters, "the fit", "x", err));
    TLRS_TRY(tlrs_threads_borrow(scratch, tlrs_thread_count(), err));
    TLRS_TRY(tlrs_lapack_open(scratch, (tlrs_device_choice)device, NULL, &lapack, err));
    return tlrs_fit_run(&lapack, &fit, x, summary ? summary : &unwanted, err);
}

static tlrs_status check_layout(const char *name, tlrs_doubles matrix, tlrs_error *err) {
    return tlrs_columns_check(name, matrix.at, matrix.rows, matrix.columns, matrix.pitch, err);
}

tlrs_status tlrs_solve_dare(int64_t n, int64_t m, const double *a, int64_t a_stride,
                            const double *b, int64_t b_stride, const double *q, int64_t q_stride,
                            const double *r, int64_t r_stride, double *p, int64_t p_stride,
                            const tlrs_setting *settings, double *residual, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    double transposed = 0, tolerance = TLRS_RICCATI_TOLERANCE, device = TLRS_DEVICE_AUTO,
           threads = tlrs_thread_count();
    const tlrs_known_setting known[] = {{"transposed", &transposed, 0, 1, true},
                                        {"tolerance", &tolerance, 1e-14, 0.1, false},
                                        {"device", &device, 0, TLRS_DEVICE_CUDA, true},
                                        {"threads", &threads, 1, MOST_THREADS, true},
                                        {0}};
    tlrs_lapack lapack;
    tlrs_riccati_report report;
    tlrs_error unread;
    if (!err) err = &unread;
    TLRS_TRY(tlrs_settings_read(settings, known, err));
    if (tlrs_min(n, m) < 1 || tlrs_max(n, m) > MOST_STATES)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "b: cannot have %lld states and %lld inputs; give from 1 to %d of each",
                         (long long)n, (long long)m, MOST_STATES);
    const bool turned = transposed != 0;
    const tlrs_riccati equation = {{(double *)a, n, n, a_stride},
                                   {(double *)b, turned ? m : n, turned ? n : m, b_stride},
                                   {(double *)q, n, n, q_stride},
                                   {(double *)r, m, m, r_stride},
                                   {p, n, n, p_stride},
                                   turned,
                                   tolerance};
    TLRS_TRY(check_layout("a", equation.a, err));
    TLRS_TRY(check_layout("b", equation.b, err));
    TLRS_TRY(check_layout("q", equation.q, err));
    TLRS_TRY(check_layout("r", equation.r, err));
    TLRS_TRY(check_layout("p", equation.p, err));
    if (device == TLRS_DEVICE_AUTO && n < STATES_WORTH_A_GPU) device = TLRS_DEVICE_CPU;
    TLRS_TRY(tlrs_threads_borrow(scratch, (int)threads, err));
    TLRS_TRY(
        tlrs_lapack_open(scratch, (tlrs_device_choice)device, (int64_t[]){n, m}, &lapack, err));
    TLRS_TRY(tlrs_riccati_solve(&lapack, &equation, &report, err));
    if (residual) *residual = report.residual;
    return TLRS_OK;
}
