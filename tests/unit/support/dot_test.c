#include "dot_test.h"

#include "devices.h"
#include "harness.h"

static const double ROUNDING = 5e-6;

tlrs_block test_random_block(const tlrs_space *space) {
    static uint64_t seed;
    const int64_t size = tlrs_space_size(space);
    float *values = test_alloc(size, sizeof *values);
    seed += 1000;
    for (int64_t i = 0; i < size; i++)
        values[i] = (float)tlrs_random_uniform(seed + (uint64_t)space->ranks->rank, (uint64_t)i);
    return tlrs_block_in(space, test_upload(space->device, values, size, sizeof *values));
}

static double *dot(const tlrs_space *space, tlrs_block x, tlrs_block y) {
    double *sums = test_alloc(space->width, sizeof *sums);
    tlrs_block_dot(space, x, y, sums);
    return sums;
}

/* A ratio that is not a number counts as the worst. */
static double worse(double worst, double ratio) {
    return isnan(ratio) ? INFINITY : fmax(worst, ratio);
}

double test_block_misfit(const tlrs_space *space, tlrs_block x, tlrs_block wanted) {
    const tlrs_block gap = test_random_block(space);
    TLRS_SUM(space, gap, {x, .gain = 1}, {wanted, .gain = -1});
    const double *missed = dot(space, gap, gap), *energy = dot(space, wanted, wanted);
    double worst = 0;
    for (int64_t c = 0; c < space->width; c++) worst = worse(worst, sqrt(missed[c] / energy[c]));
    return worst;
}

double test_adjoint_mismatch(const tlrs_op *op) {
    const tlrs_block x = test_random_block(op->domain), back = test_random_block(op->domain),
                     z = test_random_block(op->range), y = test_random_block(op->range);
    tlrs_op_apply(op, x, y);
    tlrs_op_apply_adjoint(op, z, back);
    const double *forth = dot(op->range, y, z), *returned = dot(op->domain, x, back),
                 *of_y = dot(op->range, y, y), *of_z = dot(op->range, z, z);
    double worst = 0;
    for (int64_t c = 0; c < op->domain->width; c++)
        worst = worse(worst, fabs(forth[c] - returned[c]) / sqrt(of_y[c] * of_z[c]));
    return worst;
}

static const double *constant(const tlrs_space *space, double value) {
    double *values = test_alloc(space->width, sizeof *values);
    for (int64_t c = 0; c < space->width; c++) values[c] = value;
    return test_upload(space->device, values, space->width, sizeof *values);
}

static void check_direction(const tlrs_op *op, bool adjoint) {
    const tlrs_space *in = adjoint ? op->range : op->domain,
                     *out = adjoint ? op->domain : op->range;
    const tlrs_block x = test_random_block(in), add = test_random_block(out),
                     plain = test_random_block(out), wanted = test_random_block(out),
                     y = test_random_block(out);
    op->apply(op, (tlrs_call){.adjoint = adjoint, .gain = 1, .x = x, .y = plain});
    TLRS_SUM(out, wanted, {plain, .gain = -3}, {add, .gain = 1});
    op->apply(op, (tlrs_call){.adjoint = adjoint, .gain = -3, .x = x, .y = y, .add = add});
    ck_assert_double_lt(test_block_misfit(out, y, wanted), ROUNDING);
    if (op->update) {
        TLRS_SUM(out, y, {add, .gain = 1});
        op->update(op, adjoint, constant(in, -3), x.values, constant(in, 1), y.values,
                   (double *)constant(in, 0));
        ck_assert_double_lt(test_block_misfit(out, y, wanted), ROUNDING);
    }
    if (op->round_trip && !adjoint) {
        const tlrs_block back = test_random_block(in), fused = test_random_block(in);
        op->round_trip(op, constant(in, -3), x.values, constant(in, 1), add.values, fused.values);
        tlrs_op_apply_adjoint(op, wanted, back);
        ck_assert_double_lt(test_block_misfit(out, add, wanted), ROUNDING);
        ck_assert_double_lt(test_block_misfit(in, fused, back), ROUNDING);
    }
    if (!op->in_place) return;
    op->apply(op, (tlrs_call){.adjoint = adjoint, .gain = 1, .x = x, .y = x});
    ck_assert_double_lt(test_block_misfit(out, x, plain), ROUNDING);
}

void test_operator(const tlrs_op *op) {
    ASSERT_OK(tlrs_op_check(op, &err));
    ck_assert_double_lt(test_adjoint_mismatch(op), ROUNDING);
    ck_assert_double_lt(test_adjoint_mismatch(tlrs_op_conjugate(&pool, op)), ROUNDING);
    check_direction(op, false);
    check_direction(op, true);
    ASSERT_OK(tlrs_device_check(op->domain->device, &context.ranks, &err));
}
