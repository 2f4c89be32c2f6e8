/* Work that the host does, a short step at a time, whenever it would otherwise wait for the device.
 * The steps run on the thread that waits, so they may use files, MPI and all the OpenMP threads.
 * Of the device they may use copy_beside alone, and they may not wait for another rank. */
#ifndef TLRS_BACKEND_IDLE_TASKS_H
#define TLRS_BACKEND_IDLE_TASKS_H

#include "backend/device.h"

typedef enum { TLRS_TASK_DONE, TLRS_TASK_BLOCKED, TLRS_TASK_ADVANCED } tlrs_task_state;

typedef struct {
    tlrs_task_state (*step)(void *state);
    void *state;
    bool on_files; /* The time for which such a task keeps the device idle is no time of solving. */
} tlrs_idle_task;

/* The task stays with the device until the pool is released. */
tlrs_status tlrs_idle_task_add(tlrs_pool *pool, tlrs_device *device, tlrs_idle_task task,
                               tlrs_error *err);

/* A back end's wait calls this. It steps the tasks in turn until all are done or the device is no
 * longer busy, and tells whether the device fell idle during a step on files. */
bool tlrs_idle_tasks_run(tlrs_device *device, bool (*busy)(tlrs_device *));

#endif
