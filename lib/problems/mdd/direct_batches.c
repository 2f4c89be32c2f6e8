#include "problems/mdd/direct_batches.h"

/* The largest slices come first, and they cost the most time for their memory. */
static tlrs_status keep_factors(tlrs_pool *pool, tlrs_direct_batches *batches, tlrs_job *job,
                                tlrs_error *err) {
    tlrs_direct_solver *direct = &batches->frequency.direct;
    const int64_t slices = job->loaded.packed.slice_count;
    double all = 0, lacking = 0;
    TLRS_ALLOC(pool, batches->factored, slices, err);
    for (int64_t i = 0; i < slices; i++) {
        const tlrs_extent extent = direct->extents.each[job->loaded.slices[i]];
        tlrs_usage usage = {0};
        tlrs_pool counting = {.count = &usage};
        batches->factored[i] = &direct->current;
        if (job->rounds == 1 || slices == 1 || batches->trial_step) continue;
        TLRS_TRY(tlrs_pool_finish(
            &counting, tlrs_factored_make(&counting, direct, extent, &(tlrs_factored){0}, err)));
        const double bytes = usage.peak[job->device->ops->memory];
        all += bytes;
        if (!tlrs_job_grant(job, bytes)) {
            lacking += bytes;
            continue;
        }
        TLRS_ALLOC(pool, batches->factored[i], 1, err);
        TLRS_TRY(tlrs_factored_make(pool, direct, extent, batches->factored[i], err));
    }
    batches->remade = tlrs_ratio(lacking, all);
    if (lacking > 0 && !pool->count)
        tlrs_warn(job->context,
                  "%s: %.3g GB of factors a rank do not fit, and are made again for each batch; "
                  "give it more memory, or use more ranks or {to} slices",
                  direct->down->name, 1e-9 * lacking);
    return TLRS_OK;
}

tlrs_status tlrs_direct_batches_make(tlrs_pool *pool, tlrs_direct_batches *batches, tlrs_job *job,
                                     const tlrs_op *mdc, double sigma, tlrs_solver *solver,
                                     tlrs_error *err) {
    tlrs_frequency_solver *frequency = &batches->frequency;
    const int64_t width = mdc->domain->width;
    TLRS_TRY(frequency->direct.reciprocal
                 ? tlrs_frequency_make(pool, frequency, batches->up, job, sigma, width, err)
                 : tlrs_direct_make(pool, &frequency->direct, job, sigma, width, err));
    *solver = (tlrs_solver){.op = mdc, .settings.iterations = 1};
    TLRS_DEVICE_ALLOC(pool, job->device, solver->rhs, tlrs_space_size(mdc->range), err);
    TLRS_DEVICE_ALLOC(pool, job->device, solver->solution, tlrs_space_size(mdc->domain), err);
    solver->gradient = solver->solution;
    TLRS_ALLOC(pool, solver->outcomes, width, err);
    TLRS_ALLOC(pool, solver->history, width, err);
    TLRS_TRY(tlrs_block_make(pool, mdc->range, mdc->range->samples, &batches->predicted, err));
    return keep_factors(pool, batches, job, err);
}

static tlrs_view plane_of(float *spectrum, int64_t position, int64_t traces, int64_t width) {
    return (tlrs_view){.at = spectrum + 2 * position * traces * width,
                       .row_step = width,
                       .column_step = 1,
                       .imaginary_step = traces * width};
}

typedef struct {
    const int64_t *receivers;
    int64_t count;
    double scale;
} columns;

static bool is_solved(const tlrs_direct_batches *batches, int64_t index) {
    return !batches->trial_step || index % batches->trial_step == batches->trial_step / 2;
}

/* The slice after that position which has to be factored, or -1. */
static int64_t next_slice(const tlrs_direct_batches *batches, int64_t position) {
    const tlrs_loaded_kernel *loaded = &batches->frequency.direct.job->loaded;
    while (++position < loaded->packed.slice_count) {
        const int64_t index = loaded->slices[position];
        if (is_solved(batches, index))
            return batches->factored[position]->index == index ? -1 : index;
    }
    return -1;
}

static tlrs_status solve_slice(tlrs_direct_batches *batches, int64_t position,
                               const tlrs_solver *solver, columns batch, tlrs_error *err) {
    tlrs_direct_solver *direct = &batches->frequency.direct;
    const tlrs_survey *survey = &direct->down->survey;
    tlrs_factored *factored = batches->factored[position];
    const int64_t index = direct->job->loaded.slices[position],
                  next = next_slice(batches, position);
    const tlrs_view result =
        plane_of(solver->solution, position, survey->receivers.count, direct->width);
    if (!is_solved(batches, index) || batch.count == 0) return TLRS_OK;
    if (direct->reciprocal) {
        TLRS_TRY(tlrs_frequency_begin(&batches->frequency, index, next, factored, err));
        return tlrs_frequency_answer(
            &batches->frequency, batch.receivers, batch.count,
            tlrs_transform_gain(&survey->sampling, survey->bins[index]) / batch.scale, result, err);
    }
    TLRS_TRY(tlrs_direct_factor(direct, index, (int64_t[]){next, -1}, factored, err));
    const tlrs_dense model =
        tlrs_dense_at(direct->model, factored->slice.core.columns, direct->width);
    TLRS_TRY(tlrs_direct_solve(
        direct, factored, plane_of(solver->rhs, position, survey->sources.count, direct->width),
        model, err));
    tlrs_reduced_expand(&factored->slice, TLRS_RECEIVERS, model, direct->spare, 1, result);
    return TLRS_OK;
}

static void find_residuals(const tlrs_direct_batches *batches, tlrs_solver *solver) {
    const tlrs_op *op = solver->op;
    const tlrs_block data = tlrs_block_in(op->range, solver->rhs),
                     model = tlrs_block_in(op->domain, solver->solution);
    double of_data[TLRS_WIDEST_BLOCK], of_model[TLRS_WIDEST_BLOCK], of_misfit[TLRS_WIDEST_BLOCK];
    op->apply(op, (tlrs_call){.gain = -1, .x = model, .y = batches->predicted, .add = data});
    tlrs_block_dot(op->range, data, data, of_data);
    tlrs_block_dot(op->domain, model, model, of_model);
    tlrs_block_dot(op->range, batches->predicted, batches->predicted, of_misfit);
    for (int64_t c = 0; c < op->domain->width; c++) {
        const double residual = sqrt(tlrs_ratio(of_misfit[c], of_data[c]));
        solver->outcomes[c] = (tlrs_outcome){.iterations = of_model[c] > 0, .residual = residual};
        solver->history[c] = (float)residual;
    }
}

/* Ranks meet after each slice, so that a failure or a request to stop is heeded soon. */
tlrs_status tlrs_direct_batches_run(tlrs_direct_batches *batches, tlrs_solver *solver,
                                    const int64_t *receivers, int64_t count, double scale,
                                    tlrs_error *err) {
    const tlrs_job *job = batches->frequency.direct.job;
    const columns batch = {receivers, count, scale};
    job->device->ops->zero(job->device, solver->solution,
                           tlrs_space_size(solver->op->domain) * (int64_t)sizeof(float));
    double steps = (double)job->loaded.packed.slice_count;
    tlrs_ranks_max(&job->context->ranks, &steps, 1);
    for (int64_t i = 0; i < (int64_t)steps; i++) {
        TLRS_TRY(tlrs_job_agree(job,
                                i < job->loaded.packed.slice_count
                                    ? solve_slice(batches, i, solver, batch, err)
                                    : TLRS_OK,
                                err));
        if (!batches->trial_step) tlrs_job_report(job, (double)(i + 1) / (steps + 1), -1);
    }
    find_residuals(batches, solver);
    return tlrs_device_check(job->device, &job->context->ranks, err);
}

tlrs_status tlrs_direct_batches_time(const tlrs_direct_batches *batches, const tlrs_job *job,
                                     double more, double *seconds, tlrs_error *err) {
    const int64_t sharers =
        tlrs_min(batches->frequency.direct.down->survey.bin_count, job->loaded.group.size);
    double parts[2];
    TLRS_TRY(tlrs_direct_time(&batches->frequency.direct, job->rounds * job->width, parts, err));
    *seconds = ((1 + more + (double)(job->rounds - 1) * batches->remade) * parts[0] + parts[1]) /
               (double)sharers;
    return TLRS_OK;
}
