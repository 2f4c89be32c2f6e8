/* Fast sweeping on a GPU. A block solves a team from start to end, so one launch does all. It takes
 * a pass level by level, where a level's places are as many steps from the pass's first corner.
 *
 * The few updates that read nodes of their own level are put off, and then made for one colour of
 * places at a time. So the result does not depend on the threads' timing. */
#include "backend/cuda/runtime.cuh"

#include "backend/eikonal_update.h"

enum { LANES = TLRS_EIKONAL_LANES, THREADS = 1024, WARPS = THREADS / 32 };
enum { PATCH = 128 }; /* A level is taken in patches of so many steps along z and along y, */
enum { CHUNK = 896 }; /* and a patch's pending places so many at a time. */
enum { COLOURS = 3, ANY_COLOUR = -1, OWN_PLACE = 6 };

/* A part of a level, from its least steps along z and y. Its places are numbered [z][y]. */
struct patch {
    int level, k, j, colour;
};

/* What a block shares. Registers are scarce, so this also holds what all threads know. */
struct worker {
    tlrs_eikonal_team team;
    tlrs_eikonal_pass pass;
    float *values; /* at place 0 */
    uint32_t *pending;
    uint16_t listed[PATCH * PATCH];        /* the pending places of a patch */
    uint16_t unclear[CHUNK * LANES];       /* a chunk's lanes that need the general update */
    int listed_count[2], unclear_count[2]; /* One is cleared while the other is in use. */
    int first_level, last_level, team_number, round;
    int put_off[COLOURS]; /* the last level in which an update of that colour was */
    int alerted[LANES];   /* the last round in which the lane alerted a node */
};

/* The compiler cannot see where a pointer from shared memory points. */
template <class T> TLRS_LANE_INLINE T *global(T *pointer) {
    __builtin_assume(__isGlobal(pointer));
    return pointer;
}

/* A whole warp calls this. Each thread that wants one gets a slot of a shared list, in order. */
TLRS_LANE_INLINE int next_slot(bool wanted, int *count) {
    const unsigned wanting = __ballot_sync(~0U, wanted), lane = threadIdx.x % 32;
    if (!wanting) return 0;
    const int first = __shfl_sync(~0U, lane == 0 ? atomicAdd(count, __popc(wanting)) : 0, 0);
    return first + __popc(wanting & ((1U << lane) - 1));
}

/* Sets the bit of one of the neighbours that tlrs_eikonal_alert names, or of OWN_PLACE. */
TLRS_LANE_INLINE void mark(const tlrs_eikonal_grid *grid, const worker &self, const int32_t at[3],
                           int which) {
    int32_t next[3];
    TLRS_EACH_AXIS next[axis] = at[axis] + (axis == which / 2 ? which % 2 * 2 - 1 : 0);
    atomicOr(global(self.pending) + tlrs_eikonal_word(grid, next), tlrs_eikonal_bit(grid, next[1]));
}

TLRS_LANE_INLINE void start(const tlrs_eikonal_grid *grid, const worker &self,
                            const tlrs_eikonal_seed *seeds) {
    for (int phase = 0; phase < 2; phase++) {
        for (int number = threadIdx.x; number < LANES * TLRS_EIKONAL_SEEDS; number += THREADS) {
            int32_t at[3];
            const tlrs_eikonal_site site =
                tlrs_eikonal_seed_site(grid, &self.team, seeds, number, global(self.values), at);
            if (!site.value) continue;
            if (phase == 0)
                *site.value = tlrs_eikonal_tagged(seeds[number].mean_slowness, TLRS_EIKONAL_SEED);
            for (int bits = tlrs_eikonal_alert(&site, phase, 0); bits; bits &= bits - 1)
                mark(grid, self, at, __ffs(bits) - 1);
        }
        __syncthreads();
    }
}

/* Finds the first and the last level of the pass that have a pending place. */
TLRS_LANE_INLINE void find_levels(const tlrs_eikonal_grid *grid, worker &self) {
    const tlrs_eikonal_pass pass = self.pass;
    const int rows = pass.count[0] * pass.count[2], forwards = pass.direction[1] > 0,
              low = forwards ? pass.first[1] : pass.first[1] - pass.count[1] + 1,
              high = low + pass.count[1] - 1;
    const uint32_t *pending = global(self.pending);
    int first = INT32_MAX, last = -1;
    for (int row = threadIdx.x; row < rows; row += THREADS) {
        const int k = row / pass.count[0], i = row - k * pass.count[0];
#pragma unroll 4
        for (int y = low - ((low + grid->count[1]) & 31); y <= high; y += 32) {
            const int32_t at[] = {pass.first[0] + pass.direction[0] * i, y,
                                  pass.first[2] + pass.direction[2] * k};
            const uint32_t bits = pending[tlrs_eikonal_word(grid, at)] & ~0U << max(low - y, 0) &
                                  ~0U >> max(y + 31 - high, 0);
            if (!bits) continue;
            const int lowest = y + __ffs(bits) - 1, highest = y + 31 - __clz(bits);
            first = min(first, i + k + (forwards ? lowest - low : high - highest));
            last = max(last, i + k + (forwards ? highest - low : high - lowest));
        }
    }
    if (last < 0) return;
    atomicMin(&self.first_level, first);
    atomicMax(&self.last_level, last);
}

/* Diagonal neighbours in a level differ in colour. */
TLRS_LANE_INLINE int colour_of(const tlrs_eikonal_pass &pass, const int32_t at[3]) {
    const int sum = pass.direction[1] * at[1] + 2 * pass.direction[2] * at[2];
    return (sum % COLOURS + COLOURS) % COLOURS;
}

TLRS_LANE_INLINE void place_of(const tlrs_eikonal_pass &pass, patch part, unsigned entry,
                               int32_t at[3]) {
    const int k = part.k + entry / PATCH, j = part.j + entry % PATCH,
              steps[] = {part.level - j - k, j, k};
    TLRS_EACH_AXIS at[axis] = pass.first[axis] + pass.direction[axis] * steps[axis];
}

/* Moves the patch's pending places from their bits to the list, with neighbours side by side. A
 * warp takes 32 steps along y at several depths, whose loads are under way together. */
TLRS_LANE_INLINE void list_pending(const tlrs_eikonal_grid *grid, worker &self, patch part,
                                   int *count) {
    enum { DEPTHS = 8, STRIPS = PATCH / 32, WARPS_A_STRIP = PATCH / DEPTHS };
    const tlrs_eikonal_pass &pass = self.pass;
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32,
              down = warp % WARPS_A_STRIP * DEPTHS;
    const int along = pass.direction[2] * (2 * grid->count[0] + 1) - pass.direction[0];
    for (int strip = warp / WARPS_A_STRIP; strip < STRIPS; strip += WARPS / WARPS_A_STRIP) {
        const int entry = down * PATCH + strip * 32 + lane, j = part.j + strip * 32 + lane,
                  k = part.k + down, i = part.level - j - k, first = max(0, i - pass.count[0] + 1),
                  end = j < pass.count[1] ? min(i + 1, pass.count[2] - k) : 0;
        if (!__any_sync(~0U, first < min(end, (int)DEPTHS))) continue;
        int32_t at[3];
        place_of(pass, part, entry, at);
        uint32_t *word = global(self.pending) + tlrs_eikonal_word(grid, at), found = 0;
        const uint32_t bit = tlrs_eikonal_bit(grid, at[1]);
        uint32_t words[DEPTHS];
#pragma unroll
        for (int n = 0; n < DEPTHS; n++) words[n] = n >= first && n < end ? word[n * along] : 0;
#pragma unroll
        for (int n = 0; n < DEPTHS; n++) found |= words[n] & bit ? 1U << n : 0;
        if (!__any_sync(~0U, found)) continue;
#pragma unroll 1
        for (int n = 0; n < DEPTHS; n++, at[2] += pass.direction[2]) {
            const bool taken = (found >> n & 1) &&
                               (part.colour == ANY_COLOUR || colour_of(pass, at) == part.colour);
            const int slot = next_slot(taken, count);
            if (!taken) continue;
            atomicAnd(word + n * along, ~bit);
            self.listed[slot] = (uint16_t)(entry + n * PATCH);
        }
    }
}

TLRS_LANE_INLINE tlrs_eikonal_site site_of(const tlrs_eikonal_grid *grid, const worker &self,
                                           const float *slowness, const int32_t at[3], int lane,
                                           float *own_slowness) {
    const int32_t number = tlrs_eikonal_number(grid, at);
    *own_slowness = __ldg(slowness + tlrs_eikonal_own_node(grid, &self.team, lane, number));
    return tlrs_eikonal_site_at(grid, &self.team, lane, at,
                                global(self.values) + (int64_t)number * LANES);
}

/* Updates a chunk's nodes that the wave reaches obliquely, and lists the others, which would keep
 * the rest of their warps waiting. A warp takes as many places at once as it has teams of lanes. */
TLRS_LANE_INLINE void update_oblique(const tlrs_eikonal_sweeps &all, worker &self, patch part,
                                     tlrs_span chunk, int *unclear_count) {
    const int lane = threadIdx.x % LANES, count = (int)chunk.count;
    for (int first = threadIdx.x / 32 * (32 / LANES); first < count; first += THREADS / LANES) {
        const int index = first + threadIdx.x % 32 / LANES;
        int32_t at[3];
        float slowness;
        place_of(self.pass, part, self.listed[(int)chunk.first + min(index, count - 1)], at);
        const tlrs_eikonal_site site = site_of(&all.grid, self, all.slowness, at, lane, &slowness);
        const float mean = tlrs_eikonal_oblique(&site, slowness);
        const bool pending =
            (index < count) & tlrs_eikonal_is_pending(&all.grid, &self.team, lane, at, site.own);
        int alerted = tlrs_eikonal_accept(&site, pending & (mean != 0), mean, self.pass.tolerance,
                                          self.team.horizon[lane]);
        if (alerted) self.alerted[lane] = self.round;
#pragma unroll
        for (int other = 1; other < LANES; other *= 2)
            alerted |= __shfl_xor_sync(~0U, alerted, other);
        if (alerted >> lane & 1) mark(&all.grid, self, at, lane);
        const int slot = next_slot(pending & (mean == 0), unclear_count);
        if (pending & (mean == 0)) self.unclear[slot] = (uint16_t)(index * LANES + lane);
    }
}

TLRS_LANE_INLINE void update_unclear(const tlrs_eikonal_sweeps &all, worker &self, patch part,
                                     int first, int count) {
    for (int slot = threadIdx.x; slot < count; slot += THREADS) {
        const int lane = self.unclear[slot] % LANES;
        int32_t at[3];
        float slowness;
        place_of(self.pass, part, self.listed[first + self.unclear[slot] / LANES], at);
        const tlrs_eikonal_site site = site_of(&all.grid, self, all.slowness, at, lane, &slowness);
        const float mean = tlrs_eikonal_general(&site, slowness, part.colour != ANY_COLOUR);
        int bits = tlrs_eikonal_accept(&site, mean != 0, mean, self.pass.tolerance,
                                       self.team.horizon[lane]);
        if (bits) self.alerted[lane] = self.round;
        if (mean == 0) {
            self.put_off[colour_of(self.pass, at)] = part.level;
            bits = 1 << OWN_PLACE;
        }
        for (; bits; bits &= bits - 1) mark(&all.grid, self, at, __ffs(bits) - 1);
    }
}

/* Tells whether any place was pending. The two bits of `turns` choose the counts that are in use.
 */
TLRS_LANE_INLINE bool sweep_patch(const tlrs_eikonal_sweeps &all, worker &self, patch part,
                                  int *turns) {
    list_pending(&all.grid, self, part, self.listed_count + (*turns & 1));
    __syncthreads();
    const int listed = self.listed_count[*turns & 1];
    *turns ^= 1;
    if (threadIdx.x == 0) self.listed_count[*turns & 1] = 0;
    if (listed == 0) __syncthreads();
    for (int first = 0; first < listed; first += CHUNK) {
        update_oblique(all, self, part, {first, min(listed - first, (int)CHUNK)},
                       self.unclear_count + (*turns >> 1));
        __syncthreads();
        const int unclear = self.unclear_count[*turns >> 1];
        *turns ^= 2;
        if (threadIdx.x == 0) self.unclear_count[*turns >> 1] = 0;
        update_unclear(all, self, part, first, unclear);
        __syncthreads();
    }
    return listed > 0;
}

TLRS_LANE_INLINE void sweep(const tlrs_eikonal_sweeps &all, worker &self, int round, int number) {
    if (threadIdx.x < COLOURS) self.put_off[threadIdx.x] = -1;
    if (threadIdx.x == 0) {
        self.pass = tlrs_eikonal_pass_of(&self.team, round, number);
        self.round = round;
        self.first_level = INT32_MAX;
        self.last_level = -1;
        self.listed_count[0] = self.unclear_count[0] = 0;
    }
    __syncthreads();
    find_levels(&all.grid, self);
    __syncthreads();
    const int32_t *count = self.pass.count;
    int turns = 0, last = self.last_level;
    for (int level = self.first_level; level <= last; level++)
#pragma unroll 1
        for (int colour = ANY_COLOUR; colour < COLOURS; colour++) {
            if (colour != ANY_COLOUR && self.put_off[colour] != level) continue;
            for (int k = max(0, level - count[0] - count[1] + 2); k < min(count[2], level + 1);
                 k += PATCH)
                for (int j = 0; j < count[1]; j += PATCH)
                    if (sweep_patch(all, self, {level, k, j, colour}, &turns))
                        last = max(last, level + 1);
        }
    __syncthreads();
}

TLRS_LANE_INLINE void solve_team(const tlrs_eikonal_sweeps &all, worker &self) {
    const tlrs_eikonal_grid *grid = &all.grid;
    const int64_t size = tlrs_eikonal_values(grid), words = tlrs_eikonal_words(grid);
    float *values = all.values + blockIdx.x * size;
    uint32_t *pending = all.pending + blockIdx.x * words;
    if (threadIdx.x == 0) {
        self.team = all.teams[self.team_number];
        self.values = values + (int64_t)self.team.origin * LANES;
        self.pending = pending;
    }
    if (threadIdx.x < LANES) self.alerted[threadIdx.x] = -1;
    for (int64_t i = threadIdx.x; i < size / 4; i += THREADS)
        reinterpret_cast<float4 *>(values)[i] = {INFINITY, INFINITY, INFINITY, INFINITY};
    for (int64_t i = threadIdx.x; i < words; i += THREADS) pending[i] = 0;
    __syncthreads();
    start(grid, self, all.seeds + (int64_t)self.team_number * LANES * TLRS_EIKONAL_SEEDS);
    for (int round = 0; round < TLRS_EIKONAL_ROUNDS; round++) {
#pragma unroll 1
        for (int number = 0; number < TLRS_EIKONAL_PASSES; number++)
            sweep(all, self, round, number);
        if (!__syncthreads_or(self.alerted[threadIdx.x % LANES] == round)) break;
    }
    for (int lane = 0; lane < LANES && self.team.seed_count[lane] > 0; lane++)
        for (int64_t i = threadIdx.x; i < all.station_count; i += THREADS)
            all.mean_slowness[((int64_t)self.team_number * LANES + lane) * all.station_count + i] =
                self.alerted[lane] == TLRS_EIKONAL_ROUNDS - 1
                    ? NAN
                    : tlrs_eikonal_result(grid, &self.team, lane, self.values, all.stations[i]);
}

__global__ static void __launch_bounds__(THREADS)
    solve_teams(const __grid_constant__ tlrs_eikonal_sweeps all, int *taken) {
    __shared__ worker self;
    for (;;) {
        if (threadIdx.x == 0) self.team_number = atomicAdd(taken, 1);
        __syncthreads();
        if (self.team_number >= all.team_count) return;
        solve_team(all, self);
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
