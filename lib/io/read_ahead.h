/* Brings parts of files into the system's cache while the caller works. */
#ifndef TLRS_IO_READ_AHEAD_H
#define TLRS_IO_READ_AHEAD_H

#include "core/numeric.h"
#include "core/pool.h"

typedef struct tlrs_read_ahead tlrs_read_ahead;

/* Keeps up to `capacity` requests at a time. They are only advice, so the other calls cannot fail.
 */
tlrs_status tlrs_read_ahead_create(tlrs_pool *pool, int64_t capacity, tlrs_read_ahead **ahead,
                                   tlrs_error *err);

/* Drops what is left of requests that were started. */
void tlrs_read_ahead_add(tlrs_read_ahead *ahead, const char *path, tlrs_span bytes);

/* Starts on what was added, and returns at once. */
void tlrs_read_ahead_start(tlrs_read_ahead *ahead);

#endif
