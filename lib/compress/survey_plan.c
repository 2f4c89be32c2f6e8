#include "compress/survey_plan.h"

#include "core/checksum.h"
#include "reorder/weights.h"

#include <math.h>

static tlrs_status select_band(tlrs_slice_reader *reader, const tlrs_compress_options *options,
                               tlrs_span *band, tlrs_error *err) {
    const tlrs_survey *survey = tlrs_slice_reader_survey(reader);
    const double step = tlrs_bin_frequency(&survey->sampling, 1), slack = 1e-4 * step;
    if (options->lowest_frequency > options->highest_frequency)
        return TLRS_FAIL(err, TLRS_EUSAGE, "{fmin} is above {fmax}; swap them");
    *band = (tlrs_span){0};
    for (int64_t i = 0; i < survey->bin_count; i++) {
        const double frequency = step * (double)survey->bins[i];
        if (frequency < options->lowest_frequency - slack)
            band->first++;
        else if (frequency <= options->highest_frequency + slack)
            band->count++;
    }
    if (band->count > 0) return TLRS_OK;
    return TLRS_FAIL(
        err, TLRS_EDATA,
        "%s: has no frequency between {fmin} and {fmax}; its slices run from %.4g to %.4g Hz",
        tlrs_slice_reader_path(reader, 0), step * (double)survey->bins[0],
        step * (double)survey->bins[survey->bin_count - 1]);
}

/* The set's number digests the options and a small sample of the data. It must stay as it is, so
 * that parts from different releases combine. The stricter test is tlrs_survey_checksum. */
static tlrs_status identify_set(tlrs_pool *scratch, tlrs_slice_reader *reader,
                                const tlrs_compress_options *options, tlrs_span band, int64_t *id,
                                tlrs_error *err) {
    enum { SAMPLES = 3 };
    const tlrs_survey *survey = tlrs_slice_reader_survey(reader);
    const double settings[] = {options->rule.tolerance, options->rule.precision,
                               options->rule.shared_bases, options->order, (double)options->tile};
    uint32_t sum = tlrs_checksum(0, settings, sizeof settings);
    sum = tlrs_checksum(sum, survey->bins + band.first, band.count * (int64_t)sizeof *survey->bins);
    tlrs_c32 *column;
    TLRS_ALLOC(scratch, column, survey->sources.count, err);
    for (int64_t i = 1; i <= SAMPLES && options->part_count > 1; i++) {
        const int64_t receiver = survey->receivers.count * i / (SAMPLES + 1);
        TLRS_TRY(tlrs_slice_reader_read_columns(reader, band.first + band.count * i / (SAMPLES + 1),
                                                &receiver, 1, column, err));
        sum = tlrs_checksum(sum, column, survey->sources.count * (int64_t)sizeof *column);
    }
    *id = sum;
    return TLRS_OK;
}

static tlrs_status weigh_receivers(tlrs_pool *pool, const tlrs_context *context, const char *path,
                                   tlrs_kernel_header *header, tlrs_error *err) {
    tlrs_survey *survey = &header->survey;
    int dimensions = (int)header->dimensions;
    if (dimensions == 0) TLRS_TRY(tlrs_stations_dimensions(&survey->receivers, &dimensions, err));
    header->dimensions = dimensions;
    if (survey->receiver_weight) return TLRS_OK;
    if (survey->receivers.count == 1)
        tlrs_warn(context,
                  "%s: a single receiver has no length or area, so its weight is 1; add "
                  "/receiver_weight to set it",
                  path);
    TLRS_ALLOC(pool, survey->receiver_weight, survey->receivers.count, err);
    const tlrs_status status =
        tlrs_stations_weights(&survey->receivers, dimensions, survey->receiver_weight, err);
    return status == TLRS_OK ? status : TLRS_FAIL(err, status, "%s: %s", path, err->text);
}

/* Tiles grow with the survey: a few of them along each side, and at most 256 stations. */
static int64_t choose_tile(const tlrs_survey *survey, int64_t dimensions) {
    const double stations = sqrt((double)survey->sources.count * (double)survey->receivers.count);
    if (dimensions == 2) return stations < 2048 ? 128 : 256;
    return stations < 1024 ? 128 : 256;
}

tlrs_status tlrs_survey_plan_make(tlrs_pool *pool, const tlrs_context *context,
                                  tlrs_slice_reader *reader, const tlrs_compress_options *options,
                                  tlrs_survey_plan *plan, tlrs_error *err) {
    const tlrs_survey *input = tlrs_slice_reader_survey(reader);
    *plan = (tlrs_survey_plan){.reader = reader,
                               .header = {.survey = *input,
                                          .dimensions = options->dimensions,
                                          .tolerance = options->rule.tolerance,
                                          .part_index = options->part_index,
                                          .part_count = options->part_count}};
    tlrs_kernel_header *header = &plan->header;
    tlrs_survey *survey = &header->survey;
    TLRS_TRY(select_band(reader, options, &plan->band, err));
    const tlrs_span band = plan->band;
    TLRS_TRY(identify_set(pool, reader, options, band, &header->set_id, err));
    TLRS_ALLOC(pool, survey->bins, band.count, err);
    TLRS_ALLOC(pool, plan->slices, band.count, err);
    survey->bin_count = 0;
    for (int64_t i = 0; i < band.count; i++) {
        if (tlrs_zigzag(i, options->part_count) != options->part_index) continue;
        plan->slices[survey->bin_count] = band.first + i;
        survey->bins[survey->bin_count++] = input->bins[band.first + i];
    }
    TLRS_TRY(weigh_receivers(pool, context, tlrs_slice_reader_path(reader, 0), header, err));
    const int64_t tile = options->tile ? options->tile : choose_tile(survey, header->dimensions);
    TLRS_TRY(tlrs_tiling_make(pool, &survey->sources, options->order, tile,
                              &header->tiling[TLRS_SOURCES], err));
    TLRS_TRY(tlrs_tiling_make(pool, &survey->receivers, options->order, tile,
                              &header->tiling[TLRS_RECEIVERS], err));
    tlrs_note(context, "%lld-D survey, %lld sources x %lld receivers, %lld slices, tiles of %lld",
              (long long)header->dimensions, (long long)survey->sources.count,
              (long long)survey->receivers.count, (long long)survey->bin_count, (long long)tile);
    return TLRS_OK;
}

tlrs_status tlrs_survey_plan_compress(tlrs_pool *pool, const tlrs_survey_plan *plan,
                                      const tlrs_compression *rule, int64_t index, tlrs_c32 *dense,
                                      tlrs_matrix *matrix, tlrs_error *err) {
    TLRS_TRY(tlrs_slice_reader_read(plan->reader, plan->slices[index], dense, err));
    tlrs_compression seeded = *rule;
    seeded.seed = tlrs_random_bits(rule->seed, (uint64_t)plan->header.survey.bins[index]);
    return tlrs_matrix_compress(pool, plan->header.tiling, &seeded, dense, matrix, err);
}
