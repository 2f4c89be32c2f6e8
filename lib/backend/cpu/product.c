/* The product on the CPU: every strip of every slice is a task, scheduled dynamically. */
#include "backend/cpu/kernels.h"
#include "backend/cpu/paired.h"
#include "backend/cpu/parts.h"
#include "core/flush_to_zero.h"
#include "core/parallel.h"

#include <omp.h>
#include <string.h>

enum {
    PASS_COLUMNS = 64,    /* of a wide block at a time, so that a strip's operands stay in cache */
    WAVE_BYTES = 8 << 20, /* of slots, to keep them in the last-level cache */
    STRIPS_PER_THREAD = 4
};

typedef struct {
    const tlrs_stack_kernels *kernels;
    int64_t groups, pass_groups;
    tlrs_waves waves;
    float
        *slots[2][2]; /* by direction; waves take turns, so one is filled as the last is emptied */
    float *scratch;
    int64_t operand_size, scratch_size;
} workspace;

/* One strip and some of the columns. */
typedef struct {
    const tlrs_product *product;
    const tlrs_stack_kernels *kernels;
    const tlrs_strip *strip;
    const tlrs_packed_slice *slice;
    const tlrs_station *stations;
    const tlrs_link *basis_links, *links;
    tlrs_stack basis, stack;
    tlrs_operand at_stations, core, slots;
    float *scratch;
    int64_t first_column, columns, plane; /* a plane is the real or imaginary part of a slice */
    float sign[PASS_COLUMNS];
    const double *a, *b; /* for a narrow result that is added to y; or NULL */
} pass;

static pass start_pass(const tlrs_product *product, tlrs_product_mode mode, tlrs_side side,
                       const tlrs_strip *strip, int64_t wave, int64_t group, int thread) {
    const workspace *space = product->state;
    const tlrs_packed *packed = product->packed;
    const tlrs_packed_slice *slice = &packed->slices[strip->slice];
    const int64_t row = 2 * space->kernels->columns,
                  groups = tlrs_min(space->pass_groups, space->groups - group);
    const int64_t slot_pitch = row * space->waves.most_slots;
    float *scratch = space->scratch + thread * space->scratch_size;
    pass work = {
        .product = product,
        .kernels = space->kernels,
        .strip = strip,
        .slice = slice,
        .stations = packed->stations + strip->first_station,
        .basis_links = (const tlrs_link *)slice->data + strip->first_link,
        .basis = {slice->data + strip->values, strip->basis,
                  tlrs_padded(tlrs_stored_length(strip->paired, strip->stations))},
        .stack = {slice->data + strip->values + tlrs_basis_bytes(strip), strip->stack,
                  tlrs_padded(tlrs_stored_length(strip->paired, strip->length))},
        .at_stations = {scratch, row * (tlrs_padded(strip->stations) + TLRS_SPARE_ROWS), groups},
        .core = {scratch + space->operand_size,
                 row * (tlrs_padded(strip->length) + TLRS_SPARE_ROWS), groups},
        .slots = {space->slots[mode.adjoint][wave % 2] + group * slot_pitch +
                      row * space->waves.first_slot[strip->slice],
                  slot_pitch, groups},
        .scratch = scratch + 2 * space->operand_size,
        .first_column = group * space->kernels->columns,
        .plane = packed->trace_count[side] * product->width};
    work.links = work.basis_links + tlrs_vector_total(strip->basis);
    work.columns = tlrs_min(groups * space->kernels->columns, product->width - work.first_column);
    if (!strip->has_basis) work.core = work.at_stations;
    for (int64_t c = 0; c < work.columns; c++)
        work.sign[c] =
            tlrs_imaginary_sign(mode, product->width, work.first_column + c, slice->is_real);
    return work;
}

static float *row_of(const pass *work, const tlrs_operand *operand, int64_t group, int64_t row) {
    return operand->values + group * operand->group_pitch + 2 * work->kernels->columns * row;
}

static void zero_padding(const pass *work, const tlrs_operand *operand, int32_t rows) {
    for (int64_t group = 0; group < operand->groups; group++)
        memset(row_of(work, operand, group, rows), 0,
               2 * sizeof(float) * (size_t)(work->kernels->columns * (tlrs_padded(rows) - rows)));
}

static int64_t offset_of(const pass *work, int64_t station) {
    return 2 * work->plane * work->strip->slice +
           work->stations[station].trace * work->product->width + work->first_column;
}

static void gather_column(const pass *work, const float *x) {
    const int64_t width = work->product->width, plane = work->plane;
    const float sign = work->sign[0];
    float *restrict to = work->at_stations.values;
    x += 2 * plane * work->strip->slice + work->first_column;
    for (const tlrs_station *at = work->stations, *end = at + work->strip->stations; at < end;
         at++) {
        *to++ = at->weight * x[at->trace * width];
        *to++ = at->weight * sign * x[plane + at->trace * width];
    }
}

static void scatter_column(const pass *work, float *restrict y) {
    const int64_t width = work->product->width, plane = work->plane;
    const float gain = work->slice->gain * (work->a ? (float)work->a[work->first_column] : 1),
                keep = work->b ? (float)work->b[work->first_column] : 0, sign = work->sign[0];
    const float *from = work->at_stations.values;
    y += 2 * plane * work->strip->slice + work->first_column;
    for (const tlrs_station *at = work->stations, *end = at + work->strip->stations; at < end;
         at++, from += 2) {
        float *real = y + at->trace * width, *imaginary = real + plane;
        *real = gain * at->weight * from[0] + (keep != 0 ? keep * *real : 0);
        *imaginary = gain * at->weight * sign * from[1] + (keep != 0 ? keep * *imaginary : 0);
    }
}

TLRS_VECTORISED static void gather(const pass *work, const float *x) {
    enum { AHEAD = 4 };
    const int64_t columns = work->kernels->columns, stations = work->strip->stations;
    for (int64_t i = 0; i < stations; i++) {
        const float *real = x + offset_of(work, i), *imaginary = real + work->plane,
                    weight = work->stations[i].weight;
        const float *later = x + offset_of(work, tlrs_min(i + AHEAD, stations - 1));
        for (int64_t c = 0; c < work->columns; c += 16)
            __builtin_prefetch(later + c), __builtin_prefetch(later + work->plane + c);
        for (int64_t group = 0, first = 0; first < work->columns; group++, first += columns) {
            float *restrict row = row_of(work, &work->at_stations, group, i);
            const int64_t count = tlrs_min(columns, work->columns - first);
            for (int64_t c = 0; c < count; c++) {
                row[2 * c] = weight * real[first + c];
                row[2 * c + 1] = weight * work->sign[first + c] * imaginary[first + c];
            }
            for (int64_t c = 2 * count; c < 2 * columns; c++) row[c] = 0;
        }
    }
}

TLRS_VECTORISED static void scatter(const pass *work, float *y) {
    const int64_t columns = work->kernels->columns;
    for (int64_t i = 0; i < work->strip->stations; i++) {
        float *restrict real = y + offset_of(work, i), *restrict imaginary = real + work->plane;
        const float weight = work->slice->gain * work->stations[i].weight;
        for (int64_t group = 0, first = 0; first < work->columns; group++, first += columns) {
            const float *row = row_of(work, &work->at_stations, group, i);
            for (int64_t c = 0; c < tlrs_min(columns, work->columns - first); c++) {
                real[first + c] = weight * row[2 * c];
                imaginary[first + c] = weight * work->sign[first + c] * row[2 * c + 1];
            }
        }
    }
}

static void project_strip(const pass *work, const float *x) {
    const tlrs_strip *strip = work->strip;
    zero_padding(work, &work->at_stations, strip->stations);
    (work->kernels->columns == 1 ? gather_column : gather)(work, x);
    if (strip->has_basis) {
        if (strip->paired) tlrs_pair_rows(work->kernels, &work->at_stations, strip->stations);
        work->kernels->project(&work->basis, &work->at_stations, work->basis_links, &work->core,
                               work->scratch);
        zero_padding(work, &work->core, strip->length);
    }
    const tlrs_link *link = work->links + tlrs_vector_total(strip->stack);
    for (int32_t tile = 0; tile < strip->dense_tiles; tile++)
        for (int32_t k = 0; k < strip->length; k++, link++)
            for (int64_t group = 0; group < work->core.groups; group++) {
                const float *from = row_of(work, &work->core, group, k);
                float *restrict to = row_of(work, &work->slots, group, link->target);
                for (int64_t c = 0; c < 2 * work->kernels->columns; c++)
                    to[c] = TLRS_UNIT_PEAK * link->scale * from[c];
            }
    if (strip->paired) tlrs_pair_rows(work->kernels, &work->core, strip->length);
    work->kernels->project(&work->stack, &work->core, work->links, &work->slots, work->scratch);
}

static void expand_strip(const pass *work, float *y) {
    const tlrs_strip *strip = work->strip;
    const int64_t row = 2 * work->kernels->columns;
    tlrs_operand slots = work->slots;
    slots.values += row * strip->first_slot;
    tlrs_expand_rows(work->kernels, strip->paired, strip->length, &work->stack, &slots, &work->core,
                     work->scratch);
    for (int64_t group = 0; group < slots.groups; group++) {
        float *restrict core = row_of(work, &work->core, group, 0);
        const float *from = row_of(work, &slots, group, tlrs_vector_total(strip->stack));
        for (int32_t tile = 0; tile < strip->dense_tiles; tile++, from += row * strip->length)
            for (int64_t i = 0; i < row * strip->length; i++) core[i] += TLRS_UNIT_PEAK * from[i];
        for (int32_t k = 0; strip->has_basis && k < strip->length; k++)
            for (int64_t c = 0; c < row; c++) core[k * row + c] *= work->basis_links[k].scale;
    }
    if (strip->has_basis)
        tlrs_expand_rows(work->kernels, strip->paired, strip->stations, &work->basis, &work->core,
                         &work->at_stations, work->scratch);
    (work->kernels->columns == 1 ? scatter_column : scatter)(work, y);
}

/* What happens to each strip of one side: it expands into `result`, then projects `input`. */
typedef struct {
    tlrs_side side;
    float *result;
    const float *input;
    tlrs_product_mode expanding, projecting;
    const double *a, *b;
} phase;

static void run_strip(const tlrs_product *product, const phase *doing, const tlrs_strip *strip,
                      int64_t wave, int thread) {
    const workspace *space = product->state;
    for (int64_t group = 0; doing->result && group < space->groups; group += space->pass_groups) {
        pass work = start_pass(product, doing->expanding, doing->side, strip, wave, group, thread);
        work.a = doing->a;
        work.b = doing->b;
        expand_strip(&work, doing->result);
    }
    for (int64_t group = 0; doing->input && group < space->groups; group += space->pass_groups) {
        const pass work =
            start_pass(product, doing->projecting, doing->side, strip, wave, group, thread);
        project_strip(&work, doing->input);
    }
}

/* A pipeline: in step s, phase p works on wave s - p. */
static void run_phases(const tlrs_product *product, const phase *phases, int count) {
    const workspace *space = product->state;
#pragma omp parallel
    {
        const unsigned before = tlrs_flush_to_zero_begin();
        for (int64_t step = 0; step < space->waves.count + count - 1; step++) {
            for (int64_t wave = tlrs_max(0, step - count + 1);
                 wave <= tlrs_min(step, space->waves.count - 1); wave++) {
                const phase *doing = &phases[step - wave];
                const tlrs_span strips =
                    tlrs_wave_strips(product->packed, &space->waves, doing->side, wave);
#pragma omp for schedule(dynamic) nowait
                for (int64_t i = strips.first; i < strips.first + strips.count; i++)
                    run_strip(product, doing, &space->waves.strips[doing->side][i], wave,
                              omp_get_thread_num());
            }
#pragma omp barrier
        }
        tlrs_flush_to_zero_end(before);
    }
}

static void apply(const tlrs_product *product, tlrs_product_mode mode, const float *x, float *y) {
    const phase phases[] = {{tlrs_input_side(mode), .input = x, .projecting = mode},
                            {!tlrs_input_side(mode), .result = y, .expanding = mode}};
    run_phases(product, phases, 2);
}

static void apply_strip(const tlrs_product *product, tlrs_side side, int64_t strip, int thread,
                        const float *x, float *y) {
    const workspace *space = product->state;
    const phase doing = {side, side == TLRS_SOURCES ? y : NULL,
                         .input = side == TLRS_SOURCES ? NULL : x};
    const unsigned before = tlrs_flush_to_zero_begin();
    run_strip(product, &doing, &space->waves.strips[side][strip], 0, thread);
    tlrs_flush_to_zero_end(before);
}

static void round_trip(const tlrs_product *product, const double *a, const float *x,
                       const double *b, float *u, float *y) {
    const phase phases[] = {{TLRS_RECEIVERS, .input = x, .projecting = TLRS_FORWARD},
                            {TLRS_SOURCES, u, u, TLRS_FORWARD, TLRS_ADJOINT, a, b},
                            {TLRS_RECEIVERS, .result = y, .expanding = TLRS_ADJOINT}};
    run_phases(product, phases, 3);
}

tlrs_status tlrs_cpu_product_make(tlrs_pool *pool, tlrs_product *product, tlrs_error *err) {
    const tlrs_packed *packed = product->packed;
    const tlrs_cpu_kernels *kernels;
    workspace *space;
    TLRS_TRY(tlrs_cpu_kernels_choose(&kernels, err));
    TLRS_ALLOC(pool, space, 1, err);
    const bool wide = 2 * product->width > kernels->wide.columns;
    space->kernels = wide ? &kernels->wide : &kernels->narrow;
    const int64_t row = 2 * space->kernels->columns;
    space->groups = tlrs_ceil_div(product->width, space->kernels->columns);
    space->pass_groups = wide ? tlrs_min(space->groups, PASS_COLUMNS / space->kernels->columns) : 1;
    TLRS_TRY(tlrs_waves_make(pool, packed,
                             WAVE_BYTES / (row * space->groups * (int64_t)sizeof(float)),
                             (int64_t)STRIPS_PER_THREAD * tlrs_thread_count(), &space->waves, err));
    for (int turn = 0; turn < tlrs_min(2, space->waves.count); turn++) {
        const int64_t size = space->waves.most_slots * row * space->groups;
        TLRS_DEVICE_ALLOC(pool, packed->device, space->slots[0][turn], size, err);
        space->slots[1][turn] = space->slots[0][turn];
        if (!wide) TLRS_DEVICE_ALLOC(pool, packed->device, space->slots[1][turn], size, err);
    }
    space->operand_size = space->pass_groups * row * (packed->longest_vector + TLRS_SPARE_ROWS);
    space->scratch_size = 2 * space->operand_size + tlrs_kernel_scratch(packed->longest_vector);
    TLRS_ALLOC(pool, space->scratch, space->scratch_size * tlrs_thread_count(), err);
    product->apply = apply;
    product->apply_strip = apply_strip;
    product->round_trip = wide ? NULL : round_trip; /* wide blocks are not bound by memory */
    product->state = space;
    return TLRS_OK;
}
