#ifndef TLRS_BACKEND_CUDA_TILE_ALGEBRA_CUH
#define TLRS_BACKEND_CUDA_TILE_ALGEBRA_CUH

#include "backend/cuda/runtime.cuh"

extern "C" {
#include "backend/tile_algebra.h"
#include "core/tiling.h"
}

enum { TLRS_MOST_TILE_TASKS = 1 << 14, TLRS_TILE_TASK_BYTES = 96 };

/* The state of a tile algebra. */
struct tlrs_tile_workspace {
    char *tasks; /* on the device */
};

/* Copies the tasks to the device, as many at a time as fit, and calls launch(tasks, count). */
template <class Task, class Launch>
void tlrs_queue_tasks(const tlrs_tile_algebra *algebra, const Task *tasks, int64_t count,
                      Launch launch) {
    static_assert(sizeof(Task) <= TLRS_TILE_TASK_BYTES, "the list on the device is too short");
    char *list = static_cast<tlrs_tile_workspace *>(algebra->state)->tasks;
    for (int64_t done = 0; done < count; done += TLRS_MOST_TILE_TASKS) {
        const int64_t some = tlrs_min(TLRS_MOST_TILE_TASKS, count - done);
        tlrs_device_copy(algebra->device, list, tasks + done, some * (int64_t)sizeof(Task));
        if (algebra->device->failure.status != TLRS_OK) return;
        launch(reinterpret_cast<const Task *>(list), (unsigned)some);
    }
}

/* Every lane gets the same sum. */
template <class Real> __device__ static inline Real tlrs_warp_total(Real value) {
    for (int distance = 16; distance > 0; distance /= 2)
        value += __shfl_xor_sync(~0U, value, distance);
    return value;
}

/* tile_eigen.cu */
void tlrs_cuda_tile_eigen(const tlrs_tile_algebra *algebra, const tlrs_tile_eigen *tasks,
                          int64_t count);

#endif
