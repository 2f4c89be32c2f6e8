/* A job's results in the arrays of a host program, in place of a file. They go there straight from
 * the device. Each rank fills its own part, and in the end every rank has the whole. */
#ifndef TLRS_RUN_ARRAY_SINK_H
#define TLRS_RUN_ARRAY_SINK_H

#include "run/job.h"

/* Sets job->sink.caller, if the context asks for arrays, and gives the axes. Not collective. */
tlrs_status tlrs_array_sink_open(tlrs_pool *pool, tlrs_job *job, tlrs_error *err);

/* Collective. Takes those rows of the job's batch: with scales a block in time, and otherwise
 * values[item][row][value]. */
tlrs_status tlrs_array_sink_write(tlrs_job *job, int field, tlrs_span rows, const float *values,
                                  const double *scales, tlrs_error *err);

/* Gives the numbers and the curves. */
tlrs_status tlrs_array_sink_record(const struct tlrs_array_sink *sink,
                                   const tlrs_parameter *parameters, tlrs_error *err);

/* Collective. */
tlrs_status tlrs_array_sink_finish(const tlrs_job *job, tlrs_error *err);

/* Collective. Adds the ranks' arrays, which may be on the host or the device, in place. */
tlrs_status tlrs_array_sum(tlrs_device *device, const tlrs_ranks *ranks, float *values,
                           int64_t count, tlrs_error *err);

#endif
