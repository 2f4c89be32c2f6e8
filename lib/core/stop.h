/* A request to end a job early. The job's ranks point to one, and tlrs_agree turns a request into
 * TLRS_ESTOPPED on all of them. NULL stands for a job that nobody can stop. */
#ifndef TLRS_CORE_STOP_H
#define TLRS_CORE_STOP_H

#include "core/error.h"

#include <stdbool.h>

/* Zero it to start. The functions that take no error are safe in a signal handler. */
typedef struct {
    bool requested, ignored;
    bool (*ask)(void *state); /* Unless NULL, each check also asks it whether to stop. */
    void *state;
} tlrs_stop;

static inline void tlrs_stop_request(tlrs_stop *stop) {
    __atomic_store_n(&stop->requested, true, __ATOMIC_SEQ_CST);
}

/* From here on the job finishes, whatever is requested. */
static inline void tlrs_stop_ignore(tlrs_stop *stop) {
    if (stop) __atomic_store_n(&stop->ignored, true, __ATOMIC_SEQ_CST);
}

static inline bool tlrs_stop_requested(const tlrs_stop *stop) {
    return stop && __atomic_load_n(&stop->requested, __ATOMIC_SEQ_CST) &&
           !__atomic_load_n(&stop->ignored, __ATOMIC_SEQ_CST);
}

/* Not collective. */
static inline tlrs_status tlrs_stop_check(const tlrs_stop *stop, tlrs_error *err) {
    if (tlrs_stop_requested(stop)) return TLRS_FAIL(err, TLRS_ESTOPPED, "stopped by a signal");
    if (!stop || !stop->ask || stop->ignored || !stop->ask(stop->state)) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_ESTOPPED, "cancelled by the caller");
}

#endif
