/* Direct MDD written as slices: each rank takes one frequency at a time, for all virtual sources.
 */
#ifndef TLRS_PROBLEMS_MDD_DIRECT_SLICES_H
#define TLRS_PROBLEMS_MDD_DIRECT_SLICES_H

#include "problems/mdd/mdd.h"
#include "problems/mdd/upgoing.h"

/* Collective. */
tlrs_status tlrs_mdd_to_slices(tlrs_pool *pool, const tlrs_context *context,
                               const tlrs_mdd_options *options, const tlrs_kernel *down,
                               const tlrs_upgoing *up, tlrs_mdd_summary *summary, tlrs_error *err);

#endif
