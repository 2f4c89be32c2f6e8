#include "survey/import/trace_index.h"

#include "core/neighbours.h"
#include "survey/import/components.h"
#include "survey/import/header_audit.h"
#include "survey/import/station_set.h"

#include <string.h>

enum { PAGE_TRACES = 8192 };

/* These numbers hold before stations are merged. The row is -1 unless the trace is live, and the
 * column is also -1 if the trace makes no station. */
typedef struct {
    int32_t row, column;
} entry;

typedef struct {
    int32_t least_row, greatest_row; /* With these, a visit can skip most pages. */
    int64_t earlier_channels;        /* So many traces before the page have a column. */
    int64_t ends_count;
} page_summary;

struct tlrs_index_storage {
    tlrs_plain_file *file;
    int64_t trace_count, channel_count;
    entry *page;
    page_summary *pages;
    int64_t *row_number, *column_number;
    /* A job that is regularised keeps positions at first, and makes its entries from them. */
    tlrs_plain_file *ends_file;
    tlrs_trace_ends *ends;
};

typedef struct {
    tlrs_pool *pool;
    const tlrs_import_job *job;
    int64_t wanted_code;
    tlrs_station_set rows, columns;
    tlrs_code_census census;
    tlrs_header_audit audit;
    tlrs_trace_index *index;
} scan;

static tlrs_station_support support_of(const tlrs_trace_header *header) {
    const double origin[3] = {0};
    if (!header->is_zero) return TLRS_STATION_LIVE;
    return tlrs_distance(header->source, origin) > 0 || tlrs_distance(header->receiver, origin) > 0
               ? TLRS_STATION_SILENT
               : TLRS_STATION_UNCONFIRMED;
}

static void count_live(scan *in, int64_t trace, const tlrs_trace_header *header) {
    tlrs_trace_index *index = in->index;
    tlrs_header_audit_add(&in->audit, trace, header);
    index->live_count++;
    index->zero_count += header->is_zero;
    index->start_time[0] = fmin(index->start_time[0], header->start_time);
    index->start_time[1] = fmax(index->start_time[1], header->start_time);
}

static void keep_ends(struct tlrs_index_storage *storage, int64_t trace,
                      const tlrs_trace_header *header) {
    tlrs_trace_ends *ends = storage->ends + storage->pages[trace / PAGE_TRACES].ends_count++;
    ends->trace = trace;
    memcpy(ends->at[0], header->source, sizeof header->source);
    memcpy(ends->at[1], header->receiver, sizeof header->receiver);
}

static tlrs_status enter(scan *in, int64_t trace, const tlrs_trace_header *header, entry *made,
                         tlrs_error *err) {
    const bool by_source = in->job->gather_by == TLRS_BY_SOURCE;
    const bool taken = tlrs_code_is_taken(header->code, in->wanted_code);
    const tlrs_trace_kind kind = tlrs_trace_kind_of(header->code);
    const double *source = header->source, *receiver = header->receiver;
    tlrs_trace_index *index = in->index;
    *made = (entry){-1, -1};
    tlrs_code_census_add(&in->census, header->code);
    if (index->marked_dead_count + index->zero_count == 0) index->first_dead = trace;
    index->marked_dead_count += !taken && (kind == TLRS_TRACE_DEAD || kind == TLRS_TRACE_DUMMY);
    if (taken) count_live(in, trace, header);
    if (taken && index->storage->ends && !header->is_zero) keep_ends(index->storage, trace, header);
    if (index->storage->ends || (!taken && kind != TLRS_TRACE_DEAD)) return TLRS_OK;
    const tlrs_station_support support = taken ? support_of(header) : TLRS_STATION_UNCONFIRMED;
    int32_t row;
    TLRS_TRY(tlrs_station_set_add(in->pool, &in->rows, by_source ? source : receiver, support, &row,
                                  err));
    TLRS_TRY(tlrs_station_set_add(in->pool, &in->columns, by_source ? receiver : source, support,
                                  &made->column, err));
    index->storage->channel_count++;
    if (taken) made->row = row;
    return TLRS_OK;
}

static tlrs_status save_entries(struct tlrs_index_storage *storage, page_summary *page,
                                int64_t count, tlrs_error *err) {
    for (const entry *made = storage->page; made < storage->page + count; made++) {
        if (made->row >= 0 && made->row < page->least_row) page->least_row = made->row;
        if (made->row > page->greatest_row) page->greatest_row = made->row;
    }
    return tlrs_plain_file_append(storage->file, storage->page, count * (int64_t)sizeof(entry),
                                  err);
}

/* Fills a new index from all the headers. */
static tlrs_status scan_headers(scan *in, const tlrs_context *context, tlrs_trace_reader *reader,
                                tlrs_error *err) {
    struct tlrs_index_storage *storage;
    tlrs_trace_header *headers;
    int64_t *traces;
    TLRS_ALLOC(in->pool, storage, 1, err);
    *in->index = (tlrs_trace_index){.start_time = {INFINITY, -INFINITY}, .storage = storage};
    storage->trace_count = tlrs_trace_reader_set(reader)->trace_count;
    TLRS_ALLOC(in->pool, storage->page, PAGE_TRACES, err);
    TLRS_ALLOC(in->pool, storage->pages, tlrs_ceil_div(storage->trace_count, PAGE_TRACES), err);
    TLRS_TRY(tlrs_scratch_file_create(in->pool, in->job->output, &storage->file, err));
    if (tlrs_is_regularised(&in->job->regular)) {
        TLRS_ALLOC(in->pool, storage->ends, PAGE_TRACES, err);
        TLRS_TRY(tlrs_scratch_file_create(in->pool, in->job->output, &storage->ends_file, err));
    }
    TLRS_ALLOC(in->pool, headers, PAGE_TRACES, err);
    TLRS_ALLOC(in->pool, traces, PAGE_TRACES, err);
    tlrs_progress progress = {"headers", 0, (double)storage->trace_count, -1};
    for (int64_t first = 0; first < storage->trace_count; first += PAGE_TRACES) {
        const int64_t count = tlrs_min(PAGE_TRACES, storage->trace_count - first);
        page_summary *page = &storage->pages[first / PAGE_TRACES];
        progress.done = (double)first;
        tlrs_report(context, progress);
        for (int64_t i = 0; i < count; i++) traces[i] = first + i;
        TLRS_TRY(tlrs_trace_reader_read(reader, traces, count, headers, NULL, err));
        *page = (page_summary){INT32_MAX, -1, storage->channel_count, 0};
        for (int64_t i = 0; i < count; i++)
            TLRS_TRY(enter(in, first + i, &headers[i], &storage->page[i], err));
        TLRS_TRY(storage->ends ? tlrs_plain_file_append(
                                     storage->ends_file, storage->ends,
                                     page->ends_count * (int64_t)sizeof *storage->ends, err)
                               : save_entries(storage, page, count, err));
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
    for (int64_t i = 0; i < number_count; i++)
        if (numbers[i] >= 0) numbers[i] = new_number[numbers[i]] - 1;
    receivers->xyz = xyz;
    return TLRS_OK;
}

/* Gives each trace a column of its own, all in one place. */
static tlrs_status spread_out(tlrs_pool *pool, tlrs_trace_index *index, tlrs_error *err) {
    const double *place = index->columns.xyz;
    index->columns.count = index->storage->channel_count;
    TLRS_ALLOC(pool, index->column_is_dead, index->columns.count, err);
    TLRS_ALLOC(pool, index->row_is_dead, 1, err);
    TLRS_ALLOC(pool, index->columns.xyz, 3 * index->columns.count, err);
    for (int64_t i = 0; i < 3 * index->columns.count; i++) index->columns.xyz[i] = place[i % 3];
    return TLRS_OK;
}

static tlrs_status find_dead_stations(tlrs_pool *pool, const tlrs_station_set *set,
                                      const int64_t *numbers, int64_t count, bool **is_dead,
                                      tlrs_error *err) {
    TLRS_ALLOC(pool, *is_dead, count, err);
    for (int64_t i = 0; i < count; i++) (*is_dead)[i] = true;
    for (int64_t i = 0; i < set->stations.count; i++)
        if (set->support[i] == TLRS_STATION_LIVE) (*is_dead)[numbers[i]] = false;
    return TLRS_OK;
}

static tlrs_status widen_side(tlrs_pool *pool, const tlrs_stations *all, const int64_t *new_number,
                              tlrs_stations *side, bool **is_dead, tlrs_error *err) {
    const bool *was_dead = *is_dead;
    TLRS_ALLOC(pool, *is_dead, all->count, err);
    for (int64_t i = 0; i < side->count; i++)
        (*is_dead)[new_number ? new_number[i] : i] = was_dead[i];
    *side = *all;
    return TLRS_OK;
}

/* An end-on spread has shots without a receiver at one end of its line, and receivers without a
 * shot at the other. Reciprocity makes each of those a station of both kinds. Any other
 * survey keeps its stations: one with traces for over half of the pairs is not one-sided. */
static tlrs_status join_sides(const scan *in, tlrs_error *err) {
    tlrs_trace_index *index = in->index;
    int64_t *column_number = index->storage->column_number, *new_number;
    const int64_t larger = tlrs_max(index->rows.count, index->columns.count);
    tlrs_stations all;
    TLRS_TRY(tlrs_stations_join(in->pool, &index->rows, &index->columns, &all, &new_number, err));
    const int64_t shared = index->rows.count + index->columns.count - all.count;
    if (all.count <= larger || 2 * shared < larger ||
        2 * index->live_count > all.count * (all.count + 1))
        return TLRS_OK;
    index->added_rows = all.count - index->rows.count;
    index->added_columns = all.count - index->columns.count;
    for (int64_t i = 0; i < in->columns.stations.count; i++)
        if (column_number[i] >= 0) column_number[i] = new_number[column_number[i]];
    TLRS_TRY(widen_side(in->pool, &all, NULL, &index->rows, &index->row_is_dead, err));
    return widen_side(in->pool, &all, new_number, &index->columns, &index->column_is_dead, err);
}

static tlrs_status settle_stations(const scan *in, tlrs_error *err) {
    const tlrs_import_job *job = in->job;
    tlrs_trace_index *index = in->index;
    struct tlrs_index_storage *storage = index->storage;
    tlrs_pool *pool = in->pool;
    TLRS_TRY(tlrs_station_set_settle(pool, &in->rows, job->snap, &index->rows, &storage->row_number,
                                     err));
    TLRS_TRY(tlrs_station_set_settle(pool, &in->columns, job->snap, &index->columns,
                                     &storage->column_number, err));
    index->unplaced =
        index->rows.count == 1 && index->columns.count == 1 && index->live_count > 1 && !job->stack;
    if (index->unplaced) return spread_out(pool, index, err);
    if (job->gather_by == TLRS_BY_SOURCE)
        TLRS_TRY(follow_sources(pool, &index->rows, &index->columns, storage->column_number,
                                in->columns.stations.count, err));
    else
        TLRS_TRY(follow_sources(pool, &index->columns, &index->rows, storage->row_number,
                                in->rows.stations.count, err));
    TLRS_TRY(find_dead_stations(pool, &in->rows, storage->row_number, index->rows.count,
                                &index->row_is_dead, err));
    TLRS_TRY(find_dead_stations(pool, &in->columns, storage->column_number, index->columns.count,
                                &index->column_is_dead, err));
    if (!job->reciprocity) return TLRS_OK;
    TLRS_TRY(join_sides(in, err));
    TLRS_TRY(tlrs_stations_twins(pool, &index->columns, &index->rows, &index->row_at_column, err));
    return tlrs_stations_twins(pool, &index->rows, &index->columns, &index->column_at_row, err);
}

tlrs_status tlrs_trace_index_make(tlrs_pool *pool, const tlrs_context *context,
                                  const tlrs_import_job *job, tlrs_trace_reader *reader,
                                  tlrs_trace_index *index, tlrs_error *err) {
    const tlrs_trace_set *set = tlrs_trace_reader_set(reader);
    const bool strict = job->output != NULL;
    const scan start = {.pool = pool, .job = job, .wanted_code = job->trace_code, .index = index};
    scan in = start;
    TLRS_TRY(scan_headers(&in, context, reader, err));
    const int fallback = tlrs_code_census_fallback(&in.census);
    if (index->live_count == 0 && !job->trace_code && fallback) {
        tlrs_warn(context,
                  "%s: has no seismic traces, so those of trid %d (%s) are taken; {trace-id} "
                  "confirms that",
                  set->name, fallback, tlrs_trace_code_name(fallback));
        in = start;
        in.wanted_code = fallback;
        TLRS_TRY(scan_headers(&in, context, reader, err));
    }
    TLRS_TRY(tlrs_code_census_report(&in.census, context, set, in.wanted_code, index->live_count,
                                     strict, err));
    TLRS_TRY(tlrs_header_audit_report(&in.audit, context, reader, strict, err));
    TLRS_TRY(tlrs_header_audit_check_degrees(&in.audit, context, set,
                                             strict && index->storage->ends, err));
    return index->storage->ends ? TLRS_OK : settle_stations(&in, err);
}

static tlrs_status read_ends(const struct tlrs_index_storage *storage, int64_t page,
                             int64_t *offset, tlrs_error *err) {
    const int64_t bytes = storage->pages[page].ends_count * (int64_t)sizeof *storage->ends;
    *offset += bytes;
    return tlrs_plain_file_read(storage->ends_file, *offset - bytes, bytes, storage->ends, err);
}

tlrs_status tlrs_trace_index_visit_ends(const tlrs_trace_index *index, tlrs_ends_visitor *visitor,
                                        void *state, tlrs_error *err) {
    const struct tlrs_index_storage *storage = index->storage;
    for (int64_t page = 0, offset = 0; page * PAGE_TRACES < storage->trace_count; page++) {
        TLRS_TRY(read_ends(storage, page, &offset, err));
        TLRS_TRY(visitor(state, storage->ends, storage->pages[page].ends_count, err));
    }
    return TLRS_OK;
}

tlrs_status tlrs_trace_index_place(tlrs_pool *pool, tlrs_trace_index *index,
                                   const tlrs_stations *stations, tlrs_trace_placer *placer,
                                   void *state, tlrs_error *err) {
    struct tlrs_index_storage *storage = index->storage;
    int32_t(*placed)[2];
    index->rows = index->columns = *stations;
    TLRS_ALLOC(pool, placed, PAGE_TRACES, err);
    TLRS_ALLOC(pool, index->row_is_dead, stations->count, err);
    TLRS_ALLOC(pool, storage->row_number, stations->count, err);
    index->column_is_dead = index->row_is_dead;
    storage->column_number = storage->row_number;
    for (int64_t i = 0; i < stations->count; i++) storage->row_number[i] = i;
    for (int64_t first = 0, offset = 0; first < storage->trace_count; first += PAGE_TRACES) {
        page_summary *page = &storage->pages[first / PAGE_TRACES];
        TLRS_TRY(read_ends(storage, first / PAGE_TRACES, &offset, err));
        placer(state, storage->ends, page->ends_count, placed);
        for (int64_t i = 0; i < PAGE_TRACES; i++) storage->page[i] = (entry){-1, -1};
        for (int64_t i = 0; i < page->ends_count; i++)
            storage->page[storage->ends[i].trace - first] = (entry){placed[i][0], placed[i][1]};
        TLRS_TRY(
            save_entries(storage, page, tlrs_min(PAGE_TRACES, storage->trace_count - first), err));
    }
    return TLRS_OK;
}

static int64_t position_of(const tlrs_row_choice *choice, int64_t row) {
    const int64_t position = row < 0 ? -1 : choice->place[row] - choice->places.first;
    return position < choice->places.count ? position : -1;
}

static bool page_matters(const struct tlrs_index_storage *storage, const tlrs_row_choice *choice,
                         int64_t page) {
    for (int64_t row = storage->pages[page].least_row; row <= storage->pages[page].greatest_row;
         row++)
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
        int64_t channel = storage->pages[first / PAGE_TRACES].earlier_channels - 1;
        for (int64_t i = 0; i < count; i++) {
            channel += storage->page[i].column >= 0;
            if (storage->page[i].row < 0) continue;
            const int64_t row = storage->row_number[storage->page[i].row];
            const int64_t column =
                index->unplaced ? channel : storage->column_number[storage->page[i].column];
            if (row < 0 || column < 0) continue;
            const int64_t position =
                position_of(choice, choice->mirrored ? index->row_at_column[column] : row);
            const int64_t target = choice->mirrored ? index->column_at_row[row] : column;
            if (position >= 0 && target >= 0)
                TLRS_TRY(visitor(state, first + i, position * index->columns.count + target, err));
        }
    }
    return TLRS_OK;
}
