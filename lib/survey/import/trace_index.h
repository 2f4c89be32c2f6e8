/* The source and receiver of every trace, found in one pass over the headers and kept on disk. */
#ifndef TLRS_SURVEY_IMPORT_TRACE_INDEX_H
#define TLRS_SURVEY_IMPORT_TRACE_INDEX_H

#include "survey/import/import.h"

#include "core/survey.h"

/* The output is a table of traces. Its rows are sources, or receivers if gathered by receiver. */
typedef struct {
    tlrs_stations rows, columns;
    bool *row_is_dead, *column_is_dead; /* Such a station has only dead or zero traces. */
    int64_t live_count;                 /* It includes the traces that are all zero. */
    int64_t marked_dead_count, zero_count;
    int64_t first_dead;   /* This is the first trace of either kind, if there is one. */
    double start_time[2]; /* These are the least and the greatest. */
    bool unplaced;        /* The traces have no positions, so each is a column of its own. */
    /* With reciprocity, the row that stands at each column, and the reverse; -1 for none. */
    int64_t *row_at_column, *column_at_row;
    struct tlrs_index_storage *storage;
} tlrs_trace_index;

tlrs_status tlrs_trace_index_make(tlrs_pool *pool, const tlrs_context *context,
                                  const tlrs_import_job *job, tlrs_trace_reader *reader,
                                  tlrs_trace_index *index, tlrs_error *err);

/* Some of the table's rows. */
typedef struct {
    const int64_t *place; /* [row]: its position among the rows wanted, or -1 */
    tlrs_span places;     /* the positions that count */
    bool mirrored;        /* each trace stands in for the one with its two ends exchanged */
} tlrs_row_choice;

/* `cell` is (position - places.first) * columns.count + column. */
typedef tlrs_status tlrs_cell_visitor(void *state, int64_t trace, int64_t cell, tlrs_error *err);

/* Visits the live traces of those rows, in the order of the files. */
tlrs_status tlrs_trace_index_visit(const tlrs_trace_index *index, const tlrs_row_choice *choice,
                                   tlrs_cell_visitor *visitor, void *state, tlrs_error *err);

#endif
