/* The files in which an HDF5 file keeps values outside itself. */
#ifndef TLRS_IO_HDF5_LINKED_FILES_H
#define TLRS_IO_HDF5_LINKED_FILES_H

#include "io/input_name.h"

/* Lists `path` first, and then each existing file that it leads to, directly or not, by an external
 * link or a virtual dataset. A file that cannot be opened as HDF5 leads nowhere:
 * it is left for its reader to judge. */
tlrs_status tlrs_linked_files(tlrs_pool *pool, const char *path, tlrs_names *files,
                              tlrs_error *err);

#endif
