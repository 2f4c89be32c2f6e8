/* Gathers from files or from an array, checked against a kernel and loaded as the columns of a
 * block. */
#ifndef TLRS_RUN_GATHER_SOURCE_H
#define TLRS_RUN_GATHER_SOURCE_H

#include "run/prefetch.h"

/* Either files, or values[gather][trace][time] with their axes, on every rank. */
typedef struct {
    tlrs_names files;
    const tlrs_gather_axes *axes;
    const float *values;
} tlrs_gathers;

typedef struct {
    const char *name;
    const tlrs_gather_axes *axes;
    tlrs_gather_reader *reader; /* NULL for an array */
    const float *values;
    const tlrs_array *array; /* of a memory file, if it has floats in the kernel's order */
    tlrs_side side;
    int64_t *trace; /* the input's trace at each of the kernel's stations */
} tlrs_gather_source;

/* Refuses another dt, traces longer than nfft, and traces that are not at the side's stations. */
tlrs_status tlrs_gather_source_open(tlrs_pool *pool, tlrs_gathers given, const tlrs_kernel *kernel,
                                    tlrs_side side, tlrs_gather_source *source, tlrs_error *err);

/* Its address must not change. */
typedef struct {
    tlrs_space space; /* Its samples are counted from the input's first. */
    tlrs_block block; /* Column c is 1 / scales[c] times its gather, or zero beyond the batch. */
    double *scales;

    const tlrs_gather_source *source;
    const int64_t *numbers;
    tlrs_span traces;
    tlrs_prefetch prefetch;
    int64_t capacity; /* of the next two, in gathers */
    float *waiting;   /* on the device, [gather][trace][sample] */
    double *waiting_scales;
    float *whole; /* one gather, as the input has it */
} tlrs_gather_loader;

/* Item i is gather numbers[i], or gather i if that is NULL. */
tlrs_status tlrs_gather_loader_make(tlrs_pool *pool, tlrs_job *job,
                                    const tlrs_gather_source *source, int64_t width,
                                    const int64_t *numbers, tlrs_gather_loader *loader,
                                    tlrs_error *err);

/* Fills the block with a batch, and starts on the next. */
tlrs_status tlrs_gather_loader_load(tlrs_gather_loader *loader, tlrs_span batch, tlrs_span next,
                                    tlrs_error *err);

/* The same for the job's batch. This one is collective over all ranks. */
static inline tlrs_status tlrs_gather_loader_next(tlrs_gather_loader *loader, const tlrs_job *job,
                                                  tlrs_error *err) {
    return tlrs_job_agree(
        job, tlrs_gather_loader_load(loader, tlrs_job_batch(job), tlrs_job_next_batch(job), err),
        err);
}

#endif
