#include "core/stop.h"

#include <stdatomic.h>

static atomic_bool requested, ignored;

void tlrs_stop_request(void) {
    atomic_store(&requested, true);
}

void tlrs_stop_ignore(void) {
    atomic_store(&ignored, true);
}

bool tlrs_stop_requested(void) {
    return atomic_load(&requested) && !atomic_load(&ignored);
}

tlrs_status tlrs_stop_check(tlrs_error *err) {
    return tlrs_stop_requested() ? TLRS_FAIL(err, TLRS_ESTOPPED, "stopped by a signal") : TLRS_OK;
}
