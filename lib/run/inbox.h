/* Brings a batch's input to the device, a piece at a time, through pinned memory. Where the job
 * overlaps, the next batch comes in as a chore while this one is solved. Not collective. */
#ifndef TLRS_RUN_INBOX_H
#define TLRS_RUN_INBOX_H

#include "backend/device.h"

typedef struct tlrs_inbox tlrs_inbox;

typedef struct tlrs_order {
    /* Called once for each piece, in turn. It writes the piece's floats to the host's `values`. */
    tlrs_status (*fill)(const struct tlrs_order *order, int64_t piece, float *values,
                        tlrs_error *err);
    void *state;
    tlrs_span batch; /* tells one order from another */
    int64_t pieces, piece_size;
    int64_t extras; /* calls that come first, for pieces -extras to -1, with no values */
} tlrs_order;

typedef struct {
    tlrs_device *device;
    float *room;                     /* on the device */
    int64_t capacity, largest_piece; /* in floats; the room holds at least one piece */
    bool overlaps;
} tlrs_inbox_plan;

tlrs_status tlrs_inbox_make(tlrs_pool *pool, const tlrs_inbox_plan *plan, tlrs_inbox **inbox,
                            tlrs_error *err);

/* Starts on as much of the next order as there is room for. A failure waits until that is taken. */
void tlrs_inbox_expect(tlrs_inbox *inbox, const tlrs_order *order);

/* These two complete an order, expected or not. This one puts its pieces one behind the other. */
tlrs_status tlrs_inbox_take(tlrs_inbox *inbox, const tlrs_order *order, float *to, tlrs_error *err);

/* Piece c is [trace][sample], and becomes column c of block[sample][trace][column]. The other
 * columns become zero. */
tlrs_status tlrs_inbox_take_columns(tlrs_inbox *inbox, const tlrs_order *order,
                                    tlrs_time_shape shape, float *block, tlrs_error *err);

#endif
