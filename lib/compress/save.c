#include "compress/save.h"

#include "core/scratch.h"

#include <string.h>

enum { PIECE_BYTES = 8 << 20 };

tlrs_status tlrs_kernel_copy(const tlrs_context *context, const tlrs_plain_file *file,
                             const char *path, tlrs_error *err) {
    TLRS_SCRATCH(pool);
    tlrs_staged_file *staged;
    tlrs_plain_file *copy;
    char *piece;
    TLRS_RESERVE(pool, piece, PIECE_BYTES, err);
    TLRS_TRY(tlrs_staged_file_begin(pool, path, &staged, err));
    TLRS_TRY(tlrs_plain_file_stage(pool, staged, &copy, err));
    for (int64_t done = 0; done < file->size; done += PIECE_BYTES) {
        const int64_t bytes = tlrs_min(PIECE_BYTES, file->size - done);
        TLRS_TRY(tlrs_stop_check(context->ranks.stop, err));
        TLRS_TRY(tlrs_plain_file_read(file, done, bytes, piece, err));
        TLRS_TRY(tlrs_plain_file_append(copy, piece, bytes, err));
    }
    return tlrs_staged_file_commit(staged, err);
}

static bool same_tiles(const tlrs_tiling *a, const tlrs_tiling *b) {
    return a->tile_count == b->tile_count &&
           memcmp(a->tile_start, b->tile_start, (size_t)a->tile_count * sizeof *a->tile_start) ==
               0 &&
           memcmp(a->station, b->station, (size_t)a->station_count * sizeof *a->station) == 0;
}

static tlrs_status join_headers(const tlrs_kernel *kernel, tlrs_kernel_header *joined,
                                tlrs_error *err) {
    const tlrs_kernel_file *first = kernel->files;
    *joined = (tlrs_kernel_header){.survey = kernel->survey,
                                   .tiling = {first->header.tiling[0], first->header.tiling[1]},
                                   .dimensions = kernel->dimensions,
                                   .tolerance = kernel->tolerance,
                                   .part_count = 1,
                                   .set_id = first->header.set_id};
    for (const tlrs_kernel_file *file = first; file < first + kernel->file_count; file++) {
        joined->denoised |= file->header.denoised;
        if (!same_tiles(&joined->tiling[0], &file->header.tiling[0]) ||
            !same_tiles(&joined->tiling[1], &file->header.tiling[1]))
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: has other tiles than %s, so one file cannot hold both; keep them "
                             "apart, and open them together",
                             file->path, first->path);
    }
    return TLRS_OK;
}

tlrs_status tlrs_kernel_join(const tlrs_context *context, const tlrs_kernel *kernel,
                             const char *path, tlrs_error *err) {
    TLRS_SCRATCH(pool);
    const tlrs_survey *survey = &kernel->survey;
    tlrs_kernel_header header;
    tlrs_kernel_file joined;
    TLRS_TRY(join_headers(kernel, &header, err));
    TLRS_TRY(
        tlrs_kernel_file_create(pool, context, path, &header, "inherited", "auto", &joined, err));
    for (int64_t i = 0; i < survey->bin_count; i++) {
        TLRS_SCRATCH(scratch);
        const tlrs_kernel_slice *slice = &kernel->slices[i];
        const tlrs_kernel_header *own = &slice->file->header;
        const tlrs_noise noise = {.level = own->denoised ? own->noise[slice->index] : 0};
        tlrs_matrix matrix;
        tlrs_report(context, (tlrs_progress){"slices", (double)i, (double)survey->bin_count, -1});
        TLRS_TRY(tlrs_stop_check(context->ranks.stop, err));
        TLRS_TRY(tlrs_kernel_load(scratch, kernel, i, &matrix, err));
        TLRS_TRY(tlrs_kernel_file_append_denoised(&joined, &matrix.factors, noise, err));
    }
    for (int64_t k = 0; k < kernel->file_count; k++) {
        const tlrs_kernel_header *own = &kernel->files[k].header;
        for (int64_t i = 0; own->denoised && i < survey->sources.count + survey->receivers.count;
             i++)
            joined.header.station_noise[i] += own->station_noise[i];
    }
    return tlrs_kernel_file_commit(&joined, err);
}
