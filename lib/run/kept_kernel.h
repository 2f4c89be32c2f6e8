/* A device and the slices on it, which a host program keeps from one job to the next. */
#ifndef TLRS_RUN_KEPT_KERNEL_H
#define TLRS_RUN_KEPT_KERNEL_H

#include "run/job.h"

/* Zero it to start, and point a kernel's `kept` at it. */
typedef struct tlrs_kept_kernel {
    tlrs_pool device_pool, slice_pool;
    tlrs_device *device;
    tlrs_device_choice choice;
    tlrs_packed packed;
    double *request; /* all that shaped the slices; NULL if there are none */
    int64_t request_length;
} tlrs_kept_kernel;

/* As tlrs_device_open and tlrs_pack, but they reuse what the last job had if that serves. Otherwise
 * it is released. */
tlrs_status tlrs_kept_device(tlrs_kept_kernel *kept, const tlrs_context *context,
                             tlrs_device_choice choice, tlrs_device **device, tlrs_error *err);
tlrs_status tlrs_kept_pack(tlrs_kept_kernel *kept, const tlrs_pack_request *request,
                           tlrs_packed *packed, tlrs_error *err);

/* The device's memory that seems taken, but that the job will reuse or release. */
double tlrs_kept_bytes(const tlrs_job *job);

void tlrs_kept_release(tlrs_kept_kernel *kept);

/* NULL unless the job's kernel is kept. */
static inline tlrs_kept_kernel *tlrs_job_kept(const tlrs_job *job) {
    return job->context->estimate ? NULL : job->problem->kernel->kept;
}

#endif
