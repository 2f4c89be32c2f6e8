/* Linear operators on blocks of right-hand sides, and the algebra that builds one from others.
 *
 *     round_trip = TLRS_CHAIN(pool, w, tlrs_op_conjugate(pool, r), w, r);
 *     system = tlrs_op_difference(pool, tlrs_op_identity(pool, space), round_trip);
 *     TLRS_TRY(tlrs_op_check(system, err));
 *
 * An operator owns its workspace, so applying it never allocates. A constructor returns NULL if it
 * runs out of memory or is given NULL, so only the result needs a check. */
#ifndef TLRS_OPERATOR_OPERATOR_H
#define TLRS_OPERATOR_OPERATOR_H

#include "operator/space.h"

/* y = gain op(x) + add. The last two are passed down to an operator that can take them in a pass
 * that it makes anyway, so I - W R* W R takes no more passes than W R* W R. */
typedef struct {
    bool adjoint;   /* The transpose is applied. */
    bool conjugate; /* Every MDC within uses the conjugate of its kernel. */
    float gain;
    tlrs_block x, y;
    tlrs_block add; /* It may have no values. Only a pointwise operator lets it be y. */
} tlrs_call;

/* A new kind of operator starts its own struct with this one. */
typedef struct tlrs_op {
    const tlrs_space *domain, *range;
    void (*apply)(const struct tlrs_op *op, tlrs_call call); /* collective */
    bool in_place;                                           /* y may be x. */
    bool pointwise; /* It takes the parts of a pair as they lie. */

    /* These are optional and collective, and save a solver a pass. Scalars are on the device, one
     * for each column. The first sets u = a A x + b u and then y = A' u. The second sets
     * y = a (A x, or A' x) + b y, and gives the energy of this rank's part of each column. */
    void (*round_trip)(const struct tlrs_op *op, const double *a, const float *x, const double *b,
                       float *u, float *y);
    void (*update)(const struct tlrs_op *op, bool adjoint, const double *a, const float *x,
                   const double *b, float *y, double *energy);
} tlrs_op;

static inline void tlrs_op_apply(const tlrs_op *op, tlrs_block x, tlrs_block y) {
    op->apply(op, (tlrs_call){.gain = 1, .x = x, .y = y});
}

static inline void tlrs_op_apply_adjoint(const tlrs_op *op, tlrs_block x, tlrs_block y) {
    op->apply(op, (tlrs_call){.adjoint = true, .gain = 1, .x = x, .y = y});
}

/* An operator that has set y = op(x) calls this to take care of the gain and the added block. */
void tlrs_op_complete(const tlrs_op *op, tlrs_call call);

/* Keeps the samples that both spaces have, and pads with zeros. */
const tlrs_op *tlrs_op_restriction(tlrs_pool *pool, const tlrs_space *domain,
                                   const tlrs_space *range);

static inline const tlrs_op *tlrs_op_identity(tlrs_pool *pool, const tlrs_space *space) {
    return tlrs_op_restriction(pool, space, space);
}

const tlrs_op *tlrs_op_adjoint(tlrs_pool *pool, const tlrs_op *op);
const tlrs_op *tlrs_op_conjugate(tlrs_pool *pool, const tlrs_op *op);

/* *gain is read at each application. Scaling a pointwise operator costs no pass. */
const tlrs_op *tlrs_op_scaled(tlrs_pool *pool, const float *gain, const tlrs_op *op);

const tlrs_op *tlrs_op_sum(tlrs_pool *pool, const tlrs_op *a, const tlrs_op *b);
const tlrs_op *tlrs_op_difference(tlrs_pool *pool, const tlrs_op *a, const tlrs_op *b);

/* The product, written as in mathematics: the last factor is applied first. */
const tlrs_op *tlrs_op_chain(tlrs_pool *pool, const tlrs_op *const *factors, size_t count);
#define TLRS_CHAIN(pool, ...)                                                                      \
    tlrs_op_chain(pool, (const tlrs_op *[]){__VA_ARGS__},                                          \
                  sizeof((const tlrs_op *[]){__VA_ARGS__}) / sizeof(const tlrs_op *))

/* The 2 x 2 matrix of operators on a space of pairs. The entries come row by row, and all map
 * the space of a part to itself. Entries may be TLRS_ZERO_OP, but not a whole row or column. */
const tlrs_op *tlrs_op_block(tlrs_pool *pool, const tlrs_space *pairs, const tlrs_op *a,
                             const tlrs_op *b, const tlrs_op *c, const tlrs_op *d);

extern const tlrs_op tlrs_zero_entry;
#define TLRS_ZERO_OP (&tlrs_zero_entry)

static inline tlrs_status tlrs_op_check(const tlrs_op *op, tlrs_error *err) {
    return op ? TLRS_OK
              : TLRS_FAIL(err, TLRS_ENOMEM,
                          "out of memory for an operator; lower {batch} or {memory}");
}

#endif
