/* The signal at a station can be predicted from its neighbours in the strip, and its noise cannot.
 * So what a regression on them leaves is a first level, which is a little high. The singular
 * vectors under the noise edge then correct it: the strips' own, or else those of some tiles. */
#include "compress/noise_levels.h"

#include "compress/blas.h"
#include "compress/noise_patches.h"
#include "core/parallel.h"
#include "core/scratch.h"

#include <complex.h>
#include <lapacke.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES_A_STATION = 2048, SAMPLED_TILES = 16, TILE_ROUNDS = 4, PATCH_ROUNDS = 3 };
enum { LEAST_SPARE_RANK = 16 }; /* for a narrow strip to give its own levels */
/* A slice of fewer tiles has its offsets compared between blocks of each tile. */
enum {
    FEWEST_TILES = 4,
    BLOCKS_A_SIDE = 4,
    BLOCKS = BLOCKS_A_SIDE * BLOCKS_A_SIDE,
    LEAST_BLOCK = 12
};
static const double RIDGE = 1e-13; /* of a station's energy; it keeps a clean strip invertible */
static const double FAINTEST_IN_TILES = 1e-6; /* Less of their energy is not worth those rounds. */
static const double AGREEMENT = 0.85; /* between two variances that measure the same noise */
/* Signal that is sampled too coarsely can have the singular values of noise, but it fades with the
 * offset. So the variances of the levelled tiles may differ only by these factors: if the strips
 * show the noise, if only the tiles do, and if it would be a large share of the energy. */
static const double SPREAD_BY_STRIPS = 8, SPREAD_BY_TILES = 3, SPREAD_IF_LARGE = 1.6;
static const double MOST_STRIP_RANK = 0.5; /* of the stations, for strips to give their levels */
static const double LEAST_ALLOWED_SHARE = 0.5; /* A tile's plateau is otherwise mostly signal. */
static const double SURE_DEVIATIONS = 4;       /* standard ones, of a station's variance */
static const double SURELY_NOISY = 10;         /* times the median amplitude */
static const double LARGE_SHARE = 0.25;
static const double WIDEST_RANGE = 1e4; /* No variance counts as lower than the median over this. */

static int by_value(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double tlrs_median(double *values, int64_t count) {
    qsort(values, (size_t)count, sizeof *values, by_value);
    return count > 0 ? values[count / 2] : 0;
}

static tlrs_status add_to_grams(void *state, tlrs_batches *batches, tlrs_error *err) {
    const tlrs_noise_levels *levels = state;
    TLRS_TRY(tlrs_batch_measure(batches, err));
    for (int64_t i = 0; i < batches->count; i++)
        for (int side = 0; side < 2; side++)
            levels->strips[batches->items[i].strip[side]].values += batches->items[i].live;
    tlrs_strips_add(batches);
    return TLRS_OK;
}

tlrs_status tlrs_noise_form_grams(tlrs_noise_levels *levels, int64_t tiles, tlrs_error *err) {
    tlrs_batches *batches = levels->batches;
    const int64_t number = sizeof(double);
    memset(levels->strips, 0, (size_t)batches->strip_count * sizeof *levels->strips);
    tlrs_strips_clear(batches);
    TLRS_TRY(tlrs_batches_use(batches, levels->source, err));
    TLRS_TRY(tlrs_batches_sweep(batches, tiles, add_to_grams, levels, err));
    for (int64_t i = 0; i < batches->strip_count; i++) {
        const int64_t size = tlrs_strip_size(batches->tiling, i);
        double *diagonal = levels->diagonal + tlrs_strip_first(batches->tiling, i);
        batches->device->ops->copy_rows(batches->device, diagonal, number,
                                        tlrs_strip_gram(batches, i), 2 * (size + 1) * number,
                                        number, size);
        TLRS_TRY(tlrs_batches_wait(batches, err));
        for (int64_t j = 0; j < size; j++) levels->strips[i].stations += diagonal[j] > 0;
    }
    return TLRS_OK;
}

static double samples_of(const struct tlrs_strip_noise *strip) {
    return strip->values / fmax(strip->stations, 1);
}

tlrs_plateau tlrs_noise_strip_plateau(const tlrs_noise_levels *levels,
                                      const tlrs_batch_item *item) {
    struct tlrs_strip_noise *strip = &levels->strips[item->index];
    strip->plateau = tlrs_plateau_find(item->spectrum + TLRS_SPECTRUM_VALUES, item->rank,
                                       strip->stations, samples_of(strip));
    return strip->plateau;
}

tlrs_plateau tlrs_noise_tile_plateau(const tlrs_noise_levels *levels, const tlrs_batch_item *item) {
    const double rows = levels->strips[item->strip[TLRS_RECEIVERS]].stations,
                 columns = levels->strips[item->strip[TLRS_SOURCES]].stations;
    tlrs_plateau plateau =
        tlrs_plateau_find(item->spectrum + TLRS_SPECTRUM_VALUES, item->rank, rows, columns);
    plateau.variance *= rows * columns / fmax(item->live, 1);
    return plateau;
}

typedef struct {
    tlrs_noise_levels *levels;
    double *variance; /* by station, with the gains as they are; 0 where it is not known */
    double *sorted;
    double *samples; /* by station: how many values the tiles have added to its variance */
    tlrs_remainder *remainders; /* [item][side][station] */
    tlrs_c64 *grams;            /* one for each thread */
    int64_t first_strip;
    tlrs_plateau tiles[SAMPLED_TILES];
    double by_patches[SAMPLED_TILES]; /* the variances that their patches allow */
    double *batch_by_patches;         /* likewise, by item */
    int64_t tile_count;
    double energy, noise;                 /* of those tiles */
    double blocks[FEWEST_TILES * BLOCKS]; /* variances, by tile; 0 where there is none */
} survey;

/* The regression's remainder is the inverse of the diagonal of the inverse Gram matrix. Where
 * samples are few, the stations are taken in smaller groups. */
static tlrs_status regress(void *state, int64_t index, int thread, tlrs_error *err) {
    (void)thread, (void)err;
    const survey *work = state;
    const tlrs_batches *batches = work->levels->batches;
    const int64_t strip = work->first_strip + index, size = tlrs_strip_size(batches->tiling, strip),
                  first = tlrs_strip_first(batches->tiling, strip);
    const double samples = samples_of(&work->levels->strips[strip]);
    const int64_t groups = tlrs_ceil_div(size, tlrs_max(1, (int64_t)(samples / 2)));
    for (int64_t g = 0; g < groups; g++) {
        const tlrs_span group = tlrs_share(size, g, groups);
        const double *diagonal = work->levels->diagonal + first + group.first;
        tlrs_c64 *gram =
            work->grams + index * tlrs_padded_square(batches->side) + group.first * (size + 1);
        for (int64_t i = 0; i < group.count; i++)
            gram[i * (size + 1)] = diagonal[i] > 0 ? (1 + RIDGE) * diagonal[i] : 1;
        const bool inverted =
            LAPACKE_zpotrf_work(LAPACK_COL_MAJOR, 'L', (int)group.count, gram, (int)size) == 0 &&
            LAPACKE_zpotri_work(LAPACK_COL_MAJOR, 'L', (int)group.count, gram, (int)size) == 0;
        for (int64_t i = 0; i < group.count; i++)
            work->variance[first + group.first + i] =
                inverted && diagonal[i] > 0
                    ? 1 / creal(gram[i * (size + 1)]) / fmax(1, samples - (double)group.count + 1)
                    : 0;
    }
    return TLRS_OK;
}

static tlrs_status regress_all(survey *work, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_batches *batches = work->levels->batches;
    const int64_t square = tlrs_padded_square(batches->side), threads = tlrs_thread_count();
    TLRS_RESERVE(scratch, work->grams, threads * square, err);
    for (int64_t first = 0; first < batches->strip_count; first += threads) {
        const int64_t count = tlrs_min(threads, batches->strip_count - first);
        for (int64_t i = 0; i < count; i++) {
            const int64_t size = tlrs_strip_size(batches->tiling, first + i);
            tlrs_device_copy(batches->device, work->grams + i * square,
                             tlrs_strip_gram(batches, first + i),
                             size * size * (int64_t)sizeof *work->grams);
        }
        TLRS_TRY(tlrs_batches_wait(batches, err));
        work->first_strip = first;
        TLRS_TRY(tlrs_parallel_for(count, regress, work, err));
    }
    return TLRS_OK;
}

/* What one station has in the terms from `above` on, and in how many independent values. Its part
 * in term k is values[k * step], which holds the singular value if `weighted`. */
static tlrs_remainder remainder_of(const tlrs_batch_item *item, const tlrs_c32 *values,
                                   int64_t step, bool weighted, int64_t above, double samples) {
    double energy = 0, part = 1;
    for (int64_t k = 0; k < item->rank; k++) {
        const double term = item->spectrum[TLRS_SPECTRUM_VALUES + k],
                     square =
                         crealf(values[k * step] * conjf(values[k * step])) / (weighted ? term : 1);
        if (k < above)
            part -= square;
        else
            energy += square * term;
    }
    /* Nothing is learnt of a station that lies wholly above the edge. */
    if (part < 0.01) return (tlrs_remainder){0};
    return (tlrs_remainder){energy, part * fmax(1, samples - (double)above)};
}

/* A plateau of few values would make the variances uncertain, so at least a quarter is taken. */
static int64_t terms_above(const tlrs_batch_item *item, tlrs_plateau plateau) {
    return tlrs_min(plateau.rank, 3 * item->rank / 4);
}

static tlrs_status weigh_strip(void *state, int64_t index, tlrs_c32 *vectors, tlrs_error *err) {
    (void)err;
    const survey *work = state;
    const tlrs_noise_levels *levels = work->levels;
    const tlrs_batch_item *item = &levels->batches->items[index];
    const int64_t size = item->length[TLRS_RECEIVERS],
                  above = terms_above(item, tlrs_noise_strip_plateau(levels, item)),
                  first = tlrs_strip_first(levels->batches->tiling, item->index);
    for (int64_t i = 0; i < size; i++) {
        const tlrs_remainder left = remainder_of(item, vectors + i, size, false, above,
                                                 samples_of(&levels->strips[item->index]));
        work->variance[first + i] =
            levels->diagonal[first + i] > 0 && left.samples > 0 ? left.energy / left.samples : 0;
    }
    return TLRS_OK;
}

static bool is_narrow(const tlrs_noise_levels *levels, int64_t strip) {
    const tlrs_tiling *tiling = levels->batches->tiling,
                      *own = tiling + (strip >= tiling[TLRS_SOURCES].tile_count);
    return 2 * levels->strips[strip].stations < (double)tlrs_tile_size(own, 0);
}

/* A strip of a few left-over stations can show no plateau, and so has no say in a verdict. */
static bool has_a_say(const tlrs_noise_levels *levels, int64_t strip) {
    return levels->strips[strip].values > 0 &&
           (levels->strips[strip].stations >= LEAST_SPARE_RANK || !is_narrow(levels, strip));
}

static bool can_show_noise(const tlrs_noise_levels *levels, const tlrs_batch_item *item) {
    return has_a_say(levels, item->strip[0]) && has_a_say(levels, item->strip[1]) &&
           item->live > TLRS_NEARLY_WHOLE * levels->strips[item->strip[0]].stations *
                            levels->strips[item->strip[1]].stations;
}

static tlrs_status factor_fully(tlrs_batches *batches, tlrs_error *err) {
    for (tlrs_batch_item *item = batches->items; item < batches->items + batches->count; item++)
        item->allowed = 0, item->most_rank = item->stations[TLRS_RECEIVERS];
    TLRS_TRY(tlrs_batch_measure(batches, err));
    return tlrs_batch_factor(batches, err);
}

static tlrs_status weigh_tile(void *state, int64_t index, tlrs_c32 *terms, tlrs_error *err) {
    (void)err;
    const survey *work = state;
    const tlrs_noise_levels *levels = work->levels;
    const tlrs_batch_item *item = &levels->batches->items[index];
    const tlrs_plateau plateau = tlrs_noise_tile_plateau(levels, item);
    /* The weak end of the signal lies just under the edge, and mostly at a few stations. */
    const int64_t rows = item->stations[TLRS_RECEIVERS], above = plateau.rank + plateau.rank / 8;
    const bool telling = can_show_noise(levels, item) && terms_above(item, plateau) == plateau.rank;
    for (int side = 0; side < 2; side++)
        for (int64_t i = 0; i < item->stations[side]; i++) {
            const double samples = levels->strips[item->strip[!side]].stations;
            work->remainders[(2 * index + side) * levels->batches->side + i] =
                !telling ? (tlrs_remainder){0}
                : side == TLRS_RECEIVERS
                    ? remainder_of(item, terms + i, rows, false, above, samples)
                    : remainder_of(item, terms + (rows + i) * item->rank, 1, true, above, samples);
        }
    return TLRS_OK;
}

static void forget_remainders(const survey *work) {
    const tlrs_batches *batches = work->levels->batches;
    for (int64_t i = 0; i < tlrs_strip_first(batches->tiling, batches->strip_count); i++)
        work->variance[i] = work->samples[i] = 0;
}

static void sum_remainders(const survey *work) {
    const tlrs_batches *batches = work->levels->batches;
    for (int64_t list = 0; list < 2 * batches->count; list++) {
        const int64_t strip = batches->items[list / 2].strip[list % 2],
                      first = tlrs_strip_first(batches->tiling, strip);
        for (int64_t i = 0; i < tlrs_strip_size(batches->tiling, strip); i++) {
            if (work->levels->diagonal[first + i] == 0) continue;
            work->variance[first + i] += work->remainders[list * batches->side + i].energy;
            work->samples[first + i] += work->remainders[list * batches->side + i].samples;
        }
    }
}

static tlrs_status weigh_tiles(void *state, tlrs_batches *batches, tlrs_error *err) {
    TLRS_TRY(factor_fully(batches, err));
    TLRS_TRY(tlrs_batch_fetch(batches, weigh_tile, state, err));
    sum_remainders(state);
    return TLRS_OK;
}

/* The last strip may have too few stations to predict each other, and all their signal would count
 * as noise. They are taken to be as noisy as the median. */
static void pass_over_narrow_strips(const survey *work) {
    const tlrs_noise_levels *levels = work->levels;
    const tlrs_tiling *tiling = levels->batches->tiling;
    for (int64_t i = 0; i < levels->batches->strip_count; i++) {
        const struct tlrs_strip_noise *strip = levels->strips + i;
        if (!is_narrow(levels, i) ||
            strip->stations - (double)strip->plateau.rank >= LEAST_SPARE_RANK)
            continue;
        for (int64_t j = tlrs_strip_first(tiling, i); j < tlrs_strip_first(tiling, i + 1); j++)
            work->variance[j] = 0, levels->gains[j] = 1;
    }
}

/* Changes the gains so that the variances become each side's median. */
static void level(const survey *work) {
    const tlrs_tiling *tiling = work->levels->batches->tiling;
    pass_over_narrow_strips(work);
    for (int side = 0; side < 2; side++) {
        const int64_t first = side * tiling[TLRS_SOURCES].station_count;
        const double *variance = work->variance + first;
        float *gains = work->levels->gains + first;
        int64_t known = 0;
        for (int64_t i = 0; i < tiling[side].station_count; i++)
            if (variance[i] > 0) work->sorted[known++] = variance[i];
        const double median = tlrs_median(work->sorted, known);
        for (int64_t i = 0; i < tiling[side].station_count; i++)
            if (variance[i] > 0)
                gains[i] = (float)fmin(sqrt(WIDEST_RANGE), gains[i] * sqrt(median / variance[i]));
    }
}

/* Either side's levels bound the noise's energy. */
static double most_noise(const survey *work) {
    const tlrs_tiling *tiling = work->levels->batches->tiling;
    double sums[2] = {0, 0};
    for (int64_t i = 0; i < tiling[0].station_count + tiling[1].station_count; i++) {
        const tlrs_side side = i >= tiling[TLRS_SOURCES].station_count;
        sums[side] += work->variance[i] * (double)tiling[!side].station_count;
    }
    return fmin(sums[0], sums[1]);
}

/* The mean square of what the item's terms leave of a block's live values. */
static double block_variance(const tlrs_batch_item *item, const tlrs_c32 *terms, tlrs_span rows,
                             tlrs_span columns) {
    const int64_t height = item->stations[TLRS_RECEIVERS], rank = item->rank;
    const tlrs_c32 *weights = terms + height * rank,
                   *tile = weights + rank * item->stations[TLRS_SOURCES];
    double energy = 0, live = 0;
    for (int64_t j = columns.first; j < columns.first + columns.count; j++)
        for (int64_t i = rows.first; i < rows.first + rows.count; i++) {
            tlrs_c32 value = tile[i + j * height];
            if (value == 0) continue;
            for (int64_t k = 0; k < rank; k++)
                value -= terms[i + k * height] * weights[k + j * rank];
            energy += crealf(value * conjf(value));
            live++;
        }
    return energy / fmax(live, 1);
}

static void weigh_blocks(survey *work, const tlrs_batch_item *item, const tlrs_c32 *terms) {
    const int64_t *size = item->stations;
    int64_t counts[2];
    for (int side = 0; side < 2; side++)
        counts[side] = tlrs_max(1, tlrs_min(BLOCKS_A_SIDE, size[side] / LEAST_BLOCK));
    for (int64_t i = 0; i < counts[0] * counts[1]; i++)
        work->blocks[item->index * BLOCKS + i] =
            block_variance(item, terms, tlrs_share(size[TLRS_RECEIVERS], i % counts[1], counts[1]),
                           tlrs_share(size[TLRS_SOURCES], i / counts[1], counts[0]));
}

static tlrs_status weigh_sample(void *state, int64_t index, tlrs_c32 *terms, tlrs_error *err) {
    (void)err;
    survey *work = state;
    const tlrs_batches *batches = work->levels->batches;
    const tlrs_batch_item *item = &batches->items[index];
    const int64_t rows = item->stations[TLRS_RECEIVERS], columns = item->stations[TLRS_SOURCES];
    tlrs_remainder *own = work->remainders + 2 * index * batches->side;
    memset(own, 0, 2 * (size_t)batches->side * sizeof *own);
    work->batch_by_patches[index] = tlrs_patches_variance(
        terms + (rows + columns) * item->rank, rows, columns, own + TLRS_RECEIVERS * batches->side,
        own + TLRS_SOURCES * batches->side);
    if (batches->tile_count < FEWEST_TILES) weigh_blocks(work, item, terms);
    return TLRS_OK;
}

static tlrs_status sample_tiles(void *state, tlrs_batches *batches, tlrs_error *err) {
    survey *work = state;
    int64_t sampled = work->tile_count;
    TLRS_TRY(factor_fully(batches, err));
    for (tlrs_batch_item *item = batches->items; item < batches->items + batches->count; item++) {
        const tlrs_plateau plateau = tlrs_noise_tile_plateau(work->levels, item);
        item->rank = tlrs_min(item->rank, plateau.rank);
        item->wants_held = true;
        if (!can_show_noise(work->levels, item)) continue;
        work->tiles[work->tile_count++] = plateau;
        work->energy += item->energy;
        work->noise += plateau.variance * item->live;
    }
    TLRS_TRY(tlrs_batch_fetch(batches, weigh_sample, work, err));
    sum_remainders(work);
    for (int64_t i = 0; i < batches->count; i++)
        if (can_show_noise(work->levels, batches->items + i))
            work->by_patches[sampled++] = work->batch_by_patches[i];
    return TLRS_OK;
}

/* The ratio of the greatest value to the least, leaving out an eighth at either end. */
static double spread_of(double *values, int64_t count) {
    const int64_t odd = count / 8;
    qsort(values, (size_t)count, sizeof *values, by_value);
    return count > 0 && values[odd] > 0 ? values[count - 1 - odd] / values[odd] : INFINITY;
}

static double spread_of_blocks(const survey *work) {
    double live[FEWEST_TILES * BLOCKS];
    int64_t count = 0;
    for (int64_t i = 0; i < work->levels->batches->tile_count * BLOCKS; i++)
        if (work->blocks[i] > 0) live[count++] = work->blocks[i];
    return spread_of(live, count);
}

static tlrs_status judge_sample(survey *work, tlrs_error *err) {
    tlrs_noise_levels *levels = work->levels;
    work->tile_count = 0;
    work->energy = work->noise = levels->mean_variance = 0;
    forget_remainders(work);
    TLRS_TRY(tlrs_batches_use(levels->batches, levels->source, err));
    TLRS_TRY(tlrs_batches_sweep(levels->batches, SAMPLED_TILES, sample_tiles, work, err));
    double variances[SAMPLED_TILES], shares[SAMPLED_TILES];
    int64_t noisy = 0;
    for (int64_t i = 0; i < work->tile_count; i++) {
        variances[i] = work->tiles[i].variance;
        shares[i] = work->by_patches[i] < variances[i] ? work->by_patches[i] / variances[i] : 1;
        levels->mean_variance += shares[i] * variances[i] / (double)work->tile_count;
        noisy += work->tiles[i].is_noise;
    }
    levels->typical_variance = tlrs_median(variances, work->tile_count);
    levels->allowed_share = tlrs_median(shares, work->tile_count);
    levels->spread = levels->batches->tile_count < FEWEST_TILES
                         ? spread_of_blocks(work)
                         : spread_of(variances, work->tile_count);
    levels->tiles_show_noise = noisy > 0 && 2 * noisy >= work->tile_count;
    levels->noise_share = work->energy > 0 ? work->noise / work->energy : 0;
    return TLRS_OK;
}

static bool is_even(const tlrs_noise_levels *levels, double most_spread) {
    return levels->spread <= (levels->noise_share > LARGE_SHARE ? SPREAD_IF_LARGE : most_spread);
}

double tlrs_noise_by_strips(const tlrs_noise_levels *levels, double *scratch) {
    int64_t live = 0, noisy = 0;
    for (int64_t i = 0; i < levels->batches->strip_count; i++) {
        if (!has_a_say(levels, i)) continue;
        live++;
        if (levels->strips[i].plateau.is_noise)
            scratch[noisy++] = levels->strips[i].plateau.variance;
    }
    const double median = tlrs_median(scratch, noisy);
    /* Where the tiles are few, a strip is hardly more than a tile, and gives no further evidence.
     */
    const double most_spread =
        levels->batches->tile_count < FEWEST_TILES ? SPREAD_BY_TILES : SPREAD_BY_STRIPS;
    return 2 * noisy >= live && levels->mean_variance >= AGREEMENT * median &&
                   is_even(levels, most_spread)
               ? median
               : 0;
}

/* Uneven noise lowers the strips' ceiling, so it is held strictly only where much is at stake. */
bool tlrs_noise_by_tiles(const tlrs_noise_levels *levels, double *scratch) {
    int64_t live = 0;
    for (int64_t i = 0; i < levels->batches->strip_count; i++)
        if (has_a_say(levels, i)) scratch[live++] = levels->strips[i].plateau.ceiling;
    return levels->tiles_show_noise && levels->allowed_share >= LEAST_ALLOWED_SHARE &&
           is_even(levels, SPREAD_BY_TILES) &&
           (levels->noise_share > LARGE_SHARE ? AGREEMENT : 0.5) * levels->typical_variance <=
               tlrs_median(scratch, live);
}

static bool has_spare_rank(const tlrs_noise_levels *levels, bool few_samples) {
    double rank = 0, stations = 0;
    for (int64_t i = 0; i < levels->batches->strip_count; i++)
        rank += (double)levels->strips[i].plateau.rank, stations += levels->strips[i].stations;
    return rank <= (few_samples ? MOST_STRIP_RANK / 2 : MOST_STRIP_RANK) * stations;
}

/* A strip without spare rank gives levels that are mostly signal. The rounds correct a level that
 * is too low sooner than one that is too high, so the high ones start from half their amplitude.
 * A surely noisy station does not, as it would rise above the edge and pass for signal. */
static tlrs_status level_by_tiles(survey *work, int64_t tiles, tlrs_error *err) {
    tlrs_batches *batches = work->levels->batches;
    const int64_t stations = tlrs_strip_first(batches->tiling, batches->strip_count);
    float *gains = work->levels->gains;
    for (int64_t i = 0; i < stations; i++)
        if (gains[i] < 1 && gains[i] > 1 / SURELY_NOISY) gains[i] = fminf(1, 2 * gains[i]);
    for (int round = 0; round < TILE_ROUNDS; round++) {
        forget_remainders(work);
        TLRS_TRY(tlrs_batches_use(batches, work->levels->source, err));
        TLRS_TRY(tlrs_batches_sweep(batches, tiles, weigh_tiles, work, err));
        for (int64_t i = 0; i < stations; i++)
            if (work->samples[i] > 0) work->variance[i] /= work->samples[i];
        level(work);
    }
    return judge_sample(work, err);
}

/* A station whose gain is too low sinks under the edge with all its signal, and the rounds above
 * then confirm that level. The patches of the last sample show it to be quieter than the rest. */
static bool raise_quiet_stations(const survey *work) {
    const tlrs_batches *batches = work->levels->batches;
    const int64_t stations = tlrs_strip_first(batches->tiling, batches->strip_count);
    int64_t known = 0, raised = 0;
    for (int64_t i = 0; i < stations; i++)
        if (work->samples[i] > 0) work->sorted[known++] = work->variance[i] / work->samples[i];
    const double median = tlrs_median(work->sorted, known);
    for (int64_t i = 0; i < stations; i++) {
        if (work->samples[i] == 0 || work->variance[i] == 0) continue;
        const double factor = median * work->samples[i] / work->variance[i];
        float *gain = work->levels->gains + i;
        if (!(log(factor) * sqrt(work->samples[i]) > SURE_DEVIATIONS)) continue;
        *gain = (float)fmin(sqrt(WIDEST_RANGE), *gain * sqrt(factor));
        raised++;
    }
    return raised > 0;
}

tlrs_status tlrs_noise_levels_find(tlrs_pool *pool, tlrs_batches *batches, tlrs_tile_source source,
                                   double least, tlrs_noise_levels *levels, tlrs_error *err) {
    const tlrs_tiling *tiling = batches->tiling;
    const int64_t stations = tlrs_strip_first(tiling, batches->strip_count),
                  diagonal = tlrs_max(tiling[0].tile_count, tiling[1].tile_count),
                  sample = diagonal * tlrs_max(4, SAMPLES_A_STATION / batches->side);
    survey work = {.levels = levels};
    *levels = (tlrs_noise_levels){.batches = batches, .source = source};
    TLRS_ALLOC(pool, levels->gains, stations, err);
    TLRS_ALLOC(pool, levels->diagonal, stations, err);
    TLRS_ALLOC(pool, levels->strips, batches->strip_count, err);
    TLRS_ALLOC(pool, work.variance, stations, err);
    TLRS_ALLOC(pool, work.sorted, stations, err);
    TLRS_ALLOC(pool, work.samples, stations, err);
    TLRS_ALLOC(pool, work.remainders, 2 * batches->capacity * batches->side, err);
    TLRS_ALLOC(pool, work.batch_by_patches, batches->capacity, err);
    for (int64_t i = 0; i < stations; i++) levels->gains[i] = 1;
    levels->source.gains = levels->gains;

    TLRS_TRY(tlrs_noise_form_grams(levels, sample, err));
    TLRS_TRY(regress_all(&work, err));
    levels->possible = most_noise(&work) > least;
    if (!levels->possible) return TLRS_OK;
    level(&work);
    /* The levels are rougher where a station has few samples, which also make a round cheap. */
    const bool few_samples = sample > batches->tile_count;
    for (int round = few_samples ? 0 : 1; round < 2; round++) {
        TLRS_TRY(tlrs_noise_form_grams(levels, sample, err));
        TLRS_TRY(tlrs_strips_factor(batches, NULL, weigh_strip, &work, err));
        level(&work);
    }
    TLRS_TRY(judge_sample(&work, err));
    const bool levelled =
        levels->noise_share < FAINTEST_IN_TILES ||
        (tlrs_noise_by_strips(levels, work.sorted) > 0 && has_spare_rank(levels, few_samples));
    if (levelled && !few_samples) return TLRS_OK;
    if (!levelled)
        TLRS_TRY(level_by_tiles(&work, tlrs_ceil_div(sample / diagonal, 3) * diagonal, err));
    for (int round = 0; round < PATCH_ROUNDS && raise_quiet_stations(&work); round++)
        TLRS_TRY(judge_sample(&work, err));
    return TLRS_OK;
}
