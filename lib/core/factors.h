/* One compressed slice in memory, as plain arrays: unit * Q C P^T. docs/kernel-format.md explains
 * the factors, and io/hdf5/kernel_format.h translates them to and from the disk. */
#ifndef TLRS_CORE_FACTORS_H
#define TLRS_CORE_FACTORS_H

#include "core/storage_type.h"

/* An absent basis is the identity, and an absent tile is zero. Only tiles can be dense. */
typedef enum { TLRS_PANEL_ABSENT, TLRS_PANEL_VECTORS, TLRS_PANEL_DENSE } tlrs_panel_kind;

/* A shared basis or a tile. A factored tile counts its pairs of vectors, a dense one its columns.
 */
typedef struct {
    uint16_t kind;
    uint16_t count[TLRS_PRECISION_COUNT];
} tlrs_panel;

TLRS_INLINE int64_t tlrs_panel_rank(const tlrs_panel *panel) {
    int64_t rank = 0;
    for (int type = 0; type < TLRS_PRECISION_COUNT; type++) rank += panel->count[type];
    return rank;
}

typedef struct {
    double unit;
    double norm;  /* Frobenius, of the dense slice */
    double error; /* measured, relative to norm */
    int64_t panel_count;
    tlrs_panel *panels; /* the sources' bases, the receivers' bases, then the tiles row by row */
    int64_t scale_count;
    float *scales;
    int64_t value_count[TLRS_PRECISION_COUNT];
    void *values[TLRS_PRECISION_COUNT]; /* real and imaginary parts in turn */
} tlrs_factors;

#ifndef __cplusplus
static inline int64_t tlrs_factors_bytes(const tlrs_factors *factors) {
    int64_t bytes = factors->panel_count * (int64_t)sizeof(tlrs_panel) +
                    factors->scale_count * (int64_t)sizeof(float);
    for (int precision = 0; precision < TLRS_PRECISION_COUNT; precision++)
        bytes += factors->value_count[precision] * tlrs_value_bytes(precision);
    return bytes;
}
#endif

#endif
