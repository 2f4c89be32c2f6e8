#include "problems/mdd/reduced.h"

enum { DRY_RUN_SAMPLES = 8, NUMBERS = 4, SPARE_FLOATS = 2 * TLRS_LARGEST_TILE };

static tlrs_status measure(const tlrs_kernel *kernel, int64_t index, double *numbers,
                           tlrs_error *err) {
    tlrs_pool scratch = {0};
    tlrs_matrix matrix;
    const tlrs_status status = tlrs_kernel_outline(&scratch, kernel, index, &matrix, err);
    for (int side = 0; status == TLRS_OK && side < 2; side++) {
        const tlrs_extent extent =
            tlrs_orthonormal_extent(&matrix, tlrs_kernel_slice_is_real(kernel, index));
        numbers[side] = (double)extent.size[side];
        numbers[2 + side] = (double)extent.basis_values[side];
    }
    return tlrs_pool_finish(&scratch, status);
}

tlrs_status tlrs_extents_find(tlrs_pool *pool, const tlrs_context *context,
                              const tlrs_kernel *kernel, tlrs_extents *extents, tlrs_error *err) {
    const tlrs_ranks *ranks = &context->ranks;
    const int64_t count = kernel->survey.bin_count,
                  step = context->estimate ? tlrs_ceil_div(count, DRY_RUN_SAMPLES) : 1;
    *extents = (tlrs_extents){.each = tlrs_pool_alloc(pool, count, sizeof *extents->each, err)};
    double *numbers = tlrs_pool_alloc(pool, NUMBERS * count, sizeof *numbers, err);
    tlrs_status status = extents->each && numbers ? TLRS_OK : TLRS_ENOMEM;
    for (int64_t i = count - 1 - ranks->rank; status == TLRS_OK && i >= 0; i -= step * ranks->size)
        status = measure(kernel, i, numbers + NUMBERS * i, err);
    TLRS_TRY(tlrs_agree(ranks, status, err));
    tlrs_ranks_max(ranks, numbers, NUMBERS * count);
    for (int64_t i = 0; i < count; i++)
        for (int side = 0; side < 2; side++) {
            const double *measured = numbers + NUMBERS * (i + (count - 1 - i) % step);
            tlrs_extent *own = &extents->each[i], *most = &extents->most;
            own->size[side] = (int64_t)measured[side];
            own->basis_values[side] = (int64_t)measured[2 + side];
            most->size[side] = tlrs_max(most->size[side], own->size[side]);
            most->basis_values[side] = tlrs_max(most->basis_values[side], own->basis_values[side]);
        }
    return TLRS_OK;
}

static int64_t basis_floats(tlrs_extent extent, int side) {
    return tlrs_round_up(2 * extent.basis_values[side], 64) + SPARE_FLOATS;
}

int64_t tlrs_reduced_floats(tlrs_extent extent) {
    return basis_floats(extent, 0) + basis_floats(extent, 1) +
           tlrs_dense_floats(extent.size[0], extent.size[1]);
}

tlrs_status tlrs_reduced_make(tlrs_pool *pool, const tlrs_algebra *algebra,
                              const tlrs_survey *survey, tlrs_extent extent, tlrs_reduced *slice,
                              tlrs_error *err) {
    const int64_t stations[2] = {survey->sources.count, survey->receivers.count};
    *slice = (tlrs_reduced){.algebra = algebra};
    for (int side = 0; side < 2; side++) {
        TLRS_ALLOC(pool, slice->length[side], stations[side], err);
        TLRS_DEVICE_ALLOC(pool, algebra->device, slice->trace[side], stations[side], err);
    }
    TLRS_DEVICE_ALLOC(pool, algebra->device, slice->values, tlrs_reduced_floats(extent), err);
    return TLRS_OK;
}

tlrs_orthonormal_form tlrs_reduced_layout(tlrs_extent extent, float *values) {
    float *second = values + basis_floats(extent, 0), *third = second + basis_floats(extent, 1);
    return (tlrs_orthonormal_form){.bases = {(tlrs_c32 *)values, (tlrs_c32 *)second},
                                   .core = (tlrs_c32 *)third};
}

static tlrs_status list_traces(tlrs_pool *scratch, const tlrs_reduced *slice, tlrs_side side,
                               const int64_t *renumber, tlrs_error *err) {
    const tlrs_tiling *tiling = &slice->tiling[side];
    int64_t *trace;
    TLRS_ALLOC(scratch, trace, tiling->station_count, err);
    for (int64_t i = 0; i < tiling->station_count; i++)
        trace[i] = renumber ? renumber[tiling->station[i]] : tiling->station[i];
    tlrs_device_transfer(slice->algebra->device, slice->trace[side], trace,
                         tiling->station_count * (int64_t)sizeof *trace);
    return TLRS_OK;
}

tlrs_status tlrs_reduced_adopt(tlrs_reduced *slice, const tlrs_matrix *matrix, bool real,
                               const int64_t *source_trace, tlrs_error *err) {
    const tlrs_extent extent = tlrs_orthonormal_extent(matrix, real);
    const tlrs_orthonormal_form form = tlrs_reduced_layout(extent, slice->values);
    const bool same_order = slice->tiling == matrix->tiling;
    slice->tiling = matrix->tiling;
    slice->core = tlrs_dense_at((float *)form.core, extent.size[0], extent.size[1]);
    for (int side = 0; side < 2; side++) {
        tlrs_pool scratch = {0};
        slice->bases[side] = (float *)form.bases[side];
        for (int64_t i = 0; i < matrix->tiling[side].tile_count; i++)
            slice->length[side][i] = tlrs_orthonormal_length(matrix, real, side, i);
        if (!same_order)
            TLRS_TRY(tlrs_pool_finish(
                &scratch, list_traces(&scratch, slice, side,
                                      side == TLRS_SOURCES ? source_trace : NULL, err)));
    }
    return TLRS_OK;
}

typedef enum { PROJECT, EXPAND, WIDEN } direction;

/* The result is cleared first, for the padding and for strips that have no basis vector. */
static void through_bases(const tlrs_reduced *slice, tlrs_side side, direction way, tlrs_dense core,
                          tlrs_dense sorted) {
    const tlrs_algebra *algebra = slice->algebra;
    const tlrs_tiling *tiling = &slice->tiling[side];
    const tlrs_dense result = way == PROJECT ? core : sorted;
    algebra->device->ops->zero(algebra->device, result.at,
                               2 * result.rows * result.columns * (int64_t)sizeof(float));
    float *values = slice->bases[side];
    for (int64_t strip = 0, first = 0; strip < tiling->tile_count; strip++) {
        const int64_t stations = tlrs_tile_size(tiling, strip), length = slice->length[side][strip];
        tlrs_dense (*const part)(tlrs_dense, int64_t, int64_t) =
            way == WIDEN ? tlrs_dense_columns : tlrs_dense_rows;
        const tlrs_dense basis = tlrs_dense_at(values, stations, length),
                         narrow = part(core, first, length),
                         wide = part(sorted, tiling->tile_start[strip], stations);
        const tlrs_dense_product products[] = {
            [PROJECT] = {.adjoint_a = true, .alpha = 1, .a = basis, .b = wide, .c = narrow},
            [EXPAND] = {.alpha = 1, .a = basis, .b = narrow, .c = wide},
            [WIDEN] = {.adjoint_b = true, .alpha = 1, .a = narrow, .b = basis, .c = wide}};
        if (length > 0) algebra->multiply(algebra, &products[way]);
        values += 2 * stations * length, first += length;
    }
}

void tlrs_reduced_project(const tlrs_reduced *slice, tlrs_side side, tlrs_view traces, float *spare,
                          tlrs_dense core) {
    const tlrs_dense sorted = tlrs_dense_at(spare, slice->tiling[side].station_count, core.columns);
    traces.row = slice->trace[side];
    slice->algebra->copy(slice->algebra, &(tlrs_dense_copy){sorted.rows, sorted.columns, 1, traces,
                                                            tlrs_view_of(sorted)});
    through_bases(slice, side, PROJECT, core, sorted);
}

void tlrs_reduced_expand(const tlrs_reduced *slice, tlrs_side side, tlrs_dense core, float *spare,
                         double factor, tlrs_view traces) {
    const tlrs_dense sorted = tlrs_dense_at(spare, slice->tiling[side].station_count, core.columns);
    traces.row = slice->trace[side];
    through_bases(slice, side, EXPAND, core, sorted);
    slice->algebra->copy(slice->algebra, &(tlrs_dense_copy){sorted.rows, sorted.columns, factor,
                                                            tlrs_view_of(sorted), traces});
}

void tlrs_reduced_widen(const tlrs_reduced *slice, tlrs_dense core, tlrs_dense wide) {
    through_bases(slice, TLRS_RECEIVERS, WIDEN, core, wide);
}
