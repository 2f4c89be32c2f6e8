#include "problems/marchenko/equations.h"

static const tlrs_op *reduced_system(tlrs_pool *pool, const tlrs_equations *e) {
    return tlrs_op_difference(pool, tlrs_op_identity(pool, e->fields),
                              TLRS_CHAIN(pool, e->w_r_star, e->w, &e->r.op));
}

static const tlrs_op *free_surface_system(tlrs_pool *pool, const tlrs_equations *e) {
    const tlrs_op *both = tlrs_op_sum(pool, &e->r.op, tlrs_op_conjugate(pool, &e->r.op));
    return tlrs_op_difference(pool, tlrs_op_identity(pool, &e->space),
                              TLRS_CHAIN(pool, e->w, both));
}

static const tlrs_op *coupled_system(tlrs_pool *pool, const tlrs_equations *e) {
    const tlrs_op *window = &e->window.op, *zero = TLRS_ZERO_OP, *both = &e->r_and_r_star.op;
    if (e->confined)
        both = TLRS_CHAIN(pool, both, tlrs_op_block(pool, &e->pairs, window, zero, zero, window));
    return tlrs_op_difference(
        pool, tlrs_op_identity(pool, &e->pairs),
        TLRS_CHAIN(pool, tlrs_op_block(pool, &e->pairs, zero, e->w, e->w, zero), both));
}

tlrs_status tlrs_equations_make(tlrs_pool *pool, const tlrs_loaded_kernel *loaded,
                                const tlrs_equations_shape *shape,
                                const tlrs_solver_settings *settings, tlrs_equations *equations,
                                tlrs_error *err) {
    tlrs_equations *e = equations;
    *e = (tlrs_equations){
        .space = tlrs_time_space(loaded, TLRS_RECEIVERS, shape->width, (tlrs_span){0, 1}),
        .solver.settings = *settings,
        .is_pair = tlrs_needs_adjoint(settings->method) && !shape->free_surface,
        .free_surface = shape->free_surface,
        .confined = shape->confined};
    e->solver.settings.stop_on_residual = true;
    e->pairs = tlrs_space_of_pairs(e->space);
    tlrs_mdc_shape mdc = {&e->pairs, &e->pairs, shape->most_samples, shape->usual_samples,
                          .paired = true};
    if (e->is_pair) TLRS_TRY(tlrs_mdc_make(pool, loaded, &mdc, &e->r_and_r_star, err));
    e->spectra = tlrs_spectrum_space(loaded, TLRS_RECEIVERS, shape->width);
    e->fields = shape->in_band ? &e->spectra : &e->space;
    mdc = (tlrs_mdc_shape){e->fields, e->fields, shape->most_samples, shape->usual_samples,
                           .larger = e->is_pair ? &e->r_and_r_star : NULL};
    TLRS_TRY(tlrs_mdc_make(pool, loaded, &mdc, &e->r, err));
    TLRS_TRY(tlrs_window_make(pool, &e->space, shape->taper, shape->has_centres, &e->window, err));
    e->transform = e->r.transform[0];
    if (shape->in_band) {
        TLRS_TRY(tlrs_kernel_transform(pool, loaded, TLRS_RECEIVERS, shape->width,
                                       shape->most_samples, shape->usual_samples, &e->transform,
                                       err));
        TLRS_TRY(tlrs_band_window_make(pool, &e->spectra, &e->window, e->transform, &e->band, err));
    }
    e->w = tlrs_op_scaled(pool, &e->gain, shape->in_band ? &e->band.op : &e->window.op);
    e->w_r_star = TLRS_CHAIN(pool, e->w, tlrs_op_conjugate(pool, &e->r.op));
    TLRS_TRY(tlrs_op_check(e->w_r_star, err));
    return tlrs_pool_adopt(pool, &e->sized, err);
}

tlrs_status tlrs_equations_size(tlrs_equations *equations, int64_t most_samples, tlrs_error *err) {
    tlrs_equations *e = equations;
    const tlrs_solver_settings settings = e->solver.settings;
    tlrs_pool_release(&e->sized);
    e->space.most_samples = e->pairs.most_samples = most_samples;
    const tlrs_op *system = e->free_surface ? free_surface_system(&e->sized, e)
                            : e->is_pair    ? coupled_system(&e->sized, e)
                                            : reduced_system(&e->sized, e);
    TLRS_TRY(tlrs_op_check(system, err));
    return tlrs_solver_make(&e->sized, system, &settings, &e->solver, err);
}

void tlrs_equations_use_samples(tlrs_equations *equations, tlrs_span samples) {
    equations->space.samples = equations->pairs.samples = samples;
}

void tlrs_equations_use_windows(tlrs_equations *equations, tlrs_span samples) {
    tlrs_equations_use_samples(equations, samples);
    tlrs_window_upload(&equations->window);
}

tlrs_block tlrs_equations_part(const tlrs_equations *equations, const float *values, int part) {
    const tlrs_block block = tlrs_block_in(equations->fields, values);
    return equations->is_pair ? tlrs_block_part(block, part) : block;
}

double tlrs_equations_reflectivity(tlrs_equations *equations, tlrs_block x, int64_t count,
                                   double unit) {
    double before[TLRS_WIDEST_BLOCK], after[TLRS_WIDEST_BLOCK], largest = 0;
    equations->gain = 1;
    tlrs_block_dot(&equations->space, x, x, before);
    tlrs_op_apply(equations->w_r_star, x, x);
    tlrs_block_dot(&equations->space, x, x, after);
    for (int64_t c = 0; c < count; c++)
        largest = fmax(largest, sqrt(tlrs_ratio(after[c], before[c])));
    return largest * unit;
}
