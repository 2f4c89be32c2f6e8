#include "compress/expand.h"

#include "compress/storage.h"
#include "compress/thin_product.h"
#include "core/parallel.h"
#include "core/scratch.h"

#include <stdbool.h>
#include <string.h>

enum { BUFFERS = 4 };

typedef struct {
    const tlrs_matrix *matrix;
    tlrs_c32 **bases; /* by panel; NULL for the identity */
    tlrs_c32 *scratch;
    int64_t buffer_size;
    tlrs_tile_visitor *fill, *visit;
    const bool *wanted[2]; /* by side and tile; NULL for all */
    void *state;
} expansion;

void tlrs_matrix_decode(const tlrs_matrix *matrix, int64_t panel, tlrs_side side, bool scaled,
                        tlrs_c32 *out) {
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++) {
        const tlrs_vectors vectors = tlrs_matrix_vectors(matrix, panel, side, p);
        const int64_t bytes = vectors.length * tlrs_value_bytes(p);
        for (int64_t k = 0; k < vectors.count; k++, out += vectors.length)
            tlrs_storage_types[p].decode((char *)vectors.values + k * bytes, vectors.length,
                                         scaled ? vectors.scales[k] : 1, out);
    }
}

const tlrs_c32 *tlrs_matrix_map_vectors(const tlrs_matrix *matrix, int64_t panel, tlrs_side side,
                                        const tlrs_c32 *map, int64_t rows, tlrs_c32 *workspace,
                                        tlrs_c32 *out) {
    const tlrs_panel *shape = &matrix->factors.panels[panel];
    if (shape->kind == TLRS_PANEL_DENSE && side == TLRS_RECEIVERS) return map;
    tlrs_matrix_decode(matrix, panel, side, side == TLRS_SOURCES, map ? workspace : out);
    if (map)
        tlrs_multiply_thin(CblasNoTrans, CblasNoTrans, rows, tlrs_panel_rank(shape),
                           tlrs_matrix_vectors(matrix, panel, side, TLRS_FP32).length, 1, map,
                           workspace, 0, out);
    return out;
}

static tlrs_status expand_tile(void *state, int64_t index, int thread, tlrs_error *err) {
    (void)err;
    const expansion *work = state;
    const tlrs_tiling *tiling = work->matrix->tiling;
    const int64_t row = index / tiling[TLRS_RECEIVERS].tile_count,
                  column = index % tiling[TLRS_RECEIVERS].tile_count;
    if ((work->wanted[TLRS_SOURCES] && !work->wanted[TLRS_SOURCES][row]) ||
        (work->wanted[TLRS_RECEIVERS] && !work->wanted[TLRS_RECEIVERS][column]))
        return TLRS_OK;
    const int64_t sources = tlrs_tile_size(&tiling[TLRS_SOURCES], row),
                  receivers = tlrs_tile_size(&tiling[TLRS_RECEIVERS], column);
    const int64_t panel = tlrs_tile_panel(tiling, row, column), size = work->buffer_size;
    const int64_t rank = tlrs_panel_rank(&work->matrix->factors.panels[panel]);
    tlrs_c32 *tile = work->scratch + size * BUFFERS * thread, *core = tile + size;
    const tlrs_c32 *left = tlrs_matrix_map_vectors(
        work->matrix, panel, TLRS_SOURCES, work->bases[row], sources, core, tile + 2 * size);
    const tlrs_c32 *right =
        tlrs_matrix_map_vectors(work->matrix, panel, TLRS_RECEIVERS,
                                work->bases[tlrs_basis_panel(tiling, TLRS_RECEIVERS, column)],
                                receivers, core, tile + 3 * size);
    const float sign = work->fill ? -1 : 1;
    if (work->fill)
        work->fill(work->state, row, column, tile);
    else
        memset(tile, 0, (size_t)(sources * receivers) * sizeof *tile);
    if (rank > 0 && right)
        tlrs_multiply_thin(CblasNoTrans, CblasTrans, receivers, sources, rank, sign, right, left, 1,
                           tile);
    else if (rank > 0 && left)
        for (int64_t s = 0; s < sources; s++)
            for (int64_t r = 0; r < receivers; r++)
                tile[s * receivers + r] += sign * left[r * sources + s];
    work->visit(work->state, row, column, tile);
    return TLRS_OK;
}

static tlrs_status expand_tiles(expansion work, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_matrix *matrix = work.matrix;
    const int64_t basis_count = tlrs_tile_panel(matrix->tiling, 0, 0),
                  largest = tlrs_largest_tile(matrix->tiling);
    work.buffer_size = tlrs_padded_square(largest);
    TLRS_RESERVE(scratch, work.scratch, work.buffer_size * BUFFERS * tlrs_thread_count(), err);
    TLRS_ALLOC(scratch, work.bases, basis_count, err);
    for (int64_t panel = 0; panel < basis_count; panel++) {
        const tlrs_panel *shape = &matrix->factors.panels[panel];
        if (shape->kind == TLRS_PANEL_ABSENT) continue;
        TLRS_ALLOC(scratch, work.bases[panel], largest * (tlrs_panel_rank(shape) + 1), err);
        tlrs_matrix_decode(matrix, panel, TLRS_SOURCES, true, work.bases[panel]);
    }
    return tlrs_parallel_for(matrix->factors.panel_count - basis_count, expand_tile, &work, err);
}

tlrs_status tlrs_matrix_visit_tiles(const tlrs_matrix *matrix, tlrs_tile_visitor *fill,
                                    tlrs_tile_visitor *visit, void *state, tlrs_error *err) {
    return expand_tiles((expansion){.matrix = matrix, .fill = fill, .visit = visit, .state = state},
                        err);
}

typedef struct {
    const tlrs_matrix *matrix;
    tlrs_c32 *slice;
    /* By side and station: its row or column in `slice`, or -1. NULL keeps the user's order. */
    int64_t *place[2];
    int64_t width;
} destination;

static int64_t place_of(const destination *to, tlrs_side side, int64_t sorted) {
    const int64_t station = to->matrix->tiling[side].station[sorted];
    return to->place[side] ? to->place[side][station] : station;
}

static void scatter_tile(void *state, int64_t row, int64_t column, tlrs_c32 *tile) {
    const destination *to = state;
    const tlrs_tiling *sources = &to->matrix->tiling[TLRS_SOURCES],
                      *receivers = &to->matrix->tiling[TLRS_RECEIVERS];
    for (int64_t s = sources->tile_start[row]; s < sources->tile_start[row + 1]; s++) {
        const int64_t down = place_of(to, TLRS_SOURCES, s);
        for (int64_t r = receivers->tile_start[column]; r < receivers->tile_start[column + 1];
             r++, tile++) {
            const int64_t across = place_of(to, TLRS_RECEIVERS, r);
            if (down >= 0 && across >= 0)
                to->slice[down * to->width + across] = (tlrs_c32)(to->matrix->factors.unit * *tile);
        }
    }
}

tlrs_status tlrs_matrix_expand(const tlrs_matrix *matrix, tlrs_c32 *slice, tlrs_error *err) {
    destination to = {matrix, slice, .width = matrix->tiling[TLRS_RECEIVERS].station_count};
    return tlrs_matrix_visit_tiles(matrix, NULL, scatter_tile, &to, err);
}

tlrs_status tlrs_matrix_expand_part(const tlrs_matrix *matrix, tlrs_side side,
                                    const int64_t *stations, int64_t count, tlrs_c32 *part,
                                    tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_tiling *tiling = &matrix->tiling[side];
    destination to = {
        matrix, part,
        .width = side == TLRS_RECEIVERS ? count : matrix->tiling[TLRS_RECEIVERS].station_count};
    expansion work = {.matrix = matrix, .visit = scatter_tile, .state = &to};
    bool *wanted;
    TLRS_ALLOC(scratch, to.place[side], tiling->station_count, err);
    TLRS_ALLOC(scratch, wanted, tiling->tile_count, err);
    for (int64_t i = 0; i < tiling->station_count; i++) to.place[side][i] = -1;
    for (int64_t i = 0; i < count; i++) to.place[side][stations[i]] = i;
    for (int64_t tile = 0; tile < tiling->tile_count; tile++)
        for (int64_t i = tiling->tile_start[tile]; i < tiling->tile_start[tile + 1]; i++)
            if (place_of(&to, side, i) >= 0) wanted[tile] = true;
    work.wanted[side] = wanted;
    return expand_tiles(work, err);
}
