#include "survey/import/assembly.h"

#include "core/parallel.h"
#include "io/output/checkpoint.h"
#include "survey/regular/regular.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <omp.h>
#include <string.h>

enum {
    BATCH_BYTES = 2 << 20, /* of samples, for each thread */
    LARGEST_BLOCK = 256 << 20,
    COUNTED_CELLS = 4 << 20
};

typedef struct {
    const tlrs_assembly *assembly;
    bool *seen;
    int64_t found, repeated;
} census;

static tlrs_status count_cell(void *state, int64_t trace, int64_t cell, tlrs_error *err) {
    census *so_far = state;
    const tlrs_assembly *assembly = so_far->assembly;
    const bool again = so_far->seen[cell];
    so_far->seen[cell] = true;
    so_far->found += !again;
    so_far->repeated += again;
    if (!again || assembly->job->stack || !assembly->job->output) return TLRS_OK;
    tlrs_trace_header at;
    TLRS_TRY(tlrs_trace_reader_read(assembly->reader, &trace, 1, &at, NULL, err));
    const char *path = tlrs_trace_reader_locate(assembly->reader, &trace);
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: trace %" PRId64 " is a repeated one, from source (%.10g, %.10g) to "
                     "receiver (%.10g, %.10g); average repeats with {stack}, pick a component with "
                     "{trace-id}, or name the coordinates' bytes with {header}",
                     path, trace, at.source[0], at.source[1], at.receiver[0], at.receiver[1]);
}

static tlrs_status count_blocks(tlrs_pool *scratch, census *so_far, tlrs_error *err) {
    const tlrs_assembly *assembly = so_far->assembly;
    const int64_t columns = assembly->index->columns.count;
    const int64_t step = tlrs_min(tlrs_max(COUNTED_CELLS / columns, 1), assembly->row_count);
    TLRS_ALLOC(scratch, so_far->seen, step * columns, err);
    for (int64_t first = 0; first < assembly->row_count; first += step) {
        const tlrs_row_choice choice = {assembly->place, {first, step}, false};
        memset(so_far->seen, 0, (size_t)(step * columns));
        TLRS_TRY(tlrs_trace_index_visit(assembly->index, &choice, count_cell, so_far, err));
    }
    return TLRS_OK;
}

tlrs_status tlrs_assembly_count(const tlrs_assembly *assembly, tlrs_import_summary *summary,
                                tlrs_error *err) {
    tlrs_pool scratch = {0};
    census total = {.assembly = assembly};
    TLRS_TRY(tlrs_pool_finish(&scratch, count_blocks(&scratch, &total, err)));
    summary->missing = assembly->row_count * assembly->index->columns.count - total.found;
    summary->repeated = total.repeated;
    return TLRS_OK;
}

typedef struct {
    const tlrs_assembly *assembly;
    tlrs_conditioner *conditioner;
    tlrs_import_summary *summary;
    int64_t sample_count;
    int64_t value_count; /* A trace gives so many floats. */
    bool by_bin;
    double peak; /* This is the largest value so far. */
    /* The block. */
    int64_t cell_count;
    float *values;
    int32_t *fold; /* It counts the live traces in each cell, and is negative for mirrored ones. */
    bool mirrored;
    /* Traces waiting to be read. */
    int64_t waiting, capacity, *traces, *cells;
    tlrs_trace_header *headers;
    double *samples;
    tlrs_progress progress;
} builder;

/* Keeps each cell as the mean of its traces so far. Gives the cell's new fold. */
static int32_t deposit(builder *work, int64_t cell, const double *values) {
    const int32_t fold = work->fold[cell] += work->mirrored ? -1 : 1;
    const double weight = 1 / fabs((double)fold);
    if (work->by_bin) {
        float *to = work->values + 2 * cell;
        for (int64_t i = 0; i < work->value_count; i += 2, to += 2 * work->cell_count) {
            to[0] += (float)(weight * (values[i] - to[0]));
            to[1] += (float)(weight * (values[i + 1] - to[1]));
        }
    } else {
        float *to = work->values + cell * work->value_count;
        for (int64_t i = 0; i < work->value_count; i++)
            to[i] += (float)(weight * (values[i] - to[i]));
    }
    return fold;
}

/* NaN counts as infinite. */
static double largest_size(const double *values, int64_t count) {
    double largest = 0, sum = 0;
#pragma omp simd reduction(max : largest) reduction(+ : sum)
    for (int64_t i = 0; i < count; i++) {
        largest = fabs(values[i]) > largest ? fabs(values[i]) : largest;
        sum += values[i];
    }
    return isnan(sum) ? INFINITY : largest;
}

static tlrs_status flush(builder *work, tlrs_error *err) {
    /* Two traces meet in one cell only if they are stacked or mirrored. */
    const bool shared_cells = work->assembly->job->stack || work->mirrored;
    int64_t filled = 0, too_large = INT64_MAX;
    double peak = work->peak;
    TLRS_TRY(tlrs_stop_check(work->assembly->context->ranks.stop, err));
    TLRS_TRY(tlrs_trace_reader_read(work->assembly->reader, work->traces, work->waiting,
                                    work->headers, work->samples, err));
#pragma omp parallel for schedule(dynamic, 32) reduction(+ : filled) reduction(min : too_large) reduction(max : peak)
    for (int64_t i = 0; i < work->waiting; i++) {
        double *samples = work->samples + i * work->sample_count;
        if (work->headers[i].is_zero) continue;
        const double *values = tlrs_conditioner_apply(work->conditioner, omp_get_thread_num(),
                                                      &work->headers[i], samples);
        const double size = largest_size(values, work->value_count);
        peak = fmax(peak, size);
        if (size > FLT_MAX) {
            too_large = tlrs_min(too_large, work->traces[i]);
        } else if (shared_cells) {
#pragma omp critical(import_deposit)
            filled += deposit(work, work->cells[i], values) == -1;
        } else {
            deposit(work, work->cells[i], values);
        }
    }
    if (too_large < INT64_MAX)
        return tlrs_trace_reader_refuse(work->assembly->reader, too_large, TLRS_TOO_LARGE, err);
    work->peak = peak;
    work->summary->filled += filled;
    if (!work->mirrored) {
        work->progress.done += (double)work->waiting;
        tlrs_report(work->assembly->context, work->progress);
    }
    work->waiting = 0;
    return TLRS_OK;
}

static tlrs_status enqueue(void *state, int64_t trace, int64_t cell, tlrs_error *err) {
    builder *work = state;
    if (work->mirrored && work->fold[cell] > 0) return TLRS_OK;
    work->traces[work->waiting] = trace;
    work->cells[work->waiting++] = cell;
    return work->waiting == work->capacity ? flush(work, err) : TLRS_OK;
}

static tlrs_status build_block(builder *work, tlrs_span rows, tlrs_error *err) {
    const tlrs_trace_index *index = work->assembly->index;
    work->cell_count = rows.count * index->columns.count;
    memset(work->fold, 0, (size_t)work->cell_count * sizeof *work->fold);
#pragma omp parallel for
    for (int64_t i = 0; i < work->value_count; i++)
        memset(work->values + i * work->cell_count, 0, (size_t)work->cell_count * sizeof(float));
    for (int mirrored = 0; mirrored <= (index->row_at_column != NULL); mirrored++) {
        const tlrs_row_choice choice = {work->assembly->place, rows, mirrored};
        work->mirrored = mirrored;
        TLRS_TRY(tlrs_trace_index_visit(index, &choice, enqueue, work, err));
        if (work->waiting) TLRS_TRY(flush(work, err));
    }
    return TLRS_OK;
}

/* Gives the rows of a block. */
static tlrs_status allocate(tlrs_pool *pool, builder *work, int64_t *rows, tlrs_error *err) {
    const tlrs_assembly *assembly = work->assembly;
    const int64_t columns = assembly->index->columns.count;
    const int64_t budget = tlrs_context_free_memory(assembly->context) / 4 * 3;
    const int64_t trace_bytes = 8 * (work->sample_count + 2) + (int64_t)sizeof *work->headers;
    const int64_t row_bytes = columns * 4 * (work->value_count + 1);
    work->capacity =
        tlrs_max(tlrs_min((int64_t)BATCH_BYTES * tlrs_thread_count(), budget / 4) / trace_bytes, 1);
    const int64_t left = budget - work->capacity * trace_bytes;
    if (left < row_bytes)
        return TLRS_FAIL(err, TLRS_ENOMEM,
                         "%s: one shot takes %.3g MB, and only %.3g MB are free; raise {memory}, "
                         "or narrow the band",
                         assembly->job->output, 1e-6 * (double)row_bytes,
                         1e-6 * (double)tlrs_max(left, 0));
    *rows = tlrs_min(tlrs_max(tlrs_min(left, LARGEST_BLOCK) / row_bytes, 1), assembly->row_count);
    if (assembly->job->batch) *rows = tlrs_min(*rows, assembly->job->batch);
    TLRS_ALLOC(pool, work->values, *rows * columns * work->value_count, err);
    TLRS_ALLOC(pool, work->fold, *rows * columns, err);
    TLRS_ALLOC(pool, work->traces, work->capacity, err);
    TLRS_ALLOC(pool, work->cells, work->capacity, err);
    TLRS_ALLOC(pool, work->headers, work->capacity, err);
    TLRS_ALLOC(pool, work->samples, work->capacity * work->sample_count, err);
    return TLRS_OK;
}

typedef struct {
    int64_t rows, filled;
    double traces_left, peak;
} progress_note;

static tlrs_status build(tlrs_pool *scratch, builder *work, const tlrs_trace_target *target,
                         tlrs_block_sink *sink, void *state, tlrs_error *err) {
    const tlrs_assembly *assembly = work->assembly;
    int64_t step;
    TLRS_TRY(tlrs_conditioner_make(scratch, assembly->context, &assembly->job->conditioning,
                                   work->sample_count, target, &work->conditioner, err));
    TLRS_TRY(allocate(scratch, work, &step, err));
    tlrs_checkpoint *checkpoint = assembly->context->checkpoint;
    progress_note note = {.traces_left = work->progress.total};
    while (tlrs_checkpoint_recall(checkpoint, &note, sizeof note)) continue;
    work->peak = note.peak;
    work->summary->filled = note.filled;
    work->summary->resumed = note.rows;
    work->progress.total = note.traces_left;
    tlrs_note_resumption(assembly->context, note.rows, assembly->row_count, "gathers");
    tlrs_report(assembly->context, work->progress);
    while (note.rows < assembly->row_count) {
        const tlrs_span rows = {note.rows, tlrs_min(step, assembly->row_count - note.rows)};
        TLRS_TRY(build_block(work, rows, err));
        TLRS_TRY(sink(state, rows, work->values, err));
        note = (progress_note){rows.first + rows.count, work->summary->filled,
                               work->progress.total - work->progress.done, work->peak};
        TLRS_TRY(tlrs_checkpoint_save(checkpoint, &note, sizeof note, err));
    }
    if (work->peak > 0 && work->peak < FLT_MIN / FLT_EPSILON)
        tlrs_warn(assembly->context,
                  "%s: its largest value is %.3g, which 4-byte floats hold poorly or as 0; scale "
                  "the data with {gain}, or check {floats} and {endian}",
                  tlrs_trace_reader_set(assembly->reader)->name, work->peak);
    return TLRS_OK;
}

tlrs_status tlrs_assembly_run(const tlrs_assembly *assembly, const tlrs_trace_target *target,
                              tlrs_block_sink *sink, void *state, tlrs_import_summary *summary,
                              tlrs_error *err) {
    if (assembly->regular) return tlrs_regular_run(assembly, target, sink, state, summary, err);
    const int64_t traces =
        assembly->row_count * assembly->index->columns.count - summary->missing + summary->repeated;
    builder work = {.assembly = assembly,
                    .summary = summary,
                    .sample_count = summary->samples,
                    .value_count = target->length ? target->length : 2 * target->bins.count,
                    .by_bin = !target->length,
                    .progress = {"traces", 0, (double)traces, -1}};
    tlrs_pool scratch = {0};
    return tlrs_pool_finish(&scratch, build(&scratch, &work, target, sink, state, err));
}
