#include "backend/cpu/strip.h"

#include <omp.h>
#include <string.h>

/* One strip and some of the columns. */
typedef struct {
    int64_t width;
    const tlrs_stack_kernels *kernels;
    const tlrs_strip *strip;
    const tlrs_packed_slice *slice;
    const tlrs_station *stations;
    const tlrs_link *basis_links, *links;
    tlrs_stack basis, stack;
    tlrs_operand at_stations, core, slots;
    float *scratch;
    int64_t first_column, columns, plane; /* a plane is the real or imaginary part of a slice */
    float sign[TLRS_PASS_COLUMNS];
    const double *a, *b; /* for a narrow result that is added to y; or NULL */
} pass;

static pass start_pass(const tlrs_strip_workspace *space, tlrs_product_mode mode, tlrs_side side,
                       const tlrs_strip *strip, tlrs_strip_task *task, int64_t group) {
    const tlrs_packed *packed = space->packed;
    const tlrs_packed_slice *slice = &packed->slices[strip->slice];
    const int64_t row = 2 * space->kernels->columns,
                  groups = tlrs_min(space->pass_groups, space->groups - group);
    const int64_t slot_pitch = row * space->most_slots;
    float *scratch = space->scratch + omp_get_thread_num() * space->scratch_size;
    pass work = {
        .width = space->width,
        .kernels = space->kernels,
        .strip = strip,
        .slice = slice,
        .stations = packed->stations + strip->first_station,
        .basis_links = (const tlrs_link *)slice->data + strip->first_link,
        .basis = {slice->data + strip->values, strip->basis, tlrs_padded(strip->stations),
                  &task->ahead},
        .stack = {slice->data + strip->values + tlrs_vector_bytes(strip->basis, strip->stations),
                  strip->stack, tlrs_padded(strip->length), &task->ahead},
        .at_stations = {scratch, row * (tlrs_padded(strip->stations) + TLRS_SPARE_ROWS), groups},
        .core = {scratch + space->operand_size,
                 row * (tlrs_padded(strip->length) + TLRS_SPARE_ROWS), groups},
        .slots = {space->slots[mode.adjoint] + (task->buffer * space->groups + group) * slot_pitch +
                      row * task->first_slot,
                  slot_pitch, groups},
        .scratch = scratch + 2 * space->operand_size,
        .first_column = group * space->kernels->columns,
        .plane = packed->trace_count[side] * space->width};
    work.links = work.basis_links + tlrs_vector_total(strip->basis);
    work.columns = tlrs_min(groups * space->kernels->columns, space->width - work.first_column);
    if (!strip->has_basis) work.core = work.at_stations;
    for (int64_t c = 0; c < work.columns; c++)
        work.sign[c] =
            tlrs_imaginary_sign(mode, space->width, work.first_column + c, slice->is_real);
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
    return 2 * work->plane * work->strip->slice + work->stations[station].trace * work->width +
           work->first_column;
}

static void gather_column(const pass *work, const float *x) {
    const int64_t width = work->width, plane = work->plane;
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
    const int64_t width = work->width, plane = work->plane;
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
        work->kernels->project(&work->basis, &work->at_stations, work->basis_links, &work->core,
                               work->scratch);
        zero_padding(work, &work->core, strip->length);
    }
    work->kernels->project(&work->stack, &work->core, work->links, &work->slots, work->scratch);
    const tlrs_link *link = work->links + tlrs_vector_total(strip->stack);
    for (int32_t tile = 0; tile < strip->dense_tiles; tile++)
        for (int32_t k = 0; k < strip->length; k++, link++)
            for (int64_t group = 0; group < work->core.groups; group++) {
                const float *from = row_of(work, &work->core, group, k);
                float *restrict to = row_of(work, &work->slots, group, link->target);
                for (int64_t c = 0; c < 2 * work->kernels->columns; c++)
                    to[c] = TLRS_UNIT_PEAK * link->scale * from[c];
            }
}

static void expand_strip(const pass *work, float *y) {
    const tlrs_strip *strip = work->strip;
    const int64_t row = 2 * work->kernels->columns;
    tlrs_operand slots = work->slots;
    slots.values += row * strip->first_slot;
    work->kernels->expand(&work->stack, &slots, &work->core, work->scratch);
    for (int64_t group = 0; group < slots.groups; group++) {
        float *restrict core = row_of(work, &work->core, group, 0);
        const float *from = row_of(work, &slots, group, tlrs_vector_total(strip->stack));
        for (int32_t tile = 0; tile < strip->dense_tiles; tile++, from += row * strip->length)
            for (int64_t i = 0; i < row * strip->length; i++) core[i] += TLRS_UNIT_PEAK * from[i];
        for (int32_t k = 0; strip->has_basis && k < strip->length; k++)
            for (int64_t c = 0; c < row; c++) core[k * row + c] *= work->basis_links[k].scale;
    }
    if (strip->has_basis)
        work->kernels->expand(&work->basis, &work->core, &work->at_stations, work->scratch);
    (work->kernels->columns == 1 ? scatter_column : scatter)(work, y);
}

tlrs_strip_task tlrs_strip_task_start(const tlrs_packed *packed, const tlrs_strip *first,
                                      const tlrs_strip *last, int64_t buffer, int64_t first_slot) {
    const char *data = packed->slices[first->slice].data;
    return (tlrs_strip_task){
        buffer, first_slot, {data + first->values, data + last->values + tlrs_strip_bytes(last)}};
}

void tlrs_strip_run(const tlrs_strip_workspace *space, const tlrs_phase *doing,
                    const tlrs_strip *strip, tlrs_strip_task *task) {
    for (int64_t group = 0; doing->result && group < space->groups; group += space->pass_groups) {
        pass work = start_pass(space, doing->expanding, doing->side, strip, task, group);
        work.a = doing->a;
        work.b = doing->b;
        expand_strip(&work, doing->result);
    }
    for (int64_t group = 0; doing->input && group < space->groups; group += space->pass_groups) {
        const pass work = start_pass(space, doing->projecting, doing->side, strip, task, group);
        project_strip(&work, doing->input);
    }
}

/* Neighbours in a strip mostly share a cache line of the block, so every other one is enough. */
void tlrs_strip_prefetch(const tlrs_strip_workspace *space, const tlrs_phase *doing,
                         const tlrs_strip *strip) {
    const tlrs_packed *packed = space->packed;
    const tlrs_station *stations = packed->stations + strip->first_station;
    const tlrs_link *links =
        (const tlrs_link *)packed->slices[strip->slice].data + strip->first_link;
    const int64_t plane = packed->trace_count[doing->side] * space->width,
                  line_links = 64 / sizeof *links;
    const float *block = (doing->input ? doing->input : doing->result) + 2 * plane * strip->slice;
    __builtin_prefetch(strip + 1);
    for (int64_t k = 0; doing->result && k < strip->length + line_links; k += line_links)
        __builtin_prefetch(links + k, 0, 2);
    for (int64_t i = 0; i < strip->stations; i += 2) {
        __builtin_prefetch(block + stations[i].trace * space->width, 0, 2);
        __builtin_prefetch(block + stations[i].trace * space->width + plane, 0, 2);
    }
}
