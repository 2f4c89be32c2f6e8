/* Decides whether a kernel gets dense cores, and lays them out. */
#include "backend/cuda/hopper/expansion.cuh"

#include <algorithm>

namespace {

using namespace hopper;

/* Cores with more entries than this for each value of the stacks are no faster than those. */
constexpr double MOST_GROWTH = 4;
constexpr double ROUNDED_CORE_ERROR = 4.5e-4; /* twice what is measured */
constexpr int64_t MOST_STRIPS = 65535;        /* of a slice's side, as for the height of a grid */

/* On the host. */
struct layout {
    kernel dense;
    core *cores;
    int32_t *pitch; /* for each slice, the vectors of its largest basis */
    int64_t core_bytes, basis_words;
    int64_t basis_scratch, vector_scratch, core_scratch; /* complex values */
    double entries, stack_values;
    bool has_too_many_strips;
};

int dense_vectors(const tlrs_packed *packed, const kernel &dense, const tlrs_strip &strip) {
    return strip.length * (!dense.weighted && packed->slices[strip.slice].is_real ? 2 : 1);
}

int64_t words_of(const kernel &dense, int inputs, int outputs) {
    return fragments{nullptr, inputs, outputs}.size(dense.terms);
}

int64_t bytes_of(const kernel &dense, const core &shape) {
    return shape.offset(dense.core_terms, 0, 0);
}

void measure_slice(const tlrs_packed *packed, int64_t slice, layout *plan) {
    kernel &dense = plan->dense;
    core &shape = plan->cores[slice];
    double entries = 1;
    for (int side = 0; side < 2; side++) {
        const int64_t *first = packed->first_strip[side] + slice;
        double lengths = 0;
        for (int64_t i = first[0]; i < first[1]; i++) {
            const tlrs_strip &strip = packed->strips[side][i];
            const int vectors = dense_vectors(packed, dense, strip);
            shape.order[side] += vectors;
            lengths += strip.length;
            plan->pitch[slice] = std::max(plan->pitch[slice], vectors);
            plan->basis_words +=
                words_of(dense, strip.stations, vectors) + words_of(dense, vectors, strip.stations);
            plan->basis_scratch += (int64_t)vectors * (strip.stations + strip.length);
            plan->stack_values += (double)tlrs_vector_total(strip.stack) * strip.length;
        }
        entries *= lengths;
        plan->has_too_many_strips |= first[1] - first[0] > MOST_STRIPS;
        shape.first[side] = dense.coefficients[side];
        shape.first_block[side] = dense.block_count[side];
        dense.strips[side] = first[1];
        dense.coefficients[side] += shape.order[side];
        dense.block_count[side] += shape.blocks(side);
        dense.pair_count[side] += (shape.blocks(side) + 1) / 2;
    }
    plan->entries += entries;
    plan->core_bytes += bytes_of(dense, shape);
    plan->core_scratch = tlrs_max(plan->core_scratch, (int64_t)shape.order[0] * shape.order[1]);
    plan->vector_scratch =
        tlrs_max(plan->vector_scratch, (int64_t)packed->slices[slice].slots * plan->pitch[slice]);
}

template <class Item>
tlrs_status upload(tlrs_pool *pool, tlrs_device *device, const Item *host, int64_t count,
                   const Item **table, tlrs_error *err) {
    *table = static_cast<Item *>(
        tlrs_device_clone(pool, device, host, count * (int64_t)sizeof *host, err));
    return *table ? TLRS_OK : TLRS_ENOMEM;
}

tlrs_status list_blocks(tlrs_pool *pool, tlrs_pool *scratch, const tlrs_packed *packed, int side,
                        layout *plan, tlrs_error *err) {
    kernel &dense = plan->dense;
    place *blocks, *pairs;
    TLRS_ALLOC(scratch, blocks, dense.block_count[side], err);
    TLRS_ALLOC(scratch, pairs, dense.pair_count[side], err);
    place *next = blocks, *next_pair = pairs;
    for (int32_t slice = 0; slice < packed->slice_count; slice++)
        for (int32_t block = 0; block < plan->cores[slice].blocks(side); block++) {
            *next++ = {slice, block};
            if (block % 2 == 0) *next_pair++ = {slice, block};
        }
    std::stable_sort(pairs, next_pair, [&](place a, place b) {
        return plan->cores[a.slice].order[!side] > plan->cores[b.slice].order[!side];
    });
    TLRS_TRY(upload(pool, packed->device, blocks, next - blocks, &dense.blocks[side], err));
    return upload(pool, packed->device, pairs, next_pair - pairs, &dense.pairs[side], err);
}

tlrs_status list_strips(tlrs_pool *pool, tlrs_pool *scratch, const tlrs_packed *packed,
                        layout *plan, expansion *work, tlrs_error *err) {
    kernel &dense = plan->dense;
    tlrs_device *device = packed->device;
    const tlrs_station *stations;
    uint32_t *words;
    TLRS_TRY(upload<tlrs_station>(pool, device, packed->stations, packed->station_count, &stations,
                                  err));
    TLRS_DEVICE_ALLOC(pool, device, words, plan->basis_words, err);
    for (int64_t side = 0, used = 0; side < 2; side++) {
        strip_expansion *strips;
        basis *bases;
        TLRS_ALLOC(scratch, strips, dense.strips[side], err);
        TLRS_ALLOC(scratch, bases, dense.strips[side], err);
        for (int64_t i = 0, first = 0; i < dense.strips[side]; i++) {
            const tlrs_strip &strip = packed->strips[side][i];
            const tlrs_packed_slice &slice = packed->slices[strip.slice];
            const tlrs_strip_task task = tlrs_task_of(strip, slice, slice.data, stations);
            const int vectors = dense_vectors(packed, dense, strip);
            const fragments projection = {words, strip.stations, vectors},
                            expansion = {words + projection.size(dense.terms), vectors,
                                         strip.stations};
            bases[i] = {projection,     expansion, task.station, first,
                        strip.stations, vectors,   strip.slice,  slice.is_real};
            strips[i] = {task, bases[i], used, used + (int64_t)vectors * strip.stations};
            words = expansion.words + expansion.size(dense.terms);
            used += (int64_t)vectors * (strip.stations + strip.length);
            first += vectors;
        }
        TLRS_TRY(upload<basis>(pool, device, bases, dense.strips[side], &dense.bases[side], err));
        TLRS_TRY(upload<strip_expansion>(scratch, device, strips, dense.strips[side],
                                         &work->strips[side], err));
    }
    return TLRS_OK;
}

tlrs_status fill(tlrs_pool *pool, tlrs_pool *scratch, const tlrs_packed *packed, layout *plan,
                 tlrs_error *err) {
    kernel &dense = plan->dense;
    tlrs_device *device = packed->device;
    expansion work;
    char *values;
    TLRS_DEVICE_ALLOC(pool, device, values, plan->core_bytes, err);
    for (int64_t i = 0; i < packed->slice_count; values += bytes_of(dense, plan->cores[i++]))
        plan->cores[i].values = values;
    TLRS_TRY(upload<core>(pool, device, plan->cores, packed->slice_count, &dense.cores, err));
    TLRS_DEVICE_ALLOC(pool, device, dense.units, packed->slice_count, err);
    TLRS_TRY(list_strips(pool, scratch, packed, plan, &work, err));
    for (int side = 0; side < 2; side++) {
        TLRS_TRY(list_blocks(pool, scratch, packed, side, plan, err));
        TLRS_DEVICE_ALLOC(scratch, device, work.vectors[side], plan->vector_scratch, err);
    }
    TLRS_DEVICE_ALLOC(scratch, device, work.bases, plan->basis_scratch, err);
    TLRS_DEVICE_ALLOC(scratch, device, work.core, plan->core_scratch, err);
    TLRS_DEVICE_ALLOC(scratch, device, work.peaks, packed->slice_count, err);
    fill_bases(device, dense, work);
    for (int64_t i = 0; i < packed->slice_count; i++)
        fill_core(packed, dense, work, i, plan->cores[i], plan->pitch[i]);
    device->ops->wait(device);
    return TLRS_OK;
}

tlrs_status expand_cores(tlrs_pool *pool, tlrs_pool *scratch, tlrs_packed *packed,
                         const tlrs_core_request *request, tlrs_error *err) {
    layout plan = {};
    plan.dense.terms = tlrs_terms_for(packed, request->width);
    plan.dense.core_terms = request->kernel_accuracy >= ROUNDED_CORE_ERROR ? 1 : plan.dense.terms;
    plan.dense.weighted = !request->orthonormal;
    if (plan.dense.terms == 0 || tlrs_gpu_of(packed->device)->capability != 90) return TLRS_OK;
    TLRS_ALLOC(scratch, plan.cores, packed->slice_count, err);
    TLRS_ALLOC(scratch, plan.pitch, packed->slice_count, err);
    for (int64_t i = 0; i < packed->slice_count; i++) {
        if (packed->slices[i].on_host) return TLRS_OK;
        measure_slice(packed, i, &plan);
    }
    const int64_t bytes = plan.core_bytes + plan.basis_words * (int64_t)sizeof(uint32_t),
                  scratch_values = plan.basis_scratch + 2 * plan.vector_scratch + plan.core_scratch;
    if (plan.entries > MOST_GROWTH * plan.stack_values || plan.has_too_many_strips ||
        (double)(bytes + scratch_values * (int64_t)sizeof(float2)) > request->most_bytes)
        return TLRS_OK;
    kernel *dense;
    TLRS_ALLOC(pool, dense, 1, err);
    TLRS_TRY(fill(pool, scratch, packed, &plan, err));
    *dense = plan.dense;
    packed->dense_cores = dense;
    packed->dense_core_bytes = bytes;
    return TLRS_OK;
}

} // namespace

tlrs_status tlrs_cuda_expand_cores(tlrs_pool *pool, tlrs_packed *packed,
                                   const tlrs_core_request *request, tlrs_error *err) {
    tlrs_pool scratch = {};
    return tlrs_pool_finish(&scratch, expand_cores(pool, &scratch, packed, request, err));
}
