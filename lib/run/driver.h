/* What the driver's own files share. */
#ifndef TLRS_RUN_DRIVER_H
#define TLRS_RUN_DRIVER_H

#include "run/job.h"

/* Overlap takes at most this share of the spare memory. The rest is for a workspace that must grow.
 */
#define TLRS_OVERLAP_SHARE 0.5

/* What a resumed job needs to know. Only the problem's own tally_bytes are saved. */
typedef struct {
    int64_t done, iterations, applications, converged;
    char tallies[TLRS_MOST_TALLY_BYTES];
} tlrs_progress_note;

static inline int64_t tlrs_progress_note_bytes(const tlrs_problem *problem) {
    return (int64_t)offsetof(tlrs_progress_note, tallies) + problem->tally_bytes;
}

/* The units that this run does before it comes to that item. */
static inline int64_t tlrs_job_units(const tlrs_job *job, int64_t item) {
    const tlrs_layout *output = &job->problem->output;
    return tlrs_layout_units(output, item) - tlrs_layout_units(output, job->resumed);
}

/* Runs the set-up against a pool that only counts, and gives the most that it held. */
tlrs_status tlrs_job_count(tlrs_job *job, tlrs_usage *usage, tlrs_error *err);

/* Fills context->estimate, for a job that has been started. */
tlrs_status tlrs_job_estimate(tlrs_job *job, tlrs_error *err);

/* Sets job->queue, for which job->spare_bytes must be the same on all ranks. It is not collective,
 * but releasing the pool is, if a job fails with results on their way. */
tlrs_status tlrs_output_queue_make(tlrs_pool *pool, tlrs_job *job, tlrs_error *err);

/* Collective. Has the note saved in the checkpoint once all that is queued has been written. */
tlrs_status tlrs_output_queue_save(struct tlrs_output_queue *self, const tlrs_progress_note *note,
                                   tlrs_error *err);

/* Collective. Writes all that is left, after which rank 0 may commit the sink. */
tlrs_status tlrs_output_queue_flush(struct tlrs_output_queue *self, tlrs_error *err);

#endif
