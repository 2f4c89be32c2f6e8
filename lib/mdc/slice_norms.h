/* The largest singular value of each slice of a kernel, weights and dt included. */
#ifndef TLRS_MDC_SLICE_NORMS_H
#define TLRS_MDC_SLICE_NORMS_H

#include "mdc/mdc.h"

/* Collective over the group. Fills norms[kernel->survey.bin_count] by power iteration, so from
 * below and to a few per cent. The result does not depend on the ranks beyond rounding. */
tlrs_status tlrs_slice_norms(const tlrs_loaded_kernel *loaded, double *norms, tlrs_error *err);

#endif
