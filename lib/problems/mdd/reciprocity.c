/* With the slice Y M Z^H, G = M^H M and the damping d, the symmetric X satisfies
 *
 *     K^H (K X - up) + d^2 X + the transpose of both = 0.
 *
 * Let Z T be the answer without reciprocity for a damping of sqrt(2) d, and P = Z^H T^T. Then
 * X = Z T + (Z T)^T + Z S Z^T, where (G + d^2) S + S (G + d^2)^T = -(G P + (G P)^T). The one
 * equation that ties the virtual sources together is therefore only as large as G. */
#include "problems/mdd/reciprocity.h"

#include <float.h>

enum { MOST_STEPS = 12 };
static const double WANTED = 2e-4, ACCEPTABLE = 1e-3; /* relative errors */
static const double SLOWEST_FALL = 0.5;               /* of the changes, from step to step */
static const double NORM_MARGIN = 1.02;               /* Sigma is estimated from below. */

tlrs_status tlrs_reciprocity_make(tlrs_pool *pool, tlrs_direct_solver *direct,
                                  tlrs_reciprocity *reciprocity, tlrs_error *err) {
    tlrs_device *device = direct->job->device;
    const int64_t order = direct->extents.most.size[TLRS_RECEIVERS],
                  receivers = direct->down->survey.receivers.count,
                  floats = tlrs_dense_floats(order, order);
    *reciprocity = (tlrs_reciprocity){.direct = direct};
    TLRS_DEVICE_ALLOC(pool, device, reciprocity->difference, floats, err);
    TLRS_DEVICE_ALLOC(pool, device, reciprocity->rhs, floats, err);
    TLRS_DEVICE_ALLOC(pool, device, reciprocity->change, floats, err);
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

/* S, and E = P + S. Z^H X is T + E Z^T. */
typedef struct {
    const tlrs_direct_solver *direct;
    tlrs_arithmetic arithmetic;
    tlrs_dense core, correction, difference, rhs, change;
} unknowns;

/* Gives M times some columns of E, in the solver's `data`. */
static tlrs_dense image_of(const unknowns *of, int64_t first) {
    const tlrs_direct_solver *direct = of->direct;
    const int64_t count = piece_at(direct, first, of->core.columns);
    const tlrs_dense_product product = {of->arithmetic, .alpha = 1, .a = of->core,
                                        .b = tlrs_dense_columns(of->difference, first, count),
                                        .c = tlrs_dense_at(direct->data, of->core.rows, count)};
    direct->algebra.multiply(&direct->algebra, &product);
    return product.c;
}

/* Solves for what S still lacks, and gives the energy of that. The residual is formed with M and
 * not with G, so that it is more accurate than the solve. */
static double improve(const tlrs_reciprocity *reciprocity, const unknowns *of, double damp,
                      double norm) {
    const tlrs_algebra *algebra = &of->direct->algebra;
    for (int64_t first = 0; first < of->core.columns; first += of->direct->width) {
        const tlrs_dense image = image_of(of, first);
        algebra->multiply(algebra, &(tlrs_dense_product){
                                       of->arithmetic, .adjoint_a = true, .alpha = 1, .a = of->core,
                                       .b = image,
                                       .c = tlrs_dense_columns(of->change, first, image.columns)});
    }
    tlrs_dense_combine(algebra, damp * damp, of->correction, 1, of->change);
    tlrs_dense_symmetrise(algebra, -1, of->change, of->rhs);
    tlrs_lyapunov_solve(&reciprocity->lyapunov, of->arithmetic, of->core, damp, norm, of->rhs,
                        of->change);
    tlrs_dense_symmetrise(algebra, 0.5, of->change, of->rhs);
    tlrs_dense_combine(algebra, 1, of->rhs, 1, of->correction);
    tlrs_dense_combine(algebra, 1, of->rhs, 1, of->difference);
    return tlrs_dense_energy(&of->direct->refiner, of->rhs);
}

/* Changes are relative to T, whose energy is given. False if the damping is too small. */
static bool find_correction(const tlrs_reciprocity *reciprocity, const unknowns *of,
                            double energy) {
    const tlrs_refiner *refiner = &of->direct->refiner;
    const double damp = refiner->damp / M_SQRT2,
                 norm =
                     fmin(NORM_MARGIN * refiner->norm, sqrt(tlrs_dense_energy(refiner, of->core)));
    double change = sqrt(tlrs_ratio(improve(reciprocity, of, damp, norm), energy));
    if (change <= WANTED || pow(norm / damp, 2) * FLT_EPSILON <= WANTED) return !isnan(change);
    for (int step = 1; step < MOST_STEPS; step++) {
        const double before = change;
        change = sqrt(tlrs_ratio(improve(reciprocity, of, damp, norm), energy));
        if (change * change / before <= WANTED / 3) return true; /* Later falls are slower. */
        if (!(change <= SLOWEST_FALL * before)) return change <= ACCEPTABLE;
    }
    return false;
}

/* The gradient at T is known, so the misfit's energy grows by |M E|^2 - 4 d^2 Re <P^T, E>. */
static double added_misfit(const unknowns *of) {
    const tlrs_direct_solver *direct = of->direct;
    tlrs_device *device = direct->job->device;
    const int64_t order = of->core.columns;
    double overlap = 0, energy = 0;
    tlrs_dense_transpose(&direct->algebra, of->difference, of->rhs);
    tlrs_dense_combine(&direct->algebra, -1, of->correction, 1, of->rhs);
    tlrs_device_dot(device, 2 * order * order, 1, of->rhs.at, of->difference.at, device->scalars);
    tlrs_device_transfer(device, &overlap, device->scalars, sizeof overlap);
    for (int64_t first = 0; first < order; first += direct->width)
        energy += tlrs_dense_energy(&direct->refiner, image_of(of, first));
    return energy - 2 * pow(direct->refiner.damp, 2) * overlap;
}

tlrs_status tlrs_reciprocity_impose(tlrs_reciprocity *reciprocity, tlrs_factored *factored,
                                    float *spare, double *misfit, tlrs_error *err) {
    const tlrs_direct_solver *direct = reciprocity->direct;
    tlrs_device *device = direct->job->device;
    const int64_t order = factored->slice.core.columns;
    const tlrs_dense response = tlrs_factored_response(factored),
                     widened = tlrs_dense_at(spare, order, response.columns);
    const unknowns of = {direct,
                         factored->equations.arithmetic == TLRS_SINGLE ? TLRS_SINGLE
                                                                       : TLRS_SPLIT_FP16,
                         factored->slice.core,
                         tlrs_dense_at(reciprocity->correction, order, order),
                         tlrs_dense_at(reciprocity->difference, order, order),
                         tlrs_dense_at(reciprocity->rhs, order, order),
                         tlrs_dense_at(reciprocity->change, order, order)};
    reciprocity->lyapunov.factor = factored->equations.factor.at;
    device->ops->zero(device, of.correction.at, order * order * (int64_t)sizeof(tlrs_c32));
    for (int64_t first = 0; first < order; first += direct->width) {
        const int64_t count = piece_at(direct, first, order);
        tlrs_reduced_project(&factored->slice, TLRS_RECEIVERS,
                             tlrs_transposed_view(tlrs_dense_rows(response, first, count)),
                             direct->spare, tlrs_dense_columns(of.difference, first, count));
    }
    const bool solved =
        find_correction(reciprocity, &of, tlrs_dense_energy(&direct->refiner, response));
    for (int64_t first = 0; first < order; first += direct->width) {
        const int64_t count = piece_at(direct, first, order);
        tlrs_reduced_expand(&factored->slice, TLRS_RECEIVERS,
                            tlrs_dense_columns(of.correction, first, count), direct->spare, 1,
                            tlrs_transposed_view(tlrs_dense_rows(widened, first, count)));
    }
    tlrs_dense_combine(&direct->algebra, 0.5, widened, 1, response);
    *misfit += added_misfit(&of);
    return tlrs_direct_check(direct, factored, solved, err);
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
