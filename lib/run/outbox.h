/* Takes results from the device, through pinned memory and messages, to rank 0's file. Where the
 * job overlaps, that is a chore, done while the next batch is solved.
 *
 * All ranks post the same number of parcels. Rank 0 writes them in that order, and each of them
 * rank by rank. */
#ifndef TLRS_RUN_OUTBOX_H
#define TLRS_RUN_OUTBOX_H

#include "backend/device.h"
#include "io/hdf5/gathers.h"

enum { TLRS_PARCEL_COLUMNS = 16, TLRS_MOST_NOTE_BYTES = 2080 };

typedef struct tlrs_outbox tlrs_outbox;

typedef struct {
    const tlrs_context *context;
    tlrs_device *device;
    tlrs_gather_writer *writer; /* on rank 0 */
    float *room;                /* on the device, [parcels][parcel_size] */
    int64_t parcel_size;
    /* The same on all ranks. */
    int64_t piece_size; /* the most floats of one copy, message or write; at least a trace */
    int64_t parcels;
    bool overlaps;
} tlrs_outbox_plan;

/* Not collective; but releasing the pool is, if a job fails with parcels on their way. */
tlrs_status tlrs_outbox_make(tlrs_pool *pool, const tlrs_outbox_plan *plan, tlrs_outbox **outbox,
                             tlrs_error *err);

/* Up to TLRS_PARCEL_COLUMNS neighbouring columns of a block in time, and where they go. */
typedef struct {
    const char *field; /* must outlive the outbox */
    tlrs_span gathers, traces;
    int64_t samples;
    double scales[TLRS_PARCEL_COLUMNS];
} tlrs_parcel;

/* Collective. Copies the columns that start at `block`, which is `width` wide. The failure may be
 * that of an earlier parcel. */
tlrs_status tlrs_outbox_post(tlrs_outbox *outbox, const tlrs_parcel *parcel, const float *block,
                             int64_t width, tlrs_error *err);

/* Collective. Has the note saved in the checkpoint once all that is posted has been written. */
tlrs_status tlrs_outbox_save(tlrs_outbox *outbox, const void *note, int64_t bytes, tlrs_error *err);

/* Collective. Writes all that is left. */
tlrs_status tlrs_outbox_flush(tlrs_outbox *outbox, tlrs_error *err);

#endif
