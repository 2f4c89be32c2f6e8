#include "compress/orthonormal.h"

#include "compress/expand.h"
#include "compress/storage.h"
#include "compress/thin_product.h"
#include "core/parallel.h"
#include "core/scratch.h"

#include <complex.h>
#include <lapacke.h>
#include <math.h>
#include <string.h>

enum { BUFFERS = 3, PADDING = 8 };

typedef struct {
    int64_t first, length; /* in M */
    tlrs_c32 *basis;
    tlrs_c32 *change; /* The stored basis in the new one, length x core length. */
} strip;

typedef struct {
    const tlrs_orthonormal_form *form;
    tlrs_extent extent;
    strip *strips[2];
    double heaviest;
    tlrs_c32 *scratch;
    int64_t buffer_size;
} conversion;

int64_t tlrs_orthonormal_length(const tlrs_matrix *matrix, bool real, tlrs_side side,
                                int64_t strip) {
    return tlrs_min(tlrs_tile_size(&matrix->tiling[side], strip),
                    (real ? 2 : 1) * tlrs_matrix_core_length(matrix, side, strip));
}

tlrs_extent tlrs_orthonormal_extent(const tlrs_matrix *matrix, bool real) {
    tlrs_extent extent = {0};
    for (int side = 0; side < 2; side++) {
        for (int64_t i = 0; i < matrix->tiling[side].tile_count; i++) {
            const int64_t length = tlrs_orthonormal_length(matrix, real, side, i);
            extent.size[side] += length;
            extent.basis_values[side] += length * tlrs_tile_size(&matrix->tiling[side], i);
        }
        extent.size[side] = tlrs_round_up(tlrs_max(1, extent.size[side]), PADDING);
    }
    return extent;
}

static void set_identity(tlrs_c32 *values, int64_t rows, int64_t columns) {
    memset(values, 0, (size_t)(rows * columns) * sizeof *values);
    for (int64_t i = 0; i < tlrs_min(rows, columns); i++) values[i * (rows + 1)] = 1;
}

/* column -= gain v v^H column */
static void reflect(const tlrs_c32 *v, int64_t length, tlrs_c32 gain, tlrs_c32 *column) {
    tlrs_c32 overlap;
    cblas_cdotc_sub((int)length, v, 1, column, 1, &overlap);
    overlap *= -gain;
    cblas_caxpy((int)length, &overlap, v, 1, column, 1);
}

/* Turns `basis` from the identity into one for the columns, by Householder's method, which minds
 * neither a weight of zero nor columns that repeat. LAPACK's own would keep the threads waiting for
 * OpenBLAS's lock, which operations on vectors do not take. */
static void span_columns(tlrs_c32 *columns, int64_t rows, int64_t count, tlrs_c32 *gains,
                         tlrs_c32 *basis) {
    for (int64_t k = 0; k < count; k++) {
        tlrs_c32 *v = columns + k * rows + k;
        LAPACKE_clarfg_work((int)(rows - k), v, v + 1, 1, &gains[k]);
        v[0] = 1;
        for (int64_t j = k + 1; j < count; j++)
            reflect(v, rows - k, conjf(gains[k]), columns + j * rows + k);
    }
    for (int64_t k = count - 1; k >= 0; k--)
        for (int64_t j = k; j < count; j++)
            reflect(columns + k * rows + k, rows - k, gains[k], basis + j * rows + k);
}

static tlrs_status convert_basis(void *state, int64_t panel, int thread, tlrs_error *err) {
    (void)err;
    const conversion *work = state;
    const tlrs_orthonormal_form *form = work->form;
    const tlrs_matrix *matrix = form->matrix;
    const tlrs_side side = panel >= matrix->tiling[TLRS_SOURCES].tile_count;
    const tlrs_tiling *tiling = &matrix->tiling[side];
    const int64_t index = panel - tlrs_basis_panel(matrix->tiling, side, 0),
                  stations = tlrs_tile_size(tiling, index), size = work->buffer_size,
                  rank = tlrs_matrix_core_length(matrix, side, index), values = stations * rank;
    const strip *made = &work->strips[side][index];
    tlrs_c32 *stored = work->scratch + size * BUFFERS * thread, *columns = stored + size;
    if (matrix->factors.panels[panel].kind == TLRS_PANEL_ABSENT)
        set_identity(stored, stations, stations);
    else
        tlrs_matrix_decode(matrix, panel, TLRS_SOURCES, true, stored);
    const double *weights = side == TLRS_RECEIVERS ? form->weights : form->source_weights,
                 unit = side == TLRS_RECEIVERS ? work->heaviest : 1;
    for (int64_t i = 0; weights && i < stations; i++) {
        const float weight =
            (float)(weights[tiling->station[tiling->tile_start[index] + i]] / unit);
        for (int64_t k = 0; k < rank; k++) stored[k * stations + i] *= weight;
    }
    set_identity(made->basis, stations, made->length);
    if (0 < made->length && made->length < stations) {
        if (!form->real) memcpy(columns, stored, (size_t)values * sizeof *stored);
        for (int64_t i = 0; form->real && i < values; i++)
            columns[i] = crealf(stored[i]), columns[values + i] = cimagf(stored[i]);
        span_columns(columns, stations, made->length, stored + 2 * size, made->basis);
        tlrs_multiply_thin(CblasConjTrans, CblasNoTrans, made->length, rank, stations, 1,
                           made->basis, stored, 0, made->change);
    } else {
        memcpy(made->change, stored, (size_t)(made->length * rank) * sizeof *stored);
    }
    for (int64_t i = 0; side == TLRS_RECEIVERS && i < stations * made->length; i++)
        made->basis[i] = conjf(made->basis[i]); /* a slice is stored with P^T */
    return TLRS_OK;
}

static tlrs_status convert_tile(void *state, int64_t index, int thread, tlrs_error *err) {
    (void)err;
    const conversion *work = state;
    const tlrs_orthonormal_form *form = work->form;
    const tlrs_tiling *tiling = form->matrix->tiling;
    const int64_t row = index / tiling[TLRS_RECEIVERS].tile_count,
                  column = index % tiling[TLRS_RECEIVERS].tile_count,
                  panel = tlrs_tile_panel(tiling, row, column), pitch = work->extent.size[0],
                  rank = tlrs_panel_rank(&form->matrix->factors.panels[panel]);
    const strip *rows = &work->strips[TLRS_SOURCES][row],
                *columns = &work->strips[TLRS_RECEIVERS][column];
    tlrs_c32 *tile = work->scratch + work->buffer_size * BUFFERS * thread,
             *block = form->core + rows->first + columns->first * pitch;
    if (rows->length == 0 || columns->length == 0) return TLRS_OK;
    for (int64_t j = 0; rank == 0 && j < columns->length; j++)
        memset(block + j * pitch, 0, (size_t)rows->length * sizeof *block);
    if (rank == 0) return TLRS_OK;
    const float gain = (float)(form->factor * work->heaviest * form->matrix->factors.unit);
    const tlrs_c32 *left = tlrs_matrix_map_vectors(form->matrix, panel, TLRS_SOURCES, rows->change,
                                                   rows->length, tile, tile + work->buffer_size);
    const tlrs_c32 *right =
        tlrs_matrix_map_vectors(form->matrix, panel, TLRS_RECEIVERS, columns->change,
                                columns->length, tile, tile + 2 * work->buffer_size);
    tlrs_multiply_thin(CblasNoTrans, CblasTrans, rows->length, columns->length, rank, 1, left,
                       right, 0, tile);
    for (int64_t j = 0; j < columns->length; j++, tile += rows->length, block += pitch)
        for (int64_t i = 0; i < rows->length; i++)
            block[i] = gain * (form->real ? crealf(tile[i]) : tile[i]);
    return TLRS_OK;
}

/* Gives the length of M that the side's strips fill. */
static tlrs_status place_strips(tlrs_pool *scratch, conversion *work, tlrs_side side,
                                int64_t *filled, tlrs_error *err) {
    const tlrs_orthonormal_form *form = work->form;
    const tlrs_tiling *tiling = &form->matrix->tiling[side];
    tlrs_c32 *basis = form->bases[side], *change;
    TLRS_ALLOC(scratch, work->strips[side], tiling->tile_count, err);
    TLRS_RESERVE(scratch, change, work->extent.basis_values[side] + TLRS_LARGEST_TILE, err);
    for (int64_t i = 0; i < tiling->tile_count; i++) {
        const int64_t length = tlrs_orthonormal_length(form->matrix, form->real, side, i);
        work->strips[side][i] = (strip){*filled, length, basis, change};
        *filled += length;
        basis += length * tlrs_tile_size(tiling, i);
        change += length * tlrs_matrix_core_length(form->matrix, side, i);
    }
    return TLRS_OK;
}

tlrs_status tlrs_orthonormal_fill(const tlrs_orthonormal_form *form, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    conversion work = {.form = form, .extent = tlrs_orthonormal_extent(form->matrix, form->real)};
    const tlrs_tiling *tiling = form->matrix->tiling;
    const int64_t bases = tlrs_tile_panel(tiling, 0, 0), *size = work.extent.size;
    int64_t filled[2] = {0};
    for (int side = 0; side < 2; side++)
        TLRS_TRY(place_strips(scratch, &work, side, &filled[side], err));
    for (int64_t j = 0; j < size[1]; j++)
        for (int64_t i = j < filled[1] ? filled[0] : 0; i < size[0]; i++)
            form->core[i + j * size[0]] = 0;
    for (int64_t r = 0; form->weights && r < tiling[TLRS_RECEIVERS].station_count; r++)
        work.heaviest = fmax(work.heaviest, form->weights[r]);
    if (work.heaviest == 0) work.heaviest = 1;
    work.buffer_size = tlrs_padded_square(tlrs_largest_tile(tiling));
    TLRS_RESERVE(scratch, work.scratch, work.buffer_size * BUFFERS * tlrs_thread_count(), err);
    TLRS_TRY(tlrs_parallel_for(bases, convert_basis, &work, err));
    return tlrs_parallel_for(tlrs_panel_total(tiling) - bases, convert_tile, &work, err);
}
