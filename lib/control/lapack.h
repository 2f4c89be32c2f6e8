/* Real matrices in double precision on a device: BLAS and LAPACK on the CPU, cuBLAS and cuSOLVER on
 * a GPU. Operations are queued like the device's own, and fail like them. */
#ifndef TLRS_CONTROL_LAPACK_H
#define TLRS_CONTROL_LAPACK_H

#include "backend/device.h"

/* Column-major. Only an update may read a pitch of 0, which repeats one column. */
typedef struct {
    double *at;
    int64_t rows, columns, pitch;
} tlrs_doubles;

TLRS_INLINE tlrs_doubles tlrs_doubles_rows(tlrs_doubles matrix, int64_t first, int64_t count) {
    matrix.at += first, matrix.rows = count;
    return matrix;
}

TLRS_INLINE tlrs_doubles tlrs_doubles_columns(tlrs_doubles matrix, int64_t first, int64_t count) {
    matrix.at += first * matrix.pitch, matrix.columns = count;
    return matrix;
}

/* c = alpha op(a) op(b) + beta c */
typedef struct {
    tlrs_doubles c, a, b;
    double alpha, beta;
    bool transpose_a, transpose_b;
} tlrs_gemm;

/* to = alpha diag(left) op(from) diag(right) + beta to + shift I. A term whose factor is 0 is not
 * read. The scales are on the device, and may both be NULL. */
typedef struct {
    tlrs_doubles to, from;
    double alpha, beta, shift;
    bool transpose;
    bool below_diagonal; /* The rest of `to` is left alone. */
    const double *left, *right;
} tlrs_update;

TLRS_INLINE void tlrs_update_value(const tlrs_update *work, int64_t i, int64_t j) {
    if (work->below_diagonal && i <= j) return;
    double *to = work->to.at + j * work->to.pitch + i, value = 0;
    if (work->alpha != 0)
        value =
            work->from.at[work->transpose ? i * work->from.pitch + j : j * work->from.pitch + i];
    if (work->left) value = value * work->left[i] * work->right[j];
    *to =
        work->alpha * value + (work->beta != 0 ? work->beta * *to : 0) + (i == j ? work->shift : 0);
}

typedef struct tlrs_lapack {
    tlrs_device *device;
    void *stream; /* the device's cudaStream_t, or NULL */
    void (*multiply)(const struct tlrs_lapack *, const tlrs_gemm *product);
    void (*update)(const struct tlrs_lapack *, const tlrs_update *update);
    /* Waits for the queue, and gives the Frobenius norm. It is NaN after a failure. */
    double (*norm)(const struct tlrs_lapack *, tlrs_doubles a);
    /* LU with partial pivoting, in place. Only the latest factor's pivots are kept. */
    void (*factor)(const struct tlrs_lapack *, tlrs_doubles a);
    /* b = a^-1 b, from that factor. A singular matrix gives values that are not finite. */
    void (*solve)(const struct tlrs_lapack *, tlrs_doubles factor, tlrs_doubles b);
    void *state;
} tlrs_lapack;

/* Opens a device for this process alone. Factors have orders[0] or orders[1] rows, and there are
 * none if that is NULL. */
tlrs_status tlrs_lapack_open(tlrs_pool *pool, tlrs_device_choice choice, const int64_t *orders,
                             tlrs_lapack *lapack, tlrs_error *err);
tlrs_status tlrs_cuda_lapack_make(tlrs_pool *pool, const int64_t *orders, tlrs_lapack *lapack,
                                  tlrs_error *err);

/* Waits for the queue, and reports its failure. */
tlrs_status tlrs_lapack_check(const tlrs_lapack *lapack, tlrs_error *err);

/* A pitch that keeps every column aligned for the fast products. */
TLRS_INLINE int64_t tlrs_doubles_pitch(int64_t rows) {
    return tlrs_round_up(rows, 16);
}

/* Zeroed, with the spare column that OpenBLAS may read. */
tlrs_status tlrs_doubles_make(tlrs_pool *pool, const tlrs_lapack *lapack, int64_t rows,
                              int64_t columns, tlrs_doubles *matrix, tlrs_error *err);

/* Either side may be on the host. It is complete on return. */
void tlrs_doubles_transfer(const tlrs_lapack *lapack, tlrs_doubles to, tlrs_doubles from);

#endif
