/* The processes of a job; the only code that knows MPI. Without a launcher there is one rank and
 * MPI is never started. A function called "collective" is called by every rank and returns the
 * same status on each. Counts are 64-bit: long messages are cut up here. */
#ifndef TLRS_CORE_RANKS_H
#define TLRS_CORE_RANKS_H

#include "core/pool.h"
#include "core/stop.h"

#include <stdbool.h>

typedef struct {
    int rank, size;
    int node_rank, node_size; /* among the ranks of the whole job that share this machine */
    int node_cores;           /* that those ranks may run on, between them */
    int64_t handle;           /* of the communicator, as MPI_Comm_c2f gives it */
    tlrs_stop *stop;          /* may be NULL */
} tlrs_ranks;

/* Collective. Takes the ranks of a communicator that the caller owns. */
void tlrs_ranks_adopt(int64_t handle, tlrs_ranks *ranks);

/* Collective. Likewise for a host program, whose own messages stay apart from ours. */
tlrs_status tlrs_ranks_join(tlrs_pool *pool, int64_t handle, tlrs_ranks *ranks, tlrs_error *err);

/* Refuses an MPI that a host program has not started, or has ended. */
tlrs_status tlrs_ranks_check_running(tlrs_error *err);

/* For a program, which has all the processes that were launched. */
tlrs_status tlrs_ranks_start(tlrs_ranks *world, tlrs_error *err);
void tlrs_ranks_stop(tlrs_ranks *world);

/* This rank on its own. */
tlrs_ranks tlrs_ranks_alone(const tlrs_ranks *ranks);

/* Collective. Ranks that give the same colour form a group, in their present order. */
tlrs_status tlrs_ranks_split(tlrs_pool *pool, const tlrs_ranks *ranks, int colour,
                             tlrs_ranks *group, tlrs_error *err);

typedef struct {
    int first, count;
} tlrs_rank_set;

/* Collective. Finds the lowest of the ranks that give the same key as this one, and their number.
 */
tlrs_status tlrs_ranks_with_key(const tlrs_ranks *ranks, uint64_t key, tlrs_rank_set *alike,
                                tlrs_error *err);

/* Collective. Call it after work that can fail on one rank alone and before the next collective:
 * every rank leaves with the first failing rank's error. A request to stop is such a failure. */
tlrs_status tlrs_ranks_first_failure(const tlrs_ranks *ranks, tlrs_status mine, tlrs_error *err);
static inline tlrs_status tlrs_agree(const tlrs_ranks *ranks, tlrs_status mine, tlrs_error *err) {
    tlrs_status first = tlrs_ranks_first_failure(ranks, mine, err);
    return first != TLRS_OK ? first : mine; /* shows static analysis that a failure stays one */
}

/* Collective, in place; every rank gets the same bits. */
void tlrs_ranks_sum(const tlrs_ranks *ranks, double *values, int64_t count);
void tlrs_ranks_max(const tlrs_ranks *ranks, double *values, int64_t count);
void tlrs_ranks_broadcast(const tlrs_ranks *ranks, int root, void *data, int64_t bytes);

/* Collective. */
static inline double tlrs_ranks_least(const tlrs_ranks *ranks, double value) {
    value = -value;
    tlrs_ranks_max(ranks, &value, 1);
    return -value;
}

/* Blocking, between two different ranks that agree on the size. */
void tlrs_ranks_send(const tlrs_ranks *ranks, int to, const void *data, int64_t bytes);
void tlrs_ranks_receive(const tlrs_ranks *ranks, int from, void *data, int64_t bytes);

/* A message on its way, for which neither side waits. Zero it to start. */
typedef struct {
    bool pending;
    int64_t handle;
} tlrs_dispatch;

enum { TLRS_ANY_RANK = -1 };

/* Sends less than 2 GB, which must stay as they are until the dispatch is done. */
void tlrs_ranks_dispatch(const tlrs_ranks *ranks, int to, const void *data, int64_t bytes,
                         tlrs_dispatch *dispatch);
bool tlrs_dispatch_is_done(tlrs_dispatch *dispatch);

/* Receives that rank's oldest dispatch, or tells that none has come. */
bool tlrs_ranks_collect(const tlrs_ranks *ranks, int from, void *data, int64_t most_bytes);

/* Collective all-to-all. Rank r is sent elements [send_start[r], send_start[r + 1]) and its
 * message fills [receive_start[r], receive_start[r + 1]). */
void tlrs_ranks_exchange(const tlrs_ranks *ranks, const float *send, const int64_t *send_start,
                         float *receive, const int64_t *receive_start);

#endif
