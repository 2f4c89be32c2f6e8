/* The product for a few right-hand sides, in fp32 and bound by memory: two launches, with a block
 * for each strip and column.
 *
 * A thread takes a piece of eight values, always at the same place along the vectors, and the
 * block takes as many whole vectors at a time as it has threads for. So whatever their length,
 * neighbouring threads read neighbouring 16 bytes. PAIRED strips, which are real, do not read the
 * input's imaginary parts. */
#include "backend/cuda/strip_parts.cuh"

#include <cuda_fp16.h>

namespace {

constexpr int THREADS = 128, PIECE = TLRS_VECTOR_STEP;
constexpr int IN_FLIGHT = 4;                               /* 16-byte loads a thread */
constexpr int PROJECTING_BLOCKS = 5, EXPANDING_BLOCKS = 8; /* a processor, as the registers allow */
constexpr int SCRATCH =
    3 * IN_FLIGHT * THREADS; /* two buffers, and an odd pitch adds up to a half */
constexpr int AHEAD_BYTES = 12 << 10, EARLY_BYTES = 40 << 10;

/* Asks for whole pieces of 16 bytes in the L2 cache. It takes one instruction, on Hopper only. */
__device__ void prefetch([[maybe_unused]] const void *from, [[maybe_unused]] int64_t bytes) {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ >= 12
    if (bytes >= 16)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"((uintptr_t)from / 16 * 16),
                     "r"((int)bytes / 16 * 16));
#endif
}

template <int PRECISION> struct piece {
    static constexpr int WORDS = 4 >> PRECISION;
    static constexpr int AT_ONCE = IN_FLIGHT > WORDS ? IN_FLIGHT / WORDS : 1;
    uint4 raw[WORDS];

    __device__ void load(const char *values, int index, bool wanted) {
        const uint4 *from = reinterpret_cast<const uint4 *>(values) + index * WORDS;
        for (int i = 0; i < WORDS; i++) raw[i] = wanted ? __ldcs(from + i) : uint4{};
    }

    __device__ float2 operator[](int i) const {
        const uint32_t *words = reinterpret_cast<const uint32_t *>(raw);
        if constexpr (PRECISION == TLRS_FP32)
            return {__uint_as_float(words[2 * i]), __uint_as_float(words[2 * i + 1])};
        else if constexpr (PRECISION == TLRS_FP16)
            return __half22float2(*reinterpret_cast<const __half2 *>(words + i));
        else { /* a byte put into the mantissa of 2^23 converts four times faster than by I2F */
            const uint32_t biased = words[i / 2] ^ 0x80808080, select = 0x7540 + 2 * (i % 2);
            return {__uint_as_float(__byte_perm(biased, 0x4b000000, select)) - 8388736.0F,
                    __uint_as_float(__byte_perm(biased, 0x4b000000, select + 1)) - 8388736.0F};
        }
    }
};

__device__ void add_product(float2 &sum, float2 a, float2 b) {
    sum.x = fmaf(a.x, b.x, fmaf(-a.y, b.y, sum.x));
    sum.y = fmaf(a.x, b.y, fmaf(a.y, b.x, sum.y));
}

/* The same, for a real b. */
__device__ void add_multiple(float2 &sum, float2 a, float2 b) {
    sum = {fmaf(a.x, b.x, sum.x), fmaf(a.y, b.x, sum.y)};
}

/* This thread's place among vectors of one length. */
struct place {
    int pieces, rows, row, column;

    __device__ explicit place(int length)
        : pieces(max(1, tlrs_padded(length) / PIECE)), rows(THREADS / pieces),
          row(threadIdx.x / pieces), column(threadIdx.x - row * pieces) {
    }

    template <int P>
    __device__ void load(piece<P> (&loaded)[piece<P>::AT_ONCE], const char *values, int first,
                         int count) const {
        for (int k = 0; k < piece<P>::AT_ONCE; k++)
            loaded[k].load(values, (first + k * rows) * pieces + threadIdx.x,
                           row < rows && first + k * rows + row < count);
    }
};

/* Partial sums meet in shared memory, in two buffers by turns so that one barrier a round will do.
 */
template <int P, bool PAIRED>
__device__ void project_run(const place &at, const char *&values, const char *end,
                            const tlrs_link *&links, int count, const float2 (&x)[PIECE],
                            float2 *scratch, int &turn, float2 *out) {
    constexpr int AT_ONCE = piece<P>::AT_ONCE;
    const int step = AT_ONCE * at.rows, pitch = at.pieces | 1;
    piece<P> loaded[AT_ONCE];
    if (count > 0) at.load<P>(loaded, values, 0, count);
#pragma unroll 1
    for (int first = 0; first < count; first += step, turn ^= 1) {
        float2 *partial = scratch + turn * (SCRATCH / 2);
        const int round = min(step, count - first);
        if (threadIdx.x == THREADS - 1) {
            const int vector_bytes = at.pieces * sizeof(piece<P>);
            const char *ahead = values + first * vector_bytes + AHEAD_BYTES;
            prefetch(ahead, min(round * vector_bytes, (int)(end - ahead)));
        }
        tlrs_link link = threadIdx.x < round ? links[first + threadIdx.x] : tlrs_link{};
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++) {
            float2 sum = {};
#pragma unroll
            for (int i = 0; i < PIECE; i++) add_product(sum, loaded[k][i], x[i]);
            if (at.row < at.rows) partial[(k * at.rows + at.row) * pitch + at.column] = sum;
        }
        if (first + step < count) at.load<P>(loaded, values, first + step, count);
        __syncthreads();
#pragma unroll 1
        for (int vector = threadIdx.x; vector < round; vector += THREADS) {
            float2 sum = {};
            if (vector >= THREADS) link = links[first + vector];
#pragma unroll 4
            for (int i = 0; i < at.pieces; i++)
                sum.x += partial[vector * pitch + i].x, sum.y += partial[vector * pitch + i].y;
            out[link.target] = {link.scale * sum.x, PAIRED ? 0 : link.scale * sum.y};
        }
    }
    values += count * at.pieces * sizeof(piece<P>);
    links += count;
}

/* out[link.target] = link.scale * (vector)^T in, in a strip whose values stop at `end`. Starts with
 * a barrier. */
template <bool PAIRED>
__device__ void project(const char *values, const char *end, const int32_t *count, int length,
                        const tlrs_link *links, const float2 *in, float2 *scratch, float2 *out) {
    const place at(tlrs_stored_length(PAIRED, length));
    float2 x[PIECE];
    int turn = 0;
    __syncthreads();
    const auto value = [&](int i) { return i < length ? in[i] : float2{}; };
    for (int i = 0; i < PIECE; i++) {
        const int k = at.column * PIECE + i;
        x[i] = PAIRED ? float2{value(2 * k).x, -value(2 * k + 1).x} : value(k);
    }
    project_run<TLRS_FP32, PAIRED>(at, values, end, links, count[TLRS_FP32], x, scratch, turn, out);
    project_run<TLRS_FP16, PAIRED>(at, values, end, links, count[TLRS_FP16], x, scratch, turn, out);
    project_run<TLRS_INT8, PAIRED>(at, values, end, links, count[TLRS_INT8], x, scratch, turn, out);
}

template <int P, bool PAIRED>
__device__ void expand_run(const place &at, const char *&values, const float2 *&weights, int count,
                           float2 (&sums)[PIECE]) {
    constexpr int AT_ONCE = piece<P>::AT_ONCE;
    for (int first = 0; at.row < at.rows && first + at.row < count; first += AT_ONCE * at.rows) {
        piece<P> loaded[AT_ONCE];
        float2 weight[AT_ONCE];
        at.load<P>(loaded, values, first, count);
        for (int k = 0; k < AT_ONCE; k++)
            weight[k] = first + k * at.rows + at.row < count ? weights[first + k * at.rows + at.row]
                                                             : float2{};
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++)
#pragma unroll
            for (int i = 0; i < PIECE; i++)
                (PAIRED ? add_multiple : add_product)(sums[i], loaded[k][i], weight[k]);
    }
    values += count * at.pieces * sizeof(piece<P>);
    weights += count;
}

/* Calls finish(i, the sum over k of vector k's value i times weights[k]). Ends with a barrier. */
template <bool PAIRED, class Finish>
__device__ void expand(const char *values, const int32_t *count, int length, const float2 *weights,
                       float2 *scratch, Finish finish) {
    constexpr int PITCH = THREADS + 2; /* spreads a piece's values over the banks */
    const place at(tlrs_stored_length(PAIRED, length));
    float2 sums[PIECE] = {};
    expand_run<TLRS_FP32, PAIRED>(at, values, weights, count[TLRS_FP32], sums);
    expand_run<TLRS_FP16, PAIRED>(at, values, weights, count[TLRS_FP16], sums);
    expand_run<TLRS_INT8, PAIRED>(at, values, weights, count[TLRS_INT8], sums);
    for (int i = 0; i < PIECE; i++) scratch[i * PITCH + threadIdx.x] = sums[i];
    __syncthreads();
    for (int i = threadIdx.x; i < length; i += THREADS) {
        const float2 *partial = scratch + (i >> PAIRED) % PIECE * PITCH + (i >> PAIRED) / PIECE;
        float2 sum = {};
        for (int row = 0; row < at.rows; row++)
            sum.x += partial[row * at.pieces].x, sum.y += partial[row * at.pieces].y;
        finish(i, PAIRED ? float2{i % 2 ? sum.y : sum.x, 0} : sum);
    }
    __syncthreads();
}

struct launch {
    const tlrs_strip_task *tasks;
    tlrs_phase phase;
    float2 *slots; /* [column][slot] */
    int64_t slot_count;
    int longest;
    int early_blocks; /* that can start expanding while the last ones still project */
    /* For paired strips, whose tasks are parts: */
    const family *families; /* by task */
    float *partial_cores;   /* [task][column][longest] */
    unsigned *arrivals;     /* [task][column], counted at a family's first task */
    bool real_parts_only;
};

struct narrow_plan {
    launch work;
    parts cut[2]; /* by side; empty unless the strips are paired */
};

/* A strip's columns are neighbouring blocks, which find its vectors in the L2 cache. */
__device__ const tlrs_strip_task &fetch_task(const launch &work, tlrs_strip_task &copy) {
    if (threadIdx.x < sizeof copy / 4)
        reinterpret_cast<int *>(&copy)[threadIdx.x] =
            reinterpret_cast<const int *>(work.tasks + blockIdx.x / work.phase.width)[threadIdx.x];
    __syncthreads();
    return copy;
}

template <bool PAIRED>
__global__ void __launch_bounds__(THREADS, PROJECTING_BLOCKS)
    project_strips(launch work, const float *x) {
    extern __shared__ float2 at_stations[];
    __shared__ float2 scratch[SCRATCH];
    __shared__ tlrs_strip_task copy;
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
#endif
    const tlrs_strip_task &task = fetch_task(work, copy);
    const int column = blockIdx.x % work.phase.width;
    const char *end = PAIRED ? task.stack_values + stack_bytes<PAIRED>(task)
                             : task.basis_values + tlrs_strip_bytes(&task);
    if (threadIdx.x == THREADS - 1) {
        prefetch(task.basis_values, tlrs_min(AHEAD_BYTES, end - task.basis_values));
        if (PAIRED) prefetch(task.stack_values, tlrs_min(AHEAD_BYTES, end - task.stack_values));
        prefetch(task.basis_links, (tlrs_vector_total(task.basis) + tlrs_vector_total(task.stack)) *
                                       sizeof(tlrs_link));
    }
    float2 *core = task.has_basis ? at_stations + work.longest : at_stations,
           *slots = work.slots + column * work.slot_count + task.slice_slot;
    for (int i = threadIdx.x; i < task.stations; i += THREADS) {
        const tlrs_station station = task.station[i];
        const float *real = x + work.phase.offset(task, station.trace) + column;
        at_stations[i] = {
            station.weight * *real,
            PAIRED ? 0 : station.weight * work.phase.sign(task, column) * real[work.phase.plane]};
    }
#pragma unroll 1
    for (int basis = task.has_basis; basis >= 0; basis--)
        project<PAIRED>(basis ? task.basis_values : task.stack_values, end,
                        basis ? task.basis : task.stack, basis ? task.stations : task.length,
                        basis ? task.basis_links : task.links, basis ? at_stations : core, scratch,
                        basis ? core : slots);
    for (int i = threadIdx.x; i < task.dense_tiles * task.length; i += THREADS) {
        const tlrs_link link = task.links[tlrs_vector_total(task.stack) + i];
        slots[link.target] = {TLRS_UNIT_PEAK * link.scale * core[i % task.length].x,
                              TLRS_UNIT_PEAK * link.scale * core[i % task.length].y};
    }
}

/* On Hopper this kernel starts as the one before it drains, and uses the idle bandwidth. */
template <bool PAIRED>
__device__ void wait_for_slots(const launch &work, const tlrs_strip_task &task) {
    if (blockIdx.x < work.early_blocks && threadIdx.x == 0)
        prefetch(task.stack_values, tlrs_min(EARLY_BYTES, stack_bytes<PAIRED>(task)));
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
#endif
}

/* Whether all other parts of the strip have left their sums. The count wraps back to 0. */
__device__ bool arrives_last(unsigned *arrivals, unsigned parts) {
    __threadfence();
    __syncthreads();
    const bool last =
        __syncthreads_or(threadIdx.x == 0 && atomicInc(arrivals, parts - 1) == parts - 1);
    __threadfence();
    return last;
}

template <bool PAIRED>
__global__ void __launch_bounds__(THREADS, EXPANDING_BLOCKS) expand_strips(launch work, float *y) {
    extern __shared__ float2 core[];
    __shared__ float2 scratch[PIECE * (THREADS + 2)];
    __shared__ tlrs_strip_task copy;
    const tlrs_strip_task &task = fetch_task(work, copy);
    const int column = blockIdx.x % work.phase.width;
    const float2 *slots = work.slots + column * work.slot_count + task.slice_slot + task.first_slot;
    wait_for_slots<PAIRED>(work, task);
    const auto scatter = [&](int i, float2 sum) {
        const tlrs_station station = task.station[i];
        float *real = y + work.phase.offset(task, station.trace) + column;
        *real = task.gain * station.weight * sum.x;
        if (!PAIRED)
            real[work.phase.plane] =
                task.gain * station.weight * work.phase.sign(task, column) * sum.y;
        else if (!work.real_parts_only)
            real[work.phase.plane] = 0;
    };
    const auto finish = [&](int i, float2 sum) {
        if (task.has_basis)
            core[i] = {task.basis_links[i].scale * sum.x, task.basis_links[i].scale * sum.y};
        else
            scatter(i, sum);
    };
    expand<PAIRED>(
        task.stack_values, task.stack, task.length, slots, scratch, [&](int i, float2 sum) {
            for (int tile = 0; tile < task.dense_tiles; tile++)
                add_product(sum, {TLRS_UNIT_PEAK, 0},
                            slots[tlrs_vector_total(task.stack) + tile * task.length + i]);
            if (PAIRED)
                work.partial_cores[(int64_t)blockIdx.x * work.longest + i] = sum.x;
            else
                finish(i, sum);
        });
    if (PAIRED) {
        const family mine = work.families[blockIdx.x / work.phase.width];
        const int64_t first = (int64_t)mine.first * work.phase.width + column;
        if (!arrives_last(work.arrivals + first, mine.count)) return;
        for (int i = threadIdx.x; i < task.length; i += THREADS) {
            float sum = 0;
#pragma unroll 8
            for (int64_t part = 0; part < mine.count; part++)
                sum += __ldcg(work.partial_cores +
                              (first + part * work.phase.width) * work.longest + i);
            finish(i, {sum, 0});
        }
        __syncthreads();
    }
    if (task.has_basis)
        expand<PAIRED>(task.basis_values, task.basis, task.stations, core, scratch, scatter);
}

void launch_expansion(tlrs_device *device, bool paired, unsigned blocks, const launch &work,
                      float *y) {
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config = {blocks,
                                       THREADS,
                                       work.longest * sizeof(float2),
                                       tlrs_stream(device),
                                       &early,
                                       work.early_blocks > 0};
    if (blocks > 0)
        tlrs_cuda_ok(device, cudaLaunchKernelEx(&config,
                                                paired ? expand_strips<true> : expand_strips<false>,
                                                work, y));
}

void run_wave(const tlrs_product *product, int64_t wave, tlrs_phase in, tlrs_phase out,
              const float *x, float *y) {
    const tlrs_schedule *schedule = tlrs_schedule_of(product);
    const narrow_plan *plan = static_cast<narrow_plan *>(schedule->state);
    launch work = plan->work;
    work.real_parts_only = product->real_parts_only;
    for (int expanding = 0; expanding < 2; expanding++) {
        const int side = tlrs_input_side(in.mode) ^ expanding;
        const tlrs_span strips = tlrs_wave_strips(product->packed, &schedule->waves, side, wave);
        const parts &cut = plan->cut[side];
        const bool paired = cut.count > 0;
        const unsigned blocks = (unsigned)((paired ? cut.count : strips.count) * product->width);
        work.tasks = paired ? cut.tasks : schedule->tasks[side] + strips.first;
        work.families = cut.families;
        work.phase = expanding ? out : in;
        if (expanding)
            launch_expansion(product->packed->device, paired, blocks, work, y);
        else
            tlrs_launch(product->packed->device,
                        paired ? project_strips<true> : project_strips<false>, blocks, THREADS,
                        2 * work.longest * sizeof(float2), work, x);
    }
}

} // namespace

tlrs_status tlrs_narrow_make(tlrs_pool *pool, const tlrs_product *product, tlrs_error *err) {
    static_assert(THREADS * PIECE >= TLRS_LARGEST_TILE, "a block must span a vector");
    tlrs_schedule *schedule = tlrs_schedule_of(product);
    narrow_plan *plan;
    TLRS_ALLOC(pool, plan, 1, err);
    launch *work = &plan->work;
    cudaFuncAttributes built = {};
    tlrs_cuda_ok(product->packed->device, cudaFuncGetAttributes(&built, expand_strips<false>));
    work->early_blocks = built.ptxVersion >= 90
                             ? EXPANDING_BLOCKS * tlrs_gpu_of(product->packed->device)->processors
                             : 0;
    work->slot_count = schedule->waves.most_slots;
    work->longest = (int)product->packed->longest_vector;
    TLRS_DEVICE_ALLOC(pool, product->packed->device, work->slots, work->slot_count * product->width,
                      err);
    schedule->run_wave = run_wave;
    schedule->state = plan;
    const tlrs_packed *packed = product->packed;
    if (packed->first_strip[0][packed->slice_count] == 0 || !packed->strips[0]->paired)
        return TLRS_OK;
    for (int side = 0; side < 2; side++)
        TLRS_TRY(cut_strips(pool, product, side, &plan->cut[side], err));
    const int64_t blocks = tlrs_max(plan->cut[0].count, plan->cut[1].count) * product->width;
    TLRS_DEVICE_ALLOC(pool, packed->device, work->partial_cores, blocks * work->longest, err);
    TLRS_DEVICE_ALLOC(pool, packed->device, work->arrivals, blocks, err);
    return TLRS_OK;
}
