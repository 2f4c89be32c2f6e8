/* What the two forms of MDD's output share. The state of each starts with this. */
#ifndef TLRS_PROBLEMS_MDD_DECONVOLUTION_H
#define TLRS_PROBLEMS_MDD_DECONVOLUTION_H

#include "problems/mdd/direct.h"
#include "problems/mdd/mdd.h"
#include "problems/mdd/upgoing.h"

typedef struct {
    const tlrs_mdd_options *options;
    tlrs_mdd_summary *summary;
    const tlrs_kernel *down;
    tlrs_upgoing *up;
    /* The largest singular value of the MDC, which is the same on any ranks. */
    struct {
        double value;
        int64_t applications;
        tlrs_space spaces[2];
        tlrs_mdc mdc;
        tlrs_solver solver;
    } sigma;
} tlrs_deconvolution;

/* The preliminary steps that find sigma. */
tlrs_set_up tlrs_sigma_make;
tlrs_work tlrs_sigma_find;

/* Both are collective. For gathers, a batch of virtual sources is solved at all frequencies. For
 * slices, each rank takes one frequency at a time, for all virtual sources. */
tlrs_status tlrs_mdd_to_gathers(tlrs_pool *pool, const tlrs_context *context,
                                tlrs_deconvolution shared, tlrs_error *err);
tlrs_status tlrs_mdd_to_slices(tlrs_pool *pool, const tlrs_context *context,
                               tlrs_deconvolution shared, tlrs_error *err);

#endif
