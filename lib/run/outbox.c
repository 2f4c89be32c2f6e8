#include "run/outbox.h"

#include "backend/idle_tasks.h"
#include "io/output/checkpoint.h"

#include <string.h>

typedef struct {
    tlrs_parcel parcel;
    float *values;      /* on the device, [gather][trace][sample] */
    int64_t note_bytes; /* 0 without a note */
    char note[TLRS_MOST_NOTE_BYTES];
} slot;

/* Some traces of one gather. A rank's part of a parcel has at least one piece, perhaps empty. */
typedef struct {
    int64_t gather;
    tlrs_span traces;
    double scale;
    int64_t is_last, is_spoiled;
} label;

typedef struct {
    label label;
    _Alignas(64) float values[];
} message;

struct tlrs_outbox {
    tlrs_outbox_plan plan;
    const tlrs_ranks *ranks;
    slot *slots;
    message *staging[2]; /* one is written or sent while the other is downloaded */
    int64_t posted, finished;
    int rank;      /* whose part of the oldest parcel is in hand */
    int64_t piece; /* the next of this rank's own part */
    tlrs_dispatch dispatch;
    int64_t messages; /* sent, or on rank 0 received */
    bool flushed;
    bool spoiled; /* a device failed, and the next check will say so */
    tlrs_error failure;
};

static slot *slot_of(const tlrs_outbox *outbox, int64_t parcel) {
    return &outbox->slots[parcel % outbox->plan.parcels];
}

static int64_t message_bytes(int64_t values) {
    return (int64_t)sizeof(message) + values * (int64_t)sizeof(float);
}

static label label_of(const tlrs_outbox *outbox, const tlrs_parcel *parcel, int64_t piece) {
    const int64_t each = tlrs_ceil_div(parcel->traces.count,
                                       outbox->plan.piece_size / parcel->samples),
                  count = each * parcel->gathers.count;
    if (count == 0) return (label){.is_last = true};
    const tlrs_span traces = tlrs_share(parcel->traces.count, piece % each, each);
    return (label){.gather = parcel->gathers.first + piece / each,
                   .traces = {parcel->traces.first + traces.first, traces.count},
                   .scale = parcel->scales[piece / each],
                   .is_last = piece + 1 == count};
}

static const float *values_of(const slot *own, const label *piece) {
    const tlrs_parcel *parcel = &own->parcel;
    if (piece->traces.count == 0) return own->values;
    return own->values + ((piece->gather - parcel->gathers.first) * parcel->traces.count +
                          piece->traces.first - parcel->traces.first) *
                             parcel->samples;
}

static void start_download(const tlrs_outbox *outbox, const slot *own, int64_t piece) {
    message *into = outbox->staging[piece % 2];
    into->label = label_of(outbox, &own->parcel, piece);
    outbox->plan.device->ops->copy_aside(
        outbox->plan.device, into->values, values_of(own, &into->label),
        into->label.traces.count * own->parcel.samples * (int64_t)sizeof(float));
}

static const message *download_next(tlrs_outbox *outbox, const slot *own) {
    const int64_t piece = outbox->piece++;
    message *wanted = outbox->staging[piece % 2];
    if (piece == 0) start_download(outbox, own, 0);
    if (wanted->label.is_last)
        tlrs_device_finish_aside(outbox->plan.device);
    else
        start_download(outbox, own, piece + 1);
    wanted->label.is_spoiled = outbox->plan.device->failure.status != TLRS_OK;
    return wanted;
}

static bool is_sound(const tlrs_outbox *outbox) {
    return !outbox->spoiled && outbox->failure.status == TLRS_OK;
}

static void save(tlrs_outbox *outbox, const void *note, int64_t bytes) {
    tlrs_error err;
    if (is_sound(outbox) &&
        tlrs_checkpoint_save(outbox->plan.context->checkpoint, note, bytes, &err) != TLRS_OK)
        outbox->failure = err;
}

/* After a failure rank 0 goes on receiving, so that no sender is left waiting. */
static void write_piece(tlrs_outbox *outbox, const slot *own, const label *piece,
                        const float *values) {
    tlrs_error err;
    outbox->spoiled |= piece->is_spoiled != 0;
    if (is_sound(outbox) &&
        tlrs_gather_writer_write(outbox->plan.writer, own->parcel.field, piece->gather,
                                 piece->traces, values, piece->scale, &err) != TLRS_OK)
        outbox->failure = err;
    if (!piece->is_last || ++outbox->rank < outbox->ranks->size) return;
    if (own->note_bytes > 0) save(outbox, own->note, own->note_bytes);
    outbox->rank = 0, outbox->piece = 0, outbox->finished++;
}

static bool receive(tlrs_outbox *outbox, int from) {
    const bool came = tlrs_ranks_collect(outbox->ranks, from, outbox->staging[0],
                                         message_bytes(outbox->plan.piece_size));
    outbox->messages += came;
    return came;
}

static tlrs_chore_state write_next(tlrs_outbox *outbox, const slot *own) {
    if (outbox->rank == 0 && !outbox->plan.device->is_gpu) {
        const label piece = label_of(outbox, &own->parcel, outbox->piece++);
        write_piece(outbox, own, &piece, values_of(own, &piece));
        return TLRS_CHORE_ADVANCED;
    }
    if (outbox->rank > 0 && !receive(outbox, outbox->rank)) return TLRS_CHORE_BLOCKED;
    const message *next = outbox->rank > 0 ? outbox->staging[0] : download_next(outbox, own);
    write_piece(outbox, own, &next->label, next->values);
    return TLRS_CHORE_ADVANCED;
}

static tlrs_chore_state send_next(tlrs_outbox *outbox, const slot *own) {
    const message *next = download_next(outbox, own);
    tlrs_ranks_dispatch(outbox->ranks, 0, next,
                        message_bytes(next->label.traces.count * own->parcel.samples),
                        &outbox->dispatch);
    outbox->messages++;
    if (next->label.is_last) outbox->piece = 0, outbox->finished++;
    return TLRS_CHORE_ADVANCED;
}

static tlrs_chore_state step(void *state) {
    tlrs_outbox *outbox = state;
    if (!tlrs_dispatch_is_done(&outbox->dispatch)) return TLRS_CHORE_BLOCKED;
    if (outbox->finished == outbox->posted) return TLRS_CHORE_IDLE;
    const slot *own = slot_of(outbox, outbox->finished);
    return outbox->ranks->rank == 0 ? write_next(outbox, own) : send_next(outbox, own);
}

/* MPI cannot take a message back, so those of a failed job are received and dropped. */
static void abandon(void *object) {
    tlrs_outbox *outbox = object;
    if (outbox->flushed) return;
    const bool receives = outbox->ranks->rank == 0;
    double sent = receives ? 0 : (double)outbox->messages;
    tlrs_ranks_sum(outbox->ranks, &sent, 1);
    while (receives && (double)outbox->messages < sent) receive(outbox, TLRS_ANY_RANK);
    while (!tlrs_dispatch_is_done(&outbox->dispatch)) continue;
}

tlrs_status tlrs_outbox_make(tlrs_pool *pool, const tlrs_outbox_plan *plan, tlrs_outbox **outbox,
                             tlrs_error *err) {
    tlrs_device *device = plan->device;
    tlrs_outbox *made;
    TLRS_ALLOC(pool, made, 1, err);
    *made = (tlrs_outbox){.plan = *plan, .ranks = &plan->context->ranks, .flushed = true};
    TLRS_ALLOC(pool, made->slots, plan->parcels, err);
    for (int64_t i = 0; i < plan->parcels; i++)
        made->slots[i].values = plan->room + i * plan->parcel_size;
    for (int i = 0; (device->is_gpu || made->ranks->size > 1) && i < 2; i++) {
        made->staging[i] =
            device->ops->allocate(device, pool, message_bytes(plan->piece_size), true, err);
        if (!made->staging[i]) return TLRS_ENOMEM;
    }
    TLRS_TRY(tlrs_pool_defer(pool, abandon, made, err));
    *outbox = made;
    return plan->overlaps ? tlrs_chore_add(pool, device, (tlrs_chore){step, made, true}, err)
                          : TLRS_OK;
}

static tlrs_status agree(const tlrs_outbox *outbox, tlrs_error *err) {
    TLRS_TRY(tlrs_device_check(outbox->plan.device, outbox->ranks, err));
    if (outbox->failure.status != TLRS_OK) *err = outbox->failure;
    return tlrs_agree(outbox->ranks, outbox->failure.status, err);
}

tlrs_status tlrs_outbox_post(tlrs_outbox *outbox, const tlrs_parcel *parcel, const float *block,
                             int64_t width, tlrs_error *err) {
    tlrs_device *device = outbox->plan.device;
    while (outbox->posted - outbox->finished == outbox->plan.parcels) step(outbox);
    slot *own = slot_of(outbox, outbox->posted);
    own->parcel = *parcel;
    own->note_bytes = 0;
    device->ops->swap_axes(
        device, (int64_t[]){parcel->samples, parcel->traces.count, parcel->gathers.count}, block,
        width, own->values, parcel->samples);
    TLRS_TRY(agree(outbox, err));
    outbox->posted++;
    outbox->flushed = false;
    return outbox->plan.overlaps ? TLRS_OK : tlrs_outbox_flush(outbox, err);
}

tlrs_status tlrs_outbox_save(tlrs_outbox *outbox, const void *note, int64_t bytes,
                             tlrs_error *err) {
    if (outbox->finished == outbox->posted) {
        save(outbox, note, bytes);
    } else {
        slot *last = slot_of(outbox, outbox->posted - 1);
        memcpy(last->note, note, (size_t)bytes);
        last->note_bytes = bytes;
    }
    return agree(outbox, err);
}

tlrs_status tlrs_outbox_flush(tlrs_outbox *outbox, tlrs_error *err) {
    while (step(outbox) != TLRS_CHORE_IDLE) continue;
    outbox->flushed = true;
    return agree(outbox, err);
}
