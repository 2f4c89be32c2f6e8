#include "survey/import/trace_index.h"

#include "core/neighbours.h"
#include "survey/import/station_set.h"

#include <inttypes.h>
#include <string.h>

enum { PAGE_TRACES = 8192 };
enum { CODE_DEAD = 2, CODE_LAST_AUXILIARY = 8 };

typedef struct {
    int32_t row, column; /* before stations are merged; the row is -1 if the trace is not live */
} entry;

struct tlrs_index_storage {
    tlrs_plain_file *file;
    int64_t trace_count;
    entry *page;
    int32_t (*row_range)[2]; /* [page]: its least and greatest row, so that most can be skipped */
    int64_t *row_number, *column_number;
};

typedef struct {
    tlrs_pool *pool;
    const tlrs_import_job *job;
    tlrs_station_set rows, columns;
    tlrs_trace_index *index;
} scan;

static tlrs_status enter(scan *in, const tlrs_trace_header *header, entry *made, tlrs_error *err) {
    const bool by_source = in->job->gather_by == TLRS_BY_SOURCE;
    const bool dead = header->code >= CODE_DEAD && header->code <= CODE_LAST_AUXILIARY &&
                      header->code != in->job->trace_code;
    const double *source = header->source, *receiver = header->receiver;
    tlrs_trace_index *index = in->index;
    *made = (entry){-1, -1};
    index->dead_count += dead;
    /* A dead trace keeps its stations in the survey, unless its header was never filled in. */
    if (dead ? !source[0] && !source[1] && !receiver[0] && !receiver[1]
             : in->job->trace_code && header->code != in->job->trace_code)
        return TLRS_OK;
    TLRS_TRY(
        tlrs_station_set_add(in->pool, &in->rows, by_source ? source : receiver, &made->row, err));
    TLRS_TRY(tlrs_station_set_add(in->pool, &in->columns, by_source ? receiver : source,
                                  &made->column, err));
    if (dead) {
        made->row = -1;
        return TLRS_OK;
    }
    index->live_count++;
    index->start_time[0] = fmin(index->start_time[0], header->start_time);
    index->start_time[1] = fmax(index->start_time[1], header->start_time);
    return TLRS_OK;
}

static tlrs_status scan_headers(scan *in, const tlrs_context *context, tlrs_trace_reader *reader,
                                tlrs_error *err) {
    struct tlrs_index_storage *storage = in->index->storage;
    tlrs_trace_header *headers;
    int64_t *traces;
    TLRS_ALLOC(in->pool, headers, PAGE_TRACES, err);
    TLRS_ALLOC(in->pool, traces, PAGE_TRACES, err);
    tlrs_progress progress = {"headers", 0, (double)storage->trace_count, -1};
    for (int64_t first = 0; first < storage->trace_count; first += PAGE_TRACES) {
        const int64_t count = tlrs_min(PAGE_TRACES, storage->trace_count - first);
        int32_t *range = storage->row_range[first / PAGE_TRACES];
        progress.done = (double)first;
        tlrs_report(context, progress);
        for (int64_t i = 0; i < count; i++) traces[i] = first + i;
        TLRS_TRY(tlrs_trace_reader_read(reader, traces, count, headers, NULL, err));
        range[0] = INT32_MAX, range[1] = -1;
        for (entry *made = storage->page; made < storage->page + count; made++) {
            TLRS_TRY(enter(in, &headers[made - storage->page], made, err));
            if (made->row >= 0 && made->row < range[0]) range[0] = made->row;
            if (made->row > range[1]) range[1] = made->row;
        }
        TLRS_TRY(tlrs_plain_file_append(storage->file, storage->page,
                                        count * (int64_t)sizeof(entry), err));
    }
    progress.done = progress.total;
    tlrs_report(context, progress);
    return TLRS_OK;
}

/* If every receiver stands at a source, the receivers take the sources' order. */
static tlrs_status follow_sources(tlrs_pool *pool, const tlrs_stations *sources,
                                  tlrs_stations *receivers, int64_t *numbers, int64_t number_count,
                                  tlrs_error *err) {
    int64_t *at_source, *new_number;
    double *xyz;
    if (sources->count != receivers->count) return TLRS_OK;
    TLRS_TRY(tlrs_stations_twins(pool, sources, receivers, &at_source, err));
    TLRS_ALLOC(pool, new_number, sources->count, err);
    TLRS_ALLOC(pool, xyz, 3 * sources->count, err);
    for (int64_t s = 0; s < sources->count; s++) {
        if (at_source[s] < 0 || new_number[at_source[s]]) return TLRS_OK;
        new_number[at_source[s]] = s + 1;
        memcpy(xyz + 3 * s, receivers->xyz + 3 * at_source[s], 3 * sizeof *xyz);
    }
    for (int64_t i = 0; i < number_count; i++) numbers[i] = new_number[numbers[i]] - 1;
    receivers->xyz = xyz;
    return TLRS_OK;
}

static tlrs_status spread_out(tlrs_pool *pool, tlrs_trace_index *index, tlrs_error *err) {
    const double *place = index->columns.xyz;
    index->columns.count = index->storage->trace_count;
    TLRS_ALLOC(pool, index->columns.xyz, 3 * index->columns.count, err);
    for (int64_t i = 0; i < 3 * index->columns.count; i++) index->columns.xyz[i] = place[i % 3];
    return TLRS_OK;
}

static tlrs_status settle_stations(const scan *in, tlrs_error *err) {
    const tlrs_import_job *job = in->job;
    tlrs_trace_index *index = in->index;
    struct tlrs_index_storage *storage = index->storage;
    tlrs_pool *pool = in->pool;
    index->rows = in->rows.stations;
    index->columns = in->columns.stations;
    TLRS_TRY(tlrs_stations_merge(pool, &index->rows, job->snap, &storage->row_number, err));
    TLRS_TRY(tlrs_stations_merge(pool, &index->columns, job->snap, &storage->column_number, err));
    index->unplaced =
        index->rows.count == 1 && index->columns.count == 1 && index->live_count > 1 && !job->stack;
    if (index->unplaced) return spread_out(pool, index, err);
    if (job->gather_by == TLRS_BY_SOURCE)
        TLRS_TRY(follow_sources(pool, &index->rows, &index->columns, storage->column_number,
                                in->columns.stations.count, err));
    else
        TLRS_TRY(follow_sources(pool, &index->columns, &index->rows, storage->row_number,
                                in->rows.stations.count, err));
    if (!job->reciprocity) return TLRS_OK;
    TLRS_TRY(tlrs_stations_twins(pool, &index->columns, &index->rows, &index->row_at_column, err));
    return tlrs_stations_twins(pool, &index->rows, &index->columns, &index->column_at_row, err);
}

tlrs_status tlrs_trace_index_make(tlrs_pool *pool, const tlrs_context *context,
                                  const tlrs_import_job *job, tlrs_trace_reader *reader,
                                  tlrs_trace_index *index, tlrs_error *err) {
    const tlrs_trace_set *set = tlrs_trace_reader_set(reader);
    scan in = {.pool = pool, .job = job, .index = index};
    struct tlrs_index_storage *storage;
    TLRS_ALLOC(pool, storage, 1, err);
    *index = (tlrs_trace_index){.start_time = {INFINITY, -INFINITY}, .storage = storage};
    storage->trace_count = set->trace_count;
    TLRS_ALLOC(pool, storage->page, PAGE_TRACES, err);
    TLRS_ALLOC(pool, storage->row_range, tlrs_ceil_div(set->trace_count, PAGE_TRACES), err);
    TLRS_TRY(tlrs_scratch_file_create(pool, job->output, &storage->file, err));
    TLRS_TRY(scan_headers(&in, context, reader, err));
    if (index->live_count == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: none of the %" PRId64 " traces is live%s; check trid, or ignore it "
                         "with {header} trid=0",
                         set->name, set->trace_count,
                         job->trace_code ? tlrs_spell(" and of the {trace-id} given").text : "");
    return settle_stations(&in, err);
}

static int64_t position_of(const tlrs_row_choice *choice, int64_t row) {
    const int64_t position = row < 0 ? -1 : choice->place[row] - choice->places.first;
    return position < choice->places.count ? position : -1;
}

static bool page_matters(const struct tlrs_index_storage *storage, const tlrs_row_choice *choice,
                         int64_t page) {
    for (int64_t row = storage->row_range[page][0]; row <= storage->row_range[page][1]; row++)
        if (choice->mirrored || position_of(choice, storage->row_number[row]) >= 0) return true;
    return false;
}

tlrs_status tlrs_trace_index_visit(const tlrs_trace_index *index, const tlrs_row_choice *choice,
                                   tlrs_cell_visitor *visitor, void *state, tlrs_error *err) {
    const struct tlrs_index_storage *storage = index->storage;
    const int64_t size = sizeof(entry);
    for (int64_t first = 0; first < storage->trace_count; first += PAGE_TRACES) {
        const int64_t count = tlrs_min(PAGE_TRACES, storage->trace_count - first);
        if (!page_matters(storage, choice, first / PAGE_TRACES)) continue;
        TLRS_TRY(
            tlrs_plain_file_read(storage->file, first * size, count * size, storage->page, err));
        for (int64_t i = 0; i < count; i++) {
            if (storage->page[i].row < 0) continue;
            const int64_t row = storage->row_number[storage->page[i].row];
            const int64_t column =
                index->unplaced ? first + i : storage->column_number[storage->page[i].column];
            const int64_t position =
                position_of(choice, choice->mirrored ? index->row_at_column[column] : row);
            const int64_t target = choice->mirrored ? index->column_at_row[row] : column;
            if (position >= 0 && target >= 0)
                TLRS_TRY(visitor(state, first + i, position * index->columns.count + target, err));
        }
    }
    return TLRS_OK;
}
