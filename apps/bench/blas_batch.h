/* Independent BLAS calls, run as fast as the device's BLAS allows: spread over the threads, or
 * over many streams. Matrices are complex and column-major. */
#ifndef TLRS_APPS_BENCH_BLAS_BATCH_H
#define TLRS_APPS_BENCH_BLAS_BATCH_H

#include "backend/device.h"

/* y[. x width] = a[rows x columns] x, or its transpose times x. */
typedef struct {
    bool transposed;
    int rows, columns, width;
    const float *a, *x;
    float *y;
} tlrs_blas_call;

typedef enum { TLRS_HERK, TLRS_TRSM, TLRS_TRMM, TLRS_ROUTINE_COUNT } tlrs_routine;

typedef struct tlrs_blas_runner {
    tlrs_device *device;
    void (*run)(const struct tlrs_blas_runner *, const tlrs_blas_call *calls, int64_t count);
    /* to[i] = from[index[i]], for complex values */
    void (*shuffle)(const struct tlrs_blas_runner *, const int64_t *index, int64_t count,
                    const float *from, float *to);
    /* Reads all of the values, and does next to nothing with them. */
    void (*read)(const struct tlrs_blas_runner *, const float *values, int64_t count);
    /* One call in single precision, for n x n: a^H a, r^-1 a or r a. The result comes as 0 for
     * the first, and as a for the others. */
    void (*triangular)(const struct tlrs_blas_runner *, tlrs_routine routine, int n, const float *r,
                       const float *a, float *result);
    /* One call of width 1 with real values, on all threads or on the device's own stream. */
    void (*real_product)(const struct tlrs_blas_runner *, const tlrs_blas_call *call);
    /* Runs work that is the same at every call. A GPU replays it as a graph. */
    void (*repeat)(const struct tlrs_blas_runner *, void (*work)(void *), void *state);
    void *state;
} tlrs_blas_runner;

tlrs_status tlrs_blas_runner_make(tlrs_pool *pool, tlrs_device *device, tlrs_blas_runner *runner,
                                  tlrs_error *err);
tlrs_status tlrs_cuda_blas_runner_make(tlrs_pool *pool, tlrs_blas_runner *runner, tlrs_error *err);

#endif
