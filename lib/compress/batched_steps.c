/* The steps of a draft that read the whole slice, taken on a device. They follow those of tiles.c
 * and bases.c, with Gram matrices in place of random samples. The first singular vectors never
 * leave the device: they are added to the strips' Gram matrices, and the cores are then projected
 * from the slice itself. */
#include "compress/draft.h"

#include "core/scratch.h"

#include <math.h>
#include <string.h>

/* The weakest terms of a tile, up to this share of its budget, are too weak to be stored, and so
 * have no say in the bases. */
static const double UNSTACKED_SHARE = 0.35;

/* The first singular vectors only steer the bases. The cores' must not add to the error. */
static const double FIRST_OVERLAP = 0.03, CORE_OVERLAP = 0.01; /* The latter is of the tolerance. */

static void pose(const tlrs_draft *draft, tlrs_batch_item *item, double share, double overlap) {
    const tlrs_svd_problem problem = tlrs_draft_tile_problem(draft, item->index, share, NULL);
    item->allowed = problem.allowed;
    item->overlap = overlap;
    item->most_rank = problem.most_rank;
}

static tlrs_status take_spectrum(tlrs_pool *pool, const tlrs_batch_item *item, tlrs_svd *svd,
                                 tlrs_error *err) {
    const int64_t rank = tlrs_max(item->rank, 0);
    *svd = (tlrs_svd){.rank = item->rank, .residual = item->spectrum[TLRS_SPECTRUM_REST]};
    TLRS_ALLOC(pool, svd->energy, rank, err);
    memcpy(svd->energy, item->spectrum + TLRS_SPECTRUM_VALUES, (size_t)rank * sizeof(double));
    return TLRS_OK;
}

tlrs_status tlrs_batch_item_svd(tlrs_pool *pool, const tlrs_batch_item *item,
                                const tlrs_c32 *values, tlrs_svd *svd, tlrs_error *err) {
    const int64_t rank = tlrs_max(item->rank, 0), rows = item->length[TLRS_RECEIVERS],
                  columns = item->length[TLRS_SOURCES];
    TLRS_TRY(take_spectrum(pool, item, svd, err));
    TLRS_RESERVE(pool, svd->left, (rows + columns) * (rank + 1), err);
    memcpy(svd->left, values, (size_t)(rows * rank) * sizeof *values);
    svd->right = svd->left + rows * (rank + 1);
    values += rows * rank;
    for (int64_t k = 0; k < rank; k++) {
        const float gain = (float)(1 / sqrt(svd->energy[k]));
        for (int64_t i = 0; i < columns; i++)
            svd->right[k * columns + i] = gain * values[i * rank + k];
    }
    return TLRS_OK;
}

static tlrs_status factor_batch(void *state, tlrs_batches *batches, tlrs_error *err) {
    const tlrs_draft *draft = state;
    tlrs_batch_item *const end = batches->items + batches->count;
    for (tlrs_batch_item *item = batches->items; item < end; item++)
        pose(draft, item, TLRS_FIRST_SVD_SHARE, FIRST_OVERLAP);
    TLRS_TRY(tlrs_batch_factor(batches, err));
    for (tlrs_batch_item *item = batches->items; item < end; item++) {
        tlrs_draft_tile *tile = &draft->tiles[item->index];
        tile->energy = item->spectrum[TLRS_SPECTRUM_TRACE];
        TLRS_TRY(take_spectrum(&tile->pool, item, &tile->svd, err));
        TLRS_TRY(tlrs_draft_expect_rounding(tile, err));
        double spare = item->allowed * UNSTACKED_SHARE / TLRS_FIRST_SVD_SHARE - tile->svd.residual;
        while (item->rank > 0 && tile->svd.energy[item->rank - 1] <= spare)
            spare -= tile->svd.energy[--item->rank];
    }
    tlrs_strips_add(batches);
    return TLRS_OK;
}

/* Without shared bases, the projection factors the tiles and nothing is needed before it. */
static tlrs_status factor_tiles(tlrs_draft *draft, tlrs_error *err) {
    if (!draft->rule->shared_bases) return TLRS_OK;
    tlrs_strips_clear(draft->batches);
    return tlrs_batches_sweep(draft->batches, draft->tile_count, factor_batch, draft, err);
}

static tlrs_status take_strip(void *state, int64_t index, tlrs_c32 *values, tlrs_error *err) {
    const tlrs_draft *draft = state;
    const tlrs_batch_item *item = &draft->batches->items[index];
    tlrs_draft_strip *strip = &draft->strips[item->index];
    return tlrs_batch_item_svd(&strip->pool, item, values, &strip->svd, err);
}

static tlrs_status factor_strips(tlrs_draft *draft, double price, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    (void)price;
    double *allowed;
    TLRS_ALLOC(scratch, allowed, draft->strip_count, err);
    for (int64_t i = 0; i < draft->strip_count; i++) allowed[i] = tlrs_draft_strip_share(draft, i);
    return tlrs_strips_factor(draft->batches, allowed, take_strip, draft, err);
}

static tlrs_status give_basis(void *state, int64_t index, tlrs_c32 *values, tlrs_error *err) {
    (void)err;
    const tlrs_draft_strip *strip = &((const tlrs_draft *)state)->strips[index];
    const int64_t size = strip->stations * strip->length;
    if (!strip->rounded) return TLRS_OK;
    memcpy(values, strip->rounded, (size_t)size * sizeof *values);
    memcpy(values + size, strip->dual, (size_t)size * sizeof *values);
    return TLRS_OK;
}

tlrs_status tlrs_draft_send_bases(tlrs_draft *draft, tlrs_error *err) {
    tlrs_batches *batches = draft->batches;
    for (int64_t i = 0; i < draft->strip_count; i++)
        batches->bases.strips[i].length = draft->strips[i].rounded ? draft->strips[i].length : -1;
    return tlrs_batches_send_bases(batches, &batches->bases, true, give_basis, draft, err);
}

static tlrs_status take_core(void *state, int64_t index, tlrs_c32 *values, tlrs_error *err) {
    const tlrs_draft *draft = state;
    const tlrs_batch_item *item = &draft->batches->items[index];
    tlrs_draft_tile *tile = &draft->tiles[item->index];
    const int64_t size = item->length[0] * item->length[1];
    tlrs_pool_release(&tile->pool);
    tile->energy = item->spectrum[TLRS_SPECTRUM_TRACE];
    TLRS_TRY(tlrs_batch_item_svd(&tile->pool, item, values, &tile->svd, err));
    if (item->wants_held) {
        TLRS_RESERVE(&tile->pool, tile->core, size, err);
        memcpy(tile->core, values + tlrs_max(item->rank, 0) * (item->length[0] + item->length[1]),
               (size_t)size * sizeof *values);
    } else {
        tile->lost = tile->svd.residual;
        tile->energy -= tile->svd.residual;
        tile->svd.residual = 0;
    }
    return tlrs_draft_expect_rounding(tile, err);
}

static tlrs_status project_batch(void *state, tlrs_batches *batches, tlrs_error *err) {
    tlrs_draft *draft = state;
    tlrs_batch_item *const end = batches->items + batches->count;
    TLRS_TRY(tlrs_batch_project(batches, err));
    for (tlrs_batch_item *item = batches->items; item < end; item++) {
        draft->basis_loss += item->energy;
        pose(draft, item, item->held == item->tile ? TLRS_FIRST_SVD_SHARE : TLRS_CORE_SVD_SHARE,
             CORE_OVERLAP * draft->rule->tolerance);
    }
    TLRS_TRY(tlrs_batch_factor(batches, err));
    for (tlrs_batch_item *item = batches->items; item < end; item++)
        item->wants_held =
            item->rank < 0 || (item->held == item->tile &&
                               tlrs_dense_may_pay(item->rank, item->length[0], item->length[1]));
    return tlrs_batch_fetch(batches, take_core, draft, err);
}

static tlrs_status project(tlrs_draft *draft, bool shared, tlrs_error *err) {
    (void)shared;
    draft->basis_loss = 0;
    TLRS_TRY(tlrs_draft_send_bases(draft, err));
    return tlrs_batches_sweep(draft->batches, draft->tile_count, project_batch, draft, err);
}

static tlrs_status measure(const tlrs_draft *draft, const tlrs_matrix *matrix, double *loss,
                           tlrs_error *err) {
    return tlrs_batches_distance(draft->batches, matrix, loss, err);
}

const tlrs_draft_steps tlrs_batched_steps = {factor_tiles, factor_strips, project, measure};
