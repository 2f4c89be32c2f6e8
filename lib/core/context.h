/* What a job runs with: its ranks, its limits, and where its messages go. */
#ifndef TLRS_CORE_CONTEXT_H
#define TLRS_CORE_CONTEXT_H

#include "core/estimate.h"
#include "core/numeric.h"
#include "core/ranks.h"

typedef struct {
    const char *unit; /* what is counted, in the plural */
    double done, total;
    double residual; /* negative where there is none */
} tlrs_progress;

/* Either callback may be NULL. Only rank 0 calls them, and never from two threads. */
typedef struct {
    void *state;
    void (*message)(void *state, bool is_warning, const char *text);
    void (*progress)(void *state, const tlrs_progress *progress);
} tlrs_listener;

typedef struct {
    tlrs_ranks ranks;
    tlrs_listener listener;
    int64_t memory_limit;               /* bytes a rank; 0 leaves it to the machine */
    struct tlrs_checkpoint *checkpoint; /* of the output, on rank 0; may be NULL */
    const char *command;                /* recorded in outputs; may be NULL */
    tlrs_estimate *estimate;            /* NULL except in a dry run */
    const tlrs_callbacks *results; /* Unless NULL, its arrays take the place of a job's file. */
} tlrs_context;

void tlrs_note(const tlrs_context *context, const char *format, ...) TLRS_PRINTF(2);
void tlrs_warn(const tlrs_context *context, const char *format, ...) TLRS_PRINTF(2);
/* Says how much a resumed job found done, if anything. */
void tlrs_note_resumption(const tlrs_context *context, int64_t done, int64_t total,
                          const char *unit);
/* The first report of a stage, with done = 0, starts its clock. */
void tlrs_report(const tlrs_context *context, tlrs_progress progress);

/* Sets the OpenMP threads; 0 takes OMP_NUM_THREADS, or else this rank's share of the cores.
 * BLAS is made serial, since the library calls it from its own threads. */
void tlrs_context_use_threads(const tlrs_context *context, int64_t threads);

/* Host bytes that this rank may still take: under memory_limit if set, or else its share of what
 * the machine and the job's control group have free. */
int64_t tlrs_context_free_memory(const tlrs_context *context);

/* Host bytes that this process holds now, and the most that it has held. */
int64_t tlrs_resident_memory(void);
int64_t tlrs_peak_memory(void);

/* Work whose needs depend on its data cannot be planned, and is watched instead. While a cap is
 * set, large allocations and the tasks of tlrs_parallel_for fail rather than take the process above
 * it. A cap of 0 lifts it. */
void tlrs_memory_set_cap(int64_t bytes);

/* Gives TLRS_ENOMEM if the cap has no room for an array of that many more bytes. */
tlrs_status tlrs_memory_check(int64_t bytes, tlrs_error *err);

/* What `ulimit -v` leaves beside the needs of the threads; INT64_MAX without that limit. */
int64_t tlrs_spare_address_space(void);

/* A steady clock. */
double tlrs_seconds(void);

#endif
