/* The whole MDC, from a block in time to another, as the solvers apply it. */
#include "bench/bench.h"

typedef struct {
    tlrs_space spaces[2];
    tlrs_block blocks[2];
    tlrs_mdc mdc;
} convolution;

static void apply(void *state) {
    const convolution *work = state;
    tlrs_op_apply(&work->mdc.op, work->blocks[TLRS_RECEIVERS], work->blocks[TLRS_SOURCES]);
}

static tlrs_status make(tlrs_pool *pool, const tlrs_job *job, convolution *work, tlrs_error *err) {
    const tlrs_span samples = {0, job->loaded.kernel->survey.sampling.nfft};
    for (int side = 0; side < 2; side++) {
        tlrs_space *space = &work->spaces[side];
        *space = tlrs_time_space(&job->loaded, side, job->width, samples);
        work->blocks[side] =
            tlrs_block_in(space, tlrs_bench_random(pool, job->device, tlrs_space_size(space), err));
        if (!work->blocks[side].values) return TLRS_ENOMEM;
    }
    const tlrs_mdc_shape shape = {.domain = &work->spaces[TLRS_RECEIVERS],
                                  .range = &work->spaces[TLRS_SOURCES]};
    return tlrs_mdc_make(pool, &job->loaded, &shape, &work->mdc, err);
}

tlrs_status tlrs_bench_in_time(const tlrs_job *job, int64_t repeats, tlrs_timing *timing,
                               tlrs_error *err) {
    tlrs_pool scratch = {0};
    convolution work;
    tlrs_status status = tlrs_job_agree(job, make(&scratch, job, &work, err), err);
    if (status == TLRS_OK) status = tlrs_bench_time(job, repeats, apply, &work, timing, err);
    return tlrs_pool_finish(&scratch, status);
}
