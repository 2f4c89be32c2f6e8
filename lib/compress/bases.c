/* Shared bases. Waves fill only part of the wavenumber plane, so the tiles of a strip draw their
 * singular vectors from one subspace. A basis for it shortens them all. */
#include "compress/draft.h"
#include "compress/storage.h"
#include "compress/thin_product.h"
#include "core/parallel.h"
#include "core/scratch.h"

#include <complex.h>
#include <lapacke.h>
#include <math.h>
#include <string.h>

enum { RANK_STEP = 8 }; /* The products pad vectors to this, so other ranks waste bandwidth. */
static const double BASIS_SVD_SHARE = 0.02; /* of the budget, for each side */
static const double MARGIN = 0.5;           /* Vectors this far below the plain cut may be kept. */
static const double MOST_BASIS_SHARE = 0.5; /* of the budget; bases are fixed before measuring */
static const float MIXED_ROUNDING = 1.5F;   /* A mixed vector peaks higher than a typical one. */
static const double LEAST_GAIN = 0.97;      /* A basis must save something for its extra product. */

typedef struct {
    tlrs_draft *draft;
    double plain_price;
} search;

static tlrs_side side_of(const tlrs_draft *draft, int64_t strip) {
    return strip < draft->tiling[TLRS_SOURCES].tile_count ? TLRS_SOURCES : TLRS_RECEIVERS;
}

static int64_t tiles_in(const tlrs_draft *draft, int64_t strip) {
    return draft->tiling[!side_of(draft, strip)].tile_count;
}

static int64_t tile_at(const tlrs_draft *draft, int64_t strip, int64_t across) {
    const tlrs_side side = side_of(draft, strip);
    return tlrs_strip_panel(draft->tiling, side, strip - tlrs_basis_panel(draft->tiling, side, 0),
                            across) -
           draft->strip_count;
}

/* Appends the tile's weighted vectors on one side to `stack`, if given, and counts them. */
static int64_t stack_tile(const search *work, int64_t index, tlrs_side side, tlrs_c32 *buffer,
                          tlrs_c32 *stack) {
    const tlrs_draft *draft = work->draft;
    const tlrs_draft_tile *tile = &draft->tiles[index];
    const int64_t length = tlrs_draft_strip_of(draft, index, side)->stations,
                  other = tlrs_draft_strip_of(draft, index, !side)->stations;
    if (tile->svd.rank < 0) {
        if (stack) tlrs_draft_original(draft, index, buffer);
        for (int64_t k = 0; stack && k < other; k++)
            for (int64_t i = 0; i < length; i++)
                stack[k * length + i] =
                    buffer[side == TLRS_RECEIVERS ? k * length + i : i * other + k];
        return other;
    }
    const double cut =
        MARGIN * work->plain_price * (double)((length + other) * tlrs_value_bytes(TLRS_INT8));
    int64_t k = 0;
    for (; k < tile->svd.rank && tile->svd.energy[k] > cut; k++) {
        const float sigma = (float)sqrt(tile->svd.energy[k]);
        for (int64_t i = k * length; stack && i < (k + 1) * length; i++)
            stack[i] = sigma * tlrs_draft_vectors(tile, side)[i];
    }
    return k;
}

double tlrs_draft_strip_share(const tlrs_draft *draft, int64_t strip) {
    return BASIS_SVD_SHARE * draft->budget * (double)draft->strips[strip].stations /
           (double)draft->tiling[side_of(draft, strip)].station_count;
}

static tlrs_status factor_strip(void *state, int64_t index, int thread, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const search *work = state;
    const tlrs_draft *draft = work->draft;
    tlrs_c32 *buffer = draft->scratch[thread].buffer[0];
    tlrs_draft_strip *strip = &draft->strips[index];
    const tlrs_side side = side_of(draft, index);
    tlrs_svd_problem problem = {.rows = strip->stations,
                                .most_rank = strip->stations,
                                .left_only = true,
                                .exact = draft->rule->exact_svd,
                                .allowed = tlrs_draft_strip_share(draft, index),
                                .seed = tlrs_random_bits(~draft->rule->seed, (uint64_t)index)};
    for (int64_t i = 0; i < tiles_in(draft, index); i++)
        problem.columns += stack_tile(work, tile_at(draft, index, i), side, buffer, NULL);
    TLRS_RESERVE(scratch, problem.matrix, problem.rows * (problem.columns + 1), err);
    for (int64_t i = 0, filled = 0; i < tiles_in(draft, index); i++)
        filled += stack_tile(work, tile_at(draft, index, i), side, buffer,
                             problem.matrix + filled * problem.rows);
    problem.energy = tlrs_energy(problem.matrix, problem.rows * problem.columns);
    tlrs_svd_scratch *svd_scratch;
    TLRS_TRY(tlrs_svd_scratch_make(scratch, problem.rows, problem.columns, &svd_scratch, err));
    return tlrs_svd_compute(&strip->pool, svd_scratch, &problem, &strip->svd, err);
}

tlrs_status tlrs_draft_factor_strips(tlrs_draft *draft, double price, tlrs_error *err) {
    return tlrs_parallel_for(draft->strip_count, factor_strip, &(search){draft, price}, err);
}

/* Bytes that the strip's tiles, as now chosen, take for each unit of its length. */
static double bytes_per_length(const tlrs_draft *draft, int64_t strip) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < tiles_in(draft, strip); i++) {
        const int64_t tile = tile_at(draft, strip, i);
        const tlrs_panel *panel = &draft->panels[draft->strip_count + tile];
        const int64_t across = tlrs_draft_strip_of(draft, tile, !side_of(draft, strip))->length;
        for (int p = 0; p < TLRS_PRECISION_COUNT; p++)
            bytes +=
                (panel->kind == TLRS_PANEL_DENSE && panel->count[p] ? across : panel->count[p]) *
                tlrs_value_bytes(p);
    }
    return (double)bytes;
}

/* The cost of the basis's first `rank` vectors. Rounding within their span does no harm, since
 * the core is fitted to the rounded basis. */
static tlrs_cost basis_cost(const tlrs_draft *draft, const tlrs_draft_strip *strip, int64_t rank,
                            double price, tlrs_panel *panel) {
    float rounding[TLRS_PRECISION_COUNT];
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++)
        rounding[p] = MIXED_ROUNDING * tlrs_storage_types[p].typical_rounding *
                      (1 - (float)rank / (float)strip->stations);
    *panel = (tlrs_panel){.kind = TLRS_PANEL_VECTORS};
    tlrs_cost sum = {strip->svd.residual, 0};
    for (int64_t k = 0; k < rank; k++) {
        int precision;
        const tlrs_cost cost = tlrs_draft_best_precision(draft, price, strip->svd.energy[k],
                                                         rounding, strip->stations, &precision);
        panel->count[precision]++;
        tlrs_cost_add(&sum, cost);
    }
    for (int64_t k = rank; k < strip->svd.rank; k++) sum.loss += strip->svd.energy[k];
    return sum;
}

/* A basis vector costs its own bytes and `load` more in the tiles. */
static int64_t worthwhile_rank(const tlrs_draft *draft, const tlrs_draft_strip *strip, double price,
                               double load) {
    const int cheapest =
        draft->rule->precision == TLRS_ANY_PRECISION ? TLRS_INT8 : draft->rule->precision;
    const double cut = price * (load + (double)(strip->stations * tlrs_value_bytes(cheapest)));
    int64_t rank = 0;
    while (rank < strip->svd.rank && strip->svd.energy[rank] > cut) rank++;
    const int64_t nearest = tlrs_max(RANK_STEP, (rank + RANK_STEP / 2) / RANK_STEP * RANK_STEP);
    /* A spectrum may end abruptly, and its last vectors then pay for a whole step. */
    double beyond = 0;
    for (int64_t k = nearest; k < rank; k++) beyond += strip->svd.energy[k];
    return tlrs_min(strip->svd.rank, nearest + (beyond > 2 * RANK_STEP * cut ? RANK_STEP : 0));
}

static tlrs_cost choose_basis(tlrs_draft *draft, int64_t index, double price) {
    tlrs_draft_strip *strip = &draft->strips[index];
    const double load = bytes_per_length(draft, index);
    const int64_t rank = worthwhile_rank(draft, strip, price, load);
    const tlrs_cost cost = basis_cost(draft, strip, rank, price, &draft->panels[index]);
    if (rank > 0 && cost.loss + price * (cost.bytes + load * (double)rank) <
                        LEAST_GAIN * price * load * (double)strip->stations) {
        strip->length = rank;
        return cost;
    }
    draft->panels[index] = (tlrs_panel){.kind = TLRS_PANEL_ABSENT};
    strip->length = strip->stations;
    return (tlrs_cost){0};
}

static void use_identities(tlrs_draft *draft) {
    for (int64_t i = 0; i < draft->strip_count; i++) {
        draft->panels[i] = (tlrs_panel){.kind = TLRS_PANEL_ABSENT};
        draft->strips[i].length = draft->strips[i].stations;
    }
    draft->basis_loss = 0;
}

/* The tiles' choices and the bases' depend on each other; two rounds settle them. They start from
 * short vectors, since at full length the tiles would drop terms that a basis makes affordable. */
static tlrs_cost choose_all(tlrs_draft *draft, double price) {
    tlrs_cost bases = {0};
    for (int64_t i = 0; i < draft->strip_count; i++)
        draft->strips[i].length = worthwhile_rank(draft, &draft->strips[i], price, 0);
    tlrs_cost tiles = tlrs_draft_choose_tiles(draft, price);
    for (int round = 0; round < 2; round++) {
        bases = (tlrs_cost){0};
        for (int64_t i = 0; i < draft->strip_count; i++)
            tlrs_cost_add(&bases, choose_basis(draft, i, price));
        tiles = tlrs_draft_choose_tiles(draft, price);
    }
    draft->basis_loss = bases.loss;
    return (tlrs_cost){fmax(bases.loss + tiles.loss, bases.loss / MOST_BASIS_SHARE),
                       bases.bytes + tiles.bytes};
}

/* A DFT within each precision spreads the core's vectors evenly, so that they round better.
 * Real vectors take the Hartley transform. */
static void mix_vectors(const tlrs_c32 *vectors, int64_t length, int64_t count, bool real,
                        tlrs_c32 *dft, tlrs_c32 *out) {
    for (int64_t k = 0; k < count; k++)
        dft[count * count + k] =
            (tlrs_c32)(cexp(2 * M_PI * I * (double)k / (double)count) / sqrt((double)count));
    for (int64_t k = count * count; real && k < count * (count + 1); k++)
        dft[k] = crealf(dft[k]) + cimagf(dft[k]);
    for (int64_t k = 0; k < count; k++)
        for (int64_t j = 0; j < count; j++) dft[k * count + j] = dft[count * count + k * j % count];
    tlrs_multiply_thin(CblasNoTrans, CblasNoTrans, length, count, count, 1, vectors, dft, 0, out);
}

static tlrs_status build_basis(void *state, int64_t index, int thread, tlrs_error *err) {
    const tlrs_draft *draft = state;
    tlrs_draft_strip *strip = &draft->strips[index];
    const tlrs_panel *panel = &draft->panels[index];
    if (panel->kind == TLRS_PANEL_ABSENT) return TLRS_OK;
    const int64_t stations = strip->stations, rank = strip->length;
    tlrs_c32 *const *buffer = draft->scratch[thread].buffer, *factor = buffer[1];
    TLRS_ALLOC(&strip->pool, strip->rounded, stations * (rank + 1), err);
    tlrs_c32 *rounded = strip->rounded;
    TLRS_ALLOC(&strip->pool, strip->gram, rank * (rank + 1), err);
    TLRS_ALLOC(&strip->pool, strip->basis, stations * (rank + 1), err);
    TLRS_ALLOC(&strip->pool, strip->dual, rank * (stations + 1), err);
    for (int64_t p = 0, k = 0; p < TLRS_PRECISION_COUNT; p++) {
        mix_vectors(strip->svd.left + k * stations, stations, panel->count[p], draft->rule->real,
                    buffer[1], strip->basis + k * stations);
        for (const int64_t end = k + panel->count[p]; k < end; k++)
            tlrs_round_vector(p, strip->basis + k * stations, stations, rounded + k * stations);
    }
    for (int64_t k = 0; k < rank; k++)
        for (int64_t i = 0; i < stations; i++)
            strip->dual[i * rank + k] = conjf(rounded[k * stations + i]);
    tlrs_multiply_thin(CblasNoTrans, CblasNoTrans, rank, rank, stations, 1, strip->dual, rounded, 0,
                       strip->gram);
    memcpy(factor, strip->gram, (size_t)(rank * rank) * sizeof *factor);
    if (LAPACKE_cposv_work(LAPACK_COL_MAJOR, 'L', (int)rank, (int)stations, factor, (int)rank,
                           strip->dual, (int)rank) != 0)
        return TLRS_FAIL(err, TLRS_ENUMERIC, "a shared basis is singular; use {shared-bases} off");
    return TLRS_OK;
}

tlrs_status tlrs_draft_share_bases(tlrs_draft *draft, bool *any, tlrs_error *err) {
    double plain_price, price;
    *any = false;
    const tlrs_cost plain =
        tlrs_draft_spend(draft, tlrs_draft_choose_tiles, draft->budget, &plain_price);
    if (draft->tile_count == 1 || plain_price == 0) return TLRS_OK;
    TLRS_TRY(draft->steps->factor_strips(draft, plain_price, err));
    const tlrs_cost shared = tlrs_draft_spend(draft, choose_all, draft->budget, &price);
    *any = shared.loss <= draft->budget && shared.bytes < LEAST_GAIN * plain.bytes;
    if (!*any) use_identities(draft);
    return tlrs_parallel_for(draft->strip_count, build_basis, draft, err);
}
