/* The traces of SEG-Y, SU, NumPy and gathers files, numbered through all of them. Not collective.
 */
#ifndef TLRS_IO_SEGY_TRACES_H
#define TLRS_IO_SEGY_TRACES_H

#include "core/context.h"
#include "io/input_name.h"
#include "io/segy/segy.h"

typedef struct {
    int64_t trace_count, sample_count;
    double dt;               /* 0 if the files give none, or contradict themselves */
    const char *name;        /* of the first file, for messages */
    const char *description; /* of its format */
    tlrs_segy_layout layout; /* of the first file; zero if that holds gathers */
} tlrs_trace_set;

typedef struct tlrs_trace_reader tlrs_trace_reader;

/* "-" is standard input. Streams are first copied to a scratch file near `beside`, as in
 * tlrs_scratch_file_create. The files must share their dt and number of samples. */
tlrs_status tlrs_trace_reader_open(tlrs_pool *pool, const tlrs_context *context, tlrs_names inputs,
                                   const tlrs_segy_options *options, const char *beside,
                                   tlrs_trace_reader **opened, tlrs_error *err);

const tlrs_trace_set *tlrs_trace_reader_set(const tlrs_trace_reader *reader);

/* Refuses a set whose dt is unknown. */
tlrs_status tlrs_trace_set_check_dt(const tlrs_trace_set *set, tlrs_error *err);

/* Reads the listed traces, which ascend, on all threads. `samples` is [count][sample_count], or
 * NULL for the headers alone. NaN and Inf are TLRS_EDATA. */
tlrs_status tlrs_trace_reader_read(tlrs_trace_reader *reader, const int64_t *traces, int64_t count,
                                   tlrs_trace_header *headers, double *samples, tlrs_error *err);

/* The file that holds *trace, which becomes its number there, counted from 1. */
const char *tlrs_trace_reader_locate(const tlrs_trace_reader *reader, int64_t *trace);

/* Fails with TLRS_EDATA and the message "FILE: trace N " followed by `cause`. */
tlrs_status tlrs_trace_reader_refuse(const tlrs_trace_reader *reader, int64_t trace,
                                     const char *cause, tlrs_error *err);

#endif
