/* The public C API for real-time control: products at a steady pace, sampled fitting and the
 * Riccati equation. Include tlrseis.h, which brings this in and whose conventions hold here.
 *
 * The setting "device" is 0 for a GPU if there is one, 1 for the CPU and 2 for a GPU, which is
 * the thread's current one. */
#ifndef TLRSEIS_CONTROL_H
#define TLRSEIS_CONTROL_H

#ifndef TLRSEIS_H
#error "include tlrseis.h instead"
#endif

#ifdef __cplusplus
extern "C" {
#endif

/** Multiplies one vector after another by a compressed matrix, in a steady time. */
typedef struct tlrs_realtime tlrs_realtime;

/** On the CPU this starts threads that spin, each using a whole core, until *loop is freed.
 *
 *  Settings:  "threads"     the caller's included, and at most the cores that it may use
 *                           [the matrix's number]
 *             "first_core"  pins the other threads to this core and the next ones [unpinned]
 *
 *  The loop keeps the matrix alive, so the caller may free it at any time. */
tlrs_status tlrs_realtime_start(tlrs_lowrank *matrix, const tlrs_setting *settings,
                                tlrs_realtime **loop, tlrs_error *err);

/** y = A x for one vector on the host, as tlrs_lowrank_apply gives it. It allocates nothing, takes
 *  no lock of its own and wakes no thread. Call it from one thread at a time. */
tlrs_status tlrs_realtime_apply(tlrs_realtime *loop, const float *x, float *y, tlrs_error *err);

/** Changes to a matrix of the same shape and type, and likewise on the CPU or a GPU, between two
 * products. One other thread may call this while products go on, and they never wait for it. */
tlrs_status tlrs_realtime_swap(tlrs_realtime *loop, tlrs_lowrank *matrix, tlrs_error *err);

/** Accepts NULL. */
void tlrs_realtime_free(tlrs_realtime *loop);

/** The residuals that a fit asks for. They come in runs of consecutive numbers, rising. */
typedef struct {
    int64_t count;          /* at most 2^20 */
    const int64_t *indices; /* on the fit's device */
    int is_new;             /* 0 if the last call had the same indices, whose data may be reused */
    void *stream;           /* on a GPU, the cudaStream_t on which to queue the work */
} tlrs_fit_sample;

/** Sets residuals[i], on the fit's device, to residual number sample->indices[i] at the parameters
 *  x, which are on the host and last only for this call. It is called on the caller's thread.
 *  A result other than 0 ends the fit with TLRS_ESTOPPED. */
typedef int tlrs_residual_function(void *state, const double *x, const tlrs_fit_sample *sample,
                                   double *residuals);

typedef struct {
    int64_t iterations;
    int64_t sampled;  /* residuals in the last step's sample */
    int64_t unseen;   /* the first parameter that changed no residual of that sample, or -1 */
    double evaluated; /* residuals over all calls */
    double misfit;    /* their mean square in the last sample, before its step */
} tlrs_fit_summary;

/** Minimises the sum of `count` squared residuals over x[parameters], by stochastic
 *  Levenberg-Marquardt from the given x. There may be up to 1000 parameters.
 *
 *  Settings:  "fraction"    of the residuals in a step's sample; 1 is the full method [1e-3]
 *             "block"       consecutive residuals that are drawn together [up to 256]
 *             "iterations"  most steps; reaching it is TLRS_ENUMERIC [200]
 *             "stop"        end when the gradient has fallen by this factor [1e-10]
 *             "difference"  of the finite differences, relative to each parameter [1e-6]
 *             "seed"        of the samples [0]
 *             "device"      where the indices and the residuals lie, 1 or 2 [1]
 *
 *  It also ends when only sampling noise is left. A sample has at least 128 residuals for each
 *  parameter. It grows if its noise exceeds 1 % of the misfit, or if it all but misses those that
 *  a parameter changes. A difference that proves too short or too long is revised. After a failure
 *  x is the last accepted point. The summary may be NULL. */
tlrs_status tlrs_fit_stochastic(int64_t parameters, double *x, int64_t count,
                                tlrs_residual_function *residual, void *state,
                                const tlrs_setting *settings, tlrs_fit_summary *summary,
                                tlrs_error *err);

/** Finds the stabilising solution of P = A'PA - A'PB (R + B'PB)^-1 B'PA + Q. The matrices are real,
 *  column-major and on the host: a, q and p are n x n, b is n x m and r is m x m. Q and R are
 *  symmetric, and either may be singular.
 *
 *  Settings:  "transposed"  1 if a and b hold A' and B', as for a Kalman filter or from
 *                           row-major arrays [0]
 *             "tolerance"   most relative residual, and most change in a last correction, that is
 *                           accepted once rounding stops all progress [1e-6]
 *             "device"      0 takes the CPU for under 1000 states [0]
 *             "threads"     [OpenMP's number]
 *
 *  It takes 56 max(n, m)^2 bytes on the device. An equation with no stabilising solution is
 *  TLRS_ENUMERIC, and leaves p as it was. Unless NULL, *residual gets the Frobenius norm of the
 *  residual over that of P, in units that balance the equation. */
tlrs_status tlrs_solve_dare(int64_t n, int64_t m, const double *a, int64_t a_stride,
                            const double *b, int64_t b_stride, const double *q, int64_t q_stride,
                            const double *r, int64_t r_stride, double *p, int64_t p_stride,
                            const tlrs_setting *settings, double *residual, tlrs_error *err);

#ifdef __cplusplus
}
#endif
#endif
