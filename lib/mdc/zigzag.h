/* Which rank holds which slice. */
#ifndef TLRS_MDC_ZIGZAG_H
#define TLRS_MDC_ZIGZAG_H

#include "compress/kernel.h"

typedef struct {
    int64_t *slices; /* the kernel's indices, rank by rank */
    int64_t *first;  /* [ranks + 1] */
    int64_t *bytes;  /* [ranks]: what each will take when loaded */
} tlrs_assignment;

/* Assigns the slices in zigzag order of stored size, largest first. */
tlrs_status tlrs_zigzag_assign(tlrs_pool *pool, const tlrs_kernel *kernel, int64_t ranks,
                               tlrs_assignment *assignment, tlrs_error *err);

static inline tlrs_span tlrs_assigned_slices(const tlrs_assignment *assignment, int64_t rank) {
    return (tlrs_span){assignment->first[rank],
                       assignment->first[rank + 1] - assignment->first[rank]};
}

#endif
