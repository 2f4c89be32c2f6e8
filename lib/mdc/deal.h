/* Which rank holds which slice. */
#ifndef TLRS_MDC_DEAL_H
#define TLRS_MDC_DEAL_H

#include "compress/kernel.h"

typedef struct {
    int64_t *slices; /* the kernel's indices, rank by rank */
    int64_t *first;  /* [ranks + 1] */
    int64_t *bytes;  /* [ranks]: what each will take when loaded */
} tlrs_deal;

/* Deals the slices in zigzag order of stored size, largest first. */
tlrs_status tlrs_deal_make(tlrs_pool *pool, const tlrs_kernel *kernel, int64_t ranks,
                           tlrs_deal *deal, tlrs_error *err);

static inline tlrs_span tlrs_deal_hand(const tlrs_deal *deal, int64_t rank) {
    return (tlrs_span){deal->first[rank], deal->first[rank + 1] - deal->first[rank]};
}

#endif
