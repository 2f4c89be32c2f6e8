#include "problems/marchenko/focusing.h"

/* By about this much, the last step of a solve in the band lowers its residual. A guess brings the
 * error of the solves before it, which is the part that a step lowers least. */
static const double LAST_STEP_GAIN = 3, LAST_STEP_GAIN_AFTER_GUESS = 2;

tlrs_span tlrs_window_samples(const tlrs_survey *survey, const tlrs_arrival *arrivals,
                              int64_t count, double offset) {
    const tlrs_sampling *sampling = &survey->sampling;
    double longest = 0;
    for (int64_t c = 0; c < count; c++) longest = fmax(longest, arrivals[c].latest);
    const int64_t limit = tlrs_min(sampling->nt - 1, (sampling->nfft - 1) / 2),
                  reach = (int64_t)fmin((double)limit, fmax(0, (longest - offset) / sampling->dt));
    return (tlrs_span){-reach, 2 * reach + 1};
}

static tlrs_status size_blocks(tlrs_focusing *f, tlrs_error *err) {
    tlrs_equations *e = &f->equations;
    const int64_t samples = tlrs_max(f->shape.window_samples, f->shape.direct_samples);
    TLRS_TRY(tlrs_equations_size(e, f->shape.window_samples, err));
    for (int i = 0; i < 2; i++)
        TLRS_DEVICE_ALLOC(&e->sized, f->job->device, f->scratch[i],
                          samples * e->space.traces * e->space.width, err);
    e->band.time = f->scratch[0];
    return TLRS_OK;
}

/* R has no spectra of its own to lend. */
static tlrs_status make_spectra(tlrs_pool *pool, tlrs_focusing *f, tlrs_error *err) {
    const tlrs_space *spectra = &f->equations.spectra;
    f->equations.solver.settings.add_residual = f->shape.stops_early;
    if (f->shape.stops_early)
        TLRS_DEVICE_ALLOC(pool, spectra->device, f->reference, spectra->width, err);
    if (f->shape.guesses)
        TLRS_TRY(tlrs_first_guess_make(pool, &f->job->loaded, spectra, &f->guess, err));
    TLRS_TRY(tlrs_block_make(pool, spectra, spectra->samples, &f->f_minus, err));
    return tlrs_block_make(pool, spectra, spectra->samples, &f->response, err);
}

tlrs_status tlrs_focusing_make(tlrs_pool *pool, tlrs_job *job, const tlrs_focusing_shape *shape,
                               const tlrs_solver_settings *settings, int64_t width,
                               tlrs_focusing *focusing, tlrs_error *err) {
    const tlrs_sampling *sampling = &job->loaded.kernel->survey.sampling;
    const tlrs_space spectra = tlrs_spectrum_space(&job->loaded, TLRS_SOURCES, width);
    const tlrs_equations_shape equations = {.width = width,
                                            .most_samples = 2 * sampling->nt,
                                            .usual_samples = shape->window_samples,
                                            .taper = shape->taper / sampling->dt,
                                            .has_centres = shape->tilted,
                                            .free_surface = shape->free_surface,
                                            .in_band = shape->in_band};
    *focusing = (tlrs_focusing){.job = job, .shape = *shape};
    TLRS_TRY(
        tlrs_equations_make(pool, &job->loaded, &equations, settings, &focusing->equations, err));
    focusing->response = focusing->equations.r.spectrum[TLRS_SOURCES];
    TLRS_TRY(tlrs_block_make(pool, &spectra, spectra.samples, &focusing->scattered, err));
    if (shape->in_band) TLRS_TRY(make_spectra(pool, focusing, err));
    const tlrs_window_edges windows = {focusing->equations.window.values.device, shape->offset};
    TLRS_TRY(tlrs_arrival_loader_make(pool, job, shape->direct, width, shape->direct_samples,
                                      windows, &focusing->direct, err));
    return size_blocks(focusing, err);
}

/* A window runs from -T + offset to T' - offset, where T' is the time of the opposite tilt. */
static void set_windows(const tlrs_focusing *f) {
    const tlrs_arrival_loader *direct = &f->direct;
    const int64_t width = direct->space.width;
    const double dt = f->job->loaded.kernel->survey.sampling.dt;
#pragma omp parallel for if (direct->traces.count * width > 1 << 14)
    for (int64_t i = 0; i < direct->traces.count; i++)
        for (int64_t c = 0; c < width; c++) {
            const int64_t station = direct->traces.first + i;
            const double own = c < direct->count ? direct->arrivals[c].traveltime[station] : 0,
                         opposite = c < direct->count && f->shape.tilted
                                        ? direct->arrivals[c].opposite[station]
                                        : own;
            tlrs_window_set(&f->equations.window, i, c, (opposite - own) / 2 / dt,
                            ((own + opposite) / 2 - f->shape.offset) / dt);
        }
    tlrs_window_upload(&f->equations.window);
}

static tlrs_status load_batch(tlrs_focusing *f, tlrs_error *err) {
    const tlrs_span window = tlrs_window_samples(&f->job->loaded.kernel->survey, f->direct.arrivals,
                                                 f->direct.count, f->shape.offset);
    if (!f->direct.on_device) set_windows(f);
    tlrs_equations_use_samples(&f->equations, window);
    return tlrs_arrival_loader_fill(&f->direct, err);
}

/* Enlarging the blocks loses the last solve. */
static tlrs_status fit_blocks(tlrs_focusing *f, tlrs_error *err) {
    const int64_t window = f->equations.space.samples.count;
    if (window <= f->shape.window_samples &&
        f->direct.block.samples.count <= f->shape.direct_samples)
        return TLRS_OK;
    f->shape.window_samples = tlrs_max(f->shape.window_samples, window);
    f->shape.direct_samples = f->direct.space.most_samples;
    return size_blocks(f, err);
}

static void prepare_early_stop(tlrs_focusing *f, bool follow) {
    const tlrs_space *space = &f->equations.space;
    double energy[TLRS_WIDEST_BLOCK];
    tlrs_block_dot(space, f->direct.block, f->direct.block, energy);
    if (f->shape.guesses)
        tlrs_first_guess_update(&f->guess, &f->direct, energy,
                                follow ? &f->equations.solver : NULL);
    for (int64_t c = 0; c < space->width; c++)
        energy[c] *= pow(f->guess.made[c] ? LAST_STEP_GAIN_AFTER_GUESS : LAST_STEP_GAIN, 2);
    tlrs_device_transfer(space->device, f->reference, energy,
                         space->width * (int64_t)sizeof *energy);
}

tlrs_status tlrs_focusing_load(tlrs_focusing *focusing, bool follow, tlrs_error *err) {
    const tlrs_ranks *group = &focusing->job->loaded.group;
    TLRS_TRY(tlrs_agree(group, load_batch(focusing, err), err));
    if (focusing->reference) prepare_early_stop(focusing, follow);
    TLRS_TRY(tlrs_agree(group, fit_blocks(focusing, err), err));
    tlrs_focusing_scatter(focusing);
    return TLRS_OK;
}

/* Gives fd, in scratch 0. */
static tlrs_block reversed_direct(const tlrs_focusing *f) {
    const tlrs_block fd =
        tlrs_focusing_block(f, f->scratch[0], tlrs_reversed(f->direct.block.samples));
    TLRS_FOCUSING_SUM(f, fd, {f->direct.block, .gain = 1, .reversed = true});
    return fd;
}

static void apply_r_star(const tlrs_focusing *f, tlrs_block x, tlrs_block y) {
    const tlrs_op *r = &f->equations.r.op;
    r->apply(r, (tlrs_call){.conjugate = true, .gain = 1, .x = x, .y = y});
}

void tlrs_focusing_scatter(const tlrs_focusing *focusing) {
    tlrs_block fd = reversed_direct(focusing);
    if (focusing->shape.in_band) {
        tlrs_transform_to_spectrum(focusing->equations.transform, fd.samples, fd.values,
                                   focusing->response.values);
        fd = focusing->response;
    }
    tlrs_op_apply(&focusing->equations.r.op, fd, focusing->scattered);
}

/* Gives W R fd, in scratch 1. */
static tlrs_block first_estimate(const tlrs_focusing *f) {
    const tlrs_block estimate = tlrs_block_in(&f->equations.space, f->scratch[1]);
    tlrs_focusing_to_time(f, f->scattered, estimate);
    tlrs_op_apply(f->equations.w, estimate, estimate);
    return estimate;
}

double tlrs_focusing_reflectivity(tlrs_focusing *focusing) {
    focusing->equations.gain = 1;
    return tlrs_equations_reflectivity(&focusing->equations, first_estimate(focusing),
                                       focusing->direct.count, focusing->job->loaded.unit);
}

/* From a guess g, it solves for g - m, whose right-hand side is g - W R* W R (fd + g). The solver
 * is done with that block in time for it to hold the last product. */
static tlrs_status solve_in_band(tlrs_focusing *f, tlrs_error *err) {
    tlrs_equations *e = &f->equations;
    const tlrs_op *r = &e->r.op;
    const bool guessed = f->guess.any;
    const tlrs_block guess = guessed ? f->guess.coda : (tlrs_block){0},
                     start = guessed ? f->response : f->scattered,
                     rhs = tlrs_block_in(&e->spectra, e->solver.rhs);
    const float sign = guessed ? -1 : 1;
    if (guessed) r->apply(r, (tlrs_call){.gain = 1, .x = guess, .y = start, .add = f->scattered});
    tlrs_op_apply(e->w, start, f->f_minus);
    e->w_r_star->apply(e->w_r_star,
                       (tlrs_call){.gain = sign, .x = f->f_minus, .y = rhs, .add = guess});
    e->solver.reference = f->reference;
    TLRS_TRY(tlrs_solver_run(&e->solver, err));
    tlrs_op_apply(r, tlrs_block_in(&e->spectra, e->solver.solution), rhs);
    TLRS_SUM(&e->spectra, f->response, {start, .gain = 1}, {rhs, .gain = sign});
    return TLRS_OK;
}

tlrs_status tlrs_focusing_solve(tlrs_focusing *focusing, double scale, tlrs_error *err) {
    tlrs_focusing *f = focusing;
    tlrs_equations *e = &f->equations;
    tlrs_solver *solver = &e->solver;
    e->gain = (float)(scale * f->job->loaded.unit);
    if (f->shape.in_band) return solve_in_band(f, err);
    const tlrs_block estimate = first_estimate(f),
                     rhs = tlrs_equations_part(e, solver->rhs, TLRS_PLUS);
    if (e->is_pair) {
        TLRS_FOCUSING_SUM(f, rhs, {.gain = 0});
        TLRS_FOCUSING_SUM(f, tlrs_equations_part(e, solver->rhs, TLRS_MINUS),
                          {estimate, .gain = 1});
    } else if (e->free_surface) {
        apply_r_star(f, reversed_direct(f), rhs);
        TLRS_FOCUSING_SUM(f, rhs, {rhs, .window_gain = e->gain}, {estimate, .gain = 1});
    } else {
        tlrs_op_apply(e->w_r_star, estimate, rhs);
    }
    TLRS_TRY(tlrs_solver_run(solver, err));

    /* The solver is done with these blocks, so the fields outlast any use of the scratch. */
    f->coda = tlrs_block_in(&e->space, e->is_pair ? solver->gradient : solver->solution);
    f->f_minus = tlrs_block_in(&e->space, solver->rhs);
    if (e->is_pair) {
        TLRS_FOCUSING_SUM(f, f->coda,
                          {tlrs_equations_part(e, solver->solution, TLRS_PLUS), .gain = 1});
        TLRS_FOCUSING_SUM(f, f->f_minus,
                          {tlrs_equations_part(e, solver->solution, TLRS_MINUS), .gain = 1});
    }
    e->r.op.apply(&e->r.op,
                  (tlrs_call){.gain = 1, .x = f->coda, .y = f->response, .add = f->scattered});
    if (e->is_pair) return TLRS_OK;
    tlrs_focusing_to_time(f, f->response, f->f_minus);
    tlrs_op_apply(e->w, f->f_minus, f->f_minus);
    if (e->free_surface)
        TLRS_FOCUSING_SUM(f, f->coda, {f->coda, .gain = 1}, {f->f_minus, .gain = -1});
    return TLRS_OK;
}

void tlrs_focusing_mute(const tlrs_focusing *focusing, tlrs_block block) {
    const tlrs_equations *e = &focusing->equations;
    const tlrs_mix mute = {.window = e->window.tables,
                           .out = block,
                           .terms = {{block, .gain = 1}},
                           .from_centre = true};
    if (focusing->shape.tilted) tlrs_space_mix(&e->space, mute);
}

void tlrs_focusing_green_minus(const tlrs_focusing *focusing, tlrs_block out) {
    const float gain = focusing->equations.gain;
    tlrs_focusing_to_time(focusing, focusing->response, out);
    if (focusing->shape.in_band)
        TLRS_FOCUSING_SUM(focusing, out, {out, .gain = gain, .window_gain = -gain});
    else
        TLRS_FOCUSING_SUM(focusing, out, {out, .gain = gain}, {focusing->f_minus, .gain = -1});
    tlrs_focusing_mute(focusing, out);
}

void tlrs_focusing_green_plus(const tlrs_focusing *focusing, tlrs_block out, float *spare) {
    const tlrs_focusing *f = focusing;
    const tlrs_block correlation = tlrs_focusing_block(f, spare, tlrs_reversed(out.samples));
    const tlrs_term less_correlation = {correlation, .gain = -f->equations.gain, .reversed = true};
    tlrs_block correlated = f->f_minus;
    if (f->shape.free_surface) {
        correlated.values = f->scratch[0];
        TLRS_FOCUSING_SUM(f, correlated, {f->coda, .gain = 1}, {f->f_minus, .gain = 1});
    }
    apply_r_star(f, correlated, correlation);
    TLRS_FOCUSING_SUM(f, out, {f->direct.block, .gain = 1}, {f->coda, .gain = 1, .reversed = true},
                      less_correlation);
    if (!f->shape.free_surface) return;
    apply_r_star(f, reversed_direct(f), correlation);
    TLRS_FOCUSING_SUM(f, out, {out, .gain = 1}, less_correlation);
}
