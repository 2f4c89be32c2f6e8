/* An up-going kernel Y M Z^H is never expanded. The columns of Y M are solved for, and Z^H then
 * mixes their answers into those of the virtual sources. */
#include "problems/mdd/frequency.h"

#include "compress/storage.h"

tlrs_status tlrs_frequency_make(tlrs_pool *pool, tlrs_frequency_solver *solver,
                                const tlrs_upgoing *up, const tlrs_job *job, double sigma,
                                int64_t width, tlrs_error *err) {
    tlrs_direct_solver *direct = &solver->direct;
    const tlrs_survey *survey = &direct->down->survey;
    const int64_t receivers = survey->receivers.count,
                  unknowns = direct->extents.most.size[TLRS_RECEIVERS],
                  stations = tlrs_max(survey->sources.count, receivers);
    solver->up = up;
    solver->slices = tlrs_upgoing_as_slices(up);
    direct->source_trace = solver->slices.source;
    direct->up.kernel = solver->slices.kernel;
    TLRS_TRY(
        tlrs_upgoing_reorder(pool, up, direct->source_weights, &direct->up.source_weights, err));
    TLRS_TRY(tlrs_direct_make(pool, direct, job, sigma, width, err));
    TLRS_TRY(tlrs_mirror_make(pool, job->device, tlrs_dense_floats(stations, width), &solver->field,
                              err));
    TLRS_ALLOC(pool, solver->picks, tlrs_max(receivers, width), err);
    if (direct->reciprocal) {
        TLRS_ALLOC(pool, solver->scales, tlrs_ceil_div(receivers, width), err);
        TLRS_TRY(tlrs_reciprocity_make(pool, direct, &solver->reciprocity, err));
    }
    if (direct->reciprocal || direct->up.kernel)
        TLRS_DEVICE_ALLOC(pool, job->device, solver->mixed, tlrs_dense_floats(unknowns, receivers),
                          err);
    if (!direct->up.kernel) return TLRS_OK;
    TLRS_DEVICE_ALLOC(pool, job->device, solver->answers,
                      tlrs_dense_floats(unknowns, direct->up.most.size[1]), err);
    TLRS_ALLOC(pool, solver->place, receivers, err);
    TLRS_DEVICE_ALLOC(pool, job->device, solver->picks_there, tlrs_max(receivers, width), err);
    return tlrs_reduced_make(pool, &direct->algebra, solver->slices.survey, direct->up.most,
                             &solver->up_slice, err);
}

/* What takes an energy of the present slice to time. */
static double energy_gain(const tlrs_frequency_solver *solver, double scale) {
    const tlrs_survey *up = solver->slices.survey;
    return pow(scale * tlrs_transform_gain(&up->sampling, up->bins[solver->up_index]), 2);
}

/* The data are `scale` times the traces, which have that energy. */
static tlrs_status solve(tlrs_frequency_solver *solver, tlrs_view traces, double energy,
                         double scale, tlrs_dense model, tlrs_error *err) {
    tlrs_direct_solver *direct = &solver->direct;
    const tlrs_normal_equations *equations = &solver->factored->equations;
    const tlrs_dense data = tlrs_dense_at(direct->data, equations->a.rows, model.columns);
    TLRS_TRY(tlrs_direct_solve(direct, solver->factored, traces, model, err));
    const double beyond_bases = fmax(0, energy - tlrs_dense_energy(&direct->refiner, data));
    solver->energies[0] += energy_gain(solver, scale) * energy;
    solver->energies[1] +=
        energy_gain(solver, scale) *
        (beyond_bases + tlrs_normal_equations_misfit(&direct->refiner, equations, data, model));
    return TLRS_OK;
}

static tlrs_dense mixed_answers(const tlrs_frequency_solver *solver) {
    return tlrs_dense_at(solver->mixed, solver->factored->slice.core.columns,
                         solver->slices.survey->receivers.count);
}

static tlrs_status solve_for_kernel(tlrs_frequency_solver *solver, tlrs_error *err) {
    tlrs_direct_solver *direct = &solver->direct;
    const tlrs_reduced *up = &solver->up_slice;
    const tlrs_dense answers = tlrs_frequency_core(solver);
    solver->factored->scale = direct->up.kernel->slices[solver->up_index].norm;
    for (int64_t first = 0; first < answers.columns; first += direct->width) {
        const int64_t count = tlrs_min(direct->width, answers.columns - first);
        const tlrs_dense piece = tlrs_dense_columns(up->core, first, count);
        const tlrs_view traces = tlrs_view_of(
            tlrs_dense_at(solver->field.device, solver->slices.survey->sources.count, count));
        tlrs_reduced_expand(up, TLRS_SOURCES, piece, direct->spare, 1, traces);
        TLRS_TRY(solve(solver, traces, tlrs_dense_energy(&direct->refiner, piece),
                       solver->factored->scale, tlrs_dense_columns(answers, first, count), err));
    }
    tlrs_reduced_widen(up, answers, mixed_answers(solver));
    for (int64_t i = 0; i < solver->slices.survey->receivers.count; i++)
        solver->place[up->tiling[TLRS_RECEIVERS].station[i]] = i;
    return TLRS_OK;
}

static void pick_answers(const tlrs_frequency_solver *solver, const int64_t *receivers,
                         tlrs_dense model) {
    const tlrs_algebra *algebra = &solver->direct.algebra;
    for (int64_t i = 0; i < model.columns; i++)
        solver->picks[i] = solver->place[solver->slices.receiver[receivers[i]]];
    tlrs_device_transfer(algebra->device, solver->picks_there, solver->picks,
                         model.columns * (int64_t)sizeof *solver->picks);
    tlrs_dense_copy picking = {model.rows, model.columns, 1, tlrs_view_of(mixed_answers(solver)),
                               tlrs_view_of(model)};
    picking.from.column = solver->picks_there;
    algebra->copy(algebra, &picking);
}

static tlrs_status solve_for_columns(tlrs_frequency_solver *solver, const int64_t *receivers,
                                     tlrs_dense model, double *scale, tlrs_error *err) {
    const int64_t values = solver->slices.survey->sources.count * model.columns;
    tlrs_device *device = solver->direct.job->device;
    tlrs_c32 *columns = (tlrs_c32 *)solver->field.host;
    for (int64_t i = 0; i < model.columns; i++)
        solver->picks[i] = solver->slices.receiver[receivers[i]];
    const double start = tlrs_device_clock(device);
    TLRS_TRY(tlrs_upgoing_read(solver->up, solver->up_index, solver->picks, model.columns,
                               solver->direct.source_weights, columns, err));
    tlrs_device_stalled_since(device, start);
    *scale = sqrt(tlrs_energy(columns, values));
    const double factor = tlrs_ratio(1, *scale);
    for (int64_t i = 0; i < values; i++) columns[i] = (tlrs_c32)(factor * columns[i]);
    tlrs_device_transfer(device, solver->field.device, columns, values * (int64_t)sizeof *columns);
    const tlrs_view traces = {.at = solver->field.device,
                              .row_step = 2 * model.columns,
                              .column_step = 2,
                              .imaginary_step = 1};
    return solve(solver, traces, 1, *scale, model, err);
}

/* Each batch is read with a scale of its own, and all then take the largest. */
static tlrs_status solve_for_all_columns(tlrs_frequency_solver *solver, const int64_t *receivers,
                                         tlrs_error *err) {
    const tlrs_dense all = mixed_answers(solver);
    const tlrs_algebra *algebra = &solver->direct.algebra;
    const int64_t width = solver->direct.width;
    double *largest = &solver->factored->scale;
    *largest = 0;
    for (int64_t first = 0; first < all.columns; first += width) {
        const tlrs_dense piece =
            tlrs_dense_columns(all, first, tlrs_min(width, all.columns - first));
        TLRS_TRY(solve_for_columns(solver, receivers + first, piece, &solver->scales[first / width],
                                   err));
        *largest = fmax(*largest, solver->scales[first / width]);
    }
    for (int64_t first = 0; first < all.columns; first += width) {
        const int64_t count = tlrs_min(width, all.columns - first);
        algebra->copy(
            algebra,
            &(tlrs_dense_copy){all.rows, count, tlrs_ratio(solver->scales[first / width], *largest),
                               tlrs_view_of(tlrs_dense_columns(all, first, count)),
                               tlrs_view_of(tlrs_dense_columns(
                                   tlrs_factored_response(solver->factored), first, count))});
    }
    return TLRS_OK;
}

static tlrs_status solve_reciprocally(tlrs_frequency_solver *solver, tlrs_error *err) {
    const int64_t *receivers = tlrs_upgoing_all(solver->up)->receiver;
    double added = 0;
    if (solver->slices.kernel)
        pick_answers(solver, receivers, tlrs_factored_response(solver->factored));
    else
        TLRS_TRY(solve_for_all_columns(solver, receivers, err));
    TLRS_TRY(tlrs_reciprocity_impose(&solver->reciprocity, solver->factored, solver->mixed, &added,
                                     err));
    solver->energies[1] += energy_gain(solver, solver->factored->scale) * added;
    return TLRS_OK;
}

/* Negative where the up-going field lacks that frequency of the kernel, or the kernel does. */
static int64_t up_index_of(const tlrs_frequency_solver *solver, int64_t index) {
    const tlrs_survey *down = &solver->direct.down->survey;
    return index >= 0 && index < down->bin_count
               ? tlrs_survey_find_bin(solver->slices.survey, down->bins[index])
               : -1;
}

tlrs_status tlrs_frequency_begin(tlrs_frequency_solver *solver, int64_t index, int64_t next,
                                 tlrs_factored *factored, tlrs_error *err) {
    tlrs_direct_solver *direct = &solver->direct;
    const int64_t up_next = up_index_of(solver, next);
    solver->factored = factored;
    solver->up_index = up_index_of(solver, index);
    if (solver->up_index < 0 || (direct->reciprocal && factored->index == index)) return TLRS_OK;
    if (direct->up.kernel)
        TLRS_TRY(tlrs_reducer_load(direct->reducer, TLRS_UPGOING, solver->up_index,
                                   &solver->up_slice, err));
    TLRS_TRY(tlrs_direct_factor(direct, index, (int64_t[]){up_next < 0 ? -1 : next, up_next},
                                factored, err));
    if (direct->up.kernel) TLRS_TRY(solve_for_kernel(solver, err));
    return direct->reciprocal ? solve_reciprocally(solver, err) : TLRS_OK;
}

tlrs_status tlrs_frequency_answer(tlrs_frequency_solver *solver, const int64_t *receivers,
                                  int64_t count, double factor, tlrs_view result, tlrs_error *err) {
    tlrs_direct_solver *direct = &solver->direct;
    const tlrs_algebra *algebra = &direct->algebra;
    const tlrs_factored *factored = solver->factored;
    const tlrs_dense field =
        tlrs_dense_at(solver->field.device, direct->down->survey.receivers.count, count);
    double scale = factored->scale;
    if (solver->up_index < 0 || direct->reciprocal) {
        if (solver->up_index < 0)
            algebra->device->ops->zero(algebra->device, field.at,
                                       field.rows * count * (int64_t)sizeof(tlrs_c32));
        else
            tlrs_reciprocity_expand(&solver->reciprocity, factored, receivers, field);
        algebra->copy(algebra, &(tlrs_dense_copy){field.rows, count, factor * scale,
                                                  tlrs_view_of(field), result});
        return TLRS_OK;
    }
    const tlrs_dense model = tlrs_dense_at(direct->model, factored->slice.core.columns, count);
    if (direct->up.kernel)
        pick_answers(solver, receivers, model);
    else
        TLRS_TRY(solve_for_columns(solver, receivers, model, &scale, err));
    tlrs_reduced_expand(&factored->slice, TLRS_RECEIVERS, model, direct->spare, factor * scale,
                        result);
    return TLRS_OK;
}
