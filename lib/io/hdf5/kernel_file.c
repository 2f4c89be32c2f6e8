#include "io/hdf5/kernel_file.h"

#include "io/checks.h"
#include "io/hdf5/axes.h"
#include "io/hdf5/kernel_format.h"

#include <math.h>
#include <stdio.h>

/* Every version that was ever written keeps its decoder. */
static const tlrs_kernel_decoder *const DECODERS[TLRS_KERNEL_FORMAT_VERSION + 1] = {
    [1] = &tlrs_kernel_decoder_1};

tlrs_status tlrs_kernel_file_refuse(const tlrs_kernel_file *file, const char *part,
                                    tlrs_error *err) {
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: is damaged (%s); copy it again or run tlr-compress again", file->path,
                     part);
}

static bool is_tiling(const tlrs_tiling *tiling, bool *seen) {
    if (tiling->tile_count < 1 || tiling->tile_start[0] != 0 ||
        tiling->tile_start[tiling->tile_count] != tiling->station_count)
        return false;
    for (int64_t tile = 0; tile < tiling->tile_count; tile++) {
        const int64_t start = tiling->tile_start[tile], end = tiling->tile_start[tile + 1];
        if (end <= start || end > start + TLRS_LARGEST_TILE) return false;
    }
    for (int64_t i = 0; i < tiling->station_count; i++) {
        const int64_t station = tiling->station[i];
        if (station < 0 || station >= tiling->station_count || seen[station]) return false;
        seen[station] = true;
    }
    return true;
}

static bool is_sampled(const tlrs_kernel_header *header) {
    const tlrs_survey *survey = &header->survey;
    for (int64_t i = 0; i < survey->bin_count; i++)
        if (survey->bins[i] <= (i ? survey->bins[i - 1] : -1) ||
            survey->bins[i] > survey->sampling.nfft / 2 ||
            !isfinite(header->unit[i] + header->norm[i] + header->error[i]) ||
            header->norm[i] < 0 || header->stored_bytes[i] < 0 ||
            (double)header->stored_bytes[i] > TLRS_MOST_ELEMENTS)
            return false;
    for (int64_t r = 0; r < survey->receivers.count; r++)
        if (!isfinite(survey->receiver_weight[r]) || survey->receiver_weight[r] < 0) return false;
    return survey->sampling.dt > 0 && survey->sampling.nt <= survey->sampling.nfft;
}

static tlrs_status check_header(tlrs_pool *pool, tlrs_kernel_file *file, tlrs_error *err) {
    tlrs_kernel_header *header = &file->header;
    header->tiling[TLRS_SOURCES].station_count = header->survey.sources.count;
    header->tiling[TLRS_RECEIVERS].station_count = header->survey.receivers.count;
    for (int side = 0; side < 2; side++) {
        bool *seen;
        TLRS_ALLOC(pool, seen, header->tiling[side].station_count, err);
        if (!is_tiling(&header->tiling[side], seen))
            return tlrs_kernel_file_refuse(file, "its tiles do not cover the stations", err);
    }
    if (!is_sampled(header) || header->part_index >= header->part_count)
        return tlrs_kernel_file_refuse(file, "its header contradicts itself", err);
    TLRS_TRY(tlrs_check_stations(&header->survey.sources, file->path, "/source_xyz", err));
    return tlrs_check_stations(&header->survey.receivers, file->path, "/receiver_xyz", err);
}

tlrs_status tlrs_kernel_file_open(tlrs_pool *pool, const char *path, tlrs_kernel_file *file,
                                  tlrs_error *err) {
    tlrs_h5 *h5;
    int64_t version;
    TLRS_TRY(tlrs_h5_open(pool, path, &h5, err));
    *file = (tlrs_kernel_file){.path = h5->path, .h5 = h5};
    if (!tlrs_h5_has_attribute(h5, "tlr_format_version"))
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: is not a compressed kernel, or is damaged; make one with tlr-compress", path);
    TLRS_TRY(tlrs_h5_read_integer(h5, "tlr_format_version", 1, INT32_MAX, &version, err));
    if (version > TLRS_KERNEL_FORMAT_VERSION)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: has format version %lld, but this release reads up to %d; install a newer tlrseis",
            path, (long long)version, TLRS_KERNEL_FORMAT_VERSION);
    file->decoder = DECODERS[version];
    TLRS_TRY(file->decoder->read_header(pool, file, err));
    if (tlrs_h5_has_attribute(file->h5, "data_checksum"))
        TLRS_TRY(tlrs_h5_read_integer(file->h5, "data_checksum", 0, INT64_MAX,
                                      &file->header.data_checksum, err));
    return check_header(pool, file, err);
}

tlrs_status tlrs_kernel_file_read(tlrs_pool *pool, const tlrs_kernel_file *file, int64_t index,
                                  tlrs_factors *factors, tlrs_error *err) {
    const tlrs_kernel_header *header = &file->header;
    *factors = (tlrs_factors){
        .unit = header->unit[index], .norm = header->norm[index], .error = header->error[index]};
    return file->decoder->read_slice(pool, file, header->survey.bins[index], false, factors, err);
}

tlrs_status tlrs_kernel_file_read_panels(tlrs_pool *pool, const tlrs_kernel_file *file,
                                         int64_t index, tlrs_factors *factors, tlrs_error *err) {
    *factors = (tlrs_factors){0};
    return file->decoder->read_slice(pool, file, file->header.survey.bins[index], true, factors,
                                     err);
}

tlrs_status tlrs_kernel_file_check(const tlrs_kernel_file *file, int64_t index,
                                   const tlrs_factors *factors, tlrs_error *err) {
    const tlrs_kernel_header *header = &file->header;
    char text[64];
    if (file->decoder->checksum(factors) == header->checksum[index]) return TLRS_OK;
    snprintf(text, sizeof text, "the slice at %.4g Hz fails its checksum",
             tlrs_bin_frequency(&header->survey.sampling, header->survey.bins[index]));
    return tlrs_kernel_file_refuse(file, text, err);
}

/* What a checkpoint keeps of a slice: all but its arrays, which are in the file already. */
typedef struct {
    tlrs_factors factors;
    int64_t checksum;
} slice_note;

static tlrs_status add_slice(tlrs_kernel_file *file, slice_note note, tlrs_error *err) {
    const int64_t index = file->written++;
    tlrs_kernel_header *header = &file->header;
    header->unit[index] = note.factors.unit;
    header->norm[index] = note.factors.norm;
    header->error[index] = note.factors.error;
    header->checksum[index] = (uint32_t)note.checksum;
    return tlrs_kernel_encode_slice(file, index, note.factors, err);
}

tlrs_status tlrs_kernel_file_create(tlrs_pool *pool, const tlrs_context *context, const char *path,
                                    const tlrs_kernel_header *header, const char *order,
                                    const char *precision, tlrs_kernel_file *file,
                                    tlrs_error *err) {
    const int64_t count = header->survey.bin_count;
    tlrs_h5 *h5;
    double *frequency;
    *file = (tlrs_kernel_file){.header = *header, .decoder = DECODERS[TLRS_KERNEL_FORMAT_VERSION]};
    TLRS_ALLOC(pool, file->header.unit, count, err);
    TLRS_ALLOC(pool, file->header.norm, count, err);
    TLRS_ALLOC(pool, file->header.error, count, err);
    TLRS_ALLOC(pool, file->header.stored_bytes, count, err);
    TLRS_ALLOC(pool, file->header.checksum, count, err);
    TLRS_ALLOC(pool, frequency, count, err);
    for (int64_t i = 0; i < count; i++)
        frequency[i] = tlrs_bin_frequency(&header->survey.sampling, header->survey.bins[i]);
    TLRS_TRY(tlrs_h5_create(pool, context, path, &h5, err));
    file->path = h5->path;
    file->h5 = h5;
    TLRS_TRY(tlrs_h5_write_integer(h5, "tlr_format_version", TLRS_KERNEL_FORMAT_VERSION, err));
    TLRS_TRY(tlrs_h5_write_text(h5, "order", order, err));
    TLRS_TRY(tlrs_h5_write_text(h5, "precision", precision, err));
    TLRS_TRY(tlrs_h5_write(h5, "/frequency", H5T_NATIVE_DOUBLE, 1, &count, frequency, err));
    return tlrs_kernel_file_recall(file, err);
}

tlrs_status tlrs_kernel_file_recall(tlrs_kernel_file *file, tlrs_error *err) {
    for (slice_note note; file->written < file->header.survey.bin_count &&
                          tlrs_checkpoint_has_note(file->h5->checkpoint, sizeof note) &&
                          tlrs_checkpoint_recall(file->h5->checkpoint, &note, sizeof note);)
        TLRS_TRY(add_slice(file, note, err));
    return TLRS_OK;
}

tlrs_status tlrs_kernel_file_append(tlrs_kernel_file *file, const tlrs_factors *factors,
                                    tlrs_error *err) {
    slice_note note = {*factors, file->decoder->checksum(factors)};
    TLRS_TRY(add_slice(file, note, err));
    note.factors.panels = NULL;
    note.factors.scales = NULL;
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++) note.factors.values[p] = NULL;
    return tlrs_checkpoint_save(file->h5->checkpoint, &note, sizeof note, err);
}

tlrs_status tlrs_kernel_file_record(tlrs_kernel_file *file, const tlrs_parameter *parameters,
                                    tlrs_error *err) {
    return tlrs_h5_write_parameters(file->h5, parameters, err);
}

tlrs_status tlrs_kernel_file_commit(tlrs_kernel_file *file, tlrs_error *err) {
    TLRS_TRY(tlrs_kernel_encode_header(file, err));
    if (file->header.data_checksum)
        TLRS_TRY(tlrs_h5_write_integer(file->h5, "data_checksum", file->header.data_checksum, err));
    return tlrs_h5_commit(file->h5, err);
}
