/* A device for one process, in a host program that has its own choice of GPU. */
#ifndef TLRS_BACKEND_LONE_DEVICE_H
#define TLRS_BACKEND_LONE_DEVICE_H

#include "backend/caller_gpu.h"
#include "backend/device.h"

static const tlrs_ranks tlrs_lone_rank = {.size = 1, .node_size = 1};

/* A GPU is the thread's current one. */
static inline tlrs_status tlrs_lone_device_open(tlrs_pool *pool, tlrs_device_choice choice,
                                                tlrs_device **device, tlrs_error *err) {
    tlrs_context alone = {.ranks = tlrs_lone_rank};
    if (choice != TLRS_DEVICE_CPU && tlrs_gpu_count() > 0)
        alone.ranks.node_rank = tlrs_gpu_current();
    return tlrs_device_open(pool, &alone, choice, device, err);
}

/* Gives the thread's GPU until now, or -1 if nothing has changed. */
static inline int tlrs_gpu_enter(int gpu) {
    const int before = gpu < 0 ? gpu : tlrs_gpu_current();
    if (before == gpu) return -1;
    tlrs_gpu_select(gpu);
    return before;
}

static inline void tlrs_gpu_leave(const int *before) {
    if (*before >= 0) tlrs_gpu_select(*before);
}

/* Makes that GPU current until the end of the block. -1 stands for the CPU. */
#define TLRS_ON_GPU(gpu)                                                                           \
    __attribute__((cleanup(tlrs_gpu_leave), unused)) const int callers_gpu = tlrs_gpu_enter(gpu)

#endif
