#include "io/hdf5/kernel_file.h"

#include "core/parallel.h"
#include "io/checks.h"
#include "io/hdf5/axes.h"
#include "io/hdf5/kernel_format.h"
#include "io/plain_file.h"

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

tlrs_status tlrs_kernel_file_locate(tlrs_pool *pool, const tlrs_kernel_file *file, int64_t index,
                                    tlrs_located_slice *slice, tlrs_error *err) {
    const tlrs_kernel_header *header = &file->header;
    *slice = (tlrs_located_slice){.factors = {.unit = header->unit[index],
                                              .norm = header->norm[index],
                                              .error = header->error[index]},
                                  .descriptor = tlrs_h5_descriptor(file->h5)};
    return file->decoder->read_slice(pool, file, header->survey.bins[index], false, slice, err);
}

typedef struct {
    tlrs_plain_file file;
    tlrs_span bytes;
    char *values;
} reading;

enum { PIECE_BYTES = 1 << 20 };

static tlrs_status read_piece(void *state, int64_t piece, int thread, tlrs_error *err) {
    (void)thread;
    const reading *work = state;
    const int64_t first = piece * PIECE_BYTES;
    return tlrs_plain_file_read(&work->file, work->bytes.first + first,
                                tlrs_min(PIECE_BYTES, work->bytes.count - first),
                                work->values + first, err);
}

tlrs_status tlrs_kernel_file_read_values(tlrs_pool *pool, const tlrs_kernel_file *file,
                                         tlrs_located_slice *slice, tlrs_error *err) {
    tlrs_factors *factors = &slice->factors;
    for (int type = 0; type < TLRS_PRECISION_COUNT; type++) {
        if (factors->values[type]) continue;
        reading work = {
            {slice->descriptor, INT64_MAX, file->path},
            .bytes = {slice->offset[type], factors->value_count[type] * tlrs_value_bytes(type)}};
        TLRS_RESERVE(pool, work.values, work.bytes.count, err);
        TLRS_TRY(tlrs_parallel_for(tlrs_ceil_div(work.bytes.count, PIECE_BYTES), read_piece, &work,
                                   err));
        factors->values[type] = work.values;
    }
    return TLRS_OK;
}

tlrs_status tlrs_kernel_file_read_panels(tlrs_pool *pool, const tlrs_kernel_file *file,
                                         int64_t index, tlrs_factors *factors, tlrs_error *err) {
    tlrs_located_slice slice = {0};
    TLRS_TRY(
        file->decoder->read_slice(pool, file, file->header.survey.bins[index], true, &slice, err));
    *factors = slice.factors;
    return TLRS_OK;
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
typedef struct tlrs_slice_note {
    tlrs_factors factors;
    int64_t checksum;
    double noise; /* Only a denoised kernel keeps this and the stations' shares of it. */
    float shares[];
} slice_note;

static int64_t noise_stations(const tlrs_kernel_header *header) {
    return header->denoised ? header->survey.sources.count + header->survey.receivers.count : 0;
}

static int64_t note_bytes(const tlrs_kernel_header *header) {
    return header->denoised
               ? (int64_t)sizeof(slice_note) + noise_stations(header) * (int64_t)sizeof(float)
               : (int64_t)offsetof(slice_note, noise);
}

static tlrs_status add_slice(tlrs_kernel_file *file, tlrs_error *err) {
    const int64_t index = file->written++;
    const slice_note *note = file->note;
    tlrs_kernel_header *header = &file->header;
    header->unit[index] = note->factors.unit;
    header->norm[index] = note->factors.norm;
    header->error[index] = note->factors.error;
    header->checksum[index] = (uint32_t)note->checksum;
    header->noise[index] = note->noise;
    for (int64_t i = 0; i < noise_stations(header); i++)
        header->station_noise[i] += note->shares[i] * pow(note->noise * note->factors.norm, 2);
    return tlrs_kernel_encode_slice(file, index, note->factors, err);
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
    TLRS_ALLOC(pool, file->header.noise, count, err);
    TLRS_ALLOC(pool, file->header.station_noise, noise_stations(header), err);
    TLRS_ALLOC(pool, file->note, 1 + note_bytes(header) / (int64_t)sizeof(slice_note), err);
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
    const int64_t bytes = note_bytes(&file->header);
    while (file->written < file->header.survey.bin_count &&
           tlrs_checkpoint_has_note(file->h5->checkpoint, bytes) &&
           tlrs_checkpoint_recall(file->h5->checkpoint, file->note, bytes))
        TLRS_TRY(add_slice(file, err));
    return TLRS_OK;
}

tlrs_status tlrs_kernel_file_append_denoised(tlrs_kernel_file *file, const tlrs_factors *factors,
                                             tlrs_noise noise, tlrs_error *err) {
    slice_note *note = file->note;
    note->factors = *factors;
    note->checksum = file->decoder->checksum(factors);
    note->noise = noise.level;
    for (int64_t i = 0; i < noise_stations(&file->header); i++)
        note->shares[i] = noise.shares ? noise.shares[i] : 0;
    TLRS_TRY(add_slice(file, err));
    note->factors.panels = NULL;
    note->factors.scales = NULL;
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++) note->factors.values[p] = NULL;
    return tlrs_checkpoint_save(file->h5->checkpoint, note, note_bytes(&file->header), err);
}

tlrs_status tlrs_kernel_file_append(tlrs_kernel_file *file, const tlrs_factors *factors,
                                    tlrs_error *err) {
    return tlrs_kernel_file_append_denoised(file, factors, (tlrs_noise){0}, err);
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
