#include "operator/trace_weights.h"

typedef struct {
    tlrs_op op;
    const float *weights; /* on the device */
} weighting;

static void apply(const tlrs_op *op, tlrs_call call) {
    tlrs_space_mix(op->domain, (tlrs_mix){.out = call.y,
                                          .terms = {{call.x, .gain = call.gain}},
                                          .trace_weight = ((const weighting *)op)->weights});
    call.gain = 1;
    tlrs_op_complete(op, call);
}

const tlrs_op *tlrs_op_trace_weights(tlrs_pool *pool, const tlrs_space *space,
                                     const double *weights) {
    tlrs_error err;
    weighting *made = tlrs_pool_alloc(pool, 1, sizeof *made, &err);
    float *values = tlrs_pool_alloc(pool, space->traces, sizeof *values, &err);
    if (!made || !values) return NULL;
    for (int64_t i = 0; i < space->traces; i++) values[i] = (float)weights[i];
    *made = (weighting){{space, space, apply, .in_place = true},
                        tlrs_device_clone(pool, space->device, values,
                                          space->traces * (int64_t)sizeof *values, &err)};
    return made->weights ? &made->op : NULL;
}
