/* What every program that applies a kernel to many right-hand sides has in common.
 *
 * The ranks form groups. Each group holds the whole kernel, its slices dealt among the members,
 * and takes one batch of right-hand sides in each round. All ranks make the same calls in the same
 * order; a group with nothing left to do runs on zeros. */
#ifndef TLRS_RUN_JOB_H
#define TLRS_RUN_JOB_H

#include "backend/product.h"
#include "mdc/pack.h"
#include "mdc/transform.h"
#include "run/outbox.h"
#include "solvers/solver.h"

typedef struct {
    tlrs_device_choice device;
    int64_t batch;  /* most right-hand sides a pass; 0 to choose */
    int64_t groups; /* 0 to choose */
    bool exact;     /* trade no accuracy for speed beyond TLRS_NEARLY_EXACT */
} tlrs_job_options;

#define TLRS_NEARLY_EXACT 3e-5

/* The size of one right-hand side's vectors, summed over its blocks and over a group's ranks. */
typedef struct {
    int64_t spectrum_traces;
    int64_t time_samples;
} tlrs_job_footprint;

typedef struct {
    const tlrs_kernel *kernel;
    const int64_t *source_trace; /* each source's trace in the blocks; NULL for its own number */
    int64_t other_kernel_bytes;  /* that the caller will load too, summed over a group */
    int64_t total;               /* right-hand sides */
    const char *unit;            /* what they are, in the plural */
    int64_t columns_each;        /* that each takes in a product; 0 for one */
    int64_t solves_each;   /* that each brings to a pass, with columns_each apiece; 0 for one */
    int64_t longest_trace; /* that goes to a file */
    bool sensitive; /* gains little from rounding or suffers by it, so always as if `exact` */
    tlrs_job_footprint device, host;
    tlrs_job_footprint input; /* that comes through an inbox */
    int64_t output_fields;    /* blocks in time that a round writes */
    double welcome_bytes;     /* that it would rather have than overlap, summed over a group */
    /* Optional: the bytes that each rank takes on its device beside those, for a batch. */
    double (*workspace)(const void *state, const tlrs_device *device, int64_t width);
    const void *workspace_state;
    /* What the caller gathers from round to round, if anything: plain data, the same on every rank.
     * A resumed job gets it back in tlrs_job_start. */
    void *tallies;
    int64_t tally_bytes;
} tlrs_job_needs;

/* Makes the footprints large enough for other work too, done before or after the job's own. */
void tlrs_job_needs_cover(tlrs_job_needs *needs, const tlrs_job_needs *other);

typedef struct {
    const tlrs_context *context;
    tlrs_job_needs needs;
    bool exact;
    tlrs_ranks group;
    int64_t group_index, group_count;
    tlrs_device *device;
    tlrs_assignment assignment;
    tlrs_span slices; /* this rank's part of deal.slices */
    tlrs_packed packed;
    int64_t other_kernel_budget; /* of device memory */
    double unit;                 /* the MDC operator is this times the product */
    int64_t resumed; /* right-hand sides that earlier runs finished; always fewer than all */
    int64_t width, rounds;
    double spare_bytes; /* that this rank may take on its device beyond its needs */
    int64_t round;      /* the caller's loop counter */
    bool overlaps;      /* loading and writing go on during the solves */
    int64_t inbox_columns, outbox_parcels;
    float *shared_room; /* of both boxes, where the job does not overlap */
    int64_t shared_size;
    tlrs_outbox *outbox; /* NULL unless the results are gathers */
} tlrs_job;

/* In bytes on one rank. */
typedef struct {
    double device, host;
} tlrs_job_usage;

static inline int64_t tlrs_job_solves_each(const tlrs_job *job) {
    return tlrs_max(1, job->needs.solves_each);
}

/* For --json. */
typedef struct {
    bool on_gpu, converged;
    int64_t iterations, applications; /* the most for any right-hand side */
    int64_t batch, groups, resumed;
    double load_seconds, solve_seconds; /* the second leaves out reading and writing */
} tlrs_job_summary;

/* Collective. Opens the device, forms the groups, loads the kernel and settles the width. */
tlrs_status tlrs_job_start(tlrs_pool *pool, const tlrs_context *context,
                           const tlrs_job_options *options, const tlrs_job_needs *needs,
                           tlrs_job *job, tlrs_job_summary *summary, tlrs_error *err);

/* For a dry run: settles the groups, the deal and the width as rank 0 of the job would, and adds
 * the kernel and the batch to the estimate's memory. The job comes with its context, its needs,
 * the CPU as its device, and packed tables that stand for all slices. */
tlrs_status tlrs_job_plan(tlrs_pool *pool, const tlrs_job_options *options, tlrs_job *job,
                          tlrs_error *err);

/* Bytes that this rank may still take on its device. */
double tlrs_job_room(const tlrs_job *job);

/* The right-hand sides of a group in this round; at most job->width, and perhaps none. */
tlrs_span tlrs_job_batch_of(const tlrs_job *job, int64_t group);

static inline tlrs_span tlrs_job_batch(const tlrs_job *job) {
    return tlrs_job_batch_of(job, job->group_index);
}

/* That of the next round. */
static inline tlrs_span tlrs_job_next_batch(const tlrs_job *job) {
    return tlrs_job_batch_of(job, job->group_index + job->group_count);
}

static inline tlrs_span tlrs_job_traces(const tlrs_job *job, int64_t traces) {
    return tlrs_share(traces, job->group.rank, job->group.size);
}

/* The rows of a spectrum with this many traces. */
static inline int64_t tlrs_job_spectrum_rows(const tlrs_job *job, int64_t traces) {
    return 2 * job->slices.count * traces;
}

/* This rank's part of a footprint. */
static inline double tlrs_job_bytes(const tlrs_job *job, tlrs_job_footprint footprint) {
    return sizeof(float) * ((double)tlrs_job_spectrum_rows(job, footprint.spectrum_traces) +
                            (double)footprint.time_samples / job->group.size);
}

/* For solve_seconds: a clock that stops while files hold the device up. */
static inline double tlrs_job_clock(const tlrs_job *job) {
    return tlrs_seconds() - job->device->stalled_seconds;
}

/* The DFT bin of this rank's slice `position`. */
static inline int64_t tlrs_job_bin(const tlrs_job *job, int64_t position) {
    return job->needs.kernel->survey.bins[job->assignment.slices[job->slices.first + position]];
}

/* Not collective. */
tlrs_status tlrs_job_transform(tlrs_pool *pool, const tlrs_job *job, int64_t traces, int64_t width,
                               int64_t most_samples, int64_t usual_samples,
                               tlrs_transform **transform, tlrs_error *err);

/* Collective over all ranks. */
static inline tlrs_status tlrs_job_agree(const tlrs_job *job, tlrs_status mine, tlrs_error *err) {
    return tlrs_agree(&job->context->ranks, mine, err);
}

/* Reports that `share` of this round is done; a negative residual is none. */
void tlrs_job_report(const tlrs_job *job, double share, double residual);

/* Collective over all ranks. Comes after all of this round's results, and has the progress saved
 * once they are written. After the last round, waits for that. */
tlrs_status tlrs_job_end_round(const tlrs_job *job, const tlrs_job_summary *summary,
                               tlrs_error *err);

/* Collective over all ranks. Adds a solve to the summary; each iteration was two applications,
 * and there were `others`. Gives the number of right-hand sides that did not converge. */
int64_t tlrs_job_tally(const tlrs_job *job, const tlrs_solver *solver, int64_t others,
                       tlrs_job_summary *summary);

/* For the solvers' settings. */
tlrs_stepper *tlrs_stepper_for(const tlrs_device *device);
void tlrs_cuda_step(tlrs_device *device, const tlrs_recurrence *recurrence, tlrs_step step);

#endif
