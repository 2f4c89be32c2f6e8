/* A small file of records, which is also the lock on an output. Records count only once sealed,
 * so the process or the machine may die at any instant. For lib/io alone. */
#ifndef TLRS_IO_OUTPUT_JOURNAL_H
#define TLRS_IO_OUTPUT_JOURNAL_H

#include "core/pool.h"

#include <stdbool.h>

typedef struct {
    int64_t kind, bytes;
    char data[];
} tlrs_record;

/* The records from the first up to some point. */
typedef struct {
    int64_t bytes, checksum;
} tlrs_journal_extent;

typedef struct {
    const char *path;
    const char *output; /* The journal has its permissions, and messages name it. */
    int descriptor;
    uint64_t owner;
    const char *found;   /* the sealed records at opening */
    int64_t found_bytes; /* It is 0 once they are forgotten. */
    tlrs_journal_extent at_opening, written;
} tlrs_journal;

/* Opens or creates the file, locks it and reads it; a damaged one has no records. Waits `patience`
 * seconds for a job that holds it. */
tlrs_status tlrs_journal_open(tlrs_pool *pool, const char *path, const char *output,
                              double patience, tlrs_journal *journal, tlrs_error *err);

/* The found record of that kind after `previous` (NULL to start), or NULL. */
const tlrs_record *tlrs_journal_next(const tlrs_journal *journal, int64_t kind,
                                     const tlrs_record *previous);

void tlrs_journal_forget(tlrs_journal *journal);

/* Undoes all since the opening: the file holds the records that were found, even if forgotten. */
tlrs_status tlrs_journal_restore(tlrs_journal *journal, tlrs_error *err);

/* Becomes the file's one writer, keeping the found records unless they were forgotten. */
tlrs_status tlrs_journal_claim(tlrs_journal *journal, tlrs_error *err);

/* Fails if another job has claimed it since, as can happen where locks do not work. */
tlrs_status tlrs_journal_check_claim(const tlrs_journal *journal, tlrs_error *err);

tlrs_status tlrs_journal_append(tlrs_journal *journal, int64_t kind, const void *data,
                                int64_t bytes, tlrs_error *err);

/* Makes those records last. Another thread may be appending meanwhile. */
tlrs_status tlrs_journal_seal(const tlrs_journal *journal, tlrs_journal_extent extent,
                              tlrs_error *err);

#endif
