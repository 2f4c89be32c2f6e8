/* The border of a call on a kernel: its turn, its callbacks, its threads and its GPU. */
#include "api/lowrank.h"
#include "api/tlr.h"
#include "backend/caller_gpu.h"
#include "io/size_limits.h"

#include <stdlib.h>

static const double BETWEEN_QUESTIONS = 0.02; /* seconds */

static pthread_mutex_t turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static _Atomic(tlrs_tlr *) closed;

static void select_gpu(tlrs_tlr *self) {
    self->callers_gpu = self->gpu < 0 ? -1 : tlrs_gpu_current();
    if (self->callers_gpu != self->gpu) tlrs_gpu_select(self->gpu);
}

static void restore_gpu(void *object) {
    const tlrs_tlr *self = object;
    if (self->callers_gpu != self->gpu) tlrs_gpu_select(self->callers_gpu);
}

static void unlock(void *unused) {
    (void)unused;
    for (tlrs_tlr *self = atomic_exchange(&closed, NULL), *next; self; self = next) {
        next = self->next_closed;
        select_gpu(self);
        tlrs_call_drop_workspace(self);
        tlrs_kept_release(&self->kept);
        tlrs_pool_release(&self->pool);
        restore_gpu(self);
        free(self);
    }
    pthread_mutex_unlock(&turn);
}

/* It never waits, since a garbage collector may call it from a thread that the running call is
 * waiting for. That call then does the work as it ends. */
void tlrs_tlr_close(tlrs_tlr *kernel) {
    if (!kernel) return;
    kernel->next_closed = atomic_load(&closed);
    while (!atomic_compare_exchange_weak(&closed, &kernel->next_closed, kernel)) continue;
    if (pthread_mutex_trylock(&turn) == 0) unlock(NULL);
}

tlrs_status tlrs_call_lock(tlrs_pool *pool, tlrs_error *err) {
    pthread_mutex_lock(&turn);
    return tlrs_pool_defer(pool, unlock, NULL, err);
}

static bool is_callers_thread(const tlrs_tlr *self) {
    return pthread_equal(self->thread, pthread_self());
}

static void pass_message(void *state, bool is_warning, const char *text) {
    const tlrs_callbacks *to = &((const tlrs_tlr *)state)->callbacks;
    if (to->message) to->message(to->state, is_warning, text);
}

static void pass_progress(void *state, const tlrs_progress *now) {
    const tlrs_callbacks *to = &((const tlrs_tlr *)state)->callbacks;
    if (to->progress) to->progress(to->state, now->unit, now->done, now->total, now->residual);
}

/* The answer is kept, since a group of ranks may hear it before the others do. */
static bool is_cancelled(void *state) {
    tlrs_tlr *self = state;
    if (!self->callbacks.cancel || !is_callers_thread(self)) return false;
    if (self->next_question < 0) return true;
    if (tlrs_seconds() < self->next_question) return false;
    const bool cancelled = self->callbacks.cancel(self->callbacks.state) != 0;
    self->next_question = cancelled ? -1 : tlrs_seconds() + BETWEEN_QUESTIONS;
    return cancelled;
}

static void release_kernel(void *self) {
    atomic_store(&((tlrs_tlr *)self)->busy, false);
}

tlrs_status tlrs_call_begin(tlrs_pool *pool, tlrs_tlr *self, const tlrs_callbacks *callbacks,
                            tlrs_error *err) {
    if (!self) return TLRS_FAIL(err, TLRS_EUSAGE, "the kernel is NULL; open one first");
    if (atomic_exchange(&self->busy, true))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "the kernel is in use by another call; wait for its end");
    TLRS_TRY(tlrs_pool_defer(pool, release_kernel, self, err));
    self->callbacks = callbacks ? *callbacks : (tlrs_callbacks){0};
    self->thread = pthread_self();
    self->next_question = 0;
    self->is_unplaced = false;
    self->stop = (tlrs_stop){.ask = is_cancelled, .state = self};
    self->context.listener = (tlrs_listener){self, pass_message, pass_progress};
    return self->context.ranks.size > 1 ? tlrs_ranks_check_running(err) : TLRS_OK;
}

/* The back end takes the GPU whose number is the rank's within its node. */
static tlrs_status choose_gpu(tlrs_tlr *self, tlrs_error *err) {
    tlrs_ranks *ranks = &self->context.ranks;
    const int64_t asked = self->settings.gpu;
    const int count = tlrs_gpu_count();
    if (count == 0) return TLRS_OK;
    if (asked >= count)
        return TLRS_FAIL(err, TLRS_EUSAGE, "{gpu}: cannot be %lld; give a number below %d",
                         (long long)asked, count);
    if (asked >= 0 || ranks->size == 1)
        ranks->node_rank = asked >= 0 ? (int)asked : tlrs_gpu_current();
    self->gpu = ranks->node_rank % count;
    return TLRS_OK;
}

tlrs_status tlrs_call_use(tlrs_pool *pool, tlrs_tlr *self, tlrs_device_choice device,
                          cli_resources resources, tlrs_error *err) {
    self->context.memory_limit = resources.memory;
    TLRS_TRY(tlrs_threads_borrow(pool, (int)resources.threads, err));
    if (self->gpu < 0 && device != TLRS_DEVICE_CPU) TLRS_TRY(choose_gpu(self, err));
    select_gpu(self);
    return tlrs_pool_defer(pool, restore_gpu, self, err);
}

tlrs_status tlrs_call_accept(const tlrs_tlr *self, const char *name, const tlrs_array *array,
                             bool uses_gpu, tlrs_error *err) {
    double size = 1;
    if (!array || array->rank < 0 || array->rank > 3 || (unsigned)array->element > TLRS_COMPLEX128)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: is no array of numbers with up to 3 axes", name);
    for (int axis = 0; axis < array->rank; axis++) size *= fmax(0, (double)array->shape[axis]);
    if (size == 0 || size > TLRS_MOST_ELEMENTS)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: is empty or too large; check its shape", name);
    if (!array->values && (!array->read || array->rank == 0 || array->on_device))
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: has no values; give them", name);
    if (!array->on_device) return TLRS_OK;
    if (!uses_gpu || self->gpu < 0)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: is on a GPU, and the kernel runs on the CPU; move it to the host, or "
                         "use {device} cuda",
                         name);
    return tlrs_gpu_accept(name, array->values, array->stream, err);
}

void tlrs_call_drop_workspace(tlrs_tlr *self) {
    tlrs_pool_release(&self->workspace);
    self->convolver = NULL;
}

tlrs_status tlrs_call_end(tlrs_tlr *self, tlrs_status status) {
    if (status != TLRS_EDEVICE && status != TLRS_ENOMEM) return status;
    pthread_mutex_lock(&turn);
    tlrs_call_drop_workspace(self);
    tlrs_kept_release(&self->kept);
    unlock(NULL);
    return status;
}
