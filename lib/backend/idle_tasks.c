#include "backend/idle_tasks.h"

struct tlrs_idle_link {
    tlrs_idle_task task;
    tlrs_device *device;
    struct tlrs_idle_link *next;
};

static void unlink_task(void *object) {
    const struct tlrs_idle_link *link = object;
    struct tlrs_idle_link **place = &link->device->idle_tasks;
    while (*place != link) place = &(*place)->next;
    *place = link->next;
}

tlrs_status tlrs_idle_task_add(tlrs_pool *pool, tlrs_device *device, tlrs_idle_task task,
                               tlrs_error *err) {
    struct tlrs_idle_link *link;
    TLRS_ALLOC(pool, link, 1, err);
    *link = (struct tlrs_idle_link){task, device, device->idle_tasks};
    device->idle_tasks = link;
    return tlrs_pool_defer(pool, unlink_task, link, err);
}

bool tlrs_idle_tasks_run(tlrs_device *device, bool (*busy)(tlrs_device *)) {
    for (bool pending = true; pending;) {
        pending = false;
        for (const struct tlrs_idle_link *link = device->idle_tasks; link; link = link->next) {
            const tlrs_task_state state = link->task.step(link->task.state);
            if (state == TLRS_TASK_DONE) continue;
            device->idle_steps += state == TLRS_TASK_ADVANCED;
            if (!busy(device)) return state == TLRS_TASK_ADVANCED && link->task.on_files;
            pending = true;
        }
    }
    return false;
}
