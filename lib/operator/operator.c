#include "operator/operator.h"

/* An operator that is made of others. */
typedef struct {
    tlrs_op op;
    const tlrs_op *of[4];
    bool adjoint, conjugate;
    const float *gain;
    float *workspace;
} composite;

const tlrs_op tlrs_zero_entry = {.pointwise = true};

/* Copies `shape` into the pool, with workspace for the largest block of `space` if that is given.
 */
static const tlrs_op *keep(tlrs_pool *pool, composite shape, const tlrs_space *space) {
    tlrs_error err;
    composite *kept = tlrs_pool_alloc(pool, 1, sizeof *kept, &err);
    if (!kept) return NULL;
    *kept = shape;
    if (space)
        kept->workspace = tlrs_device_alloc(
            pool, space->device, tlrs_space_size(space) * (int64_t)sizeof(float), false, &err);
    return space && !kept->workspace ? NULL : &kept->op;
}

static const tlrs_space *output_space(const tlrs_op *op, tlrs_call call) {
    return call.adjoint ? op->domain : op->range;
}

static void restrict_block(const tlrs_op *op, tlrs_call call) {
    TLRS_SUM(output_space(op, call), call.y, {call.x, .gain = call.gain}, {call.add, .gain = 1});
}

void tlrs_op_complete(const tlrs_op *op, tlrs_call call) {
    call.x = call.y;
    if (call.gain != 1 || call.add.values) restrict_block(op, call);
}

const tlrs_op *tlrs_op_restriction(tlrs_pool *pool, const tlrs_space *domain,
                                   const tlrs_space *range) {
    return keep(pool,
                (composite){.op = {domain, range, restrict_block, .in_place = domain == range,
                                   .pointwise = true}},
                NULL);
}

static void apply_modified(const tlrs_op *op, tlrs_call call) {
    const composite *self = (const composite *)op;
    call.adjoint ^= self->adjoint;
    call.conjugate ^= self->conjugate;
    if (self->gain) call.gain *= *self->gain;
    self->of[0]->apply(self->of[0], call);
}

static const tlrs_op *modified(tlrs_pool *pool, const tlrs_op *op, composite how) {
    if (!op) return NULL;
    how.op = (tlrs_op){how.adjoint ? op->range : op->domain, how.adjoint ? op->domain : op->range,
                       apply_modified, .in_place = op->in_place, .pointwise = op->pointwise};
    how.of[0] = op;
    return keep(pool, how, NULL);
}

const tlrs_op *tlrs_op_adjoint(tlrs_pool *pool, const tlrs_op *op) {
    return modified(pool, op, (composite){.adjoint = true});
}

const tlrs_op *tlrs_op_conjugate(tlrs_pool *pool, const tlrs_op *op) {
    return modified(pool, op, (composite){.conjugate = true});
}

const tlrs_op *tlrs_op_scaled(tlrs_pool *pool, const float *gain, const tlrs_op *op) {
    return modified(pool, op, (composite){.gain = gain});
}

/* The call for a first stage, whose plain result goes to `to`. */
static tlrs_call first_stage(tlrs_call call, tlrs_block to) {
    return (tlrs_call){call.adjoint, call.conjugate, 1, call.x, to, {0}};
}

/* The first term's result is the block that the second adds. That of the identity is x itself. */
static void apply_sum(const tlrs_op *op, tlrs_call call) {
    const composite *self = (const composite *)op;
    tlrs_call first = call, second = call;
    if (self->workspace) {
        first.y = second.add = tlrs_block_in(output_space(op, call), self->workspace);
        self->of[0]->apply(self->of[0], first);
        self->of[1]->apply(self->of[1], second);
        return;
    }
    second = first_stage(call, call.y);
    second.add = call.x;
    self->of[1]->apply(self->of[1], second);
    tlrs_op_complete(op, call);
}

const tlrs_op *tlrs_op_sum(tlrs_pool *pool, const tlrs_op *a, const tlrs_op *b) {
    if (!a || !b) return NULL;
    const bool identity = a->apply == restrict_block && a->in_place;
    const tlrs_space *larger =
        tlrs_space_size(a->domain) > tlrs_space_size(a->range) ? a->domain : a->range;
    return keep(pool, (composite){.op = {a->domain, a->range, apply_sum}, .of = {a, b}},
                identity ? NULL : larger);
}

const tlrs_op *tlrs_op_difference(tlrs_pool *pool, const tlrs_op *a, const tlrs_op *b) {
    static const float minus_one = -1;
    return tlrs_op_sum(pool, a, tlrs_op_scaled(pool, &minus_one, b));
}

/* Two factors that both work in place pass their result on in y. */
static void apply_product(const tlrs_op *op, tlrs_call call) {
    const composite *self = (const composite *)op;
    const tlrs_op *first = self->of[!call.adjoint], *second = self->of[call.adjoint];
    const tlrs_block between =
        self->workspace ? tlrs_block_in(self->of[0]->domain, self->workspace) : call.y;
    first->apply(first, first_stage(call, between));
    call.x = between;
    second->apply(second, call);
}

const tlrs_op *tlrs_op_chain(tlrs_pool *pool, const tlrs_op *const *factors, size_t count) {
    if (count == 1) return factors[0];
    const tlrs_op *a = factors[0], *b = tlrs_op_chain(pool, factors + 1, count - 1);
    if (!a || !b) return NULL;
    const composite product = {
        .op = {b->domain, a->range, apply_product, .in_place = b->domain == a->range},
        .of = {a, b}};
    return keep(pool, product, a->in_place && b->in_place ? NULL : a->domain);
}

/* An entry that is not pointwise works on a contiguous copy of its part, in the workspace. */
static void apply_entry(const composite *self, const tlrs_op *entry, tlrs_call call) {
    if (entry->pointwise) {
        entry->apply(entry, call);
        return;
    }
    const tlrs_space *space = entry->domain;
    tlrs_call inner = first_stage(call, tlrs_block_in(space, self->workspace));
    inner.x = tlrs_block_in(space, self->workspace + tlrs_space_size(space));
    TLRS_SUM(space, inner.x, {call.x, .gain = 1});
    entry->apply(entry, inner);
    call.x = inner.y;
    restrict_block(entry, call);
}

static void apply_block(const tlrs_op *op, tlrs_call call) {
    const composite *self = (const composite *)op;
    for (int row = 0; row < 2; row++) {
        tlrs_call part = call;
        part.y = tlrs_block_part(call.y, row);
        part.add = tlrs_block_part(call.add, row);
        for (int column = 0; column < 2; column++) {
            const tlrs_op *entry = self->of[call.adjoint ? 2 * column + row : 2 * row + column];
            if (entry == TLRS_ZERO_OP) continue;
            part.x = tlrs_block_part(call.x, column);
            apply_entry(self, entry, part);
            part.add = part.y;
        }
    }
}

const tlrs_op *tlrs_op_block(tlrs_pool *pool, const tlrs_space *pairs, const tlrs_op *a,
                             const tlrs_op *b, const tlrs_op *c, const tlrs_op *d) {
    if (!a || !b || !c || !d) return NULL;
    const bool pointwise = a->pointwise && b->pointwise && c->pointwise && d->pointwise;
    const composite block = {
        .op = {pairs, pairs, apply_block, .in_place = b == TLRS_ZERO_OP && c == TLRS_ZERO_OP},
        .of = {a, b, c, d}};
    return keep(pool, block, pointwise ? NULL : pairs);
}
