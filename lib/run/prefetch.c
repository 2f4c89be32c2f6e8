#include "run/prefetch.h"

#include "backend/idle_tasks.h"

static tlrs_task_state read_pieces(tlrs_prefetch *self, int64_t most) {
    const tlrs_span pieces = {self->done, tlrs_min(most, self->pieces - self->done)};
    tlrs_error err;
    if (pieces.count == 0 || self->failure.status != TLRS_OK) return TLRS_TASK_DONE;
    if (self->read(self->state, self->batch, pieces, &err) != TLRS_OK) self->failure = err;
    self->done += pieces.count;
    return TLRS_TASK_ADVANCED;
}

static tlrs_task_state step(void *state) {
    tlrs_prefetch *self = state;
    return read_pieces(self, self->grain);
}

tlrs_status tlrs_prefetch_make(tlrs_pool *pool, const tlrs_job *job, int64_t piece_floats,
                               tlrs_prefetch *prefetch, tlrs_error *err) {
    prefetch->device = job->device;
    if (tlrs_has_own_memory(job->device))
        TLRS_STAGING_ALLOC(pool, job->device, prefetch->staging, piece_floats, err);
    const tlrs_idle_task task = {step, prefetch, !prefetch->computes};
    return job->overlaps ? tlrs_idle_task_add(pool, job->device, task, err) : TLRS_OK;
}

void tlrs_prefetch_expect(tlrs_prefetch *prefetch, tlrs_span batch, int64_t pieces) {
    prefetch->batch = batch;
    prefetch->pieces = pieces;
    prefetch->done = 0;
    prefetch->failure.status = TLRS_OK;
}

tlrs_status tlrs_prefetch_take(tlrs_prefetch *prefetch, tlrs_span batch, int64_t pieces,
                               tlrs_error *err) {
    tlrs_device *device = prefetch->device;
    device->ops->wait(device);
    const double start = tlrs_device_clock(device);
    if (batch.first != prefetch->batch.first || pieces != prefetch->pieces)
        tlrs_prefetch_expect(prefetch, batch, pieces);
    read_pieces(prefetch, pieces);
    prefetch->pieces = prefetch->done = 0;
    if (!prefetch->computes) tlrs_device_stalled_since(device, start);
    if (prefetch->failure.status != TLRS_OK) *err = prefetch->failure;
    return prefetch->failure.status;
}

void tlrs_prefetch_upload(const tlrs_prefetch *prefetch, float *place, int64_t floats) {
    tlrs_device *device = prefetch->device;
    if (prefetch->staging)
        device->ops->copy_beside(device, place, prefetch->staging, floats * (int64_t)sizeof *place);
}
