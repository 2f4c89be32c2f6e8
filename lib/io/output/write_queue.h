/* Writes a file from a thread of its own, so that the disk works while the next batch is solved.
 * A failure is reported by the next call. For lib/io alone. */
#ifndef TLRS_IO_OUTPUT_WRITE_QUEUE_H
#define TLRS_IO_OUTPUT_WRITE_QUEUE_H

#include "core/stop.h"
#include "io/output/journal.h"

typedef struct tlrs_write_queue tlrs_write_queue;

/* Holds at most `capacity` bytes; a caller that is further ahead waits. Once a stop is requested,
 * seals are made without delay. */
tlrs_status tlrs_write_queue_start(tlrs_pool *pool, int descriptor, const tlrs_journal *journal,
                                   int64_t capacity, const tlrs_stop *stop,
                                   tlrs_write_queue **queue, tlrs_error *err);

/* The data are copied. */
tlrs_status tlrs_write_queue_put(tlrs_write_queue *queue, int64_t offset, const void *data,
                                 int64_t bytes, tlrs_error *err);

/* Seals the journal as it is now, soon after all that was put so far is on the disk. */
tlrs_status tlrs_write_queue_seal(tlrs_write_queue *queue, tlrs_error *err);

/* Does all that is left and ends the thread. May be called again. */
tlrs_status tlrs_write_queue_finish(tlrs_write_queue *queue, tlrs_error *err);

#endif
