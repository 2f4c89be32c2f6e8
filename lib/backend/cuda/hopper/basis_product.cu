/* The products with the dense bases. A block takes one strip and 32 columns. It reads its input
 * once, scales each column by a power of two, and keeps it in shared memory as the tensor cores'
 * left operand. Each warp then makes groups of eight rows of the output. */
#include "backend/cuda/hopper/dense_cores.cuh"

namespace hopper {
namespace {

constexpr int THREADS = 256, WARPS = THREADS / 32, COLUMNS = 32;

struct launch {
    const basis *bases;
    tlrs_phase phase;
    bool weighted;
    const float *from;
    float *to, *peaks;
};

/* A thread's four columns of a strip's stations or coefficients. If ALIGNED, the width is a
 * multiple of four. */
template <bool AT_STATIONS, bool ALIGNED> struct rows {
    float *real;
    int64_t to_imaginary;
    const tlrs_station *stations;
    int pitch, count, columns;
    bool weighted, is_real;
    float sign[4];

    __device__ rows(const launch &work, const basis &strip, const float *values, int column)
        : stations(strip.station), columns(work.phase.width - column), weighted(work.weighted),
          is_real(AT_STATIONS && strip.is_real) {
        const int width = work.phase.width;
        to_imaginary = AT_STATIONS ? work.phase.plane : width;
        real = const_cast<float *>(values) + column +
               2 * to_imaginary * (AT_STATIONS ? strip.slice : strip.first);
        pitch = AT_STATIONS ? width : 2 * width;
        count = columns <= 0 ? 0 : AT_STATIONS ? strip.stations : strip.vectors;
        for (int j = 0; j < 4; j++)
            sign[j] = tlrs_imaginary_sign(work.phase.mode, width, column + j, is_real);
    }

    /* A row beyond the last has a negative trace. */
    __device__ tlrs_station find(int i) const {
        if (i >= count) return {-1, 0};
        if (!AT_STATIONS) return {i, 1};
        const int2 found = __ldg(reinterpret_cast<const int2 *>(stations) + i);
        return {found.x, weighted ? __int_as_float(found.y) : 1};
    }
    __device__ float *at(tlrs_station row, int part) const {
        return real + part * to_imaginary + (int64_t)row.trace * pitch;
    }
    __device__ void load(tlrs_station row, int part, float (&values)[4]) const {
        const bool wanted = row.trace >= 0 && !(part && is_real);
        if (ALIGNED) {
            const float4 four =
                wanted ? __ldg(reinterpret_cast<float4 *>(at(row, part))) : float4{};
            values[0] = four.x, values[1] = four.y, values[2] = four.z, values[3] = four.w;
        }
        for (int j = 0; !ALIGNED && j < 4; j++)
            values[j] = wanted && j < columns ? at(row, part)[j] : 0;
    }
    /* Only this thread ever adds to these values, so the order of their sums is fixed. */
    __device__ void store(tlrs_station row, int part, const float (&values)[4], bool adds) const {
        float *to = at(row, part);
        const float4 four = {values[0], values[1], values[2], values[3]};
        if (ALIGNED && row.trace >= 0 && adds) atomicAdd(reinterpret_cast<float4 *>(to), four);
        if (ALIGNED && row.trace >= 0 && !adds) __stwb(reinterpret_cast<float4 *>(to), four);
        for (int j = 0; !ALIGNED && j < 4; j++)
            if (row.trace >= 0 && j < columns) to[j] = values[j] + (adds ? to[j] : 0);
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
__device__ void load_input(const rows<AT_STATIONS, ALIGNED> &from, int first,
                           input<TERMS, STEPS> &to) {
    constexpr int OWN = STEPS / WARPS;
    const int warp = threadIdx.x / 32, line = threadIdx.x % 32 / 8, four = threadIdx.x % 8;
    tlrs_station row[2 * OWN];
    float values[2 * OWN][2][4], peak[4] = {}, gain[2][4];
#pragma unroll
    for (int i = 0; i < 2 * OWN; i++)
        row[i] = from.find(first + 8 * (i / 2 * WARPS + warp) + i % 2 * 4 + line);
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
            to.fragments[i / 2 * WARPS + warp][term][i % 2][to.thread(line, four)] = {
                tensor::split(pairs), tensor::split(pairs + 1), tensor::split(pairs + 2),
                tensor::split(pairs + 3)};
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

/* An expansion has few steps and many groups, so a warp takes two of those at once. */
template <bool EXPANDS> constexpr int STEPS = EXPANDS ? 16 : 32;
template <bool EXPANDS> constexpr int GROUPS = EXPANDS ? 2 : 1;

template <bool EXPANDS, int TERMS>
__device__ void sum_steps(const basis &strip, const input<TERMS, STEPS<EXPANDS>> &from, int first,
                          int first_output, group_sums (&sums)[GROUPS<EXPANDS>]) {
    constexpr int AT_ONCE = (EXPANDS ? 4 : 16) / TERMS, APART = EXPANDS ? 32 : 4;
    const int line = threadIdx.x % 4, four = threadIdx.x % 32 / 4, thread = from.thread(line, four),
              along_stations = 64 * TERMS * strip.vector_groups(),
              stride = EXPANDS ? 64 * TERMS : along_stations,
              next_group = first_output + 8 < strip.stations ? along_stations : 0,
              steps =
                  min(STEPS<EXPANDS>, ((EXPANDS ? strip.vectors : strip.stations) - first + 7) / 8);
    const uint32_t *values =
        strip.values + (EXPANDS ? strip.word(TERMS, 0, first_output + four, first + line)
                                : strip.word(TERMS, 0, first + line, first_output + four));
#pragma unroll 1
    for (int done = 0; done < steps; done += AT_ONCE, values += AT_ONCE * stride) {
        uint32_t words[AT_ONCE][GROUPS<EXPANDS>][TERMS][2];
#pragma unroll
        for (int step = 0; step < AT_ONCE; step++)
            for (int group = 0; group < GROUPS<EXPANDS>; group++)
                for (int i = 0; i < 2 * TERMS; i++)
                    words[step][group][i / 2][i % 2] =
                        done + step < steps ? __ldg(values + (step * stride + group * next_group) +
                                                    i / 2 * 64 + i % 2 * APART)
                                            : 0;
#pragma unroll
        for (int step = 0; step < AT_ONCE; step++)
            for (int term = 0; term < TERMS; term++) {
                const uint4(&both)[2][32] = from.fragments[done + step][term];
                const uint4 fragments[2] = {both[0][thread], both[1][thread]};
                for (int group = 0; group < GROUPS<EXPANDS>; group++)
                    for (int other = 0; term + other < TERMS; other++)
                        multiply_step(sums[group], fragments, words[step][group][other]);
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
            values[j] =
                weight * sums[part][j / 2][j % 2 * 2 + i] * (part ? gain[j] * to.sign[j] : gain[j]);
            if (!EXPANDS) peak[j] = fmaxf(peak[j], fabsf(values[j]));
        }
        to.store(row, part, values, adds);
    }
}

template <bool EXPANDS, bool ALIGNED, int TERMS>
__global__ void __launch_bounds__(THREADS, 2 + EXPANDS) multiply_bases(launch work) {
    extern __shared__ uint4 shared[];
    constexpr int ROWS = 8 * GROUPS<EXPANDS>;
    auto &rounded = *reinterpret_cast<input<TERMS, STEPS<EXPANDS>> *>(shared);
    const int first_column = blockIdx.x * COLUMNS, line = threadIdx.x % 4,
              four = threadIdx.x % 32 / 4, column = first_column + 4 * four;
    const basis strip = work.bases[blockIdx.y];
    const int inputs = EXPANDS ? strip.vectors : strip.stations,
              outputs = EXPANDS ? strip.stations : strip.vectors,
              bytes = (strip.stations + 7) / 8 * strip.vector_groups() * TERMS * 256;
    if (threadIdx.x + blockIdx.x == 0 && bytes > 0)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(strip.values), "r"(bytes));
    float peak[4] = {};
#pragma unroll 1
    for (int first = 0; first == 0 || first < inputs; first += 8 * STEPS<EXPANDS>) {
        load_input(
            rows<!EXPANDS, ALIGNED>(work, strip, work.from, first_column + threadIdx.x % 8 * 4),
            first, rounded);
        const rows<EXPANDS, ALIGNED> to(work, strip, work.to, column);
#pragma unroll 1
        for (int output = threadIdx.x / 32 * ROWS; output < outputs; output += WARPS * ROWS) {
            group_sums sums[GROUPS<EXPANDS>] = {};
            tlrs_station row[ROWS / 4];
            for (int i = 0; i < ROWS / 4; i++)
                row[i] = to.find(output + i / 2 * 8 + 2 * line + i % 2);
            sum_steps<EXPANDS>(strip, rounded, first, output, sums);
#pragma unroll
            for (int i = 0; i < ROWS / 4; i++)
                store_row(to, row[i], sums[i / 2], i % 2, rounded.unscale[four], first > 0, peak);
        }
    }
    if constexpr (!EXPANDS) {
        for (int i = 0; i < 8; i++)
            peak[i % 4] = fmaxf(peak[i % 4], __shfl_xor_sync(~0U, peak[i % 4], 1 << i / 4));
        const float own = line == 0 ? peak[0] : line == 1 ? peak[1] : line == 2 ? peak[2] : peak[3];
        if (work.peaks && own > 0 && column + line < work.phase.width)
            raise_peak(work.peaks + (int64_t)strip.slice * work.phase.width + column + line,
                       own * (float)((inputs - 1) / (8 * STEPS<EXPANDS>)+1));
    }
}

template <bool EXPANDS, int TERMS>
void run_strips(tlrs_device *device, launch work, int64_t strips) {
    constexpr int64_t TALLEST_GRID = 65535;
    constexpr int bytes = sizeof(input<TERMS, STEPS<EXPANDS>>);
    const auto body = work.phase.width % 4 == 0 ? multiply_bases<EXPANDS, true, TERMS>
                                                : multiply_bases<EXPANDS, false, TERMS>;
    tlrs_cuda_ok(device,
                 cudaFuncSetAttribute(body, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    for (; strips > 0; strips -= TALLEST_GRID, work.bases += TALLEST_GRID)
        tlrs_launch(device, body,
                    dim3((unsigned)tlrs_ceil_div(work.phase.width, COLUMNS),
                         (unsigned)tlrs_min(strips, TALLEST_GRID)),
                    THREADS, bytes, work);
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
