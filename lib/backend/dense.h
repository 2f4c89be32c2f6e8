/* Dense complex matrices on a device: products, and the leaves of the recursions in
 * solvers/triangular.h. Operations are queued like the device's own, and fail like them. */
#ifndef TLRS_BACKEND_DENSE_H
#define TLRS_BACKEND_DENSE_H

#include "backend/device.h"

/* Column-major, with real and imaginary parts in turn; the pitch counts complex values. */
typedef struct {
    float *at;
    int64_t rows, columns, pitch;
} tlrs_dense;

TLRS_INLINE tlrs_dense tlrs_dense_at(float *at, int64_t rows, int64_t columns) {
    const tlrs_dense whole = {at, rows, columns, rows};
    return whole;
}

TLRS_INLINE tlrs_dense tlrs_dense_rows(tlrs_dense matrix, int64_t first, int64_t count) {
    matrix.at += 2 * first, matrix.rows = count;
    return matrix;
}

TLRS_INLINE tlrs_dense tlrs_dense_columns(tlrs_dense matrix, int64_t first, int64_t count) {
    matrix.at += 2 * first * matrix.pitch, matrix.columns = count;
    return matrix;
}

/* Floats to allocate. OpenBLAS 0.3.21 reads a column past the end. */
TLRS_INLINE int64_t tlrs_dense_floats(int64_t rows, int64_t columns) {
    return 2 * (rows + 8) * (columns + 1);
}

/* A complex matrix in any layout. Steps count floats. Value (i, j) lies in row[i] and column[j],
 * where those lists on the device are given. */
typedef struct {
    float *at;
    int64_t row_step, column_step, imaginary_step;
    const int64_t *row, *column;
} tlrs_view;

TLRS_INLINE tlrs_view tlrs_view_of(tlrs_dense matrix) {
    const tlrs_view view = {matrix.at, 2, 2 * matrix.pitch, 1, NULL, NULL};
    return view;
}

TLRS_INLINE float *tlrs_view_value(const tlrs_view *view, int64_t i, int64_t j) {
    return view->at + (view->row ? view->row[i] : i) * view->row_step +
           (view->column ? view->column[j] : j) * view->column_step;
}

typedef struct {
    int64_t rows, columns;
    double factor;
    tlrs_view from, to;
} tlrs_dense_copy;

/* What a product's factors may be rounded to. Sums are always in single precision. */
typedef enum { TLRS_SINGLE, TLRS_SPLIT_FP16, TLRS_PLAIN_FP16 } tlrs_arithmetic;

/* c = alpha op(a) op(b) + beta c, with an inner length of at least 1. */
typedef struct {
    tlrs_arithmetic arithmetic;
    bool adjoint_a, adjoint_b;
    float alpha, beta;
    tlrs_dense a, b, c;
} tlrs_dense_product;

enum { TLRS_TRIANGLE_LEAF = 256 };

/* A triangle r is upper; what lies below its diagonal is never used. */
typedef struct tlrs_algebra {
    tlrs_device *device;
    bool has_fp16; /* whether products in fp16 are faster */
    int64_t gram_leaf, factor_leaf;
    void (*multiply)(const struct tlrs_algebra *, const tlrs_dense_product *product);
    void (*copy)(const struct tlrs_algebra *, const tlrs_dense_copy *copy);
    /* b = op(r)^-1 b by substitution, and b = r b; both for up to TLRS_TRIANGLE_LEAF rows. */
    void (*substitute)(const struct tlrs_algebra *, bool adjoint, tlrs_dense r, tlrs_dense b);
    void (*apply_triangle)(const struct tlrs_algebra *, tlrs_dense r, tlrs_dense b);
    /* g = r^H r in place, for up to factor_leaf rows. Unless g is positive definite, r's diagonal
     * gets a value that is not finite. */
    void (*factor)(const struct tlrs_algebra *, tlrs_dense g);
    void *state;
} tlrs_algebra;

/* A back end that has fp16 products gets the workspace to round factors of up to `fp16_values`.
 * Larger factors, and those whose rows are no multiple of 4, are multiplied in single precision. */
static inline tlrs_status tlrs_algebra_make(tlrs_pool *pool, tlrs_device *device,
                                            int64_t fp16_values, tlrs_algebra *algebra,
                                            tlrs_error *err) {
    algebra->device = device;
    return device->ops->make_algebra(pool, fp16_values, algebra, err);
}

#endif
