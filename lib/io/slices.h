/* Frequency slices: slice[source][receiver] is one bin of the traces' plain DFT. Not collective. */
#ifndef TLRS_IO_SLICES_H
#define TLRS_IO_SLICES_H

#include "core/context.h"
#include "core/survey.h"
#include "io/input_name.h"

typedef struct tlrs_slice_reader tlrs_slice_reader;

/* Several files must hold separate frequencies of one survey; the first fixes the stations' order.
 * Everything but the slices' values is checked here. */
tlrs_status tlrs_slice_reader_open(tlrs_pool *pool, const tlrs_context *context, tlrs_names inputs,
                                   tlrs_slice_reader **reader, tlrs_error *err);

const tlrs_survey *tlrs_slice_reader_survey(const tlrs_slice_reader *reader);

/* The file that holds slice `index`, for messages. Slices are counted as in survey->bins. */
const char *tlrs_slice_reader_path(const tlrs_slice_reader *reader, int64_t index);

/* Fills slice[source][receiver] with no second copy in memory. NaN and Inf are TLRS_EDATA. */
tlrs_status tlrs_slice_reader_read(tlrs_slice_reader *reader, int64_t index, tlrs_c32 *slice,
                                   tlrs_error *err);

/* Asks the system to start reading a slice that will be wanted soon. */
void tlrs_slice_reader_prefetch(tlrs_slice_reader *reader, int64_t index);

/* Fills columns[source][count] with the listed receivers, which may come in any order or repeat,
 * and reads little more of the file than those. */
tlrs_status tlrs_slice_reader_read_columns(tlrs_slice_reader *reader, int64_t index,
                                           const int64_t *receivers, int64_t count,
                                           tlrs_c32 *columns, tlrs_error *err);

typedef struct tlrs_slice_writer tlrs_slice_writer;

/* The survey must outlive the writer. Unless committed, the file vanishes with the pool. */
tlrs_status tlrs_slice_writer_create(tlrs_pool *pool, const tlrs_context *context, const char *path,
                                     const tlrs_survey *survey, tlrs_slice_writer **writer,
                                     tlrs_error *err);

/* Writes rows[sources.count][receiver] of slice `index`; pieces may come in any order. */
tlrs_status tlrs_slice_writer_write(tlrs_slice_writer *writer, int64_t index, tlrs_span sources,
                                    const tlrs_c32 *rows, tlrs_error *err);

tlrs_status tlrs_slice_writer_commit(tlrs_slice_writer *writer, tlrs_error *err);

#endif
