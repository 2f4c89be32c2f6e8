/* Keeps what stands above a slice's noise. A tile alone cannot tell weak signal from noise, and a
 * strip can, so the shared bases are cut first and the cores after them.
 *
 * A signal that is sampled too coarsely fills all directions of a strip, and may do so as evenly as
 * noise. Its tiles still have spare rank. So the strips are believed only if the tiles allow as
 * much noise, and the tiles alone only if the strips do. */
#include "compress/draft.h"
#include "compress/noise_levels.h"
#include "core/scratch.h"

#include <complex.h>
#include <math.h>

enum { FEWEST_TRACES = 2500 };       /* Fewer cannot tell noise from a signal of full rank. */
static const double FAINTEST = 1e-5; /* Less noise than this, beside the norm, is rounding. */
static const double LEAST_SPARE_AREA = 0.1; /* of a tile, for the bases' remainder to measure it */

typedef struct {
    tlrs_draft draft; /* of the signal */
    tlrs_noise_levels levels;
    double *variance; /* by tile, of the levelled noise */
} denoising;

static tlrs_status take_strip(void *state, int64_t index, tlrs_c32 *values, tlrs_error *err) {
    const denoising *work = state;
    tlrs_batch_item *item = &work->draft.batches->items[index];
    tlrs_draft_strip *strip = &work->draft.strips[item->index];
    item->rank = tlrs_min(item->rank, tlrs_noise_strip_plateau(&work->levels, item).rank);
    return tlrs_batch_item_svd(&strip->pool, item, values, &strip->svd, err);
}

/* The projection takes `rounded` and `dual`. The stored basis also undoes the stations' gains, so
 * even a strip that is not cut has one. */
static tlrs_status make_basis(const denoising *work, int64_t index, bool cut, tlrs_error *err) {
    tlrs_draft_strip *strip = &work->draft.strips[index];
    const float *gains = work->levels.gains + tlrs_strip_first(work->draft.tiling, index);
    const int64_t stations = strip->stations, length = cut ? strip->svd.rank : stations;
    strip->length = length;
    work->draft.panels[index] = (tlrs_panel){TLRS_PANEL_VECTORS, {[TLRS_FP32] = (uint16_t)length}};
    TLRS_ALLOC(&strip->pool, strip->basis, stations * length, err);
    if (!cut) {
        for (int64_t i = 0; i < stations; i++) strip->basis[i * (stations + 1)] = 1 / gains[i];
        return TLRS_OK;
    }
    TLRS_RESERVE(&strip->pool, strip->dual, stations * length, err);
    strip->rounded = strip->svd.left;
    for (int64_t k = 0; k < length; k++)
        for (int64_t i = 0; i < stations; i++) {
            strip->basis[k * stations + i] = strip->rounded[k * stations + i] / gains[i];
            strip->dual[i * length + k] = conjf(strip->rounded[k * stations + i]);
        }
    return TLRS_OK;
}

static tlrs_status take_terms(void *state, int64_t index, tlrs_c32 *values, tlrs_error *err) {
    const denoising *work = state;
    const tlrs_batch_item *item = &work->draft.batches->items[index];
    tlrs_draft_tile *tile = &work->draft.tiles[item->index];
    TLRS_TRY(tlrs_batch_item_svd(&tile->pool, item, values, &tile->svd, err));
    work->draft.panels[work->draft.strip_count + item->index] =
        (tlrs_panel){item->rank > 0 ? TLRS_PANEL_VECTORS : TLRS_PANEL_ABSENT,
                     {[TLRS_FP32] = (uint16_t)item->rank}};
    return TLRS_OK;
}

static double live_stations(const tlrs_noise_levels *levels, tlrs_side side) {
    const tlrs_tiling *tiling = levels->batches->tiling;
    const struct tlrs_strip_noise *strips = levels->strips + side * tiling[TLRS_SOURCES].tile_count;
    double count = 0;
    for (int64_t i = 0; i < tiling[side].tile_count; i++) count += strips[i].stations;
    return count;
}

/* Each tile has a variance of its own, which follows noise that changes with the offset. It is best
 * measured by what the bases leave out, less the tile's share of what they were fitted to. */
static double variance_of_tile(const tlrs_noise_levels *levels, const tlrs_batch_item *item) {
    double live[2], kept[2], fitted = 0;
    for (int side = 0; side < 2; side++) {
        live[side] = levels->strips[item->strip[side]].stations;
        kept[side] = fmin(live[side], (double)item->length[side]);
    }
    for (int side = 0; side < 2; side++)
        fitted += kept[side] * (live[side] - kept[side]) * live[!side] /
                  fmax(1, live_stations(levels, !side));
    const double area = live[0] * live[1], spare = area - kept[0] * kept[1] - fitted;
    if (spare > LEAST_SPARE_AREA * area) return item->energy / spare;
    const tlrs_plateau own =
        tlrs_plateau_find(item->spectrum + TLRS_SPECTRUM_VALUES, item->rank, kept[0], kept[1]);
    /* The bases take the spare rank out of a core, whose weakest values are then signal. */
    const bool credible = own.is_noise && kept[0] * kept[1] == area;
    return levels->allowed_share *
           fmin(own.variance, (credible ? 2 : 1) * levels->typical_variance);
}

static tlrs_status cut_cores(void *state, tlrs_batches *batches, tlrs_error *err) {
    denoising *work = state;
    tlrs_batch_item *const end = batches->items + batches->count;
    TLRS_TRY(tlrs_batch_project(batches, err));
    for (tlrs_batch_item *item = batches->items; item < end; item++)
        item->allowed = 0, item->most_rank = item->length[TLRS_RECEIVERS];
    TLRS_TRY(tlrs_batch_factor(batches, err));
    for (tlrs_batch_item *item = batches->items; item < end; item++) {
        const double variance = work->variance[item->index] = variance_of_tile(&work->levels, item),
                     *energy = item->spectrum + TLRS_SPECTRUM_VALUES;
        while (item->rank > 0 &&
               !tlrs_term_is_signal(energy[item->rank - 1], variance, (double)item->length[0],
                                    (double)item->length[1]))
            item->rank--;
    }
    return tlrs_batch_fetch(batches, take_terms, work, err);
}

/* What undoing the gain makes of a unit variance at a station. */
static double station_factor(const tlrs_noise_levels *levels, int64_t station) {
    const double gain = levels->gains[station];
    return levels->diagonal[station] > 0 ? 1 / (gain * gain) : 0;
}

/* Sums the noise's energy over each station's traces, and gives the whole. */
static tlrs_status sum_noise(const denoising *work, float *by_station, double *energy,
                             tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_draft *draft = &work->draft;
    const tlrs_tiling *tiling = draft->tiling;
    const int64_t rows = tiling[TLRS_SOURCES].tile_count, columns = draft->strip_count - rows;
    double *factors, *across; /* by strip: the sum of its own factors, and that over its tiles */
    TLRS_ALLOC(scratch, factors, draft->strip_count, err);
    TLRS_ALLOC(scratch, across, draft->strip_count, err);
    for (int64_t i = 0; i < draft->strip_count; i++)
        for (int64_t j = tlrs_strip_first(tiling, i); j < tlrs_strip_first(tiling, i + 1); j++)
            factors[i] += station_factor(&work->levels, j);
    for (int64_t tile = 0; tile < draft->tile_count; tile++) {
        const int64_t row = tile / columns, column = rows + tile % columns;
        across[row] += work->variance[tile] * factors[column];
        across[column] += work->variance[tile] * factors[row];
        *energy += work->variance[tile] * factors[row] * factors[column];
    }
    for (int64_t i = 0; i < draft->strip_count; i++) {
        const int64_t first = i < rows ? 0 : tiling[TLRS_SOURCES].station_count;
        for (int64_t j = tlrs_strip_first(tiling, i); j < tlrs_strip_first(tiling, i + 1); j++)
            by_station[first + tiling[i >= rows].station[j - first]] =
                (float)(across[i] * station_factor(&work->levels, j));
    }
    return TLRS_OK;
}

static tlrs_status separate(tlrs_pool *pool, denoising *work, tlrs_separation *result,
                            tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_draft *draft = &work->draft;
    tlrs_batches *batches = draft->batches;
    const tlrs_noise_levels *levels = &work->levels;
    TLRS_TRY(tlrs_noise_levels_find(scratch, batches, batches->source,
                                    FAINTEST * FAINTEST * draft->energy, &work->levels, err));
    if (!levels->possible) return TLRS_OK;
    double *by_strip;
    TLRS_TRY(tlrs_draft_start(scratch, draft, err));
    TLRS_ALLOC(scratch, by_strip, draft->strip_count, err);
    TLRS_ALLOC(scratch, work->variance, draft->tile_count, err);
    TLRS_TRY(tlrs_noise_form_grams(&work->levels, draft->tile_count, err));
    TLRS_TRY(tlrs_strips_factor(batches, NULL, take_strip, work, err));
    const double variance = tlrs_noise_by_strips(levels, by_strip);
    if (variance == 0 && !tlrs_noise_by_tiles(levels, by_strip)) return TLRS_OK;
    for (int64_t i = 0; i < draft->strip_count; i++) {
        const tlrs_plateau *own = &levels->strips[i].plateau;
        TLRS_TRY(make_basis(work, i, own->is_noise && own->variance <= 2 * variance, err));
    }
    TLRS_TRY(tlrs_draft_send_bases(draft, err));
    TLRS_TRY(tlrs_batches_sweep(batches, draft->tile_count, cut_cores, work, err));
    TLRS_TRY(sum_noise(work, result->by_station, &result->noise_energy, err));
    return tlrs_draft_encode(pool, draft, &result->signal, err);
}

tlrs_status tlrs_separate_noise(tlrs_pool *pool, tlrs_batches *batches, double energy,
                                tlrs_separation *result, tlrs_error *err) {
    const tlrs_tile_source source = batches->source;
    denoising work = {.draft = {.tiling = batches->tiling, .batches = batches, .energy = energy}};
    result->noise_energy = 0;
    if (batches->tiling[0].station_count * batches->tiling[1].station_count < FEWEST_TRACES)
        return TLRS_OK;
    TLRS_TRY(separate(pool, &work, result, err));
    return tlrs_batches_use(batches, source, err);
}
