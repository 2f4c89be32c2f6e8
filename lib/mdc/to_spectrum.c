#include "mdc/to_spectrum.h"

typedef struct {
    tlrs_op op;
    const tlrs_transform *transform;
} to_spectrum;

static void apply(const tlrs_op *op, tlrs_call call) {
    const tlrs_transform *transform = ((const to_spectrum *)op)->transform;
    if (call.adjoint)
        tlrs_transform_to_time(transform, call.y.samples, call.x.values, call.y.values);
    else
        tlrs_transform_to_spectrum(transform, call.x.samples, call.x.values, call.y.values);
    tlrs_op_complete(op, call);
}

const tlrs_op *tlrs_op_to_spectrum(tlrs_pool *pool, const tlrs_transform *transform,
                                   const tlrs_space *domain, const tlrs_space *range) {
    tlrs_error err;
    to_spectrum *made = tlrs_pool_alloc(pool, 1, sizeof *made, &err);
    if (!made) return NULL;
    *made = (to_spectrum){{domain, range, .apply = apply}, transform};
    return &made->op;
}
