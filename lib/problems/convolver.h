/* The MDC on a host program's arrays, ready for one call after another. All ranks have the whole
 * arrays. Each transforms them for its own slices, and the results are added. */
#ifndef TLRS_PROBLEMS_CONVOLVER_H
#define TLRS_PROBLEMS_CONVOLVER_H

#include "run/job.h"

/* What the workspace depends on. */
typedef struct {
    int64_t gathers, samples, batch;
    bool time_first; /* [time][trace][gather] in place of [gather][trace][time] */
    bool weighted;
    bool in_reach; /* Both arrays are in the device's memory, and aligned to 16 bytes. */
} tlrs_convolver_shape;

typedef struct {
    const float *x;
    float *y;
    bool adjoint, conjugate;
    double gain;
    int64_t start[2]; /* the first sample on each side, where time comes first */
} tlrs_convolution;

typedef struct tlrs_convolver tlrs_convolver;

/* Both are collective. The context and the kernel must outlive the convolver. */
tlrs_status tlrs_convolver_make(tlrs_pool *pool, const tlrs_context *context,
                                const tlrs_kernel *kernel, tlrs_device_choice device,
                                tlrs_convolver_shape shape, tlrs_convolver **convolver,
                                tlrs_error *err);
tlrs_status tlrs_convolver_apply(tlrs_convolver *self, const tlrs_convolution *call,
                                 tlrs_error *err);

#endif
