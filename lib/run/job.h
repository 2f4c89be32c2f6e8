/* The driver of every problem that applies a kernel to many right-hand sides. It plans the memory,
 * forms groups and batches, saves and resumes the progress, and takes the results to the sink.
 *
 * The ranks form groups. Each group holds the whole kernel, its slices shared among the members,
 * and takes one batch of items in each round. All ranks make the same calls in the same order; a
 * group with nothing left to do runs on zeros. docs/examples/mdd_windowed.c is a small problem.
 *
 * An item is what the output counts: a gather, an image's segment of points or a frequency. Most
 * items are one right-hand side, or column, and the width of a batch is then its items. For
 * example, 100 points on 2 groups at a width of 32 take 2 rounds, in the second of which the groups
 * have 32 and 4 points. */
#ifndef TLRS_RUN_JOB_H
#define TLRS_RUN_JOB_H

#include "mdc/mdc.h"
#include "run/sink.h"
#include "solvers/solver.h"

typedef struct {
    tlrs_device_choice device;
    int64_t batch;      /* most right-hand sides a pass; 0 to choose */
    int64_t groups;     /* 0 to choose */
    bool exact;         /* trade no accuracy for speed beyond TLRS_NEARLY_EXACT */
    const char *fields; /* those to write, such as "data,residual"; NULL for all */
} tlrs_job_options;

typedef struct {
    const char *device; /* the back end's name */
    bool converged;
    int64_t iterations, applications; /* the most for any right-hand side */
    double residual;                  /* the worst so far; negative if there is none */
    int64_t batch, groups, resumed;
    int64_t dense_core_bytes;           /* on rank 0 */
    int64_t overlapped_steps;           /* of reading and writing, taken during the solves */
    double load_seconds, solve_seconds; /* The second leaves out reading and writing. */
} tlrs_job_summary;

/* What a dry run needs to know about time. */
typedef struct {
    int64_t iterations;           /* that the counts assume; 0 if there are none */
    int64_t products, transforms; /* for a batch */
    int64_t samples;              /* of a usual transform */
    double other_seconds;         /* for the whole job */
} tlrs_effort;

enum { TLRS_MOST_TALLY_BYTES = 2048 };

typedef struct tlrs_job tlrs_job;

/* Allocates from the pool. It is not collective, and may be run several times: see tlrs_pool. */
typedef tlrs_status tlrs_set_up(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err);

/* It is collective over all ranks, but may fail on one alone after its last collective call. */
typedef tlrs_status tlrs_work(void *state, tlrs_job *job, tlrs_error *err);

/* The steps of a problem, in the order in which they are taken, but for the last two. Only `make`
 * and `solve_batch` are required. */
typedef struct {
    tlrs_set_up *load; /* Loads what does not depend on the width. It runs once. */
    /* Work that precedes the batches, such as a scan. Its workspace is released before `make`. */
    tlrs_set_up *make_preliminary;
    tlrs_work *preliminary;
    tlrs_set_up *make;      /* Makes the operators and the workspace for job->width items. */
    tlrs_work *solve_batch; /* Loads and solves tlrs_job_batch(job), and writes every field. */
    /* Gives the last warnings, and records the parameters in job->sink. */
    tlrs_status (*finish)(void *state, const tlrs_job *job, tlrs_error *err);
    /* A dry run takes only the set-ups, and then this step, to complete the problem's effort. */
    tlrs_status (*estimate)(void *state, const tlrs_job *job, tlrs_effort *effort, tlrs_error *err);
    /* Tests of the loaded kernel, which come straight after `load` and count as loading. They too
     * have a workspace of their own. */
    tlrs_set_up *make_review;
    tlrs_work *review;
} tlrs_steps;

/* Whether the kernel gets dense cores, where the device offers them and they fit. Orthonormal ones
 * may be rounded to one fp16 even if the vectors may not. */
typedef enum { TLRS_DENSE_CORES, TLRS_ORTHONORMAL_CORES, TLRS_NO_DENSE_CORES } tlrs_core_use;

/* All that the driver knows of a problem. */
typedef struct {
    tlrs_steps steps;
    void *state;
    const tlrs_kernel *kernel;
    const int64_t *source_trace;  /* each source's trace in the blocks; NULL for its own number */
    const double *source_weights; /* on the rows of the kernel, at most 1; NULL for none */
    double other_kernel_bytes;    /* that `load` will take, summed over a group */
    bool needs_fp32_accuracy;     /* It allows a GPU two fp16 values for a float, but never one. */
    tlrs_core_use cores;
    int64_t total;    /* items */
    const char *unit; /* what tlrs_layout_units counts, in the plural */
    int64_t
        solves_each; /* right-hand sides for an item, such as a gather's output times; 0 for one */
    int64_t columns_each; /* in a product, for a right-hand side: 2 for a pair; 0 for one */
    /* Unless this is 0, every rank takes one item in a round, and works through this many columns
     * of it, job->width at a time. */
    int64_t item_columns;
    tlrs_layout output;
    tlrs_effort effort;
    /* What the problem gathers from round to round, if anything. It is plain data, the same on
     * every rank, and a resumed job gets it back before its first step. */
    void *tallies;
    int64_t tally_bytes;
} tlrs_problem;

/* Its address must not change. A caller of tlrs_job_start sets the first four members. */
struct tlrs_job {
    const tlrs_context *context;
    const tlrs_job_options *options;
    const tlrs_problem *problem;
    tlrs_job_summary *summary;

    tlrs_device *device;
    tlrs_loaded_kernel loaded;
    int64_t rank_count, group_count, group_index;
    bool streams;          /* The kernels stay partly in the host's memory. */
    double resident_bytes; /* of kernels, on the device */
    int64_t sampled;       /* the slices that a dry run has loaded */
    int64_t width;         /* of a batch */
    /* In a round, each group (or rank) is one of the takers, with a batch of this many items. */
    int64_t items, takers, taker;
    int64_t resumed; /* items that earlier runs finished; always fewer than all */
    int64_t round, rounds;
    bool overlaps;      /* Reading and writing go on during the solves. */
    double spare_bytes; /* that a set-up may still be granted on the device */
    tlrs_sink sink;     /* on rank 0 */
    uint64_t left_out;  /* a bit for each field that is not wanted */
    struct tlrs_output_queue *queue;
};

/* Collective. Solves the problem, or fills context->estimate if there is one. */
tlrs_status tlrs_job_run(const tlrs_context *context, const tlrs_job_options *options,
                         const tlrs_problem *problem, tlrs_destination destination,
                         tlrs_job_summary *summary, tlrs_error *err);

/* Collective. If the job will resume, gives it the tallies of its first round, for choices that
 * must precede tlrs_job_run. Members that the saving release lacked are zero. */
void tlrs_job_peek_tallies(const tlrs_context *context, const tlrs_problem *problem);

/* The items of this rank's group in this round and in the next; there may be none. */
tlrs_span tlrs_job_batch(const tlrs_job *job);
tlrs_span tlrs_job_next_batch(const tlrs_job *job);

/* The items of all groups in those two rounds. */
tlrs_span tlrs_job_two_rounds(const tlrs_job *job);

/* Collective over all ranks. */
static inline tlrs_status tlrs_job_agree(const tlrs_job *job, tlrs_status mine, tlrs_error *err) {
    return tlrs_agree(&job->context->ranks, mine, err);
}

/* Collective over all ranks. The sum over the groups of a number that a group's ranks all have. */
double tlrs_job_sum(const tlrs_job *job, double value);

/* Reports that `share` of this round is done; a negative residual is none. */
void tlrs_job_report(const tlrs_job *job, double share, double residual);

/* Collective over all ranks. Adds the outcomes of this many columns to the summary and to the worst
 * residual, which is one of the tallies. Gives the number in all groups that did not converge. */
double tlrs_job_tally(const tlrs_job *job, const tlrs_outcome *outcomes, int64_t count,
                      double *worst_residual);

/* Writing a field that is not wanted does nothing, so a problem asks only to spare itself work. */
static inline bool tlrs_job_wants(const tlrs_job *job, int field) {
    return !(job->left_out >> field & 1);
}

/* Both are collective over all ranks, and queue the batch's part of one of the problem's fields.
 * The first takes a block in time, each column times its scale. The second takes
 * values[item][row][value], on the host or the device and the same on a group's ranks: all rows of
 * an item, or some. A segment of an image has a value for each point, and comes whole. */
tlrs_status tlrs_job_write(tlrs_job *job, int field, tlrs_block block, const double *scales,
                           tlrs_error *err);
tlrs_status tlrs_job_write_rows(tlrs_job *job, int field, tlrs_span rows, const float *values,
                                tlrs_error *err);

/* Likewise for slices that are written by source, from a spectrum that holds the plain DFT. */
tlrs_status tlrs_job_write_spectrum(tlrs_job *job, int field, tlrs_block spectrum, tlrs_error *err);

/* The field of a solver's history. */
#define TLRS_RESIDUAL_FIELD(iterations)                                                            \
    ((tlrs_field){.name = "residual",                                                              \
                  .description = "relative residual after each iteration",                         \
                  .units = "1",                                                                    \
                  .kind = TLRS_FIELD_HISTORY,                                                      \
                  .length = (iterations)})

/* The rest is in plan.c. */

/* Starts a GPU's driver, once in a process, while the caller opens its inputs. A failure is left
 * for tlrs_job_start to meet. Not collective. */
void tlrs_job_start_driver(tlrs_pool *pool, const tlrs_context *context,
                           const tlrs_job_options *options);

/* Collective. Opens the device, forms the groups, loads the kernels and settles the width. */
tlrs_status tlrs_job_start(tlrs_pool *pool, tlrs_job *job, tlrs_error *err);

/* For `load`: packs slices of another kernel, within the job's memory. */
tlrs_status tlrs_job_load(tlrs_pool *pool, tlrs_job *job, tlrs_pack_request request,
                          tlrs_packed *packed, tlrs_error *err);

/* The bytes that this rank may still take. */
double tlrs_job_free_memory(const tlrs_job *job, tlrs_memory_kind kind);

/* For `make`: asks for memory on the device that would only save time. It is granted in the order
 * of asking. */
bool tlrs_job_grant(tlrs_job *job, double bytes);

/* Likewise on the host, for a cache of any size up to `most`. Gives the bytes that it may take. */
double tlrs_job_grant_on_host(tlrs_job *job, double most);

/* As tlrs_job_grant, for a block in which to read the next batch during the solves. */
bool tlrs_job_grant_prefetch(tlrs_job *job, int64_t floats);

#endif
