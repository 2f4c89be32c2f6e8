/* The memory of a job's inbox and outbox, which decides how far its loading and writing overlap
 * its solving. */
#ifndef TLRS_RUN_BOXES_H
#define TLRS_RUN_BOXES_H

#include "run/inbox.h"
#include "run/job.h"

/* The least that they take for a batch, in one room that they use by turns, so that nothing
 * overlaps. */
tlrs_job_usage tlrs_boxes_least(const tlrs_job *job, int64_t width);

/* Collective over all ranks. Gives them up to a round's worth of the job's spare memory. */
tlrs_status tlrs_boxes_settle(tlrs_pool *pool, tlrs_job *job, tlrs_error *err);

/* The rest is not collective. A right-hand side brings column_size floats to this rank. */
tlrs_status tlrs_job_inbox(tlrs_pool *pool, const tlrs_job *job, int64_t column_size,
                           int64_t largest_piece, tlrs_inbox **inbox, tlrs_error *err);

/* Sets job->outbox, for gathers of this many traces. */
tlrs_status tlrs_job_outbox(tlrs_pool *pool, tlrs_job *job, tlrs_gather_writer *writer,
                            int64_t traces, tlrs_error *err);

#endif
