/* The products with the dense bases. A block takes one strip and two chunks of 32 columns. It
 * reads its input once, scales each column by a power of two, and keeps it in shared memory as the
 * tensor cores' left operand. Each warp then makes groups of eight rows of the output. */
#include "backend/cuda/hopper/dense_cores.cuh"

namespace hopper {
namespace {

constexpr int THREADS = 256, WARPS = THREADS / 32, COLUMNS = 32, CHUNKS = 2;

struct launch {
    const basis *bases;
    tlrs_phase phase;
    bool weighted;
    const float *from;
    float *to, *peaks;
};

/* One of a strip's stations or coefficients. A row beyond the last has a negative trace. */
template <bool AT_STATIONS>
__device__ tlrs_station find_row(const launch &work, const basis &strip, int i) {
    if (!AT_STATIONS) return {i < strip.vectors ? i : -1, 1};
    const int2 found =
        __ldg(reinterpret_cast<const int2 *>(strip.station) + min(i, strip.stations - 1));
    return {i < strip.stations ? found.x : -1, work.weighted ? __int_as_float(found.y) : 1};
}

/* A thread's four columns of those rows. If ALIGNED, the width is a multiple of four. */
template <bool AT_STATIONS, bool ALIGNED> struct rows {
    float *real;
    int64_t to_imaginary;
    int pitch, columns;
    bool is_real;
    float sign[4];

    __device__ rows(const launch &work, const basis &strip, const float *values, int column)
        : columns(work.phase.width - column), is_real(AT_STATIONS && strip.is_real) {
        const int width = work.phase.width;
        to_imaginary = AT_STATIONS ? work.phase.plane : width;
        real = const_cast<float *>(values) + column +
               2 * to_imaginary * (AT_STATIONS ? strip.slice : strip.first);
        pitch = AT_STATIONS ? width : 2 * width;
        for (int j = 0; j < 4; j++)
            sign[j] = tlrs_imaginary_sign(work.phase.mode, width, column + j, is_real);
    }

    __device__ float *at(tlrs_station row, int part) const {
        return real + part * to_imaginary + (int64_t)row.trace * pitch;
    }
    __device__ void load(tlrs_station row, int part, float (&values)[4]) const {
        const bool wanted = row.trace >= 0 && columns > 0 && !(part && is_real);
        if (ALIGNED) {
            const float4 four =
                wanted ? __ldcs(reinterpret_cast<float4 *>(at(row, part))) : float4{};
            values[0] = four.x, values[1] = four.y, values[2] = four.z, values[3] = four.w;
        }
        for (int j = 0; !ALIGNED && j < 4; j++)
            values[j] = wanted && j < columns ? at(row, part)[j] : 0;
    }
    /* Only this thread ever adds to these values, so the order of their sums is fixed. */
    __device__ void store(tlrs_station row, int part, const float (&values)[4], bool adds) const {
        float *to = at(row, part);
        const float4 four = {values[0], values[1], values[2], values[3]};
        const bool wanted = row.trace >= 0 && columns > 0;
        if (ALIGNED && wanted && adds) atomicAdd(reinterpret_cast<float4 *>(to), four);
        if (ALIGNED && wanted && !adds && AT_STATIONS) __stcs(reinterpret_cast<float4 *>(to), four);
        if (ALIGNED && wanted && !adds && !AT_STATIONS)
            __stwb(reinterpret_cast<float4 *>(to), four);
        for (int j = 0; !ALIGNED && j < 4; j++)
            if (wanted && j < columns) to[j] = values[j] + (adds ? to[j] : 0);
    }
};

/* A step is eight rows of the input. A thread has four columns of two of them, which make up two
 * fragments; this order of the threads keeps both the writers and the readers free of conflicts. */
template <int TERMS, int STEPS> struct input {
    uint4 fragments[STEPS][TERMS][2][32];
    float4 peaks[WARPS][COLUMNS / 4];
    float4 unscale[COLUMNS / 4];

    __device__ static int thread(int row, int four) {
        return 8 * row + (four ^ 2 * row);
    }
};

template <bool AT_STATIONS, bool ALIGNED, int TERMS, int STEPS>
__device__ void load_input(const launch &work, const basis &strip, int first_column, int first,
                           input<TERMS, STEPS> &to) {
    const rows<AT_STATIONS, ALIGNED> from(work, strip, work.from,
                                          first_column + threadIdx.x % 8 * 4);
    constexpr int OWN = STEPS / WARPS;
    const int warp = threadIdx.x / 32, line = threadIdx.x % 32 / 8, four = threadIdx.x % 8;
    tlrs_station row[2 * OWN];
    float values[2 * OWN][2][4], peak[4] = {}, gain[2][4];
#pragma unroll
    for (int i = 0; i < 2 * OWN; i++)
        row[i] = find_row<AT_STATIONS>(work, strip,
                                       first + 8 * (i / 2 * WARPS + warp) + i % 2 * 4 + line);
#pragma unroll
    for (int i = 0; i < 4 * OWN; i++) from.load(row[i / 2], i % 2, values[i / 2][i % 2]);
#pragma unroll
    for (int i = 0; i < 16 * OWN; i++) {
        float &value = values[i / 8][i / 4 % 2][i % 4];
        if (AT_STATIONS) value *= row[i / 8].weight;
        peak[i % 4] = fmaxf(peak[i % 4], fabsf(value));
    }
    for (int i = 0; i < 8; i++)
        peak[i % 4] = fmaxf(peak[i % 4], __shfl_xor_sync(~0U, peak[i % 4], 8 << i / 4));
    if (line == 0) to.peaks[warp][four] = {peak[0], peak[1], peak[2], peak[3]};
    __syncthreads();
    for (int other = 0; other < WARPS; other++) {
        const float4 theirs = to.peaks[other][four];
        peak[0] = fmaxf(peak[0], theirs.x), peak[1] = fmaxf(peak[1], theirs.y);
        peak[2] = fmaxf(peak[2], theirs.z), peak[3] = fmaxf(peak[3], theirs.w);
    }
    if (threadIdx.x < COLUMNS / 4)
        to.unscale[four] = {inverse_gain_for(peak[0]), inverse_gain_for(peak[1]),
                            inverse_gain_for(peak[2]), inverse_gain_for(peak[3])};
    for (int j = 0; j < 4; j++)
        gain[0][j] = gain_for(peak[j]), gain[1][j] = gain[0][j] * from.sign[j];
#pragma unroll
    for (int i = 0; i < 2 * OWN; i++) {
        float2 pairs[4];
        for (int j = 0; j < 4; j++) {
            const int c = i % 2 * 2 + j % 2;
            const float(&parts)[2][4] = values[i / 2 * 2 + j / 2];
            pairs[j] = {gain[0][c] * parts[0][c], gain[1][c] * parts[1][c]};
        }
        for (int term = 0; term < TERMS; term++)
            to.fragments[i / 2 * WARPS + warp][term][i % 2][to.thread(line, four)] =
                split_run(pairs);
    }
    __syncthreads();
}

using group_sums = float[2][2][4]; /* [real, imaginary][fragment] */

__device__ void multiply_step(group_sums &sums, const uint4 (&fragments)[2],
                              const uint32_t (&words)[2]) {
    for (int i = 0; i < 2; i++) {
        const uint32_t left[4] = {fragments[i].x, fragments[i].y, fragments[i].z, fragments[i].w};
        tensor::mma(sums[0][i], left, words[0] ^ 0x80000000, words[1] ^ 0x80000000);
        tensor::mma(sums[1][i], left, __byte_perm(words[0], 0, 0x1032),
                    __byte_perm(words[1], 0, 0x1032));
    }
}

/* An expansion has short sums, and so needs fewer registers. */
template <bool EXPANDS, int TERMS> struct shape {
    static constexpr int STEPS = EXPANDS ? 16 : 32 / TERMS;
    static constexpr int BLOCKS = EXPANDS && TERMS == 1 ? 3 : 2; /* on a processor */
    using chunk = input<TERMS, STEPS>;
};

/* The basis comes in pairs of steps. Long sums test for their end less often. */
template <bool EXPANDS, int TERMS, int STEPS>
__device__ void sum_steps(const input<TERMS, STEPS> &from, const uint4 (&words)[STEPS / 2][TERMS],
                          int pairs, group_sums &sums) {
    const int thread = from.thread(threadIdx.x % 4, threadIdx.x % 32 / 4);
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        if (step % (EXPANDS ? 2 : 16) == 0 && step / 2 >= pairs) return;
        for (int term = 0; term < TERMS; term++) {
            const uint4(&both)[2][32] = from.fragments[step][term];
            const uint4 left[2] = {both[0][thread], both[1][thread]};
            for (int other = 0; term + other < TERMS; other++) {
                const uint4 pair = words[step / 2][other];
                multiply_step(sums, left, {step % 2 ? pair.z : pair.x, step % 2 ? pair.w : pair.y});
            }
        }
    }
}

/* Stores row i of a thread's two in a group. */
template <bool EXPANDS, bool ALIGNED>
__device__ void store_row(const rows<EXPANDS, ALIGNED> &to, tlrs_station row,
                          const group_sums &sums, int i, float4 unscale, bool adds,
                          float (&peak)[4]) {
    const float gain[4] = {unscale.x, unscale.y, unscale.z, unscale.w},
                weight = row.weight / BASIS_GAIN;
#pragma unroll
    for (int part = 0; part < 2; part++) {
        float values[4];
        for (int j = 0; j < 4; j++) {
            values[j] = weight * tensor::to_memory_order(sums[part][j / 2][j % 2 * 2 + i]) *
                        (part ? gain[j] * to.sign[j] : gain[j]);
            if (!EXPANDS) peak[j] = fmaxf(peak[j], fabsf(values[j]));
        }
        to.store(row, part, values, adds);
    }
}

/* The peak of a sum of several passes is at most so many times the largest of any. */
__device__ void report_peaks(const launch &work, int slice, int column, int passes,
                             float (&peak)[4]) {
    const int line = threadIdx.x % 32 / 8;
    for (int i = 0; i < 8; i++)
        peak[i % 4] = fmaxf(peak[i % 4], __shfl_xor_sync(~0U, peak[i % 4], 8 << i / 4));
    const float own = line == 0 ? peak[0] : line == 1 ? peak[1] : line == 2 ? peak[2] : peak[3];
    if (work.peaks && own > 0 && column + line < work.phase.width)
        raise_peak(work.peaks + (int64_t)slice * work.phase.width + column + line,
                   own * (float)passes);
}

template <bool EXPANDS, bool ALIGNED, int TERMS>
__global__ void __launch_bounds__(THREADS, shape<EXPANDS, TERMS>::BLOCKS)
    multiply_bases(launch work) {
    using sizes = shape<EXPANDS, TERMS>;
    constexpr int STEPS = sizes::STEPS;
    extern __shared__ uint4 shared[];
    auto *rounded = reinterpret_cast<typename sizes::chunk *>(shared);
    const int first_column = blockIdx.x * CHUNKS * COLUMNS, four = threadIdx.x % 8,
              chunks = min(CHUNKS, (work.phase.width - first_column + COLUMNS - 1) / COLUMNS);
    const basis strip = work.bases[blockIdx.y];
    const fragments matrix = EXPANDS ? strip.expansion : strip.projection;
    if (chunks == 1 && threadIdx.x + blockIdx.x == 0 && matrix.size(TERMS) > 0)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(matrix.words),
                     "r"(4 * (int)matrix.size(TERMS)));
#pragma unroll 1
    for (int first = 0; first == 0 || first < matrix.inputs; first += 8 * STEPS) {
#pragma unroll 1
        for (int chunk = 0; chunk < chunks; chunk++)
            load_input<!EXPANDS, ALIGNED>(work, strip, first_column + chunk * COLUMNS, first,
                                          rounded[chunk]);
        const int pairs = (matrix.inputs - first + 15) / 16;
#pragma unroll 1
        for (int group = threadIdx.x / 32; 8 * group < matrix.outputs; group += WARPS) {
            const uint4 *stored =
                reinterpret_cast<uint4 *>(matrix.words + matrix.start(TERMS, group, first / 16)) +
                threadIdx.x % 32;
            uint4 words[STEPS / 2][TERMS];
            tlrs_station row[2];
#pragma unroll
            for (int i = 0; i < STEPS / 2 * TERMS; i++)
                words[i / TERMS][i % TERMS] = i / TERMS < pairs ? __ldcg(stored + 32 * i) : uint4{};
            for (int i = 0; i < 2; i++)
                row[i] = find_row<EXPANDS>(work, strip, 8 * group + threadIdx.x % 32 / 8 * 2 + i);
#pragma unroll 1
            for (int chunk = 0; chunk < chunks; chunk++) {
                const rows<EXPANDS, ALIGNED> to(work, strip, work.to,
                                                first_column + chunk * COLUMNS + 4 * four);
                group_sums sums = {};
                float peak[4] = {};
                sum_steps<EXPANDS>(rounded[chunk], words, pairs, sums);
#pragma unroll
                for (int i = 0; i < 2; i++)
                    store_row(to, row[i], sums, i, rounded[chunk].unscale[four], first > 0, peak);
                if (!EXPANDS)
                    report_peaks(work, strip.slice, first_column + chunk * COLUMNS + 4 * four,
                                 (matrix.inputs - 1) / (8 * STEPS) + 1, peak);
            }
        }
    }
}

template <bool EXPANDS, int TERMS>
void run_strips(tlrs_device *device, launch work, int64_t strips) {
    using sizes = shape<EXPANDS, TERMS>;
    constexpr int64_t TALLEST_GRID = 65535;
    const int64_t chunks = tlrs_ceil_div(work.phase.width, COLUMNS);
    const auto body = work.phase.width % 4 == 0 ? multiply_bases<EXPANDS, true, TERMS>
                                                : multiply_bases<EXPANDS, false, TERMS>;
    tlrs_cuda_ok(device, cudaFuncSetAttribute(body, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                              CHUNKS * sizeof(typename sizes::chunk)));
    for (; strips > 0; strips -= TALLEST_GRID, work.bases += TALLEST_GRID)
        tlrs_launch(
            device, body,
            dim3((unsigned)tlrs_ceil_div(chunks, CHUNKS), (unsigned)tlrs_min(strips, TALLEST_GRID)),
            THREADS, tlrs_min(chunks, CHUNKS) * sizeof(typename sizes::chunk), work);
}

template <bool EXPANDS>
void run(const tlrs_product *product, tlrs_product_mode mode, const float *from, float *to,
         float *peaks) {
    const kernel &dense = kernel_of(product);
    const int side = tlrs_input_side(mode) ^ EXPANDS, width = (int)product->width;
    const tlrs_phase phase = {mode, width, product->packed->trace_count[side] * width, nullptr,
                              nullptr};
    (dense.terms == 1
         ? run_strips<EXPANDS, 1>
         : run_strips<EXPANDS, 2>)(product->packed->device,
                                   {dense.bases[side], phase, dense.weighted, from, to, peaks},
                                   dense.strips[side]);
}

} // namespace

void project(const tlrs_product *product, tlrs_product_mode mode, const float *x,
             float *coefficients, float *peaks) {
    run<false>(product, mode, x, coefficients, peaks);
}

void expand(const tlrs_product *product, tlrs_product_mode mode, const float *coefficients,
            float *y) {
    run<true>(product, mode, coefficients, y, nullptr);
}

} // namespace hopper
