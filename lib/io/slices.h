/* Frequency slices: slice[source][receiver] is one bin of the traces' plain DFT. Only
 * tlrs_slice_writer_collect is collective. */
#ifndef TLRS_IO_SLICES_H
#define TLRS_IO_SLICES_H

#include "core/context.h"
#include "core/survey.h"
#include "io/input_name.h"
#include "io/parameters.h"

typedef struct tlrs_slice_reader tlrs_slice_reader;

/* Several files must hold separate frequencies of one survey; the first fixes the stations' order.
 * Everything but the slices' values is checked here. */
tlrs_status tlrs_slice_reader_open(tlrs_pool *pool, const tlrs_context *context, tlrs_names inputs,
                                   tlrs_slice_reader **reader, tlrs_error *err);

typedef enum { TLRS_CONVENTION_DFT, TLRS_CONVENTION_PYLOPS } tlrs_convention;

/* What a user says about slices that other programs saved. Whatever is 0 or NULL comes from the
 * files. docs/files.md describes each member under the option of the same name. */
typedef struct {
    const char *dataset, *imaginary;
    const char *axes; /* such as "srf" */
    double dt;
    int64_t nfft, nt;
    const char *first_bin;           /* as text, since 0 is a bin */
    const char *frequencies;         /* a table or FILE:/name */
    const char *sources, *receivers; /* a table, FILE:/name or a grid */
    const char *geometry;            /* a file with stations and perhaps times */
    tlrs_convention convention;
} tlrs_slice_dialect;

/* As tlrs_slice_reader_open. The dialect's texts must outlive the reader. */
tlrs_status tlrs_slice_reader_open_as(tlrs_pool *pool, const tlrs_context *context,
                                      tlrs_names inputs, const tlrs_slice_dialect *dialect,
                                      tlrs_slice_reader **opened, tlrs_error *err);

const tlrs_survey *tlrs_slice_reader_survey(const tlrs_slice_reader *reader);

/* The file that holds slice `index`, for messages. Slices are counted as in survey->bins. */
const char *tlrs_slice_reader_path(const tlrs_slice_reader *reader, int64_t index);

/* Fills slice[source][receiver]. NaN and Inf are TLRS_EDATA. There is no second copy in memory,
 * unless the file is MAT 5 or .npz, or stores several frequencies interleaved. */
tlrs_status tlrs_slice_reader_read(tlrs_slice_reader *reader, int64_t index, tlrs_c32 *slice,
                                   tlrs_error *err);

/* Fills columns[source][count] with the listed receivers, which may come in any order or repeat,
 * and reads little more of the file than those. */
tlrs_status tlrs_slice_reader_read_columns(tlrs_slice_reader *reader, int64_t index,
                                           const int64_t *receivers, int64_t count,
                                           tlrs_c32 *columns, tlrs_error *err);

/* Likewise fills rows[count][receiver] with the listed sources, which must exist and not repeat. */
tlrs_status tlrs_slice_reader_read_rows(tlrs_slice_reader *reader, int64_t index,
                                        const int64_t *sources, int64_t count, tlrs_c32 *rows,
                                        tlrs_error *err);

/* Whether the slice is stored source by source, so that it can be read in runs of sources. */
bool tlrs_slice_reader_has_runs(tlrs_slice_reader *reader, int64_t index);

/* Fills rows[source][receiver] with a run of the sources of such a slice. */
tlrs_status tlrs_slice_reader_read_run(tlrs_slice_reader *reader, int64_t index, tlrs_span sources,
                                       tlrs_c32 *rows, tlrs_error *err);

typedef struct tlrs_slice_writer tlrs_slice_writer;

/* The survey must outlive the writer. Unless committed, the file vanishes with the pool. */
tlrs_status tlrs_slice_writer_create(tlrs_pool *pool, const tlrs_context *context, const char *path,
                                     const tlrs_survey *survey, tlrs_slice_writer **writer,
                                     tlrs_error *err);

/* Writes rows[sources.count][receiver] of slice `index`; pieces may come in any order. */
tlrs_status tlrs_slice_writer_write(tlrs_slice_writer *writer, int64_t index, tlrs_span sources,
                                    const tlrs_c32 *rows, tlrs_error *err);

/* The same for some of the receivers, which must be all of them if there are several sources. */
tlrs_status tlrs_slice_writer_write_part(tlrs_slice_writer *writer, int64_t index,
                                         tlrs_span sources, tlrs_span receivers,
                                         const tlrs_c32 *rows, tlrs_error *err);

/* Collective. Rank i holds these rows of slice slices.first + i, for i below slices.count. Rank 0
 * has the writer, and receives the others' rows over its own. */
tlrs_status tlrs_slice_writer_collect(tlrs_slice_writer *writer, const tlrs_ranks *ranks,
                                      tlrs_span slices, tlrs_span sources, int64_t receivers,
                                      tlrs_c32 *rows, tlrs_error *err);

/* Where the slices start in a checkpoint's partial file, or 0 without one. */
int64_t tlrs_slice_writer_offset(const tlrs_slice_writer *writer);

tlrs_status tlrs_slice_writer_record(tlrs_slice_writer *writer, const tlrs_parameter *parameters,
                                     tlrs_error *err);

tlrs_status tlrs_slice_writer_commit(tlrs_slice_writer *writer, tlrs_error *err);

#endif
