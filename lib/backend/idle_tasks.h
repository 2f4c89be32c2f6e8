/* Work that the host does, a short step at a time, whenever it would otherwise wait for the device.
 * The steps run on the thread that waits, so they may use files, MPI and all the OpenMP threads.
 * Of the device they may use copy_aside alone, and they may not wait for another rank. */
#ifndef TLRS_BACKEND_IDLE_TASKS_H
#define TLRS_BACKEND_IDLE_TASKS_H

#include "backend/device.h"

typedef enum { TLRS_CHORE_IDLE, TLRS_CHORE_BLOCKED, TLRS_CHORE_ADVANCED } tlrs_chore_state;

typedef struct {
    tlrs_chore_state (*step)(void *state);
    void *state;
    bool on_files; /* so the time for which it holds the device up is no time of solving */
} tlrs_chore;

/* Until the pool is released. */
tlrs_status tlrs_chore_add(tlrs_pool *pool, tlrs_device *device, tlrs_chore chore, tlrs_error *err);

/* For a back end's wait. Steps the chores in turn until all are idle or the device is no longer
 * busy, and tells whether the device ran dry during a step on files. */
bool tlrs_chores_run(tlrs_device *device, bool (*busy)(tlrs_device *));

#endif
