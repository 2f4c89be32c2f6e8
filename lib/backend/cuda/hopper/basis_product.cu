/* The products with the dense bases. A block takes one strip and 32 columns. It reads its input once,
 * scales each column by a power of two, and keeps it in shared memory as the tensor cores' left
 * operand. Each warp then makes eight rows of the output at a time. */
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

/* A row of a spectrum or of coefficients. */
struct row {
    int64_t real, imaginary;
    float weight;
    bool is_real;
};

template <bool AT_STATIONS> __device__ row row_of(const launch &work, const basis &strip, int i) {
    const int64_t width = work.phase.width, plane = work.phase.plane;
    if (!AT_STATIONS) return {2 * (strip.first + i) * width, (2 * (strip.first + i) + 1) * width, 1};
    const tlrs_station station = strip.station[i];
    const int64_t real = 2 * plane * strip.slice + station.trace * width;
    return {real, real + plane, work.weighted ? station.weight : 1, strip.is_real != 0};
}

__device__ float sign_of(const launch &work, const row &at, int column) {
    return tlrs_imaginary_sign(work.phase.mode, work.phase.width, column, at.is_real);
}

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

template <bool AT_STATIONS, int TERMS, int STEPS>
__device__ void load_input(const launch &work, const basis &strip, int first, int count,
                           int first_column, input<TERMS, STEPS> &to) {
    constexpr int OWN = STEPS / WARPS;
    const int warp = threadIdx.x / 32, line = threadIdx.x % 32 / 8, four = threadIdx.x % 8,
              column = first_column + 4 * four;
    row rows[OWN][2];
    alignas(16) float values[OWN][2][2][4], peak[4] = {};
#pragma unroll
    for (int i = 0; i < 2 * OWN; i++) {
        const int k = first + 8 * (i / 2 * WARPS + warp) + i % 2 * 4 + line;
        rows[i / 2][i % 2] = k < count ? row_of<AT_STATIONS>(work, strip, k) : row{-1};
    }
#pragma unroll
    for (int i = 0; i < 2 * OWN; i++) {
        const row &at = rows[i / 2][i % 2];
        const int wanted = at.real < 0 ? work.phase.width : column;
        work.phase.load_four(work.from + at.real, wanted, values[i / 2][i % 2][0]);
        work.phase.load_four(work.from + at.imaginary, wanted, values[i / 2][i % 2][1]);
    }
#pragma unroll
    for (int i = 0; i < 8 * OWN; i++) {
        const row &at = rows[i / 8][i / 4 % 2];
        float(&parts)[2][4] = values[i / 8][i / 4 % 2];
        parts[0][i % 4] *= at.weight;
        parts[1][i % 4] *= at.weight * sign_of(work, at, column + i % 4);
        peak[i % 4] = fmaxf(peak[i % 4], fmaxf(fabsf(parts[0][i % 4]), fabsf(parts[1][i % 4])));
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
#pragma unroll
    for (int i = 0; i < 2 * OWN; i++) {
        float2 pairs[4];
        for (int j = 0; j < 4; j++) {
            const int c = i % 2 * 2 + j % 2;
            pairs[j] = {gain_for(peak[c]) * values[i / 2][j / 2][0][c],
                        gain_for(peak[c]) * values[i / 2][j / 2][1][c]};
        }
        for (int term = 0; term < TERMS; term++)
            to.fragments[i / 2 * WARPS + warp][term][i % 2][to.thread(line, four)] = {
                tensor::split(pairs), tensor::split(pairs + 1), tensor::split(pairs + 2),
                tensor::split(pairs + 3)};
    }
    __syncthreads();
}

/* sums[real, imaginary][fragment] += the input times one step of the basis. */
__device__ void multiply_step(float (&sums)[2][2][4], const uint4 (&fragments)[2][32], int thread,
                              const uint32_t (&words)[2]) {
    for (int i = 0; i < 2; i++) {
        const uint4 loaded = fragments[i][thread];
        const uint32_t left[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
        tensor::mma(sums[0][i], left, words[0] ^ 0x80000000, words[1] ^ 0x80000000);
        tensor::mma(sums[1][i], left, __byte_perm(words[0], 0, 0x1032),
                    __byte_perm(words[1], 0, 0x1032));
    }
}

template <bool EXPANDS, int TERMS, int STEPS>
__device__ void sum_steps(const basis &strip, const input<TERMS, STEPS> &from, int first, int steps,
                          int first_output, float (&sums)[2][2][4]) {
    constexpr int AT_ONCE = 16 / TERMS / (1 + EXPANDS), APART = EXPANDS ? 32 : 4;
    const int line = threadIdx.x % 4, four = threadIdx.x % 32 / 4, thread = from.thread(line, four),
              stride = 64 * TERMS * (EXPANDS ? 1 : strip.vector_groups());
    const uint32_t *values =
        strip.values + (EXPANDS ? strip.word(TERMS, 0, first_output + four, first + line)
                                : strip.word(TERMS, 0, first + line, first_output + four));
#pragma unroll 1
    for (int done = 0; done < steps; done += AT_ONCE) {
        uint32_t words[AT_ONCE][TERMS][2];
#pragma unroll
        for (int step = 0; step < AT_ONCE; step++)
            for (int i = 0; i < 2 * TERMS; i++)
                words[step][i / 2][i % 2] =
                    done + step < steps
                        ? __ldg(values + (done + step) * stride + i / 2 * 64 + i % 2 * APART)
                        : 0;
#pragma unroll
        for (int step = 0; step < AT_ONCE; step++) {
            if (done + step >= steps) break;
            for (int term = 0; term < TERMS; term++)
                multiply_step(sums, from.fragments[done + step][term], thread, words[step][0]);
            if (TERMS > 1)
                multiply_step(sums, from.fragments[done + step][0], thread, words[step][TERMS - 1]);
        }
    }
}

/* Stores row i of a thread's two, and raises its peaks. */
__device__ void store_row(const launch &work, const row &at, int column, const float (&sums)[2][2][4],
                          int i, float4 unscale, bool adds, float (&peak)[4]) {
    const float gain[4] = {unscale.x, unscale.y, unscale.z, unscale.w};
    for (int part = 0; part < 2; part++) {
        float *to = work.to + (part ? at.imaginary : at.real);
        alignas(16) float values[4] = {};
        if (adds) work.phase.load_four(to, column, values);
        for (int j = 0; j < 4; j++) {
            values[j] += gain[j] * (sums[part][j / 2][j % 2 * 2 + i] * (at.weight / BASIS_GAIN)) *
                         (part ? sign_of(work, at, column + j) : 1);
            peak[j] = fmaxf(peak[j], fabsf(values[j]));
        }
        work.phase.store_four(to, column, values);
    }
}

template <bool EXPANDS> constexpr int STEPS = EXPANDS ? 16 : 32;

template <bool EXPANDS, int TERMS>
__global__ void __launch_bounds__(THREADS, 2 + EXPANDS) multiply_bases(launch work) {
    extern __shared__ uint4 shared[];
    auto &rounded = *reinterpret_cast<input<TERMS, STEPS<EXPANDS>> *>(shared);
    const int chunks = (work.phase.width + COLUMNS - 1) / COLUMNS,
              first_column = blockIdx.x % chunks * COLUMNS, line = threadIdx.x % 4,
              four = threadIdx.x % 32 / 4, column = first_column + 4 * four;
    const basis strip = work.bases[blockIdx.x / chunks];
    const int inputs = EXPANDS ? strip.vectors : strip.stations,
              outputs = EXPANDS ? strip.stations : strip.vectors;
    const int bytes = (strip.stations + 7) / 8 * strip.vector_groups() * TERMS * 256;
    if (threadIdx.x == 0 && first_column == 0 && bytes > 0)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(strip.values), "r"(bytes));
    float peak[4] = {};
    for (int first = 0; first == 0 || first < inputs; first += 8 * STEPS<EXPANDS>) {
        load_input<!EXPANDS>(work, strip, first, inputs, first_column, rounded);
        for (int group = threadIdx.x / 32 * 8; group < outputs; group += 8 * WARPS) {
            float sums[2][2][4] = {};
            row rows[2];
            for (int i = 0; i < 2; i++)
                rows[i] = row_of<EXPANDS>(work, strip, min(group + 2 * line + i, outputs - 1));
            sum_steps<EXPANDS>(strip, rounded, first, min(STEPS<EXPANDS>, (inputs - first + 7) / 8),
                               group, sums);
#pragma unroll
            for (int i = 0; i < 2; i++)
                if (group + 2 * line + i < outputs)
                    store_row(work, rows[i], column, sums, i, rounded.unscale[four], first > 0, peak);
        }
    }
    if (!work.peaks) return;
    for (int i = 0; i < 8; i++)
        peak[i % 4] = fmaxf(peak[i % 4], __shfl_xor_sync(~0U, peak[i % 4], 1 << i / 4));
    const float own = line == 0 ? peak[0] : line == 1 ? peak[1] : line == 2 ? peak[2] : peak[3];
    if (own > 0 && column + line < work.phase.width)
        raise_peak(work.peaks + (int64_t)strip.slice * work.phase.width + column + line, own);
}

template <bool EXPANDS>
void run(const tlrs_product *product, tlrs_product_mode mode, const float *from, float *to,
         float *peaks) {
    const kernel &dense = kernel_of(product);
    tlrs_device *device = product->packed->device;
    const int side = tlrs_input_side(mode) ^ EXPANDS, width = (int)product->width;
    const launch work = {
        dense.bases[side], {mode, width, product->packed->trace_count[side] * width, nullptr, nullptr},
        dense.weighted,    from,
        to,                peaks};
    const auto body = dense.terms == 1 ? multiply_bases<EXPANDS, 1> : multiply_bases<EXPANDS, 2>;
    const int bytes =
        dense.terms == 1 ? sizeof(input<1, STEPS<EXPANDS>>) : sizeof(input<2, STEPS<EXPANDS>>);
    tlrs_cuda_ok(device,
                 cudaFuncSetAttribute(body, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    tlrs_launch(device, body, (unsigned)(dense.strips[side] * tlrs_ceil_div(width, COLUMNS)), THREADS,
                bytes, work);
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
