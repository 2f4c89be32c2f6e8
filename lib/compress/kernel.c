#include "compress/kernel.h"

#include "compress/expand.h"
#include "compress/transpose.h"
#include "io/slices.h"

#include <math.h>
#include <stdlib.h>

static int64_t bin_of(const tlrs_kernel_slice *slice) {
    return slice->file->header.survey.bins[slice->index];
}

static int by_bin(const void *a, const void *b) {
    return (bin_of(a) > bin_of(b)) - (bin_of(a) < bin_of(b));
}

static bool same_set(const tlrs_kernel_header *a, const tlrs_kernel_header *b) {
    return a->set_id == b->set_id && a->part_count == b->part_count;
}

static tlrs_status check_set_of(const tlrs_kernel *kernel, const tlrs_kernel_file *file,
                                tlrs_error *err) {
    const tlrs_kernel_header *header = &file->header;
    for (int64_t part = 0; part < header->part_count; part++) {
        const tlrs_kernel_file *found = NULL, *stranger = NULL;
        for (const tlrs_kernel_file *other = kernel->files;
             other < kernel->files + kernel->file_count; other++) {
            if (other->header.part_index != part || other->header.part_count == 1) continue;
            if (!same_set(header, &other->header))
                stranger = other;
            else if (found)
                return TLRS_FAIL(err, TLRS_EDATA,
                                 "%s: repeats part %lld/%lld, which %s is too; give each part once",
                                 other->path, (long long)part, (long long)header->part_count,
                                 found->path);
            else
                found = other;
        }
        if (!found && stranger)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: is a part of another kernel than %s; compress all parts from the "
                             "same slices with the same options",
                             stranger->path, file->path);
        if (!found)
            return TLRS_FAIL(
                err, TLRS_EDATA,
                "%s: is one of %lld parts, and part %lld/%lld is missing; give all of them",
                file->path, (long long)header->part_count, (long long)part,
                (long long)header->part_count);
    }
    return TLRS_OK;
}

static tlrs_status check_same_data(const tlrs_kernel_file *file, const tlrs_kernel_file *other,
                                   tlrs_error *err) {
    const int64_t sum = file->header.data_checksum, other_sum = other->header.data_checksum;
    if (!same_set(&file->header, &other->header) || !sum || !other_sum || sum == other_sum)
        return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: is a part of another kernel than %s, since their data differ; after any "
                     "change to the slices, compress all parts again",
                     file->path, other->path);
}

static tlrs_status check_parts(const tlrs_kernel *kernel, tlrs_error *err) {
    for (int64_t i = 0; i < kernel->file_count; i++) {
        bool checked = kernel->files[i].header.part_count == 1;
        for (int64_t j = 0; j < i && !checked; j++)
            checked = same_set(&kernel->files[i].header, &kernel->files[j].header);
        if (!checked) TLRS_TRY(check_set_of(kernel, &kernel->files[i], err));
        for (int64_t j = 0; j < i; j++)
            TLRS_TRY(check_same_data(&kernel->files[i], &kernel->files[j], err));
    }
    return TLRS_OK;
}

/* Makes the file's tilings number the stations as `first` does. */
static tlrs_status align(tlrs_pool *scratch, const tlrs_kernel_file *first, tlrs_kernel_file *file,
                         tlrs_error *err) {
    const tlrs_survey *wanted = &first->header.survey, *given = &file->header.survey;
    tlrs_survey_map map;
    TLRS_TRY(tlrs_survey_match(scratch, wanted, first->path, given, file->path, &map, err));
    bool alike = wanted->sampling.nt == given->sampling.nt &&
                 first->header.dimensions == file->header.dimensions;
    for (int64_t r = 0; r < wanted->receivers.count; r++)
        alike = alike && fabs(given->receiver_weight[map.receivers[r]] -
                              wanted->receiver_weight[r]) <= 1e-3 * wanted->receiver_weight[r];
    if (!alike)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has another nt, other dimensions or other receiver weights than %s; "
                         "combine only frequencies of one survey",
                         file->path, first->path);
    for (int side = 0; side < 2; side++) {
        tlrs_tiling *tiling = &file->header.tiling[side];
        int64_t *renumbered;
        TLRS_ALLOC(scratch, renumbered, tiling->station_count, err);
        for (int64_t i = 0; i < tiling->station_count; i++)
            renumbered[(side == TLRS_SOURCES ? map.sources : map.receivers)[i]] = i;
        for (int64_t i = 0; i < tiling->station_count; i++)
            tiling->station[i] = renumbered[tiling->station[i]];
        if (!file->header.denoised) continue;
        double *noise = file->header.station_noise + side * given->sources.count, *moved;
        TLRS_ALLOC(scratch, moved, tiling->station_count, err);
        for (int64_t i = 0; i < tiling->station_count; i++) moved[renumbered[i]] = noise[i];
        for (int64_t i = 0; i < tiling->station_count; i++) noise[i] = moved[i];
    }
    return TLRS_OK;
}

static void add_to_totals(tlrs_kernel *kernel, const tlrs_kernel_slice *slice) {
    kernel->error = fmax(kernel->error, slice->error);
    kernel->norm = fmax(kernel->norm, slice->norm);
    kernel->stored_bytes += slice->stored_bytes;
    kernel->dense_bytes +=
        kernel->survey.sources.count * kernel->survey.receivers.count * (int64_t)sizeof(tlrs_c32);
}

tlrs_status tlrs_kernel_hold(tlrs_pool *pool, const char *name, const tlrs_survey *survey,
                             double tolerance, const tlrs_matrix *matrices, tlrs_kernel *kernel,
                             tlrs_error *err) {
    *kernel = (tlrs_kernel){
        .name = name, .survey = *survey, .tolerance = tolerance, .resident = matrices};
    TLRS_ALLOC(pool, kernel->slices, survey->bin_count, err);
    for (int64_t i = 0; i < survey->bin_count; i++) {
        const tlrs_factors *factors = &matrices[i].factors;
        kernel->slices[i] = (tlrs_kernel_slice){NULL, i, factors->norm, factors->error,
                                                tlrs_factors_bytes(factors)};
        add_to_totals(kernel, &kernel->slices[i]);
    }
    return TLRS_OK;
}

static tlrs_status list_slices(tlrs_pool *pool, tlrs_kernel *kernel, tlrs_error *err) {
    tlrs_survey *survey = &kernel->survey;
    survey->bin_count = 0;
    for (int64_t i = 0; i < kernel->file_count; i++)
        survey->bin_count += kernel->files[i].header.survey.bin_count;
    TLRS_ALLOC(pool, survey->bins, survey->bin_count, err);
    TLRS_ALLOC(pool, kernel->slices, survey->bin_count, err);
    tlrs_kernel_slice *next = kernel->slices;
    for (const tlrs_kernel_file *file = kernel->files; file < kernel->files + kernel->file_count;
         file++) {
        const tlrs_kernel_header *header = &file->header;
        kernel->tolerance = fmax(kernel->tolerance, header->tolerance);
        for (int64_t i = 0; i < header->survey.bin_count; i++)
            *next++ = (tlrs_kernel_slice){file, i, header->norm[i], header->error[i],
                                          header->stored_bytes[i]};
    }
    qsort(kernel->slices, (size_t)survey->bin_count, sizeof *kernel->slices, by_bin);
    for (int64_t i = 0; i < survey->bin_count; i++) {
        const tlrs_kernel_slice *slice = &kernel->slices[i];
        survey->bins[i] = bin_of(slice);
        if (i > 0 && survey->bins[i] == survey->bins[i - 1])
            return TLRS_FAIL(
                err, TLRS_EDATA, "%s: holds %.4g Hz, as %s does; give each frequency once",
                slice->file->path, tlrs_bin_frequency(&survey->sampling, survey->bins[i]),
                slice[-1].file->path);
        add_to_totals(kernel, slice);
    }
    return TLRS_OK;
}

/* The lowest frequency's file sets the stations' order, whatever order the files come in. */
static const tlrs_kernel_file *lowest_file(const tlrs_kernel *kernel) {
    const tlrs_kernel_file *lowest = kernel->files;
    for (const tlrs_kernel_file *file = kernel->files; file < kernel->files + kernel->file_count;
         file++) {
        const tlrs_survey *survey = &file->header.survey, *best = &lowest->header.survey;
        if (survey->bin_count > 0 && (best->bin_count == 0 || survey->bins[0] < best->bins[0]))
            lowest = file;
    }
    return lowest;
}

tlrs_status tlrs_kernel_open(tlrs_pool *pool, tlrs_names paths, bool lone_part, tlrs_kernel *kernel,
                             tlrs_error *err) {
    *kernel = (tlrs_kernel){.file_count = paths.count};
    TLRS_ALLOC(pool, kernel->files, paths.count, err);
    for (int64_t i = 0; i < paths.count; i++)
        TLRS_TRY(tlrs_kernel_file_open(pool, paths.items[i], &kernel->files[i], err));
    if (paths.count > 1 || !lone_part) TLRS_TRY(check_parts(kernel, err));
    const tlrs_kernel_file *first = lowest_file(kernel);
    kernel->name = first->path;
    kernel->survey = first->header.survey;
    kernel->dimensions = (int)first->header.dimensions;
    for (tlrs_kernel_file *file = kernel->files; file < kernel->files + paths.count; file++) {
        tlrs_pool scratch = {0};
        if (file != first) TLRS_TRY(tlrs_pool_finish(&scratch, align(&scratch, first, file, err)));
    }
    return list_slices(pool, kernel, err);
}

tlrs_status tlrs_kernel_fetch(tlrs_pool *pool, const tlrs_kernel *kernel, int64_t index,
                              tlrs_located_slice *located, tlrs_error *err) {
    if (kernel->transpose_of) kernel = kernel->transpose_of;
    const tlrs_kernel_slice *slice = &kernel->slices[index];
    return kernel->resident
               ? TLRS_OK
               : tlrs_kernel_file_locate(pool, slice->file, slice->index, located, err);
}

tlrs_status tlrs_kernel_accept(tlrs_pool *pool, const tlrs_kernel *kernel, int64_t index,
                               tlrs_located_slice *located, tlrs_matrix *matrix, tlrs_error *err) {
    const tlrs_kernel_slice *slice = &kernel->slices[index];
    if (kernel->transpose_of) {
        tlrs_matrix stored;
        TLRS_TRY(tlrs_kernel_accept(pool, kernel->transpose_of, index, located, &stored, err));
        return tlrs_matrix_transpose(pool, &stored, slice->file->header.tiling, matrix, err);
    }
    if (kernel->resident) {
        *matrix = kernel->resident[index];
        return TLRS_OK;
    }
    const tlrs_factors *factors = &located->factors;
    TLRS_TRY(tlrs_kernel_file_read_values(pool, slice->file, located, err));
    TLRS_TRY(tlrs_kernel_file_check(slice->file, slice->index, factors, err));
    const tlrs_status status =
        tlrs_matrix_adopt(pool, slice->file->header.tiling, factors, matrix, err);
    if (status != TLRS_EDATA) return status;
    return TLRS_FAIL(err, TLRS_EDATA, "%s: is damaged (%s); run tlr-compress again",
                     slice->file->path, err->text);
}

tlrs_status tlrs_kernel_load(tlrs_pool *pool, const tlrs_kernel *kernel, int64_t index,
                             tlrs_matrix *matrix, tlrs_error *err) {
    tlrs_located_slice located;
    TLRS_TRY(tlrs_kernel_fetch(pool, kernel, index, &located, err));
    return tlrs_kernel_accept(pool, kernel, index, &located, matrix, err);
}

tlrs_status tlrs_kernel_outline(tlrs_pool *pool, const tlrs_kernel *kernel, int64_t index,
                                tlrs_matrix *matrix, tlrs_error *err) {
    const tlrs_kernel_slice *slice = &kernel->slices[index];
    if (!kernel->resident && !kernel->transpose_of) {
        *matrix = (tlrs_matrix){.tiling = slice->file->header.tiling};
        TLRS_TRY(
            tlrs_kernel_file_read_panels(pool, slice->file, slice->index, &matrix->factors, err));
        if (matrix->factors.panel_count == tlrs_panel_total(matrix->tiling)) return TLRS_OK;
    }
    return tlrs_kernel_load(pool, kernel, index, matrix, err);
}

static tlrs_status expand_slice(tlrs_pool *scratch, const tlrs_kernel *kernel, int64_t index,
                                tlrs_c32 *slice, tlrs_error *err) {
    tlrs_matrix matrix;
    TLRS_TRY(tlrs_kernel_load(scratch, kernel, index, &matrix, err));
    return tlrs_matrix_expand(&matrix, slice, err);
}

static tlrs_status expand_all(tlrs_pool *pool, const tlrs_context *context,
                              const tlrs_kernel *kernel, const char *path, tlrs_error *err) {
    const tlrs_survey *survey = &kernel->survey;
    tlrs_slice_writer *writer;
    tlrs_c32 *slice;
    TLRS_TRY(tlrs_slice_writer_create(pool, context, path, survey, &writer, err));
    TLRS_ALLOC(pool, slice, survey->sources.count * survey->receivers.count, err);
    for (int64_t i = 0; i < survey->bin_count; i++) {
        tlrs_pool scratch = {0};
        tlrs_report(context, (tlrs_progress){"slices", (double)i, (double)survey->bin_count, -1});
        TLRS_TRY(tlrs_pool_finish(&scratch, expand_slice(&scratch, kernel, i, slice, err)));
        TLRS_TRY(
            tlrs_slice_writer_write(writer, i, (tlrs_span){0, survey->sources.count}, slice, err));
    }
    return tlrs_slice_writer_commit(writer, err);
}

tlrs_status tlrs_kernel_expand(const tlrs_context *context, const tlrs_kernel *kernel,
                               const char *path, tlrs_error *err) {
    tlrs_pool pool = {0};
    return tlrs_pool_finish(&pool, expand_all(&pool, context, kernel, path, err));
}
