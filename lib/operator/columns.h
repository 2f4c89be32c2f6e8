/* Operators that tie the columns of a block together. */
#ifndef TLRS_OPERATOR_COLUMNS_H
#define TLRS_OPERATOR_COLUMNS_H

#include "operator/operator.h"

/* (x + x^T) / 2 for each sample, of which a rank must have all traces, and as many as columns. */
const tlrs_op *tlrs_op_symmetric_part(tlrs_pool *pool, const tlrs_space *space);

/* The operator on the same blocks, each taken as one long column. A solver then minimises the sum
 * over the columns, with one step length for all. */
const tlrs_op *tlrs_op_joined(tlrs_pool *pool, const tlrs_op *op);

#endif
