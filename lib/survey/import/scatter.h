/* Finds coordinates that scatter about their stations, as a navigation system's do from shot to
 * shot. Each reading would become a station, in a table of traces that is mostly empty. */
#ifndef TLRS_SURVEY_IMPORT_SCATTER_H
#define TLRS_SURVEY_IMPORT_SCATTER_H

#include "survey/import/trace_index.h"

typedef struct {
    double snap;           /* This distance merges the readings. It is 0 if they do not scatter. */
    int64_t rows, columns; /* So many stations are left after that. */
} tlrs_scatter;

tlrs_status tlrs_scatter_find(const tlrs_trace_index *index, tlrs_scatter *scatter,
                              tlrs_error *err);

#endif
