/* An output that appears under its name only when whole. */
#ifndef TLRS_IO_OUTPUT_STAGED_FILE_H
#define TLRS_IO_OUTPUT_STAGED_FILE_H

#include "io/output/target.h"

typedef struct {
    const char *path;      /* the name it will have */
    const char *temporary; /* where to write meanwhile: unique, and in the same folder */
    bool committed;
} tlrs_staged_file;

/* Creates the temporary file, so an unwritable folder is found before the work. Unless committed,
 * it is removed with the pool. A second output that leads to the same file is refused. */
tlrs_status tlrs_staged_file_begin(tlrs_pool *pool, const char *path, tlrs_staged_file **file,
                                   tlrs_error *err);

/* Syncs the closed temporary file and renames it over any older output. */
tlrs_status tlrs_staged_file_commit(tlrs_staged_file *file, tlrs_error *err);

/* Removes every temporary file of this process. Safe in a signal handler. */
void tlrs_staged_files_abandon(void);

/* The steps of writing an output. `path` is its name, for messages. */

tlrs_status tlrs_output_write(const char *path, int descriptor, int64_t offset, const void *data,
                              int64_t bytes, tlrs_error *err);

/* Some file systems cannot sync, which is no failure. */
tlrs_status tlrs_output_sync(const char *path, int descriptor, tlrs_error *err);

/* When to sync again, after a sync that began at `start` and has just ended. Syncing then takes a
 * tenth of the time at most, unless that would risk much work. */
double tlrs_next_sync_time(double start);

/* Reports a value that a dataset cannot hold, which is TLRS_ENUMERIC. */
tlrs_status tlrs_output_refuse_values(const char *path, const char *dataset, tlrs_error *err);

/* Syncs and closes a finished file, and gives it the name and the permissions of `target`. */
tlrs_status tlrs_output_replace(const char *path, int descriptor, const char *finished,
                                const char *target, tlrs_error *err);

/* Differs between processes and between calls. */
uint64_t tlrs_unique_number(void);

#endif
