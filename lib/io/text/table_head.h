/* The lines above a table's data: titles, comments and a header. For the table reader alone. */
#ifndef TLRS_IO_TEXT_TABLE_HEAD_H
#define TLRS_IO_TEXT_TABLE_HEAD_H

#include "core/error.h"
#include "io/text/table_row.h"

#include <stdint.h>

enum { TLRS_NO_CELL = -1 };

typedef struct {
    const char *path;
    const char *next; /* the text not yet read */
    int64_t line;     /* of `row`, from 1 */
    tlrs_row row;
    int wanted;     /* numbers a row */
    int cell_count; /* of every row of data */
    int place[3];   /* the cell of each wanted number, or TLRS_NO_CELL for a zero */
} tlrs_table;

/* Moves to the next line that has cells. Returns false at the end of the text. */
bool tlrs_table_next_row(tlrs_table *in);

/* Leaves the first row of data in in->row, and settles which cells to read. Refuses a line above it
 * that may be a faulty row, or that names other quantities or units. */
tlrs_status tlrs_table_find_data(tlrs_table *in, tlrs_error *err);

#endif
