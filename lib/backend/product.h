/* The batched product of all of a rank's slices with a block of right-hand sides.
 * A spectrum is real [slice][real, imaginary][trace][column]. */
#ifndef TLRS_BACKEND_PRODUCT_H
#define TLRS_BACKEND_PRODUCT_H

#include "backend/packed.h"
#include "core/tiling.h"

enum { TLRS_WIDEST_NARROW = 4 }; /* A GPU multiplies up to so many columns in fp32. */

typedef struct {
    bool adjoint;
    int64_t conjugated; /* this many of the last columns use the conjugate of the kernel */
} tlrs_product_mode;

#define TLRS_FORWARD ((tlrs_product_mode){false, 0})
#define TLRS_ADJOINT ((tlrs_product_mode){true, 0})

typedef void tlrs_product_phase(const struct tlrs_product *, tlrs_product_mode mode, const float *x,
                                float *y);

/* A product is these three in turn, where the bases are orthonormal and hold the weights. So each
 * side's projection is the adjoint of its expansion, and keeps the norm of all that the kernel
 * sees. Between them, a side's block is [rows][column]. */
typedef struct {
    int64_t rows[2];
    tlrs_product_phase *project, *multiply_cores, *expand;
} tlrs_product_phases;

typedef struct tlrs_product {
    /* y = A W x, or its adjoint, with fp32 sums. At a real bin only real parts count. */
    void (*apply)(const struct tlrs_product *, tlrs_product_mode mode, const float *x, float *y);
    /* u = a A W x + b u with an a and a b for each column, and y = the adjoint of that u, reading
     * the sources' side only once. y may be x. NULL where two products are as fast. */
    void (*round_trip)(const struct tlrs_product *, const double *a, const float *x,
                       const double *b, float *u, float *y);
    /* y = a (the product of x) + b y, and its energy, as the device's combine would give them. It
     * passes over a slice that the kernel lacks. NULL where that would be no faster. */
    void (*update)(const struct tlrs_product *, tlrs_product_mode mode, const double *a,
                   const float *x, const double *b, float *y, double *energy);
    tlrs_product_phases phases; /* NULL without orthonormal dense cores */
    /* One strip of a forward product with one slice, for a caller that has threads of its own. All
     * of the receivers' strips come before the sources'. `thread` is below the count in force when
     * the product was made. NULL on a GPU. */
    void (*apply_strip)(const struct tlrs_product *, tlrs_side side, int64_t strip, int thread,
                        const float *x, float *y);
    /* The caller may set this, and paired strips then need not zero the imaginary parts of y. */
    bool real_parts_only;
    const tlrs_packed *packed;
    int64_t width;
    void *state;
} tlrs_product;

/* Owns its workspace, so that apply never allocates. Not collective. */
tlrs_status tlrs_product_make(tlrs_pool *pool, const tlrs_packed *packed, int64_t width,
                              tlrs_product *product, tlrs_error *err);

/* The rest is for the back ends. */

TLRS_INLINE tlrs_side tlrs_input_side(tlrs_product_mode mode) {
    return mode.adjoint ? TLRS_SOURCES : TLRS_RECEIVERS;
}

/* The factors are never conjugated: conj(A) x is conj(A conj(x)). This is the factor on the
 * imaginary parts of a column, going in and coming out. */
TLRS_INLINE float tlrs_imaginary_sign(tlrs_product_mode mode, int64_t width, int64_t column,
                                      bool is_real) {
    return is_real ? 0.0F : mode.adjoint != (column >= width - mode.conjugated) ? -1.0F : 1.0F;
}

/* Consecutive slices whose slots are in memory together. */
typedef struct {
    int64_t count;
    int64_t *first_slice; /* [count + 1] */
    int64_t *first_slot;  /* of each slice, within its wave */
    int64_t most_slots;
    tlrs_strip *strips[2]; /* as the packed ones, but with the largest first in each wave */
} tlrs_waves;

/* A wave ends at `slots`, unless it has fewer than `least_strips` strips on a side. A streamed
 * slice is a wave of its own. */
tlrs_status tlrs_waves_make(tlrs_pool *pool, const tlrs_packed *packed, int64_t slots,
                            int64_t least_strips, tlrs_waves *waves, tlrs_error *err);

TLRS_INLINE tlrs_span tlrs_wave_strips(const tlrs_packed *packed, const tlrs_waves *waves, int side,
                                       int64_t wave) {
    const int64_t first = packed->first_strip[side][waves->first_slice[wave]];
    const tlrs_span strips = {first,
                              packed->first_strip[side][waves->first_slice[wave + 1]] - first};
    return strips;
}

#endif
