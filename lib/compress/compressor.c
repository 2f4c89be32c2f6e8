/* Where a slice is compressed, and how denoising comes before that. */
#include "compress/draft.h"
#include "compress/expand.h"
#include "compress/noise_levels.h"
#include "core/parallel.h"
#include "core/scratch.h"

#include <math.h>
#include <stdlib.h>

enum { FEWEST_TILES = 32, AMPLE_TILES = 512 }; /* in a batch */
enum { LEAST_VALUES_BESIDE = 1 << 20 }; /* The cores compress fewer within a GPU's latency. */
/* Below this, single-precision singular vectors lose a noticeable share of the tolerance. */
static const double FINEST_TOLERANCE = 3e-5;

struct tlrs_compressor {
    tlrs_batches batches;
    tlrs_c32 *resident;
};

static int64_t slice_values(const tlrs_tiling *tiling) {
    return tiling[TLRS_SOURCES].station_count * tiling[TLRS_RECEIVERS].station_count;
}

static int64_t slice_bytes(const tlrs_tiling *tiling) {
    return slice_values(tiling) * (int64_t)sizeof(tlrs_c32);
}

static int64_t batch_bytes(const tlrs_tiling *tiling, int64_t tiles) {
    return tlrs_batches_bytes(tiling, tlrs_min(tiles, tlrs_panel_total(tiling)));
}

int64_t tlrs_compressor_bytes(const tlrs_tiling *tiling) {
    return slice_bytes(tiling) + batch_bytes(tiling, FEWEST_TILES);
}

int64_t tlrs_compressor_ample_bytes(const tlrs_tiling *tiling) {
    return slice_bytes(tiling) + batch_bytes(tiling, AMPLE_TILES);
}

tlrs_status tlrs_compressor_make(tlrs_pool *pool, tlrs_device *device, const tlrs_tiling *tiling,
                                 int64_t memory, tlrs_compressor **compressor, tlrs_error *err) {
    TLRS_ALLOC(pool, *compressor, 1, err);
    tlrs_compressor *made = *compressor;
    if (memory >= tlrs_compressor_bytes(tiling)) {
        TLRS_DEVICE_ALLOC(pool, device, made->resident, slice_values(tiling), err);
        memory -= slice_bytes(tiling);
    }
    TLRS_TRY(tlrs_batches_make(pool, device, tiling, memory, &made->batches, err));
    return tlrs_batches_wait(&made->batches, err);
}

tlrs_status tlrs_forced_streams(int *count, tlrs_error *err) {
    const char *text = getenv("TLRS_COMPRESS_STREAMS");
    *count = text && *text ? *text - '0' : 0;
    if (!text || !*text || (*count >= 1 && *count <= TLRS_MOST_STREAMS && !text[1])) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EUSAGE, "TLRS_COMPRESS_STREAMS: is not from 1 to %d; unset it",
                     TLRS_MOST_STREAMS);
}

tlrs_status tlrs_compressor_make_beside(tlrs_pool *pool, const tlrs_ranks *ranks,
                                        const tlrs_device *device, const tlrs_tiling *tiling,
                                        int64_t values, int64_t more_memory,
                                        tlrs_compressor **compressor, tlrs_error *err) {
    const int64_t least = batch_bytes(tiling, FEWEST_TILES);
    int forced;
    tlrs_device *own;
    *compressor = NULL;
    TLRS_TRY(tlrs_forced_streams(&forced, err));
    if (!forced && (!tlrs_has_own_memory(device) || values < LEAST_VALUES_BESIDE)) return TLRS_OK;
    if (pool->count)
        return tlrs_pool_count(pool, device->ops->memory, (double)least, err) ? TLRS_OK
                                                                              : TLRS_ENOMEM;
    TLRS_TRY(tlrs_device_open_beside(pool, ranks, device, &own, err));
    return tlrs_compressor_make(pool, own, tiling, least + more_memory, compressor, err);
}

bool tlrs_rule_suits_devices(const tlrs_compression *rule) {
    return !rule->exact_svd && rule->tolerance >= FINEST_TOLERANCE;
}

tlrs_c32 *tlrs_compressor_slice(const tlrs_compressor *compressor) {
    return compressor->resident;
}

/* Makes the slice the batches' source, in its unit, and gives its energy before that. */
static tlrs_status use_slice(tlrs_batches *batches, tlrs_tile_source source, double *energy,
                             tlrs_error *err) {
    source.unit = 1;
    TLRS_TRY(tlrs_batches_use(batches, source, err));
    TLRS_TRY(tlrs_batches_distance(batches, NULL, energy, err));
    source.unit = tlrs_unit_for(*energy);
    return tlrs_batches_use(batches, source, err);
}

/* The host's own steps need the signal as a second dense slice. */
static tlrs_status compress_signal(tlrs_pool *pool, tlrs_draft draft, tlrs_matrix *signal,
                                   tlrs_matrix *matrix, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    signal->factors.unit = 1;
    if (draft.steps == &tlrs_host_steps) {
        tlrs_c32 *dense;
        TLRS_ALLOC(scratch, dense, slice_values(draft.tiling), err);
        TLRS_TRY(tlrs_matrix_expand(signal, dense, err));
        TLRS_TRY(tlrs_draft_take_slice(&draft, dense, err));
    } else {
        TLRS_TRY(tlrs_batches_use(draft.batches, (tlrs_tile_source){.matrix = signal}, err));
        TLRS_TRY(tlrs_batches_distance(draft.batches, NULL, &draft.energy, err));
    }
    draft.unit = 1;
    return tlrs_draft_compress(pool, &draft, matrix, err);
}

/* Leaves matrix->noise.level at 0, and compresses nothing, if the slice shows no noise. */
static tlrs_status denoise(tlrs_pool *pool, const tlrs_draft *draft, tlrs_matrix *matrix,
                           tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_batches *batches = draft->batches;
    const tlrs_tile_source source = batches->source;
    const int64_t stations = tlrs_strip_first(draft->tiling, batches->strip_count);
    const double energy = draft->energy / (source.unit * source.unit);
    double distance;
    tlrs_separation parts = {0};
    TLRS_ALLOC(pool, parts.by_station, stations, err);
    TLRS_TRY(tlrs_separate_noise(scratch, batches, energy, &parts, err));
    if (parts.noise_energy == 0) return TLRS_OK;
    TLRS_TRY(compress_signal(pool, *draft, &parts.signal, matrix, err));
    TLRS_TRY(tlrs_batches_use(batches, source, err));
    TLRS_TRY(tlrs_batches_distance(batches, matrix, &distance, err));
    for (int64_t i = 0; i < stations; i++) parts.by_station[i] /= (float)parts.noise_energy;
    matrix->factors.unit = source.unit;
    matrix->factors.norm = sqrt(draft->energy);
    matrix->factors.error = sqrt(distance / energy);
    matrix->noise = (tlrs_noise){fmin(1, sqrt(parts.noise_energy / energy)), parts.by_station};
    return TLRS_OK;
}

static tlrs_status start_draft(tlrs_pool *pool, tlrs_draft *draft, tlrs_tile_source source,
                               tlrs_matrix *matrix, tlrs_error *err) {
    TLRS_TRY(use_slice(draft->batches, source, &draft->energy, err));
    draft->unit = draft->batches->source.unit;
    matrix->noise = (tlrs_noise){0};
    if (!draft->rule->denoise) return TLRS_OK;
    return denoise(pool, draft, matrix, err);
}

tlrs_status tlrs_compressor_try(tlrs_pool *pool, tlrs_compressor *compressor,
                                const tlrs_compression *rule, const tlrs_c32 *host_slice,
                                tlrs_matrix *matrix, tlrs_error *err) {
    tlrs_batches *batches = &compressor->batches;
    tlrs_draft draft = {
        .tiling = batches->tiling, .rule = rule, .steps = &tlrs_batched_steps, .batches = batches};
    const tlrs_tile_source source = {.resident = (const float *)compressor->resident,
                                     .host = host_slice};
    tlrs_device_attach(batches->algebra.device);
    TLRS_TRY(start_draft(pool, &draft, source, matrix, err));
    return matrix->noise.level > 0 ? TLRS_OK : tlrs_draft_compress(pool, &draft, matrix, err);
}

static tlrs_status make_host_batches(tlrs_pool *pool, const tlrs_tiling *tiling,
                                     tlrs_batches *batches, tlrs_error *err) {
    tlrs_device *cpu;
    TLRS_ALLOC(pool, cpu, 1, err);
    TLRS_TRY(tlrs_memory_check(tlrs_batches_bytes(tiling, 4 * (int64_t)tlrs_thread_count()), err));
    TLRS_TRY(tlrs_cpu_open(pool, cpu, err));
    return tlrs_batches_make(pool, cpu, tiling, INT64_MAX, batches, err);
}

static tlrs_status denoise_on_host(tlrs_pool *pool, tlrs_draft draft, const tlrs_c32 *slice,
                                   tlrs_matrix *matrix, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_batches batches;
    TLRS_TRY(make_host_batches(scratch, draft.tiling, &batches, err));
    draft.batches = &batches;
    return start_draft(pool, &draft, (tlrs_tile_source){.resident = (const float *)slice}, matrix,
                       err);
}

tlrs_status tlrs_matrix_compress(tlrs_pool *pool, const tlrs_tiling *tiling,
                                 const tlrs_compression *rule, tlrs_c32 *slice, tlrs_matrix *matrix,
                                 tlrs_error *err) {
    tlrs_draft draft = {.tiling = tiling, .rule = rule, .steps = &tlrs_host_steps};
    if (rule->denoise) {
        TLRS_TRY(denoise_on_host(pool, draft, slice, matrix, err));
        if (matrix->noise.level > 0) return TLRS_OK;
    }
    TLRS_TRY(tlrs_draft_take_slice(&draft, slice, err));
    draft.unit = tlrs_unit_for(draft.energy);
    return tlrs_draft_compress(pool, &draft, matrix, err);
}

tlrs_status tlrs_compressor_run(tlrs_pool *pool, tlrs_compressor *compressor,
                                const tlrs_tiling *tiling, const tlrs_compression *rule,
                                tlrs_c32 *slice, tlrs_matrix *matrix, tlrs_error *err) {
    if (compressor && tlrs_rule_suits_devices(rule)) {
        tlrs_batches *batches = &compressor->batches;
        tlrs_device_attach(batches->algebra.device);
        tlrs_batches_set_tiling(batches, tiling);
        if (compressor->resident)
            tlrs_device_transfer(batches->device, compressor->resident, slice, slice_bytes(tiling));
        TLRS_TRY(tlrs_compressor_try(pool, compressor, rule, slice, matrix, err));
        if (matrix->loss <= rule->tolerance) return TLRS_OK;
    }
    return tlrs_matrix_compress(pool, tiling, rule, slice, matrix, err);
}

tlrs_status tlrs_noise_exceeds(const tlrs_tiling *tiling, const tlrs_c32 *slice, double level,
                               bool *found, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_batches batches;
    tlrs_noise_levels levels;
    double energy, *by_strip;
    TLRS_TRY(make_host_batches(scratch, tiling, &batches, err));
    TLRS_TRY(
        use_slice(&batches, (tlrs_tile_source){.resident = (const float *)slice}, &energy, err));
    const double least = level * level * energy / (batches.source.unit * batches.source.unit);
    TLRS_TRY(tlrs_noise_levels_find(scratch, &batches, batches.source, least, &levels, err));
    TLRS_ALLOC(scratch, by_strip, batches.strip_count, err);
    *found = levels.noise_share > level * level && (tlrs_noise_by_strips(&levels, by_strip) > 0 ||
                                                    tlrs_noise_by_tiles(&levels, by_strip));
    return TLRS_OK;
}
