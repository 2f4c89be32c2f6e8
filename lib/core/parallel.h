#ifndef TLRS_CORE_PARALLEL_H
#define TLRS_CORE_PARALLEL_H

#include "core/error.h"

#include <stdint.h>

enum { TLRS_WORTH_THREADS = 1 << 15 }; /* values; below this, waking the threads costs more */

/* `thread` is below tlrs_thread_count(), and picks the caller's scratch. */
typedef tlrs_status tlrs_task(void *state, int64_t index, int thread, tlrs_error *err);

int tlrs_thread_count(void);

/* Runs task(0) ... task(count - 1) on the threads, scheduled dynamically. After a failure no
 * further task starts. */
tlrs_status tlrs_parallel_for(int64_t count, tlrs_task *task, void *state, tlrs_error *err);

#endif
