/* An output that appears under its name only when whole. */
#ifndef TLRS_IO_OUTPUT_STAGED_FILE_H
#define TLRS_IO_OUTPUT_STAGED_FILE_H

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

/* The steps of writing an output. `path` is its name, for messages. */

/* A link is written through. Anything but a plain file is refused: a rename would destroy it. */
tlrs_status tlrs_output_target(tlrs_pool *pool, const char *path, const char **target,
                               tlrs_error *err);

tlrs_status tlrs_output_write(const char *path, int descriptor, int64_t offset, const void *data,
                              int64_t bytes, tlrs_error *err);

/* Some file systems cannot sync, which is no failure. */
tlrs_status tlrs_output_sync(const char *path, int descriptor, tlrs_error *err);

/* Gives TLRS_EIO, with a message for that error number. */
tlrs_status tlrs_output_refuse(const char *path, int cause, tlrs_error *err);

/* Whether the name still leads to that open file. */
bool tlrs_names_file(const char *path, int descriptor);

/* Differs between processes and between calls. */
uint64_t tlrs_unique_number(void);

#endif
