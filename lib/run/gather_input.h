/* Gathers from files, checked against a kernel and loaded as the columns of a block. */
#ifndef TLRS_RUN_GATHER_INPUT_H
#define TLRS_RUN_GATHER_INPUT_H

#include "io/hdf5/gathers.h"
#include "run/boxes.h"

typedef struct {
    tlrs_gather_reader *reader;
    const tlrs_gather_axes *axes;
    int64_t *trace; /* the file's trace at each of the kernel's stations */
    float *gather;
} tlrs_gather_input;

/* Refuses another dt, traces longer than nfft, and traces that are not at the stations of `side`.
 */
tlrs_status tlrs_gather_input_open(tlrs_pool *pool, tlrs_names paths, const tlrs_kernel *kernel,
                                   tlrs_side side, tlrs_gather_input *input, tlrs_error *err);

/* Adds what a loader will take. */
void tlrs_gather_input_add_needs(const tlrs_gather_input *input, tlrs_job_needs *needs);

/* It must not move. */
typedef struct {
    const tlrs_gather_input *input;
    const tlrs_job *job;
    const int64_t *gathers;
    tlrs_inbox *inbox;
    double *scales; /* of the gathers in the inbox */
} tlrs_gather_loader;

/* Right-hand side i is gathers[i], or gather i if that is NULL. Not collective. */
tlrs_status tlrs_gather_loader_make(tlrs_pool *pool, const tlrs_gather_input *input,
                                    const tlrs_job *job, const int64_t *gathers,
                                    tlrs_gather_loader *loader, tlrs_error *err);

static inline int64_t tlrs_gather_loader_number(const tlrs_gather_loader *loader, int64_t i) {
    return loader->gathers ? loader->gathers[i] : i;
}

/* Fills this rank's traces of `block` with the job's batch, and the other columns with zeros.
 * Column c is 1 / scales[c] times its gather. The next batch is then read ahead. Not collective. */
tlrs_status tlrs_gather_loader_load(tlrs_gather_loader *loader, float *block, double *scales,
                                    tlrs_error *err);

#endif
