/* The transform as an operator, for a problem that works between it and the product. */
#ifndef TLRS_MDC_TO_SPECTRUM_H
#define TLRS_MDC_TO_SPECTRUM_H

#include "mdc/transform.h"
#include "operator/operator.h"

/* The spaces are in time and in frequency, and have the transform's traces and width. */
const tlrs_op *tlrs_op_to_spectrum(tlrs_pool *pool, const tlrs_transform *transform,
                                   const tlrs_space *domain, const tlrs_space *range);

#endif
