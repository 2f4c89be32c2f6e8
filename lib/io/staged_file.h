/* An output that appears under its name only when whole. */
#ifndef TLRS_IO_STAGED_FILE_H
#define TLRS_IO_STAGED_FILE_H

#include "core/pool.h"

#include <stdbool.h>

typedef struct {
    const char *path;      /* the name it will have */
    const char *temporary; /* where to write meanwhile: unique, and in the same folder */
    bool committed;
} tlrs_staged_file;

/* Creates the temporary file, so an unwritable folder is found before the work. Unless committed,
 * it is removed with the pool. */
tlrs_status tlrs_staged_file_begin(tlrs_pool *pool, const char *path, tlrs_staged_file **file,
                                   tlrs_error *err);

/* Syncs the closed temporary file and renames it over any older output. */
tlrs_status tlrs_staged_file_commit(tlrs_staged_file *file, tlrs_error *err);

/* Removes every temporary file of this process. Safe in a signal handler. */
void tlrs_staged_files_abandon(void);

#endif
