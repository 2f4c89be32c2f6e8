/* The header and the slices are each described once, as a list of arrays that reading and
 * writing both walk. */
#include "io/hdf5/kernel_file.h"

#include "core/checksum.h"
#include "io/checks.h"
#include "io/hdf5/array.h"
#include "io/hdf5/axes.h"

#include <math.h>
#include <stdio.h>

enum { HEADER_ARRAYS = 13, HEADER_INTEGERS = 6, SLICE_ARRAYS = 5, NAME_LENGTH = 64 };

struct tlrs_kernel_storage {
    tlrs_h5 *h5;
    hid_t half;
};

/* [*rows + extra_rows][columns], or one axis if columns is 0. Arrays that share `rows` must agree.
 */
typedef struct {
    const char *name;
    hid_t type;
    void *values; /* the address of the pointer to them */
    int64_t *rows;
    int64_t columns, extra_rows;
} array;

typedef struct {
    const char *name;
    int64_t *value;
    int64_t least, most;
} integer;

typedef struct {
    integer integers[HEADER_INTEGERS];
    array arrays[HEADER_ARRAYS];
} header_layout;

typedef struct {
    array arrays[SLICE_ARRAYS];
} slice_layout;

static header_layout layout_of_header(tlrs_kernel_header *header) {
    tlrs_survey *survey = &header->survey;
    tlrs_tiling *sources = &header->tiling[TLRS_SOURCES],
                *receivers = &header->tiling[TLRS_RECEIVERS];
    const hid_t real = H5T_NATIVE_DOUBLE, whole = H5T_NATIVE_INT64;
    return (header_layout){
        {{"nfft", &survey->sampling.nfft, 1, TLRS_MOST_SAMPLES},
         {"nt", &survey->sampling.nt, 1, TLRS_MOST_SAMPLES},
         {"dimensions", &header->dimensions, 2, 3},
         {"part_index", &header->part_index, 0, INT32_MAX},
         {"part_count", &header->part_count, 1, INT32_MAX},
         {"set_id", &header->set_id, 0, UINT32_MAX}},
        {{"/source_xyz", real, &survey->sources.xyz, &survey->sources.count, 3, 0},
         {"/receiver_xyz", real, &survey->receivers.xyz, &survey->receivers.count, 3, 0},
         {"/receiver_weight", real, &survey->receiver_weight, &survey->receivers.count, 0, 0},
         {"/source_order", whole, &sources->station, &survey->sources.count, 0, 0},
         {"/receiver_order", whole, &receivers->station, &survey->receivers.count, 0, 0},
         {"/source_tile_start", whole, &sources->tile_start, &sources->tile_count, 0, 1},
         {"/receiver_tile_start", whole, &receivers->tile_start, &receivers->tile_count, 0, 1},
         {"/bin", whole, &survey->bins, &survey->bin_count, 0, 0},
         {"/unit", real, &header->unit, &survey->bin_count, 0, 0},
         {"/norm", real, &header->norm, &survey->bin_count, 0, 0},
         {"/error", real, &header->error, &survey->bin_count, 0, 0},
         {"/stored_bytes", whole, &header->stored_bytes, &survey->bin_count, 0, 0},
         {"/checksum", H5T_NATIVE_UINT32, &header->checksum, &survey->bin_count, 0, 0}}};
}

static slice_layout layout_of_slice(const tlrs_kernel_file *file, tlrs_factors *factors) {
    void **values = factors->values;
    int64_t *count = factors->value_count;
    return (slice_layout){
        {{"/panels", H5T_NATIVE_UINT16, &factors->panels, &factors->panel_count, 4, 0},
         {"/scales", H5T_NATIVE_FLOAT, &factors->scales, &factors->scale_count, 0, 0},
         {"/fp32", H5T_NATIVE_FLOAT, &values[TLRS_FP32], &count[TLRS_FP32], 2, 0},
         {"/fp16", file->storage->half, &values[TLRS_FP16], &count[TLRS_FP16], 2, 0},
         {"/int8", H5T_NATIVE_INT8, &values[TLRS_INT8], &count[TLRS_INT8], 2, 0}}};
}

static uint32_t checksum_of_header(const tlrs_kernel_header *header, const header_layout *layout) {
    const double numbers[] = {header->survey.sampling.dt, header->tolerance};
    uint32_t sum = tlrs_checksum(0, numbers, sizeof numbers);
    for (int i = 0; i < HEADER_INTEGERS; i++)
        sum = tlrs_checksum(sum, layout->integers[i].value, sizeof(int64_t));
    for (const array *item = layout->arrays; item < layout->arrays + HEADER_ARRAYS; item++)
        sum = tlrs_checksum(sum, *(void **)item->values,
                            (*item->rows + item->extra_rows) * tlrs_max(1, item->columns) *
                                (int64_t)H5Tget_size(item->type));
    return sum;
}

static tlrs_status read_arrays(tlrs_pool *pool, const tlrs_h5 *h5, const char *group,
                               const array *arrays, int count, tlrs_error *err) {
    for (const array *item = arrays; item < arrays + count; item++) *item->rows = -1;
    for (const array *item = arrays; item < arrays + count; item++) {
        char name[NAME_LENGTH];
        snprintf(name, sizeof name, "%s%s", group, item->name);
        int64_t shape[2] = {*item->rows, item->columns};
        TLRS_TRY(tlrs_h5_read(pool, h5, name, item->type, item->columns ? 2 : 1, shape,
                              item->values, err));
        *item->rows = shape[0] - item->extra_rows;
    }
    return TLRS_OK;
}

/* Values that are NULL are on the disk already, from an earlier run. */
static tlrs_status write_array(tlrs_pool *scratch, const tlrs_h5 *h5, const char *group,
                               const array *item, tlrs_error *err) {
    const int64_t shape[2] = {*item->rows + item->extra_rows, item->columns};
    const void *values = *(void **)item->values;
    char name[NAME_LENGTH];
    tlrs_h5_array dataset;
    snprintf(name, sizeof name, "%s%s", group, item->name);
    TLRS_TRY(tlrs_h5_array_create(scratch, h5, name, item->type, item->columns ? 2 : 1, shape,
                                  &dataset, err));
    if (*group) TLRS_TRY(tlrs_h5_array_keep(&dataset, err));
    return values && shape[0] > 0 ? tlrs_h5_array_write(&dataset, NULL, item->type, values, err)
                                  : TLRS_OK;
}

static tlrs_status write_arrays(const tlrs_h5 *h5, const char *group, const array *arrays,
                                int count, tlrs_error *err) {
    for (const array *item = arrays; item < arrays + count; item++) {
        tlrs_pool scratch = {0};
        TLRS_TRY(tlrs_pool_finish(&scratch, write_array(&scratch, h5, group, item, err)));
    }
    return TLRS_OK;
}

static tlrs_status attach(tlrs_pool *pool, tlrs_h5 *h5, tlrs_kernel_file *file, tlrs_error *err) {
    TLRS_ALLOC(pool, file->storage, 1, err);
    const hid_t half =
        tlrs_h5_own(pool, H5Tcopy(H5T_IEEE_F32LE)); /* IEEE binary16, as h5py has it */
    if (H5Tset_fields(half, 15, 10, 5, 0, 10) < 0 || H5Tset_size(half, 2) < 0 ||
        H5Tset_ebias(half, 15) < 0)
        return tlrs_h5_fail(h5, "the fp16 type", err);
    *file->storage = (struct tlrs_kernel_storage){h5, half};
    file->path = h5->path;
    return TLRS_OK;
}

static tlrs_status damaged(const tlrs_kernel_file *file, const char *part, tlrs_error *err) {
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
            return damaged(file, "its tiles do not cover the stations", err);
    }
    if (!is_sampled(header) || header->part_index >= header->part_count)
        return damaged(file, "its header contradicts itself", err);
    TLRS_TRY(tlrs_check_stations(&header->survey.sources, file->path, "/source_xyz", err));
    return tlrs_check_stations(&header->survey.receivers, file->path, "/receiver_xyz", err);
}

tlrs_status tlrs_kernel_file_open(tlrs_pool *pool, const char *path, tlrs_kernel_file *file,
                                  tlrs_error *err) {
    tlrs_h5 *h5;
    int64_t version, stored_sum;
    *file = (tlrs_kernel_file){0};
    TLRS_TRY(tlrs_h5_open(pool, path, &h5, err));
    TLRS_TRY(attach(pool, h5, file, err));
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
    const header_layout layout = layout_of_header(&file->header);
    TLRS_TRY(tlrs_h5_read_number(h5, "dt", &file->header.survey.sampling.dt, err));
    TLRS_TRY(tlrs_h5_read_number(h5, "tolerance", &file->header.tolerance, err));
    for (const integer *item = layout.integers; item < layout.integers + HEADER_INTEGERS; item++)
        TLRS_TRY(tlrs_h5_read_integer(h5, item->name, item->least, item->most, item->value, err));
    TLRS_TRY(read_arrays(pool, h5, "", layout.arrays, HEADER_ARRAYS, err));
    TLRS_TRY(tlrs_h5_read_integer(h5, "header_checksum", 0, UINT32_MAX, &stored_sum, err));
    if (stored_sum != checksum_of_header(&file->header, &layout))
        return damaged(file, "the header fails its checksum", err);
    return check_header(pool, file, err);
}

static void name_group(const tlrs_kernel_file *file, int64_t index, char group[NAME_LENGTH / 2]) {
    snprintf(group, NAME_LENGTH / 2, "/factors/%lld", (long long)file->header.survey.bins[index]);
}

tlrs_status tlrs_kernel_file_read(tlrs_pool *pool, const tlrs_kernel_file *file, int64_t index,
                                  tlrs_factors *factors, tlrs_error *err) {
    const tlrs_kernel_header *header = &file->header;
    *factors = (tlrs_factors){
        .unit = header->unit[index], .norm = header->norm[index], .error = header->error[index]};
    const slice_layout layout = layout_of_slice(file, factors);
    char group[NAME_LENGTH / 2];
    name_group(file, index, group);
    return read_arrays(pool, file->storage->h5, group, layout.arrays, SLICE_ARRAYS, err);
}

static uint32_t checksum_of_slice(const tlrs_factors *factors) {
    uint32_t sum =
        tlrs_checksum(0, factors->panels, factors->panel_count * (int64_t)sizeof *factors->panels);
    sum = tlrs_checksum(sum, factors->scales, factors->scale_count * (int64_t)sizeof(float));
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++)
        sum = tlrs_checksum(sum, factors->values[p], factors->value_count[p] * tlrs_value_bytes(p));
    return sum;
}

tlrs_status tlrs_kernel_file_check(const tlrs_kernel_file *file, int64_t index,
                                   const tlrs_factors *factors, tlrs_error *err) {
    const tlrs_kernel_header *header = &file->header;
    char text[NAME_LENGTH];
    if (checksum_of_slice(factors) == header->checksum[index]) return TLRS_OK;
    snprintf(text, sizeof text, "the slice at %.4g Hz fails its checksum",
             tlrs_bin_frequency(&header->survey.sampling, header->survey.bins[index]));
    return damaged(file, text, err);
}

/* All but the values. */
typedef struct {
    tlrs_factors factors;
    int64_t checksum;
} slice_note;

static tlrs_status add_slice(tlrs_kernel_file *file, slice_note note, tlrs_error *err) {
    const slice_layout layout = layout_of_slice(file, &note.factors);
    const int64_t index = file->written++;
    tlrs_kernel_header *header = &file->header;
    header->unit[index] = note.factors.unit;
    header->norm[index] = note.factors.norm;
    header->error[index] = note.factors.error;
    header->stored_bytes[index] = tlrs_factors_bytes(&note.factors);
    header->checksum[index] = (uint32_t)note.checksum;
    char group[NAME_LENGTH / 2];
    name_group(file, index, group);
    return write_arrays(file->storage->h5, group, layout.arrays, SLICE_ARRAYS, err);
}

tlrs_status tlrs_kernel_file_create(tlrs_pool *pool, const tlrs_context *context, const char *path,
                                    const tlrs_kernel_header *header, const char *order,
                                    const char *precision, tlrs_kernel_file *file,
                                    tlrs_error *err) {
    const int64_t count = header->survey.bin_count;
    tlrs_h5 *h5;
    double *frequency;
    *file = (tlrs_kernel_file){.header = *header};
    TLRS_ALLOC(pool, file->header.unit, count, err);
    TLRS_ALLOC(pool, file->header.norm, count, err);
    TLRS_ALLOC(pool, file->header.error, count, err);
    TLRS_ALLOC(pool, file->header.stored_bytes, count, err);
    TLRS_ALLOC(pool, file->header.checksum, count, err);
    TLRS_ALLOC(pool, frequency, count, err);
    for (int64_t i = 0; i < count; i++)
        frequency[i] = tlrs_bin_frequency(&header->survey.sampling, header->survey.bins[i]);
    TLRS_TRY(tlrs_h5_create(pool, context, path, &h5, err));
    TLRS_TRY(attach(pool, h5, file, err));
    TLRS_TRY(tlrs_h5_write_integer(h5, "tlr_format_version", TLRS_KERNEL_FORMAT_VERSION, err));
    TLRS_TRY(tlrs_h5_write_text(h5, "order", order, err));
    TLRS_TRY(tlrs_h5_write_text(h5, "precision", precision, err));
    TLRS_TRY(tlrs_h5_write(h5, "/frequency", H5T_NATIVE_DOUBLE, 1, &count, frequency, err));
    return tlrs_kernel_file_recall(file, err);
}

tlrs_status tlrs_kernel_file_recall(tlrs_kernel_file *file, tlrs_error *err) {
    for (slice_note note;
         file->written < file->header.survey.bin_count &&
         tlrs_checkpoint_recall(file->storage->h5->checkpoint, &note, sizeof note);)
        TLRS_TRY(add_slice(file, note, err));
    return TLRS_OK;
}

tlrs_status tlrs_kernel_file_append(tlrs_kernel_file *file, const tlrs_factors *factors,
                                    tlrs_error *err) {
    slice_note note = {.factors = *factors};
    const slice_layout layout = layout_of_slice(file, &note.factors);
    note.checksum = checksum_of_slice(factors);
    TLRS_TRY(add_slice(file, note, err));
    for (int i = 0; i < SLICE_ARRAYS; i++) *(void **)layout.arrays[i].values = NULL;
    return tlrs_checkpoint_save(file->storage->h5->checkpoint, &note, sizeof note, err);
}

tlrs_status tlrs_kernel_file_record(tlrs_kernel_file *file, const tlrs_parameter *parameters,
                                    tlrs_error *err) {
    return tlrs_h5_write_parameters(file->storage->h5, parameters, err);
}

tlrs_status tlrs_kernel_file_commit(tlrs_kernel_file *file, tlrs_error *err) {
    tlrs_h5 *h5 = file->storage->h5;
    const header_layout layout = layout_of_header(&file->header);
    TLRS_TRY(tlrs_h5_write_number(h5, "dt", file->header.survey.sampling.dt, err));
    TLRS_TRY(tlrs_h5_write_number(h5, "tolerance", file->header.tolerance, err));
    for (const integer *item = layout.integers; item < layout.integers + HEADER_INTEGERS; item++)
        TLRS_TRY(tlrs_h5_write_integer(h5, item->name, *item->value, err));
    TLRS_TRY(write_arrays(h5, "", layout.arrays, HEADER_ARRAYS, err));
    TLRS_TRY(tlrs_h5_write_integer(h5, "header_checksum",
                                   checksum_of_header(&file->header, &layout), err));
    return tlrs_h5_commit(h5, err);
}
