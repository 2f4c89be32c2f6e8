#include "problems/mdd/between_bases.h"

static float *last_row(const tlrs_between_bases *reduced, float *values) {
    return values + reduced->product->phases.rows[TLRS_SOURCES] * reduced->product->width;
}

static void apply_cores(const tlrs_op *op, tlrs_call call) {
    const tlrs_between_bases *reduced = (const tlrs_between_bases *)op;
    const tlrs_product *product = reduced->product;
    tlrs_device *device = reduced->data->device;
    const tlrs_product_mode mode = {call.adjoint, call.conjugate ? product->width : 0};
    product->phases.multiply_cores(product, mode, call.x.values, call.y.values);
    if (!call.adjoint)
        device->ops->zero(device, last_row(reduced, call.y.values),
                          product->width * (int64_t)sizeof(float));
    tlrs_op_complete(op, call);
}

void tlrs_between_bases_make(const tlrs_product *product, const tlrs_space *data,
                             tlrs_between_bases *reduced) {
    tlrs_space *spaces = reduced->spaces;
    *reduced = (tlrs_between_bases){
        .cores = {&spaces[TLRS_RECEIVERS], &spaces[TLRS_SOURCES], .apply = apply_cores},
        .product = product,
        .data = data};
    for (int side = 0; side < 2; side++)
        spaces[side] = (tlrs_space){data->device,
                                    data->ranks,
                                    .traces = product->phases.rows[side] + (side == TLRS_SOURCES),
                                    .width = data->width,
                                    .samples = {0, 1},
                                    .most_samples = 1};
}

/* The rest is formed, since the difference of two energies would lose a small one. */
void tlrs_between_bases_load(const tlrs_between_bases *reduced, tlrs_block up, tlrs_block spare,
                             float *rhs) {
    const tlrs_product *product = reduced->product;
    tlrs_device *device = reduced->data->device;
    const int64_t width = product->width;
    double energy[TLRS_WIDEST_BLOCK];
    float norm[TLRS_WIDEST_BLOCK];
    product->phases.project(product, TLRS_ADJOINT, up.values, rhs);
    product->phases.expand(product, TLRS_FORWARD, rhs, spare.values);
    TLRS_SUM(reduced->data, spare, {up, .gain = 1}, {spare, .gain = -1});
    tlrs_device_dot(device, tlrs_space_rows(reduced->data), width, spare.values, spare.values,
                    device->scalars);
    tlrs_device_transfer(device, energy, device->scalars, width * (int64_t)sizeof *energy);
    for (int64_t c = 0; c < width; c++) norm[c] = (float)sqrt(energy[c]);
    tlrs_device_transfer(device, last_row(reduced, rhs), norm, width * (int64_t)sizeof *norm);
}
