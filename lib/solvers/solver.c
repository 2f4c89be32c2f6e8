/* The solvers' work on the vectors; their scalars are in recurrence.h. */
#include "solvers/solver.h"

#include <float.h>

typedef struct {
    tlrs_solver *solver;
    tlrs_device *device;
    const tlrs_ranks *ranks;
    int64_t width, domain_rows, range_rows;
    int position; /* GMRES: in its cycle; otherwise 0 */
    bool grew[TLRS_WIDEST_BLOCK];
} solve;

enum { NO_SUM = -1 };

static void advance_to(const solve *run, tlrs_step step) {
    run->device->ops->step(run->device, &run->solver->recurrence, step);
}

static void advance(const solve *run, tlrs_step_kind kind) {
    advance_to(run, (tlrs_step){.kind = kind});
}

static void apply(const solve *run, bool adjoint, const float *x, float *y) {
    const tlrs_op *op = run->solver->op;
    if (adjoint)
        tlrs_op_apply_adjoint(op, tlrs_block_in(op->range, x), tlrs_block_in(op->domain, y));
    else
        tlrs_op_apply(op, tlrs_block_in(op->domain, x), tlrs_block_in(op->range, y));
}

/* y = a x + b y by one pair of coefficients, leaving the energy of y in one of the sums. */
static void combine_blocks(const solve *run, int64_t rows, int pair, tlrs_arrays x, float *y,
                           int sum) {
    const tlrs_recurrence *scalars = &run->solver->recurrence;
    run->device->ops->combine(run->device, rows, run->width, scalars->a[pair], x, scalars->b[pair],
                              y, sum == NO_SUM ? NULL : scalars->sum[sum]);
    if (sum != NO_SUM) tlrs_device_sum(run->device, run->ranks, scalars->sum[sum], run->width);
}

static void dot_blocks(const solve *run, int64_t rows, tlrs_arrays x, const float *y, int sum) {
    run->device->ops->dot(run->device, rows, run->width, x, y, run->solver->recurrence.sum[sum]);
    tlrs_device_sum(run->device, run->ranks, run->solver->recurrence.sum[sum],
                    x.count * run->width);
}

static void combine(const solve *run, int64_t rows, int pair, const float *x, float *y, int sum) {
    combine_blocks(run, rows, pair, (tlrs_arrays){1, {x}}, y, sum);
}

static void dot(const solve *run, int64_t rows, const float *x, const float *y, int sum) {
    dot_blocks(run, rows, (tlrs_arrays){1, {x}}, y, sum);
}

/* y = a (A x, or A' x) + b y by the first pair of coefficients, with its energy in the first sum.
 */
static void update(const solve *run, bool adjoint, const float *x, float *y, float *spare) {
    const tlrs_recurrence *scalars = &run->solver->recurrence;
    const tlrs_op *op = run->solver->op;
    if (op->update) {
        op->update(op, adjoint, scalars->a[0], x, scalars->b[0], y, scalars->sum[0]);
        tlrs_device_sum(run->device, run->ranks, scalars->sum[0], run->width);
    } else {
        apply(run, adjoint, x, spare);
        combine(run, adjoint ? run->domain_rows : run->range_rows, 0, spare, y, 0);
    }
}

static void start(const solve *run) {
    static const tlrs_step_kind first_step[] = {TLRS_LSQR_START, TLRS_CGLS_START, TLRS_GMRES_START,
                                                TLRS_NEUMANN_START};
    const tlrs_solver *solver = run->solver;
    run->device->ops->zero(run->device, solver->solution,
                           run->domain_rows * run->width * (int64_t)sizeof(float));
    if (solver->gradient && !solver->settings.gradient_is_given)
        apply(run, true, solver->rhs, solver->gradient);
    dot(run, run->range_rows, solver->rhs, solver->rhs, 0);
    if (solver->gradient) dot(run, run->domain_rows, solver->gradient, solver->gradient, 1);
    advance(run, first_step[solver->settings.method]);
    if (solver->settings.method == TLRS_LSQR)
        combine(run, run->domain_rows, 1, solver->gradient, solver->work[1], NO_SUM);
}

static void iterate_lsqr(const solve *run) {
    const tlrs_solver *solver = run->solver;
    const int64_t domain = run->domain_rows;
    float *u = solver->rhs, *v = solver->gradient, *product = solver->work[0],
          *direction = solver->work[1];
    if (solver->op->round_trip) {
        solver->op->round_trip(solver->op, solver->recurrence.a[0], v, solver->recurrence.b[0], u,
                               product);
        dot(run, run->range_rows, u, u, 0);
        advance(run, TLRS_LSQR_LEFT);
        combine(run, domain, 0, product, v, 0);
    } else {
        update(run, false, v, u, product);
        advance(run, TLRS_LSQR_LEFT);
        update(run, true, u, v, product);
    }
    advance(run, TLRS_LSQR_RIGHT);
    combine(run, domain, 0, direction, solver->solution, solver->settings.damp > 0 ? 0 : NO_SUM);
    combine(run, domain, 1, v, direction, NO_SUM);
    advance(run, TLRS_LSQR_END);
}

static void iterate_cgls(const solve *run) {
    const tlrs_solver *solver = run->solver;
    const int64_t domain = run->domain_rows, range = run->range_rows;
    float *residual = solver->rhs, *direction = solver->gradient, *product = solver->work[0];
    apply(run, false, direction, product);
    dot(run, range, product, product, 0);
    dot(run, domain, direction, direction, 1);
    advance(run, TLRS_CGLS_MOVE);
    combine(run, domain, 0, direction, solver->solution, NO_SUM);
    combine(run, range, 1, product, residual, 0);
    advance(run, TLRS_CGLS_RESIDUAL);
    apply(run, true, residual, product);
    combine(run, domain, 0, solver->solution, product, 1);
    advance(run, TLRS_CGLS_END);
    combine(run, domain, 0, product, direction, NO_SUM);
}

static void iterate_neumann(const solve *run) {
    const tlrs_solver *solver = run->solver;
    combine(run, run->domain_rows, 0, solver->rhs, solver->solution, NO_SUM);
    apply(run, false, solver->rhs, solver->work[0]);
    combine(run, run->domain_rows, 1, solver->work[0], solver->rhs, 0);
    advance(run, TLRS_NEUMANN_END);
}

static float *basis_vector(const solve *run, int i) {
    return i == 0 ? run->solver->rhs : run->solver->work[i - 1];
}

/* As many of the basis vectors from `first` to before `end` as one sweep takes. */
static tlrs_arrays basis_from(const solve *run, int first, int end) {
    tlrs_arrays group = {(int)tlrs_min(TLRS_MOST_ARRAYS, end - first), {0}};
    for (int k = 0; k < group.count; k++) group.at[k] = basis_vector(run, first + k);
    return group;
}

static void end_gmres_cycle(const solve *run, bool add_residual) {
    const int end = run->position + add_residual;
    advance(run, TLRS_GMRES_SOLVE);
    if (add_residual) advance(run, TLRS_GMRES_INCLUDE_RESIDUAL);
    for (int i = 0; i < end; i += TLRS_MOST_ARRAYS) {
        const tlrs_arrays group = basis_from(run, i, end);
        advance_to(run, (tlrs_step){TLRS_GMRES_ADD, i, group.count, 0});
        combine_blocks(run, run->domain_rows, 0, group, run->solver->solution, NO_SUM);
    }
}

static void restart_gmres(const solve *run) {
    end_gmres_cycle(run, false);
    advance(run, TLRS_GMRES_UNWIND);
    for (int i = 0; i <= TLRS_GMRES_RESTART; i++) {
        advance_to(run, (tlrs_step){TLRS_GMRES_ADD, i, 1, 0});
        combine(run, run->domain_rows, i == 0, basis_vector(run, i), basis_vector(run, 0),
                i == TLRS_GMRES_RESTART ? 0 : NO_SUM);
    }
    advance(run, TLRS_GMRES_CYCLE);
}

static void iterate_gmres(const solve *run) {
    if (run->position == TLRS_GMRES_RESTART) restart_gmres(run);
    const int j = run->position % TLRS_GMRES_RESTART;
    float *fresh = basis_vector(run, j + 1);
    apply(run, false, basis_vector(run, j), fresh);
    for (int i = 0; i <= j; i += TLRS_MOST_ARRAYS) {
        const tlrs_arrays group = basis_from(run, i, j + 1);
        dot_blocks(run, run->domain_rows, group, fresh, 0);
        advance_to(run, (tlrs_step){TLRS_GMRES_PROJECT, i, group.count, j});
        combine_blocks(run, run->domain_rows, 0, group, fresh, i + group.count > j ? 0 : NO_SUM);
    }
    advance_to(run, (tlrs_step){.kind = TLRS_GMRES_ROTATE, .newest = j});
}

static void iterate(solve *run) {
    static void (*const iteration_of[])(const solve *) = {[TLRS_LSQR] = iterate_lsqr,
                                                          [TLRS_CGLS] = iterate_cgls,
                                                          [TLRS_GMRES] = iterate_gmres,
                                                          [TLRS_NEUMANN] = iterate_neumann};
    const tlrs_method method = run->solver->settings.method;
    iteration_of[method](run);
    if (method == TLRS_GMRES) run->position = run->position % TLRS_GMRES_RESTART + 1;
}

/* Fetches the outcomes of `done` iterations, and counts the columns that go on. */
static tlrs_status review(solve *run, int64_t done, int64_t *active, tlrs_error *err) {
    const tlrs_solver *solver = run->solver;
    const tlrs_solver_settings *settings = &solver->settings;
    tlrs_device_copy(run->device, solver->outcomes, solver->recurrence.outcomes,
                     run->width * (int64_t)sizeof *solver->outcomes);
    TLRS_TRY(tlrs_device_check(run->device, run->ranks, err));
    double worst = 0;
    *active = 0;
    for (int64_t column = 0; column < run->width; column++) {
        const double residual = solver->outcomes[column].residual;
        float *history = solver->history + column * settings->iterations;
        const double before = done > 0            ? history[tlrs_max(0, done - 2)]
                              : solver->reference ? FLT_MAX
                                                  : 1;
        run->grew[column] |= !(residual <= 1.001 * before + 1e-5);
        if (run->grew[column] && !settings->marks_growth)
            return TLRS_FAIL(err, TLRS_ENUMERIC,
                             "the residual grew from %.3g to %.3g in iteration %lld", before,
                             residual, (long long)done);
        history[tlrs_max(0, done - 1)] = (float)residual;
        if (run->grew[column]) {
            solver->outcomes[column].active = solver->outcomes[column].indefinite = true;
            continue;
        }
        *active += solver->outcomes[column].active;
        worst = fmax(worst, residual);
    }
    if (done > 0 && settings->monitor) settings->monitor(settings->monitor_state, done, worst);
    return TLRS_OK;
}

static tlrs_status run_iterations(solve *run, tlrs_error *err) {
    tlrs_solver *solver = run->solver;
    const int64_t limit = solver->settings.iterations;
    int64_t done = 0, active;
    start(run);
    TLRS_TRY(review(run, done, &active, err));
    while (active > 0 && done < limit) {
        iterate(run);
        TLRS_TRY(review(run, ++done, &active, err));
    }
    if (solver->settings.method == TLRS_GMRES) end_gmres_cycle(run, solver->settings.add_residual);
    for (int64_t column = 0; column < run->width; column++)
        for (int64_t i = done; i < limit; i++)
            solver->history[column * limit + i] = (float)solver->outcomes[column].residual;
    return TLRS_OK;
}

tlrs_status tlrs_solver_run(tlrs_solver *solver, tlrs_error *err) {
    const tlrs_space *domain = solver->op->domain;
    solve run = {solver,        domain->device,          domain->ranks,
                 domain->width, tlrs_space_rows(domain), tlrs_space_rows(solver->op->range),
                 .position = 0};
    solver->recurrence.reference = solver->reference;
    solver->recurrence.add_residual = solver->settings.add_residual;
    solver->recurrence.damp = solver->settings.damp;
    solver->recurrence.stop = solver->settings.stop;
    solver->recurrence.stop_on_residual = solver->settings.stop_on_residual || !solver->gradient;
    return run_iterations(&run, err);
}

static int64_t work_blocks(const tlrs_solver_settings *settings) {
    if (settings->method == TLRS_GMRES) return tlrs_min(TLRS_GMRES_RESTART, settings->iterations);
    return settings->method == TLRS_LSQR ? 2 : 1;
}

tlrs_status tlrs_solver_make(tlrs_pool *pool, const tlrs_op *op,
                             const tlrs_solver_settings *settings, tlrs_solver *solver,
                             tlrs_error *err) {
    tlrs_device *device = op->domain->device;
    const int64_t width = op->domain->width, domain = tlrs_space_size(op->domain),
                  range = tlrs_space_size(op->range);
    *solver = (tlrs_solver){.op = op, .settings = *settings, .recurrence.width = width};
    TLRS_DEVICE_ALLOC(pool, device, solver->rhs, range, err);
    TLRS_DEVICE_ALLOC(pool, device, solver->solution, domain, err);
    if (tlrs_needs_adjoint(settings->method))
        TLRS_DEVICE_ALLOC(pool, device, solver->gradient, domain, err);
    for (int64_t i = 0; i < work_blocks(settings); i++)
        TLRS_DEVICE_ALLOC(pool, device, solver->work[i], i == 0 ? tlrs_max(domain, range) : domain,
                          err);
    TLRS_STAGING_ALLOC(pool, device, solver->outcomes, width, err);
    TLRS_RESERVE(pool, solver->history, width * settings->iterations, err);
    tlrs_recurrence *scalars = &solver->recurrence;
    TLRS_DEVICE_ALLOC(pool, device, scalars->outcomes, width, err);
    TLRS_DEVICE_ALLOC(pool, device, scalars->columns, width, err);
    for (int i = 0; i < 2; i++) {
        TLRS_DEVICE_ALLOC(pool, device, scalars->sum[i], TLRS_MOST_ARRAYS * width, err);
        TLRS_DEVICE_ALLOC(pool, device, scalars->a[i], TLRS_MOST_ARRAYS * width, err);
        TLRS_DEVICE_ALLOC(pool, device, scalars->b[i], width, err);
    }
    return TLRS_OK;
}
