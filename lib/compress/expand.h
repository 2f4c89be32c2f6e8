/* Decompression, tile by tile. */
#ifndef TLRS_COMPRESS_EXPAND_H
#define TLRS_COMPRESS_EXPAND_H

#include "compress/matrix.h"

#include <stdbool.h>

/* Decodes one side's vectors of a panel, one after another, with or without their scales. */
void tlrs_matrix_decode(const tlrs_matrix *matrix, int64_t panel, tlrs_side side, bool scaled,
                        tlrs_c32 *out);

/* Returns `map`, which has `rows` rows, times one side's vectors of a tile; the sources' side has
 * the scales. NULL stands for the identity, both as the map and as the result. */
const tlrs_c32 *tlrs_matrix_map_vectors(const tlrs_matrix *matrix, int64_t panel, tlrs_side side,
                                        const tlrs_c32 *map, int64_t rows, tlrs_c32 *workspace,
                                        tlrs_c32 *out);

/* Gets tile[source][receiver] in sorted order, not yet multiplied by the matrix's unit, and may
 * overwrite it. Called from several threads at once. */
typedef void tlrs_tile_visitor(void *state, int64_t row, int64_t column, tlrs_c32 *tile);

/* Shows each tile to `visit`. If `fill` is not NULL it writes a tile first, and `visit` gets that
 * less the matrix's own. */
tlrs_status tlrs_matrix_visit_tiles(const tlrs_matrix *matrix, tlrs_tile_visitor *fill,
                                    tlrs_tile_visitor *visit, void *state, tlrs_error *err);

/* Fills slice[source][receiver], in the user's order. */
tlrs_status tlrs_matrix_expand(const tlrs_matrix *matrix, tlrs_c32 *slice, tlrs_error *err);

/* The same for the listed stations of one side, which do not repeat, and all of the other's. Only
 * the tiles that hold them are expanded. */
tlrs_status tlrs_matrix_expand_part(const tlrs_matrix *matrix, tlrs_side side,
                                    const int64_t *stations, int64_t count, tlrs_c32 *part,
                                    tlrs_error *err);

#endif
