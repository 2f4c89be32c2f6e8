/* The partial file of an output, as each process that writes values into it has it open. Such a
 * process never calls HDF5, and never changes the file's size. */
#ifndef TLRS_IO_OUTPUT_SHARED_FILE_H
#define TLRS_IO_OUTPUT_SHARED_FILE_H

#include "core/numeric.h"
#include "core/pool.h"

#include <limits.h>
#include <stdbool.h>

/* How another process finds the file. It is plain data, for a message. */
typedef struct {
    char output[PATH_MAX], path[PATH_MAX]; /* The first is for error messages. */
    uint64_t token; /* The file starts with it, which tells it from another node's of that name. */
} tlrs_file_key;

typedef struct {
    tlrs_file_key key;
    int descriptor;
    int64_t block_bytes; /* The file system caches and locks it in blocks of this size. */
    char *reserved;      /* addresses, among which a file in memory is mapped */
    char *mapping;
    int64_t mapping_bytes;
} tlrs_shared_file;

/* Gives false if this process does not see that very file, or may not write it. */
bool tlrs_shared_file_open(const tlrs_file_key *key, tlrs_shared_file *file);
void tlrs_shared_file_close(tlrs_shared_file *file);

/* Whether the file lies on a tmpfs, where space cannot be reserved without filling it. */
bool tlrs_file_is_in_memory(int descriptor);

/* Gives the part of these bytes that may be stored at file->mapping until they are unmapped. It is
 * whole huge pages, or empty. Threads may map different bytes at once. */
tlrs_span tlrs_shared_file_map(const tlrs_shared_file *file, tlrs_span bytes);
void tlrs_shared_file_unmap(const tlrs_shared_file *file, tlrs_span mapped);

#endif
