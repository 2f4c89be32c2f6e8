/* Fast sweeping on a GPU. A block solves a team from start to end, so one launch does all. It takes
 * a pass level by level, where a level's places are as many steps from the pass's first corner.
 *
 * The few updates that read nodes of their own level are put off, and then made for one colour of
 * places at a time. So the result does not depend on the threads' timing. */
#include "backend/cuda/runtime.cuh"

#include "backend/eikonal_update.h"

enum { LANES = TLRS_EIKONAL_LANES, THREADS = 1024, WARPS = THREADS / 32 };
enum { PATCH = 128 }; /* A level is taken in patches of so many steps along z and along y. */
enum { COLOURS = 3, ANY_COLOUR = -1 };
enum { PUT_OFF = 1 << 6 };

struct shared_state {
    tlrs_eikonal_team team;
    uint16_t listed[PATCH * PATCH]; /* the pending places of a patch */
    int count[2];                   /* of that list, by turns */
    int first_level, last_level, team_number;
    int put_off[COLOURS]; /* the last level in which an update of that colour was */
    int alerted[LANES];   /* the last round in which the lane alerted a node */
};

struct worker {
    const tlrs_eikonal_grid *grid;
    const float *slowness;
    shared_state *shared;
    float *values; /* at place 0 */
    uint32_t *pending;
};

/* Sets the bit of one of the neighbours that tlrs_eikonal_alert names, or for PUT_OFF its own. */
TLRS_LANE_INLINE void mark(const worker &self, const int32_t at[3], int which) {
    int32_t next[3];
    TLRS_EACH_AXIS next[axis] = at[axis] + (axis == which / 2 ? which % 2 * 2 - 1 : 0);
    atomicOr(self.pending + tlrs_eikonal_word(self.grid, next),
             tlrs_eikonal_bit(self.grid, next[1]));
}

TLRS_LANE_INLINE void start(const worker &self, const tlrs_eikonal_seed *seeds) {
    for (int phase = 0; phase < 2; phase++) {
        for (int number = threadIdx.x; number < LANES * TLRS_EIKONAL_SEEDS; number += THREADS) {
            int32_t at[3];
            const tlrs_eikonal_site site = tlrs_eikonal_seed_site(self.grid, &self.shared->team,
                                                                  seeds, number, self.values, at);
            if (!site.value) continue;
            if (phase == 0) *site.value = tlrs_eikonal_tagged(seeds[number].mean_slowness, TLRS_EIKONAL_SEED);
            for (int bits = phase ? tlrs_eikonal_alert(&site, 1, 0) : 0; bits; bits &= bits - 1)
                mark(self, at, __ffs(bits) - 1);
        }
        __syncthreads();
    }
}

/* Finds the first and the last level of the pass that have a pending place. */
TLRS_LANE_INLINE void find_levels(const worker &self, const tlrs_eikonal_pass &pass) {
    const int rows = pass.count[0] * pass.count[2], forwards = pass.direction[1] > 0,
              low = forwards ? pass.first[1] : pass.first[1] - pass.count[1] + 1,
              high = low + pass.count[1] - 1;
    int first = INT32_MAX, last = -1;
    for (int row = threadIdx.x; row < rows; row += THREADS) {
        const int k = row / pass.count[0], i = row - k * pass.count[0];
#pragma unroll 4
        for (int y = low - ((low + self.grid->count[1]) & 31); y <= high; y += 32) {
            const int32_t at[] = {pass.first[0] + pass.direction[0] * i, y,
                                  pass.first[2] + pass.direction[2] * k};
            const uint32_t bits = __ldcg(self.pending + tlrs_eikonal_word(self.grid, at)) &
                                  ~0U << max(low - y, 0) & ~0U >> max(y + 31 - high, 0);
            if (!bits) continue;
            const int lowest = y + __ffs(bits) - 1, highest = y + 31 - __clz(bits);
            first = min(first, i + k + (forwards ? lowest - low : high - highest));
            last = max(last, i + k + (forwards ? highest - low : high - lowest));
        }
    }
    if (last < 0) return;
    atomicMin(&self.shared->first_level, first);
    atomicMax(&self.shared->last_level, last);
}

/* A part of a level, from its least steps along z and y. */
struct patch {
    int level, k, j, colour;
};

/* Diagonal neighbours in a level differ in colour. */
TLRS_LANE_INLINE int colour_of(const tlrs_eikonal_pass &pass, const int32_t at[3]) {
    return ((pass.direction[1] * at[1] + 2 * pass.direction[2] * at[2]) % COLOURS + COLOURS) %
           COLOURS;
}

/* Gives false if the pass has no such place. */
TLRS_LANE_INLINE bool place_of(const tlrs_eikonal_pass &pass, patch part, int entry,
                               int32_t at[3]) {
    const int k = part.k + entry / PATCH, j = part.j + entry % PATCH,
              steps[] = {part.level - j - k, j, k};
    bool inside = true;
    TLRS_EACH_AXIS {
        at[axis] = pass.first[axis] + pass.direction[axis] * steps[axis];
        inside &= (unsigned)steps[axis] < (unsigned)pass.count[axis];
    }
    return inside;
}

/* Moves the patch's pending places from their bits to the list. A thread's loads are under way
 * together. */
TLRS_LANE_INLINE void list_pending(const worker &self, const tlrs_eikonal_pass &pass, patch part,
                                   int *count) {
    enum { ACROSS = 2, DOWN = PATCH / WARPS };
    int32_t at[3];
    for (int j = 0; j < PATCH && part.j + j < pass.count[1]; j += 32 * ACROSS) {
        const int corner = threadIdx.x / 32 * PATCH + j + threadIdx.x % 32;
        const auto entry = [=](int n) {
            return corner + n / ACROSS * WARPS * PATCH + n % ACROSS * 32;
        };
        uint32_t found = 0;
#pragma unroll
        for (int n = 0; n < ACROSS * DOWN; n++) {
            const bool inside = place_of(pass, part, entry(n), at);
            const uint32_t word = self.pending[inside ? tlrs_eikonal_word(self.grid, at) : 0];
            found |= (uint32_t)(inside && (word & tlrs_eikonal_bit(self.grid, at[1]))) << n;
        }
        for (uint32_t rest = part.colour == ANY_COLOUR ? 0 : found; rest; rest &= rest - 1) {
            place_of(pass, part, entry(__ffs(rest) - 1), at);
            if (colour_of(pass, at) != part.colour) found ^= rest & -rest;
        }
        for (int slot = found ? atomicAdd(count, __popc(found)) : 0; found; found &= found - 1) {
            const int own = entry(__ffs(found) - 1);
            place_of(pass, part, own, at);
            atomicAnd(self.pending + tlrs_eikonal_word(self.grid, at),
                      ~tlrs_eikonal_bit(self.grid, at[1]));
            self.shared->listed[slot++] = (uint16_t)own;
        }
    }
}

/* Gives the bits of tlrs_eikonal_alert, or PUT_OFF. The neighbours are read before it is known
 * whether the node is pending, so that all loads are under way together. */
TLRS_LANE_INLINE int update(const worker &self, const int32_t at[3], int lane,
                            tlrs_eikonal_tolerance tolerance, bool diagonals) {
    const tlrs_eikonal_team *team = &self.shared->team;
    const int32_t number = tlrs_eikonal_number(self.grid, at);
    const tlrs_eikonal_site site =
        tlrs_eikonal_site_at(self.grid, team, lane, at, self.values + (int64_t)number * LANES);
    const float slowness =
        __ldg(self.slowness + tlrs_eikonal_own_node(self.grid, team, lane, number));
    const bool pending = tlrs_eikonal_is_pending(self.grid, team, lane, at, *site.value);
    float mean = tlrs_eikonal_oblique(&site, slowness);
    if (pending && mean == 0) mean = tlrs_eikonal_general(&site, slowness, diagonals);
    if (pending && mean == 0) return PUT_OFF;
    return tlrs_eikonal_accept(&site, pending, mean, tolerance, team->horizon[lane]);
}

/* A warp takes as many places at once as it has teams of lanes. */
TLRS_LANE_INLINE void update_listed(const worker &self, const tlrs_eikonal_pass &pass, patch part,
                                    int count, int round) {
    const int lane = threadIdx.x % LANES;
    for (int first = threadIdx.x / 32 * (32 / LANES); first < count; first += THREADS / LANES) {
        const int slot = first + threadIdx.x % 32 / LANES;
        int32_t at[3];
        place_of(pass, part, self.shared->listed[min(slot, count - 1)], at);
        int alerted =
            slot < count ? update(self, at, lane, pass.tolerance, part.colour != ANY_COLOUR) : 0;
        if (alerted == PUT_OFF)
            self.shared->put_off[colour_of(pass, at)] = part.level;
        else if (alerted)
            self.shared->alerted[lane] = round;
#pragma unroll
        for (int other = 1; other < LANES; other *= 2)
            alerted |= __shfl_xor_sync(~0U, alerted, other);
        if (alerted >> lane & 1) mark(self, at, lane);
    }
}

/* Tells whether any place was pending. */
TLRS_LANE_INLINE bool sweep_level(const worker &self, const tlrs_eikonal_pass &pass, int level,
                                  int colour, int round, int *turn) {
    const int32_t *count = pass.count;
    const int end = min(count[2], level + 1);
    bool any = false;
    for (int k = max(0, level - count[0] - count[1] + 2); k < end; k += PATCH)
        for (int j = 0; j < count[1]; j += PATCH, *turn ^= 1) {
            list_pending(self, pass, {level, k, j, colour}, self.shared->count + *turn);
            __syncthreads();
            const int listed = self.shared->count[*turn];
            if (threadIdx.x == 0) self.shared->count[*turn ^ 1] = 0;
            any |= listed > 0;
            update_listed(self, pass, {level, k, j, colour}, listed, round);
            __syncthreads();
        }
    return any;
}

TLRS_LANE_INLINE void sweep(const worker &self, const tlrs_eikonal_pass &pass, int round) {
    shared_state *shared = self.shared;
    if (threadIdx.x < COLOURS) shared->put_off[threadIdx.x] = -1;
    if (threadIdx.x == 0) {
        shared->first_level = INT32_MAX;
        shared->last_level = -1;
        shared->count[0] = 0;
    }
    __syncthreads();
    find_levels(self, pass);
    __syncthreads();
    int turn = 0, last = shared->last_level;
    for (int level = shared->first_level; level <= last; level++)
#pragma unroll 1
        for (int colour = ANY_COLOUR; colour < COLOURS; colour++)
            if ((colour == ANY_COLOUR || shared->put_off[colour] == level) &&
                sweep_level(self, pass, level, colour, round, &turn))
                last = max(last, level + 1);
    __syncthreads();
}

TLRS_LANE_INLINE void solve_team(const tlrs_eikonal_sweeps &all, int64_t number,
                                 shared_state *shared) {
    const tlrs_eikonal_grid *grid = &all.grid;
    const tlrs_eikonal_team *team = &shared->team;
    const int64_t size = tlrs_eikonal_values(grid), words = tlrs_eikonal_words(grid);
    float *values = all.values + blockIdx.x * size;
    const worker self = {grid, all.slowness, shared,
                         values + (int64_t)all.teams[number].origin * LANES,
                         all.pending + blockIdx.x * words};
    if (threadIdx.x == 0) shared->team = all.teams[number];
    if (threadIdx.x < LANES) shared->alerted[threadIdx.x] = -1;
    for (int64_t i = threadIdx.x; i < size / 4; i += THREADS)
        reinterpret_cast<float4 *>(values)[i] = {INFINITY, INFINITY, INFINITY, INFINITY};
    for (int64_t i = threadIdx.x; i < words; i += THREADS) self.pending[i] = 0;
    __syncthreads();
    start(self, all.seeds + number * LANES * TLRS_EIKONAL_SEEDS);
    for (int round = 0; round < TLRS_EIKONAL_ROUNDS; round++) {
        for (int pass = 0; pass < TLRS_EIKONAL_PASSES; pass++)
            sweep(self, tlrs_eikonal_pass_of(team, round, pass), round);
        if (!__syncthreads_or(shared->alerted[threadIdx.x % LANES] == round)) break;
    }
    for (int lane = 0; lane < LANES && team->seed_count[lane] > 0; lane++)
        for (int64_t i = threadIdx.x; i < all.station_count; i += THREADS)
            all.mean_slowness[(number * LANES + lane) * all.station_count + i] =
                shared->alerted[lane] == TLRS_EIKONAL_ROUNDS - 1
                    ? NAN
                    : tlrs_eikonal_result(grid, team, lane, self.values, all.stations[i]);
}

__global__ static void __launch_bounds__(THREADS)
    solve_teams(const __grid_constant__ tlrs_eikonal_sweeps all, int *taken) {
    __shared__ shared_state shared;
    for (;;) {
        if (threadIdx.x == 0) shared.team_number = atomicAdd(taken, 1);
        __syncthreads();
        if (shared.team_number >= all.team_count) return;
        solve_team(all, shared.team_number, &shared);
        __syncthreads();
    }
}

void tlrs_cuda_eikonal(tlrs_device *device, const tlrs_eikonal_sweeps *sweeps) {
    int *taken = reinterpret_cast<int *>(tlrs_gpu_of(device)->partial_sums);
    device->ops->zero(device, taken, sizeof *taken);
    tlrs_launch(device, solve_teams, (unsigned)tlrs_min(sweeps->workers, sweeps->team_count),
                THREADS, 0, *sweeps, taken);
}

int64_t tlrs_cuda_eikonal_workers(const tlrs_device *device) {
    return tlrs_gpu_of(device)->processors;
}
