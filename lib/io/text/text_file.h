/* Text in the encodings and line endings that editors write. */
#ifndef TLRS_IO_TEXT_TEXT_FILE_H
#define TLRS_IO_TEXT_TEXT_FILE_H

#include "core/pool.h"

/* Reads UTF-8, UTF-16 or a one-byte encoding from a file or a pipe. *text is UTF-8: lines end in
 * '\n', marks of byte order are gone, and typeset spaces, minus signs and en dashes are plain ones.
 */
tlrs_status tlrs_text_read(tlrs_pool *pool, const char *path, char **text, tlrs_error *err);

#endif
