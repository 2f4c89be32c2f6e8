/* Decompression, tile by tile. */
#ifndef TLRS_COMPRESS_EXPAND_H
#define TLRS_COMPRESS_EXPAND_H

#include "compress/matrix.h"

#include <stdbool.h>

/* One side's vectors of a panel, one after another, with or without their scales. */
void tlrs_matrix_decode(const tlrs_matrix *matrix, int64_t panel, tlrs_side side, bool scaled,
                        tlrs_c32 *out);

/* Gets tile[source][receiver] in sorted order, not yet multiplied by the matrix's unit, and may
 * overwrite it. Called from several threads at once. */
typedef void tlrs_tile_visitor(void *state, int64_t row, int64_t column, tlrs_c32 *tile);

tlrs_status tlrs_matrix_visit_tiles(const tlrs_matrix *matrix, tlrs_tile_visitor *visit,
                                    void *state, tlrs_error *err);

/* The same with differences: `fill` writes a tile, and `visit` gets that less the matrix's own. */
tlrs_status tlrs_matrix_visit_differences(const tlrs_matrix *matrix, tlrs_tile_visitor *fill,
                                          tlrs_tile_visitor *visit, void *state, tlrs_error *err);

/* Fills slice[source][receiver], in the user's order. */
tlrs_status tlrs_matrix_expand(const tlrs_matrix *matrix, tlrs_c32 *slice, tlrs_error *err);

#endif
