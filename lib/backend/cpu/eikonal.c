/* Fast sweeping on the CPU: a team for each thread, with its lanes in one vector. */
#include "backend/cpu/parts.h"
#include "backend/eikonal_update.h"

#include <omp.h>
#include <string.h>

enum { LANES = TLRS_EIKONAL_LANES };

typedef struct {
    tlrs_eikonal_grid grid;
    tlrs_eikonal_team team;
    const float *slowness;
    float *values; /* at place 0 */
    uint32_t *pending;
    int alerted[LANES]; /* Not 0 for a lane that has alerted a node in this round. */
} worker;

/* Sets the bits of the neighbours that tlrs_eikonal_alert names. */
TLRS_LANE_INLINE void mark(const tlrs_eikonal_grid *grid, uint32_t *pending, const int32_t at[3],
                           int alerted) {
#pragma GCC unroll 6
    for (int which = 0; which < 6; which++) {
        int32_t next[] = {at[0], at[1], at[2]};
        next[which / 2] += which % 2 * 2 - 1;
        if (alerted >> which & 1)
            pending[tlrs_eikonal_word(grid, next)] |= tlrs_eikonal_bit(grid, next[1]);
    }
}

/* Updates the pending lanes of a place. All loops but that of the general update are vectorised. */
TLRS_VECTORISED static void visit(worker *restrict self, int32_t x, int32_t y, int32_t z,
                                  tlrs_eikonal_tolerance tolerance) {
    const tlrs_eikonal_grid copy = self->grid, *grid = &copy; /* No store can change a copy. */
    const tlrs_eikonal_team *team = &self->team;
    const int32_t at[] = {x, y, z};
    const int32_t number = tlrs_eikonal_number(grid, at);
    float *values = self->values + (int64_t)number * LANES, slowness[LANES], mean[LANES];
    int pending[LANES], any = 0, unclear = 0, alerted = 0;
#pragma GCC unroll 1
    for (int lane = 0; lane < LANES; lane++) {
        pending[lane] = tlrs_eikonal_is_pending(grid, team, lane, at, values[lane]);
        any |= pending[lane];
    }
    if (!any) return;
    for (int lane = 0; lane < LANES; lane++)
        slowness[lane] = self->slowness[tlrs_eikonal_own_node(grid, team, lane, number)];
#pragma GCC ivdep
    for (int lane = 0; lane < LANES; lane++) {
        const tlrs_eikonal_site site = tlrs_eikonal_site_at(grid, team, lane, at, values);
        mean[lane] = tlrs_eikonal_oblique(&site, slowness[lane]);
        unclear |= pending[lane] & (mean[lane] == 0);
    }
#pragma GCC unroll 1
    for (int lane = 0; unclear && lane < LANES; lane++) {
        if (!pending[lane] || mean[lane] != 0) continue;
        const tlrs_eikonal_site site = tlrs_eikonal_site_at(grid, team, lane, at, values);
        mean[lane] = tlrs_eikonal_general(&site, slowness[lane], true);
    }
#pragma GCC ivdep
    for (int lane = 0; lane < LANES; lane++) {
        const tlrs_eikonal_site site = tlrs_eikonal_site_at(grid, team, lane, at, values);
        const int own =
            tlrs_eikonal_accept(&site, pending[lane], mean[lane], tolerance, team->horizon[lane]);
        self->alerted[lane] |= own;
        alerted |= own;
    }
    mark(grid, self->pending, at, alerted);
}

static void sweep_row(worker *self, const tlrs_eikonal_pass *pass, int32_t at[3]) {
    for (int32_t j = 0; j < pass->count[1]; j++) {
        at[1] = pass->first[1] + pass->direction[1] * j;
        uint32_t *word = self->pending + tlrs_eikonal_word(&self->grid, at);
        const uint32_t bit = tlrs_eikonal_bit(&self->grid, at[1]);
        if (*word == 0) j += pass->direction[1] > 0 ? __builtin_clz(bit) : __builtin_ctz(bit);
        if (!(*word & bit)) continue;
        *word &= ~bit;
        visit(self, at[0], at[1], at[2], pass->tolerance);
    }
}

/* Tells whether any lane has alerted a node. */
static bool sweep_round(worker *self, int round) {
    int any = 0;
    memset(self->alerted, 0, sizeof self->alerted);
    for (int number = 0; number < TLRS_EIKONAL_PASSES; number++) {
        const tlrs_eikonal_pass pass = tlrs_eikonal_pass_of(&self->team, round, number);
        for (int32_t k = 0; k < pass.count[2]; k++)
            for (int32_t i = 0; i < pass.count[0]; i++)
                sweep_row(self, &pass,
                          (int32_t[]){pass.first[0] + pass.direction[0] * i, 0,
                                      pass.first[2] + pass.direction[2] * k});
    }
    for (int lane = 0; lane < LANES; lane++) any |= self->alerted[lane];
    return any;
}

static void start(const worker *self, const tlrs_eikonal_seed *seeds) {
    for (int number = 0; number < LANES * TLRS_EIKONAL_SEEDS; number++) {
        int32_t at[3];
        const tlrs_eikonal_site site =
            tlrs_eikonal_seed_site(&self->grid, &self->team, seeds, number, self->values, at);
        if (!site.value) continue;
        *site.value = tlrs_eikonal_tagged(seeds[number].mean_slowness, TLRS_EIKONAL_SEED);
        mark(&self->grid, self->pending, at, tlrs_eikonal_alert(&site, 1, 0));
    }
}

static void solve_team(const tlrs_eikonal_sweeps *all, int64_t number, int thread) {
    const tlrs_eikonal_grid *grid = &all->grid;
    const int64_t size = tlrs_eikonal_values(grid), words = tlrs_eikonal_words(grid);
    const tlrs_eikonal_team *team = all->teams + number;
    float *values = all->values + thread * size;
    worker self = {*grid, *team, all->slowness, values + (int64_t)team->origin * LANES,
                   .pending = all->pending + thread * words};
    for (int64_t i = 0; i < size; i++) values[i] = INFINITY;
    memset(self.pending, 0, (size_t)words * sizeof *self.pending);
    start(&self, all->seeds + number * LANES * TLRS_EIKONAL_SEEDS);
    for (int round = 0; round < TLRS_EIKONAL_ROUNDS && sweep_round(&self, round);) round++;
    for (int lane = 0; lane < LANES && team->seed_count[lane] > 0; lane++)
        for (int64_t i = 0; i < all->station_count; i++)
            all->mean_slowness[(number * LANES + lane) * all->station_count + i] =
                self.alerted[lane]
                    ? NAN
                    : tlrs_eikonal_result(grid, team, lane, self.values, all->stations[i]);
}

void tlrs_cpu_eikonal(tlrs_device *device, const tlrs_eikonal_sweeps *sweeps) {
    (void)device;
#pragma omp parallel for schedule(dynamic) num_threads(sweeps->workers)
    for (int64_t team = 0; team < sweeps->team_count; team++)
        solve_team(sweeps, team, omp_get_thread_num());
}

int64_t tlrs_cpu_eikonal_workers(const tlrs_device *device) {
    (void)device;
    return omp_get_max_threads();
}
