#include "problems/demultiple/scale_scan.h"

#include "problems/demultiple/sweep.h"

static tlrs_status measure(void *state, double scale, double *norm, tlrs_error *err) {
    tlrs_sweep *sweep = state;
    const tlrs_status status = tlrs_sweep_run(sweep, scale, err);
    const bool meaningless = status == TLRS_ENUMERIC || sweep->outcome.indefinite > 0;
    *norm = meaningless ? INFINITY : sqrt(sweep->outcome.energy);
    return status == TLRS_ENUMERIC ? TLRS_OK : status;
}

static tlrs_status prepare(tlrs_pool *pool, const tlrs_job *job, const tlrs_gather_input *input,
                           const tlrs_schedule *schedule, tlrs_sweep *sweep, tlrs_error *err) {
    const tlrs_solver_settings settings = tlrs_scan_settings(1e-3);
    int64_t *middle;
    TLRS_ALLOC(pool, middle, 1, err);
    *middle = input->axes->gathers.count / 2;
    TLRS_TRY(tlrs_sweep_make(pool, job, input, middle, schedule, &settings, sweep, err));
    sweep->silent = true;
    return tlrs_sweep_load(sweep, err);
}

tlrs_status tlrs_demultiple_scan(const tlrs_job *job, const tlrs_gather_input *input,
                                 const tlrs_schedule *schedule, tlrs_scale_scan *scan,
                                 tlrs_error *err) {
    tlrs_pool pool = {0};
    tlrs_job one_gather = *job;
    one_gather.width = one_gather.needs.total = 1;
    one_gather.group_index = one_gather.resumed = one_gather.round = 0;
    tlrs_sweep sweep;
    tlrs_status status =
        tlrs_agree(&job->group, prepare(&pool, &one_gather, input, schedule, &sweep, err), err);
    if (status == TLRS_OK)
        status = tlrs_scale_search(tlrs_sweep_reflectivity(&sweep), measure, &sweep, scan, err);
    TLRS_TRY(tlrs_pool_finish(&pool, status));
    if (scan->best > 0) return TLRS_OK;
    return TLRS_FAIL(
        err, TLRS_ENUMERIC,
        "%s: the norm of the middle gather's output has no minimum, so {scale} auto "
        "cannot tell the scale; include strong multiples within {tmax}, check R's sign "
        "and timing, or give {scale} a number",
        job->needs.kernel->name);
}
