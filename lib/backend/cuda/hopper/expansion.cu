/* The kernels that turn packed slices into dense bases and cores. They run once for a job. */
#include "backend/cuda/hopper/expansion.cuh"

namespace hopper {
namespace {

constexpr int THREADS = 256, WARPS = THREADS / 32, BLOCKS_A_STRIP = 32;
constexpr float DEPENDENT = 1e-6F; /* A vector of which only this share is new adds nothing. */

__device__ float2 plus_product(float2 sum, float2 a, float2 b) {
    return {sum.x + a.x * b.x - a.y * b.y, sum.y + a.x * b.y + a.y * b.x};
}

__device__ float2 scaled(float gain, float2 value) {
    return {gain * value.x, gain * value.y};
}

__device__ tensor::vectors vectors_of(const char *values, const int32_t *count, int length) {
    return {values, count[TLRS_FP32], count[TLRS_FP16], tlrs_vector_total(count),
            tlrs_padded(length)};
}

__device__ float2 value_of(const tensor::vectors &from, int vector, int i) {
    const char *start = from.start(vector);
    if (vector < from.fp32) return reinterpret_cast<const float2 *>(start)[i];
    if (vector < from.fp32 + from.fp16)
        return tensor::from_word(reinterpret_cast<const uint32_t *>(start)[i]);
    const char2 value = reinterpret_cast<const char2 *>(start)[i];
    return {(float)value.x, (float)value.y};
}

__device__ float warp_sum(float value) {
    for (int apart = 16; apart > 0; apart /= 2) value += __shfl_xor_sync(~0U, value, apart);
    return value;
}

/* The conjugate of a times b, for a whole warp. */
__device__ float2 dot(const float2 *a, const float2 *b, int count) {
    float2 sum = {};
    for (int i = threadIdx.x % 32; i < count; i += 32)
        sum = plus_product(sum, {a[i].x, -a[i].y}, b[i]);
    return {warp_sum(sum.x), warp_sum(sum.y)};
}

/* Gram-Schmidt, repeated for as long as it takes much away. Adds `phase` times the column's
 * coefficients to `shares`. */
__device__ void orthonormalise(float2 *columns, int stations, int index, float2 phase,
                               float2 *shares) {
    __shared__ float2 overlap[2 * TLRS_LARGEST_TILE];
    float2 *own = columns + (int64_t)index * stations;
    __syncthreads();
    const float whole = sqrtf(dot(own, own, stations).x);
    float norm = whole, before;
    do {
        for (int i = threadIdx.x / 32; i < index; i += WARPS) {
            const float2 found = dot(columns + (int64_t)i * stations, own, stations);
            if (threadIdx.x % 32 > 0) continue;
            overlap[i] = scaled(-1, found);
            shares[i] = plus_product(shares[i], phase, found);
        }
        __syncthreads();
        for (int at = threadIdx.x; at < stations; at += THREADS) {
            float2 left = own[at];
            for (int i = 0; i < index; i++)
                left = plus_product(left, overlap[i], columns[(int64_t)i * stations + at]);
            own[at] = left;
        }
        __syncthreads();
        before = norm;
        norm = sqrtf(dot(own, own, stations).x);
    } while (norm < 0.7F * before && norm > DEPENDENT * whole);
    __syncthreads();
    const bool kept = norm > DEPENDENT * whole;
    for (int at = threadIdx.x; at < stations; at += THREADS)
        own[at] = scaled(kept ? 1 / norm : 0, own[at]);
    if (threadIdx.x == 0 && kept) shares[index] = plus_product(shares[index], phase, {norm, 0});
}

/* A real slice gets a real orthonormal basis, from both parts of each packed vector. */
__global__ void __launch_bounds__(THREADS)
    make_basis(const strip_expansion *strips, float2 *scratch, int terms, bool orthonormal) {
    const strip_expansion &strip = strips[blockIdx.x];
    const tlrs_strip_task &task = strip.packed;
    const basis dense = strip.dense;
    const tensor::vectors stored = vectors_of(task.basis_values, task.basis, task.stations);
    const bool by_parts = dense.vectors > task.length;
    float2 *columns = scratch + strip.columns;
    for (int v = 0; v < dense.vectors; v++) {
        const int j = v >> by_parts;
        const bool imaginary = by_parts && v % 2;
        const float scale = task.has_basis ? task.basis_links[j].scale : 1 / BASIS_GAIN;
        float2 *shares = scratch + strip.triangle + (int64_t)j * dense.vectors;
        for (int at = threadIdx.x; at < dense.stations; at += THREADS) {
            float2 value =
                task.has_basis ? value_of(stored, j, at) : float2{at == j ? BASIS_GAIN : 0, 0};
            if (by_parts) value = {imaginary ? value.y : value.x, 0};
            columns[(int64_t)v * dense.stations + at] =
                scaled(orthonormal ? scale * dense.station[at].weight : 1 / BASIS_GAIN, value);
        }
        if (orthonormal)
            orthonormalise(columns, dense.stations, v, imaginary ? float2{0, 1} : float2{1, 0},
                           shares);
        else if (threadIdx.x == 0)
            shares[v] = {BASIS_GAIN * scale, 0};
    }
    __syncthreads();
    for (int i = threadIdx.x; i < dense.vectors * dense.stations; i += THREADS) {
        float2 value = scaled(BASIS_GAIN, columns[i]);
        const int at = i % dense.stations, v = i / dense.stations;
        for (int term = 0; term < terms; term++)
            dense.projection.at(terms, term, at, v) = dense.expansion.at(terms, term, v, at) =
                tensor::split(&value);
    }
}

__device__ int slots_of(const tlrs_strip_task &task) {
    return tlrs_vector_total(task.stack) + task.dense_tiles * task.length;
}

__global__ void __launch_bounds__(THREADS)
    apply_triangles(const strip_expansion *strips, const float2 *scratch, bool orthonormal,
                    float2 *vectors, int pitch) {
    const strip_expansion &strip = strips[blockIdx.x];
    const tlrs_strip_task &task = strip.packed;
    const tensor::vectors stack = vectors_of(task.stack_values, task.stack, task.length);
    const float2 *triangle = scratch + strip.triangle;
    const int length = task.length, count = strip.dense.vectors;
    for (int64_t item = blockIdx.y * THREADS + threadIdx.x; item < (int64_t)slots_of(task) * count;
         item += gridDim.y * THREADS) {
        const int slot = (int)(item / count), i = (int)(item % count);
        float2 sum = {};
        if (slot >= stack.total)
            sum = scaled(TLRS_UNIT_PEAK, triangle[(slot - stack.total) % length * count + i]);
        else
            for (int j = i >> (count > length); j < (orthonormal ? length : i + 1); j++)
                sum = plus_product(sum, triangle[j * count + i], value_of(stack, slot, j));
        vectors[(int64_t)(task.first_slot + slot) * pitch + i] = sum;
    }
}

/* The first link from `first` on whose target is not below `slot`. Within a precision they rise. */
__device__ int first_link_to(const tlrs_link *links, int first, int end, int slot) {
    while (first < end) {
        const int middle = (first + end) / 2;
        if (links[middle].target < slot)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* A block sums the outer products of one tile. */
__global__ void __launch_bounds__(THREADS)
    sum_tile(expansion work, core shape, int pitch, bool orthonormal, float *peak) {
    __shared__ int ends[TLRS_PRECISION_COUNT][2];
    const strip_expansion &row = work.strips[TLRS_SOURCES][blockIdx.y],
                          &column = work.strips[TLRS_RECEIVERS][blockIdx.x];
    const tlrs_link *links = row.packed.links;
    if (threadIdx.x < 2 * TLRS_PRECISION_COUNT) {
        const int precision = threadIdx.x / 2, last = threadIdx.x % 2;
        int first = 0;
        for (int p = 0; p < precision; p++) first += row.packed.stack[p];
        ends[precision][last] =
            first_link_to(links, first, first + row.packed.stack[precision],
                          column.packed.first_slot + last * slots_of(column.packed));
    }
    __syncthreads();
    const float2 *left = work.vectors[TLRS_SOURCES] + (int64_t)row.packed.first_slot * pitch;
    const int columns = column.dense.vectors;
    float2 *tile = work.core + (row.dense.first - shape.first[0]) * shape.order[1] +
                   (column.dense.first - shape.first[1]);
    float largest = 0;
    for (int item = threadIdx.x; item < row.dense.vectors * columns; item += THREADS) {
        const int i = item / columns, j = item % columns;
        float2 sum = {};
        for (const int(&range)[2] : ends)
            for (int k = range[0]; k < range[1]; k++)
                sum = plus_product(
                    sum, scaled(links[k].scale, left[(int64_t)k * pitch + i]),
                    work.vectors[TLRS_RECEIVERS][(int64_t)links[k].target * pitch + j]);
        if (orthonormal && row.dense.is_real) sum.y = 0;
        tile[(int64_t)i * shape.order[1] + j] = sum;
        largest = fmaxf(largest, fmaxf(fabsf(sum.x), fabsf(sum.y)));
    }
    largest = __int_as_float(__reduce_max_sync(~0U, __float_as_int(largest)));
    if (threadIdx.x % 32 == 0 && largest > *peak) raise_peak(peak, largest);
}

/* A block rounds one block of the core, of which a thread has two runs. */
__global__ void __launch_bounds__(THREADS) round_core(const float2 *from, core shape, int terms,
                                                      const float *peak, float gain, float *unit) {
    const int row = threadIdx.x % EDGE, i = blockIdx.y * EDGE + row;
    for (int run = threadIdx.x / EDGE; run < 8; run += THREADS / EDGE) {
        float2 values[8], parts[2][4];
        for (int k = 0, j = blockIdx.x * EDGE + 8 * run; k < 8; k++, j++)
            values[k] = i < shape.order[0] && j < shape.order[1]
                            ? scaled(gain_for(*peak), from[(int64_t)i * shape.order[1] + j])
                            : float2{};
        for (int k = 0; k < 4; k++) {
            parts[0][k] = {values[2 * k].x, values[2 * k + 1].x};
            parts[1][k] = {values[2 * k].y, values[2 * k + 1].y};
        }
        for (int term = 0; term < terms; term++) {
            uint4 *to = reinterpret_cast<uint4 *>(shape.values +
                                                  shape.offset(term, blockIdx.y, blockIdx.x));
            for (int part = 0; part < 2; part++)
                to[(8 * part + run) * EDGE + row] = split_run(parts[part]);
        }
    }
    if (threadIdx.x + blockIdx.x + blockIdx.y == 0) *unit = gain * inverse_gain_for(*peak);
}

} // namespace

void fill_bases(tlrs_device *device, const kernel &dense, const expansion &work) {
    for (int side = 0; side < 2; side++)
        tlrs_launch(device, make_basis, (unsigned)dense.strips[side], THREADS, 0, work.strips[side],
                    work.bases, dense.terms, !dense.weighted);
}

void fill_core(const tlrs_packed *packed, const kernel &dense, const expansion &work, int64_t slice,
               const core &shape, int pitch) {
    tlrs_device *device = packed->device;
    expansion own = work;
    unsigned strips[2];
    for (int side = 0; side < 2; side++) {
        const int64_t *first = packed->first_strip[side] + slice;
        strips[side] = (unsigned)(first[1] - first[0]);
        own.strips[side] += first[0];
        tlrs_launch(device, apply_triangles, dim3(strips[side], BLOCKS_A_STRIP), THREADS, 0,
                    own.strips[side], work.bases, !dense.weighted, work.vectors[side], pitch);
    }
    tlrs_launch(device, sum_tile, dim3(strips[TLRS_RECEIVERS], strips[TLRS_SOURCES]), THREADS, 0,
                own, shape, pitch, !dense.weighted, work.peaks + slice);
    tlrs_launch(device, round_core, dim3(shape.blocks(1), shape.blocks(0)), THREADS, 0, work.core,
                shape, dense.core_terms, work.peaks + slice, packed->slices[slice].gain,
                dense.units + slice);
}

} // namespace hopper
