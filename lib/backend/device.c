#include "backend/device.h"

#ifndef TLRS_HAVE_CUDA
tlrs_status tlrs_cuda_open(tlrs_pool *pool, const tlrs_ranks *ranks, tlrs_device *device,
                           tlrs_error *err) {
    (void)pool, (void)ranks, (void)device;
    return TLRS_FAIL(
        err, TLRS_EDEVICE,
        "this build has no CUDA; build where nvcc is on the PATH, or use {device} cpu");
}

const char *tlrs_cuda_version(void) {
    return NULL;
}
#endif

/* Counting the visible GPUs will not do: a scheduler may show each rank only its own. */
static tlrs_status count_sharers(const tlrs_ranks *ranks, tlrs_device *device, tlrs_error *err) {
    tlrs_rank_set sharers;
    TLRS_TRY(tlrs_ranks_with_key(ranks, device->identity, &sharers, err));
    device->sharers = sharers.count;
    return TLRS_OK;
}

tlrs_status tlrs_device_open(tlrs_pool *pool, const tlrs_context *context,
                             tlrs_device_choice choice, tlrs_device **device, tlrs_error *err) {
    const tlrs_ranks *ranks = &context->ranks;
    *device = tlrs_pool_alloc(pool, 1, sizeof **device, err);
    TLRS_TRY(tlrs_agree(ranks, *device ? TLRS_OK : TLRS_ENOMEM, err));
    if (choice != TLRS_DEVICE_CPU) {
        const tlrs_status status =
            tlrs_agree(ranks, tlrs_cuda_open(pool, ranks, *device, err), err);
        if (status == TLRS_OK) return count_sharers(ranks, *device, err);
        if (choice == TLRS_DEVICE_CUDA) return status;
        double found = (*device)->ops || (*device)->failure.status != TLRS_OK;
        tlrs_ranks_max(ranks, &found, 1);
        if (found > 0) tlrs_warn(context, "running on the CPU: %s", err->text);
        *device = tlrs_pool_alloc(pool, 1, sizeof **device,
                                  err); /* the pool still has to close the first */
    }
    return tlrs_agree(ranks, *device ? tlrs_cpu_open(pool, *device, err) : TLRS_ENOMEM, err);
}

tlrs_status tlrs_device_open_beside(tlrs_pool *pool, const tlrs_ranks *ranks,
                                    const tlrs_device *first, tlrs_device **device,
                                    tlrs_error *err) {
    TLRS_ALLOC(pool, *device, 1, err);
    return tlrs_has_own_memory(first) ? tlrs_cuda_open(pool, ranks, *device, err)
                                      : tlrs_cpu_open(pool, *device, err);
}

tlrs_status tlrs_device_check(tlrs_device *device, const tlrs_ranks *ranks, tlrs_error *err) {
    device->ops->wait(device);
    return tlrs_agree(ranks, tlrs_device_status(device, err), err);
}

void *tlrs_device_alloc(tlrs_pool *pool, tlrs_device *device, int64_t bytes, bool staging,
                        tlrs_error *err) {
    if (!pool->count) return device->ops->allocate(device, pool, bytes, staging, err);
    return tlrs_pool_count(pool, staging ? TLRS_HOST_MEMORY : device->ops->memory, (double)bytes,
                           err);
}

tlrs_status tlrs_mirror_make(tlrs_pool *pool, tlrs_device *device, int64_t count,
                             tlrs_mirror *mirror, tlrs_error *err) {
    TLRS_DEVICE_ALLOC(pool, device, mirror->device, count, err);
    mirror->host = mirror->device;
    if (tlrs_has_own_memory(device)) TLRS_STAGING_ALLOC(pool, device, mirror->host, count, err);
    return TLRS_OK;
}

void *tlrs_device_clone(tlrs_pool *pool, tlrs_device *device, const void *host, int64_t bytes,
                        tlrs_error *err) {
    void *copy = tlrs_device_alloc(pool, device, bytes, false, err);
    if (copy && !pool->count) tlrs_device_transfer(device, copy, host, bytes);
    return copy;
}

void tlrs_device_sum(tlrs_device *device, const tlrs_ranks *ranks, double *values, int64_t count) {
    if (ranks->size == 1) return;
    double host[TLRS_MOST_ARRAYS * TLRS_WIDEST_BLOCK];
    tlrs_device_transfer(device, host, values, count * (int64_t)sizeof *host);
    tlrs_ranks_sum(ranks, host, count);
    tlrs_device_transfer(device, values, host, count * (int64_t)sizeof *host);
}
