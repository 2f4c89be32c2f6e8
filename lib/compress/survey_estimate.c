/* Evenly spread columns of tiles have about their share of a slice's energy, and so of its error
 * budget. Their cores and the receivers' bases stand for all columns; the sources' bases serve the
 * whole slice, and count once. */
#include "compress/survey_estimate.h"

#include "core/parallel.h"

#include <math.h>
#include <stdio.h>

enum { FREQUENCIES = 5, LEAST_COLUMNS = 4, MOST_COLUMNS = 8 };
enum { SAMPLE_BYTES = 160 << 20, THREAD_BYTES = 6 << 20 };
static const double LARGEST_DRAFT = 1.25; /* of a dense slice */

typedef struct {
    const tlrs_survey_plan *plan;
    const tlrs_compression *rule;
    tlrs_tiling tiling[2];
    int64_t *receivers;
    tlrs_c32 *dense;
    double scale;          /* from the sample to a slice */
    double bytes, seconds; /* of the whole slices that were sampled */
} sample;

static tlrs_status pick_columns(tlrs_pool *pool, sample *work, tlrs_error *err) {
    const tlrs_tiling *whole = work->plan->header.tiling, *all = &whole[TLRS_RECEIVERS];
    const int64_t sources = whole[TLRS_SOURCES].station_count,
                  column_bytes = sources * tlrs_tile_size(all, 0) * (int64_t)sizeof(tlrs_c32);
    tlrs_tiling *some = &work->tiling[TLRS_RECEIVERS];
    work->tiling[TLRS_SOURCES] = whole[TLRS_SOURCES];
    some->tile_count = tlrs_min(tlrs_min(all->tile_count, MOST_COLUMNS),
                                tlrs_max(LEAST_COLUMNS, SAMPLE_BYTES / column_bytes));
    TLRS_ALLOC(pool, some->tile_start, some->tile_count + 1, err);
    TLRS_ALLOC(pool, some->station, all->station_count, err);
    TLRS_ALLOC(pool, work->receivers, all->station_count, err);
    for (int64_t i = 0; i < some->tile_count; i++) {
        const int64_t tile = tlrs_estimate_pick(i, some->tile_count, all->tile_count);
        for (int64_t at = all->tile_start[tile]; at < all->tile_start[tile + 1]; at++) {
            work->receivers[some->station_count] = all->station[at];
            some->station[some->station_count] = some->station_count;
            some->station_count++;
        }
        some->tile_start[i + 1] = some->station_count;
    }
    work->scale = (double)all->station_count / (double)some->station_count;
    TLRS_ALLOC(pool, work->dense, sources * some->station_count, err);
    return TLRS_OK;
}

static tlrs_status add_slice(tlrs_pool *scratch, sample *work, int64_t index, tlrs_error *err) {
    tlrs_matrix matrix;
    TLRS_TRY(tlrs_slice_reader_read_columns(
        work->plan->reader, work->plan->slices[index], work->receivers,
        work->tiling[TLRS_RECEIVERS].station_count, work->dense, err));
    const double start = tlrs_seconds();
    TLRS_TRY(tlrs_matrix_compress(scratch, work->tiling, work->rule, work->dense, &matrix, err));
    work->seconds += work->scale * (tlrs_seconds() - start);
    const tlrs_panel_start *end = &matrix.starts[tlrs_basis_panel(work->tiling, TLRS_RECEIVERS, 0)];
    int64_t once = end->scale * (int64_t)sizeof(float);
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++) once += end->value[p] * tlrs_value_bytes(p);
    work->bytes +=
        (double)once + work->scale * (double)(tlrs_factors_bytes(&matrix.factors) - once);
    return TLRS_OK;
}

/* What the sample took beside itself grows with the slice, except for the threads' scratch.
 * Denoising holds the signal as a second slice. */
static double peak_memory(const sample *work, double before) {
    const tlrs_survey *survey = &work->plan->header.survey;
    const double slice =
        sizeof(tlrs_c32) * (double)survey->sources.count * (double)survey->receivers.count;
    const double extra = fmax(0, (double)tlrs_peak_memory() - before - slice / work->scale),
                 scratch = fmin(extra, (double)THREAD_BYTES * tlrs_thread_count());
    return before + slice + extra +
           fmin((LARGEST_DRAFT + work->rule->denoise) * slice,
                (work->scale - 1) * (extra - scratch));
}

static tlrs_status run(tlrs_pool *pool, const tlrs_context *context, sample *work,
                       tlrs_error *err) {
    const tlrs_kernel_header *header = &work->plan->header;
    const int64_t count = header->survey.bin_count, sampled = tlrs_min(count, FREQUENCIES);
    const double before = (double)tlrs_resident_memory(), share = 1 / fmax(1, (double)sampled);
    tlrs_estimate *estimate = context->estimate;
    TLRS_TRY(pick_columns(pool, work, err));
    for (int64_t i = 0; i < sampled; i++) {
        tlrs_pool scratch = {0};
        TLRS_TRY(tlrs_pool_finish(
            &scratch, add_slice(&scratch, work, tlrs_estimate_pick(i, sampled, count), err)));
    }
    estimate->memory = peak_memory(work, before);
    estimate->output =
        share * work->bytes * (double)count +
        tlrs_estimate_header(header->survey.sources.count + header->survey.receivers.count);
    estimate->seconds = share * work->seconds * (double)tlrs_ceil_div(count, estimate->ranks);
    snprintf(estimate->basis, sizeof estimate->basis,
             "compressing %lld of %lld columns of tiles at %lld of %lld frequencies",
             (long long)work->tiling[TLRS_RECEIVERS].tile_count,
             (long long)header->tiling[TLRS_RECEIVERS].tile_count, (long long)sampled,
             (long long)count);
    if (context->memory_limit > 0 && estimate->memory > (double)context->memory_limit)
        tlrs_warn(context, "a rank needs about %.3g GB, which is more than {memory}; give it more",
                  1e-9 * estimate->memory);
    return TLRS_OK;
}

tlrs_status tlrs_survey_estimate(const tlrs_context *context, const tlrs_survey_plan *plan,
                                 const tlrs_compress_options *options, tlrs_error *err) {
    sample work = {.plan = plan, .rule = &options->rule};
    if (options->device == TLRS_DEVICE_CUDA)
        return TLRS_FAIL(err, TLRS_EUSAGE, "{dry-run} sizes jobs for the CPU; leave out {device}");
    tlrs_pool pool = {0};
    return tlrs_pool_finish(&pool, run(&pool, context, &work, err));
}
