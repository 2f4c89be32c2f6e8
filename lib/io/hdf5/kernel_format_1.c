/* Version 1 of the .tlr format, as docs/kernel-format.md specifies it. The header and the slices
 * are each described once, as a list of arrays that reading and writing both walk. */
#include "core/checksum.h"
#include "io/hdf5/kernel_format.h"

#include <stdio.h>

enum {
    HEADER_ARRAYS = 13,
    HEADER_INTEGERS = 6,
    NOISE_ARRAYS = 2,
    SLICE_ARRAYS = 5,
    NAME_LENGTH = 64
};

/* A row of /panels holds a kind's number, and then the vectors in each of these storage types. */
enum { KIND_COUNT = 3, TYPE_COUNT = 3 };
static const tlrs_panel_kind KINDS[KIND_COUNT] = {TLRS_PANEL_ABSENT, TLRS_PANEL_VECTORS,
                                                  TLRS_PANEL_DENSE};
static const tlrs_precision TYPES[TYPE_COUNT] = {TLRS_FP32, TLRS_FP16, TLRS_INT8};
typedef uint16_t panel_row[1 + TYPE_COUNT];

/* The shape is [*rows + extra_rows][columns], with one axis if columns is 0. Arrays that share
 * `rows` must agree in it. */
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
    char group[NAME_LENGTH / 2];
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

/* `rows` stands for the factors' panels. */
static slice_layout layout_of_slice(tlrs_pool *pool, int64_t bin, tlrs_factors *factors,
                                    panel_row **rows) {
    void **values = factors->values;
    int64_t *count = factors->value_count;
    const hid_t fp16 = tlrs_h5_own(pool, H5Tcopy(H5T_IEEE_F32LE)); /* binary16, as h5py has it */
    H5Tset_fields(fp16, 15, 10, 5, 0, 10);
    H5Tset_size(fp16, 2);
    H5Tset_ebias(fp16, 15);
    slice_layout layout = {
        .arrays = {{"/panels", H5T_NATIVE_UINT16, rows, &factors->panel_count, 1 + TYPE_COUNT, 0},
                   {"/scales", H5T_NATIVE_FLOAT, &factors->scales, &factors->scale_count, 0, 0},
                   {"/fp32", H5T_NATIVE_FLOAT, &values[TLRS_FP32], &count[TLRS_FP32], 2, 0},
                   {"/fp16", fp16, &values[TLRS_FP16], &count[TLRS_FP16], 2, 0},
                   {"/int8", H5T_NATIVE_INT8, &values[TLRS_INT8], &count[TLRS_INT8], 2, 0}}};
    snprintf(layout.group, sizeof layout.group, "/factors/%lld", (long long)bin);
    return layout;
}

static int64_t bytes_of(const array *item) {
    return (*item->rows + item->extra_rows) * tlrs_max(1, item->columns) *
           (int64_t)H5Tget_size(item->type);
}

static void encode_panels(const tlrs_panel *panels, int64_t count, panel_row *rows) {
    for (int64_t i = 0; i < count; i++) {
        for (int kind = 0; kind < KIND_COUNT; kind++)
            if (KINDS[kind] == panels[i].kind) rows[i][0] = (uint16_t)kind;
        for (int type = 0; type < TYPE_COUNT; type++)
            rows[i][1 + type] = panels[i].count[TYPES[type]];
    }
}

static uint32_t checksum_of_header(const tlrs_kernel_header *header, const header_layout *layout) {
    const double numbers[] = {header->survey.sampling.dt, header->tolerance};
    uint32_t sum = tlrs_checksum(0, numbers, sizeof numbers);
    for (int i = 0; i < HEADER_INTEGERS; i++)
        sum = tlrs_checksum(sum, layout->integers[i].value, sizeof(int64_t));
    for (const array *item = layout->arrays; item < layout->arrays + HEADER_ARRAYS; item++)
        sum = tlrs_checksum(sum, *(void **)item->values, bytes_of(item));
    return sum;
}

static uint32_t checksum_of_slice(const tlrs_factors *factors) {
    enum { BLOCK = 1024 };
    panel_row rows[BLOCK];
    uint32_t sum = 0;
    for (int64_t done = 0; done < factors->panel_count; done += BLOCK) {
        const int64_t count = tlrs_min(BLOCK, factors->panel_count - done);
        encode_panels(factors->panels + done, count, rows);
        sum = tlrs_checksum(sum, rows, count * (int64_t)sizeof *rows);
    }
    sum = tlrs_checksum(sum, factors->scales, factors->scale_count * (int64_t)sizeof(float));
    for (const tlrs_precision *type = TYPES; type < TYPES + TYPE_COUNT; type++)
        sum = tlrs_checksum(sum, factors->values[*type],
                            factors->value_count[*type] * tlrs_value_bytes(*type));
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

/* Only a denoised kernel has these arrays. They have a checksum of their own, so that readers
 * which do not know them still accept the header. */
typedef struct {
    array arrays[NOISE_ARRAYS];
} noise_layout;

static noise_layout layout_of_noise(tlrs_kernel_header *header, int64_t rows[NOISE_ARRAYS]) {
    rows[0] = header->survey.bin_count;
    rows[1] = header->survey.sources.count + header->survey.receivers.count;
    return (noise_layout){
        {{"/noise", H5T_NATIVE_DOUBLE, &header->noise, &rows[0], 0, 0},
         {"/station_noise", H5T_NATIVE_DOUBLE, &header->station_noise, &rows[1], 0, 0}}};
}

static uint32_t checksum_of_noise(const noise_layout *layout) {
    uint32_t sum = 0;
    for (const array *item = layout->arrays; item < layout->arrays + NOISE_ARRAYS; item++)
        sum = tlrs_checksum(sum, *(void **)item->values, bytes_of(item));
    return sum;
}

static tlrs_status read_noise(tlrs_pool *pool, tlrs_kernel_file *file, tlrs_error *err) {
    int64_t rows[NOISE_ARRAYS], stored_sum;
    const noise_layout layout = layout_of_noise(&file->header, rows);
    file->header.denoised = tlrs_h5_has_attribute(file->h5, "noise_checksum");
    if (!file->header.denoised) return TLRS_OK;
    for (const array *item = layout.arrays; item < layout.arrays + NOISE_ARRAYS; item++)
        TLRS_TRY(
            tlrs_h5_read(pool, file->h5, item->name, item->type, 1, item->rows, item->values, err));
    TLRS_TRY(tlrs_h5_read_integer(file->h5, "noise_checksum", 0, UINT32_MAX, &stored_sum, err));
    if (stored_sum != checksum_of_noise(&layout))
        return tlrs_kernel_file_refuse(file, "its record of the noise fails its checksum", err);
    return TLRS_OK;
}

static tlrs_status read_header(tlrs_pool *pool, tlrs_kernel_file *file, tlrs_error *err) {
    const tlrs_h5 *h5 = file->h5;
    int64_t stored_sum;
    const header_layout layout = layout_of_header(&file->header);
    TLRS_TRY(tlrs_h5_read_number(h5, "dt", &file->header.survey.sampling.dt, err));
    TLRS_TRY(tlrs_h5_read_number(h5, "tolerance", &file->header.tolerance, err));
    for (const integer *item = layout.integers; item < layout.integers + HEADER_INTEGERS; item++)
        TLRS_TRY(tlrs_h5_read_integer(h5, item->name, item->least, item->most, item->value, err));
    TLRS_TRY(read_arrays(pool, h5, "", layout.arrays, HEADER_ARRAYS, err));
    TLRS_TRY(tlrs_h5_read_integer(h5, "header_checksum", 0, UINT32_MAX, &stored_sum, err));
    if (stored_sum != checksum_of_header(&file->header, &layout))
        return tlrs_kernel_file_refuse(file, "the header fails its checksum", err);
    return read_noise(pool, file, err);
}

/* Values that lie in one piece, as they do unless the file was repacked, are left for later. */
static tlrs_status locate_values(tlrs_pool *pool, const tlrs_h5 *h5, const char *group,
                                 const array *item, bool can_wait, int64_t *offset,
                                 tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    char name[NAME_LENGTH];
    tlrs_h5_array dataset;
    int64_t shape[2] = {-1, item->columns};
    snprintf(name, sizeof name, "%s%s", group, item->name);
    TLRS_TRY(tlrs_h5_array_open(scratch, h5, name, &dataset, err));
    TLRS_TRY(tlrs_h5_array_expect(&dataset, 2, shape, err));
    *item->rows = shape[0];
    *offset = tlrs_h5_array_offset(&dataset);
    if (shape[0] == 0 || (can_wait && *offset >= 0 && H5Tequal(dataset.type, item->type) > 0))
        return TLRS_OK;
    return read_arrays(pool, h5, group, item, 1, err);
}

static tlrs_status read_slice(tlrs_pool *pool, const tlrs_kernel_file *file, int64_t bin,
                              bool only_panels, tlrs_located_slice *slice, tlrs_error *err) {
    /* The fp16 type stays out of the caller's pool, which a thread that must not call HDF5 may
     * release. */
    TLRS_SCRATCH(scratch);
    enum { FIRST_VALUES = SLICE_ARRAYS - TYPE_COUNT };
    tlrs_factors *factors = &slice->factors;
    panel_row *rows;
    const slice_layout layout = layout_of_slice(scratch, bin, factors, &rows);
    TLRS_TRY(read_arrays(pool, file->h5, layout.group, layout.arrays,
                         only_panels ? 1 : FIRST_VALUES, err));
    for (int type = 0; !only_panels && type < TYPE_COUNT; type++)
        TLRS_TRY(locate_values(pool, file->h5, layout.group, &layout.arrays[FIRST_VALUES + type],
                               slice->descriptor >= 0, &slice->offset[TYPES[type]], err));
    TLRS_ALLOC(pool, factors->panels, factors->panel_count, err);
    for (int64_t i = 0; i < factors->panel_count; i++) {
        if (rows[i][0] >= KIND_COUNT)
            return tlrs_kernel_file_refuse(file, "a panel is of no known kind", err);
        factors->panels[i].kind = (uint16_t)KINDS[rows[i][0]];
        for (int type = 0; type < TYPE_COUNT; type++)
            factors->panels[i].count[TYPES[type]] = rows[i][1 + type];
    }
    return TLRS_OK;
}

const tlrs_kernel_decoder tlrs_kernel_decoder_1 = {read_header, read_slice, checksum_of_slice};

_Static_assert((int)TYPE_COUNT == (int)TLRS_PRECISION_COUNT,
               "a new storage type needs a new format version");

static tlrs_status write_arrays(const tlrs_h5 *h5, const char *group, const array *arrays,
                                int count, tlrs_error *err) {
    for (const array *item = arrays; item < arrays + count; item++) {
        TLRS_SCRATCH(scratch);
        const int64_t shape[2] = {*item->rows + item->extra_rows, item->columns};
        const void *values = *(void **)item->values;
        char name[NAME_LENGTH];
        tlrs_h5_array dataset;
        snprintf(name, sizeof name, "%s%s", group, item->name);
        TLRS_TRY(tlrs_h5_array_create(scratch, h5, name, item->type, item->columns ? 2 : 1, shape,
                                      &dataset, err));
        if (*group) TLRS_TRY(tlrs_h5_array_keep(&dataset, err));
        if (values && shape[0] > 0)
            TLRS_TRY(tlrs_h5_array_write(&dataset, NULL, item->type, values, err));
    }
    return TLRS_OK;
}

tlrs_status tlrs_kernel_encode_slice(tlrs_kernel_file *file, int64_t index, tlrs_factors factors,
                                     tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    panel_row *rows = NULL;
    const slice_layout layout =
        layout_of_slice(scratch, file->header.survey.bins[index], &factors, &rows);
    if (factors.panels) {
        TLRS_ALLOC(scratch, rows, factors.panel_count, err);
        encode_panels(factors.panels, factors.panel_count, rows);
    }
    for (int i = 0; i < SLICE_ARRAYS; i++)
        file->header.stored_bytes[index] += bytes_of(&layout.arrays[i]);
    return write_arrays(file->h5, layout.group, layout.arrays, SLICE_ARRAYS, err);
}

tlrs_status tlrs_kernel_encode_header(tlrs_kernel_file *file, tlrs_error *err) {
    const tlrs_h5 *h5 = file->h5;
    const header_layout layout = layout_of_header(&file->header);
    TLRS_TRY(tlrs_h5_write_number(h5, "dt", file->header.survey.sampling.dt, err));
    TLRS_TRY(tlrs_h5_write_number(h5, "tolerance", file->header.tolerance, err));
    for (const integer *item = layout.integers; item < layout.integers + HEADER_INTEGERS; item++)
        TLRS_TRY(tlrs_h5_write_integer(h5, item->name, *item->value, err));
    TLRS_TRY(write_arrays(h5, "", layout.arrays, HEADER_ARRAYS, err));
    if (file->header.denoised) {
        int64_t rows[NOISE_ARRAYS];
        const noise_layout noise = layout_of_noise(&file->header, rows);
        TLRS_TRY(write_arrays(h5, "", noise.arrays, NOISE_ARRAYS, err));
        TLRS_TRY(tlrs_h5_write_integer(h5, "noise_checksum", checksum_of_noise(&noise), err));
    }
    return tlrs_h5_write_integer(h5, "header_checksum", checksum_of_header(&file->header, &layout),
                                 err);
}
