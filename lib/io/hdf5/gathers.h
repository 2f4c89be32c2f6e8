/* Gathers: real [gather][trace][time] fields with their axes. Not collective. */
#ifndef TLRS_IO_HDF5_GATHERS_H
#define TLRS_IO_HDF5_GATHERS_H

#include "core/context.h"
#include "core/survey.h"
#include "io/input_name.h"
#include "io/parameters.h"

typedef struct {
    tlrs_stations gathers, traces;
    double dt;         /* 0 when a file has a single sample */
    double start_time; /* of the first sample; need not be a multiple of dt */
    int64_t sample_count;
} tlrs_gather_axes;

typedef struct tlrs_gather_reader tlrs_gather_reader;

/* Several files must share traces and times; their gathers follow one another, and the first file
 * fixes the traces' order. Everything but the samples is checked here. */
tlrs_status tlrs_gather_reader_open(tlrs_pool *pool, tlrs_names inputs, tlrs_gather_reader **reader,
                                    tlrs_error *err);

/* Gathers that share chunks are read together, up to 256 MB of them. This call, before the first
 * read, makes that limit a sixteenth of the free memory. */
void tlrs_gather_reader_fit_memory(tlrs_gather_reader *reader, const tlrs_context *context);

const tlrs_gather_axes *tlrs_gather_reader_axes(const tlrs_gather_reader *reader);

/* Gives one gather as *scale times samples[trace][time], where *scale is a power of two that
 * brings the largest sample into [0.5, 1), or 1 if all are zero. So a file of doubles may hold any
 * magnitude. Missing values, NaN and Inf are TLRS_EDATA. */
tlrs_status tlrs_gather_reader_read(tlrs_gather_reader *reader, int64_t gather, float *samples,
                                    double *scale, tlrs_error *err);

/* Fills traveltime[trace] and sets *found, if that gather's file has /traveltime. */
tlrs_status tlrs_gather_reader_traveltime(tlrs_gather_reader *reader, int64_t gather,
                                          double *traveltime, bool *found, tlrs_error *err);

/* Likewise for /delay: when a plane-wave source passes each trace's station. */
tlrs_status tlrs_gather_reader_delay(tlrs_gather_reader *reader, int64_t gather, double *delay,
                                     bool *found, tlrs_error *err);

/* For a caller that copies the traces to where /delay cannot follow. */
tlrs_status tlrs_gather_reader_warn_of_delay(tlrs_gather_reader *reader,
                                             const tlrs_context *context, const char *path,
                                             tlrs_error *err);

/* That gather's value of a label, such as "/angle"; NaN if its file has none. */
tlrs_status tlrs_gather_reader_label(tlrs_gather_reader *reader, int64_t gather, const char *name,
                                     double *value, tlrs_error *err);

typedef struct tlrs_gather_writer tlrs_gather_writer;

/* Writes the axes. Unless committed, the file vanishes with the pool. */
tlrs_status tlrs_gather_writer_create(tlrs_pool *pool, const tlrs_context *context,
                                      const char *path, const tlrs_gather_axes *axes,
                                      tlrs_gather_writer **writer, tlrs_error *err);

/* Writes values[gather], known beforehand, such as the angles of plane waves. */
tlrs_status tlrs_gather_writer_label(tlrs_gather_writer *writer, const char *name,
                                     const char *description, const char *units,
                                     const double *values, tlrs_error *err);

/* What the rows and columns of a field are. Every field has one entry for each gather. */
typedef enum {
    TLRS_FIELD_TRACES,    /* [gather][trace][time] on /time */
    TLRS_FIELD_TWO_SIDED, /* [gather][trace][time] on /time_two_sided, `length` samples about 0 */
    TLRS_FIELD_PER_TRACE, /* [gather][trace], such as /traveltime */
    TLRS_FIELD_HISTORY    /* [gather][iteration], `length` of them */
} tlrs_field_kind;

typedef struct {
    const char *name; /* of the dataset, without a slash; must outlive the writer */
    const char *description;
    const char *units; /* NULL where they follow the input's */
    tlrs_field_kind kind;
    int64_t length;
    /* The rough size of the values; 0 means ordinary. Fields are floats, unless this lies outside
     * [1e-25, 1e25], where they are doubles. The driver sets it from the first batch. */
    double magnitude;
} tlrs_field;

#define TLRS_DELAY_FIELD                                                                           \
    ((tlrs_field){.name = "delay",                                                                 \
                  .description = "when the plane-wave source passes the station",                  \
                  .units = "s",                                                                    \
                  .kind = TLRS_FIELD_PER_TRACE})

tlrs_status tlrs_gather_writer_add(tlrs_gather_writer *writer, const tlrs_field *field,
                                   tlrs_error *err);

/* Writes scale * values into one gather of an added field. `rows` are traces, each with all its
 * samples, or iterations for a history. A value that is not finite as stored is TLRS_ENUMERIC. */
tlrs_status tlrs_gather_writer_write(tlrs_gather_writer *writer, const char *name, int64_t gather,
                                     tlrs_span rows, const float *values, double scale,
                                     tlrs_error *err);

/* Where an added field starts in a checkpoint's partial file; 0 without one, or for doubles. */
int64_t tlrs_gather_writer_offset(const tlrs_gather_writer *writer, const char *name);

tlrs_status tlrs_gather_writer_record(tlrs_gather_writer *writer, const tlrs_parameter *parameters,
                                      tlrs_error *err);

tlrs_status tlrs_gather_writer_commit(tlrs_gather_writer *writer, tlrs_error *err);

#endif
