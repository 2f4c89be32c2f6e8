/* The product with all dense cores, in one launch. Each block stays on its processor and takes
 * tiles of two blocks of rows in turn. One thread copies the operands, which lie in memory as the
 * tensor cores read them, and two warpgroups multiply. */
#include "backend/cuda/hopper/dense_cores.cuh"
#include "backend/cuda/hopper/warpgroup.cuh"

namespace hopper {
namespace {

constexpr int NARROW = 32, WIDE = 128, MULTIPLIERS = 256, ROUNDERS = 256;
/* The tensor cores truncate their sums, which lose 1e-5 over this many blocks. Longer ones are
 * taken in segments. */
constexpr int SEGMENT = 64;

struct launch : core_product {
    kernel dense;
    tlrs_product_mode mode;
    int width;
    const float *x;
    float *y;

    __device__ float sign(int column) const {
        return tlrs_imaginary_sign(mode, width, column, false);
    }
    /* Pass 0 multiplies the leading terms, pass 1 the input's second, and pass 2 the core's. */
    __device__ int passes() const {
        return dense.terms + dense.core_terms - 1;
    }
    __device__ uint4 *operand_at(int tile, int64_t block, int term) const {
        return operand +
               ((tile * dense.block_count[tlrs_input_side(mode)] + block) * dense.terms + term) *
                   16 * tile_columns;
    }
};

/* The last blocks come first, as they may still be in the cache. */
__device__ int own_block() {
    return gridDim.x - 1 - blockIdx.x;
}

/* A thread has one part of 16 coefficients in one column. Gives their slice. */
__device__ int load_sixteen(const launch &work, int column, float (&values)[16]) {
    const int side = tlrs_input_side(work.mode), warp = threadIdx.x / 32;
    const place at = work.dense.blocks[side][own_block()];
    const core &slice = work.dense.cores[at.slice];
    const int first = at.block * EDGE + warp / 2 * 16, order = slice.order[side];
    const float *from = work.x + (2 * (slice.first[side] + first) + warp % 2) * work.width + column;
#pragma unroll
    for (int i = 0; i < 16; i++)
        values[i] =
            first + i < order && column < work.width ? __ldcs(from + 2 * i * work.width) : 0;
    return at.slice;
}

__global__ void __launch_bounds__(ROUNDERS) measure_input(const __grid_constant__ launch work) {
    __shared__ float peaks[ROUNDERS];
    const int column = blockIdx.y * 32 + threadIdx.x % 32;
    float values[16], peak = 0;
    const int slice = load_sixteen(work, column, values);
    for (float value : values) peak = fmaxf(peak, fabsf(value));
    peaks[threadIdx.x] = peak;
    __syncthreads();
    if (threadIdx.x >= 32 || column >= work.width) return;
    for (int i = threadIdx.x; i < ROUNDERS; i += 32) peak = fmaxf(peak, peaks[i]);
    raise_peak(work.peaks + (int64_t)slice * work.width + column, peak);
}

__global__ void __launch_bounds__(ROUNDERS) round_input(const __grid_constant__ launch work) {
    const int column = blockIdx.y * 32 + threadIdx.x % 32, part = threadIdx.x / 32 % 2,
              run = threadIdx.x / 64, pitch = work.tile_columns;
    float values[16];
    const int slice = load_sixteen(work, column, values);
    const float gain =
        gain_for(work.peaks[(int64_t)slice * work.width + min(column, work.width - 1)]) *
        (part ? work.sign(column) : 1);
    float2 pairs[8];
    for (int i = 0; i < 8; i++) pairs[i] = {gain * values[2 * i], gain * values[2 * i + 1]};
    for (int term = 0; term < work.dense.terms; term++) {
        uint4 *to = work.operand_at(column / pitch, own_block(), term) +
                    (8 * part + 2 * run) * pitch + column % pitch;
        to[0] = split_run(pairs);
        to[pitch] = split_run(pairs + 4);
    }
}

template <int COLUMNS> struct pipeline {
    static constexpr int STAGES = COLUMNS == WIDE ? 3 : 5;
    struct {
        char cores[2][BLOCK_BYTES];
        uint4 operand[2][8][COLUMNS];
    } stages[STAGES];
    barrier filled[STAGES], emptied[STAGES];
};

template <int STAGES> struct turn {
    int stage = 0, parity = 0;

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

/* Calls use(slice, its first block of rows, the tile of columns, the segment's blocks) for this
 * block's share. Taking the tiles in zigzag order evens out the shares. */
template <int COLUMNS, class Use> __device__ void visit_segments(const launch &work, Use use) {
    const int in = tlrs_input_side(work.mode), tiles = (work.width + COLUMNS - 1) / COLUMNS;
    for (int64_t round = 0;; round++) {
        const int64_t item =
            round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
        if (item >= work.dense.pair_count[!in] * tiles) return;
        const place at = work.dense.pairs[!in][item / tiles];
        const int blocks = work.dense.cores[at.slice].blocks(in);
        for (int first = 0; first == 0 || first < blocks; first += SEGMENT)
            use(at, (int)(item % tiles), first, min(blocks, first + SEGMENT));
    }
}

/* The corrections come first, while the sums are too small for their rounding to matter. */
template <int COLUMNS, bool ADJOINT>
__device__ void copy_operands(const launch &work, pipeline<COLUMNS> &pipe) {
    constexpr int IN = ADJOINT ? TLRS_SOURCES : TLRS_RECEIVERS;
    turn<pipeline<COLUMNS>::STAGES> now;
    visit_segments<COLUMNS>(work, [&](place at, int tile, int first, int end) {
        const core slice = work.dense.cores[at.slice];
        const int rows = min(2, slice.blocks(!IN) - at.block);
        for (int pass = work.passes() - 1; pass >= 0; pass--)
            for (int k = first; k < end; k++, now.advance()) {
                auto &stage = pipe.stages[now.stage];
                barrier &filled = pipe.filled[now.stage];
                pipe.emptied[now.stage].wait(now.parity ^ 1);
                filled.expect(rows * BLOCK_BYTES + sizeof stage.operand);
                for (int row = at.block; row < at.block + rows; row++)
                    filled.copy(stage.cores[row - at.block],
                                slice.values +
                                    slice.offset(pass == 2, ADJOINT ? k : row, ADJOINT ? row : k),
                                BLOCK_BYTES);
                filled.copy(stage.operand,
                            work.operand_at(tile, slice.first_block[IN] + k, pass == 1),
                            sizeof stage.operand);
            }
    });
}

/* For a warpgroup that has no rows in the tile. */
template <int COLUMNS, int STAGES>
__device__ void skip_stages(pipeline<COLUMNS> &pipe, turn<STAGES> &now, int count) {
    for (; count > 0; count--, now.advance()) {
        pipe.filled[now.stage].wait(now.parity);
        __syncwarp();
        if (threadIdx.x % 32 == 0) pipe.emptied[now.stage].arrive();
    }
}

template <bool ADJOINT, int COLUMNS, int STAGES>
__device__ void multiply_stages(pipeline<COLUMNS> &pipe, turn<STAGES> &now, int count,
                                float (&sums)[2][COLUMNS / 2]) {
    constexpr int SQUARE = 128, RUN = 16 * EDGE, ALONG = ADJOINT ? SQUARE : RUN,
                  OPERAND_RUN = 16 * COLUMNS;
#pragma unroll 1
    for (; count > 0; count--, now.advance()) {
        const auto &stage = pipe.stages[now.stage];
        const uint64_t a = describe(shared_address(stage.cores[threadIdx.x / 128]), ALONG,
                                    SQUARE + RUN - ALONG),
                       b = describe(shared_address(stage.operand), OPERAND_RUN, SQUARE);
        pipe.filled[now.stage].wait(now.parity);
        begin_products(sums);
#pragma unroll
        for (int k = 0; k < 8; k += 2) {
            const uint64_t a_real = a + k * ALONG / 16, a_imaginary = a_real + BLOCK_BYTES / 2 / 16,
                           b_real = b + k * OPERAND_RUN / 16,
                           b_imaginary = b_real + 8 * OPERAND_RUN / 16;
            start_product<ADJOINT, 1>(sums[0], a_real, b_real);
            start_product<ADJOINT, 1>(sums[1], a_real, b_imaginary);
            start_product<ADJOINT, -1>(sums[0], a_imaginary, b_imaginary);
            start_product<ADJOINT, 1>(sums[1], a_imaginary, b_real);
        }
        finish_products(sums);
        if (threadIdx.x % 32 == 0) pipe.emptied[now.stage].arrive();
    }
}

/* A thread has two neighbouring columns out of every eight, in two rows that are eight apart. */
template <int COLUMNS>
__device__ void store_sums(const launch &work, place at, int tile, bool adds,
                           const float (&sums)[2][COLUMNS / 2]) {
    const int out = !tlrs_input_side(work.mode), width = work.width;
    const core &slice = work.dense.cores[at.slice];
    const int row = at.block * EDGE + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4,
              rows = slice.order[out] - row, first = tile * COLUMNS + threadIdx.x % 4 * 2;
    const float unit = work.dense.units[at.slice], *peaks = work.peaks + (int64_t)at.slice * width;
    float *y = work.y + 2 * (slice.first[out] + row) * width;
#pragma unroll
    for (int j = 0; j < COLUMNS / 8; j++) {
        const int column = first + 8 * j;
        const float gain[2] = {inverse_gain_for(__ldg(peaks + min(column, width - 1))),
                               inverse_gain_for(__ldg(peaks + min(column + 1, width - 1)))};
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int part = i % 2, below = i / 2;
            float *to = y + (16 * below + part) * width + column, values[2];
            for (int c = 0; c < 2; c++)
                values[c] = gain[c] * (unit * sums[part][4 * j + 2 * below + c]) *
                            (part ? work.sign(column + c) : 1);
            if (8 * below >= rows || column >= width) continue;
            if (width % 2 == 0 && !adds)
                *reinterpret_cast<float2 *>(to) = {values[0], values[1]};
            else
                for (int c = 0; c < 2; c++)
                    if (column + c < width) to[c] = values[c] + (adds ? to[c] : 0);
        }
    }
}

template <int COLUMNS, bool ADJOINT>
__global__ void __launch_bounds__(MULTIPLIERS + 32, 1)
    multiply_tiles(const __grid_constant__ launch work) {
    extern __shared__ __align__(128) char shared[];
    auto &pipe = *reinterpret_cast<pipeline<COLUMNS> *>(shared);
    if (threadIdx.x < pipe.STAGES) {
        pipe.filled[threadIdx.x].start(1);
        pipe.emptied[threadIdx.x].start(MULTIPLIERS / 32);
    }
    __syncthreads();
    if (__shfl_sync(~0U, threadIdx.x, 0) == MULTIPLIERS) {
        if (threadIdx.x == MULTIPLIERS) copy_operands<COLUMNS, ADJOINT>(work, pipe);
        return;
    }
    turn<pipeline<COLUMNS>::STAGES> now;
    visit_segments<COLUMNS>(work, [&](place at, int tile, int first, int end) {
        const int stages = work.passes() * (end - first), own = at.block + threadIdx.x / 128;
        if (__all_sync(~0U, own >= work.dense.cores[at.slice].blocks(!tlrs_input_side(work.mode))))
            return skip_stages(pipe, now, stages);
        float sums[2][COLUMNS / 2] = {};
        multiply_stages<ADJOINT>(pipe, now, stages, sums);
        store_sums<COLUMNS>(work, at, tile, first > 0, sums);
    });
}

template <int COLUMNS> void run_tiles(tlrs_device *device, const launch &work) {
    const auto body =
        work.mode.adjoint ? multiply_tiles<COLUMNS, true> : multiply_tiles<COLUMNS, false>;
    tlrs_cuda_ok(device, cudaFuncSetAttribute(body, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                              sizeof(pipeline<COLUMNS>)));
    tlrs_launch(device, body, tlrs_gpu_of(device)->processors, MULTIPLIERS + 32,
                sizeof(pipeline<COLUMNS>), work);
}

dim3 input_grid(const launch &work, int64_t columns) {
    return dim3((unsigned)work.dense.block_count[tlrs_input_side(work.mode)],
                (unsigned)tlrs_ceil_div(columns, 32));
}

} // namespace

tlrs_status core_product_make(tlrs_pool *pool, const tlrs_product *product, core_product *work,
                              tlrs_error *err) {
    const kernel &dense = kernel_of(product);
    work->tile_columns = product->width <= 2 * NARROW ? NARROW : WIDE;
    TLRS_DEVICE_ALLOC(pool, product->packed->device, work->operand,
                      tlrs_max(dense.block_count[0], dense.block_count[1]) * dense.terms * 16 *
                          tlrs_round_up(product->width, work->tile_columns),
                      err);
    TLRS_DEVICE_ALLOC(pool, product->packed->device, work->peaks,
                      product->packed->slice_count * product->width, err);
    return TLRS_OK;
}

void clear_peaks(const tlrs_product *product, const core_product &work) {
    tlrs_device *device = product->packed->device;
    device->ops->zero(device, work.peaks,
                      product->packed->slice_count * product->width * (int64_t)sizeof(float));
}

void find_peaks(const tlrs_product *product, const core_product &space, tlrs_product_mode mode,
                const float *x) {
    const launch work = {space, kernel_of(product), mode, (int)product->width, x, nullptr};
    clear_peaks(product, space);
    tlrs_launch(product->packed->device, measure_input, input_grid(work, work.width), ROUNDERS, 0,
                work);
}

void multiply_cores(const tlrs_product *product, const core_product &space, tlrs_product_mode mode,
                    const float *x, float *y) {
    tlrs_device *device = product->packed->device;
    const launch work = {space, kernel_of(product), mode, (int)product->width, x, y};
    tlrs_launch(device, round_input, input_grid(work, work.width), ROUNDERS, 0, work);
    (space.tile_columns == WIDE ? run_tiles<WIDE> : run_tiles<NARROW>)(device, work);
}

} // namespace hopper
