#include "problems/demultiple/equations.h"

#include "problems/marchenko/focusing.h"

enum { EDGE, CENTRE, TABLES };
enum { FIELD_BLOCKS = 3 }; /* the data, the field and the work */

/* LSQR and CGLS have v+ and v- as two halves of a block. */
enum { PLUS, MINUS };

static int64_t halves(tlrs_method method) {
    return tlrs_solves_the_pair(method) ? 2 : 1;
}

static int64_t signals_of(const tlrs_equations *e) {
    return e->window.traces * e->window.width;
}

void tlrs_equations_add_needs(const tlrs_schedule *schedule, const tlrs_solver_settings *settings,
                              tlrs_job_needs *needs) {
    const int64_t signals = needs->kernel->survey.receivers.count * needs->solves_each,
                  windows =
                      1 + halves(settings->method) * (tlrs_solver_domain_blocks(settings) + 1);
    needs->device.spectrum_traces += 2 * signals;
    needs->device.time_samples += signals * (windows * schedule->window.count +
                                             FIELD_BLOCKS * schedule->field.count + TABLES);
    needs->host.time_samples += signals * TABLES;
}

int64_t tlrs_equations_applications(tlrs_method method, int64_t iterations) {
    return tlrs_solves_the_pair(method) ? 4 + 4 * iterations : 2 + 2 * iterations;
}

static tlrs_status make_spreaders(tlrs_pool *pool, tlrs_equations *e, tlrs_error *err) {
    const int64_t size = e->times * e->times;
    float *matrix;
    TLRS_ALLOC(pool, matrix, size, err);
    for (int64_t i = size - e->times; i < size; i++) matrix[i] = 1;
    e->from_last =
        tlrs_device_clone(pool, e->job->device, matrix, size * (int64_t)sizeof *matrix, err);
    if (!e->from_last) return TLRS_ENOMEM;
    e->ones = e->from_last + size - e->times;
    return TLRS_OK;
}

tlrs_status tlrs_equations_make(tlrs_pool *pool, const tlrs_job *job, const tlrs_schedule *schedule,
                                const tlrs_solver_settings *settings, tlrs_equations *equations,
                                tlrs_error *err) {
    tlrs_equations *e = equations;
    tlrs_device *device = job->device;
    const int64_t stations = job->needs.kernel->survey.receivers.count,
                  traces = tlrs_job_traces(job, stations).count,
                  width = job->width * job->needs.solves_each, signals = traces * width,
                  rows = halves(settings->method) * schedule->window.count * traces;
    *e = (tlrs_equations){.job = job, .times = job->needs.solves_each};
    e->data.pitch = e->plus.pitch = e->field.pitch = width;
    TLRS_STAGING_ALLOC(pool, device, e->table_host, TABLES * signals, err);
    TLRS_DEVICE_ALLOC(pool, device, e->table, TABLES * signals, err);
    e->window = (tlrs_window){.traces = traces,
                              .width = width,
                              .edge = e->table + EDGE * signals,
                              .steepness = 1,
                              .centre = e->table + CENTRE * signals};
    TLRS_DEVICE_ALLOC(pool, device, e->data.values, schedule->field.count * signals, err);
    TLRS_DEVICE_ALLOC(pool, device, e->field.values, schedule->field.count * signals, err);
    TLRS_DEVICE_ALLOC(pool, device, e->work, schedule->field.count * signals, err);
    TLRS_DEVICE_ALLOC(pool, device, e->plus.values, schedule->window.count * signals, err);
    TLRS_DEVICE_ALLOC(pool, device, e->energy, 2 * width, err);
    for (int i = 0; i < 2; i++)
        TLRS_DEVICE_ALLOC(pool, device, e->spectrum[i],
                          tlrs_job_spectrum_rows(job, stations) * width, err);
    TLRS_TRY(make_spreaders(pool, e, err));
    TLRS_TRY(tlrs_product_make(pool, &job->packed, width, &e->product, err));
    TLRS_TRY(tlrs_job_transform(pool, job, stations, width, schedule->field.count,
                                tlrs_ceil_div(schedule->window.count, 2), &e->transform, err));
    tlrs_solver_settings own = *settings;
    own.stepper = tlrs_stepper_for(device);
    own.stop_on_residual = own.add_residual = true;
    TLRS_TRY(tlrs_solver_make(
        pool,
        &(tlrs_operator){.device = device, .width = width, .domain_rows = rows, .range_rows = rows},
        &own, &e->solver, err));
    e->solver.reference = e->energy;
    return TLRS_OK;
}

static tlrs_block windowed(const tlrs_equations *e, const float *values) {
    return (tlrs_block){(float *)values, e->span, e->window.width};
}

static tlrs_block half_of(const tlrs_equations *e, const float *pair, int half) {
    return windowed(e, pair + half * e->span.count * signals_of(e));
}

/* Fills each gather's columns with a combination of the `inner` that it has in `from`. */
static tlrs_block spread(const tlrs_equations *e, tlrs_block from, int64_t inner,
                         const float *weights, float *to) {
    tlrs_device *device = e->job->device;
    const int64_t rows = from.samples.count * signals_of(e) / e->times;
    const tlrs_block out = {to, from.samples, e->window.width};
    if (rows > 0)
        device->ops->multiply(device, &(tlrs_matrix_product){.rows = rows,
                                                             .columns = e->times,
                                                             .inner = inner,
                                                             .a = from.values,
                                                             .b = weights,
                                                             .c = out.values});
    return out;
}

void tlrs_equations_start(tlrs_equations *equations, const tlrs_schedule *schedule,
                          const float *gathers, int64_t samples, double scale) {
    tlrs_equations *e = equations;
    const tlrs_span used = {0, tlrs_min(samples, schedule->field.first + schedule->field.count)};
    e->gain = (float)(scale * e->job->unit);
    e->data =
        spread(e, (tlrs_block){(float *)gathers, used, e->job->width}, 1, e->ones, e->data.values);
    e->plus.samples = (tlrs_span){schedule->window.first, 0};
    e->field.samples = schedule->field;
    TLRS_FOCUSING_MIX(e, e->field, {e->data, .gain = 1});
}

/* With a taper of one sample that ends on the sample outside, the window is a step. */
void tlrs_equations_set_window(const tlrs_equations *equations, int64_t trace, int64_t column,
                               tlrs_span samples) {
    float *entry = equations->table_host + trace * equations->window.width + column;
    const float half = 0.5F * (float)(tlrs_max(0, samples.count) + 1);
    entry[EDGE * signals_of(equations)] = half;
    entry[CENTRE * signals_of(equations)] = (float)(samples.first - 1) + half;
}

void tlrs_equations_use_windows(tlrs_equations *equations, tlrs_span span) {
    equations->span = span;
    tlrs_device_transfer(equations->job->device, equations->table, equations->table_host,
                         TABLES * signals_of(equations) * (int64_t)sizeof *equations->table);
}

/* y = the product of x, without the gain. They may be one block. */
static void convolve(const tlrs_equations *e, bool conjugate, bool adjoint, tlrs_block x,
                     tlrs_block y) {
    const tlrs_product_mode mode = {adjoint, conjugate ? e->window.width : 0};
    tlrs_transform_to_spectrum(e->transform, x.samples, x.values, e->spectrum[0]);
    e->product.apply(&e->product, mode, e->spectrum[0], e->spectrum[1]);
    tlrs_transform_to_time(e->transform, y.samples, e->spectrum[1], y.values);
}

/* y = (I - W R* W R) x. Here and below, x is zero outside the windows. */
static void apply_reduced(void *state, bool adjoint, const float *x, float *y) {
    (void)adjoint;
    const tlrs_equations *e = state;
    const tlrs_block in = windowed(e, x), out = windowed(e, y);
    convolve(e, false, false, in, out);
    TLRS_FOCUSING_MIX(e, out, {out, .window_gain = e->gain});
    convolve(e, true, false, out, out);
    TLRS_FOCUSING_MIX(e, out, {in, .gain = 1}, {out, .window_gain = -e->gain});
}

/* y = (v+ - W R* v-, v- - W R v+), or the transpose of that. */
static void apply_pair(void *state, bool adjoint, const float *x, float *y) {
    const tlrs_equations *e = state;
    for (int half = PLUS; half <= MINUS; half++) {
        const tlrs_block out = half_of(e, y, half);
        convolve(e, (half == PLUS) != adjoint, adjoint, half_of(e, x, !half), out);
        TLRS_FOCUSING_MIX(e, out, {half_of(e, x, half), .gain = 1}, {out, .window_gain = -e->gain});
    }
}

static void sum_squares(const tlrs_equations *e, tlrs_block x, double *energy) {
    tlrs_device_dot(e->job->device, x.samples.count * e->window.traces, e->window.width, x.values,
                    x.values, energy);
    tlrs_device_sum(e->job->device, &e->job->group, energy, e->window.width);
}

/* Leaves W d in `to`, and its energy as the measure of the residuals. */
static void window_data(const tlrs_equations *e, tlrs_block to) {
    TLRS_FOCUSING_MIX(e, to, {e->data, .window_gain = 1});
    sum_squares(e, to, e->energy);
}

/* The guess takes v- = W (d + R v+), so only the second equation has a residual. */
tlrs_status tlrs_equations_solve(tlrs_equations *equations, tlrs_span wanted, tlrs_error *err) {
    tlrs_equations *e = equations;
    tlrs_solver *solver = &e->solver;
    const bool pair = tlrs_solves_the_pair(solver->settings.method);
    const int64_t rows = halves(solver->settings.method) * e->span.count * e->window.traces;
    const tlrs_block residual = windowed(e, solver->rhs);
    window_data(e, residual);
    e->field.samples = tlrs_span_before(e->field.samples, e->span.first + e->span.count);
    const tlrs_block field = spread(e, e->field, e->times, e->from_last, e->work);
    TLRS_FOCUSING_MIX(e, residual, {field, .window_gain = 1});
    convolve(e, true, false, residual, residual);
    const tlrs_block guess = spread(e, e->plus, e->times, e->from_last, e->work);
    TLRS_FOCUSING_MIX(e, residual, {residual, .window_gain = e->gain}, {guess, .window_gain = -1});
    if (pair) {
        TLRS_FOCUSING_MIX(e, half_of(e, solver->rhs, MINUS), {.gain = 0});
        apply_pair(e, true, solver->rhs, solver->gradient);
    }
    TLRS_TRY(tlrs_solver_run(solver,
                             &(tlrs_operator){.device = e->job->device,
                                              .ranks = &e->job->group,
                                              .width = e->window.width,
                                              .domain_rows = rows,
                                              .range_rows = rows,
                                              .apply = pair ? apply_pair : apply_reduced,
                                              .state = e},
                             err));
    e->plus.samples = e->span;
    TLRS_FOCUSING_MIX(e, e->plus, {guess, .window_gain = 1},
                      {windowed(e, solver->solution), .gain = 1});
    e->field.samples = wanted;
    convolve(e, false, false, e->plus, e->field);
    TLRS_FOCUSING_MIX(e, e->field, {e->field, .gain = e->gain}, {e->data, .gain = 1});
    return TLRS_OK;
}

double tlrs_equations_reflectivity(tlrs_equations *equations) {
    const tlrs_equations *e = equations;
    const tlrs_block field = windowed(e, e->work);
    double energy[2];
    window_data(e, field);
    convolve(e, true, false, field, field);
    TLRS_FOCUSING_MIX(e, field, {field, .window_gain = e->gain});
    sum_squares(e, field, e->energy + e->window.width);
    for (int i = 0; i < 2; i++)
        tlrs_device_transfer(e->job->device, energy + i, e->energy + i * e->window.width,
                             sizeof *energy);
    return sqrt(tlrs_ratio(energy[1], energy[0]));
}
