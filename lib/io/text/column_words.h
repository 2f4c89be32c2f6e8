/* What the words in a table's titles and headers mean. For the table reader alone. */
#ifndef TLRS_IO_TEXT_COLUMN_WORDS_H
#define TLRS_IO_TEXT_COLUMN_WORDS_H

#include "io/text/table_row.h"
#include "io/units.h"

enum { TLRS_COLUMN_X, TLRS_COLUMN_Y, TLRS_COLUMN_Z, TLRS_COLUMN_ELEVATION };

/* Whether one of a cell's words is in the list. */
bool tlrs_cell_mentions(tlrs_cell cell, const char *const *words);

/* Returns the coordinate that a cell names, or -1. */
int tlrs_coordinate_named(tlrs_cell cell);

/* Whether a column's name shows that it holds a time, an angle, a height or an index. The words for
 * an index may also qualify a coordinate, as in CDP_X or "inline (m)". */
bool tlrs_names_other_quantity(tlrs_cell cell);

/* Whether a line gives the unit of the data as another than ours. A unit after a number, or in a
 * line that does not speak of the data, is only part of a title. */
bool tlrs_names_foreign_unit(tlrs_cell line, bool of_points);

/* Cuts the next word off the text. A capital after a small letter begins a word, as in DepthFt. */
bool tlrs_next_word(tlrs_cell *rest, tlrs_cell *word);

bool tlrs_is_unit(tlrs_cell word);

/* Whether a word is a unit of that quantity, but not our own. */
bool tlrs_is_foreign_unit(tlrs_quantity quantity, tlrs_cell word);

#endif
