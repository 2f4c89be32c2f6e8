#include "compress/transpose.h"

#include "compress/expand.h"
#include "reorder/weights.h"

#include <string.h>

/* The panel of the matrix that becomes this one of its transpose. */
static int64_t origin_of(const tlrs_matrix *matrix, int64_t panel) {
    const int64_t rows = matrix->tiling[TLRS_SOURCES].tile_count,
                  columns = matrix->tiling[TLRS_RECEIVERS].tile_count,
                  tile = panel - rows - columns;
    if (tile < 0) return panel < columns ? rows + panel : panel - columns;
    return tlrs_tile_panel(matrix->tiling, tile % rows, tile / rows);
}

static void copy_vectors(const tlrs_matrix *matrix, const tlrs_matrix *transposed, int64_t panel) {
    const bool is_tile = panel >= tlrs_tile_panel(matrix->tiling, 0, 0);
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++)
        for (int side = 0; side <= is_tile; side++) {
            const tlrs_vectors from =
                                   tlrs_matrix_vectors(matrix, origin_of(matrix, panel), side, p),
                               to = tlrs_matrix_vectors(transposed, panel, is_tile && !side, p);
            memcpy(to.values, from.values,
                   (size_t)(from.count * from.length * tlrs_value_bytes(p)));
            memcpy(to.scales, from.scales, (size_t)from.count * sizeof *to.scales);
        }
}

/* Each column of a dense tile has a scale of its own, so only floats can hold its rows. */
static void copy_dense(const tlrs_matrix *matrix, const tlrs_matrix *transposed, int64_t panel,
                       tlrs_c32 *spare) {
    const tlrs_vectors to = tlrs_matrix_vectors(transposed, panel, TLRS_SOURCES, TLRS_FP32);
    tlrs_matrix_decode(matrix, origin_of(matrix, panel), TLRS_SOURCES, true, spare);
    for (int64_t k = 0; k < to.count; k++) {
        to.scales[k] = 1;
        for (int64_t i = 0; i < to.length; i++)
            ((tlrs_c32 *)to.values)[k * to.length + i] = spare[i * to.count + k];
    }
}

tlrs_status tlrs_matrix_transpose(tlrs_pool *pool, const tlrs_matrix *matrix,
                                  const tlrs_tiling *tiling, tlrs_matrix *transposed,
                                  tlrs_error *err) {
    const int64_t count = matrix->factors.panel_count, largest = tlrs_largest_tile(tiling);
    tlrs_panel *panels;
    tlrs_c32 *spare;
    TLRS_ALLOC(pool, panels, count, err);
    TLRS_RESERVE(pool, spare, largest * largest, err);
    for (int64_t i = 0; i < count; i++) {
        panels[i] = matrix->factors.panels[origin_of(matrix, i)];
        if (panels[i].kind != TLRS_PANEL_DENSE) continue;
        const int64_t columns =
            tlrs_matrix_vectors(matrix, origin_of(matrix, i), TLRS_SOURCES, TLRS_FP32).length;
        panels[i] = (tlrs_panel){
            tlrs_panel_rank(&panels[i]) > 0 ? TLRS_PANEL_DENSE : TLRS_PANEL_ABSENT, {0}};
        if (panels[i].kind == TLRS_PANEL_DENSE) panels[i].count[TLRS_FP32] = (uint16_t)columns;
    }
    TLRS_TRY(tlrs_matrix_allocate(pool, tiling, panels, transposed, err));
    for (int64_t i = 0; i < count; i++) {
        if (panels[i].kind == TLRS_PANEL_VECTORS) copy_vectors(matrix, transposed, i);
        if (panels[i].kind == TLRS_PANEL_DENSE) copy_dense(matrix, transposed, i, spare);
    }
    transposed->factors.unit = matrix->factors.unit;
    transposed->factors.norm = matrix->factors.norm;
    transposed->factors.error = matrix->factors.error;
    return TLRS_OK;
}

tlrs_status tlrs_kernel_transpose(tlrs_pool *pool, const tlrs_kernel *kernel,
                                  tlrs_kernel *transposed, tlrs_error *err) {
    tlrs_survey *survey = &transposed->survey;
    *transposed = *kernel;
    transposed->transpose_of = kernel;
    survey->sources = kernel->survey.receivers;
    survey->receivers = kernel->survey.sources;
    TLRS_ALLOC(pool, transposed->files, kernel->file_count, err);
    TLRS_ALLOC(pool, transposed->slices, survey->bin_count, err);
    TLRS_ALLOC(pool, survey->receiver_weight, survey->receivers.count, err);
    for (int64_t i = 0; i < kernel->file_count; i++) {
        transposed->files[i] = kernel->files[i];
        for (int side = 0; side < 2; side++)
            transposed->files[i].header.tiling[side] = kernel->files[i].header.tiling[!side];
    }
    for (int64_t i = 0; i < survey->bin_count; i++) {
        transposed->slices[i] = kernel->slices[i];
        transposed->slices[i].file = transposed->files + tlrs_kernel_part(kernel, i);
    }
    TLRS_TRY(tlrs_stations_dimensions(&survey->receivers, &transposed->dimensions, err));
    const tlrs_status status = tlrs_stations_weights(&survey->receivers, transposed->dimensions,
                                                     survey->receiver_weight, err);
    return status == TLRS_OK ? status : TLRS_FAIL(err, status, "%s: %s", kernel->name, err->text);
}
