/* What the trace identification code, trid, says that a trace holds. */
#ifndef TLRS_IO_SEGY_TRACE_CODE_H
#define TLRS_IO_SEGY_TRACE_CODE_H

typedef enum {
    TLRS_TRACE_SEISMIC,
    TLRS_TRACE_DEAD,
    TLRS_TRACE_DUMMY,
    TLRS_TRACE_RECORDER,   /* A time break, sweep or other channel of the recording system. */
    TLRS_TRACE_OTHER,      /* A signature, or some other quantity than recorded ground motion. */
    TLRS_TRACE_TRANSFORMED /* One of SU's spectra, attributes or packed forms. */
} tlrs_trace_kind;

/* A code that neither SEG-Y nor SU assigns counts as a seismic component of its own. */
tlrs_trace_kind tlrs_trace_kind_of(int code);

/* Gives a few words for a message, such as "pressure". */
const char *tlrs_trace_code_name(int code);

#endif
