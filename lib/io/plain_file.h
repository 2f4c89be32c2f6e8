/* The bytes of a file, for the formats that need no library. */
#ifndef TLRS_IO_PLAIN_FILE_H
#define TLRS_IO_PLAIN_FILE_H

#include "io/output/staged_file.h"

typedef struct {
    int descriptor;
    int64_t size;
    const char *path; /* for messages */
} tlrs_plain_file;

/* Refuses a missing or empty file, a folder and a pipe. The pool closes it. */
tlrs_status tlrs_plain_file_open(tlrs_pool *pool, const char *path, tlrs_plain_file **file,
                                 tlrs_error *err);

/* Reads exactly `size` bytes. Threads may call it at once, each with its own err. */
tlrs_status tlrs_plain_file_read(const tlrs_plain_file *file, int64_t offset, int64_t size,
                                 void *bytes, tlrs_error *err);

/* An empty file without a name, in the folder that the output `beside` goes to, or in the system's
 * temporary folder if that is NULL. It vanishes with the pool, or however the process ends. */
tlrs_status tlrs_scratch_file_create(tlrs_pool *pool, const char *beside, tlrs_plain_file **file,
                                     tlrs_error *err);

/* Opens the temporary file of a staged output, for appending. Messages use the output's name. */
tlrs_status tlrs_plain_file_stage(tlrs_pool *pool, const tlrs_staged_file *staged,
                                  tlrs_plain_file **file, tlrs_error *err);

tlrs_status tlrs_plain_file_append(tlrs_plain_file *file, const void *bytes, int64_t size,
                                   tlrs_error *err);

/* Writes anywhere in a scratch file, whose size is then not kept. Threads may call it at once. */
tlrs_status tlrs_plain_file_write(const tlrs_plain_file *file, int64_t offset, const void *bytes,
                                  int64_t size, tlrs_error *err);

/* Whether `path` is "-", for standard input, or names a pipe. */
bool tlrs_is_stream(const char *path);

/* Copies such a stream to a scratch file, so that it can be read more than once. */
tlrs_status tlrs_stream_spool(tlrs_pool *pool, const char *path, const char *beside,
                              tlrs_plain_file **file, tlrs_error *err);

typedef enum {
    TLRS_FORMAT_UNKNOWN, /* SEG-Y, SU and text have no signature */
    TLRS_FORMAT_HDF5,
    TLRS_FORMAT_MAT5,
    TLRS_FORMAT_NPY,
    TLRS_FORMAT_ZIP,
    TLRS_FORMAT_NETCDF3,
    TLRS_FORMAT_PACKED /* gzip, xz, bzip2 or zstd */
} tlrs_format;

tlrs_format tlrs_plain_file_format(const tlrs_plain_file *file);

/* For messages, such as "a NumPy .npy file". */
const char *tlrs_format_name(tlrs_format format);

/* Opens the file only to tell its format. */
tlrs_status tlrs_format_of(const char *path, tlrs_format *format, tlrs_error *err);

#endif
