/* A weight for each trace, the same at all samples and in all columns. */
#ifndef TLRS_OPERATOR_TRACE_WEIGHTS_H
#define TLRS_OPERATOR_TRACE_WEIGHTS_H

#include "operator/operator.h"

/* The weights are those of this rank's traces, and are copied. */
const tlrs_op *tlrs_op_trace_weights(tlrs_pool *pool, const tlrs_space *space,
                                     const double *weights);

#endif
