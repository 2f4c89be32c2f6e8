/* With the slice Y M Z^H, G = M^H M and the damping d, the symmetric X satisfies
 *
 *     K^H (K X - up) + d^2 X + the transpose of both = 0.
 *
 * Let Z T be the answer without reciprocity for a damping of sqrt(2) d, and P = Z^H T^T. Then
 * X = Z T + (Z T)^T + Z S Z^T, where (G + d^2) S + S (G + d^2)^T = -(G P + (G P)^T). The one
 * equation that ties the virtual sources together is therefore only as large as G. */
#include "problems/mdd/reciprocity.h"

static const double NORM_MARGIN = 1.02; /* Sigma is estimated from below. */

tlrs_status tlrs_reciprocity_make(tlrs_pool *pool, tlrs_direct_solver *direct,
                                  tlrs_reciprocity *reciprocity, tlrs_error *err) {
    tlrs_device *device = direct->job->device;
    const int64_t order = direct->extents.most.size[TLRS_RECEIVERS],
                  receivers = direct->down->survey.receivers.count,
                  floats = tlrs_dense_floats(order, order);
    *reciprocity = (tlrs_reciprocity){.direct = direct};
    TLRS_DEVICE_ALLOC(pool, device, reciprocity->projected, floats, err);
    TLRS_DEVICE_ALLOC(pool, device, reciprocity->rhs, floats, err);
    TLRS_DEVICE_ALLOC(pool, device, reciprocity->correction, floats, err);
    TLRS_DEVICE_ALLOC(pool, device, reciprocity->mirrored,
                      tlrs_dense_floats(receivers, direct->width), err);
    TLRS_ALLOC(pool, reciprocity->place, receivers, err);
    TLRS_ALLOC(pool, reciprocity->lists, 3 * direct->width, err);
    TLRS_DEVICE_ALLOC(pool, device, reciprocity->lists_there, 3 * direct->width, err);
    return tlrs_lyapunov_make(pool, &direct->algebra, order, &reciprocity->lyapunov, err);
}

static int64_t piece_at(const tlrs_direct_solver *direct, int64_t first, int64_t all) {
    return tlrs_min(direct->width, all - first);
}

/* Gives M times some columns, in the solver's `data`. */
static tlrs_dense apply_core(const tlrs_direct_solver *direct, tlrs_arithmetic arithmetic,
                             tlrs_dense core, tlrs_dense columns) {
    const tlrs_dense image = tlrs_dense_at(direct->data, core.rows, columns.columns);
    direct->algebra.multiply(
        &direct->algebra,
        &(tlrs_dense_product){arithmetic, .alpha = 1, .a = core, .b = columns, .c = image});
    return image;
}

static void form_rhs(const tlrs_reciprocity *reciprocity, const tlrs_factored *factored,
                     tlrs_arithmetic arithmetic, tlrs_dense projected, tlrs_dense rhs) {
    const tlrs_direct_solver *direct = reciprocity->direct;
    const tlrs_algebra *algebra = &direct->algebra;
    const tlrs_dense core = factored->slice.core,
                     half = tlrs_dense_at(reciprocity->correction, rhs.rows, rhs.rows);
    for (int64_t first = 0; first < rhs.rows; first += direct->width) {
        const int64_t count = piece_at(direct, first, rhs.rows);
        const tlrs_dense piece = tlrs_dense_columns(projected, first, count);
        tlrs_reduced_project(
            &factored->slice, TLRS_RECEIVERS,
            tlrs_transposed_view(tlrs_dense_rows(tlrs_factored_response(factored), first, count)),
            direct->spare, piece);
        algebra->multiply(
            algebra, &(tlrs_dense_product){arithmetic, .adjoint_a = true, .alpha = -1, .a = core,
                                           .b = apply_core(direct, arithmetic, core, piece),
                                           .c = tlrs_dense_columns(half, first, count)});
    }
    tlrs_dense_transpose(algebra, half, rhs);
    tlrs_dense_combine(algebra, 1, half, 1, rhs);
}

/* Z^H X is T + E Z^T, with E = P + S. The gradient at T is known, so the misfit's energy grows by
 * |M E|^2 - 4 d^2 Re <P^T, E>. The last argument is workspace, and P is lost. */
static double added_misfit(const tlrs_direct_solver *direct, tlrs_arithmetic arithmetic,
                           tlrs_dense core, tlrs_dense projected, tlrs_dense correction,
                           tlrs_dense transposed) {
    tlrs_device *device = direct->job->device;
    const int64_t order = core.columns;
    double overlap = 0, energy = 0;
    tlrs_dense_transpose(&direct->algebra, projected, transposed);
    tlrs_dense_combine(&direct->algebra, 1, correction, 1, projected);
    tlrs_device_dot(device, 2 * order * order, 1, transposed.at, projected.at, device->scalars);
    tlrs_device_transfer(device, &overlap, device->scalars, sizeof overlap);
    for (int64_t first = 0; first < order; first += direct->width)
        energy += tlrs_dense_energy(
            &direct->refiner,
            apply_core(direct, arithmetic, core,
                       tlrs_dense_columns(projected, first, piece_at(direct, first, order))));
    return energy - 2 * pow(direct->refiner.damp, 2) * overlap;
}

tlrs_status tlrs_reciprocity_impose(tlrs_reciprocity *reciprocity, tlrs_factored *factored,
                                    float *spare, double *misfit, tlrs_error *err) {
    const tlrs_direct_solver *direct = reciprocity->direct;
    const tlrs_arithmetic arithmetic =
        factored->equations.arithmetic == TLRS_SINGLE ? TLRS_SINGLE : TLRS_SPLIT_FP16;
    const tlrs_dense core = factored->slice.core, response = tlrs_factored_response(factored);
    const int64_t order = core.columns;
    const tlrs_dense projected = tlrs_dense_at(reciprocity->projected, order, order),
                     rhs = tlrs_dense_at(reciprocity->rhs, order, order),
                     correction = tlrs_dense_at(reciprocity->correction, order, order),
                     widened = tlrs_dense_at(spare, order, response.columns);
    const double norm =
        fmin(NORM_MARGIN * direct->refiner.norm, sqrt(tlrs_dense_energy(&direct->refiner, core)));
    form_rhs(reciprocity, factored, arithmetic, projected, rhs);
    reciprocity->lyapunov.factor = factored->equations.factor.at;
    tlrs_lyapunov_solve(&reciprocity->lyapunov, arithmetic, core, direct->refiner.damp / M_SQRT2,
                        norm, rhs, correction);
    for (int64_t first = 0; first < order; first += direct->width) {
        const int64_t count = piece_at(direct, first, order);
        tlrs_reduced_expand(&factored->slice, TLRS_RECEIVERS,
                            tlrs_dense_columns(correction, first, count), direct->spare, 1,
                            tlrs_transposed_view(tlrs_dense_rows(widened, first, count)));
    }
    tlrs_dense_combine(&direct->algebra, 0.5, widened, 1, response);
    const double added = added_misfit(direct, arithmetic, core, projected, correction, rhs);
    *misfit += added;
    return tlrs_direct_check(direct, factored, isfinite(added), err);
}

/* For each listed receiver, strip by strip: its row in the strip's block, and its place in the
 * list. The third list is that of the receivers themselves. */
static void list_by_strip(const tlrs_reciprocity *reciprocity, const tlrs_tiling *tiling,
                          const int64_t *receivers, int64_t count) {
    int64_t *rows = reciprocity->lists, *places = rows + count, done = 0;
    for (int64_t i = 0; i < tiling->station_count; i++) reciprocity->place[tiling->station[i]] = i;
    for (int64_t strip = 0; strip < tiling->tile_count; strip++)
        for (int64_t i = 0; i < count; i++) {
            const int64_t row = reciprocity->place[receivers[i]] - tiling->tile_start[strip];
            if (row >= 0 && row < tlrs_tile_size(tiling, strip))
                rows[done] = row, places[done++] = i;
        }
    for (int64_t i = 0; i < count; i++) places[count + i] = receivers[i];
    tlrs_device_transfer(reciprocity->direct->job->device, reciprocity->lists_there, rows,
                         3 * count * (int64_t)sizeof *rows);
}

/* A row of Z is zero outside its strip, so it meets only a few rows of W. */
static void expand_rows(const tlrs_reciprocity *reciprocity, const tlrs_factored *factored,
                        const int64_t *receivers, tlrs_dense rows) {
    const tlrs_algebra *algebra = &reciprocity->direct->algebra;
    const tlrs_reduced *slice = &factored->slice;
    const tlrs_tiling *tiling = &slice->tiling[TLRS_RECEIVERS];
    const int64_t *places = reciprocity->lists + rows.rows;
    float *basis = slice->bases[TLRS_RECEIVERS];
    algebra->device->ops->zero(algebra->device, rows.at,
                               2 * rows.rows * rows.columns * (int64_t)sizeof(float));
    for (int64_t strip = 0, first = 0, done = 0; strip < tiling->tile_count; strip++) {
        const int64_t stations = tlrs_tile_size(tiling, strip),
                      length = slice->length[TLRS_RECEIVERS][strip];
        int64_t count = 0;
        while (done + count < rows.rows &&
               reciprocity->place[receivers[places[done + count]]] < tiling->tile_start[strip + 1])
            count++;
        if (count > 0 && length > 0) {
            const tlrs_dense picked = tlrs_dense_at(reciprocity->direct->model, count, length);
            tlrs_dense_copy picking = {count, length, 1,
                                       tlrs_view_of(tlrs_dense_at(basis, stations, length)),
                                       tlrs_view_of(picked)};
            picking.from.row = reciprocity->lists_there + done;
            algebra->copy(algebra, &picking);
            algebra->multiply(
                algebra, &(tlrs_dense_product){
                             .alpha = 1,
                             .a = picked,
                             .b = tlrs_dense_rows(tlrs_factored_response(factored), first, length),
                             .c = tlrs_dense_rows(rows, done, count)});
        }
        basis += 2 * stations * length, first += length, done += count;
    }
}

void tlrs_reciprocity_expand(const tlrs_reciprocity *reciprocity, const tlrs_factored *factored,
                             const int64_t *receivers, tlrs_dense result) {
    const tlrs_direct_solver *direct = reciprocity->direct;
    const tlrs_algebra *algebra = &direct->algebra;
    const int64_t count = result.columns;
    const tlrs_dense response = tlrs_factored_response(factored),
                     columns = tlrs_dense_at(direct->model, response.rows, count),
                     rows = tlrs_dense_at(direct->spare, count, result.rows),
                     mirrored = tlrs_dense_at(reciprocity->mirrored, result.rows, count);
    list_by_strip(reciprocity, &factored->slice.tiling[TLRS_RECEIVERS], receivers, count);
    tlrs_dense_copy picking = {response.rows, count, 1, tlrs_view_of(response),
                               tlrs_view_of(columns)};
    picking.from.column = reciprocity->lists_there + 2 * count;
    algebra->copy(algebra, &picking);
    tlrs_reduced_expand(&factored->slice, TLRS_RECEIVERS, columns, direct->spare, 1,
                        tlrs_view_of(result));
    expand_rows(reciprocity, factored, receivers, rows);
    tlrs_dense_copy turning = {result.rows, count, 1, tlrs_transposed_view(rows),
                               tlrs_view_of(mirrored)};
    turning.to.column = reciprocity->lists_there + count;
    algebra->copy(algebra, &turning);
    tlrs_dense_combine(algebra, 1, mirrored, 1, result);
}
