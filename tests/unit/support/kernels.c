#include "kernels.h"

#include "compress/compress.h"
#include "devices.h"
#include "harness.h"
#include "layouts.h"
#include "reorder/ordering.h"

const tlrs_kernel *test_kernel(int64_t sources, int64_t receivers) {
    enum { BINS = 5 };
    static int64_t bins[BINS] = {0, 1, 3, 4, 8};
    const tlrs_survey survey = {{0.004, 16, 8},
                                layout_grid(sources, 10, 1, 10),
                                layout_grid(receivers, 10, 1, 10),
                                test_alloc(receivers, sizeof(double)),
                                BINS,
                                bins};
    const tlrs_compression rule = {.tolerance = 1e-6, .precision = TLRS_FP32};
    tlrs_tiling *tiling = test_alloc(2, sizeof *tiling);
    tlrs_matrix *matrices = test_alloc(BINS, sizeof *matrices);
    tlrs_kernel *kernel = test_alloc(1, sizeof *kernel);
    for (int64_t r = 0; r < receivers; r++) survey.receiver_weight[r] = 10 + 3 * test_random();
    for (int side = 0; side < 2; side++)
        ASSERT_OK(tlrs_tiling_make(&pool,
                                   side == TLRS_SOURCES ? &survey.sources : &survey.receivers,
                                   TLRS_ORDER_HILBERT, 8, &tiling[side], &err));
    for (int k = 0; k < BINS; k++)
        ASSERT_OK(tlrs_matrix_compress(&pool, tiling, &rule,
                                       (tlrs_c32 *)test_random_floats(2 * sources * receivers),
                                       &matrices[k], &err));
    ASSERT_OK(tlrs_kernel_hold(&pool, "noise", &survey, rule.tolerance, matrices, kernel, &err));
    return kernel;
}

tlrs_job_options test_job_options(int64_t batch, int64_t groups) {
    return (tlrs_job_options){test_wants_gpu() ? TLRS_DEVICE_CUDA : TLRS_DEVICE_CPU, batch, groups,
                              true, NULL};
}

static tlrs_status make_nothing(tlrs_pool *own, void *state, tlrs_job *job, tlrs_error *why) {
    (void)own, (void)state, (void)job, (void)why;
    return TLRS_OK;
}

const tlrs_loaded_kernel *test_loaded_kernel(int64_t sources, int64_t receivers) {
    const tlrs_problem problem = {.steps.make = make_nothing,
                                  .kernel = test_kernel(sources, receivers),
                                  .total = 1,
                                  .unit = "items"};
    const tlrs_job_options options = test_job_options(1, 1);
    tlrs_job_summary summary;
    tlrs_job *job = test_alloc(1, sizeof *job);
    *job = (tlrs_job){
        .context = &context, .options = &options, .problem = &problem, .summary = &summary};
    ASSERT_OK(tlrs_job_start(&pool, job, &err));
    return &job->loaded;
}
