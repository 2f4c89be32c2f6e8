/* Takes the entries of the output queue, one at a time, from the device to the sink.
 *
 * Each rank's own threads write the blocks of the file that its values fill wholly. All else goes
 * to rank 0: the ends of its runs, and everything if the sink is no file that the rank can write.
 * No block is therefore written by two processes, which a network's file system would have to pass
 * between their caches, or might mix up. */
#ifndef TLRS_RUN_OUTPUT_ROUTE_H
#define TLRS_RUN_OUTPUT_ROUTE_H

#include "backend/idle_tasks.h"
#include "io/output/writers.h"
#include "run/driver.h"

enum { TLRS_ENTRY_ITEMS = TLRS_MOST_RUNS };

/* The same rows of a few neighbouring items, as one rank has them. */
typedef struct {
    int field;
    tlrs_span items, rows;
    double scales[TLRS_ENTRY_ITEMS];
} tlrs_item_rows;

/* Values, or the end of a round. All ranks take the same kinds of entries in the same order. */
typedef struct {
    tlrs_item_rows holds;
    const float *values; /* on the device; NULL at the end of a round */
    bool syncs;          /* The ranks take what they have written to the disk. */
    bool has_note;       /* The note is saved once all that came before it is on the disk. */
    tlrs_progress_note note;
} tlrs_output_entry;

typedef struct tlrs_output_route tlrs_output_route;

/* An entry has at most `entry_floats`, and a round about `round_floats`. Not collective. */
tlrs_status tlrs_output_route_make(tlrs_pool *pool, const tlrs_job *job, int64_t entry_floats,
                                   int64_t round_floats, tlrs_output_route **made, tlrs_error *err);

/* Collective. Adds a field to the sink, and tells the ranks where its values go. */
tlrs_status tlrs_output_route_add(tlrs_output_route *self, int field, double magnitude,
                                  tlrs_error *err);

/* Takes a short step, and gives TLRS_TASK_DONE once the entry's values are no longer needed. */
tlrs_task_state tlrs_output_route_step(tlrs_output_route *self, const tlrs_output_entry *entry);

/* After a blocked step, sleeps until one of this rank's writes ends, if any is under way. */
void tlrs_output_route_pause(tlrs_output_route *self);

/* Collective. Whether enough time has passed since the ranks last synced. */
bool tlrs_output_route_may_sync(tlrs_output_route *self);

/* This rank's failure so far, after which no later note is saved. */
tlrs_status tlrs_output_route_status(tlrs_output_route *self, tlrs_error *err);

/* Collective. For a job that has failed or was stopped: drops the messages on their way, and saves
 * the last note whose values were all written. */
void tlrs_output_route_abandon(tlrs_output_route *self);

#endif
