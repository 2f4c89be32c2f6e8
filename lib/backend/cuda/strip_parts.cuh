/* A real matrix is one slice, whose few strips would leave most of a GPU idle. Each is cut into
 * parts, with a run of its vectors each. The last part to expand adds up their sums.
 * For product_narrow.cu. */
#ifndef TLRS_BACKEND_CUDA_STRIP_PARTS_CUH
#define TLRS_BACKEND_CUDA_STRIP_PARTS_CUH

#include "backend/cuda/tasks.cuh"

namespace {

constexpr int64_t PARTS_A_PROCESSOR = 4, LEAST_PART_BYTES = 16 << 10, UNIT_BYTES = 64;

/* The parts into which one strip is cut. */
struct family {
    int32_t first, count;
};

struct parts {
    const tlrs_strip_task *tasks;
    const family *families;
    int64_t count;
};

template <bool PAIRED> __host__ __device__ int64_t stack_bytes(const tlrs_strip &strip) {
    return tlrs_vector_bytes(strip.stack, tlrs_stored_length(PAIRED, strip.length));
}

/* The bytes that take as long as a strip's stack and its unit vectors. */
int64_t burden(const tlrs_strip &strip) {
    return stack_bytes<true>(strip) + UNIT_BYTES * strip.dense_tiles * strip.length;
}

/* Moves the first vectors of `rest`, for about that burden, into a part. Unit vectors come last. */
tlrs_strip_task take_part(tlrs_strip_task &rest, int64_t wanted) {
    tlrs_strip_task part = rest;
    const auto take = [&wanted](int32_t &left, int64_t each) {
        const int32_t taken =
            (int32_t)tlrs_min(left, wanted > 0 ? tlrs_ceil_div(wanted, tlrs_max(each, 1)) : 0);
        left -= taken, wanted -= taken * each;
        return taken;
    };
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++) {
        int32_t one[TLRS_PRECISION_COUNT] = {};
        one[p] = 1;
        part.stack[p] =
            take(rest.stack[p], tlrs_vector_bytes(one, tlrs_stored_length(1, rest.length)));
    }
    part.dense_tiles = take(rest.dense_tiles, UNIT_BYTES * rest.length);
    const int32_t slots = tlrs_vector_total(part.stack) + part.dense_tiles * part.length;
    rest.stack_values += stack_bytes<true>(part);
    rest.links += slots;
    rest.first_slot += slots;
    return part;
}

tlrs_status cut_strips(tlrs_pool *pool, const tlrs_product *product, int side, parts *cut,
                       tlrs_error *err) {
    tlrs_device *device = product->packed->device;
    const tlrs_strip_task *strips = tlrs_schedule_of(product)->host_tasks[side];
    const int64_t count = product->packed->first_strip[side][1],
                  blocks = tlrs_ceil_div(PARTS_A_PROCESSOR * tlrs_gpu_of(device)->processors,
                                         product->width);
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++) total += burden(strips[i]);
    const int64_t usual = tlrs_max(LEAST_PART_BYTES, tlrs_ceil_div(total, blocks));
    tlrs_strip_task *tasks;
    family *families;
    TLRS_ALLOC(pool, tasks, count + blocks, err);
    TLRS_ALLOC(pool, families, count + blocks, err);
    for (int64_t i = 0; i < count; i++) {
        tlrs_strip_task rest = strips[i];
        const family mine = {(int32_t)cut->count, (int32_t)(burden(rest) / usual + 1)};
        for (int64_t left = mine.count; left > 0; left--, cut->count++) {
            tasks[cut->count] = left > 1 ? take_part(rest, burden(rest) / left) : rest;
            families[cut->count] = mine;
        }
    }
    cut->tasks = static_cast<tlrs_strip_task *>(
        tlrs_device_clone(pool, device, tasks, cut->count * (int64_t)sizeof *tasks, err));
    cut->families = static_cast<family *>(
        tlrs_device_clone(pool, device, families, cut->count * (int64_t)sizeof *families, err));
    return cut->tasks && cut->families ? TLRS_OK : TLRS_ENOMEM;
}

} // namespace

#endif
