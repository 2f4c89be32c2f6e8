/* MDD over the sources. By reciprocity a node is a source, and what it records as down-going has
 * come up to the shots and been turned down by the sea surface. So the field without its direct
 * wave is minus the whole field convolved with the response at the sources. */
#ifndef TLRS_PROBLEMS_MDD_UPSIDE_DOWN_H
#define TLRS_PROBLEMS_MDD_UPSIDE_DOWN_H

#include "compress/kernel.h"

/* Gives the kernel down^T, and its data [slice][node][source], which take the sign. Every rank
 * holds all of the data. A dry run does not make them. Not collective. */
tlrs_status tlrs_upside_down(tlrs_pool *pool, const tlrs_context *context, const tlrs_kernel *down,
                             const tlrs_kernel **kernel, const tlrs_c32 **data, tlrs_error *err);

static inline double tlrs_upside_down_bytes(const tlrs_kernel *kernel) {
    const tlrs_survey *survey = &kernel->survey;
    return sizeof(tlrs_c32) * (double)survey->bin_count * (double)survey->sources.count *
           (double)survey->receivers.count;
}

#endif
