/* The product for a few right-hand sides, in fp32 and bound by memory: two launches, with a block
 * for each strip and group of up to four columns.
 *
 * A thread takes a piece of eight values, always at the same place along the vectors, and the
 * block takes as many whole vectors at a time as it has threads for. So whatever their length,
 * neighbouring threads read neighbouring 16 bytes. PAIRED strips, which are real, do not read the
 * input's imaginary parts. */
#include "backend/cuda/strip_parts.cuh"

#include <cuda_fp16.h>

namespace {

constexpr int THREADS = 128, PIECE = TLRS_VECTOR_STEP;
constexpr int IN_FLIGHT = 4; /* 16-byte loads a thread */
constexpr int SCRATCH =
    3 * IN_FLIGHT * THREADS;            /* two buffers, and an odd pitch adds up to a half */
constexpr int SUMS_PITCH = THREADS + 2; /* spreads a piece's values over the banks */
constexpr int AHEAD_BYTES = 12 << 10, EARLY_BYTES = 40 << 10;

/* The blocks on a processor, as the registers allow. */
constexpr int projecting_blocks(int columns) {
    return columns == 1 ? 5 : columns == 2 ? 4 : 3;
}

constexpr int expanding_blocks(int columns) {
    return columns == 1 ? 8 : columns == 2 ? 5 : 3;
}

/* One value for each column of a group. */
template <int C> struct alignas(C % 2 ? 8 : 16) group { float2 at[C]; };

template <int C> __device__ group<C> scaled(float scale, group<C> values) {
    for (float2 &value : values.at) value = {scale * value.x, scale * value.y};
    return values;
}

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

__device__ void add(float2 &sum, float2 a) {
    sum = {sum.x + a.x, sum.y + a.y};
}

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
template <int P, bool PAIRED, int C>
__device__ void project_run(const place &at, const char *&values, const char *end,
                            const tlrs_link *&links, int count, const group<C> (&x)[PIECE],
                            float2 *scratch, int &turn, group<C> *out) {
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
            group<C> sum = {};
#pragma unroll
            for (int i = 0; i < PIECE; i++)
                for (int c = 0; c < C; c++) add_product(sum.at[c], loaded[k][i], x[i].at[c]);
            for (int c = 0; c < C && at.row < at.rows; c++)
                partial[c * SCRATCH + (k * at.rows + at.row) * pitch + at.column] = sum.at[c];
        }
        if (first + step < count) at.load<P>(loaded, values, first + step, count);
        __syncthreads();
#pragma unroll 1
        for (int vector = threadIdx.x; vector < round; vector += THREADS) {
            group<C> sum = {};
            if (vector >= THREADS) link = links[first + vector];
#pragma unroll 4
            for (int i = 0; i < at.pieces; i++)
                for (int c = 0; c < C; c++)
                    add(sum.at[c], partial[c * SCRATCH + vector * pitch + i]);
            if (PAIRED) sum.at[0].y = 0;
            out[link.target] = scaled(link.scale, sum);
        }
    }
    values += count * at.pieces * sizeof(piece<P>);
    links += count;
}

/* out[link.target] = link.scale * (vector)^T in, in a strip whose values stop at `end`. Starts with
 * a barrier. */
template <bool PAIRED, int C>
__device__ void project(const char *values, const char *end, const int32_t *count, int length,
                        const tlrs_link *links, const group<C> *in, float2 *scratch,
                        group<C> *out) {
    const place at(tlrs_stored_length(PAIRED, length));
    group<C> x[PIECE];
    int turn = 0;
    __syncthreads();
    const auto value = [&](int i) { return i < length ? in[i] : group<C>{}; };
    for (int i = 0; i < PIECE; i++) {
        const int k = at.column * PIECE + i;
        x[i] = PAIRED ? group<C>{{{value(2 * k).at[0].x, -value(2 * k + 1).at[0].x}}} : value(k);
    }
    project_run<TLRS_FP32, PAIRED>(at, values, end, links, count[TLRS_FP32], x, scratch, turn, out);
    project_run<TLRS_FP16, PAIRED>(at, values, end, links, count[TLRS_FP16], x, scratch, turn, out);
    project_run<TLRS_INT8, PAIRED>(at, values, end, links, count[TLRS_INT8], x, scratch, turn, out);
}

template <int P, bool PAIRED, int C>
__device__ void expand_run(const place &at, const char *&values, const group<C> *&weights,
                           int count, group<C> (&sums)[PIECE]) {
    constexpr int AT_ONCE = piece<P>::AT_ONCE;
    for (int first = 0; at.row < at.rows && first + at.row < count; first += AT_ONCE * at.rows) {
        piece<P> loaded[AT_ONCE];
        group<C> weight[AT_ONCE];
        at.load<P>(loaded, values, first, count);
        for (int k = 0; k < AT_ONCE; k++)
            weight[k] = first + k * at.rows + at.row < count ? weights[first + k * at.rows + at.row]
                                                             : group<C>{};
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++)
#pragma unroll
            for (int i = 0; i < PIECE; i++)
                for (int c = 0; c < C; c++)
                    (PAIRED ? add_multiple : add_product)(sums[i].at[c], loaded[k][i],
                                                          weight[k].at[c]);
    }
    values += count * at.pieces * sizeof(piece<P>);
    weights += count;
}

/* Calls finish(i, the sum over k of vector k's value i times weights[k]). Ends with a barrier. */
template <bool PAIRED, int C, class Finish>
__device__ void expand(const char *values, const int32_t *count, int length,
                       const group<C> *weights, float2 *scratch, Finish finish) {
    const place at(tlrs_stored_length(PAIRED, length));
    group<C> sums[PIECE] = {};
    expand_run<TLRS_FP32, PAIRED>(at, values, weights, count[TLRS_FP32], sums);
    expand_run<TLRS_FP16, PAIRED>(at, values, weights, count[TLRS_FP16], sums);
    expand_run<TLRS_INT8, PAIRED>(at, values, weights, count[TLRS_INT8], sums);
    for (int i = 0; i < PIECE; i++)
        for (int c = 0; c < C; c++)
            scratch[(c * PIECE + i) * SUMS_PITCH + threadIdx.x] = sums[i].at[c];
    __syncthreads();
    for (int i = threadIdx.x; i < length; i += THREADS) {
        const float2 *partial =
            scratch + (i >> PAIRED) % PIECE * SUMS_PITCH + (i >> PAIRED) / PIECE;
        group<C> sum = {};
        for (int row = 0; row < at.rows; row++)
            for (int c = 0; c < C; c++)
                add(sum.at[c], partial[c * PIECE * SUMS_PITCH + row * at.pieces]);
        if (PAIRED) sum.at[0] = {i % 2 ? sum.at[0].y : sum.at[0].x, 0};
        finish(i, sum);
    }
    __syncthreads();
}

struct launch {
    const tlrs_strip_task *tasks;
    tlrs_phase phase;
    int groups;    /* of columns */
    float2 *slots; /* [group][slot][column] */
    int64_t slot_count;
    int longest;
    int early_blocks; /* that can start expanding while the last ones still project */
    /* For paired strips, whose tasks are parts, and whose groups have one column: */
    const family *families; /* by task */
    float *partial_cores;   /* [task][column][longest] */
    unsigned *arrivals;     /* [task][column], counted at a family's first task */
    bool real_parts_only;

    template <int C> __device__ group<C> *slots_of(const tlrs_strip_task &task) const {
        return reinterpret_cast<group<C> *>(slots) + blockIdx.x % groups * slot_count +
               task.slice_slot;
    }
};

/* A strip's groups are neighbouring blocks, which find its vectors in the L2 cache. */
__device__ const tlrs_strip_task &fetch_task(const launch &work, tlrs_strip_task &copy) {
    if (threadIdx.x < sizeof copy / 4)
        reinterpret_cast<int *>(&copy)[threadIdx.x] =
            reinterpret_cast<const int *>(work.tasks + blockIdx.x / work.groups)[threadIdx.x];
    __syncthreads();
    return copy;
}

extern __shared__ __align__(16) float2 scratch[];

template <bool PAIRED, int C>
__global__ void __launch_bounds__(THREADS, projecting_blocks(C))
    project_strips(launch work, const float *x) {
    __shared__ tlrs_strip_task copy;
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
#endif
    const tlrs_strip_task &task = fetch_task(work, copy);
    const int column = blockIdx.x % work.groups * C;
    const char *end = PAIRED ? task.stack_values + stack_bytes<PAIRED>(task)
                             : task.basis_values + tlrs_strip_bytes(&task);
    if (threadIdx.x == THREADS - 1) {
        prefetch(task.basis_values, tlrs_min(AHEAD_BYTES, end - task.basis_values));
        if (PAIRED) prefetch(task.stack_values, tlrs_min(AHEAD_BYTES, end - task.stack_values));
        prefetch(task.basis_links, (tlrs_vector_total(task.basis) + tlrs_vector_total(task.stack)) *
                                       sizeof(tlrs_link));
    }
    group<C> *at_stations = reinterpret_cast<group<C> *>(scratch + C * SCRATCH),
             *core = task.has_basis ? at_stations + work.longest : at_stations,
             *slots = work.slots_of<C>(task);
    for (int i = threadIdx.x; i < task.stations; i += THREADS) {
        const tlrs_station station = task.station[i];
        const float *real = x + work.phase.offset(task, station.trace) + column;
        group<C> values;
        for (int c = 0; c < C; c++)
            values.at[c] = {real[c], PAIRED ? 0
                                            : work.phase.sign(task, column + c) *
                                                  real[work.phase.plane + c]};
        at_stations[i] = scaled(station.weight, values);
    }
#pragma unroll 1
    for (int basis = task.has_basis; basis >= 0; basis--)
        project<PAIRED>(basis ? task.basis_values : task.stack_values, end,
                        basis ? task.basis : task.stack, basis ? task.stations : task.length,
                        basis ? task.basis_links : task.links, basis ? at_stations : core, scratch,
                        basis ? core : slots);
    for (int i = threadIdx.x; i < task.dense_tiles * task.length; i += THREADS) {
        const tlrs_link link = task.links[tlrs_vector_total(task.stack) + i];
        slots[link.target] = scaled(TLRS_UNIT_PEAK * link.scale, core[i % task.length]);
    }
}

/* On Hopper this kernel starts as the one before it drains, and uses the idle bandwidth. */
template <bool PAIRED>
__device__ void wait_for_slots(const launch &work, const tlrs_strip_task &task) {
    if (blockIdx.x < work.early_blocks && threadIdx.x == 0)
        prefetch(task.stack_values, tlrs_min(EARLY_BYTES, stack_bytes<PAIRED>(task)));
    /* The last part expands the basis alone, and would wait for every load from memory. */
    if (PAIRED && threadIdx.x == 32 && task.has_basis &&
        work.families[blockIdx.x / work.groups].first == blockIdx.x)
        prefetch(task.basis_values, tlrs_basis_bytes(&task));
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

template <bool PAIRED, int C>
__global__ void __launch_bounds__(THREADS, expanding_blocks(C))
    expand_strips(launch work, float *y) {
    __shared__ tlrs_strip_task copy;
    const tlrs_strip_task &task = fetch_task(work, copy);
    const int column = blockIdx.x % work.groups * C;
    const group<C> *slots = work.slots_of<C>(task) + task.first_slot;
    group<C> *core = reinterpret_cast<group<C> *>(scratch + C * PIECE * SUMS_PITCH);
    wait_for_slots<PAIRED>(work, task);
    const auto scatter = [&](int i, group<C> sum) {
        const tlrs_station station = task.station[i];
        float *real = y + work.phase.offset(task, station.trace) + column;
        sum = scaled(task.gain * station.weight, sum);
        for (int c = 0; c < C; c++) {
            real[c] = sum.at[c].x;
            if (!PAIRED || !work.real_parts_only)
                real[work.phase.plane + c] =
                    PAIRED ? 0 : work.phase.sign(task, column + c) * sum.at[c].y;
        }
    };
    const auto finish = [&](int i, group<C> sum) {
        if (task.has_basis)
            core[i] = scaled(task.basis_links[i].scale, sum);
        else
            scatter(i, sum);
    };
    expand<PAIRED>(task.stack_values, task.stack, task.length, slots, scratch,
                   [&](int i, group<C> sum) {
                       for (int tile = 0; tile < task.dense_tiles; tile++) {
                           const group<C> weight =
                               slots[tlrs_vector_total(task.stack) + tile * task.length + i];
                           for (int c = 0; c < C; c++)
                               add_multiple(sum.at[c], weight.at[c], {TLRS_UNIT_PEAK, 0});
                       }
                       if (PAIRED)
                           work.partial_cores[(int64_t)blockIdx.x * work.longest + i] = sum.at[0].x;
                       else
                           finish(i, sum);
                   });
    if (PAIRED) {
        const family mine = work.families[blockIdx.x / work.groups];
        const int64_t first = (int64_t)mine.first * work.groups + column;
        if (!arrives_last(work.arrivals + first, mine.count)) return;
        for (int i = threadIdx.x; i < task.length; i += THREADS) {
            float sum = 0;
#pragma unroll 8
            for (int64_t part = 0; part < mine.count; part++)
                sum += __ldcg(work.partial_cores + (first + part * work.groups) * work.longest + i);
            finish(i, {{{sum, 0}}});
        }
        __syncthreads();
    }
    if (task.has_basis)
        expand<PAIRED>(task.basis_values, task.basis, task.stations, core, scratch, scatter);
}

/* The kernels for one size of group, and the shared memory that each takes. */
struct kernels {
    void (*project)(launch, const float *);
    void (*expand)(launch, float *);
    int columns;

    size_t projecting_bytes(int longest) const {
        return columns * (SCRATCH + 2 * longest) * sizeof(float2);
    }
    size_t expanding_bytes(int longest) const {
        return columns * (PIECE * SUMS_PITCH + longest) * sizeof(float2);
    }
};

template <bool PAIRED, int C>
constexpr kernels KERNELS = {project_strips<PAIRED, C>, expand_strips<PAIRED, C>, C};

/* The groups are the largest equal ones for which three blocks fit on a processor. */
kernels choose_kernels(const tlrs_product *product, bool paired) {
    const size_t room = tlrs_gpu_of(product->packed->device)->shared_bytes / 3;
    if (paired) return KERNELS<true, 1>;
    for (const kernels &choice : {KERNELS<false, 4>, KERNELS<false, 3>, KERNELS<false, 2>})
        if (product->width % choice.columns == 0 &&
            choice.projecting_bytes((int)product->packed->longest_vector) <= room)
            return choice;
    return KERNELS<false, 1>;
}

struct narrow_plan {
    launch work;
    kernels chosen;
    parts cut[2]; /* by side; empty unless the strips are paired */
};

void launch_expansion(tlrs_device *device, const kernels &chosen, unsigned blocks,
                      const launch &work, float *y) {
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config = {blocks,
                                       THREADS,
                                       chosen.expanding_bytes(work.longest),
                                       tlrs_stream(device),
                                       &early,
                                       work.early_blocks > 0};
    if (blocks > 0) tlrs_cuda_ok(device, cudaLaunchKernelEx(&config, chosen.expand, work, y));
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
        const unsigned blocks = (unsigned)((paired ? cut.count : strips.count) * work.groups);
        work.tasks = paired ? cut.tasks : schedule->tasks[side] + strips.first;
        work.families = cut.families;
        work.phase = expanding ? out : in;
        if (expanding)
            launch_expansion(product->packed->device, plan->chosen, blocks, work, y);
        else
            tlrs_launch(product->packed->device, plan->chosen.project, blocks, THREADS,
                        plan->chosen.projecting_bytes(work.longest), work, x);
    }
}

} // namespace

tlrs_status tlrs_narrow_make(tlrs_pool *pool, const tlrs_product *product, tlrs_error *err) {
    static_assert(THREADS * PIECE >= TLRS_LARGEST_TILE, "a block must span a vector");
    tlrs_schedule *schedule = tlrs_schedule_of(product);
    narrow_plan *plan;
    TLRS_ALLOC(pool, plan, 1, err);
    launch *work = &plan->work;
    const tlrs_packed *packed = product->packed;
    const tlrs_gpu *gpu = tlrs_gpu_of(packed->device);
    const bool paired =
        packed->first_strip[0][packed->slice_count] > 0 && packed->strips[0]->paired;
    const kernels &chosen = plan->chosen = choose_kernels(product, paired);
    cudaFuncAttributes built = {};
    tlrs_cuda_ok(packed->device, cudaFuncGetAttributes(&built, chosen.expand));
    for (const void *kernel : {(const void *)chosen.project, (const void *)chosen.expand})
        tlrs_cuda_ok(packed->device,
                     cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          (int)(gpu->shared_bytes - built.sharedSizeBytes)));
    work->groups = (int)product->width / chosen.columns;
    work->early_blocks =
        built.ptxVersion >= 90 ? expanding_blocks(chosen.columns) * gpu->processors : 0;
    work->slot_count = schedule->waves.most_slots;
    work->longest = (int)product->packed->longest_vector;
    TLRS_DEVICE_ALLOC(pool, product->packed->device, work->slots, work->slot_count * product->width,
                      err);
    schedule->run_wave = run_wave;
    schedule->state = plan;
    if (!paired) return TLRS_OK;
    for (int side = 0; side < 2; side++)
        TLRS_TRY(cut_strips(pool, product, side, &plan->cut[side], err));
    const int64_t blocks = tlrs_max(plan->cut[0].count, plan->cut[1].count) * product->width;
    TLRS_DEVICE_ALLOC(pool, packed->device, work->partial_cores, blocks * work->longest, err);
    TLRS_DEVICE_ALLOC(pool, packed->device, work->arrivals, blocks, err);
    return TLRS_OK;
}
