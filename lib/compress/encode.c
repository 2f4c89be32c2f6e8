/* Rounds a draft's chosen factors into their stored form, and measures the result. */
#include "compress/draft.h"
#include "compress/expand.h"
#include "compress/storage.h"
#include "core/parallel.h"

#include <math.h>
#include <string.h>

typedef struct {
    const tlrs_draft *draft;
    const tlrs_matrix *matrix;
    double *tile_loss;
} encoding;

/* Stores one side of a panel, multiplying its scales by those of the vectors. */
static void encode_vectors(const tlrs_matrix *matrix, int64_t panel, tlrs_side side,
                           const tlrs_c32 *vectors) {
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++) {
        const tlrs_vectors out = tlrs_matrix_vectors(matrix, panel, side, p);
        for (int64_t k = 0; k < out.count; k++, vectors += out.length)
            out.scales[k] *= tlrs_storage_types[p].encode(
                vectors, out.length, (char *)out.values + k * out.length * tlrs_value_bytes(p));
    }
}

static tlrs_status encode_panel(void *state, int64_t panel, int thread, tlrs_error *err) {
    (void)err;
    const encoding *work = state;
    const tlrs_draft *draft = work->draft;
    const tlrs_panel *shape = &draft->panels[panel];
    const int64_t tile = panel - draft->strip_count;
    const bool factored = tile >= 0 && shape->kind == TLRS_PANEL_VECTORS;
    float *scales = work->matrix->factors.scales + work->matrix->starts[panel].scale;
    for (int64_t k = 0; k < tlrs_panel_rank(shape); k++)
        scales[k] = factored ? (float)sqrt(draft->tiles[tile].svd.energy[k]) : 1;
    if (factored) {
        for (int side = 0; side < 2; side++)
            encode_vectors(work->matrix, panel, side,
                           tlrs_draft_vectors(&draft->tiles[tile], side));
    } else if (shape->kind == TLRS_PANEL_DENSE) {
        tlrs_draft_dense(draft, tile, &draft->scratch[thread]);
        encode_vectors(work->matrix, panel, TLRS_SOURCES, draft->scratch[thread].buffer[0]);
    } else if (shape->kind == TLRS_PANEL_VECTORS) {
        encode_vectors(work->matrix, panel, TLRS_SOURCES, draft->strips[panel].basis);
    }
    return TLRS_OK;
}

static int64_t tile_at(const tlrs_draft *draft, int64_t row, int64_t column) {
    return row * draft->tiling[TLRS_RECEIVERS].tile_count + column;
}

static void fill_original(void *state, int64_t row, int64_t column, tlrs_c32 *tile) {
    const encoding *work = state;
    tlrs_draft_original(work->draft, tile_at(work->draft, row, column), tile);
}

static void measure_difference(void *state, int64_t row, int64_t column, tlrs_c32 *difference) {
    const encoding *work = state;
    const tlrs_tiling *tiling = work->draft->tiling;
    work->tile_loss[tile_at(work->draft, row, column)] =
        tlrs_energy(difference, tlrs_tile_size(&tiling[TLRS_SOURCES], row) *
                                    tlrs_tile_size(&tiling[TLRS_RECEIVERS], column));
}

tlrs_status tlrs_draft_encode(tlrs_pool *pool, const tlrs_draft *draft, tlrs_matrix *matrix,
                              double *loss, tlrs_error *err) {
    const int64_t panel_count = tlrs_panel_total(draft->tiling);
    encoding work = {.draft = draft, .matrix = matrix};
    tlrs_panel *panels;
    TLRS_ALLOC(pool, panels, panel_count, err);
    TLRS_ALLOC(pool, work.tile_loss, draft->tile_count, err);
    memcpy(panels, draft->panels, (size_t)panel_count * sizeof *panels);
    TLRS_TRY(tlrs_matrix_allocate(pool, draft->tiling, panels, matrix, err));
    TLRS_TRY(tlrs_parallel_for(panel_count, encode_panel, &work, err));
    TLRS_TRY(tlrs_matrix_visit_tiles(matrix, fill_original, measure_difference, &work, err));
    *loss = 0;
    for (int64_t tile = 0; tile < draft->tile_count; tile++) *loss += work.tile_loss[tile];
    return TLRS_OK;
}
