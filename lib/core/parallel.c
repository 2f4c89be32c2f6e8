#include "core/parallel.h"

#include "core/context.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdbool.h>

int tlrs_thread_count(void) {
    return omp_get_max_threads();
}

tlrs_status tlrs_parallel_for(int64_t count, tlrs_task *task, void *state, tlrs_error *err) {
    atomic_bool failed = false;
#pragma omp parallel for schedule(dynamic) if (count > 1)
    for (int64_t index = 0; index < count; index++) {
        if (atomic_load(&failed)) continue;
        tlrs_error mine;
        tlrs_status status = tlrs_memory_check(0, &mine);
        if (status == TLRS_OK) status = task(state, index, omp_get_thread_num(), &mine);
        if (status != TLRS_OK && !atomic_exchange(&failed, true)) *err = mine;
    }
    return atomic_load(&failed) ? err->status : TLRS_OK;
}
