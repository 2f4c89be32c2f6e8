/* Gathers from files, checked against a kernel and loaded as the columns of a block. */
#ifndef TLRS_SEISMIC_GATHER_INPUT_H
#define TLRS_SEISMIC_GATHER_INPUT_H

#include "io/gathers.h"
#include "seismic/job/job.h"
#include "seismic/job/shuttle.h"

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

/* Fills this rank's traces of `block` with the job's batch, and the other columns with zeros.
 * Right-hand side i is gathers[i], or gather i if that is NULL. Column c is 1 / scales[c] times
 * its gather. The next batch is then read ahead. Not collective. */
tlrs_status tlrs_gather_input_load(const tlrs_gather_input *input, const tlrs_job *job,
                                   const tlrs_shuttle *shuttle, const int64_t *gathers,
                                   float *block, double *scales, tlrs_error *err);

#endif
