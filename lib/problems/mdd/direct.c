#include "problems/mdd/direct.h"

#include "solvers/lyapunov.h"

tlrs_status tlrs_factored_make(tlrs_pool *pool, const tlrs_direct_solver *direct,
                               tlrs_extent extent, tlrs_factored *factored, tlrs_error *err) {
    *factored = (tlrs_factored){.index = -1};
    TLRS_DEVICE_ALLOC(pool, direct->job->device, factored->equations.factor.at,
                      tlrs_dense_floats(extent.size[1], extent.size[1]), err);
    if (direct->reciprocal)
        TLRS_DEVICE_ALLOC(pool, direct->job->device, factored->response,
                          tlrs_dense_floats(extent.size[1], direct->down->survey.receivers.count),
                          err);
    return tlrs_reduced_make(pool, &direct->algebra, &direct->down->survey, extent,
                             &factored->slice, err);
}

tlrs_status tlrs_direct_make(tlrs_pool *pool, tlrs_direct_solver *direct, const tlrs_job *job,
                             double sigma, int64_t width, tlrs_error *err) {
    tlrs_device *device = job->device;
    const tlrs_extent most = direct->extents.most;
    const tlrs_survey *survey = &direct->down->survey;
    const bool rounds = !job->options->exact && tlrs_fp16_pays(most.size[1]);
    const int64_t largest = tlrs_max(most.size[0], most.size[1]) * tlrs_max(most.size[1], width);
    /* reciprocity.c has the reason for the root. */
    const double damp = (direct->reciprocal ? M_SQRT2 : 1) * direct->damp * sigma;
    direct->job = job;
    direct->width = width;
    TLRS_TRY(tlrs_algebra_make(pool, device, rounds ? largest : 0, &direct->algebra, err));
    TLRS_TRY(tlrs_refiner_make(pool, &direct->algebra, damp, sigma, most.size, width,
                               &direct->refiner, err));
    const tlrs_reduction fields[TLRS_MDD_FIELDS] = {
        [TLRS_DOWNGOING] = {.kernel = direct->down,
                            .most = most,
                            .source_trace = direct->source_trace,
                            .weights = survey->receiver_weight,
                            .source_weights = direct->source_weights,
                            .factor = survey->sampling.dt / job->loaded.unit},
        [TLRS_UPGOING] = direct->up};
    TLRS_TRY(tlrs_reducer_make(pool, device, fields, &direct->reducer, err));
    TLRS_DEVICE_ALLOC(
        pool, device, direct->spare,
        tlrs_dense_floats(tlrs_max(survey->sources.count, survey->receivers.count), width), err);
    TLRS_DEVICE_ALLOC(pool, device, direct->data, tlrs_dense_floats(most.size[0], width), err);
    TLRS_DEVICE_ALLOC(pool, device, direct->model, tlrs_dense_floats(most.size[1], width), err);
    return tlrs_factored_make(pool, direct, most, &direct->current, err);
}

tlrs_status tlrs_direct_factor(tlrs_direct_solver *direct, int64_t index,
                               const int64_t next[TLRS_MDD_FIELDS], tlrs_factored *factored,
                               tlrs_error *err) {
    if (factored->index == index) return TLRS_OK;
    TLRS_TRY(tlrs_reducer_load(direct->reducer, TLRS_DOWNGOING, index, &factored->slice, err));
    tlrs_reducer_look_ahead(direct->reducer, next);
    tlrs_normal_equations *equations = &factored->equations;
    equations->a = factored->slice.core;
    equations->factor =
        tlrs_dense_at(equations->factor.at, equations->a.columns, equations->a.columns);
    tlrs_normal_equations_factor(&direct->refiner, equations);
    factored->index = index;
    return TLRS_OK;
}

tlrs_status tlrs_direct_solve(tlrs_direct_solver *direct, tlrs_factored *factored, tlrs_view traces,
                              tlrs_dense model, tlrs_error *err) {
    const tlrs_dense data = tlrs_dense_at(direct->data, factored->slice.core.rows, model.columns);
    tlrs_reduced_project(&factored->slice, TLRS_SOURCES, traces, direct->spare, data);
    return tlrs_direct_check(
        direct, factored,
        tlrs_normal_equations_solve(&direct->refiner, &factored->equations, data, model), err);
}

tlrs_status tlrs_direct_check(const tlrs_direct_solver *direct, const tlrs_factored *factored,
                              bool solved, tlrs_error *err) {
    const tlrs_survey *survey = &direct->down->survey;
    TLRS_TRY(tlrs_device_status(direct->job->device, err));
    if (solved) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_ENUMERIC,
                     "%s: at %.4g Hz, {damp} %g is too small to solve directly in single "
                     "precision; raise it, or use {solver} lsqr",
                     direct->down->name,
                     tlrs_bin_frequency(&survey->sampling, survey->bins[factored->index]),
                     direct->damp);
}

static tlrs_status seconds_a_multiplication(tlrs_pool *scratch, tlrs_device *device,
                                            double *seconds, tlrs_error *err) {
    enum { SIDE = 512, REPEATS = 3 };
    tlrs_algebra algebra;
    float *values[2];
    TLRS_TRY(tlrs_algebra_make(scratch, device, 0, &algebra, err));
    for (int i = 0; i < 2; i++) TLRS_ALLOC(scratch, values[i], tlrs_dense_floats(SIDE, SIDE), err);
    const tlrs_dense a = tlrs_dense_at(values[0], SIDE, SIDE);
    const tlrs_dense_product product = {
        .alpha = 1, .a = a, .b = a, .c = tlrs_dense_at(values[1], SIDE, SIDE)};
    *seconds = INFINITY;
    for (int i = 0; i < REPEATS; i++) {
        const double start = tlrs_seconds();
        algebra.multiply(&algebra, &product);
        *seconds = fmin(*seconds, (tlrs_seconds() - start) / pow(SIDE, 3));
    }
    return TLRS_OK;
}

tlrs_status tlrs_direct_time(const tlrs_direct_solver *direct, int64_t columns, double seconds[2],
                             tlrs_error *err) {
    tlrs_pool scratch = {0};
    double each = 0;
    TLRS_TRY(tlrs_pool_finish(&scratch,
                              seconds_a_multiplication(&scratch, direct->job->device, &each, err)));
    seconds[0] = seconds[1] = 0;
    for (int64_t i = 0; i < direct->down->survey.bin_count; i++) {
        const tlrs_extent *extent = &direct->extents.each[i];
        const double m = (double)extent->size[0], n = (double)extent->size[1],
                     bases = (double)(extent->basis_values[0] + extent->basis_values[1]);
        seconds[0] += each * n * n * (m / 2 + n / 6);
        const double a_column = each * (n * (m + n) + bases);
        if (direct->reciprocal) {
            const double all = direct->up.kernel ? n : (double)direct->down->survey.receivers.count;
            seconds[0] += 1.5 * all * a_column +
                          each * n * n * (3.5 * m + 2.2 * n * tlrs_lyapunov_steps(direct->damp, 1));
        }
        seconds[1] +=
            (columns ? (double)columns : n) * (direct->reciprocal ? each * bases : a_column);
    }
    return TLRS_OK;
}
