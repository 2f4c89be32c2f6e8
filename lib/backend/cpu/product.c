/* The product on the CPU. Its tasks, scheduled dynamically, are whole slices for a few columns, if
 * there are enough slices for the threads, and otherwise strips. */
#include "backend/cpu/parts.h"
#include "backend/cpu/strip.h"
#include "core/flush_to_zero.h"
#include "core/parallel.h"
#include "core/scratch.h"

#include <omp.h>
#include <stdlib.h>

enum {
    WAVE_BYTES = 8 << 20, /* of slots, to keep them in the last-level cache */
    STRIPS_PER_THREAD = 4
};

/* The busiest thread's share of whole slices, over the mean, beyond which strips are as fast. */
static const double MOST_IMBALANCE = 1.08;

typedef struct {
    tlrs_strip_workspace strips;
    int64_t *slice_order; /* largest first; NULL if the tasks are strips, in waves */
    tlrs_waves waves;
} workspace;

static void run_side(const tlrs_strip_workspace *space, const tlrs_phase *doing, int64_t slice) {
    const tlrs_packed *packed = space->packed;
    const int64_t *range = packed->first_strip[doing->side] + slice;
    if (range[0] == range[1]) return;
    const tlrs_strip *first = &packed->strips[doing->side][range[0]],
                     *last = &packed->strips[doing->side][range[1] - 1];
    tlrs_strip_task task = tlrs_strip_task_start(packed, first, last, omp_get_thread_num(), 0);
    for (const tlrs_strip *strip = first; strip <= last; strip++) {
        if (strip < last) tlrs_strip_prefetch(space, doing, strip + 1);
        tlrs_strip_run(space, doing, strip, &task);
    }
}

/* A slice's slots never leave the thread's buffer, and each side is read from end to end. */
static void run_slices(const workspace *space, const tlrs_phase *phases, int count) {
#pragma omp for schedule(dynamic) nowait
    for (int64_t turn = 0; turn < space->strips.packed->slice_count; turn++)
        for (int p = 0; p < count; p++)
            run_side(&space->strips, &phases[p], space->slice_order[turn]);
}

/* A pipeline: in step s, phase p works on wave s - p. Waves take two buffers of slots in turns, so
 * that one is filled as the last is emptied. */
static void run_waves(const workspace *space, const tlrs_phase *phases, int count) {
    const tlrs_waves *waves = &space->waves;
    for (int64_t step = 0; step < waves->count + count - 1; step++) {
        for (int64_t wave = tlrs_max(0, step - count + 1); wave <= tlrs_min(step, waves->count - 1);
             wave++) {
            const tlrs_phase *doing = &phases[step - wave];
            const tlrs_span strips =
                tlrs_wave_strips(space->strips.packed, waves, doing->side, wave);
#pragma omp for schedule(dynamic) nowait
            for (int64_t i = strips.first; i < strips.first + strips.count; i++) {
                const tlrs_strip *strip = &waves->strips[doing->side][i];
                tlrs_strip_task task = tlrs_strip_task_start(
                    space->strips.packed, strip, strip, wave % 2, waves->first_slot[strip->slice]);
                tlrs_strip_run(&space->strips, doing, strip, &task);
            }
        }
#pragma omp barrier
    }
}

static void run_phases(const tlrs_product *product, const tlrs_phase *phases, int count) {
    const workspace *space = product->state;
#pragma omp parallel
    {
        const unsigned before = tlrs_flush_to_zero_begin();
        (space->slice_order ? run_slices : run_waves)(space, phases, count);
        tlrs_flush_to_zero_end(before);
    }
}

static void apply(const tlrs_product *product, tlrs_product_mode mode, const float *x, float *y) {
    const tlrs_phase phases[] = {{tlrs_input_side(mode), .input = x, .projecting = mode},
                                 {!tlrs_input_side(mode), .result = y, .expanding = mode}};
    run_phases(product, phases, 2);
}

static void round_trip(const tlrs_product *product, const double *a, const float *x,
                       const double *b, float *u, float *y) {
    const tlrs_phase phases[] = {{TLRS_RECEIVERS, .input = x, .projecting = TLRS_FORWARD},
                                 {TLRS_SOURCES, u, u, TLRS_FORWARD, TLRS_ADJOINT, a, b},
                                 {TLRS_RECEIVERS, .result = y, .expanding = TLRS_ADJOINT}};
    run_phases(product, phases, 3);
}

static int larger_first(const void *a, const void *b, void *slices) {
    const tlrs_packed_slice *all = slices;
    const int64_t first = all[*(const int64_t *)a].bytes, second = all[*(const int64_t *)b].bytes;
    return (first < second) - (first > second);
}

/* Sets the order of the slices, if taking them whole keeps the threads nearly equally busy. */
static tlrs_status order_slices(tlrs_pool *pool, const tlrs_packed *packed, workspace *space,
                                tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const int threads = tlrs_thread_count();
    int64_t *order, *loads, total = 0, heaviest = 0;
    TLRS_ALLOC(pool, order, packed->slice_count, err);
    TLRS_ALLOC(scratch, loads, threads, err);
    for (int64_t i = 0; i < packed->slice_count; i++) order[i] = i;
    qsort_r(order, (size_t)packed->slice_count, sizeof *order, larger_first, packed->slices);
    for (int64_t i = 0; i < packed->slice_count; i++) {
        const tlrs_packed_slice *slice = &packed->slices[order[i]];
        int lightest = 0;
        for (int t = 1; t < threads; t++) lightest = loads[t] < loads[lightest] ? t : lightest;
        loads[lightest] += slice->bytes;
        total += slice->bytes;
        heaviest = tlrs_max(heaviest, loads[lightest]);
        space->strips.most_slots = tlrs_max(space->strips.most_slots, slice->slots);
    }
    if ((double)(heaviest * threads) <= MOST_IMBALANCE * (double)total) space->slice_order = order;
    return TLRS_OK;
}

static tlrs_status make_slots(tlrs_pool *pool, bool wide, workspace *space, tlrs_error *err) {
    tlrs_strip_workspace *strips = &space->strips;
    const int64_t slot_floats = 2 * strips->kernels->columns * strips->groups;
    int64_t buffers = tlrs_thread_count();
    if (!space->slice_order) {
        TLRS_TRY(tlrs_waves_make(
            pool, strips->packed, WAVE_BYTES / (slot_floats * (int64_t)sizeof(float)),
            (int64_t)STRIPS_PER_THREAD * tlrs_thread_count(), &space->waves, err));
        strips->most_slots = space->waves.most_slots;
        buffers = tlrs_min(2, space->waves.count);
    }
    const int64_t size = buffers * strips->most_slots * slot_floats;
    TLRS_DEVICE_ALLOC(pool, strips->packed->device, strips->slots[0], wide ? size : 2 * size, err);
    strips->slots[1] = strips->slots[0] + (wide ? 0 : size);
    return TLRS_OK;
}

tlrs_status tlrs_cpu_product_make(tlrs_pool *pool, tlrs_product *product, tlrs_error *err) {
    const tlrs_packed *packed = product->packed;
    const tlrs_cpu_kernels *kernels;
    workspace *space;
    TLRS_TRY(tlrs_cpu_kernels_choose(&kernels, err));
    TLRS_ALLOC(pool, space, 1, err);
    const bool wide = 2 * product->width > kernels->wide.columns;
    tlrs_strip_workspace *strips = &space->strips;
    *strips = (tlrs_strip_workspace){.packed = packed,
                                     .width = product->width,
                                     .kernels = wide ? &kernels->wide : &kernels->narrow};
    const int64_t columns = strips->kernels->columns;
    strips->groups = tlrs_ceil_div(product->width, columns);
    strips->pass_groups = wide ? tlrs_min(strips->groups, TLRS_PASS_COLUMNS / columns) : 1;
    if (!wide) TLRS_TRY(order_slices(pool, packed, space, err));
    TLRS_TRY(make_slots(pool, wide, space, err));
    strips->operand_size =
        strips->pass_groups * 2 * columns * (packed->longest_vector + TLRS_SPARE_ROWS);
    strips->scratch_size = 2 * strips->operand_size + tlrs_kernel_scratch(packed->longest_vector);
    TLRS_ALLOC(pool, strips->scratch, strips->scratch_size * tlrs_thread_count(), err);
    product->apply = apply;
    product->round_trip = wide ? NULL : round_trip; /* wide blocks are not bound by memory */
    product->state = space;
    return TLRS_OK;
}
