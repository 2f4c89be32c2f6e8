#include "synth/stream.h"

#include "synth/wavefield.h"

/* Patches are the same whatever the threads and the block's height, so the bits are too. */
enum { PATCH_ROWS = 128, PATCH_COLUMNS = 512, BLOCK_BYTES = 64 << 20 };

/* The same rows of slice first_slice + rank on every rank that has such a slice. */
typedef struct {
    int64_t first_slice;
    tlrs_span sources;
    tlrs_c32 *rows;
} row_block;

typedef struct {
    const tlrs_ranks *ranks;
    const tlrs_survey *survey;
    tlrs_slice_writer *writer;
    tlrs_wavefield *wavefield;
    int64_t block_height;
    row_block making, made; /* one is written while the next is computed */
} slice_stream;

static tlrs_status prepare(tlrs_pool *pool, const tlrs_context *context, const tlrs_scene *scene,
                           int file, slice_stream *stream, tlrs_error *err) {
    const int64_t width = scene->survey.receivers.count;
    const int64_t bytes =
        context->memory_limit > 0 ? tlrs_min(BLOCK_BYTES, context->memory_limit / 4) : BLOCK_BYTES;
    const int64_t patches = tlrs_max(1, bytes / (PATCH_ROWS * width * (int64_t)sizeof(tlrs_c32)));
    stream->block_height = tlrs_min(patches * PATCH_ROWS, scene->survey.sources.count);
    TLRS_ALLOC(pool, stream->making.rows, (stream->block_height + 1) * width, err);
    TLRS_ALLOC(pool, stream->made.rows, (stream->block_height + 1) * width, err);
    return tlrs_wavefield_create(pool, scene, file, &stream->wavefield, err);
}

/* Collective. */
static tlrs_status deliver(const slice_stream *stream, tlrs_error *err) {
    const row_block *block = &stream->made;
    if (block->sources.count == 0) return TLRS_OK;
    const tlrs_ranks *ranks = stream->ranks;
    const int64_t makers = tlrs_min(ranks->size, stream->survey->bin_count - block->first_slice);
    return tlrs_slice_writer_collect(stream->writer, ranks, (tlrs_span){block->first_slice, makers},
                                     block->sources, stream->survey->receivers.count, block->rows,
                                     err);
}

/* Called by every thread of a parallel region. */
static void compute(const slice_stream *stream) {
    const tlrs_span sources = stream->making.sources;
    const int64_t width = stream->survey->receivers.count;
#pragma omp for collapse(2) schedule(dynamic)
    for (int64_t column = 0; column < width; column += PATCH_COLUMNS)
        for (int64_t row = 0; row < sources.count; row += PATCH_ROWS)
            tlrs_wavefield_fill(
                stream->wavefield,
                (tlrs_span){sources.first + row, tlrs_min(PATCH_ROWS, sources.count - row)},
                (tlrs_span){column, tlrs_min(PATCH_COLUMNS, width - column)},
                stream->making.rows + row * width);
#pragma omp for schedule(static)
    for (int64_t row = 0; row < sources.count; row++)
        tlrs_wavefield_finish_row(stream->wavefield, sources.first + row,
                                  stream->making.rows + row * width);
}

/* Collective. Makes one slice on each rank, leaving the last block undelivered. */
static tlrs_status make_round(slice_stream *stream, int64_t first_slice, tlrs_error *err) {
    const int64_t height = stream->survey->sources.count, mine = first_slice + stream->ranks->rank;
    const bool has_slice = mine < stream->survey->bin_count;
    if (has_slice) tlrs_wavefield_tune(stream->wavefield, stream->survey->bins[mine]);
    tlrs_status status = TLRS_OK;
    for (int64_t first = 0; first < height && status == TLRS_OK; first += stream->block_height) {
        stream->making.first_slice = first_slice;
        stream->making.sources = (tlrs_span){first, tlrs_min(stream->block_height, height - first)};
#pragma omp parallel
        {
#pragma omp master
            status = deliver(stream, err);
            if (has_slice) compute(stream);
        }
        const row_block delivered = stream->made;
        stream->made = stream->making;
        stream->making = delivered;
    }
    return status;
}

static tlrs_status stream_all(tlrs_pool *pool, const tlrs_context *context, const tlrs_scene *scene,
                              int file, tlrs_slice_writer *writer, tlrs_error *err) {
    slice_stream stream = {&context->ranks, &scene->survey, .writer = writer};
    TLRS_TRY(tlrs_agree(stream.ranks, prepare(pool, context, scene, file, &stream, err), err));
    const int64_t count = scene->survey.bin_count;
    tlrs_progress progress = {"slices", (double)(file * count),
                              (double)(scene->earth->slice_file_count * count), -1};
    if (file == 0) tlrs_report(context, progress);
    for (int64_t first = 0; first < count; first += stream.ranks->size) {
        TLRS_TRY(make_round(&stream, first, err));
        progress.done += (double)tlrs_min(stream.ranks->size, count - first);
        tlrs_report(context, progress);
    }
    return deliver(&stream, err);
}

tlrs_status tlrs_stream_slices(const tlrs_context *context, const tlrs_scene *scene, int file,
                               tlrs_slice_writer *writer, tlrs_error *err) {
    tlrs_pool scratch = {0};
    return tlrs_pool_finish(&scratch, stream_all(&scratch, context, scene, file, writer, err));
}
