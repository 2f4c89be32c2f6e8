/* Brings part of a file into the system's cache while the caller works. */
#ifndef TLRS_IO_READ_AHEAD_H
#define TLRS_IO_READ_AHEAD_H

#include "core/numeric.h"
#include "core/pool.h"

typedef struct tlrs_read_ahead tlrs_read_ahead;

tlrs_status tlrs_read_ahead_create(tlrs_pool *pool, tlrs_read_ahead **ahead, tlrs_error *err);

/* Returns at once, and drops any earlier request. It is only advice, so it cannot fail. */
void tlrs_read_ahead_start(tlrs_read_ahead *ahead, const char *path, tlrs_span bytes);

#endif
