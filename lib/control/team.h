/* Threads that never sleep, for work that cannot wait for one to wake. OpenMP's own sleep or spin
 * as the environment says. */
#ifndef TLRS_CONTROL_TEAM_H
#define TLRS_CONTROL_TEAM_H

#include "core/pool.h"

typedef struct tlrs_team tlrs_team;
typedef void tlrs_team_task(void *state, int64_t index, int thread);

/* The caller is thread 0 of `size`. Unless first_core is negative, thread k is pinned to core
 * first_core + k - 1. */
tlrs_status tlrs_team_start(tlrs_pool *pool, int size, int first_core, tlrs_team **team,
                            tlrs_error *err);

/* Runs tasks 0 to count - 1. It waits only for threads that have taken one. */
void tlrs_team_run(tlrs_team *team, int64_t count, tlrs_team_task *task, void *state);

#endif
