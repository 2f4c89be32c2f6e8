/* A compressed slice with an index to its panels. */
#ifndef TLRS_COMPRESS_MATRIX_H
#define TLRS_COMPRESS_MATRIX_H

#include "core/factors.h"
#include "core/pool.h"
#include "core/tiling.h"

/* Where a panel's scales and values begin. */
typedef struct {
    int64_t scale, value[TLRS_PRECISION_COUNT];
} tlrs_panel_start;

typedef struct {
    const tlrs_tiling *tiling; /* [2] */
    tlrs_factors factors;
    tlrs_panel_start *starts; /* [panel_count + 1] */
} tlrs_matrix;

/* The vectors of one panel that share a precision and a side. They lie one after another. */
typedef struct {
    int64_t count, length;
    void *values;
    float *scales; /* the two sides of a factored tile share theirs */
} tlrs_vectors;

static inline int64_t tlrs_basis_panel(const tlrs_tiling *tiling, tlrs_side side, int64_t strip) {
    return side == TLRS_SOURCES ? strip : tiling[TLRS_SOURCES].tile_count + strip;
}

static inline int64_t tlrs_tile_panel(const tlrs_tiling *tiling, int64_t row, int64_t column) {
    const int64_t columns = tiling[TLRS_RECEIVERS].tile_count;
    return tiling[TLRS_SOURCES].tile_count + columns + row * columns + column;
}

/* A strip is a row of tiles on the sources' side and a column on the receivers'. This is the
 * panel of its tile number `across`. */
static inline int64_t tlrs_strip_panel(const tlrs_tiling *tiling, tlrs_side side, int64_t strip,
                                       int64_t across) {
    return side == TLRS_SOURCES ? tlrs_tile_panel(tiling, strip, across)
                                : tlrs_tile_panel(tiling, across, strip);
}

static inline int64_t tlrs_panel_total(const tlrs_tiling *tiling) {
    return tlrs_tile_panel(tiling, tiling[TLRS_SOURCES].tile_count, 0);
}

int64_t tlrs_largest_tile(const tlrs_tiling *tiling);

/* Indexes factors from a file, first checking every count against the arrays (TLRS_EDATA). */
tlrs_status tlrs_matrix_adopt(tlrs_pool *pool, const tlrs_tiling *tiling,
                              const tlrs_factors *factors, tlrs_matrix *matrix, tlrs_error *err);

/* Allocates the scales and values that the panels call for. The panels are not copied. */
tlrs_status tlrs_matrix_allocate(tlrs_pool *pool, const tlrs_tiling *tiling, tlrs_panel *panels,
                                 tlrs_matrix *matrix, tlrs_error *err);

/* The length of the core's vectors in a strip: its basis's rank, or else its stations. */
int64_t tlrs_matrix_core_length(const tlrs_matrix *matrix, tlrs_side side, int64_t strip);

/* `side` matters for tiles only. A dense tile has its columns on the sources' side and nothing
 * on the other, where the length is 0. */
tlrs_vectors tlrs_matrix_vectors(const tlrs_matrix *matrix, int64_t panel, tlrs_side side,
                                 tlrs_precision precision);

#endif
