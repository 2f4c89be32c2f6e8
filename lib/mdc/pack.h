/* Loads slices of a kernel into the layout of backend/packed.h. */
#ifndef TLRS_MDC_PACK_H
#define TLRS_MDC_PACK_H

#include "backend/packed.h"
#include "compress/kernel.h"

typedef struct {
    const tlrs_kernel *kernel;
    int64_t count;
    const int64_t *slices;   /* the kernel's index of each; -1 for one that products leave out */
    const int64_t *trace[2]; /* each station's trace in the blocks; NULL for its own number */
    bool weighted;           /* by the receivers' weights */
    const double *source_weights; /* at most 1, in the kernel's order; NULL for none */
    /* By receiver: those at which the input may be other than zero; NULL for all. The adjoint is
     * then right only there. */
    const bool *live_receivers;
    int64_t device_budget; /* bytes; slices beyond it stay on the host and are streamed */
    double spare_accuracy; /* the relative error that a faster path may add */
} tlrs_pack_request;

/* The most that is allowed: a tenth of the tolerance. */
static inline double tlrs_spare_accuracy(const tlrs_kernel *kernel) {
    return kernel->tolerance / 10;
}

/* Products are kept near 1 whatever the data's size: they lack this factor. */
double tlrs_pack_unit(const tlrs_kernel *kernel, bool weighted);

/* What one slice will take when packed, a little overestimated. */
int64_t tlrs_pack_estimate(const tlrs_kernel *kernel, int64_t index);

/* Not collective. */
tlrs_status tlrs_pack(tlrs_pool *pool, tlrs_device *device, const tlrs_pack_request *request,
                      tlrs_packed *packed, tlrs_error *err);

/* For a dry run. Loads only *sampled slices, which come first and are repeated to stand for all. */
tlrs_status tlrs_pack_sample(tlrs_pool *pool, tlrs_device *device, const tlrs_pack_request *request,
                             tlrs_packed *packed, int64_t *sampled, tlrs_error *err);

#endif
