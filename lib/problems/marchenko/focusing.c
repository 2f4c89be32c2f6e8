#include "problems/marchenko/focusing.h"

static tlrs_block windowed(const tlrs_focusing *f, const float *values) {
    return tlrs_focusing_block(f, (float *)values, f->window_span);
}

/* A pair is [sample][trace][m, f-][column]: one block to the solver, and twice as wide to R. */
enum { CODA, F_MINUS };

static tlrs_block half_of(const tlrs_focusing *f, const float *pair, int half) {
    return (tlrs_block){(float *)pair + half * f->window.width, f->window_span,
                        2 * f->window.width};
}

/* y = the product of x, without the gain, on the window's samples. They may be one block. */
static void convolve(const tlrs_focusing *f, const tlrs_convolver *by, tlrs_product_mode mode,
                     const float *x, float *y) {
    tlrs_transform_to_spectrum(by->transform, f->window_span, x, f->spare);
    by->product.apply(&by->product, mode, f->spare, f->response);
    tlrs_transform_to_time(by->transform, f->window_span, f->response, y);
}

static tlrs_product_mode conjugating(const tlrs_focusing *f, bool adjoint) {
    return (tlrs_product_mode){adjoint, f->window.width};
}

/* y = (I - W R* W R) x */
static void apply_reduced(void *state, bool adjoint, const float *x, float *y) {
    (void)adjoint;
    const tlrs_focusing *f = state;
    convolve(f, &f->single, TLRS_FORWARD, x, y);
    TLRS_FOCUSING_MIX(f, windowed(f, y), {windowed(f, y), .window_gain = f->gain});
    convolve(f, &f->single, conjugating(f, false), y, y);
    TLRS_FOCUSING_MIX(f, windowed(f, y), {windowed(f, x), .gain = 1},
                      {windowed(f, y), .window_gain = -f->gain});
}

/* y = (m - W R* f-, f- - W R m), or the transpose of that. */
static void apply_pair(void *state, bool adjoint, const float *x, float *y) {
    const tlrs_focusing *f = state;
    float *work = f->scratch[0];
    for (int half = 0; adjoint && half < 2; half++)
        TLRS_FOCUSING_MIX(f, half_of(f, work, half),
                          {half_of(f, x, !half), .window_gain = f->gain});
    convolve(f, &f->pair, conjugating(f, adjoint), adjoint ? work : x, work);
    for (int half = 0; half < 2; half++) {
        const tlrs_term other = adjoint
                                    ? (tlrs_term){half_of(f, work, half), .gain = -1}
                                    : (tlrs_term){half_of(f, work, !half), .window_gain = -f->gain};
        TLRS_FOCUSING_MIX(f, half_of(f, y, half), {half_of(f, x, half), .gain = 1}, other);
    }
}

/* out = W R fd; leaves scratch 1 in use. */
static void first_estimate(const tlrs_focusing *f, tlrs_block out) {
    tlrs_focusing_to_time(f, f->scattered, windowed(f, f->scratch[1]));
    TLRS_FOCUSING_MIX(f, out, {windowed(f, f->scratch[1]), .window_gain = f->gain});
}

/* Leaves W R fd in scratch 1, and W R* of that as the solver's right-hand side. */
static void reduced_rhs(const tlrs_focusing *f) {
    const tlrs_block rhs = windowed(f, f->solver.rhs);
    first_estimate(f, windowed(f, f->scratch[1]));
    convolve(f, &f->single, conjugating(f, false), f->scratch[1], rhs.values);
    TLRS_FOCUSING_MIX(f, rhs, {rhs, .window_gain = f->gain});
}

double tlrs_focusing_reflectivity(tlrs_focusing *focusing) {
    tlrs_focusing *f = focusing;
    double before[TLRS_WIDEST_BLOCK], after[TLRS_WIDEST_BLOCK], strongest = 0;
    f->gain = 1;
    reduced_rhs(f);
    tlrs_focusing_dot(f, windowed(f, f->scratch[1]), windowed(f, f->scratch[1]), before);
    tlrs_focusing_dot(f, windowed(f, f->solver.rhs), windowed(f, f->solver.rhs), after);
    for (int64_t c = 0; c < f->count; c++)
        strongest = fmax(strongest, sqrt(tlrs_ratio(after[c], before[c])));
    return strongest * f->job->unit;
}

tlrs_status tlrs_focusing_solve(tlrs_focusing *focusing, double scale, tlrs_error *err) {
    tlrs_focusing *f = focusing;
    const tlrs_job *job = f->job;
    tlrs_solver *solver = &f->solver;
    const bool pair = tlrs_solves_the_pair(f->settings.method);
    const int64_t rows = (pair ? 2 : 1) * f->window_span.count * f->traces.count;
    f->gain = (float)(scale * job->unit);
    if (pair) {
        TLRS_FOCUSING_MIX(f, half_of(f, solver->rhs, CODA), {.gain = 0});
        first_estimate(f, half_of(f, solver->rhs, F_MINUS));
        apply_pair(f, true, solver->rhs, solver->gradient);
    } else {
        reduced_rhs(f);
    }
    TLRS_TRY(tlrs_solver_run(solver,
                             &(tlrs_operator){job->device, &job->group, f->window.width, rows, rows,
                                              pair ? apply_pair : apply_reduced, f, NULL, NULL},
                             err));

    /* The solver is done with these blocks, so the fields outlast any use of the scratch. */
    f->coda = windowed(f, pair ? solver->gradient : solver->solution);
    f->f_minus = windowed(f, solver->rhs);
    if (pair) TLRS_FOCUSING_MIX(f, f->coda, {half_of(f, solver->solution, CODA), .gain = 1});
    if (pair) TLRS_FOCUSING_MIX(f, f->f_minus, {half_of(f, solver->solution, F_MINUS), .gain = 1});
    tlrs_transform_to_spectrum(f->single.transform, f->window_span, f->coda.values, f->spare);
    f->single.product.apply(&f->single.product, TLRS_FORWARD, f->spare, f->response);
    tlrs_device_combine(job->device,
                        tlrs_job_spectrum_rows(job, job->packed.trace_count[TLRS_SOURCES]),
                        f->window.width, f->ones, f->scattered, f->ones, f->response, NULL);
    if (pair) return TLRS_OK;
    tlrs_focusing_to_time(f, f->response, f->f_minus);
    TLRS_FOCUSING_MIX(f, f->f_minus, {f->f_minus, .window_gain = f->gain});
    return TLRS_OK;
}

int64_t tlrs_focusing_applications(tlrs_method method, int64_t iterations) {
    return tlrs_solves_the_pair(method) ? 4 + 4 * iterations : 3 + 2 * iterations;
}

void tlrs_focusing_mute(const tlrs_focusing *focusing, tlrs_block block) {
    if (!focusing->window.centre) return;
    tlrs_mix_apply(focusing->job->device, &(tlrs_mix){.window = focusing->window,
                                                      .out = block,
                                                      .terms = {{block, .gain = 1}},
                                                      .from_centre = true});
}

void tlrs_focusing_green_minus(const tlrs_focusing *focusing, tlrs_block out) {
    tlrs_focusing_to_time(focusing, focusing->response, out);
    TLRS_FOCUSING_MIX(focusing, out, {out, .gain = focusing->gain},
                      {focusing->f_minus, .gain = -1});
    tlrs_focusing_mute(focusing, out);
}

void tlrs_focusing_green_plus(const tlrs_focusing *focusing, tlrs_block out, float *spare) {
    const tlrs_focusing *f = focusing;
    const tlrs_block correlation = tlrs_focusing_block(f, spare, tlrs_reversed(out.samples));
    tlrs_transform_to_spectrum(f->single.transform, f->window_span, f->f_minus.values, f->spare);
    f->single.product.apply(&f->single.product, conjugating(f, false), f->spare, f->response);
    tlrs_focusing_to_time(f, f->response, correlation);
    TLRS_FOCUSING_MIX(f, out, {f->direct, .gain = 1}, {f->coda, .gain = 1, .reversed = true},
                      {correlation, .gain = -f->gain, .reversed = true});
}

void tlrs_focusing_dot(const tlrs_focusing *focusing, tlrs_block x, tlrs_block y, double *sums) {
    tlrs_device *device = focusing->job->device;
    const int64_t width = focusing->window.width;
    tlrs_device_dot(device, x.samples.count * focusing->traces.count, width, x.values, y.values,
                    focusing->sums);
    tlrs_device_transfer(device, sums, focusing->sums, width * (int64_t)sizeof *sums);
    tlrs_ranks_sum(&focusing->job->group, sums, width);
}
