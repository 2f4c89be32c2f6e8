#include "operator/columns.h"

static void take_symmetric_part(const tlrs_op *op, tlrs_call call) {
    const tlrs_space *space = op->domain;
    const int64_t n = space->width;
    for (int64_t first = 0; first < call.x.samples.count * n * n; first += n * n)
        space->device->ops->swap_axes(space->device, (int64_t[]){n, 1, n}, call.x.values + first, n,
                                      call.y.values + first, n);
    TLRS_SUM(space, call.y, {call.x, .gain = call.gain / 2}, {call.y, .gain = call.gain / 2},
             {call.add, .gain = 1});
}

const tlrs_op *tlrs_op_symmetric_part(tlrs_pool *pool, const tlrs_space *space) {
    tlrs_error err;
    tlrs_op *op = tlrs_pool_alloc(pool, 1, sizeof *op, &err);
    if (op) *op = (tlrs_op){space, space, .apply = take_symmetric_part};
    return op;
}

typedef struct {
    tlrs_op op;
    tlrs_space domain, range;
    const tlrs_op *of;
} joined;

static tlrs_space as_one_column(tlrs_space space) {
    space.traces *= space.width;
    space.width = 1;
    return space;
}

static void apply_joined(const tlrs_op *op, tlrs_call call) {
    const tlrs_op *of = ((const joined *)op)->of;
    call.x.pitch = call.y.pitch = call.add.pitch = of->domain->width;
    of->apply(of, call);
}

const tlrs_op *tlrs_op_joined(tlrs_pool *pool, const tlrs_op *op) {
    tlrs_error err;
    joined *made = op ? tlrs_pool_alloc(pool, 1, sizeof *made, &err) : NULL;
    if (!made) return NULL;
    *made = (joined){{&made->domain, &made->range, .apply = apply_joined},
                     as_one_column(*op->domain),
                     as_one_column(*op->range),
                     op};
    return &made->op;
}
