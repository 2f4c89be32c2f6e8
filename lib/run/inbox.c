#include "run/inbox.h"

#include "backend/idle_tasks.h"

struct tlrs_inbox {
    tlrs_inbox_plan plan;
    float *staging[2];     /* beside a GPU: one is filled while the other is uploaded */
    tlrs_order order;      /* none without a fill */
    int64_t taken, filled; /* the room holds the pieces from the first to before the second */
    tlrs_error failure;
};

static bool is_full(const tlrs_inbox *inbox) {
    return inbox->filled == inbox->order.pieces ||
           (inbox->filled + 1 - inbox->taken) * inbox->order.piece_size > inbox->plan.capacity;
}

static tlrs_chore_state fill_next(void *state) {
    tlrs_inbox *inbox = state;
    const tlrs_order *order = &inbox->order;
    if (!order->fill || inbox->failure.status != TLRS_OK || is_full(inbox)) return TLRS_CHORE_IDLE;
    const int64_t piece = inbox->filled++;
    float *place = piece < 0 ? NULL : inbox->plan.room + (piece - inbox->taken) * order->piece_size;
    float *staging = piece < 0 ? NULL : inbox->staging[piece % 2];
    tlrs_error err;
    if (order->fill(order, piece, staging ? staging : place, &err) != TLRS_OK)
        inbox->failure = err;
    else if (staging)
        inbox->plan.device->ops->copy_aside(inbox->plan.device, place, staging,
                                            order->piece_size * (int64_t)sizeof *place);
    return TLRS_CHORE_ADVANCED;
}

tlrs_status tlrs_inbox_make(tlrs_pool *pool, const tlrs_inbox_plan *plan, tlrs_inbox **inbox,
                            tlrs_error *err) {
    tlrs_device *device = plan->device;
    tlrs_inbox *made;
    TLRS_ALLOC(pool, made, 1, err);
    made->plan = *plan;
    for (int i = 0; device->is_gpu && i < 2; i++)
        TLRS_STAGING_ALLOC(pool, device, made->staging[i], plan->largest_piece, err);
    device->ops->wait(device); /* or the room's clearing could overtake an upload */
    *inbox = made;
    return plan->overlaps ? tlrs_chore_add(pool, device, (tlrs_chore){fill_next, made, true}, err)
                          : TLRS_OK;
}

void tlrs_inbox_expect(tlrs_inbox *inbox, const tlrs_order *order) {
    tlrs_device_finish_aside(inbox->plan.device);
    inbox->order = order->piece_size <= inbox->plan.largest_piece ? *order : (tlrs_order){0};
    inbox->taken = 0;
    inbox->filled = -order->extras;
    inbox->failure.status = TLRS_OK;
}

static bool is_expected(const tlrs_inbox *inbox, const tlrs_order *order) {
    const tlrs_order *own = &inbox->order;
    return own->fill == order->fill && own->batch.first == order->batch.first &&
           own->batch.count == order->batch.count && own->piece_size == order->piece_size;
}

/* Without a shape, the pieces are copied as they are. */
static void empty_room(const tlrs_inbox *inbox, const tlrs_time_shape *shape, float *to) {
    tlrs_device *device = inbox->plan.device;
    const int64_t count = inbox->filled - inbox->taken, size = inbox->order.piece_size;
    tlrs_device_finish_aside(device);
    if (shape)
        device->ops->swap_axes(device, (int64_t[]){count, shape->traces, shape->samples},
                               inbox->plan.room, shape->samples, to + inbox->taken, shape->width);
    else
        tlrs_device_copy(device, to + inbox->taken * size, inbox->plan.room,
                         count * size * (int64_t)sizeof *to);
    device->ops->wait(device); /* the inbox is full until then, so its chore rests */
}

static tlrs_status take(tlrs_inbox *inbox, const tlrs_order *order, const tlrs_time_shape *shape,
                        float *to, tlrs_error *err) {
    if (order->piece_size > inbox->plan.largest_piece)
        return TLRS_FAIL(err, TLRS_EUSAGE, "an inbox cannot take pieces of %lld values",
                         (long long)order->piece_size);
    if (!is_expected(inbox, order)) tlrs_inbox_expect(inbox, order);
    do {
        while (fill_next(inbox) == TLRS_CHORE_ADVANCED) continue;
        if (inbox->failure.status != TLRS_OK) break;
        empty_room(inbox, shape, to);
        inbox->taken = inbox->filled;
    } while (inbox->taken < order->pieces);
    inbox->order = (tlrs_order){0};
    if (inbox->failure.status != TLRS_OK) *err = inbox->failure;
    return inbox->failure.status;
}

tlrs_status tlrs_inbox_take(tlrs_inbox *inbox, const tlrs_order *order, float *to,
                            tlrs_error *err) {
    return take(inbox, order, NULL, to, err);
}

tlrs_status tlrs_inbox_take_columns(tlrs_inbox *inbox, const tlrs_order *order,
                                    tlrs_time_shape shape, float *block, tlrs_error *err) {
    if (order->pieces < shape.width)
        inbox->plan.device->ops->zero(inbox->plan.device, block,
                                      order->piece_size * shape.width * (int64_t)sizeof *block);
    return take(inbox, order, &shape, block, err);
}
