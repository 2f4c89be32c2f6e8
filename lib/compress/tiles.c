/* The draft's tiles: factored, moved into the shared bases, and tried in each precision. */
#include "compress/draft.h"
#include "compress/storage.h"
#include "compress/thin_product.h"
#include "core/parallel.h"

#include <complex.h>
#include <math.h>
#include <string.h>

/* Shares of the budget that the two rounds of SVDs may leave out. They are small because the
 * budget buys more when singular vectors are dropped by size, over the whole slice. */
static const double FIRST_SVD_SHARE = 0.12, CORE_SVD_SHARE = 0.02, THOROUGH_SHARE = 1e-3;
static const double LEAST_RESOLVED = 5e-7; /* share of the energy, by a difference in floats */

TLRS_VECTORISED void tlrs_draft_original(const tlrs_draft *draft, int64_t tile, tlrs_c32 *out) {
    const tlrs_tiling *sources = &draft->tiling[TLRS_SOURCES],
                      *receivers = &draft->tiling[TLRS_RECEIVERS];
    const int64_t row = tile / receivers->tile_count, column = tile % receivers->tile_count;
    const int64_t width = tlrs_tile_size(receivers, column);
    const float gain = (float)(1 / draft->unit);
    for (int64_t s = sources->tile_start[row]; s < sources->tile_start[row + 1];
         s++, out += width) {
        const tlrs_c32 *in = draft->slice + sources->station[s] * receivers->station_count +
                             receivers->tile_start[column];
        const int64_t later =
            sources->station[tlrs_min(s + 2, sources->station_count - 1)] - sources->station[s];
        for (int64_t r = 0; r < width; r += 8)
            __builtin_prefetch(in + later * receivers->station_count + r);
        for (int64_t r = 0; r < width; r++) out[r] = gain * in[r];
    }
}

static bool is_plain(const tlrs_draft *draft, int64_t tile) {
    return !tlrs_draft_strip_of(draft, tile, TLRS_SOURCES)->basis &&
           !tlrs_draft_strip_of(draft, tile, TLRS_RECEIVERS)->basis;
}

static tlrs_svd_problem problem_for(const tlrs_draft *draft, int64_t tile, double share,
                                    tlrs_c32 *matrix) {
    const tlrs_draft_strip *sources = tlrs_draft_strip_of(draft, tile, TLRS_SOURCES),
                           *receivers = tlrs_draft_strip_of(draft, tile, TLRS_RECEIVERS);
    const double area = (double)(sources->stations * receivers->stations) /
                        ((double)draft->tiling[TLRS_SOURCES].station_count *
                         (double)draft->tiling[TLRS_RECEIVERS].station_count);
    const int64_t full = tlrs_min(sources->length, receivers->length);
    return (tlrs_svd_problem){
        .rows = receivers->length,
        .columns = sources->length,
        .matrix = matrix,
        .exact = draft->rule->exact_svd,
        .allowed = share * area * draft->budget,
        .most_rank = full <= 128 ? full : full * 5 / 8, /* beyond this, factors only fill memory */
        .seed = tlrs_random_bits(draft->rule->seed, (uint64_t)tile)};
}

static tlrs_status factor(tlrs_draft_tile *tile, const tlrs_draft_scratch *scratch,
                          tlrs_svd_problem *problem, tlrs_error *err) {
    tile->energy = problem->energy = tlrs_energy(problem->matrix, problem->rows * problem->columns);
    TLRS_TRY(tlrs_svd_compute(&tile->pool, scratch->svd, problem, &tile->svd, err));
    TLRS_ALLOC(&tile->pool, tile->rounding, tlrs_max(tile->svd.rank, 0), err);
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++) {
        tile->dense_rounding[p] = tile->energy * tlrs_storage_types[p].typical_rounding;
        for (int64_t k = 0; k < tile->svd.rank; k++)
            tile->rounding[k][p] = 2 * tlrs_storage_types[p].typical_rounding;
    }
    return TLRS_OK;
}

static tlrs_status factor_original(void *state, int64_t index, int thread, tlrs_error *err) {
    const tlrs_draft *draft = state;
    const tlrs_draft_scratch *scratch = &draft->scratch[thread];
    tlrs_draft_original(draft, index, scratch->buffer[0]);
    tlrs_svd_problem problem = problem_for(
        draft, index, draft->thorough ? THOROUGH_SHARE : FIRST_SVD_SHARE, scratch->buffer[0]);
    return factor(&draft->tiles[index], scratch, &problem, err);
}

static void release_parts(void *state) {
    tlrs_draft *draft = state;
    for (int64_t i = 0; i < draft->strip_count; i++) tlrs_pool_release(&draft->strips[i].pool);
    for (int64_t i = 0; i < draft->tile_count; i++) tlrs_pool_release(&draft->tiles[i].pool);
}

tlrs_status tlrs_draft_start(tlrs_pool *pool, tlrs_draft *draft, tlrs_error *err) {
    const tlrs_tiling *tiling = draft->tiling;
    const int64_t largest = tlrs_largest_tile(tiling);
    draft->strip_count = tlrs_tile_panel(tiling, 0, 0);
    draft->tile_count = tlrs_panel_total(tiling) - draft->strip_count;
    TLRS_ALLOC(pool, draft->panels, tlrs_panel_total(tiling), err);
    TLRS_ALLOC(pool, draft->strips, draft->strip_count, err);
    TLRS_ALLOC(pool, draft->tiles, draft->tile_count, err);
    TLRS_TRY(tlrs_pool_defer(pool, release_parts, draft, err));
    for (int side = 0; side < 2; side++)
        for (int64_t i = 0; i < tiling[side].tile_count; i++) {
            tlrs_draft_strip *strip = &draft->strips[tlrs_basis_panel(tiling, side, i)];
            strip->stations = strip->length = tlrs_tile_size(&tiling[side], i);
        }
    TLRS_ALLOC(pool, draft->scratch, tlrs_thread_count(), err);
    for (int thread = 0; thread < tlrs_thread_count(); thread++) {
        tlrs_draft_scratch *scratch = &draft->scratch[thread];
        TLRS_TRY(tlrs_svd_scratch_make(pool, largest, largest, &scratch->svd, err));
        for (int i = 0; i < TLRS_DRAFT_BUFFERS; i++)
            TLRS_RESERVE(pool, scratch->buffer[i], tlrs_padded_square(largest), err);
    }
    return tlrs_parallel_for(draft->tile_count, factor_original, draft, err);
}

/* out = the coordinates of `count` vectors in the strip's basis. */
static void to_basis(const tlrs_draft_strip *strip, const tlrs_c32 *vectors, int64_t count,
                     tlrs_c32 *out) {
    if (strip->dual)
        tlrs_multiply_thin(CblasNoTrans, CblasNoTrans, strip->length, count, strip->stations, 1,
                           strip->dual, vectors, 0, out);
    else
        memcpy(out, vectors, (size_t)(strip->length * count) * sizeof *out);
}

static void apply_singular_values(const tlrs_svd *svd, int64_t length, const tlrs_c32 *in,
                                  tlrs_c32 *out) {
    for (int64_t k = 0; k < svd->rank; k++) {
        const float sigma = (float)sqrt(svd->energy[k]);
        for (int64_t i = k * length; i < (k + 1) * length; i++) out[i] = sigma * in[i];
    }
}

/* Leaves the core tile in buffer 0. A factored one is buffer 1 times buffer 2 transposed. */
static void form_core(const tlrs_draft *draft, int64_t index, tlrs_c32 *const *buffer) {
    const tlrs_svd *svd = &draft->tiles[index].svd;
    const tlrs_draft_strip *sources = tlrs_draft_strip_of(draft, index, TLRS_SOURCES),
                           *receivers = tlrs_draft_strip_of(draft, index, TLRS_RECEIVERS);
    if (svd->rank >= 0) {
        to_basis(receivers, svd->left, svd->rank, buffer[1]);
        to_basis(sources, svd->right, svd->rank, buffer[2]);
        apply_singular_values(svd, sources->length, buffer[2], buffer[2]);
        tlrs_multiply_thin(CblasNoTrans, CblasTrans, receivers->length, sources->length, svd->rank,
                           1, buffer[1], buffer[2], 0, buffer[0]);
        return;
    }
    tlrs_draft_original(draft, index, buffer[2]);
    to_basis(receivers, buffer[2], sources->stations, buffer[sources->dual ? 1 : 0]);
    if (sources->dual)
        tlrs_multiply_thin(CblasNoTrans, CblasTrans, receivers->length, sources->length,
                           sources->stations, 1, buffer[1], sources->dual, 0, buffer[0]);
}

/* Call it after form_core. The rounded bases are not quite orthonormal, so the core's own energy
 * will not do for what they keep. */
static double energy_beyond_bases(const tlrs_draft *draft, int64_t index, tlrs_c32 *const *buffer) {
    const tlrs_svd *svd = &draft->tiles[index].svd;
    const int64_t rank = svd->rank;
    if (rank < 0) return NAN;
    tlrs_c32 *weighted = buffer[3], *grams[2] = {buffer[4], buffer[5]};
    for (int side = 0; side < 2; side++) {
        const tlrs_draft_strip *strip = tlrs_draft_strip_of(draft, index, side);
        const tlrs_c32 *vectors = buffer[side == TLRS_RECEIVERS ? 1 : 2];
        if (strip->gram)
            tlrs_multiply_thin(CblasNoTrans, CblasNoTrans, strip->length, rank, strip->length, 1,
                               strip->gram, vectors, 0, weighted);
        tlrs_multiply_thin(CblasConjTrans, CblasNoTrans, rank, rank, strip->length, 1, vectors,
                           strip->gram ? weighted : vectors, 0, grams[side]);
    }
    double lost = 0;
    for (int64_t k = 0; k < rank; k++) lost += svd->energy[k];
    for (int64_t i = 0; i < rank * rank; i++) lost -= creal((tlrs_c64)grams[0][i] * grams[1][i]);
    return lost;
}

static tlrs_status project_tile(void *state, int64_t index, int thread, tlrs_error *err) {
    const tlrs_draft *draft = state;
    tlrs_draft_tile *tile = &draft->tiles[index];
    const tlrs_draft_scratch *scratch = &draft->scratch[thread];
    if (is_plain(draft, index)) return TLRS_OK;
    tlrs_svd_problem problem = problem_for(draft, index, CORE_SVD_SHARE, scratch->buffer[0]);
    const int64_t size = problem.rows * problem.columns;
    problem.range = scratch->buffer[1];
    problem.range_count = tlrs_max(tile->svd.rank, 0);
    if (tile->svd.rank >= 0) tile->lost = tile->svd.residual;
    if (tile->svd.rank == 0) {
        tile->energy = tile->svd.residual = 0;
        return TLRS_OK;
    }
    form_core(draft, index, scratch->buffer);
    tile->beyond_bases = energy_beyond_bases(draft, index, scratch->buffer);
    memcpy(scratch->buffer[2], scratch->buffer[0], (size_t)size * sizeof(tlrs_c32));
    tlrs_pool_release(&tile->pool);
    TLRS_TRY(factor(tile, scratch, &problem, err));
    if (tile->svd.rank >= 0) {
        tile->lost += tile->svd.residual;
        tile->energy -= tile->svd.residual;
        tile->svd.residual = 0;
        return TLRS_OK;
    }
    TLRS_ALLOC(&tile->pool, tile->core, size, err);
    memcpy(tile->core, scratch->buffer[2], (size_t)size * sizeof *tile->core);
    return TLRS_OK;
}

tlrs_status tlrs_draft_project(tlrs_draft *draft, tlrs_error *err) {
    TLRS_TRY(tlrs_parallel_for(draft->tile_count, project_tile, draft, err));
    double lost = 0;
    for (int64_t i = 0; i < draft->tile_count; i++) lost += draft->tiles[i].beyond_bases;
    /* Knowing this spares a second pass over the slice, where floats can resolve it. */
    if (!isnan(lost) && draft->budget > LEAST_RESOLVED * draft->energy) draft->basis_loss = lost;
    return TLRS_OK;
}

void tlrs_draft_dense(const tlrs_draft *draft, int64_t index, const tlrs_draft_scratch *scratch) {
    const tlrs_draft_tile *tile = &draft->tiles[index];
    const int64_t sources = tlrs_draft_strip_of(draft, index, TLRS_SOURCES)->length,
                  receivers = tlrs_draft_strip_of(draft, index, TLRS_RECEIVERS)->length;
    tlrs_c32 *out = scratch->buffer[0], *other = scratch->buffer[1];
    if (!tile->core && !is_plain(draft, index)) {
        apply_singular_values(&tile->svd, sources, tile->svd.right, other);
        tlrs_multiply_thin(CblasNoTrans, CblasTrans, sources, receivers, tile->svd.rank, 1, other,
                           tile->svd.left, 0, out);
        return;
    }
    if (!tile->core) tlrs_draft_original(draft, index, other);
    const tlrs_c32 *in = tile->core ? tile->core : other;
    for (int64_t r = 0; r < receivers; r++)
        for (int64_t s = 0; s < sources; s++) out[r * sources + s] = in[s * receivers + r];
}

static tlrs_status measure_tile(void *state, int64_t index, int thread, tlrs_error *err) {
    (void)err;
    const tlrs_draft *draft = state;
    tlrs_draft_tile *tile = &draft->tiles[index];
    const int64_t sources = tlrs_draft_strip_of(draft, index, TLRS_SOURCES)->length,
                  receivers = tlrs_draft_strip_of(draft, index, TLRS_RECEIVERS)->length;
    const bool dense_may_pay = draft->thorough || tile->svd.rank < 0 ||
                               4 * tile->svd.rank * (sources + receivers) > 3 * sources * receivers;
    if (dense_may_pay) tlrs_draft_dense(draft, index, &draft->scratch[thread]);
    tile->dense_rounding[TLRS_FP32] = 0;
    for (int p = TLRS_FP16; p < TLRS_PRECISION_COUNT; p++) {
        if (!tlrs_draft_allows(draft, p)) continue;
        tile->dense_rounding[p] = dense_may_pay ? 0 : INFINITY;
        for (int64_t r = 0; dense_may_pay && r < receivers; r++)
            tile->dense_rounding[p] +=
                tlrs_rounding_energy(p, draft->scratch[thread].buffer[0] + r * sources, sources);
        for (int64_t k = 0; k < tile->svd.rank; k++)
            tile->rounding[k][p] =
                (float)(tlrs_rounding_energy(p, tile->svd.left + k * receivers, receivers) +
                        tlrs_rounding_energy(p, tile->svd.right + k * sources, sources)) +
                tile->rounding[k][TLRS_FP32];
    }
    return TLRS_OK;
}

tlrs_status tlrs_draft_measure_rounding(tlrs_draft *draft, tlrs_error *err) {
    return tlrs_parallel_for(draft->tile_count, measure_tile, draft, err);
}
