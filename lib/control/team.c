/* Tasks are numbered on through all runs, so a thread that was held up cannot take a stale one. */
#include "control/team.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

typedef struct {
    tlrs_team *team;
    int number;
    pthread_t thread;
} member;

struct tlrs_team {
    tlrs_team_task *task;
    void *state;
    int64_t first; /* the number of this run's task 0 */
    member *members;
    int started;
    atomic_bool ended;
    _Atomic int64_t posted;
    _Alignas(64) _Atomic int64_t taken;
    _Alignas(64) _Atomic int64_t done;
};

static void relax(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

static void take_tasks(tlrs_team *team, int thread) {
    int64_t finished = 0;
    for (int64_t next = team->taken; next < team->posted;)
        if (atomic_compare_exchange_weak(&team->taken, &next, next + 1)) {
            team->task(team->state, next - team->first, thread);
            finished++;
            next = team->taken;
        }
    if (finished > 0) team->done += finished;
}

static void *spin(void *given) {
    const member *self = given;
    for (; !self->team->ended; relax()) take_tasks(self->team, self->number);
    return NULL;
}

void tlrs_team_run(tlrs_team *team, int64_t count, tlrs_team_task *task, void *state) {
    team->task = task;
    team->state = state;
    team->first = team->posted;
    team->posted = team->first + count;
    take_tasks(team, 0);
    while (team->done < team->first + count) relax();
}

static void end(void *given) {
    tlrs_team *team = given;
    team->ended = true;
    for (int i = 0; i < team->started; i++) pthread_join(team->members[i].thread, NULL);
}

static tlrs_status pin(pthread_t thread, int core, tlrs_error *err) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    const int cause = pthread_setaffinity_np(thread, sizeof one, &one);
    return cause == 0 ? TLRS_OK
                      : TLRS_FAIL(err, TLRS_EUSAGE,
                                  "core %d cannot be used (%s); change {first_core} or {threads}",
                                  core, strerror(cause));
}

tlrs_status tlrs_team_start(tlrs_pool *pool, int size, int first_core, tlrs_team **team,
                            tlrs_error *err) {
    tlrs_team *made;
    TLRS_ALLOC(pool, made, 1, err);
    TLRS_ALLOC(pool, made->members, size, err);
    TLRS_TRY(tlrs_pool_defer(pool, end, made, err));
    for (int i = 0; i + 1 < size; i++) {
        member *next = &made->members[i];
        *next = (member){made, .number = i + 1};
        const int cause = pthread_create(&next->thread, NULL, spin, next);
        if (cause != 0)
            return TLRS_FAIL(err, TLRS_ENOMEM, "a thread cannot start (%s); lower {threads}",
                             strerror(cause));
        made->started++;
        if (first_core >= 0) TLRS_TRY(pin(next->thread, first_core + i, err));
    }
    *team = made;
    return TLRS_OK;
}
