/* The product of a kernel that has dense cores: bases, cores and bases again. */
#include "backend/cuda/hopper/dense_cores.cuh"

namespace {

using namespace hopper;

struct workspace {
    core_product cores;
    float *coefficients[2];
};

const workspace &workspace_of(const tlrs_product *product) {
    return *static_cast<workspace *>(product->state);
}

void apply(const tlrs_product *product, tlrs_product_mode mode, const float *x, float *y) {
    const workspace &space = workspace_of(product);
    const int in = tlrs_input_side(mode);
    clear_peaks(product, space.cores);
    project(product, mode, x, space.coefficients[in], space.cores.peaks);
    multiply_cores(product, space.cores, mode, space.coefficients[in], space.coefficients[!in]);
    expand(product, mode, space.coefficients[!in], y);
}

void project_alone(const tlrs_product *product, tlrs_product_mode mode, const float *x, float *y) {
    project(product, mode, x, y, nullptr);
}

void multiply_alone(const tlrs_product *product, tlrs_product_mode mode, const float *x, float *y) {
    find_peaks(product, workspace_of(product).cores, mode, x);
    multiply_cores(product, workspace_of(product).cores, mode, x, y);
}

} // namespace

tlrs_status tlrs_dense_product_make(tlrs_pool *pool, tlrs_product *product, tlrs_error *err) {
    const kernel &dense = kernel_of(product);
    workspace *space;
    TLRS_ALLOC(pool, space, 1, err);
    product->state = space;
    product->apply = apply;
    if (!dense.weighted)
        product->phases = {{2 * dense.coefficients[0], 2 * dense.coefficients[1]},
                           project_alone,
                           multiply_alone,
                           expand};
    for (int side = 0; side < 2; side++)
        TLRS_DEVICE_ALLOC(pool, product->packed->device, space->coefficients[side],
                          2 * dense.coefficients[side] * product->width, err);
    return core_product_make(pool, product, &space->cores, err);
}
