#include "problems/mdd/diagnosis.h"

#include "compress/expand.h"
#include "compress/storage.h"
#include "core/neighbours.h"

#include <complex.h>
#include <stdlib.h>
#include <string.h>

enum { PROBED_TIMES = 96, FEWEST_BINS = 12 };
static const double HIGH_RESIDUAL = 0.5;
/* Noise has half of its energy outside the record, and the earth none. */
static const double HIGH_UNRECORDED = 0.4;
static const double HIGH_ONSET = 0.02; /* of the energy, beyond what noise would put there */
static const double SLOWEST = 1450;    /* m/s, of sound in water */
static const double BAND_SHARE = 0.75; /* of the energy, below the frequency that must be sampled */
/* Waves from all directions cease to correlate at half a wavelength, where they alias. Further
 * apart, their correlation swings about zero within this bound. */
static const double LEAST_COHERENCE = 0.35;

tlrs_span tlrs_onset_samples(const tlrs_deconvolution *mdd) {
    const tlrs_sampling *sampling = &mdd->down->survey.sampling;
    const int64_t count = tlrs_min(tlrs_min(sampling->nt, sampling->nfft - sampling->nt),
                                   (int64_t)ceil(tlrs_mdd_period(mdd->down, 0.5, NULL) / 2));
    return mdd->options->causal ? (tlrs_span){0, 1} : (tlrs_span){-count, count};
}

/* A band with gaps, or of a few slices, spreads every event over the whole axis. */
static bool resolves_times(const tlrs_survey *survey) {
    const int64_t count = survey->bin_count;
    return count >= FEWEST_BINS && survey->bins[count - 1] - survey->bins[0] < count;
}

void tlrs_warn_of_symptoms(const tlrs_context *context, const tlrs_deconvolution *mdd,
                           tlrs_symptoms symptoms) {
    const char *name = tlrs_upgoing_name(mdd->up);
    const double residual = sqrt(tlrs_ratio(symptoms.misfit, symptoms.count)),
                 onset = tlrs_ratio(symptoms.onset, symptoms.count),
                 of_noise =
                     (double)tlrs_onset_samples(mdd).count / (double)mdd->down->survey.sampling.nt;
    const double unrecorded = tlrs_ratio(symptoms.count - symptoms.recorded, symptoms.count);
    if (unrecorded > HIGH_UNRECORDED && resolves_times(&mdd->down->survey))
        tlrs_warn(
            context,
            "%s: %.0f %% of the result's energy lies at negative times; check that a reversed vz "
            "has not exchanged the two fields, and against noise use {iterations} auto or {damp} "
            "auto",
            name, 100 * unrecorded);
    if (residual > HIGH_RESIDUAL)
        tlrs_warn(context,
                  "%s: the residual is high, at %.2f of the data; check the separation "
                  "(seis-separate {calibrate}) "
                  "and for bad shots, and that {iterations} and {damp} let the solver fit",
                  name, residual);
    if (onset > HIGH_ONSET + of_noise && !mdd->options->upside_down)
        tlrs_warn(context,
                  "%s: the result has an arrival at t = 0, and is cut through it there (%.0f %% of "
                  "its energy lies %s); for "
                  "receivers on the sea bed use {two-sided}%s, and otherwise check the separation "
                  "(seis-separate {calibrate})",
                  name, 100 * onset, mdd->options->causal ? "in the first sample" : "just before",
                  tlrs_spell(mdd->options->causal ? " without {causal}" : "").text);
}

static int64_t most_central(const tlrs_stations *stations) {
    double centre[3] = {0};
    int64_t best = 0;
    for (int64_t i = 0; i < 3 * stations->count; i++)
        centre[i % 3] += stations->xyz[i] / (double)stations->count;
    for (int64_t i = 1; i < stations->count; i++)
        if (tlrs_distance(stations->xyz + 3 * i, centre) <
            tlrs_distance(stations->xyz + 3 * best, centre))
            best = i;
    return best;
}

tlrs_status tlrs_time_probe_make(tlrs_pool *pool, const tlrs_survey *survey, tlrs_time_probe *probe,
                                 tlrs_error *err) {
    *probe = (tlrs_time_probe){
        .survey = survey,
        .source = most_central(&survey->sources),
        .times = tlrs_min(PROBED_TIMES, survey->sampling.nfft - survey->sampling.nt)};
    TLRS_ALLOC(pool, probe->answer, survey->receivers.count, err);
    TLRS_ALLOC(pool, probe->sums, probe->times * survey->receivers.count + 2, err);
    return TLRS_OK;
}

void tlrs_time_probe_add(const tlrs_time_probe *probe, int64_t index) {
    const tlrs_sampling *sampling = &probe->survey->sampling;
    const int64_t receivers = probe->survey->receivers.count, bin = probe->survey->bins[index];
    const double weight = pow(tlrs_transform_gain(sampling, bin), 2);
    double *sums = probe->sums;
    for (int64_t k = 0; k < probe->times; k++, sums += receivers) {
        const int64_t time =
            sampling->nt + (2 * k + 1) * (sampling->nfft - sampling->nt) / (2 * probe->times);
        const tlrs_c64 turn = weight * cexp(2 * M_PI * I * (double)(bin * time % sampling->nfft) /
                                            (double)sampling->nfft);
        for (int64_t r = 0; r < receivers; r++) sums[r] += creal(turn * probe->answer[r]);
    }
    sums[0] += weight * tlrs_energy(probe->answer, receivers);
    sums[1]++;
}

double tlrs_time_probe_recorded(const tlrs_time_probe *probe, const tlrs_ranks *ranks) {
    const tlrs_survey *survey = probe->survey;
    const int64_t count = probe->times * survey->receivers.count, bins = survey->bin_count;
    double energy = 0;
    tlrs_ranks_sum(ranks, probe->sums, count + 2);
    if (probe->sums[count + 1] < (double)bins) return 1;
    for (int64_t i = 0; i < count; i++) energy += probe->sums[i] * probe->sums[i];
    return 1 - tlrs_ratio(energy * (double)(survey->sampling.nfft - survey->sampling.nt),
                          (double)probe->times * probe->sums[count]);
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* On cables the nearest neighbour is close and the next cable is not, which the areas show. */
static tlrs_status coarsest_spacing(tlrs_pool *scratch, const tlrs_kernel *kernel, double *spacing,
                                    tlrs_error *err) {
    const tlrs_survey *survey = &kernel->survey;
    double *areas;
    TLRS_TRY(tlrs_stations_spacing(&survey->receivers, spacing, err));
    if (kernel->dimensions == 2) return TLRS_OK;
    TLRS_RESERVE(scratch, areas, survey->receivers.count, err);
    memcpy(areas, survey->receiver_weight, (size_t)survey->receivers.count * sizeof *areas);
    qsort(areas, (size_t)survey->receivers.count, sizeof *areas, compare);
    *spacing = fmax(*spacing, tlrs_ratio(areas[survey->receivers.count / 2], *spacing));
    return TLRS_OK;
}

typedef struct {
    const tlrs_tiling *tiling;
    int64_t *partner;  /* by sorted position: a receiver of the same tile, or -1 */
    double (*sums)[2]; /* by tile: the pairs' products, and their energy */
} pairing;

static void find_partners(const tlrs_stations *receivers, double spacing, const pairing *pairs) {
    const tlrs_tiling *tiling = &pairs->tiling[TLRS_RECEIVERS];
    for (int64_t tile = 0; tile < tiling->tile_count; tile++)
        for (int64_t i = tiling->tile_start[tile]; i < tiling->tile_start[tile + 1]; i++) {
            const double *a = receivers->xyz + 3 * tiling->station[i];
            double best = spacing / 4;
            pairs->partner[i] = -1;
            for (int64_t j = 0; j < tlrs_tile_size(tiling, tile); j++) {
                const double *b =
                                 receivers->xyz + 3 * tiling->station[tiling->tile_start[tile] + j],
                             miss = fabs(hypot(a[0] - b[0], a[1] - b[1]) - spacing);
                if (miss < best) best = miss, pairs->partner[i] = j;
            }
        }
}

static void correlate_tile(void *state, int64_t row, int64_t column, tlrs_c32 *tile) {
    const pairing *pairs = state;
    const tlrs_tiling *receivers = &pairs->tiling[TLRS_RECEIVERS];
    const int64_t count = tlrs_tile_size(receivers, column),
                  *partner = pairs->partner + receivers->tile_start[column];
    double *sums = pairs->sums[row * receivers->tile_count + column];
    for (int64_t s = 0; s < tlrs_tile_size(&pairs->tiling[TLRS_SOURCES], row); s++, tile += count)
        for (int64_t r = 0; r < count; r++) {
            if (partner[r] < 0) continue;
            const tlrs_c32 a = tile[r], b = tile[partner[r]];
            sums[0] += 2 * crealf(a * conjf(b));
            sums[1] += crealf(a * conjf(a) + b * conjf(b));
        }
}

/* The correlation of the field between receivers that far apart; 0 if there are none. */
static tlrs_status find_coherence(tlrs_pool *scratch, const tlrs_kernel *kernel, int64_t index,
                                  double spacing, double *coherence, tlrs_error *err) {
    tlrs_matrix matrix;
    TLRS_TRY(tlrs_kernel_load(scratch, kernel, index, &matrix, err));
    const int64_t tiles = matrix.tiling[0].tile_count * matrix.tiling[1].tile_count;
    pairing pairs = {.tiling = matrix.tiling};
    TLRS_ALLOC(scratch, pairs.partner, kernel->survey.receivers.count, err);
    TLRS_ALLOC(scratch, pairs.sums, tiles, err);
    find_partners(&kernel->survey.receivers, spacing, &pairs);
    TLRS_TRY(tlrs_matrix_visit_tiles(&matrix, NULL, correlate_tile, &pairs, err));
    double products = 0, energy = 0;
    for (int64_t i = 0; i < tiles; i++) products += pairs.sums[i][0], energy += pairs.sums[i][1];
    *coherence = tlrs_ratio(products, energy);
    return TLRS_OK;
}

/* The speed of the waves is not known. The slowest one clears most surveys, and the field itself
 * decides for the rest. */
static tlrs_status check_spacing(tlrs_pool *scratch, const tlrs_context *context,
                                 const tlrs_deconvolution *mdd, tlrs_error *err) {
    const tlrs_kernel *down = mdd->down;
    const bool turned = mdd->options->upside_down;
    int64_t index;
    double spacing, coherence;
    const double period = tlrs_mdd_period(down, BAND_SHARE, &index) * down->survey.sampling.dt;
    TLRS_TRY(coarsest_spacing(scratch, down, &spacing, err));
    if (spacing <= SLOWEST * period / 2) return TLRS_OK;
    TLRS_TRY(find_coherence(scratch, down, index, spacing, &coherence, err));
    if (coherence < LEAST_COHERENCE)
        tlrs_warn(context,
                  "%s: %s %.4g m apart are too sparse for its band, so the sum over them is "
                  "aliased at %.3g Hz; "
                  "compress with a lower {fmax} (%.3g Hz in water)%s",
                  down->name, turned ? "sources" : "receivers", spacing, 1 / period,
                  SLOWEST / 2 / spacing,
                  tlrs_spell(turned ? "" : ", or under denser sources use {upside-down}").text);
    return TLRS_OK;
}

tlrs_status tlrs_warn_of_sparse_receivers(const tlrs_context *context,
                                          const tlrs_deconvolution *mdd, tlrs_error *err) {
    tlrs_pool scratch = {0};
    return tlrs_pool_finish(&scratch, check_spacing(&scratch, context, mdd, err));
}
