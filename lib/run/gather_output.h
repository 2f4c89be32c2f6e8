/* A job's results on their way into a gathers file, which rank 0 writes piece by piece. */
#ifndef TLRS_RUN_GATHER_OUTPUT_H
#define TLRS_RUN_GATHER_OUTPUT_H

#include "run/job.h"

typedef struct {
    tlrs_pool *pool;
    tlrs_gather_writer *writer; /* NULL except on rank 0 */
    int64_t traces;
} tlrs_gather_output;

/* Collective. Comes before the work, so that an unwritable folder costs no time. */
tlrs_status tlrs_gather_output_create(tlrs_pool *pool, const tlrs_context *context,
                                      const char *path, const tlrs_gather_axes *axes,
                                      tlrs_gather_output *output, tlrs_error *err);

/* Once the job has started. Not collective. */
tlrs_status tlrs_gather_output_prepare(const tlrs_gather_output *output, tlrs_job *job,
                                       tlrs_error *err);

/* Collective. Posts this round's columns of a block in time, each times its scale, to the job's
 * outbox. The field is added to the file in round 0. */
tlrs_status tlrs_gather_output_traces(tlrs_gather_output *output, const tlrs_job *job,
                                      const tlrs_field *field, int64_t samples, const float *block,
                                      const double *scales, tlrs_error *err);

/* Collective. Likewise for values[column][length] on the host, which a group's ranks all have. */
tlrs_status tlrs_gather_output_rows(tlrs_gather_output *output, const tlrs_job *job,
                                    const tlrs_field *field, int64_t length, const float *values,
                                    tlrs_error *err);

/* Collective. Writes /residual. */
tlrs_status tlrs_gather_output_history(tlrs_gather_output *output, const tlrs_job *job,
                                       const tlrs_solver *solver, tlrs_error *err);

/* Collective. Records the parameters and gives the file its name. */
tlrs_status tlrs_gather_output_commit(tlrs_gather_output *output, const tlrs_context *context,
                                      const tlrs_parameter *parameters, tlrs_error *err);

#endif
