/* The ways in which a file might be laid out, each rated against its bytes. Writers leave fields
 * unset or full of rubbish, so no header is believed until the traces bear it out. */
#ifndef TLRS_IO_SEGY_CANDIDATES_H
#define TLRS_IO_SEGY_CANDIDATES_H

#include "io/segy/segy.h"

/* A layout is whole if its traces fill the file, and confirmed if later trace headers stand where
 * it puts them. */
typedef enum {
    SEGY_NO_FIT,
    SEGY_CUT,
    SEGY_CUT_CONFIRMED,
    SEGY_WHOLE,
    SEGY_WHOLE_CONFIRMED
} segy_fit;

typedef struct {
    tlrs_segy_layout layout;
    segy_fit fit;
    int64_t binary_header; /* This is the offset of the 3600 bytes of SEG-Y's file header. */
    bool uses_revision_2;  /* The fields that revision 2 adds are believed. */
} segy_candidate;

/* Reads bytes if the file has them. */
bool tlrs_segy_peek(const tlrs_plain_file *file, int64_t offset, int64_t size, char *bytes);

/* Gives a 16-bit field in the header of a trace, or -1 beyond the end of the file. */
int64_t tlrs_segy_peek_field(const tlrs_plain_file *file, const tlrs_segy_layout *layout,
                             int64_t trace, int position);

/* Each gives the best layout in one byte order. `samples` is the user's count a trace, or 0. With
 * `assume_floats`, samples have 4 bytes whatever the format code says. */
segy_candidate tlrs_su_candidate(const tlrs_plain_file *file, bool big_endian, int64_t samples);
segy_candidate tlrs_segy_candidate(const tlrs_plain_file *file, bool big_endian, int64_t samples,
                                   bool assume_floats);

#endif
