#include "compress/matrix.h"

#include <math.h>
#include <stdbool.h>

int64_t tlrs_largest_tile(const tlrs_tiling *tiling) {
    int64_t largest = 0;
    for (int side = 0; side < 2; side++)
        for (int64_t tile = 0; tile < tiling[side].tile_count; tile++)
            largest = tlrs_max(largest, tlrs_tile_size(&tiling[side], tile));
    return largest;
}

int64_t tlrs_matrix_core_length(const tlrs_matrix *matrix, tlrs_side side, int64_t strip) {
    const tlrs_panel *basis =
        &matrix->factors.panels[tlrs_basis_panel(matrix->tiling, side, strip)];
    return basis->kind == TLRS_PANEL_ABSENT ? tlrs_tile_size(&matrix->tiling[side], strip)
                                            : tlrs_panel_rank(basis);
}

static bool is_basis(const tlrs_matrix *matrix, int64_t panel) {
    return panel < tlrs_tile_panel(matrix->tiling, 0, 0);
}

/* A basis has its stations as length[0]; a tile has the core's size. */
static void panel_lengths(const tlrs_matrix *matrix, int64_t panel, int64_t length[2]) {
    const tlrs_tiling *tiling = matrix->tiling;
    const int64_t rows = tiling[TLRS_SOURCES].tile_count,
                  columns = tiling[TLRS_RECEIVERS].tile_count;
    if (is_basis(matrix, panel)) {
        length[0] = panel < rows ? tlrs_tile_size(&tiling[TLRS_SOURCES], panel)
                                 : tlrs_tile_size(&tiling[TLRS_RECEIVERS], panel - rows);
        length[1] = 0;
        return;
    }
    const int64_t tile = panel - rows - columns;
    length[TLRS_SOURCES] = tlrs_matrix_core_length(matrix, TLRS_SOURCES, tile / columns);
    length[TLRS_RECEIVERS] = tlrs_matrix_core_length(matrix, TLRS_RECEIVERS, tile % columns);
}

static bool is_consistent(const tlrs_panel *panel, bool basis, const int64_t length[2]) {
    const int64_t rank = tlrs_panel_rank(panel);
    if (panel->kind == TLRS_PANEL_ABSENT) return rank == 0;
    if (panel->kind == TLRS_PANEL_VECTORS)
        return rank <= (basis ? length[0] : tlrs_min(length[0], length[1]));
    return panel->kind == TLRS_PANEL_DENSE && !basis && length[TLRS_SOURCES] > 0 &&
           rank == length[TLRS_RECEIVERS];
}

static tlrs_status index_panels(tlrs_pool *pool, tlrs_matrix *matrix, tlrs_error *err) {
    TLRS_ALLOC(pool, matrix->starts, matrix->factors.panel_count + 1, err);
    for (int64_t i = 0; i < matrix->factors.panel_count; i++) {
        const tlrs_panel *panel = &matrix->factors.panels[i];
        int64_t length[2];
        panel_lengths(matrix, i, length);
        if (!is_consistent(panel, is_basis(matrix, i), length))
            return TLRS_FAIL(err, TLRS_EDATA, "panel %lld does not fit its tile", (long long)i);
        const int64_t values = length[0] + (panel->kind == TLRS_PANEL_VECTORS ? length[1] : 0);
        tlrs_panel_start next = matrix->starts[i];
        next.scale += tlrs_panel_rank(panel);
        for (int p = 0; p < TLRS_PRECISION_COUNT; p++) next.value[p] += panel->count[p] * values;
        matrix->starts[i + 1] = next;
    }
    return TLRS_OK;
}

tlrs_status tlrs_matrix_adopt(tlrs_pool *pool, const tlrs_tiling *tiling,
                              const tlrs_factors *factors, tlrs_matrix *matrix, tlrs_error *err) {
    *matrix = (tlrs_matrix){.tiling = tiling, .factors = *factors};
    if (factors->panel_count != tlrs_panel_total(tiling))
        return TLRS_FAIL(err, TLRS_EDATA, "the panels do not match the tiles");
    TLRS_TRY(index_panels(pool, matrix, err));
    const tlrs_panel_start *end = &matrix->starts[factors->panel_count];
    bool fits = end->scale == factors->scale_count;
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++)
        fits = fits && end->value[p] == factors->value_count[p];
    for (int64_t i = 0; fits && i < factors->scale_count; i++) fits = isfinite(factors->scales[i]);
    return fits ? TLRS_OK : TLRS_FAIL(err, TLRS_EDATA, "the values do not match the panels");
}

tlrs_status tlrs_matrix_allocate(tlrs_pool *pool, const tlrs_tiling *tiling, tlrs_panel *panels,
                                 tlrs_matrix *matrix, tlrs_error *err) {
    *matrix = (tlrs_matrix){.tiling = tiling,
                            .factors = {.panel_count = tlrs_panel_total(tiling), .panels = panels}};
    TLRS_TRY(index_panels(pool, matrix, err));
    tlrs_factors *factors = &matrix->factors;
    const tlrs_panel_start *end = &matrix->starts[factors->panel_count];
    factors->scale_count = end->scale;
    TLRS_ALLOC(pool, factors->scales, end->scale, err);
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++) {
        factors->value_count[p] = end->value[p];
        factors->values[p] = tlrs_pool_alloc(pool, end->value[p], (size_t)tlrs_value_bytes(p), err);
        if (!factors->values[p]) return TLRS_ENOMEM;
    }
    return TLRS_OK;
}

tlrs_vectors tlrs_matrix_vectors(const tlrs_matrix *matrix, int64_t panel, tlrs_side side,
                                 tlrs_precision precision) {
    const tlrs_panel *shape = &matrix->factors.panels[panel];
    int64_t length[2], scale = matrix->starts[panel].scale,
                       value = matrix->starts[panel].value[precision];
    panel_lengths(matrix, panel, length);
    if (shape->kind == TLRS_PANEL_DENSE) length[TLRS_RECEIVERS] = 0;
    const bool second = side == TLRS_RECEIVERS && !is_basis(matrix, panel);
    for (int p = 0; p < (int)precision; p++) scale += shape->count[p];
    if (second) value += shape->count[precision] * length[0];
    return (tlrs_vectors){.count = shape->count[precision],
                          .length = length[second],
                          .values = (char *)matrix->factors.values[precision] +
                                    value * tlrs_value_bytes(precision),
                          .scales = matrix->factors.scales + scale};
}
