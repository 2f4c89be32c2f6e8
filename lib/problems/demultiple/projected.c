#include "problems/demultiple/projected.h"

tlrs_status tlrs_projected_make(tlrs_pool *pool, const tlrs_job *job, int64_t gathers,
                                const tlrs_schedule *schedule, tlrs_solver_settings settings,
                                tlrs_projected *projected, tlrs_error *err) {
    tlrs_projected *p = projected;
    tlrs_equations *e = &p->equations;
    const int64_t times = job->problem->solves_each, size = times * times;
    const tlrs_equations_shape shape = {.width = gathers * times,
                                        .most_samples = schedule->field.count,
                                        .usual_samples = tlrs_ceil_div(schedule->window.count, 2),
                                        .taper = 1,
                                        .has_centres = true,
                                        .confined = true};
    float *matrix;
    settings.add_residual = true;
    TLRS_TRY(tlrs_equations_make(pool, &job->loaded, &shape, &settings, e, err));
    TLRS_TRY(tlrs_equations_size(e, schedule->window.count, err));
    TLRS_TRY(tlrs_block_make(pool, &e->space, schedule->field, &p->data, err));
    TLRS_TRY(tlrs_block_make(pool, &e->space, schedule->field, &p->field, err));
    TLRS_TRY(tlrs_block_make(pool, &e->space, schedule->field, &p->work, err));
    TLRS_TRY(tlrs_block_make(pool, &e->space, schedule->window, &p->plus, err));
    TLRS_DEVICE_ALLOC(pool, job->device, p->energy, shape.width, err);
    e->solver.reference = p->energy;
    TLRS_ALLOC(pool, matrix, size, err);
    for (int64_t i = size - times; i < size; i++) matrix[i] = 1;
    p->from_last =
        tlrs_device_clone(pool, job->device, matrix, size * (int64_t)sizeof *matrix, err);
    if (!p->from_last) return TLRS_ENOMEM;
    p->ones = p->from_last + size - times;
    p->times = times;
    return TLRS_OK;
}

/* Fills each gather's columns with a combination of the `inner` that it has in `from`. */
static tlrs_block spread(const tlrs_projected *p, tlrs_block from, int64_t inner,
                         const float *weights, tlrs_block to) {
    const tlrs_space *space = &p->equations.space;
    const tlrs_matrix_product product = {.rows = from.samples.count * space->traces * space->width /
                                                 p->times,
                                         .columns = p->times,
                                         .inner = inner,
                                         .a = from.values,
                                         .b = weights,
                                         .c = to.values};
    if (product.rows > 0) space->device->ops->multiply(space->device, &product);
    return tlrs_block_on(to, from.samples);
}

void tlrs_projected_start(tlrs_projected *projected, const tlrs_schedule *schedule,
                          tlrs_block gathers, double gain) {
    tlrs_projected *p = projected;
    gathers.samples.count =
        tlrs_min(gathers.samples.count, schedule->field.first + schedule->field.count);
    p->equations.gain = (float)gain;
    p->data = spread(p, gathers, 1, p->ones, p->data);
    p->plus.samples = (tlrs_span){schedule->window.first, 0};
    p->field.samples = schedule->field;
    TLRS_SUM(&p->equations.space, p->field, {p->data, .gain = 1});
}

/* The guess takes v- = W (d + R v+), so only the equation for v+ has a residual. */
tlrs_status tlrs_projected_solve(tlrs_projected *projected, tlrs_span wanted, tlrs_error *err) {
    tlrs_projected *p = projected;
    tlrs_equations *e = &p->equations;
    tlrs_solver *solver = &e->solver;
    const tlrs_space *space = &e->space;
    const tlrs_block minus =
        tlrs_block_in(space, solver->solution); /* It is free until the solve. */
    tlrs_op_apply(&e->window.op, p->data, minus);
    tlrs_device_dot(space->device, tlrs_space_rows(space), space->width, minus.values, minus.values,
                    p->energy);
    tlrs_device_sum(space->device, space->ranks, p->energy, space->width);

    p->field.samples =
        tlrs_span_before(p->field.samples, space->samples.first + space->samples.count);
    tlrs_op_apply(&e->window.op, spread(p, p->field, p->times, p->from_last, p->work), minus);
    e->r.op.apply(&e->r.op, (tlrs_call){.conjugate = true, .gain = 1, .x = minus, .y = minus});
    const tlrs_block guess = spread(p, p->plus, p->times, p->from_last, p->work);
    TLRS_WINDOWED_SUM(&e->window, tlrs_equations_part(e, solver->rhs, TLRS_PLUS),
                      {minus, .window_gain = e->gain}, {guess, .window_gain = -1});
    if (e->is_pair) TLRS_SUM(space, tlrs_equations_part(e, solver->rhs, TLRS_MINUS), {.gain = 0});
    TLRS_TRY(tlrs_solver_run(solver, err));

    p->plus.samples = space->samples;
    p->field.samples = wanted;
    TLRS_WINDOWED_SUM(&e->window, p->plus, {guess, .window_gain = 1},
                      {tlrs_equations_part(e, solver->solution, TLRS_PLUS), .gain = 1});
    e->r.op.apply(&e->r.op,
                  (tlrs_call){.gain = e->gain, .x = p->plus, .y = p->field, .add = p->data});
    return TLRS_OK;
}
