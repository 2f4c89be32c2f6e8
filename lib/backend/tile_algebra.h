/* Operations on many small complex matrices at once, from which compression is built.
 *
 * Matrices are column-major with no gaps, have real and imaginary parts in turn, and are at most
 * TLRS_LARGEST_TILE along a side. A list of tasks is on the host and may be reused on return; what
 * a task points to is on the device. Operations are queued like the device's own, and fail like
 * them. A task's result does not depend on the other tasks of its list. */
#ifndef TLRS_BACKEND_TILE_ALGEBRA_H
#define TLRS_BACKEND_TILE_ALGEBRA_H

#include "backend/device.h"

/* to(i, j) = gain row_gain[i] column_gain[j] from[row[i] + column[j] pitch]. Lists that are NULL
 * stand for 0, 1, 2 and so on, and for gains of 1. */
typedef struct {
    int64_t rows, columns, pitch;
    const float *from;
    const int64_t *row, *column;
    const float *row_gain, *column_gain;
    float gain;
    float *to;
} tlrs_tile_copy;

TLRS_INLINE void tlrs_tile_copy_value(const tlrs_tile_copy *task, int64_t i, int64_t j) {
    const float *from = task->from + 2 * ((task->row ? task->row[i] : i) +
                                          (task->column ? task->column[j] : j) * task->pitch);
    const float gain = task->row_gain ? task->row_gain[i] * task->column_gain[j] : 1;
    for (int part = 0; part < 2; part++)
        task->to[2 * (i + j * task->rows) + part] = gain * (task->gain * from[part]);
}

/* sums[0] is the squared norm, and sums[1] counts the values that are not zero. */
typedef struct {
    int64_t count;
    const float *values;
    double *sums;
} tlrs_tile_energy;

/* c = a b, or c -= a b, with a or its adjoint and b or its transpose. `inner` may be 0. */
typedef struct {
    int64_t rows, columns, inner;
    bool adjoint_a, transposed_b, subtract;
    const float *a, *b;
    float *c;
} tlrs_tile_product;

/* The lower triangle of gram = x diag(weights) x^H in double precision, where x is a or its
 * transpose and has `order` rows. Tasks that add to one matrix must be neighbours in the list,
 * and are taken in turn. */
typedef struct {
    int64_t order, inner;
    bool transposed, add;
    const float *a;
    const double *weights; /* not negative; NULL for ones */
    double *gram;
} tlrs_tile_gram;

/* A spectrum is an array of doubles: the rank, the sum of the eigenvalues beyond it, the trace, and
 * then the eigenvalues, descending. */
enum { TLRS_SPECTRUM_RANK, TLRS_SPECTRUM_REST, TLRS_SPECTRUM_TRACE, TLRS_SPECTRUM_VALUES };

/* Eigenvalues below this share of the trace are rounding, and count as zero. */
#define TLRS_SPECTRUM_FLOOR 1e-15

/* The leading eigenvalues and orthonormal eigenvectors of a Gram matrix, which is destroyed. They
 * leave a rest of at most `allowed`, and there may be more of them than that needs. The rank is -1
 * if most_rank is not enough. */
typedef struct {
    int64_t order, most_rank;
    double allowed;
    double overlap; /* between two of the vectors, which may be traded for speed */
    double *gram, *spectrum;
    float *vectors;
} tlrs_tile_eigen;

typedef struct tlrs_tile_algebra {
    tlrs_device *device;
    int64_t usual_values; /* Lists whose matrices hold more values in all gain no speed. */
    /* One thread at a time may queue work. */
    void (*copy)(const struct tlrs_tile_algebra *, const tlrs_tile_copy *, int64_t count);
    void (*energy)(const struct tlrs_tile_algebra *, const tlrs_tile_energy *, int64_t count);
    void (*multiply)(const struct tlrs_tile_algebra *, const tlrs_tile_product *, int64_t count);
    void (*gram)(const struct tlrs_tile_algebra *, const tlrs_tile_gram *, int64_t count);
    void (*eigen)(const struct tlrs_tile_algebra *, const tlrs_tile_eigen *, int64_t count);
    void *state;
} tlrs_tile_algebra;

/* For matrices of up to side x side. */
static inline tlrs_status tlrs_tile_algebra_make(tlrs_pool *pool, tlrs_device *device, int64_t side,
                                                 tlrs_tile_algebra *algebra, tlrs_error *err) {
    algebra->device = device;
    return device->ops->make_tile_algebra(pool, side, algebra, err);
}

#endif
