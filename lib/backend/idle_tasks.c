#include "backend/idle_tasks.h"

struct tlrs_chore_link {
    tlrs_chore chore;
    tlrs_device *device;
    struct tlrs_chore_link *next;
};

static void unlink_chore(void *object) {
    const struct tlrs_chore_link *link = object;
    struct tlrs_chore_link **place = &link->device->chores;
    while (*place != link) place = &(*place)->next;
    *place = link->next;
}

tlrs_status tlrs_chore_add(tlrs_pool *pool, tlrs_device *device, tlrs_chore chore,
                           tlrs_error *err) {
    struct tlrs_chore_link *link;
    TLRS_ALLOC(pool, link, 1, err);
    *link = (struct tlrs_chore_link){chore, device, device->chores};
    device->chores = link;
    return tlrs_pool_defer(pool, unlink_chore, link, err);
}

bool tlrs_chores_run(tlrs_device *device, bool (*busy)(tlrs_device *)) {
    for (bool pending = true; pending;) {
        pending = false;
        for (const struct tlrs_chore_link *link = device->chores; link; link = link->next) {
            const tlrs_chore_state state = link->chore.step(link->chore.state);
            if (state == TLRS_CHORE_IDLE) continue;
            if (!busy(device)) return state == TLRS_CHORE_ADVANCED && link->chore.on_files;
            pending = true;
        }
    }
    return false;
}
