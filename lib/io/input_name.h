/* FILE:/name, the way a user picks a dataset. */
#ifndef TLRS_IO_INPUT_NAME_H
#define TLRS_IO_INPUT_NAME_H

#include "core/pool.h"

#include <stdbool.h>

typedef struct {
    const char *path;
    const char *dataset; /* with its leading slash; NULL for the default one */
} tlrs_input_name;

/* Text that names an existing file is a path, even with ":/" in it. */
tlrs_status tlrs_input_name_parse(tlrs_pool *pool, const char *text, tlrs_input_name *name,
                                  tlrs_error *err);

typedef struct {
    int64_t count;
    const char **items;
} tlrs_names;

typedef enum { TLRS_FILE_SLICES, TLRS_FILE_GATHERS, TLRS_FILE_KERNEL } tlrs_file_kind;

/* By content: a kernel has the attribute `tlr_format_version`, and gathers have /time and a real
 * dataset of three axes. Anything else that opens is left for the slice reader to judge. */
tlrs_status tlrs_file_kind_of(const char *text, tlrs_file_kind *kind, tlrs_error *err);

/* Whether it is a kernel, or an HDF5 file of slices. A file that cannot be opened is neither. */
bool tlrs_file_is_in_frequency(const char *text);

#endif
