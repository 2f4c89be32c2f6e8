#include "problems/mdd/direct_batches.h"

/* The doubles on the device, each for every column. */
enum { ONE, MINUS_ONE, DATA_ENERGY, MODEL_ENERGY, MISFIT_ENERGY, SCALARS };

double tlrs_direct_batches_kept_bytes(const tlrs_direct_solver *direct) {
    double bytes = 0;
    for (int64_t i = 0; i < direct->down->survey.bin_count; i++)
        bytes += tlrs_factored_bytes(direct, direct->extents.each[i]);
    return bytes;
}

/* The largest come first, since they cost the most for their memory. */
static tlrs_status keep_factors(tlrs_pool *pool, tlrs_direct_batches *batches, tlrs_error *err) {
    tlrs_direct_solver *direct = &batches->direct;
    const tlrs_job *job = direct->job;
    double spare = job->spare_bytes, lacking = 0;
    TLRS_ALLOC(pool, batches->factored, job->slices.count, err);
    for (int64_t i = 0; i < job->slices.count; i++) {
        const tlrs_extent extent =
            direct->extents.each[job->assignment.slices[job->slices.first + i]];
        const double bytes = tlrs_factored_bytes(direct, extent);
        batches->factored[i] = &direct->current;
        if (job->rounds == 1 || job->slices.count == 1) continue;
        if (bytes > spare) {
            lacking += bytes;
            continue;
        }
        spare -= bytes;
        TLRS_ALLOC(pool, batches->factored[i], 1, err);
        TLRS_TRY(tlrs_factored_make(pool, direct, extent, batches->factored[i], err));
    }
    if (lacking > 0)
        tlrs_warn(job->context,
                  "%s: %.3g GB of factors a rank do not fit, and are made again for each batch; "
                  "give it more memory, or use more ranks or {to} slices",
                  direct->down->name, 1e-9 * lacking);
    return TLRS_OK;
}

tlrs_status tlrs_direct_batches_make(tlrs_pool *pool, tlrs_direct_batches *batches,
                                     const tlrs_job *job, double sigma, tlrs_solver *solver,
                                     tlrs_error *err) {
    const tlrs_survey *survey = &batches->direct.down->survey;
    const int64_t width = job->width,
                  data = tlrs_job_spectrum_rows(job, survey->sources.count) * width;
    TLRS_TRY(tlrs_direct_make(pool, &batches->direct, job, sigma, width, err));
    *solver = (tlrs_solver){.settings.iterations = 1};
    TLRS_DEVICE_ALLOC(pool, job->device, solver->rhs, data, err);
    TLRS_DEVICE_ALLOC(pool, job->device, batches->predicted, data, err);
    TLRS_DEVICE_ALLOC(pool, job->device, solver->solution,
                      tlrs_job_spectrum_rows(job, survey->receivers.count) * width, err);
    solver->gradient = solver->solution;
    TLRS_ALLOC(pool, solver->outcomes, width, err);
    TLRS_ALLOC(pool, solver->history, width, err);
    double *signs;
    TLRS_ALLOC(pool, signs, SCALARS * width, err);
    for (int64_t c = 0; c < width; c++)
        signs[ONE * width + c] = 1, signs[MINUS_ONE * width + c] = -1;
    batches->scalars =
        tlrs_device_clone(pool, job->device, signs, SCALARS * width * (int64_t)sizeof *signs, err);
    return batches->scalars ? keep_factors(pool, batches, err) : TLRS_ENOMEM;
}

static tlrs_view plane_of(float *spectrum, int64_t position, int64_t traces, int64_t width) {
    return (tlrs_view){.at = spectrum + 2 * position * traces * width,
                       .row_step = width,
                       .column_step = 1,
                       .imaginary_step = traces * width};
}

static tlrs_status solve_slice(tlrs_direct_batches *batches, int64_t position,
                               const tlrs_solver *solver, tlrs_error *err) {
    tlrs_direct_solver *direct = &batches->direct;
    const tlrs_job *job = direct->job;
    const tlrs_survey *survey = &direct->down->survey;
    tlrs_factored *factored = batches->factored[position];
    const int64_t *index = job->assignment.slices + job->slices.first + position;
    const bool more =
        position + 1 < job->slices.count && batches->factored[position + 1]->index != index[1];
    TLRS_TRY(
        tlrs_direct_factor(direct, *index, (int64_t[]){more ? index[1] : -1, -1}, factored, err));
    const tlrs_dense model = tlrs_dense_at(direct->model, factored->slice.core.columns, job->width);
    TLRS_TRY(tlrs_direct_solve(direct, factored,
                               plane_of(solver->rhs, position, survey->sources.count, job->width),
                               model, err));
    tlrs_reduced_expand(&factored->slice, TLRS_RECEIVERS, model, direct->spare, 1,
                        plane_of(solver->solution, position, survey->receivers.count, job->width));
    return TLRS_OK;
}

static void find_residuals(const tlrs_direct_batches *batches, const tlrs_operator *op,
                           tlrs_solver *solver) {
    const int64_t width = op->width;
    double *scalars = batches->scalars, energies[3 * TLRS_WIDEST_BLOCK];
    op->apply(op->state, false, solver->solution, batches->predicted);
    tlrs_device_dot(op->device, op->range_rows, width, solver->rhs, solver->rhs,
                    scalars + DATA_ENERGY * width);
    tlrs_device_dot(op->device, op->domain_rows, width, solver->solution, solver->solution,
                    scalars + MODEL_ENERGY * width);
    tlrs_device_combine(op->device, op->range_rows, width, scalars + MINUS_ONE * width, solver->rhs,
                        scalars + ONE * width, batches->predicted, scalars + MISFIT_ENERGY * width);
    tlrs_device_transfer(op->device, energies, scalars + DATA_ENERGY * width,
                         3 * width * (int64_t)sizeof *energies);
    tlrs_ranks_sum(op->ranks, energies, 3 * width);
    for (int64_t c = 0; c < width; c++) {
        const double residual = sqrt(tlrs_ratio(energies[2 * width + c], energies[c]));
        solver->outcomes[c] =
            (tlrs_outcome){.iterations = energies[width + c] > 0, .residual = residual};
        solver->history[c] = (float)residual;
    }
}

/* Ranks meet after each slice, so that a failure or a request to stop is heeded soon. */
tlrs_status tlrs_direct_batches_run(tlrs_direct_batches *batches, const tlrs_operator *op,
                                    tlrs_solver *solver, tlrs_error *err) {
    const tlrs_job *job = batches->direct.job;
    double steps = (double)job->slices.count;
    tlrs_ranks_max(&job->context->ranks, &steps, 1);
    for (int64_t i = 0; i < (int64_t)steps; i++) {
        TLRS_TRY(tlrs_job_agree(
            job, i < job->slices.count ? solve_slice(batches, i, solver, err) : TLRS_OK, err));
        tlrs_job_report(job, (double)(i + 1) / (steps + 1), -1);
    }
    find_residuals(batches, op, solver);
    return tlrs_device_check(job->device, &job->context->ranks, err);
}

tlrs_status tlrs_direct_batches_estimate(const tlrs_context *context,
                                         const tlrs_direct_solver *direct, int64_t total,
                                         tlrs_error *err) {
    tlrs_estimate *estimate = context->estimate;
    const int64_t slices = direct->down->survey.bin_count,
                  rounds = tlrs_ceil_div(total, estimate->batch * estimate->groups),
                  sharers = tlrs_min(slices, estimate->ranks / estimate->groups);
    const double bytes = rounds > 1 ? tlrs_direct_batches_kept_bytes(direct) / (double)sharers : 0;
    double seconds[2];
    TLRS_TRY(tlrs_direct_time(context, direct, rounds * estimate->batch, seconds, err));
    const double kept = context->memory_limit > 0
                            ? fmin(bytes, fmax(0, (double)context->memory_limit - estimate->memory))
                            : bytes;
    const double factorings = 1 + (double)(rounds - 1) * tlrs_ratio(bytes - kept, bytes);
    estimate->memory += kept;
    estimate->seconds += (factorings * seconds[0] + seconds[1]) / (double)sharers;
    return TLRS_OK;
}
