/* The core becomes Q C P^T, and the slice's bases are then B0 Q and B1 P, rounded. Each of those is
 * B G + R with R orthogonal to B. So the error is that of G0 C G1^T against the core, and apart
 * from it, at right angles, the little that R makes of C. */
#include "compress/in_bases.h"

#include "compress/expand.h"
#include "compress/storage.h"
#include "compress/thin_product.h"
#include "core/parallel.h"

#include <math.h>
#include <string.h>

enum { BUFFERS = 4 };
/* Squared relative errors. Bases are rounded to fp16 if the budget is AMPLE times their part. */
static const double FP16_RESERVE = 1.5e-6, FP32_RESERVE = 1e-12, AMPLE = 16;

typedef struct {
    const tlrs_slice_in_bases *slice;
    tlrs_precision precision; /* of the bases */
    tlrs_tiling tiling[2];    /* of the core, which has no strip for an empty block */
    int64_t *strip[2];        /* the slice's, for each of the core's */
    const tlrs_c32 **block[2];
    tlrs_matrix core, *matrix;
    tlrs_matrix seen; /* the result within the bases: G0 C G1^T */
    double *beyond;   /* for each of its bases, a bound on the squared norm of R */
    double *losses;   /* for each tile */
    tlrs_c32 *scratch;
    int64_t buffer_size;
} composition;

static tlrs_status tile_the_core(tlrs_pool *pool, composition *work, tlrs_side side,
                                 tlrs_error *err) {
    const tlrs_tiling *whole = &work->slice->tiling[side];
    const tlrs_c32 *block = work->slice->bases[side];
    tlrs_tiling *tiling = &work->tiling[side];
    TLRS_ALLOC(pool, tiling->station, whole->station_count, err);
    TLRS_ALLOC(pool, tiling->tile_start, whole->tile_count + 1, err);
    TLRS_ALLOC(pool, work->strip[side], whole->tile_count, err);
    TLRS_ALLOC(pool, work->block[side], whole->tile_count, err);
    for (int64_t i = 0; i < whole->station_count; i++) tiling->station[i] = i;
    for (int64_t i = 0; i < whole->tile_count; i++) {
        const int64_t length = work->slice->lengths[side][i];
        if (length == 0) continue;
        work->strip[side][tiling->tile_count] = i;
        work->block[side][tiling->tile_count] = block;
        tiling->tile_start[++tiling->tile_count] = tiling->station_count += length;
        block += length * tlrs_tile_size(whole, i);
    }
    return TLRS_OK;
}

/* One of the core's panels. A tile has neither side nor strip. */
typedef struct {
    int64_t in_slice, strip;
    tlrs_side side;
    bool is_composed; /* It is a basis, and the strip's block is not the identity. */
} place;

static place place_of(const composition *work, int64_t panel) {
    const tlrs_tiling *whole = work->slice->tiling;
    const int64_t rows = work->tiling[0].tile_count, columns = work->tiling[1].tile_count,
                  tile = panel - rows - columns;
    if (tile >= 0)
        return (place){.in_slice = tlrs_tile_panel(whole, work->strip[0][tile / columns],
                                                   work->strip[1][tile % columns])};
    const tlrs_side side = panel >= rows;
    const int64_t strip = side ? panel - rows : panel, own = work->strip[side][strip];
    return (place){tlrs_basis_panel(whole, side, own), strip, side,
                   work->slice->lengths[side][own] < tlrs_tile_size(&whole[side], own)};
}

static void copy_panel(const tlrs_matrix *from, int64_t panel, const tlrs_matrix *to,
                       int64_t target) {
    const tlrs_panel_start *start = &from->starts[panel], *end = start + 1,
                           *there = &to->starts[target];
    memcpy(to->factors.scales + there->scale, from->factors.scales + start->scale,
           (size_t)(end->scale - start->scale) * sizeof(float));
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++)
        memcpy((char *)to->factors.values[p] + there->value[p] * tlrs_value_bytes(p),
               (const char *)from->factors.values[p] + start->value[p] * tlrs_value_bytes(p),
               (size_t)((end->value[p] - start->value[p]) * tlrs_value_bytes(p)));
}

static void store_basis(const tlrs_matrix *matrix, int64_t panel, tlrs_precision precision,
                        const tlrs_c32 *vectors) {
    const tlrs_vectors out = tlrs_matrix_vectors(matrix, panel, TLRS_SOURCES, precision);
    for (int64_t k = 0; k < out.count; k++)
        out.scales[k] = tlrs_storage_types[precision].encode(
            vectors + k * out.length, out.length,
            (char *)out.values + k * out.length * tlrs_value_bytes(precision));
}

static tlrs_status fill_panel(void *state, int64_t panel, int thread, tlrs_error *err) {
    (void)err;
    const composition *work = state;
    const place at = place_of(work, panel);
    if (!at.is_composed) {
        copy_panel(&work->core, panel, work->matrix, at.in_slice);
        copy_panel(&work->core, panel, &work->seen, panel);
        return TLRS_OK;
    }
    const int64_t stations =
                      tlrs_tile_size(&work->slice->tiling[at.side], work->strip[at.side][at.strip]),
                  length = tlrs_tile_size(&work->tiling[at.side], at.strip),
                  rank = tlrs_matrix_core_length(&work->core, at.side, at.strip);
    const tlrs_c32 *block = work->block[at.side][at.strip];
    tlrs_c32 *inner = work->scratch + work->buffer_size * BUFFERS * thread,
             *basis = inner + work->buffer_size, *gram = basis + work->buffer_size;
    const bool is_plain = work->core.factors.panels[panel].kind == TLRS_PANEL_ABSENT;
    if (!is_plain) {
        tlrs_matrix_decode(&work->core, panel, TLRS_SOURCES, true, inner);
        tlrs_multiply_thin(CblasNoTrans, CblasNoTrans, stations, rank, length, 1, block, inner, 0,
                           basis);
    }
    store_basis(work->matrix, at.in_slice, work->precision, is_plain ? block : basis);
    tlrs_matrix_decode(work->matrix, at.in_slice, TLRS_SOURCES, true, basis);
    tlrs_multiply_thin(CblasConjTrans, CblasNoTrans, length, rank, stations, 1, block, basis, 0,
                       inner);
    store_basis(&work->seen, panel, TLRS_FP32, inner);
    tlrs_multiply_thin(CblasNoTrans, CblasNoTrans, stations, rank, length, -1, block, inner, 1,
                       basis);
    tlrs_multiply_thin(CblasConjTrans, CblasNoTrans, rank, rank, stations, 1, basis, basis, 0,
                       gram);
    work->beyond[panel] = sqrt(tlrs_energy(gram, rank * rank));
    return TLRS_OK;
}

static void fill_original(void *state, int64_t row, int64_t column, tlrs_c32 *tile) {
    const composition *work = state;
    const tlrs_tiling *tiling = work->tiling;
    const int64_t width = tlrs_tile_size(&tiling[1], column);
    const float gain = (float)(1 / work->core.factors.unit);
    for (int64_t s = tiling[0].tile_start[row]; s < tiling[0].tile_start[row + 1];
         s++, tile += width) {
        const tlrs_c32 *given =
            work->slice->core + s * tiling[1].station_count + tiling[1].tile_start[column];
        for (int64_t r = 0; r < width; r++) tile[r] = gain * given[r];
    }
    tile -= width * tlrs_tile_size(&tiling[0], row);
    work->losses[row * tiling[1].tile_count + column] =
        (work->beyond[row] + work->beyond[tiling[0].tile_count + column]) *
        tlrs_energy(tile, width * tlrs_tile_size(&tiling[0], row));
}

static void measure_difference(void *state, int64_t row, int64_t column, tlrs_c32 *difference) {
    const composition *work = state;
    const tlrs_tiling *tiling = work->tiling;
    work->losses[row * tiling[1].tile_count + column] += tlrs_energy(
        difference, tlrs_tile_size(&tiling[0], row) * tlrs_tile_size(&tiling[1], column));
}

/* Strips without a block keep the identity, and their tiles stay absent. */
static tlrs_status lay_out(tlrs_pool *scratch, tlrs_pool *pool, composition *work,
                           tlrs_error *err) {
    tlrs_panel *panels, *seen;
    TLRS_ALLOC(pool, panels, tlrs_panel_total(work->slice->tiling), err);
    TLRS_ALLOC(scratch, seen, tlrs_panel_total(work->tiling), err);
    for (int64_t i = 0; i < work->core.factors.panel_count; i++) {
        const place at = place_of(work, i);
        panels[at.in_slice] = seen[i] = work->core.factors.panels[i];
        if (!at.is_composed) continue;
        panels[at.in_slice] = seen[i] = (tlrs_panel){.kind = TLRS_PANEL_VECTORS};
        panels[at.in_slice].count[work->precision] = seen[i].count[TLRS_FP32] =
            (uint16_t)tlrs_matrix_core_length(&work->core, at.side, at.strip);
    }
    TLRS_TRY(tlrs_matrix_allocate(scratch, work->tiling, seen, &work->seen, err));
    return tlrs_matrix_allocate(pool, work->slice->tiling, panels, work->matrix, err);
}

static tlrs_status compose(tlrs_pool *scratch, tlrs_pool *pool, tlrs_compression rule,
                           composition *work, tlrs_error *err) {
    const double reserve = work->precision == TLRS_FP16 ? FP16_RESERVE : FP32_RESERVE;
    rule.tolerance = sqrt(fmax(0, rule.tolerance * rule.tolerance - reserve));
    for (int side = 0; side < 2; side++) TLRS_TRY(tile_the_core(scratch, work, side, err));
    const int64_t tiles = work->tiling[0].tile_count * work->tiling[1].tile_count;
    if (tiles > 0)
        TLRS_TRY(tlrs_matrix_compress(scratch, work->tiling, &rule, work->slice->core, &work->core,
                                      err));
    TLRS_TRY(lay_out(scratch, pool, work, err));
    tlrs_factors *factors = &work->matrix->factors;
    factors->unit = 1;
    if (tiles == 0) return TLRS_OK;
    work->buffer_size = tlrs_padded_square(tlrs_largest_tile(work->slice->tiling));
    TLRS_RESERVE(scratch, work->scratch, work->buffer_size * BUFFERS * tlrs_thread_count(), err);
    TLRS_ALLOC(scratch, work->beyond, tlrs_tile_panel(work->tiling, 0, 0), err);
    TLRS_ALLOC(scratch, work->losses, tiles, err);
    TLRS_TRY(tlrs_parallel_for(work->core.factors.panel_count, fill_panel, work, err));
    TLRS_TRY(tlrs_matrix_visit_tiles(&work->seen, fill_original, measure_difference, work, err));
    const tlrs_factors *core = &work->core.factors;
    double loss = 0;
    for (int64_t i = 0; i < tiles; i++) loss += work->losses[i];
    factors->norm = work->slice->factor * core->norm;
    if (factors->norm > 0) {
        factors->unit = work->slice->factor * core->unit;
        factors->error = sqrt(loss) * core->unit / core->norm;
    }
    return TLRS_OK;
}

tlrs_status tlrs_matrix_compress_in_bases(tlrs_pool *pool, const tlrs_compression *rule,
                                          const tlrs_slice_in_bases *slice, tlrs_matrix *matrix,
                                          tlrs_error *err) {
    const bool is_ample = rule->tolerance * rule->tolerance > AMPLE * FP16_RESERVE;
    for (int precision = is_ample ? TLRS_FP16 : TLRS_FP32; precision >= TLRS_FP32; precision--) {
        composition work = {.slice = slice, .precision = precision, .matrix = matrix};
        tlrs_pool scratch = {0};
        TLRS_TRY(tlrs_pool_finish(&scratch, compose(&scratch, pool, *rule, &work, err)));
        if (matrix->factors.error <= rule->tolerance) break;
    }
    return TLRS_OK;
}
