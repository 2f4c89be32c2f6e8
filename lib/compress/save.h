/* Writes an open kernel as one file. Not collective. */
#ifndef TLRS_COMPRESS_SAVE_H
#define TLRS_COMPRESS_SAVE_H

#include "compress/kernel.h"
#include "io/plain_file.h"

/* From one file, byte for byte. */
tlrs_status tlrs_kernel_copy(const tlrs_context *context, const tlrs_plain_file *file,
                             const char *path, tlrs_error *err);

/* From several, which must have the same tiles. */
tlrs_status tlrs_kernel_join(const tlrs_context *context, const tlrs_kernel *kernel,
                             const char *path, tlrs_error *err);

#endif
