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
    int64_t added_rows, added_columns; /* by reciprocity, at the ends of a one-sided survey */
    struct tlrs_index_storage *storage;
} tlrs_trace_index;

/* For a job that is regularised, the index has no rows or columns until it is placed. */
tlrs_status tlrs_trace_index_make(tlrs_pool *pool, const tlrs_context *context,
                                  const tlrs_import_job *job, tlrs_trace_reader *reader,
                                  tlrs_trace_index *index, tlrs_error *err);

/* Where a trace was recorded: at[0] is its source, and at[1] its receiver. */
typedef struct {
    int64_t trace;
    double at[2][3];
} tlrs_trace_ends;

typedef tlrs_status tlrs_ends_visitor(void *state, const tlrs_trace_ends *ends, int64_t count,
                                      tlrs_error *err);

/* For a job that is regularised. Visits the live traces that are not all zero, many at a time and
 * in the order of the files. */
tlrs_status tlrs_trace_index_visit_ends(const tlrs_trace_index *index, tlrs_ends_visitor *visitor,
                                        void *state, tlrs_error *err);

/* Fills stations[i] with the stations of both ends, or with -1 twice to leave the trace out. */
typedef void tlrs_trace_placer(void *state, const tlrs_trace_ends *ends, int64_t count,
                               int32_t (*stations)[2]);

/* Makes `stations` both the rows, which are then sources, and the columns. */
tlrs_status tlrs_trace_index_place(tlrs_pool *pool, tlrs_trace_index *index,
                                   const tlrs_stations *stations, tlrs_trace_placer *placer,
                                   void *state, tlrs_error *err);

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
