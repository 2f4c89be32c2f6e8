/* The cells of one line of a text table, and the ways to read a cell as a number. */
#ifndef TLRS_IO_TEXT_TABLE_ROW_H
#define TLRS_IO_TEXT_TABLE_ROW_H

#include <stdbool.h>

enum { TLRS_MOST_CELLS = 64 };

typedef struct {
    const char *text; /* not terminated; without quotes or spaces around it */
    int length;
} tlrs_cell;

typedef struct {
    char separator; /* ' ' for any run of spaces and tabs; '\t' if cells may hold spaces */
    bool is_comment;
    int count; /* without empty cells at the end */
    tlrs_cell cells[TLRS_MOST_CELLS];
} tlrs_row;

/* Splits the line at *text, and moves *text to the next one. */
void tlrs_row_split(const char **text, tlrs_row *row);

/* Reads a finite number whose decimal mark is `mark`, '.' or ','. The other of the two, a space
 * or an apostrophe may stand between groups of three digits. */
bool tlrs_cell_number(tlrs_cell cell, char mark, double *value);

/* Whether a cell begins with `word`, in either case, with no letter after it. */
bool tlrs_cell_begins(tlrs_cell cell, const char *word);

#endif
