#include "solvers/normal_equations.h"

#include "solvers/triangular.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_STEPS = 12, LEAST_FP16_COLUMNS = 4096 };
static const double WANTED = 2e-4, ACCEPTABLE = 1e-3; /* relative errors */
static const double SLOWEST_FALL = 0.5;               /* of the changes, from step to step */
static const double NEGLIGIBLE_ENERGY = 1e-28;        /* beside data of norm 1; floats underflow */

/* The doubles on the device. */
enum { ONE, MINUS_DAMP_SQUARED, CHANGE_ENERGY, ENERGY, SCALARS };

tlrs_status tlrs_refiner_make(tlrs_pool *pool, const tlrs_algebra *algebra, double damp,
                              double norm, const int64_t shape[2], int64_t width,
                              tlrs_refiner *refiner, tlrs_error *err) {
    tlrs_device *device = algebra->device;
    const double scalars[SCALARS] = {[ONE] = 1, [MINUS_DAMP_SQUARED] = -damp * damp};
    const float one[2] = {1, 0};
    *refiner = (tlrs_refiner){.algebra = algebra, .damp = damp, .norm = norm};
    TLRS_DEVICE_ALLOC(pool, device, refiner->misfit, tlrs_dense_floats(shape[0], width), err);
    TLRS_DEVICE_ALLOC(pool, device, refiner->change, tlrs_dense_floats(shape[1], width), err);
    refiner->one = tlrs_device_clone(pool, device, one, sizeof one, err);
    refiner->scalars = tlrs_device_clone(pool, device, scalars, sizeof scalars, err);
    return refiner->one && refiner->scalars ? TLRS_OK : TLRS_ENOMEM;
}

static int64_t floats_of(tlrs_dense matrix) {
    return 2 * matrix.rows * matrix.columns;
}

static int64_t bytes_of(tlrs_dense matrix) {
    return floats_of(matrix) * (int64_t)sizeof(float);
}

double tlrs_dense_energy(const tlrs_refiner *refiner, tlrs_dense matrix) {
    tlrs_device *device = refiner->algebra->device;
    double energy = 0;
    tlrs_device_dot(device, floats_of(matrix), 1, matrix.at, matrix.at, refiner->scalars + ENERGY);
    tlrs_device_transfer(device, &energy, refiner->scalars + ENERGY, sizeof energy);
    return energy;
}

static void factor_in(const tlrs_refiner *refiner, tlrs_normal_equations *equations,
                      tlrs_arithmetic arithmetic) {
    const tlrs_algebra *algebra = refiner->algebra;
    const tlrs_dense g = equations->factor;
    const tlrs_dense_copy damping = {
        .rows = g.rows,
        .columns = 1,
        .factor = refiner->damp * refiner->damp,
        .from = {.at = refiner->one, .imaginary_step = 1},
        .to = {.at = g.at, .row_step = 2 * (g.pitch + 1), .imaginary_step = 1}};
    equations->arithmetic = arithmetic;
    algebra->device->ops->zero(algebra->device, g.at, bytes_of(g));
    algebra->copy(algebra, &damping);
    tlrs_herk(algebra, arithmetic, 1, equations->a, g);
    tlrs_cholesky(algebra, arithmetic, g);
}

bool tlrs_fp16_pays(int64_t columns) {
    const char *least = getenv("TLRS_FP16_COLUMNS");
    return columns >= (least ? strtoll(least, NULL, 10) : LEAST_FP16_COLUMNS);
}

void tlrs_normal_equations_factor(const tlrs_refiner *refiner, tlrs_normal_equations *equations) {
    const bool pays = refiner->algebra->has_fp16 && tlrs_fp16_pays(equations->a.columns);
    factor_in(refiner, equations, pays ? TLRS_PLAIN_FP16 : TLRS_SINGLE);
}

/* The answer is only as good as the products with a, so those split each value into two fp16. */
static void apply(const tlrs_refiner *refiner, const tlrs_normal_equations *equations, bool adjoint,
                  tlrs_dense from, tlrs_dense to) {
    const tlrs_dense_product product = {
        .arithmetic = equations->arithmetic == TLRS_SINGLE ? TLRS_SINGLE : TLRS_SPLIT_FP16,
        .adjoint_a = adjoint,
        .alpha = adjoint ? 1 : -1,
        .beta = adjoint ? 0 : 1,
        .a = equations->a,
        .b = from,
        .c = to};
    refiner->algebra->multiply(refiner->algebra, &product);
}

static tlrs_dense misfit_of(const tlrs_refiner *refiner, const tlrs_normal_equations *equations,
                            tlrs_dense b, tlrs_dense x) {
    const tlrs_dense misfit = tlrs_dense_at(refiner->misfit, b.rows, b.columns);
    tlrs_device_copy(refiner->algebra->device, misfit.at, b.at, bytes_of(b));
    apply(refiner, equations, false, x, misfit);
    return misfit;
}

double tlrs_normal_equations_misfit(const tlrs_refiner *refiner,
                                    const tlrs_normal_equations *equations, tlrs_dense b,
                                    tlrs_dense x) {
    return tlrs_dense_energy(refiner, misfit_of(refiner, equations, b, x));
}

/* Adds the answer for this misfit to x, and gives its share of the result. */
static double improve(const tlrs_refiner *refiner, const tlrs_normal_equations *equations,
                      tlrs_dense misfit, tlrs_dense x) {
    tlrs_device *device = refiner->algebra->device;
    const tlrs_dense change = tlrs_dense_at(refiner->change, x.rows, x.columns);
    double *scalars = refiner->scalars, energies[2] = {0};
    apply(refiner, equations, true, misfit, change);
    tlrs_device_combine(device, floats_of(x), 1, scalars + MINUS_DAMP_SQUARED, x.at, scalars + ONE,
                        change.at, NULL);
    tlrs_trsm(refiner->algebra, equations->arithmetic, true, equations->factor, change);
    tlrs_trsm(refiner->algebra, equations->arithmetic, false, equations->factor, change);
    tlrs_device_dot(device, floats_of(x), 1, change.at, change.at, scalars + CHANGE_ENERGY);
    tlrs_device_combine(device, floats_of(x), 1, scalars + ONE, change.at, scalars + ONE, x.at,
                        scalars + ENERGY);
    tlrs_device_transfer(device, energies, scalars + CHANGE_ENERGY, sizeof energies);
    return sqrt(energies[0] / (energies[1] + NEGLIGIBLE_ENERGY));
}

static bool refine(const tlrs_refiner *refiner, const tlrs_normal_equations *equations,
                   tlrs_dense b, tlrs_dense x) {
    const bool single = equations->arithmetic == TLRS_SINGLE;
    const double condition = pow(refiner->norm / refiner->damp, 2);
    refiner->algebra->device->ops->zero(refiner->algebra->device, x.at, bytes_of(x));
    double change = improve(refiner, equations, b, x);
    if (isnan(change)) return false;
    if (change == 0 || (single && condition * FLT_EPSILON <= WANTED)) return true;
    for (int step = 1; step < MOST_STEPS; step++) {
        const double before = change;
        change = improve(refiner, equations, misfit_of(refiner, equations, b, x), x);
        const double fall = change / before;
        if (change <= WANTED) return true;
        if (!(fall <= SLOWEST_FALL)) return single && change <= ACCEPTABLE;
        if (step > 1 && 3 * fall * change <= WANTED) return true; /* later falls are slower */
    }
    return false;
}

bool tlrs_normal_equations_solve(tlrs_refiner *refiner, tlrs_normal_equations *equations,
                                 tlrs_dense b, tlrs_dense x) {
    if (refine(refiner, equations, b, x)) return true;
    if (equations->arithmetic == TLRS_SINGLE) return false;
    refiner->fallbacks++;
    factor_in(refiner, equations, TLRS_SINGLE);
    return refine(refiner, equations, b, x);
}
