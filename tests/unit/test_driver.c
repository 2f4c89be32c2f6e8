/* The driver, between arrays and with no kernel file, on the chosen device and any number of ranks.
 */
#include "backend/idle_tasks.h"
#include "run/gather_source.h"
#include "support/devices.h"
#include "support/harness.h"
#include "support/kernels.h"
#include "support/layouts.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With three ranks in a group, one has no trace. */
enum { SAMPLES = 5, TRACES = 2, GATHER = TRACES * SAMPLES, GATHERS = 75, STEPS = 3 };

static tlrs_task_state count_step(void *steps) {
    return ++*(int *)steps < 3 ? TLRS_TASK_ADVANCED : TLRS_TASK_DONE;
}

START_TEST(a_wait_does_idle_tasks_until_their_pool_is_released) {
    tlrs_device *device = test_device();
    const int64_t bytes = tlrs_has_own_memory(device) ? 1 << 29 : 1;
    void *block = device->ops->allocate(device, &pool, bytes, false, &err);
    int steps[2] = {0};
    tlrs_pool own = {0};
    ASSERT_OK(
        tlrs_idle_task_add(&own, device, (tlrs_idle_task){count_step, &steps[0], true}, &err));
    ASSERT_OK(
        tlrs_idle_task_add(&pool, device, (tlrs_idle_task){count_step, &steps[1], true}, &err));
    tlrs_pool_release(&own);
    for (int i = 0; i < 200; i++) device->ops->zero(device, block, bytes);
    device->ops->wait(device);
    ck_assert(steps[0] == 0 && steps[1] > 0);
    tlrs_pool_release(&pool);
}

/* A problem that writes `factor` times each gather, and a history that tells its number. */
typedef struct {
    tlrs_gather_source input;
    tlrs_gather_loader loader;
    double factor;
    int64_t column_bytes; /* of workspace that it does not use */
} copy;

static tlrs_status make(tlrs_pool *own, void *state, tlrs_job *job, tlrs_error *why) {
    copy *work = state;
    char *unused;
    TLRS_DEVICE_ALLOC(own, job->device, unused, work->column_bytes * job->width, why);
    return tlrs_gather_loader_make(own, job, &work->input, job->width, NULL, &work->loader, why);
}

static tlrs_status solve_batch(void *state, tlrs_job *job, tlrs_error *why) {
    copy *work = state;
    float history[GATHERS * STEPS];
    TLRS_TRY(tlrs_gather_loader_next(&work->loader, job, why));
    for (int64_t c = 0; c < job->width; c++)
        work->loader.scales[c] *= job->round > 0 ? work->factor : 2;
    for (int64_t i = 0; i < job->width * STEPS; i++)
        history[i] = (float)(tlrs_job_batch(job).first * STEPS + i);
    TLRS_TRY(tlrs_job_write(job, 0, work->loader.block, work->loader.scales, why));
    return tlrs_job_write_rows(job, 1, (tlrs_span){0, STEPS}, history, why);
}

static tlrs_status run_copy(copy work, const float *values, tlrs_job_options options,
                            tlrs_destination to, tlrs_job_summary *summary) {
    const tlrs_kernel *kernel = test_kernel(TRACES, TRACES);
    const tlrs_gather_axes axes = {layout_grid(GATHERS, 1, 1, 1), kernel->survey.receivers, 0.004,
                                   0, SAMPLES};
    const tlrs_field fields[] = {
        {.name = "data", .description = "copies"}, TLRS_RESIDUAL_FIELD(STEPS), {0}};
    const tlrs_problem problem = {.steps = {.make = make, .solve_batch = solve_batch},
                                  .state = &work,
                                  .kernel = kernel,
                                  .total = GATHERS,
                                  .unit = "gathers",
                                  .output = {.gathers = &axes, .fields = fields}};
    ASSERT_OK(tlrs_gather_source_open(&pool, (tlrs_gathers){.axes = &axes, .values = values},
                                      kernel, TLRS_RECEIVERS, &work.input, &err));
    return tlrs_job_run(&context, &options, &problem, to, summary, &err);
}

/* The batch is below or above that of an entry of the queue, with or without overlap and groups. */
START_TEST(every_value_reaches_its_place) {
    const float *values = test_random_floats((int64_t)GATHERS * GATHER);
    float data[GATHERS * GATHER], history[GATHERS * STEPS];
    tlrs_job_summary summary;
    setenv("TLRS_OVERLAP", _i & 1 ? "1" : "0", 1);
    ASSERT_OK(
        run_copy((copy){.factor = 2}, values,
                 test_job_options(_i & 2 ? 20 : 7, _i & 4 ? tlrs_min(2, context.ranks.size) : 1),
                 (tlrs_destination){.arrays = (float *[]){data, history}}, &summary));
    if (context.ranks.rank > 0) return;
    if (!test_wants_gpu()) ck_assert_int_eq(summary.overlapped_steps > 0, _i & 1);
    for (int i = 0; i < GATHERS * GATHER; i++) ck_assert_float_eq(data[i], 2 * values[i]);
    for (int i = 0; i < GATHERS * STEPS; i++) ck_assert_float_eq(history[i], (float)i);
}

/* The first fault is in a gather that is read ahead, and the second in a write. */
START_TEST(a_failure_reaches_every_rank_and_leaves_no_message_behind) {
    const char *path = tlrs_pool_format(&pool, &err, "driver-%d.h5", (int)getpid());
    float *values = test_random_floats((int64_t)GATHERS * GATHER), stray[64];
    tlrs_job_summary summary;
    if (_i == 0) values[41L * GATHER] = NAN;
    setenv("TLRS_OVERLAP", "1", 1);
    ck_assert_int_eq(run_copy((copy){.factor = _i ? 1e40 : 2}, values, test_job_options(7, 1),
                              (tlrs_destination){.path = path}, &summary),
                     _i ? TLRS_ENUMERIC : TLRS_EDATA);
    ck_assert_ptr_nonnull(
        strstr(err.text, _i ? "would hold NaN or Inf" : "NaN or Inf in gather 41"));
    ck_assert_int_ne(access(path, F_OK), 0);
    if (context.ranks.size > 1)
        ck_assert(!tlrs_ranks_collect(&context.ranks, TLRS_ANY_RANK, stray, sizeof stray));
}

START_TEST(the_batch_is_the_widest_whose_set_up_fits) {
    const int64_t column = 1 << 24;
    tlrs_job_summary summary;
    context.memory_limit = (test_wants_gpu() ? 0 : tlrs_resident_memory()) + 13 * column / 2;
    const tlrs_status status = run_copy((copy){.factor = 2, .column_bytes = (_i ? 8 : 1) * column},
                                        test_random_floats((int64_t)GATHERS * GATHER),
                                        test_job_options(0, 1), (tlrs_destination){0}, &summary);
    context.memory_limit = 0;
    ck_assert_int_eq(status, _i ? TLRS_ENOMEM : TLRS_OK);
    if (_i)
        ck_assert_ptr_nonnull(strstr(err.text, "a batch of one needs"));
    else
        ck_assert_int_eq(summary.batch, 5);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("driver");
    TCase *tests = test_case(suite, "driver");
    tcase_add_test(tests, a_wait_does_idle_tasks_until_their_pool_is_released);
    tcase_add_loop_test(tests, every_value_reaches_its_place, 0, 8);
    tcase_add_loop_test(tests, a_failure_reaches_every_rank_and_leaves_no_message_behind, 0, 2);
    tcase_add_loop_test(tests, the_batch_is_the_widest_whose_set_up_fits, 0, 2);
    return suite;
}
