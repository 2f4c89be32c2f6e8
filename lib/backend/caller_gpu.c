/* For a build without CUDA. */
#include "backend/caller_gpu.h"

#ifndef TLRS_HAVE_CUDA
int tlrs_gpu_count(void) {
    return 0;
}

int tlrs_gpu_current(void) {
    return 0;
}

void tlrs_gpu_select(int index) {
    (void)index;
}

tlrs_status tlrs_gpu_accept(const char *name, const void *values, void *stream, tlrs_error *err) {
    (void)values, (void)stream;
    return TLRS_FAIL(err, TLRS_EUSAGE,
                     "%s: is on a GPU, and this build has no CUDA; move it to the host, or build "
                     "where nvcc is on the PATH",
                     name);
}

int tlrs_gpu_fetch(void *to, const void *from, int64_t bytes) {
    (void)to, (void)from, (void)bytes;
    return 1;
}
#endif
